"""Tukey's bisquare: its weights, its loss, and the M-estimate of scale that is built on it.

With t = r / (c * scale), the loss is rho(t) = 1 - (1 - t^2)^3 for |t| < 1, and 1 beyond. The
constants are those of an MM-estimator with a breakdown point of 1/2 and 95% efficiency.
"""

import math
from collections.abc import Iterable

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.core.solving.linear_algebra import Design
from steadfit.core.solving.reweighting import from_zero

EFFICIENT_CUTOFF = 4.685
"""The c that gives 95% of least squares' efficiency under normal noise."""

SCALE_CUTOFF = 1.547645
"""The c at which rho has mean 1/2 under normal noise."""

OUTLIER_CUTOFF = 2.5
"""A residual beyond this many scales marks an outlier."""

CHI_SQUARED_PER_LOSS = 9.0
"""Under normal noise, this times a fall in the efficient cutoff's summed loss is chi-squared."""

# Far rows pass for the noise's own tail up to this many times the weight of the rows at its edge.
TAIL_RATIO = 4.0
# In scales: where `within_reach` starts and ends its fading, and the corners of the edge.
_CORNERS = np.array([[EFFICIENT_CUTOFF, 1.5 * EFFICIENT_CUTOFF, 3, 6, 9]]).T


def taper(t: Floats) -> Floats:
    """``max(1 - t^2, 0)``. Its square is a row's weight, and 1 minus its cube is the row's loss."""
    return np.maximum(1.0 - t * t, 0.0)


def weights(t: Floats) -> Floats:
    """The robustness weight psi(t) / t."""
    return np.square(taper(t))


def slopes(inside: Floats) -> Floats:
    """psi'(t) from ``inside = taper(t)``."""
    return inside * (5 * inside - 4)


def losses(t: Floats) -> Floats:
    inside = taper(t)
    return 1.0 - inside * inside * inside


def slope_ratio(inside: Floats, weight: Floats) -> Floats:
    """Sums of the `slopes` and of psi(t) / t. Their ratio turns a reweighted step into Newton's."""
    level = weight.dot(inside * inside)
    return np.array([5 * level - 4 * weight.dot(inside), level])


def refitted(design: Design, residuals: Floats, weight: Floats, steps: int = 3) -> Floats:
    """What is left of ``residuals``, in scales, after some reweighted steps on ``design``."""
    return from_zero(
        design, residuals, lambda fit: weight * weights(fit.residuals / EFFICIENT_CUTOFF), steps
    ).residuals


def within_reach(residuals: Floats, scale: Floats | float = 1.0) -> Floats:
    """1 for rows that the efficient fit can see, fading to 0 for those well beyond its cutoff."""
    return (3 - np.abs(residuals) * (2 / (EFFICIENT_CUTOFF * scale))).clip(0.0, 1.0)


def median_scale(residuals: Floats, weight: Floats, df_share: float) -> float:
    """The normalised median of ``|residuals|``, not counting the rows that any fit can match."""
    return quantile(np.abs(residuals), weight, (1 + df_share) / 2) / NORMAL_MAD


def scale_equation(residuals: Floats, weight: Floats, scale: float, df_weight: float) -> Floats:
    """Both sides of ``sum rho(r / (1.548 s)) = (n - p) / 2``, and the left's slope in -log s."""
    inside = taper(residuals / (SCALE_CUTOFF * scale))
    squared = weight * inside * inside
    total, cubed = weight.sum(), squared @ inside
    return np.array([total - cubed, (total - df_weight) / 2, 6 * (squared.sum() - cubed)])


def improved_scale(scale: float, equation: Iterable[float]) -> float:
    """One Newton step in log s on the `scale_equation`, held within a factor of 2."""
    loss, target, slope = equation
    if target <= 0:
        return scale
    # Bound the divisor, not the quotient: in an exact fit the slope is 0, or rounding error.
    return scale * math.exp((loss - target) / max(slope, abs(loss - target) / math.log(2), TINY))


def noise_sums(residuals: Floats, weight: Floats, scale: Floats | float, df_share: float) -> Floats:
    """The `scale_equation` on rows `within_reach`, and the weight beyond them and at their edge.

    The edge counts a row fully at 6 scales, and not at all at 3 or 9. Like the reach it is a broken
    line in ``size = |r| / scale``, so both follow from the sums of ``min(size, corner)``.
    """
    size, total = np.abs(residuals) / scale, float(weight.sum())
    # Rows within 3 scales add the same to each sum, and in a long sample are worth leaving out.
    outer = (size > 3.0).nonzero()[0] if len(size) > 500 else slice(None)
    near, beyond, low, peak, high = np.minimum(size[outer], _CORNERS).dot(weight[outer]).tolist()
    far = (beyond - near) / (EFFICIENT_CUTOFF / 2)
    inside = SCALE_CUTOFF**2 - np.square(np.minimum(size, SCALE_CUTOFF))
    weighted = weight * inside
    cubed = float(weighted.dot(inside * inside)) / SCALE_CUTOFF**6
    slope = 6 * (float(weighted.dot(inside)) / SCALE_CUTOFF**4 - cubed)
    target = (total - far - df_share * total) / 2
    return np.array([total - far - cubed, target, slope, far, (2 * peak - low - high) / 3])


def improved_noise_scale(scale: float, sums: Floats) -> float:
    """A step towards a scale that far outliers do not inflate, from the `noise_sums`.

    This is our own. Outliers stand apart from the noise, with few rows 3 to 9 scales out. A heavy
    tail runs through that edge, and then its far rows count, as in any M-estimate of scale.
    """
    loss, target, slope, far, at_edge = sums.tolist()
    tail = min(far, TAIL_RATIO * at_edge)
    return improved_scale(scale, (loss + tail, target + tail / 2, slope))
