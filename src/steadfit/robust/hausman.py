"""Hausman's test: do two estimates of the same slopes differ by more than chance?"""

import numpy as np

from steadfit.core import bisquare
from steadfit.core.arrays import TINY, Floats
from steadfit.core.linear_algebra import gram, inverse_root
from steadfit.robust.regression import Fit, Regression

# Every difference is allowed this share of the efficient fit's own variance. Without it, a rare
# category or a far row, whose residual is near 0 by construction, raises false alarms.
VARIANCE_ALLOWANCE = 0.1


def slope_difference(
    efficient: tuple[Regression, Fit], cautious: tuple[Regression, Fit], *, fit_intercept: bool
) -> float:
    """The distance between the two fits' whitened slopes, in its own standard errors.

    Its variance is the sum of the squared differences in each row's influence on it. Intercepts
    are not compared, because skewed noise alone sets them apart.
    """
    (regression, fit), difference = efficient, cautious[1].coef - efficient[1].coef
    difference[: int(fit_intercept)] = 0
    influence, own = _influence(*efficient, difference)
    contrast = _influence(*cautious, difference)[0] - influence
    variance = regression.sample.weight @ contrast**2 + VARIANCE_ALLOWANCE * fit.scale**2 * own
    return float(difference @ difference / np.sqrt(variance + TINY))


def _influence(regression: Regression, fit: Fit, direction: Floats) -> tuple[Floats, float]:
    """How far leaving out each row moves ``direction @ coef``, and its variance for unit noise."""
    sample, residuals = regression.sample, regression.standardized(fit)
    inside = bisquare.taper(residuals / regression.cutoff)
    weight = regression.leverage_weight * inside * inside
    design = sample.design * (np.sqrt(weight) / regression.stretch)
    root = inverse_root(gram(design, sample.weight))
    white, along = root @ design, root @ direction
    leverage = np.minimum(np.einsum("ij,ij->j", white, white), 0.9)
    slope, level = bisquare.slope_ratio(inside, regression.weight)
    response = along @ white * np.sqrt(weight) / max(slope / (level + TINY), 0.2)
    return response * residuals * fit.scale / (1 - leverage), float(along @ along)
