"""A robust centre and scale for each column, in which the thresholds are measured."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.order_statistics import NORMAL_MAD
from steadfit.shrinkage.matrices import Matrix, column_blocks

# Where a deviation is cut off, so that sums and norms of deviations stay finite.
_LARGEST = 1e300
# A cumulative weight this close to one half has reached it, whatever the order of summation.
_SLACK = 1e-11


@dataclass(frozen=True)
class Scales:
    """For each column, its median, a robust standard deviation, and whether it has tails.

    The deviation is the normalised median distance from the median, among the values that differ
    from it: the usual one collapses when about half of a column is zero. A dummy or a constant
    has no tails, and shrinking it would only change the meaning of its coefficient.
    """

    center: Floats
    scale: Floats
    has_tails: Mask


def robust_scales(matrix: Matrix, weight: Floats) -> Scales:
    """The scales of the columns of ``matrix``, whose rows have positive ``weight``."""
    center, distance = np.empty((2, matrix.shape[1]))
    has_tails = np.empty(matrix.shape[1], dtype=bool)
    for columns, values, weights in column_blocks(matrix, weight):
        center[columns] = _medians(values, weights)
        with np.errstate(over="ignore"):
            deviations = np.minimum(np.abs(values - center[columns, None]), _LARGEST)
        distance[columns] = _low_medians_of_nonzero(deviations, weights)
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
        scores = (values - center) / scale
    return scores.clip(-_LARGEST, _LARGEST, out=scores)


def _medians(values: Floats, weights: Floats) -> Floats:
    if weights.min() == weights.max():  # Sorting values is several times faster than indices.
        ordered, count = np.sort(values), values.shape[1]
        return ordered[:, (count - 1) // 2] / 2 + ordered[:, count // 2] / 2
    low, high = _middle_values(values, weights)
    return low / 2 + high / 2


def _low_medians_of_nonzero(deviations: Floats, weights: Floats) -> Floats:
    """The lower of two middle values, since of two nonzero entries one may be wild."""
    if weights.min() == weights.max():
        middle = deviations.shape[1] - 1 - np.count_nonzero(deviations, axis=1) // 2
        return np.sort(deviations)[np.arange(len(deviations)), middle]
    return _middle_values(deviations, weights * (deviations > 0))[0]


def _middle_values(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The ends of the range of weighted medians of each line."""
    order, lines = values.argsort(), np.arange(len(values))
    cumulative = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    half = cumulative[:, -1:] / 2
    low, high = ((cumulative >= half * (1 + side)).argmax(axis=1) for side in (-_SLACK, _SLACK))
    return values[lines, order[lines, low]], values[lines, order[lines, high]]
