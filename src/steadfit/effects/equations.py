"""The bisquare's equations for the slopes and the effects together.

They are those of `robust.regression`, with three changes of our own.

- The scale comes from studentised residuals, since a unit's effect takes up a share of its noise.
- The two rows of a level that has no others share one weight, from their difference. Otherwise the
  fit would side with either and call the other wrong.
- A level whose rows are plainly noisier than the rest has a scale of its own.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core import bisquare
from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.reweighting import Iterate, reweight
from steadfit.effects.panel import Panel
from steadfit.effects.start import Start
from steadfit.robust.search.equations import MILD_NOISE, STRETCHED_NOISE

MAX_STEPS, STEPS_PER_PROJECTION = 300, 10
NOISE_ROUNDS, STEPS_PER_ROUND = 4, 3
# Steps stop when the slopes move by less than this many standard errors.
LAST_STEP = 0.01
# A level needs this many rows for a scale of its own, and this many standard errors of evidence.
FEWEST_ROWS, EVIDENCE = 5, 2.5
# The standard error of the log of a median of n absolute normal values is this over sqrt(n).
LOG_MEDIAN_ERROR = 1.166
# A residual that shows less than this share of its noise's deviation says nothing about its row.
LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Equations:
    """``noise`` is each row's factor in the scale, from its levels."""

    panel: Panel
    floor: float
    cutoff: float
    leverage_weight: Floats
    noise: Floats

    @property
    def stretch(self) -> Floats:
        """As in the default estimator: mildly unequal noise is fitted as if it were equal."""
        most = np.maximum(self.noise / STRETCHED_NOISE, 1)
        return np.square(self.noise / MILD_NOISE).clip(1, most)

    @property
    def prior(self) -> Floats:
        """The part of a row's weight that does not depend on its residual."""
        return self.leverage_weight / self.stretch**2

    def misfit(self, residuals: Floats, spread: Floats | float = 1.0) -> Floats:
        """``residuals`` over each row's deviation and ``spread``; a couple's, by its difference."""
        deviation = self.panel.deviation
        misfit = residuals / (deviation * spread)
        for factor in self.panel.factors[::-1]:
            first, second = factor.couples
            gap = residuals[first] - residuals[second]
            gap /= np.hypot(deviation[first], deviation[second])
            misfit[first], misfit[second] = gap, -gap
        return misfit

    def taper(self, fit: Iterate) -> Floats:
        """`bisquare.taper` at each row."""
        return bisquare.taper(self.misfit(fit.residuals) / (self.cutoff * fit.scale * self.stretch))

    def weights(self, fit: Iterate) -> Floats:
        return self.panel.weight * self.prior * np.square(self.taper(fit))


def solve(panel: Panel, start: Start) -> tuple[Equations, Iterate]:
    ones = np.ones(len(panel.y))
    equations = Equations(panel, start.floor, start.cutoff, start.leverage_weight, ones)
    fit, step = start.fit, panel.within(equations.weights(start.fit)).step
    for _ in range(NOISE_ROUNDS):
        fit = reweight(fit, equations.weights, step, max_steps=STEPS_PER_ROUND)
        before, scale = equations.noise, fit.scale
        equations, fit = _with_noise(equations, fit)
        if np.mean(np.abs(np.log(equations.noise * fit.scale / (before * scale)))) < 0.01:
            break

    is_settled = partial(_is_settled, panel)
    for _ in range(MAX_STEPS // STEPS_PER_PROJECTION):
        fit = reweight(
            fit, equations.weights, step, max_steps=STEPS_PER_PROJECTION, is_settled=is_settled
        )
        if fit.converged:
            break
        step = panel.within(fit.weights).step
    return equations, fit


def _is_settled(panel: Panel, before: Iterate, after: Iterate) -> bool:
    """The effects may still move by a little: a few of many always are slow to settle."""
    slopes = np.linalg.solve(panel.whitener.T, (after.coef - before.coef)[: panel.rank])
    moved = after.weights @ np.square(after.residuals - before.residuals) / len(panel.y)
    limit = np.square(LAST_STEP * after.scale)
    return bool(slopes @ slopes * len(panel.y) <= limit * panel.rank and moved <= limit / 4)


def studentized(equations: Equations, fit: Iterate, weights: Floats) -> tuple[Floats, Mask]:
    """Residuals with the noise's own deviation, and whether each tells anything about it."""
    spread = equations.panel.residual_spread(weights)
    return equations.misfit(fit.residuals, np.maximum(spread, LEAST_SPREAD)), spread > LEAST_SPREAD


def _with_noise(equations: Equations, fit: Iterate) -> tuple[Equations, Iterate]:
    panel = equations.panel
    residuals, is_telling = studentized(equations, fit, fit.weights)
    noise = level_noise(panel, np.maximum(np.abs(residuals), equations.floor))
    weight, scale = panel.importance * is_telling, fit.scale
    for _ in range(4):
        sums = bisquare.noise_sums(residuals / noise, weight, scale, 0)
        scale = max(bisquare.improved_noise_scale(scale, sums), equations.floor)
    return replace(equations, noise=noise), fit._replace(scale=scale)


def level_noise(panel: Panel, size: Floats) -> Floats:
    """Each row's factor in the scale: its levels' median ``size`` of residual over all rows'.

    The log m of that ratio is shrunk to ``m - (EVIDENCE * std_error)^2 / m``, and is at least 0.
    """
    logs = np.zeros(len(size))
    for factor in panel.factors:
        if factor.sizes.max() < FEWEST_ROWS:
            continue
        left = np.log(size + TINY) - logs
        excess = np.maximum(factor.middles(left)[0] - np.median(left), 1e-9)
        chance = (EVIDENCE * LOG_MEDIAN_ERROR) ** 2 / np.maximum(factor.sizes - 1, 1)
        own = np.maximum(excess - chance / excess, 0) * (factor.sizes >= FEWEST_ROWS)
        logs += own[factor.codes]
    return np.exp(logs)
