"""The sizes of a fit's residuals: all of them, or a bounded summary that understates no loss."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.validation import check_total_weight

# A bin holds the doubles that agree in all bits but these, so it is at most 0.4% wide.
LOW_BITS = 44


@dataclass(frozen=True)
class Misfits:
    """Each ``size`` has a positive ``weight``. Together they stand for ``n_rows`` rows."""

    size: Floats
    weight: Floats
    n_rows: int

    @classmethod
    def of(cls, response: Floats, fitted: Floats, weight: Floats) -> "Misfits":
        with np.errstate(over="ignore"):
            size = np.abs(response - fitted)[weight > 0]
        return cls(np.where(np.isnan(size), np.inf, size), weight[weight > 0], len(size))


@dataclass(frozen=True)
class _Bins:
    """For each of the ``keys``: its weight, and its squares in units of its lower edge."""

    keys: Indices
    sums: Floats
    n_rows: int

    @classmethod
    def of(cls, keys: Indices, sums: Floats, n_rows: int) -> "_Bins":
        distinct, place = np.unique(keys, return_inverse=True)
        return cls(distinct, np.array([np.bincount(place, row) for row in sums]), n_rows)

    def plus(self, other: "_Bins") -> "_Bins":
        keys, sums = np.append(self.keys, other.keys), np.hstack([self.sums, other.sums])
        return _Bins.of(keys, sums, self.n_rows + other.n_rows)


def binned_misfits(predictions: RowBlocks) -> Misfits:
    """One pass over blocks whose one feature is the prediction.

    Each bin's rows get their root mean square. That keeps their squared loss, and can only raise
    their absolute loss.
    """
    bins = predictions.summarize("Ranking the errors", _block_bins, _Bins.plus)
    check_total_weight(bins.n_rows)
    weight, squares = bins.sums
    with np.errstate(over="ignore"):
        return Misfits(_edges(bins.keys) * np.sqrt(squares / weight), weight, bins.n_rows)


def _block_bins(block: Block) -> _Bins:
    rows = Misfits.of(block.y, block.X[:, 0], block.weight)
    size = np.minimum(rows.size, np.finfo(np.float64).max)  # Its square is infinite too.
    keys = size.view(np.int64) >> LOW_BITS
    squares = rows.weight * np.square(size / _edges(keys))
    return _Bins.of(keys, np.array([rows.weight, squares]), rows.n_rows)


def _edges(keys: Indices) -> Floats:
    return np.maximum((keys.astype(np.int64) << LOW_BITS).view(np.float64), TINY)
