"""A bounded random sample of the rows, drawn in one pass whatever their order.

This is priority sampling: a row of weight w gets the priority w / u, with u uniform on (0, 1],
and the ``size`` highest priorities are kept. With t the next priority, giving each kept row the
weight max(w, t) makes every weighted sum over the sample unbiased for the sum over all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import Block, RowBlocks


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
    rows: Block
    priority: Floats
    n_rows: int
    total_weight: float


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
    kept, weight = _settle(leaders.priority, leaders.rows.weight, size)
    rows = Block(leaders.rows.X[kept], leaders.rows.y[kept], weight)
    return Draw(rows, leaders.n_rows, leaders.total_weight)


def thin(weight: Floats, size: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """The same sample of rows in memory: which to keep, and their new weights."""
    return _settle(_priority(weight, rng), weight, size)


def _priority(weight: Floats, rng: np.random.Generator) -> Floats:
    return weight / (1 - rng.random(len(weight)))


def _highest(priority: Floats, count: int) -> Indices:
    if len(priority) <= count:
        return np.arange(len(priority))
    return np.flatnonzero(priority >= np.partition(priority, -count)[-count])


def _settle(priority: Floats, weight: Floats, size: int) -> tuple[Indices, Floats]:
    threshold = np.partition(priority, -size - 1)[-size - 1] if len(priority) > size else 0.0
    kept = np.flatnonzero(priority > threshold)
    return kept, np.maximum(weight[kept], threshold)


def _block_leaders(
    block: Block, *, size: int, seed: int, eligible: Callable[[Block], Mask] | None
) -> _Leaders:
    weight = block.weight if eligible is None else block.weight * eligible(block)
    priority = _priority(weight, np.random.default_rng([seed, block.index]))
    n_rows = int(np.count_nonzero(weight))
    top = _highest(priority, size + 1)
    top = top[priority[top] > 0]
    return _Leaders(block.take(top), priority[top], n_rows, float(weight.sum()))


def _merge(first: _Leaders, second: _Leaders, *, size: int) -> _Leaders:
    priority = np.concatenate([first.priority, second.priority])
    top = _highest(priority, size + 1)
    split = top.searchsorted(len(first.priority))
    rows = first.rows.take(top[:split]).joined(second.rows.take(top[split:] - len(first.priority)))
    return _Leaders(
        rows, priority[top], first.n_rows + second.n_rows, first.total_weight + second.total_weight
    )
