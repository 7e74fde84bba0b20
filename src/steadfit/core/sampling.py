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


@dataclass(frozen=True)
class Draw:
    """The sampled ``rows``, and the count and total weight of the rows that they stand for."""

    rows: Block
    n_rows: int
    total_weight: float

    @property
    def is_complete(self) -> bool:
        return len(self.rows.y) == self.n_rows


@dataclass(frozen=True)
class _Leaders:
    """Pieces of blocks, with their rows' priorities, that include the highest ones so far."""

    pieces: tuple[tuple[Block, Floats], ...]
    n_rows: int
    total_weight: float

    @property
    def priority(self) -> Floats:
        return np.concatenate([priority for _, priority in self.pieces])

    def above(self, threshold: float) -> "_Leaders":
        masks = [priority > threshold for _, priority in self.pieces]
        pieces = [
            (rows.take(mask), priority[mask])
            for (rows, priority), mask in zip(self.pieces, masks, strict=True)
        ]
        filled = [piece for piece in pieces if len(piece[1])]
        return replace(self, pieces=tuple(filled or pieces[:1]))


def draw(
    source: RowBlocks,
    label: str,
    *,
    size: int,
    seed: int,
    eligible: Callable[[Block], Mask] | None = None,
) -> Draw:
    """Sample at most ``size`` of the rows that have positive weight and are ``eligible``."""
    leaders = source.summarize(
        label,
        partial(_block_leaders, size=size, seed=seed, eligible=eligible),
        partial(_merge, size=size),
    )
    threshold = _threshold(leaders.priority, size)
    rows = joined([rows for rows, _ in leaders.above(threshold).pieces])
    rows = replace(rows, weight=np.maximum(rows.weight, threshold))
    return Draw(rows, leaders.n_rows, leaders.total_weight)


def thin(weight: Floats, size: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """The same sample of rows in memory: which to keep, and their new weights."""
    priority = _priority(weight, rng)
    threshold = _threshold(priority, size)
    kept = np.flatnonzero(priority > threshold)
    return kept, np.maximum(weight[kept], threshold)


def priorities(weight: Floats, seed: int, first_row: int) -> Floats:
    """Those of the rows that are numbered from ``first_row``."""
    return _priority(weight, np.random.Generator(np.random.PCG64(seed).advance(first_row)))


def _priority(weight: Floats, rng: np.random.Generator) -> Floats:
    return weight / (1 - rng.random(len(weight)))


def _threshold(priority: Floats, size: int) -> float:
    """The highest priority that is not among the ``size`` highest, or 0."""
    return float(np.partition(priority, -size - 1)[-size - 1]) if len(priority) > size else 0.0


def _block_leaders(
    block: Block, *, size: int, seed: int, eligible: Callable[[Block], Mask] | None
) -> _Leaders:
    weight = block.weight if eligible is None else block.weight * eligible(block)
    priority = priorities(weight, seed, block.first_row)
    leaders = _Leaders(((block, priority),), int(np.count_nonzero(weight)), float(weight.sum()))
    return _pruned(leaders, size)


def _merge(first: _Leaders, second: _Leaders, *, size: int) -> _Leaders:
    n_rows, weight = first.n_rows + second.n_rows, first.total_weight + second.total_weight
    return _pruned(_Leaders(first.pieces + second.pieces, n_rows, weight), size)


def _pruned(leaders: _Leaders, size: int) -> _Leaders:
    """Copying rows is the cost of this pass, so wait until several times too many have gathered."""
    priority = leaders.priority
    return leaders if len(priority) < 5 * size else leaders.above(_threshold(priority, size + 1))
