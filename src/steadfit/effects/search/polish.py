"""Effects that bad rows cannot spoil, for given slopes."""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.order_statistics import robust_z
from steadfit.core.solving import bisquare
from steadfit.core.solving.reweighting import Iterate, absolute_weights, reweight
from steadfit.effects.panel import Panel

HUBER_CUTOFF, HUBER_STEPS = 1.345, 3
# The likelihood ratio at which the other units' effects settle a tie between a unit's rows.
DECISIVE_ODDS = 100


def with_robust_effects(panel: Panel, fit: Iterate) -> Iterate:
    """Tukey's median polish. It can stall where levels are linked, so Huber's steps go between."""
    if len(panel.factors) > 1:

        def weigh(fit: Iterate) -> Floats:
            residuals = fit.residuals / panel.deviation
            return absolute_weights(residuals, HUBER_CUTOFF * fit.scale) / panel.deviation**2

        step = panel.step_in_effects
        fit = reweight(_centred_on_medians(panel, fit), weigh, step, max_steps=HUBER_STEPS)
    return _centred_on_medians(panel, fit)


def _centred_on_medians(panel: Panel, fit: Iterate) -> Iterate:
    """If a unit's rows fall into two distant halves, the other units may tell which is right."""
    slopes, effects = panel.parts(fit)
    units = panel.factors[0]
    low, high = effects[0] + units.middles(fit.residuals)
    middle = low / 2 + high / 2
    is_split = high - low > 2 * bisquare.EFFICIENT_CUTOFF * fit.scale
    if is_split.any() and (is_known := ~is_split & (units.sizes > 0)).any():
        weight = np.append(is_known, np.zeros(2 * len(low)))
        z = np.abs(robust_z(np.concatenate([middle, low, high]), weight)).reshape(3, -1)[1:]
        is_split &= z.min(axis=0) < bisquare.EFFICIENT_CUTOFF
        is_split &= np.abs(z[0] ** 2 - z[1] ** 2) > 2 * np.log(DECISIVE_ODDS)
        middle = np.where(is_split, np.where(z[0] < z[1], low, high), middle)
    return panel.at(slopes, [middle, *effects[1:]], fit.scale)
