"""A bounded random sample of the rows, drawn in one pass whatever their order.

This is priority sampling: a row of weight w gets the priority w / u, with u uniform on (0, 1],
and the ``size`` highest priorities are kept. With t the next priority, giving each kept row the
weight max(w, t) makes every weighted sum over the sample unbiased for the sum over all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import Block, RowBlocks, joined
from steadfit.core.order_statistics import kth_largest
from steadfit.core.solving.trimming import replaceable_weight


@dataclass(frozen=True)
class Draw:
    """The sampled ``rows``, and the count and total weight of the rows that they stand for."""

    rows: Block
    n_rows: int
    total_weight: float

    @property
    def is_complete(self) -> bool:
        return len(self.rows.y) == self.n_rows

    def removable(self, contamination: float | None) -> float:
        """The weight that the share allows to be corrupt, and any if none is stated.

        Weights that average a row or more are taken for counts: the sample's own cannot tell.
        """
        if contamination is None:
            return np.inf
        is_counted = self.total_weight >= self.n_rows
        return replaceable_weight(contamination, self.total_weight, is_counted=is_counted)

    @property
    def has_copies(self) -> bool:
        """Whether over one row in a thousand repeats another, to single precision."""
        return len(np.unique(_hashed(self.rows, 0))) < 0.999 * len(self.rows.y)


@dataclass(frozen=True)
class _Leaders:
    """Pieces of blocks, with their rows' priorities, that include the highest ones so far.

    Those at or below the ``floor`` are known not to be among them.
    """

    pieces: tuple[tuple[Block, Floats], ...]
    n_rows: int
    total_weight: float
    floor: float = 0.0

    @property
    def priority(self) -> Floats:
        return np.concatenate([priority for _, priority in self.pieces])

    def above(self, threshold: float) -> "_Leaders":
        if len(self.pieces) == 1 and (self.pieces[0][1] > threshold).all():
            return replace(self, floor=threshold)
        places = [(priority > threshold).nonzero()[0] for _, priority in self.pieces]
        pairs = list(zip(self.pieces, places, strict=True))
        rows = joined([rows.take(kept) for (rows, _), kept in pairs])
        priority = np.concatenate([priority[kept] for (_, priority), kept in pairs])
        return _Leaders(((rows, priority),), self.n_rows, self.total_weight, threshold)


def draw(
    source: RowBlocks,
    label: str,
    *,
    size: int,
    seed: int,
    eligible: Callable[[Block], Mask] | None = None,
    by_content: bool = False,
) -> Draw:
    """Sample at most ``size`` of the rows that have positive weight and are ``eligible``.

    A row's u comes from its number or, ``by_content``, from its cells. The sample is then the same
    in any order of the rows, but takes all copies of a row or none.
    """
    leaders = source.summarize(
        label,
        partial(_block_leaders, size=size, seed=seed, eligible=eligible, by_content=by_content),
        partial(_merge, size=size),
    )
    threshold = _threshold(leaders.priority, size)
    rows = leaders.above(threshold).pieces[0][0]
    rows = replace(rows, weight=np.maximum(rows.weight, threshold), first_row=0)
    return Draw(rows, leaders.n_rows, leaders.total_weight)


def thin(weight: Floats, size: int, rng: np.random.Generator | int) -> tuple[Indices, Floats]:
    """The same sample of rows in memory: which to keep, and their new weights."""
    if len(weight) <= size:
        kept = (weight > 0).nonzero()[0]
        return kept, weight[kept]
    priority = _priority(weight, np.random.default_rng(rng))
    threshold = _threshold(priority, size)
    kept = np.flatnonzero(priority > threshold)
    return kept, np.maximum(weight[kept], threshold)


def evened(weight: Floats) -> Floats:
    """If most rows have the greatest weight, each of the others gets either that or 0.

    This is systematic sampling, so the weight of any run of rows changes by less than one row's.
    """
    light = (weight < (most := weight.max())).nonzero()[0]
    if not 0 < 2 * len(light) < len(weight):
        return weight
    reached, even = np.zeros(len(light) + 1), weight.copy()
    reached[1:] = np.floor((weight[light] / most).cumsum() + 0.5)
    even[light] = most * (reached[1:] > reached[:-1])
    return even


def priorities(weight: Floats, seed: int, first_row: int) -> Floats:
    """Those of the rows that are numbered from ``first_row``."""
    return _priority(weight, np.random.Generator(np.random.PCG64(seed).advance(first_row)))


def _priority(weight: Floats, rng: np.random.Generator) -> Floats:
    return weight / (1 - rng.random(len(weight)))


def _hashed(rows: Block, seed: int) -> Floats:
    """A number in (0, 1] for each row: a random linear hash, mixed as in SplitMix64.

    Single precision hides the last digits, in which two readers of a file may differ.
    """
    with np.errstate(over="ignore"):
        cells = np.column_stack([rows.X, rows.y]).astype(np.float32) + np.float32(0)  # No -0.
    factors = np.asarray(np.random.PCG64(seed).random_raw(cells.shape[1])) | 1
    bits = np.asarray(cells.view(np.uint32) @ factors + factors[0])
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        bits = (bits ^ (bits >> shift)) * factor
    return ((bits >> 11) + 1) / 2.0**53


def _threshold(priority: Floats, size: int) -> float:
    """The highest priority that is not among the ``size`` highest, or 0."""
    return max(kth_largest(priority, size + 1), 0.0)


def _block_leaders(
    block: Block,
    *,
    size: int,
    seed: int,
    eligible: Callable[[Block], Mask] | None,
    by_content: bool,
) -> _Leaders:
    weight = block.weight if eligible is None else block.weight * eligible(block)
    if by_content:
        priority = weight / _hashed(block, seed)
    else:
        priority = priorities(weight, seed, block.first_row)
    leaders = _Leaders(((block, priority),), int(np.count_nonzero(weight)), float(weight.sum()))
    return _pruned(leaders, size)


def _merge(first: _Leaders, second: _Leaders, *, size: int) -> _Leaders:
    floor = max(first.floor, second.floor)
    first, second = (one.above(floor) if one.floor < floor else one for one in (first, second))
    n_rows, weight = first.n_rows + second.n_rows, first.total_weight + second.total_weight
    return _pruned(_Leaders(first.pieces + second.pieces, n_rows, weight, floor), size)


def _pruned(leaders: _Leaders, size: int) -> _Leaders:
    """Copying rows is the cost of this pass, so wait until several times too many have gathered."""
    if sum(len(priority) for _, priority in leaders.pieces) < 3 * size:
        return leaders
    return leaders.above(max(_threshold(leaders.priority, size + 1), leaders.floor))
