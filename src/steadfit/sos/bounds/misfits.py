"""The sizes of a fit's residuals, in order: all of them, or a summary of bounded length."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.solving.trimming import are_counts
from steadfit.core.validation import check_total_weight

# A bin holds the doubles that agree in all bits but these, so it is at most 0.4% wide.
LOW_BITS = 44


@dataclass(frozen=True)
class Misfits:
    """Bins of rising size, each of positive ``weight``, that hold ``n_rows`` rows in all.

    A bin's sizes run from ``low`` to ``high``. They have this ``mean``, and the root mean square
    ``rms``. The four are equal if each row is a bin of its own. If ``is_counted``, every row's
    weight is a whole number.
    """

    low: Floats
    high: Floats
    mean: Floats
    rms: Floats
    weight: Floats
    n_rows: int
    is_counted: bool

    @classmethod
    def of(cls, response: Floats, fitted: Floats, weight: Floats) -> "Misfits":
        with np.errstate(over="ignore"):
            size = response - fitted
        np.abs(size, out=size)
        size[np.isnan(size)] = np.inf
        if not weight.all():
            size, weight = size[weight > 0], weight[weight > 0]
        if weight.min(initial=np.inf) == weight.max(initial=0):
            size.sort()
            is_counted = are_counts(weight[:1])
        else:
            size, weight = _by_size(size, weight)
            is_counted = are_counts(weight)
        return cls(size, size, size, size, weight, len(size), is_counted)

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def least_weight(self) -> float:
        return float(self.weight.min())

    def merged(self) -> "Misfits":
        """One bin for each run of bins that agree in all but the `LOW_BITS`."""
        if not self.n_rows:
            return self
        order = self.low.argsort(kind="stable")
        low, weight = self.low[order], self.weight[order]
        firsts = np.flatnonzero(np.diff(low.view(np.int64) >> LOW_BITS, prepend=-1))
        totals, unit = np.add.reduceat(weight, firsts), low[firsts].clip(TINY, 1 / TINY)
        units = unit.repeat(np.diff(firsts, append=len(low)))
        mean = np.add.reduceat(weight * (self.mean[order] / units), firsts) / totals
        square = np.add.reduceat(weight * (self.rms[order] / units) ** 2, firsts) / totals
        low, high = low[firsts], np.maximum.reduceat(self.high[order], firsts)
        with np.errstate(over="ignore"):
            mean, rms = np.clip([unit * mean, unit * np.sqrt(square)], low, high)
        return Misfits(low, high, mean, rms, totals, self.n_rows, self.is_counted)

    def plus(self, other: "Misfits") -> "Misfits":
        names = "low", "high", "mean", "rms", "weight"
        joined = {name: np.append(getattr(self, name), getattr(other, name)) for name in names}
        is_counted = self.is_counted and other.is_counted
        return Misfits(**joined, n_rows=self.n_rows + other.n_rows, is_counted=is_counted).merged()


def _by_size(size: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Both in the order of the sizes, which are not negative.

    Out of the cache, `np.argsort` is several times slower than a sort. So sort the sizes with each
    one's place in its last bits, which leaves a stable sort next to nothing to mend.
    """
    mask = (1 << len(size).bit_length()) - 1
    places = size.view(np.int64) & ~mask
    places |= np.arange(len(size))
    places.sort()
    places &= mask
    size = size.take(places)
    order = size.argsort(kind="stable")
    return size.take(order), weight.take(places.take(order))


def binned_misfits(predictions: RowBlocks) -> Misfits:
    """One pass over blocks whose one feature is the prediction."""
    bins = predictions.summarize("Ranking the errors", _block_bins, Misfits.plus)
    check_total_weight(bins.n_rows)
    return bins


def _block_bins(block: Block) -> Misfits:
    return Misfits.of(block.y, block.X[:, 0], block.weight).merged()
