"""Hausman's test: do two estimates of the same slopes differ by more than chance?"""

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.solving import bisquare
from steadfit.core.solving.linear_algebra import squared_lengths
from steadfit.core.solving.quick_designs import rewhitened
from steadfit.robust.regression import Fit, Regression


def slope_difference(
    efficient: tuple[Regression, Fit], cautious: tuple[Regression, Fit], *, fit_intercept: bool
) -> float:
    """The distance between the two fits' whitened slopes, in its own standard errors.

    Its variance is the sum of the squared differences in each row's influence on it. Intercepts
    are not compared, because skewed noise alone sets them apart.
    """
    difference = cautious[1].coef - efficient[1].coef
    difference[: int(fit_intercept)] = 0
    contrast = _influence(*cautious, difference) - _influence(*efficient, difference)
    variance = efficient[0].sample.weight @ contrast**2
    return float(difference @ difference / np.sqrt(variance + TINY))


def _influence(regression: Regression, fit: Fit, direction: Floats) -> Floats:
    """How far leaving out each row moves ``direction @ coef``."""
    sample, residuals = regression.sample, regression.standardized(fit)
    inside = bisquare.taper(residuals / regression.cutoff)
    weight = regression.leverage_weight * inside * inside
    precision = weight / regression.stretch**2
    white, root = rewhitened(sample.design, sample.weight * precision)
    leverage = np.minimum(precision * squared_lengths(white), 0.9)
    slope, level = bisquare.slope_ratio(inside, regression.weight)
    response = root @ direction @ white * (weight / regression.stretch)
    response /= max(slope / (level + TINY), 0.2)
    return response * residuals * fit.scale / (1 - leverage)
