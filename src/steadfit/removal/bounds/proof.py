"""The proof that no ``k`` rows lower a contrast by ``delta``, in the steps of the proofs page.

Each call of `Proof.margin` checks a whole proof, so the searches around it need not be safe.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from steadfit.core.arrays import Floats, Indices
from steadfit.core.order_statistics import kth_largest
from steadfit.removal.bounds import maximum
from steadfit.removal.bounds.grams import CHEAP, RemovedGram, norm, top
from steadfit.removal.bounds.span import Direction, Span

STEPS = 14


@dataclass(frozen=True)
class Others:
    """The fits that leave the contrast alone, and how much of them ``k`` rows can carry.

    They are ``span.Z @ basis @ W``, and any removal leaves them a sum of squares of ``|W|^2``
    or more. It takes at most the share ``theta`` of any one.
    """

    span: Span
    shrink: Floats
    u: Floats
    k: int
    theta: float
    basis: Floats
    stretch: float
    """No less than the norm of ``basis``, or than ``1 / sqrt(1 - theta)``."""
    slip: float

    @classmethod
    def of(cls, span: Span, shrink: Floats, along: Direction, k: int) -> "Others | None":
        """None if ``k`` rows might carry one of them whole."""
        across, slip = null_space(along.u[None]), 16 * (span.slip + along.error)
        n, d = len(span.Z), across.shape[1]
        bounds = [np.zeros((0, 0))]
        # One bound on all the columns serves every contrast. Its own is better, where it is cheap.
        if d and n * d**4 < CHEAP:
            bounds = RemovedGram(span.Z @ across, span.cells).bounds(k)
        elif d:
            bounds = [across.T @ bound @ across for bound in span.removed_gram.bounds(k)]
        if not (theta := min(map(norm, bounds)) + 2 * slip) < 1:
            return None
        spectra = [np.linalg.eigh((1 - slip) * np.eye(d) - bound) for bound in bounds]
        left, axes = min(
            (pair for pair in spectra if (pair[0] > slip / 2).all()),
            key=lambda pair: (1 / pair[0] ** 2).sum(),
        )
        stretch = left.min(initial=1 - theta) ** -0.5
        return cls(span, shrink, along.u, k, theta, across @ axes / np.sqrt(left), stretch, slip)

    def residual(self, values: Floats) -> Floats:
        """Step 2: what the shrunken rows leave of ``values``, after these fits and the cells."""
        left = self.shrink * values
        self.span.cells.centre(left)
        fit = left @ self.span.Z
        return left - self.span.Z @ (fit - self.u * (self.u @ fit))


@dataclass(frozen=True)
class Influence:
    """``a``, of length 1, is the fit that moves the contrast by 1, and ``r`` the residuals.

    Rounding has moved ``a`` by at most ``slip``, and ``r`` by at most ``noise``.
    """

    a: Floats
    r: Floats
    slip: float
    noise: float

    def of_one_row(self, leverage: Floats) -> float:
        """A bound on the greatest ``a r / (1 - h)``, which is the fall without one row."""
        slip = 16 * self.slip
        if not (left := 1 - leverage - slip).min() > 0:
            return np.inf
        noise = self.noise + slip * np.linalg.norm(self.r)
        product = self.a * self.r + (np.abs(self.a) + slip) * noise + slip * np.abs(self.r)
        return float((product / left).max(initial=0))


class Proof:
    """For one end of one range. Negate the residuals for the upper end.

    The ``worst_rows`` and the ``balance`` only tune step 1's ``g``, which may be anything positive.
    """

    def __init__(self, fit: Influence, others: Others, worst_rows: Indices, balance: float) -> None:
        self.fit, self.others, self.balance = fit, others, balance
        self.a_left, self.r_left = others.residual(fit.a), others.residual(fit.r)
        span, cells = others.span, others.span.cells
        self.length = np.sqrt(cells.charged(span.removed_gram.leverage))
        self.cell_a, self.cell_r = (cells.members * v @ span.Z for v in (self.a_left, self.r_left))
        self.cell, self.share = np.zeros(len(fit.a), np.intp), np.zeros(len(fit.a))
        self.cell[cells.rows], self.share[cells.rows] = cells.cell, cells.share
        self.parabolas, self.tau = maximum.Parabolas(), np.nan
        self.r_squared = float(fit.r @ fit.r)
        self.floor = 4 * fit.noise + 4 * (others.slip + 16 * fit.slip) * np.sqrt(self.r_squared)

        # The bound gives away a little of each removed row, and all that the cells take.
        whole, left, worst = (
            np.array([[r @ r, r @ a], [r @ a, a @ a]])
            for r, a in [
                (fit.r, fit.a),
                (self.r_left, self.a_left),
                (fit.r[worst_rows], fit.a[worst_rows]),
            ]
        )
        self.waste = (
            whole
            - left
            + (0.01 + others.theta / 2) * (worst + 1e-3 * whole * others.k / len(fit.a))
        )
        self.slope = max(left[1, 1] - worst[1, 1], 0.02 * left[1, 1], 1e-12)

    def margin(self, delta: float) -> float:
        """If positive, every removal leaves the contrast determined and above ``-delta``."""
        fit, others = self.fit, self.others
        # Step 1. The kept rows' sum of squares is a parabola in the contrast. Compare its heights
        # a distance g to either side of -delta, where the residuals are p and m.
        at = np.array([1, delta])
        g = self.balance * np.sqrt(abs(at @ self.waste @ at / self.waste[1, 1])) + self.floor
        p = self.r_left + (delta + g) * self.a_left
        m = fit.r + (delta - g) * fit.a
        # Step 3. Charge each row with what its removal can take from p's sum of squares.
        charge = others.span.cells.charged(p * p)
        taken = self._most_taken(p, delta + g, charge, m * m)
        rounding = (others.slip + 16 * fit.slip) * (self.r_squared + (delta + g) ** 2)
        return float((p @ p - m @ m - taken - rounding) / (4 * g) - 2 * fit.noise)

    def _most_taken(self, p: Floats, shift: float, charge: Floats, credit: Floats) -> float:
        """Step 4: a bound on ``sum_S (f + 2 v.W) - |W|^2``."""
        others, k = self.others, self.others.k
        f = charge - credit
        if not others.basis.size:
            return float(top(f, k))
        if np.isnan(self.tau):
            self.tau = max(kth_largest(f, k + 1), 0)
        # The maximiser is sum_S v, which limits what 2 v.W can add to a row.
        radius = others.stretch**2 * np.sqrt(others.theta * top(charge, k))
        rows = np.flatnonzero(f + 2.001 * radius * self.length * np.sqrt(charge) > self.tau)
        tau, mu = self.tau, f[rows] - self.tau
        if not len(rows):
            self.tau = np.nan
            return k * tau
        v = others.span.Z[rows] * p[rows, None]
        if len(self.cell_a):
            v += self.share[rows, None] * (self.cell_r + shift * self.cell_a)[self.cell[rows]]
        v = v @ others.basis
        beyond, rise = self.parabolas.bound(mu, v, k)
        self.tau = max(tau + rise, 0)
        if len(rows) <= maximum.MOST_PAIRED_ROWS:
            beyond = min(beyond, maximum.by_pairs(mu, v, k))
        plain = top(charge[rows] / (1 - others.theta) - credit[rows] - tau, k)
        return k * tau + min(beyond, float(plain))

    def least_delta(self, attained: float, best: float) -> float:
        """The least ``delta`` proved in Newton's steps from the attained one, or else ``best``."""
        delta = start = failed = max(attained, self.floor)
        for step in range(STEPS):
            margin = self.margin(delta)
            # Late steps overshoot, so as to end with a proof.
            extra = 0.0005 + 0.01 * max(step - STEPS + 7, 0) ** 3 * (margin <= 0)
            aim = min(max(delta - margin / self.slope, start), 4 * delta) * (1 + extra)
            if margin > 0:
                best = min(best, delta)
                if best < 1.004 * start or (step > 3 and margin < 0.001 * self.slope * delta):
                    break
            elif step > 4 and 1.01 * delta >= best:
                break
            else:
                failed = delta
            # The slope is a guess. Where it is far too small, the steps would swing for ever.
            is_wild = 1.02 * failed < best < np.inf and not 1.001 * failed < aim < best
            delta = np.sqrt(failed) * np.sqrt(best) if is_wild else min(aim, best)
        return best

    def holds(self, delta: float) -> bool:
        return any(self.margin(delta) > 0 for _ in range(STEPS))
