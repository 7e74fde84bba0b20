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

from steadfit.core.arrays import Floats, Mask
from steadfit.core.solving import bisquare
from steadfit.core.solving.reweighting import Iterate, reweight
from steadfit.effects.finish.noise import feature_noise, level_noise
from steadfit.effects.panel import LEAST_SPREAD, Panel
from steadfit.effects.search.polish import with_robust_effects
from steadfit.effects.search.start import Start
from steadfit.robust.search.equations import MILD_NOISE, STRETCHED_NOISE

MAX_STEPS, STEPS_PER_PROJECTION = 300, 10
NOISE_ROUNDS, STEPS_PER_ROUND = 4, 3
# Steps stop when the slopes move by less than this many standard errors.
LAST_STEP = 0.01
FADING_NOISE = 4.0
# A row is judged by no more than this many scales, however noisy its neighbours are.
NOISIEST = 10.0


@dataclass(frozen=True)
class Equations:
    """``noise`` is each row's factor in the scale."""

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
        """The part of a row's weight that does not depend on its residual.

        A unit whose features are in cents is as noisy as it has leverage, so inverse variance alone
        would leave it a full say. Past `FADING_NOISE`, the weight falls faster.
        """
        return self.leverage_weight / (self.stretch * np.maximum(self.noise / FADING_NOISE, 1)) ** 2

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
    fit = with_robust_effects(panel, start.fit)
    step = panel.within(equations.weights(fit)).step
    for count in range(1, 3 * NOISE_ROUNDS):
        fit = reweight(fit, equations.weights, step, max_steps=STEPS_PER_ROUND)
        before, scale = equations.noise, fit.scale
        equations, fit = with_noise(equations, fit)
        if np.mean(np.abs(np.log(equations.noise * fit.scale / (before * scale)))) < 0.01:
            break
        # Only a scale that is still falling fast, as towards an exact fit, is worth more rounds.
        if count >= NOISE_ROUNDS and fit.scale > 0.8 * scale:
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


def verdicts(equations: Equations, fit: Iterate, weights: Floats) -> Floats:
    """`studentized` residuals over their noise factors.

    Of a couple that is rejected, a row that its effect has stayed with is not blamed.
    """
    misfit = studentized(equations, fit, weights)[0]
    couples = equations.panel.factors[0].couples
    rows = couples[:, weights[couples].min(axis=0) == 0]
    own = np.sqrt(2) * np.abs(fit.residuals[rows]) / equations.panel.deviation[rows]
    misfit[rows] = misfit[rows].clip(-own, own)
    return misfit / np.minimum(equations.noise, NOISIEST)


def with_noise(equations: Equations, fit: Iterate) -> tuple[Equations, Iterate]:
    """Learn each row's noise factor, and then the scale."""
    panel, floor = equations.panel, equations.floor
    misfit, is_telling = studentized(equations, fit, fit.weights)
    weight, scale = panel.importance * is_telling, fit.scale
    noise = feature_noise(panel, fit, misfit, weight * equations.leverage_weight, floor)
    noise *= level_noise(panel, np.maximum(np.abs(misfit / noise), floor))
    misfit /= noise
    # One wild row puts both rows of a couple far out, and should count once.
    rows = panel.factors[0].couples
    weight[rows] *= (1 + bisquare.within_reach(misfit[rows], scale)) / 2
    for _ in range(4):
        sums = bisquare.noise_sums(misfit, weight, scale, 0)
        scale = max(bisquare.improved_noise_scale(scale, sums), floor)
    return replace(equations, noise=noise), fit._replace(scale=scale)
