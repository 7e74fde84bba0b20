"""Which family to try, for a response that a linear fit does not suit."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import equal_weight_bins, knots, quantile

LEAST_ROWS = 30
# Counts are worth a family of their own if this share of them is 0, or if they are a little skewed.
MANY_ZEROS, COUNT_SKEW = 0.1, 0.1
# An exponential law has a skewness of 0.40, and a lognormal one of log deviation 0.5 has 0.27.
STRONG_SKEW = 0.3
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
    skewness = _skewness(y, weight)
    if _looks_like_a_count(y, weight, values, skewness):
        mean = weight @ y / weight.sum()
        variance = weight @ np.square(y - (mean if fitted is None else fitted)) / weight.sum()
        return Advice(
            "negative_binomial" if variance > 2 * mean else "poisson", "looks like a count"
        )
    if skewness < STRONG_SKEW or not (fitted is None or _is_uneven(y, weight, fitted)):
        return None
    if values[0] > 0:
        return Advice("gamma", "is positive and strongly skewed")
    return Advice("poisson", "is strongly skewed, with zeros and nothing below them")


def _looks_like_a_count(y: Floats, weight: Floats, values: Floats, skewness: float) -> bool:
    """Whole numbers that reach down to about 0, and trail off above."""
    share = weight / weight.sum()
    is_low = values[0] <= max(quantile(y, weight) / 6, 1) and values[1] - values[0] <= 1
    # A rating from 0 to 4, say, is often at its top.
    has_tail = share @ (y == values[-1]) < 0.03
    # The median of small counts is too coarse to show their skew, but their variance tells.
    mean = share @ y
    is_poisson_like = mean < 8 and 0.85 < share @ np.square(y - mean) / mean < 3
    has_shape = share @ (y == 0) >= MANY_ZEROS or skewness > COUNT_SKEW or is_poisson_like
    return bool(np.all(values == values.round()) and is_low and has_tail and has_shape)


def _skewness(values: Floats, weight: Floats) -> float:
    """Groeneveld and Meeden's ``(mean - median) / mean |y - median|``, with both tails capped."""
    low, middle, high, top = knots(values, weight, np.array([0.05, 0.5, 0.85, 0.95]))
    # An exponential tail's 95% point is twice as far out as its 85% point. Wild rows are further.
    top = min(top, middle + 3 * (high - middle)) if high > middle else top
    deviations = values.clip(low, top) - middle
    return float(weight @ deviations / (weight @ np.abs(deviations) + TINY))


def _is_uneven(y: Floats, weight: Floats, fitted: Floats) -> bool:
    """Whether the residuals are skewed too, or grow with the fitted value."""
    residuals = y - fitted
    third = equal_weight_bins(fitted, weight, 3)[1]
    low, high = (
        quantile(np.abs(residuals), weight * (third == end) + TINY) for end in (0, third.max())
    )
    return high > GROWTH * low or _skewness(residuals, weight) > STRONG_SKEW
