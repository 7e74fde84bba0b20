"""A panel's fit of each kind, with its verdict on each row, in standardised units."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.order_statistics import quantile
from steadfit.core.solving import bisquare, trimming
from steadfit.core.solving.reweighting import Iterate
from steadfit.effects.finish.equations import Equations, solve, studentized, verdicts, with_noise
from steadfit.effects.panel import Panel
from steadfit.effects.projection import ROUGH
from steadfit.effects.search.start import Search, Start
from steadfit.inference.clusters import FEW_CLUSTERS
from steadfit.inference.covariance import LEAST_SLOPE
from steadfit.robust.search.choice import MOST_ROWS
from steadfit.robust.search.steps import Caution

# A cautious fit must differ from the efficient one by this many clustered standard errors, or
# without cause by the second. Of 45 regressions on untouched public panels, none reached 4.
LEAST_DIFFERENCE, PLAIN_DIFFERENCE = 4.0, 6.0


@dataclass(frozen=True)
class Solution:
    """A ``fit`` of some ``kind``, as in `RobustFit`, which also explains ``overrun``.

    Least squares with the weights ``panel.weight * prior * taper`` gives it. ``slope`` is psi' at
    each row, and ``misfit`` its studentised residual over its noise factor. A ``rival`` is a
    cautious fit that was not taken, and that the user should hear of.
    """

    fit: Iterate
    kind: str
    equations: Equations
    prior: Floats
    taper: Floats
    slope: Floats
    misfit: Floats
    overrun: float = 0.0
    rival: Iterate | None = None

    @classmethod
    def of(cls, panel: Panel, start: Start, kind: str) -> "Solution":
        equations, fit = solve(panel, start)
        inside, misfit = equations.taper(fit), verdicts(equations, fit, equations.weights(fit))
        return cls(
            fit, kind, equations, equations.prior, inside**2, bisquare.slopes(inside), misfit
        )

    @property
    def weights(self) -> Floats:
        return self.equations.panel.weight * self.prior * self.taper


def robust_solution(panel: Panel, search: Search, caution: Caution) -> Solution:
    """The cautious fit if it was asked for, or if it has cause and differs beyond chance.

    The search took its rows for independent. But in a real panel each unit has slopes a little its
    own, and a few units with many rows can pass for a second population. So the difference is
    judged by clustered errors. In short units the contrasts also blur the gap that tells bad rows
    from a bend. A plain difference without that cause leaves the efficient fit with a ``rival``.
    """
    if caution == "always" and search.cautious is not None:
        return Solution.of(panel, search.cautious, "cautious")
    efficient = Solution.of(panel, search.efficient, "efficient")
    if search.cautious is None:
        return efficient
    least = LEAST_DIFFERENCE**2
    if search.is_forced:
        least = PLAIN_DIFFERENCE**2 * max(len(panel.y) / MOST_ROWS, 1)

    def differs(fit: Iterate, *solutions: Solution) -> bool:
        """Chance gives the squared difference about 1 for each slope."""
        move = panel.X @ (fit.coef - efficient.fit.coef)[: panel.rank]
        return sum(_clustered_variance(one, move) for one in solutions) * (least + panel.rank) < 1

    # The efficient fit's error alone rules out most starts, and saves finishing them.
    if not differs(search.cautious.fit, efficient):
        return efficient
    cautious = Solution.of(panel, search.cautious, "cautious")
    if not differs(cautious.fit, efficient, cautious):
        return efficient
    return replace(efficient, rival=cautious.fit) if search.is_forced else cautious


def _clustered_variance(solution: Solution, feature: Floats) -> float:
    """Of the slope on one ``feature``: the largest, with each effect's levels as the clusters."""
    panel, weights = solution.equations.panel, solution.weights
    within = panel.dummies.project(feature[:, None], weights, ROUGH)[0][:, 0] * (weights > 0)
    scores = weights * solution.fit.residuals * within
    totals = [one.sums(scores) for one in panel.factors if one.n_filled >= FEW_CLUSTERS]
    spread = max(np.sqrt(one @ one) for one in [scores, *totals])
    slope = (panel.weight * solution.prior * solution.slope) @ within**2
    slope = max(slope, LEAST_SLOPE * weights @ within**2)
    return float(np.square(spread / slope)) if slope > 1e-100 else np.inf


def plain_solution(panel: Panel, fit: Iterate, kind: str, floor: float) -> Solution:
    """For least squares on the rows that have weight in ``fit``, which has no scale of its own."""
    ones, taper = np.ones(len(panel.y)), np.sign(fit.weights)
    equations, fit = Equations(panel, floor, np.inf, ones, ones), fit._replace(scale=floor)
    misfit, is_telling = studentized(equations, fit, fit.weights)
    if is_telling.any() and panel.residual_df > 0:
        scale = bisquare.median_scale(misfit[is_telling], panel.importance[is_telling], 0)
        equations, fit = with_noise(equations, fit._replace(scale=max(scale, floor)))
    misfit = verdicts(equations, fit, fit.weights)
    return Solution(fit, kind, equations, ones, taper, taper, misfit)


def held_to_budget(panel: Panel, robust: Solution, share: float) -> Solution:
    """Least squares without the worst ``share`` of the weight, unless ``robust`` is in budget.

    The rule is that of `robust.finish.budget`. Rows that tie stay or go together.
    """
    scale, equations = robust.fit.scale, robust.equations
    suspicion = trimming.suspicion(robust.misfit, equations.leverage_weight)
    worst = quantile(suspicion, panel.importance, 1 - share)
    keeps = suspicion <= max(worst, bisquare.OUTLIER_CUTOFF * scale)
    trimmed = panel.least_squares(panel.weight * keeps, robust.fit)
    move = robust.fit.residuals - trimmed.residuals
    score = robust.fit.residuals * move / panel.deviation**2
    if trimming.is_reachable(score, robust.misfit, scale, panel.importance, share):
        return robust
    moved = quantile(np.abs(move / panel.deviation), panel.importance) / scale
    return replace(plain_solution(panel, trimmed, "trimmed", equations.floor), overrun=moved)
