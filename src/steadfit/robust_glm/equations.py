"""The estimating equations, as sums over rows, and Fisher's scoring step on them.

The coefficients solve ``sum_i v_i w_i (u_i - E_w[u_i]) z_i = 0``. Here u is the score in the linear
predictor, w the `Window`'s weight, and v the sample weight times any screen on the features. The
dispersion solves the same equation in its own score.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.blocks import Block
from steadfit.core.solving.linear_algebra import gram
from steadfit.core.solving.reweighting import Iterate, reweight
from steadfit.robust_glm.judge import Judge, bounded, or_one
from steadfit.robust_glm.laws import Trials, law_of
from steadfit.robust_glm.window import moments

# A normal prior of deviation 10 on each whitened slope. It is felt only where the likelihood has
# no maximum: under separation.
RIDGE = 0.01
# One step moves no ordinary row's linear predictor by much more than this.
LONGEST_STEP = 3.0


@dataclass(frozen=True)
class Rows:
    """A ``design`` (n_columns, n_rows), and what else the equations need of each row."""

    design: Floats
    y: Floats
    offset: Floats | float
    trials: Trials
    weight: Floats

    @classmethod
    def of(cls, block: Block, design: Floats, family: str) -> "Rows":
        offset = 0.0 if block.offset is None else block.offset
        return cls(design, bounded(block.y, family), offset, or_one(block.trials), block.weight)

    def eta(self, coef: Floats) -> Floats:
        return coef @ self.design + self.offset

    def screened(self, weight: Floats | float) -> "Rows":
        return replace(self, weight=self.weight * weight)


@dataclass(frozen=True)
class Solution:
    """Coefficients on the whitened design, with the law and the window that go with them.

    The law's own score is the efficient one. If it ``follows_family``, the rows are weighted as
    Poisson's or the binomial likelihood would, so that it estimates what those do.
    """

    coef: Floats
    judge: Judge
    follows_family: bool = False

    def with_width(self, width: float) -> "Solution":
        window = replace(self.judge.window, width=width)
        return replace(self, judge=replace(self.judge, window=window))

    def moved(self, coef: Floats, dispersion: float) -> "Solution":
        law = law_of(self.judge.family, dispersion)
        return Solution(coef, replace(self.judge, law=law), self.follows_family)

    def residuals(self, rows: Rows) -> Floats:
        return self.judge.law.residuals(rows.y, rows.eta(self.coef), rows.trials)

    def weights(self, rows: Rows) -> Floats:
        return self.judge.window.weights(self.residuals(rows))

    def information(self, rows: Rows) -> Floats:
        return self.judge.law.score(rows.y, rows.eta(self.coef), rows.trials)[1]


class Sums(NamedTuple):
    """The equations' values and expected derivatives. Those of blocks add up.

    ``dispersion`` holds its score, its information, and its units. ``pearson`` is the sum of
    squared Pearson residuals and what that should be. ``lost`` is the weight that the window
    removed beyond what the law expects, and all of the weight.
    """

    gradient: Floats
    hessian: Floats
    dispersion: Floats
    pearson: Floats
    lost: Floats

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))


def sums(rows: Rows, eta: Floats, weight: Floats, solution: Solution) -> Sums:
    """``weight`` includes the window's."""
    law, total = solution.judge.law, weight.sum()
    expected = moments(law, solution.judge.window, eta, rows.trials)
    score, information = law.score(rows.y, eta, rows.trials)
    score -= information * expected.shift
    inflation = law.inflation(eta, rows.trials)
    pull = weight * inflation if solution.follows_family else weight
    dispersion = np.zeros(3)
    if solution.judge.family != "binomial" or np.ndim(rows.trials):
        own, unit = law.dispersion_score(rows.y, eta, rows.trials)
        units = weight * unit
        dispersion[0] = weight @ own - (units * expected.dispersion_shift).sum()
        dispersion[1:] = (units * unit * expected.dispersion_spread).sum(), units.sum()
    pearson = [
        (weight * score) @ (score / information * inflation),
        (weight * expected.spread).sum(),
    ]
    return Sums(
        rows.design @ (pull * score),
        gram(rows.design, pull * information * expected.spread),
        dispersion,
        np.array(pearson),
        np.array([(rows.weight * expected.kept).sum() - total, rows.weight.sum()]),
    )


@dataclass(frozen=True)
class Scoring:
    """What a step needs besides the sums: the ``sample``, and each coefficient's ``ridge``.

    ``bulk`` is from 0 to 1, and is small for the rows that are far out in some column.
    """

    sample: Rows
    bulk: Floats
    ridge: Floats

    @property
    def without_ridge(self) -> "Scoring":
        return replace(self, ridge=0 * self.ridge)

    def direction(self, coef: Floats, gradient: Floats, hessian: Floats) -> tuple[Floats, float]:
        """Newton's step, and its length in standard errors."""
        gradient, diagonal = gradient - self.ridge * coef, hessian.diagonal() + self.ridge + TINY
        # Scaling to a unit diagonal lets one row dwarf the others.
        unit = np.sqrt(np.maximum(diagonal, 1e-12 * np.sort(diagonal)[len(coef) // 2]))
        scaled = hessian / unit / unit[:, None]
        scaled.flat[:: len(coef) + 1] = 1 + 1e-13
        step = np.linalg.solve(scaled, gradient / unit) / unit
        return step, float(np.sqrt(abs(step @ gradient)))

    def shortened(self, coef: Floats, step: Floats, weight: Floats) -> Floats:
        """A row that is already far from the middle may move further: it is usually certain."""
        now, change = np.array([coef, step]) @ self.sample.design
        counts = self.bulk * (weight > 0)
        room = LONGEST_STEP + 0.7 * np.abs(now - now @ counts / (counts.sum() + TINY))
        return step / max((np.abs(change) * counts / room).max(), 1)

    def step(self, solution: Solution, total: Sums, weight: Floats) -> tuple[Solution, float]:
        """The next solution, and how many standard errors away it is."""
        step, length = self.direction(solution.coef, total.gradient, total.hessian)
        law, (score, information, units) = solution.judge.law, total.dispersion
        if solution.follows_family:
            length /= np.sqrt(max(total.pearson[0] / (total.pearson[1] + TINY), 1))
        dispersion = law.dispersion
        if information > 0:
            # As in restricted likelihood, each coefficient has used up one row's share.
            score += units * min(len(step) / (total.lost[1] + TINY), 0.9) / 2
            highest = 3 * dispersion + total.lost[1] / units
            lowest = max(dispersion - total.lost[1] / units * 0.75, 0)
            dispersion = min(max(dispersion + score / information, lowest), highest)
        after = solution.moved(
            solution.coef + self.shortened(solution.coef, step, weight), dispersion
        )
        change = (after.judge.law.dispersion - law.dispersion) * np.sqrt(max(information, 0))
        # The dispersion creeps when it sheds bad rows, so it counts as many coefficients.
        return after, float(np.hypot(length, change * np.sqrt(len(step) / 2)))

    def solve(
        self, start: Solution, screen: Floats | float, tolerance: float, max_steps: int
    ) -> tuple[Solution, Sums, bool]:
        """Steps on the sample, until one is under ``tolerance`` standard errors if that happens.

        The sums are those before the last step.
        """
        rows, totals, stride = self.sample.screened(screen), list[Sums](), Stride()

        def weigh(fit: Iterate) -> Floats:
            return rows.weight * start.moved(fit.coef, fit.scale).weights(rows)

        def step(fit: Iterate, weight: Floats) -> Iterate:
            before = start.moved(fit.coef, fit.scale)
            totals[:] = [sums(rows, rows.eta(fit.coef), weight, before)]
            after = stride.adjusted(before, *self.step(before, totals[0], weight), totals[0])
            return Iterate(after.coef, fit.residuals, after.judge.law.dispersion)

        fit = reweight(
            Iterate(start.coef, np.empty(0), start.judge.law.dispersion),
            weigh,
            step,
            max_steps=max_steps,
            is_settled=lambda *_: stride.length < tolerance,
        )
        return start.moved(fit.coef, fit.scale), totals[0], fit.converged


class Stride:
    """Damps steps that go back and forth.

    They do where the law is so wrong that its expected derivatives are far below the true ones.
    """

    def __init__(self) -> None:
        self.length, self._share, self._last = np.inf, 1.0, np.zeros(0)

    def adjusted(self, before: Solution, after: Solution, length: float, total: Sums) -> Solution:
        """``length`` is that of the full step from ``before`` to ``after``, in standard errors."""
        dispersion = before.judge.law.dispersion
        step = np.append(after.coef - before.coef, after.judge.law.dispersion - dispersion)
        if len(self._last):
            overlap = step[:-1] @ total.hessian @ self._last[:-1]
            is_back = overlap + step[-1] * total.dispersion[1] * self._last[-1] < 0
            is_stuck = is_back and length > 0.6 * self.length
            self._share = self._share / 2 if is_stuck else min(1.2 * self._share, 1)
        self.length, self._last, step = length, step, self._share * step
        return before.moved(before.coef + step[:-1], dispersion + step[-1])
