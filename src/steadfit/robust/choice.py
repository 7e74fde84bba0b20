"""Choosing between the efficient fit and the cautious one.

On clean rows both estimate the same slopes, so the efficient fit stands unless they differ by
more than chance. Intercepts are not compared: skewed noise alone sets them apart.
"""

import numpy as np
from scipy.special import chdtri

from steadfit.core.arrays import TINY, Floats
from steadfit.core.least_squares import gram, inverse_root, regress
from steadfit.core.order_statistics import NORMAL_MAD, quantile, spread
from steadfit.robust import bisquare
from steadfit.robust.bisquare import Fit, Regression
from steadfit.robust.cautious import CLEAR_EVIDENCE, CautiousFit, centrality
from steadfit.robust.dependence import Bands, SlabTable, Suspect
from steadfit.robust.sample import Sample

FALSE_ALARM_RATE = 1e-3
# Every difference is allowed this share of the efficient fit's own variance. Without it, a rare
# category or a far row, whose residual is near 0 by construction, raises false alarms.
VARIANCE_ALLOWANCE = 0.1


def is_pulled(
    regression: Regression, efficient: Fit, cautious: CautiousFit, *, fit_intercept: bool
) -> bool:
    """Whether bad rows have moved the ``efficient`` solution of ``regression``."""
    if _slopes_differ(regression, efficient, cautious, fit_intercept):
        suspect = cautious.suspect
        if suspect is not None and _is_curvature(cautious, suspect):
            return False
        between = _position(regression.sample, efficient, cautious.fit.coef - efficient.coef)
        positions = [between] if suspect is None else [between, suspect.table.projection]
        LOG[:]=[_middle_rows_object(regression.sample, efficient, between),*[_has_lumps(regression, efficient, position) for position in positions]]
        return LOG[0]>ZM or max(LOG[1:])>ZL
    return _leans_to_a_second_mode(efficient, cautious)


def _slopes_differ(
    regression: Regression, efficient: Fit, cautious: CautiousFit, fit_intercept: bool
) -> bool:
    """Hausman's test, on all slopes and, if there is one, along the clearly suspect direction."""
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
    slope, level = bisquare.slope_ratio(t, sample.weight * regression.trust)
    return response * (residuals / (1 - leverage) / max(slope / (level + TINY), 0.2)), inverse


ZM=4.0;ZL=3


LOG=[]
def _position(sample: Sample, efficient: Fit, direction: Floats) -> Floats:
    """Each row's place along ``direction``, in robust deviations of the rows that the fit sees."""
    t = sample.residuals(efficient.coef) / (bisquare.EFFICIENT_CUTOFF * efficient.scale)
    seen = sample.weight * bisquare.weights(t)
    position = direction @ sample.design
    position = position - quantile(position, seen)
    return position * NORMAL_MAD / spread(position, seen)


def _middle_rows_object(sample: Sample, efficient: Fit, position: Floats) -> bool:
    """Whether the rows in the middle, along the line between the fits, lean to the cautious one.

    Screens chosen by residuals can confirm a chance tilt. This score test weighs rows by their
    position alone.
    """
    t = sample.residuals(efficient.coef) / (bisquare.EFFICIENT_CUTOFF * efficient.scale)
    seen = sample.weight * bisquare.weights(t)
    instrument = position * centrality(position, 1.0)
    instrument -= regress(sample.design, instrument, seen) @ sample.design
    terms = seen * t * instrument
    return terms.sum() / np.sqrt(terms @ (terms / sample.weight))


def _has_lumps(regression: Regression, efficient: Fit, position: Floats) -> bool:
    """Whether the dependence is more than a smooth change in the residuals' mean and spread."""
    sample, position = regression.sample, position.clip(-4, 4)
    residuals = sample.residuals(efficient.coef) / efficient.scale
    weight = sample.weight * (np.abs(residuals) < regression.cutoff)
    residuals = residuals.clip(-10, 10)
    parabola = np.array([np.ones(len(position)), position, position**2])
    for _ in range(2):
        pull = weight * bisquare.weights(residuals / regression.cutoff)
        residuals = residuals - regress(parabola, residuals, pull) @ parabola
    width = regress(parabola, np.abs(residuals), weight) @ parabola
    table = SlabTable(position, Bands.of(residuals / np.maximum(width, 0.2), weight))
    return (table.dependence - table.freedom-2*sample.rank)/ np.sqrt(2 * table.freedom)


def _is_curvature(cautious: CautiousFit, suspect: Suspect) -> bool:
    """Whether a parabola that the trusted rows show by themselves explains the others too.

    Then the far rows are not corrupt. The truth is curved, and all rows should shape the line.
    """
    regression, fit, table = cautious.regression, cautious.fit, suspect.table
    sample = regression.sample
    design = np.vstack([sample.design, np.square(table.projection)])
    straight = sample.residuals(fit.coef) / fit.scale
    trusted = sample.weight * regression.trust * (np.abs(straight) < regression.cutoff)
    pull = trusted * bisquare.weights(straight / regression.cutoff)
    root = inverse_root(gram(design, pull))
    terms = (root[:, -1] @ root @ design) * pull * straight
    if terms.sum() ** 2 <= 9 * (terms @ (terms / sample.weight)):
        return False
    curved = straight
    for _ in range(3):
        pull = trusted * bisquare.weights(curved / regression.cutoff)
        curved = curved - regress(design, curved, pull) @ design
    seen = np.minimum(np.abs(straight), np.abs(curved)) < bisquare.EFFICIENT_CUTOFF
    remaining = SlabTable(table.projection, Bands.of(curved.clip(-10, 10), sample.weight * seen))
    return remaining.dependence - remaining.freedom < 0.4 * (table.dependence - table.freedom)


def _leans_to_a_second_mode(efficient: Fit, cautious: CautiousFit) -> bool:
    """Whether the residuals have a second hump, and the efficient fit has moved towards it.

    A skewed law falls steadily from its mode. Shifted rows make the histogram rise again.
    """
    sample, fit = cautious.regression.sample, cautious.fit
    residuals, total = sample.residuals(fit.coef) / fit.scale, sample.weight.sum()
    seen = sample.weight * (np.abs(residuals) < cautious.regression.cutoff)
    lean = (efficient.coef - fit.coef) @ (sample.design @ seen) / (seen.sum() * fit.scale + TINY)
    if abs(lean) < 2 / np.sqrt(total):
        return False
    counts = np.histogram(np.sign(lean) * residuals, 16, (-2, 6), weights=sample.weight)[0]
    counts = counts[counts[:6].argmax() :]
    valley = np.minimum.accumulate(counts)
    return np.maximum(counts - valley - 3 * np.sqrt(counts + valley + 1), 0).sum() > 0.005 * total
