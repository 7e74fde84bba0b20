"""Noise that differs between rows: with their features, or with their levels.

Large firms are noisier than small ones, and a common cutoff would reject most of their rows.
"""

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.sampling import thin
from steadfit.core.solving.reweighting import Iterate
from steadfit.diagnostics.noise import NoiseShape, noise_shape
from steadfit.effects.panel import Panel
from steadfit.robust.fit import QUIETEST
from steadfit.robust.sample import SAMPLE_ROWS

# A level needs this many rows for a scale of its own, and this many standard errors of evidence.
FEWEST_ROWS, EVIDENCE = 5, 2.5
# The standard error of the log of a median of n absolute normal values is this over sqrt(n).
LOG_MEDIAN_ERROR = 1.166


def feature_noise(
    panel: Panel, fit: Iterate, misfit: Floats, weight: Floats, floor: float
) -> Floats:
    """Each row's factor in the default estimator's `noise_shape` of the studentised ``misfit``.

    The effects are no index for it: in a short unit a bad row moves its effect, and would pass for
    the noise of units with large effects.
    """
    rows, weight = thin(weight, SAMPLE_ROWS, np.random.default_rng(0))
    if not (len(rows) and panel.rank):
        return np.ones(len(misfit))
    weight = weight * (weight.sum() / (weight @ weight))
    columns, slopes = panel.X[rows].T, fit.coef[: panel.rank]
    shape = NoiseShape(least=max(floor / fit.scale, QUIETEST))
    for _ in range(2):  # The second round reaches farther into the noisiest rows.
        shape = noise_shape(columns, slopes, misfit[rows] / fit.scale, weight, shape)
        if not shape.terms:
            break
    return shape.factor(panel.X.T)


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
