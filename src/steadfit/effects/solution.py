"""A panel's fit of each kind, with its verdict on each row, in standardised units."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core import bisquare
from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import quantile
from steadfit.core.reweighting import Iterate
from steadfit.effects.equations import Equations, level_noise, studentized
from steadfit.effects.panel import Panel


@dataclass(frozen=True)
class Solution:
    """A ``fit`` of some ``kind``, as in `RobustFit`, which also explains ``overrun``.

    Least squares with the weights ``panel.weight * prior * taper`` gives it. ``slope`` is psi' at
    each row, and ``misfit`` its studentised residual over its ``noise`` factor.
    """

    fit: Iterate
    kind: str
    prior: Floats
    taper: Floats
    slope: Floats
    noise: Floats
    misfit: Floats
    overrun: float = 0.0

    @classmethod
    def of(cls, equations: Equations, fit: Iterate, kind: str) -> "Solution":
        inside, noise = equations.taper(fit), equations.noise
        misfit = studentized(equations, fit, equations.weights(fit))[0] / noise
        return cls(fit, kind, equations.prior, inside**2, bisquare.slopes(inside), noise, misfit)


def plain_solution(panel: Panel, fit: Iterate, kind: str, floor: float) -> Solution:
    """For least squares on the rows that have weight in ``fit``, which has no scale of its own."""
    ones, taper = np.ones(len(panel.y)), np.sign(fit.weights)
    equations = Equations(panel, floor, np.inf, ones, ones)
    misfit, is_telling = studentized(equations, fit, fit.weights)
    noise = level_noise(panel, np.maximum(np.abs(misfit), floor))
    misfit, scale = misfit / noise, floor
    if is_telling.any() and panel.residual_df > 0:
        scale = bisquare.median_scale(misfit[is_telling], panel.importance[is_telling], 0)
    return Solution(fit._replace(scale=max(scale, floor)), kind, ones, taper, taper, noise, misfit)


def held_to_budget(panel: Panel, robust: Solution, share: float, floor: float) -> Solution:
    """Least squares without the worst ``share`` of the weight, unless ``robust`` is in budget.

    The rule is that of `robust.finish.budget`. Rows that tie stay or go together.
    """
    scale = robust.fit.scale
    suspicion = (
        np.abs(robust.misfit) / np.maximum(robust.prior * robust.noise**2, 1e-8).clip(0, 1) ** 0.25
    )
    worst = quantile(suspicion, panel.importance, 1 - share)
    keeps = suspicion < max(worst, bisquare.OUTLIER_CUTOFF * scale)
    trimmed = panel.least_squares(panel.weight * keeps, robust.fit)
    move = robust.fit.residuals - trimmed.residuals
    if _is_reachable(panel, robust, move, share):
        return robust
    moved = quantile(np.abs(move / panel.deviation), panel.importance) / (scale + TINY)
    return replace(plain_solution(panel, trimmed, "trimmed", floor), overrun=moved)


def _is_reachable(panel: Panel, robust: Solution, move: Floats, share: float) -> bool:
    """Whether removing far rows, and then those of most gain, leaves no gain from the ``move``."""
    gain = robust.fit.residuals * move / panel.deviation**2
    is_far = np.abs(robust.misfit) > bisquare.EFFICIENT_CUTOFF * robust.fit.scale
    order = np.lexsort([np.where(is_far, np.abs(robust.misfit), gain), is_far])
    weight = panel.importance[order]
    room = (1 - share * (1 + 1e-9)) * weight.sum() - (weight.cumsum() - weight)
    return bool(room.clip(0, weight) @ gain[order] <= 0)
