"""Which family to try, for a response that a linear fit does not suit."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import equal_weight_bins, knots, quantile

LEAST_ROWS = 30
# Counts are worth a family of their own if this share of them is 0, or if they are strongly skewed.
MANY_ZEROS = 0.1
# Hinkley's skewness at the deciles. It is 0.46 for an exponential law, and 0.3 for a lognormal one
# whose log has a deviation of 0.5.
STRONG_SKEW = 0.4
# The noise must grow by this factor from the lowest third of the fitted values to the highest.
GROWTH = 2.0


@dataclass(frozen=True)
class Advice:
    """The ``family`` to try, and the ``reason``: a clause whose subject is the response."""

    family: str
    reason: str


def suggest_family(
    y: Floats, weight: Floats | None = None, fitted: Floats | None = None
) -> Advice | None:
    """From a sample of the response, and a linear fit's values on it if there are any.

    It goes by quantiles, so a few wild rows prompt nothing. A response that is skewed only because
    its features are, with noise that is even about the ``fitted`` values, prompts nothing either.
    """
    weight = np.ones(len(y)) if weight is None else weight
    is_used = weight > 0
    y, weight = y[is_used], weight[is_used]
    values = np.unique(y)
    if len(values) == 2 and len(y) > 4:
        return Advice("binomial", "takes only two values")
    if len(y) < LEAST_ROWS or len(values) < 2 or values[0] < 0:
        return None
    fitted = None if fitted is None else fitted[is_used]
    is_skewed = _skewness(y, weight) > STRONG_SKEW
    is_uneven = is_skewed and (fitted is None or _is_uneven(y, weight, fitted))
    if np.all(values == np.round(values)) and values[0] <= 1 and values[1] - values[0] == 1:
        has_zeros = weight @ (y == 0) >= MANY_ZEROS * weight.sum()
        # A rating from 0 to 4, say, is as often at its top as a count never is.
        has_tail = weight @ (y == values[-1]) < 0.03 * weight.sum()
        if has_tail and (is_uneven or has_zeros):
            mean = weight @ y / weight.sum()
            center = mean if fitted is None else fitted
            is_wide = weight @ np.square(y - center) / weight.sum() > 2 * mean
            return Advice("negative_binomial" if is_wide else "poisson", "looks like a count")
    if not is_uneven:
        return None
    if values[0] > 0:
        return Advice("gamma", "is positive and strongly skewed")
    return Advice("poisson", "is strongly skewed, with zeros and nothing below them")


def _skewness(values: Floats, weight: Floats) -> float:
    low, middle, high = knots(values, weight, np.array([0.1, 0.5, 0.9]))
    if high == low:
        return float(low == values.min() and weight @ (values > low) > 0.01 * weight.sum())
    return float(((high - middle) - (middle - low)) / (high - low))


def _is_uneven(y: Floats, weight: Floats, fitted: Floats) -> bool:
    """Whether the residuals are skewed too, or grow with the fitted value."""
    residuals = y - fitted
    third = equal_weight_bins(fitted, weight, 3)[1]
    low, high = (
        quantile(np.abs(residuals), weight * (third == end) + TINY) for end in (0, third.max())
    )
    return high > GROWTH * low or _skewness(residuals, weight) > STRONG_SKEW
