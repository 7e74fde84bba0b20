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
from steadfit.robust.search.steps import Caution

# A cautious fit must differ from the efficient one by this many clustered standard errors.
LEAST_DIFFERENCE = 2.0


@dataclass(frozen=True)
class Solution:
    """A ``fit`` of some ``kind``, as in `RobustFit`, which also explains ``overrun``.

    Least squares with the weights ``panel.weight * prior * taper`` gives it. ``slope`` is psi' at
    each row, and ``misfit`` its studentised residual over its noise factor.
    """

    fit: Iterate
    kind: str
    equations: Equations
    prior: Floats
    taper: Floats
    slope: Floats
    misfit: Floats
    overrun: float = 0.0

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
    """The cautious fit if it is forced, or if it differs by more than the levels' own variety.

    The search took its rows for independent. But in a real panel each unit has slopes a
    little its own, and a few units with many rows can pass for a second population.
    """
    if search.cautious is None:
        return Solution.of(panel, search.efficient, "efficient")
    cautious = Solution.of(panel, search.cautious, "cautious")
    if caution == "always":
        return cautious
    efficient = Solution.of(panel, search.efficient, "efficient")
    move = panel.X @ (cautious.fit.coef - efficient.fit.coef)[: panel.rank]
    variance = _clustered_variance(efficient, move) + _clustered_variance(cautious, move)
    return cautious if variance * LEAST_DIFFERENCE**2 < 1 else efficient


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
