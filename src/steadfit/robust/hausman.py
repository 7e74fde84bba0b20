"""Hausman's test: do two estimates of the same slopes differ by more than chance?"""

import numpy as np
from scipy.special import chdtri

from steadfit.core.arrays import TINY, Floats
from steadfit.core.linear_algebra import gram, inverse_root
from steadfit.robust import bisquare
from steadfit.robust.bisquare import Fit, Regression
from steadfit.robust.cautious import CautiousFit
from steadfit.robust.dependence import CLEAR_EVIDENCE

FALSE_ALARM_RATE = 1e-3
# Every difference is allowed this share of the efficient fit's own variance. Without it, a rare
# category or a far row, whose residual is near 0 by construction, raises false alarms.
VARIANCE_ALLOWANCE = 0.1


def slopes_differ(
    regression: Regression, efficient: Fit, cautious: CautiousFit, *, fit_intercept: bool
) -> bool:
    """Test all slopes together and, if a direction is clearly suspect, the slope along it.

    The difference's covariance is the sum of the squared differences in each row's influence.
    Intercepts are not compared, because skewed noise alone sets them apart.
    """
    slopes, sample = slice(int(fit_intercept), None), regression.sample
    difference = (cautious.fit.coef - efficient.coef)[slopes]
    if not len(difference):
        return False
    influence, inverse = _influence(regression, efficient)
    contrast = _influence(cautious.regression, cautious.fit)[0] - influence
    allowance = VARIANCE_ALLOWANCE * efficient.scale**2 * inverse
    covariance = (gram(contrast, sample.weight) + allowance)[slopes, slopes]
    statistic = np.square(inverse_root(covariance) @ difference).sum()
    if statistic > chdtri(len(difference), FALSE_ALARM_RATE):
        return True
    if cautious.suspect is None or cautious.suspect.evidence < CLEAR_EVIDENCE:
        return False
    table = cautious.suspect.table
    along = sample.design[slopes] @ (table.bands.weight * table.projection)
    return (along @ difference) ** 2 > chdtri(1, FALSE_ALARM_RATE) * (along @ covariance @ along)


def _influence(regression: Regression, fit: Fit) -> tuple[Floats, Floats]:
    """How far leaving out each row would move the coefficients, and the inverse Gram matrix."""
    sample, residuals = regression.sample, regression.sample.residuals(fit.coef)
    t = residuals / (regression.cutoff * fit.scale)
    pull = regression.trust * bisquare.weights(t)
    root = inverse_root(gram(sample.design, sample.weight * pull))
    inverse = root.T @ root
    response = inverse @ (sample.design * pull)
    leverage = np.minimum(np.einsum("ij,ij->j", response, sample.design), 0.9)
    slope, level = bisquare.slope_ratio(bisquare.taper(t), sample.weight * regression.trust)
    return response * (residuals / (1 - leverage) / max(slope / (level + TINY), 0.2)), inverse
