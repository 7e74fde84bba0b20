"""A quadratic below the trimmed squared loss, from a dual of order 2 that needs no solver.

docs/sum-of-squares-proofs.md derives it, and the method is our own. A row's residual is
``r - z'l``. Any multipliers give a valid quadratic, so their tuning cannot falsify a bound.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from steadfit.core.arrays import EPSILON, TINY, Floats, Mask
from steadfit.core.solving.linear_algebra import gram
from steadfit.sos.bounds.kept_gram import kept_grams
from steadfit.sos.relaxation.constraints import Relaxation, lowered
from steadfit.sos.relaxation.trimmed import kept_weights

# The share of the curvature that the hinges may use up. What is left confines the optimum, so
# the first of these gives a small ellipsoid, and the last a high bound.
SPENT_SHARES, MOST_STEPS = (0.6, 0.95), 12
# A Gram matrix that keeps this share of itself is not worth a costlier bound.
AMPLE = 0.85
FIRST_SPREAD = 0.1


@dataclass(frozen=True)
class Minorant:
    """The loss at ``l`` is at least ``least + |m|^2``, where ``l = center + m @ axes``."""

    least: float
    center: Floats
    axes: Floats

    @classmethod
    def of(cls, form: Floats) -> "Minorant | None":
        """From the ``form`` in ``u = (1, l)``, if it curves upwards in every direction."""
        curvatures, directions = np.linalg.eigh(form[1:, 1:])
        if not curvatures[0] > 1e-6 * curvatures[-1] > 0:
            return None
        axes = (directions / np.sqrt(curvatures * (1 - 1e-7))).T
        slope = axes @ form[0, 1:]
        return cls(float(form[0, 0] - slope @ slope), -slope @ axes, axes)


def minorants(relaxation: Relaxation) -> Iterator[Minorant]:
    """Quadratics below the ``relaxation``'s loss. There are none if removals can flatten it."""
    r, z = relaxation.rows[:, 0], np.ascontiguousarray(-relaxation.rows[:, 1:].T)
    kept = kept_weights(np.abs(r), relaxation.share, relaxation.kept_share)
    base = relaxation.fixed_form.copy()
    whole = np.linalg.eigvalsh(base[1:, 1:] + gram(z, kept))[0]
    # A rival keeps as much weight, so it drops no more of these rows than there is outside them.
    removable = (relaxation.share - kept).sum() + 4 * len(r) * EPSILON
    curvature, least = base[1:, 1:], -np.inf
    for bound in kept_grams(z[:, kept > 0], kept[kept > 0], removable):
        if (eigenvalue := np.linalg.eigvalsh(base[1:, 1:] + bound)[0]) > least:
            curvature, least = base[1:, 1:] + bound, eigenvalue
        if least > AMPLE * whole:
            break
    if not least > 1e-4 * whole > 0:
        return
    base[1:, 1:] = curvature
    hinges = _Hinges(relaxation, r, z, kept > 0, base)
    for spent in SPENT_SHARES:
        for _ in range(MOST_STEPS):
            form, is_tuned = hinges.step(spent)
            if (minorant := Minorant.of(form)) is not None:
                yield minorant
            if is_tuned:
                break


class _Hinges:
    """The multipliers, and the mean and spread of ``l`` at which they are made tight.

    A row's loss is at least the tangent ``g = 2 c (r - z'l) - c^2``. For a row that the centre
    keeps, ``c = r``, and the rest of its loss, ``(z'l)^2``, is counted in the ``base`` form. For
    any linear cutoff ``t(l)``, the kept tangents sum to at least ``h t - sum (t - g)+``, and each
    hinge ``x+`` is at most ``(x + s)^2 / 4s``.
    """

    def __init__(
        self, relaxation: Relaxation, r: Floats, z: Floats, is_kept: Mask, base: Floats
    ) -> None:
        self.relaxation, self.r, self.z, self.is_kept, self.base = relaxation, r, z, is_kept, base
        self.whitener = np.linalg.inv(np.linalg.cholesky(base[1:, 1:]))
        self.cutoff, self.tilt = float(np.square(r[is_kept]).max()), np.zeros(len(z))
        # With this root, l has the covariance ``root @ root.T``.
        self.mean, self.root = np.zeros(len(z)), FIRST_SPREAD * self.whitener.T

    def step(self, spent: float) -> tuple[Floats, bool]:
        """A form in ``u`` that is below the loss, and whether more steps would change little."""
        r, z, share = self.r, self.z, self.relaxation.share
        # A far row has the least say if its tangent is just above the cutoff.
        expected = r * r + np.square(self.root.T @ z).sum(axis=0)
        c = np.where(self.is_kept, r, r * np.minimum(self.cutoff / (expected + TINY), 1))
        excess = np.empty((1 + len(z), len(r)))  # Row i's t - g is ``u @ excess[:, i]``.
        slopes = np.multiply(z, 2 * c, out=excess[1:])
        slopes += self.tilt[:, None]
        level = c * (2 * r - c)
        middle = level - self.mean @ slopes
        variance = np.square(self.root.T @ slopes).sum(axis=0) + 1e-12 * (share @ level) ** 2 + TINY
        self.cutoff = self._balanced_cutoff(middle, variance)
        excess[0] = self.cutoff - level
        s = np.sqrt(np.square(self.cutoff - middle) + variance)

        hinges = gram(excess, share / (4 * s))
        form = self._form(excess, s, hinges, np.abs(level))
        self.tilt = self.tilt - slopes @ (share / s) / (share / s).sum()
        moved = self._recentre(form)
        growth = self._respread(hinges[1:, 1:], slopes, share * variance / (4 * s**3), spent)
        return form, moved < 1e-5 and growth < 0.05

    def _balanced_cutoff(self, middle: Floats, variance: Floats) -> float:
        """The one at which the smoothed hinges keep the right share of the rows."""
        share, kept_share = self.relaxation.share, self.relaxation.kept_share

        def surplus(cutoff: float) -> float:
            x = cutoff - middle
            return float(share @ (1 + x / np.sqrt(x * x + variance)) / 2 - kept_share)

        low, high = float(middle.min()), 2 * float(np.abs(middle).max()) + 100 * self.cutoff
        high = min(high, 1e3 * float(np.abs(middle).max()))
        if surplus(low) >= 0 or surplus(high) <= 0:
            return max(low, 0) if surplus(low) >= 0 else high
        return max(brentq(surplus, low, high, xtol=TINY, rtol=1e-5, disp=False), 0)

    def _form(self, excess: Floats, s: Floats, hinges: Floats, level: Floats) -> Floats:
        """``base + h t - sum (x^2 / 4s + x / 2 + s / 4)``, less an allowance for rounding."""
        relaxation, share = self.relaxation, self.relaxation.share
        cutoff = np.append(self.cutoff, self.tilt)
        linear = relaxation.kept_share * cutoff - excess @ share / 2
        linear[0] -= share @ s / 4
        form = self.base - hinges
        form[0] += linear / 2
        form[:, 0] += linear / 2
        size = hinges.trace() + self.base.trace() + share @ (s + level) + np.abs(cutoff).sum()
        rounding = 4 * (len(s) + 10 * len(form)) * EPSILON * size
        return lowered(form, share, relaxation.row_error, rounding)

    def _recentre(self, form: Floats) -> float:
        """Step down the form, with the curvature that the hinges have not touched."""
        step = self.whitener @ (form[1:] @ np.append(1, self.mean))
        self.mean = self.mean - step @ self.whitener
        return float(step @ step)

    def _respread(self, used: Floats, slopes: Floats, give: Floats, spent: float) -> float:
        """Newton's step in the log of the spread, along each axis of the curvature ``used``."""
        shares, axes = np.linalg.eigh(self.whitener @ used @ self.whitener.T)
        across = axes.T @ self.whitener
        rates = np.square(across @ slopes) @ give
        growth = np.exp(((shares - spent) / (rates + TINY)).clip(-1, 1))
        self.root = (across.T * growth) @ np.linalg.solve(across.T, self.root)
        return float(abs(np.log(growth[-1])))
