"""The two ways to shrink features, and the paper's rates for their thresholds.

Both act on standardised entries ``u = (x - center) / scale`` and answer in the units of ``x``.
They are equation (6) of Zhu and Zhou (2021), "Taming heavy-tailed features by shrinkage".
"""

from typing import Literal

import numpy as np
from scipy import sparse

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.order_statistics import quantile
from steadfit.glm.matrices import Matrix, blocks, entry_columns, with_full_columns
from steadfit.glm.scales import Scales, standard_scores

Norm = Literal["l4", "elementwise"]

_ALL = slice(None)


def effective_count(weight: Floats) -> float:
    """The n of the rates. Weights count repeats, but shares that sum to 1 are not one row."""
    return max(float(weight.sum()), float(np.count_nonzero(weight)))


def rate(norm: Norm, count: float, n_features: int) -> float:
    """``(n / log n) ** (1/4)`` for the l4 norm, and ``(n / log d) ** (1/4)`` for entries."""
    return float((count / np.log(max(count if norm == "l4" else n_features, 2))) ** 0.25)


def auto_threshold(l4_norms: Floats | None, weight: Floats, n_features: int) -> float:
    """The rate, in units of the median nonzero l4 norm if there are norms, or else of one entry."""
    count = effective_count(weight)
    if l4_norms is None:
        return rate("elementwise", count, n_features)
    is_nonzero = l4_norms > 0
    median = quantile(l4_norms[is_nonzero], weight[is_nonzero]) if is_nonzero.any() else 0.0
    return rate("l4", count, n_features) * max(median, 1.0)


def row_norms(matrix: Matrix, scales: Scales, norm: Norm) -> Floats:
    """The l4 norm, or the largest size, of each row's standardised entries that have tails."""
    if sparse.issparse(matrix):
        matrix = _with_movable_zeros(matrix, scales)
        sizes, rows = (
            np.abs(_standardized(matrix.data, scales, entry_columns(matrix))),
            matrix.indices,
        )
        peaks = np.zeros(matrix.shape[0])
        np.maximum.at(peaks, rows, sizes)
        if norm == "elementwise":
            return peaks
        sizes /= peaks[rows] + TINY
        return peaks * np.bincount(rows, np.square(np.square(sizes)), len(peaks)) ** 0.25
    norms = np.empty(len(matrix))
    for block in blocks(*matrix.shape):
        sizes = np.abs(_standardized(matrix[block], scales))
        norms[block] = sizes.max(axis=1)
        if norm == "l4":  # Divide by the peak first: a gross outlier's fourth power overflows.
            sizes /= norms[block, None] + TINY
            norms[block] *= np.square(np.square(sizes)).sum(axis=1) ** 0.25
    return norms


def shrink(matrix: Matrix, scales: Scales, norm: Norm, threshold: float) -> tuple[Matrix, Mask]:
    """Shrink ``matrix``, which is overwritten. Return the result, and which rows changed.

    Under "l4", a row becomes ``u * min(1, threshold / ||u||_4)``. Under "elementwise", each entry
    is clipped to ``[-threshold, threshold]``. Whatever is within the threshold keeps its bits.
    """
    if threshold == np.inf:
        return matrix, np.zeros(matrix.shape[0], dtype=bool)
    if sparse.issparse(matrix):
        matrix = _with_movable_zeros(matrix, scales)
    operator = _shrink_rows if norm == "l4" else _clip_entries
    return matrix, operator(matrix, scales, threshold)


def _shrink_rows(matrix: Matrix, scales: Scales, threshold: float) -> Mask:
    norms = row_norms(matrix, scales, "l4")
    is_long = norms > threshold

    def pulled_in(values: Floats, norms: Floats, columns: Indices | slice = _ALL) -> Floats:
        pulled = _standardized(values, scales, columns) / norms * threshold
        moved = scales.center[columns] + scales.scale[columns] * pulled
        return np.where(scales.has_tails[columns], moved, values)

    if sparse.issparse(matrix):
        entries = np.flatnonzero(is_long[matrix.indices])
        columns, rows = entry_columns(matrix)[entries], matrix.indices[entries]
        matrix.data[entries] = pulled_in(matrix.data[entries], norms[rows], columns)
    else:
        long_rows = np.flatnonzero(is_long)
        for block in blocks(len(long_rows), matrix.shape[1]):
            rows = long_rows[block]
            matrix[rows] = pulled_in(matrix[rows], norms[rows, None])
    return is_long


def _clip_entries(matrix: Matrix, scales: Scales, threshold: float) -> Mask:
    with np.errstate(over="ignore"):
        reach = np.where(scales.has_tails, threshold * scales.scale, np.inf)
        low, high = scales.center - reach, scales.center + reach
    is_changed = np.zeros(matrix.shape[0], dtype=bool)
    if sparse.issparse(matrix):
        counts = np.diff(matrix.indptr)
        clipped = matrix.data.clip(low.repeat(counts), high.repeat(counts))
        is_changed[matrix.indices[clipped != matrix.data]] = True
        matrix.data = clipped
    else:
        for block in blocks(*matrix.T.shape):
            clipped = matrix[:, block].clip(low[block], high[block])
            is_changed |= (clipped != matrix[:, block]).any(axis=1)
            matrix[:, block] = clipped
    return is_changed


def _standardized(values: Floats, scales: Scales, columns: Indices | slice = _ALL) -> Floats:
    scores = standard_scores(values, scales.center[columns], scales.scale[columns])
    return scores * scales.has_tails[columns]


def _with_movable_zeros(matrix: Matrix, scales: Scales) -> Matrix:
    """Zeros move only if the median is not zero, so storing them at most doubles a column."""
    return with_full_columns(matrix, scales.has_tails & (scales.center != 0))
