"""Values that stand apart from their column, or that often recur in it. The rules are our own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.order_statistics import is_two_valued, quantile, unique_rows

# Keeps rounding error from deciding a tie, as between evenly spaced values.
SLACK = 1 + 1e-6
FEWEST_REPEATS = 3
SPIKE_HEIGHT, SPIKE_NEIGHBOURS = 4, 5
MOSTLY_ONE_VALUE = 0.45
REMOTE = 4.0


def distinct_rows(block: Block) -> Block:
    """Equal rows merged, so that a count of rows does not depend on how repeats are written."""
    block = block.take(block.weight > 0)
    firsts, sets = unique_rows(np.vstack([block.X.T, block.y]))
    weight = np.bincount(sets, block.weight).astype(np.float64)
    return Block(block.X[firsts], block.y[firsts], weight)


def stands_apart(values: Floats, median: float) -> Mask:
    """Which of a column's distinct, ascending ``values`` lie beyond a wide gap.

    A gap is wide if it exceeds its own distance from the median, and twice the distance within
    which a quarter of the other values lie. In a dummy with a few codes, that is the step to 1.
    """
    middle = values.searchsorted(median)
    distance = values / 4 - values[middle] / 4  # Shrunk, so that no difference overflows.
    quarter = (len(values) + 2) // 4  # The middle value itself comes first.
    floor = 2 * np.partition(np.abs(distance), quarter)[quarter]
    inner = np.maximum(np.maximum(distance[:-1], -distance[1:]), floor)
    wide = distance[1:] - distance[:-1] > SLACK * inner
    if not wide.any():
        return np.zeros(len(values), dtype=bool)
    runs = np.concatenate([[0], wide.cumsum()])
    return runs != runs[middle]


def near_values(column: Floats, weight: Floats) -> Floats:
    """The column's distinct values, ascending, without those that stand apart."""
    values = np.unique(column)
    return values[~stands_apart(values, quantile(column, weight))]


def is_remote(value: float, column: Floats, weight: Floats) -> bool:
    """Whether ``value`` is `REMOTE` times their range from the values that do not stand apart.

    An honest group, such as the wards of one city or a level of a spline, is seldom so far.
    """
    low, high = near_values(column, weight)[[0, -1]] / 16
    return bool(max(value / 16 - high, low - value / 16) > REMOTE * (high - low) > 0)


@dataclass(frozen=True)
class Spike:
    """A value that several rows share, and that stands ``apart`` or towers over its neighbours."""

    column: int
    value: float
    apart: bool
    is_level: bool


def are_indicators(sample: Block) -> Mask:
    """Columns from 0 to 1 that are often 0, as dummies and B-splines are. Any value suits them."""
    X, weight = sample.X, sample.weight
    return (
        (X.min(axis=0) == 0) & (X.max(axis=0) <= 1 + 1e-9) & (weight @ (X == 0) > weight.sum() / 4)
    )


def find_spikes(sample: Block, unchecked: Mask) -> list[Spike]:
    from scipy.ndimage import maximum_filter

    spikes = []
    neighbours = np.arange(-SPIKE_NEIGHBOURS, SPIKE_NEIGHBOURS + 1) != 0
    for number in np.flatnonzero(~unchecked).tolist():
        column = sample.X[:, number]
        values, count = np.unique(column, return_counts=True)
        apart = stands_apart(values, quantile(column, sample.weight))
        around = maximum_filter(count, footprint=neighbours, mode="constant")
        tall = (count > SPIKE_HEIGHT * around) & (count < MOSTLY_ONE_VALUE * len(column))
        # Where stray values have got into a dummy or a rating, its honest levels tower over them.
        in_levels = count[tall | (count >= MOSTLY_ONE_VALUE * len(column))].sum()
        is_level = ~apart & (2 * (in_levels - count) >= len(column) - count)
        is_bit = np.isin(values, (0, 1))
        is_level |= is_bit & (is_bit.sum() == 2) & (2 * count[is_bit].sum() > len(column))
        for k in np.flatnonzero((count >= FEWEST_REPEATS) & (apart | tall)):
            spikes.append(Spike(number, float(values[k]), bool(apart[k]), bool(is_level[k])))
    return spikes


def companions(spike: Spike, X: Floats) -> Mask:
    """Columns, dummies aside, that have one value in the spike's rows, and not by chance."""
    group = X[X[:, spike.column] == spike.value]
    is_companion = (group == group[0]).all(axis=0)
    for column in np.flatnonzero(is_companion):
        chance = np.mean(X[:, column] == group[0, column]) ** len(group)
        is_companion[column] = chance < 1e-6 and not is_two_valued(X[:, column])
    return is_companion


def cells_of(spikes: Sequence[Spike], X: Floats) -> Mask:
    cells = np.zeros(X.shape, dtype=bool)
    for spike in spikes:
        cells[:, spike.column] |= X[:, spike.column] == spike.value
    return cells
