"""A robust centre and scale for each column, in which the thresholds are measured."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.order_statistics import NORMAL_MAD, ascending, lower_quantiles, quantiles
from steadfit.glm.matrices import Matrix, column_blocks

# Where a deviation is cut off, so that sums and norms of deviations stay finite.
_LARGEST = 1e300
# Cauchy's median distance is 0.41 of its upper quartile, so only ties or clusters reach this floor.
_FLOOR = 0.4


@dataclass(frozen=True)
class Scales:
    """For each column, its median, a robust standard deviation, and whether it has tails.

    The deviation is the normalised median distance from the median, among the values that differ
    from it: the usual one collapses when most of a column is zero. It would also collapse when just
    under half is, so the distance is at least 0.4 of the upper quartile of all distances.

    A dummy or a constant has no tails, and shrinking it would only change what its coefficient
    means.
    """

    center: Floats
    scale: Floats
    has_tails: Mask


def robust_scales(matrix: Matrix, weight: Floats) -> Scales:
    """The scales of the columns of ``matrix``, whose rows have positive ``weight``."""
    center, distance = np.empty((2, matrix.shape[1]))
    has_tails = np.empty(matrix.shape[1], dtype=bool)
    for columns, values, weights in column_blocks(matrix, weight):
        center[columns] = quantiles(values, weights)
        with np.errstate(over="ignore"):
            deviations = values - center[columns, None]
        np.abs(deviations, out=deviations).clip(max=_LARGEST, out=deviations)
        distance[columns] = _typical_distances(deviations, weights)
        low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
        has_tails[columns] = ((values > low) & (values < high)).any(axis=1)
    return Scales(center, np.where(distance > 0, distance / NORMAL_MAD, 1.0), has_tails)


def center_and_scale(values: Floats, weight: Floats) -> tuple[float, float]:
    """The same centre and scale, of one vector."""
    scales = robust_scales(values[:, None], weight)
    return float(scales.center[0]), float(scales.scale[0])


def standard_scores(values: Floats, center: Floats | float, scale: Floats | float) -> Floats:
    """``(values - center) / scale``, kept finite."""
    with np.errstate(over="ignore"):
        scores = np.subtract(values, center, dtype=np.float64)
        scores /= scale
    return scores.clip(-_LARGEST, _LARGEST, out=scores)


def _typical_distances(deviations: Floats, weights: Floats) -> Floats:
    """Of two middle values it takes the lower, since of two nonzero entries one may be wild."""
    if weights.min() == weights.max():  # Ranks will do, and the caller's array may be overwritten.
        deviations.sort()
        count, n_nonzero = deviations.shape[1], np.count_nonzero(deviations, axis=1)
        median = deviations[np.arange(len(deviations)), count - 1 - n_nonzero // 2]
        return np.maximum(median, deviations[:, count - 1 - count // 4] * _FLOOR)
    ordered, weights = ascending(deviations, weights)
    median = lower_quantiles(ordered, (weights * (ordered > 0)).cumsum(axis=-1), 0.5)
    return np.maximum(median, lower_quantiles(ordered, weights.cumsum(axis=-1), 0.75) * _FLOOR)
