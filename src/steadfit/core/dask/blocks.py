"""Row blocks over the partitions of Dask arrays and data frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from steadfit.core import validation
from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, Summary, block_rows
from steadfit.core.dask.alignment import Aligned
from steadfit.core.dask.partitions import DaskPartitions
from steadfit.core.errors import InputError
from steadfit.core.partitions import ROWS_APART


@dataclass(frozen=True)
class DaskBlocks:
    """Each of the ``partitions`` yields its blocks. ``lengths`` has NaN for an unknown one."""

    partitions: DaskPartitions[Iterable[Block]]
    lengths: Sequence[float]

    @classmethod
    def of(cls, rows: Aligned, *, width: int) -> "DaskBlocks":
        """``rows`` holds X, y and any weights. ``width`` is as in `ArrayBlocks`."""
        return cls(rows.partitions.map(partial(_blocks, step=block_rows(width))), rows.lengths)

    def summarize(
        self,
        label: str,
        summary: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        total = self.partitions.summarize(label, partial(_summarized, summary, merge), merge)
        if total is None:
            raise InputError("X has no rows: all of its partitions are empty.")
        return total

    def per_row(self, label: str, compute: Callable[[Block], Floats], n_results: int) -> Any:
        """A Dask array. Its pass is made whenever it is computed."""
        shapes = [(n_results, length) for length in self.lengths]
        return self.partitions.lazy_array(partial(_joined, compute, n_results), shapes)


def _summarized(
    summary: Callable[[Block], Summary],
    merge: Callable[[Summary, Summary], Summary],
    blocks: Iterable[Block],
    number: int,
) -> Summary | None:
    summaries = map(summary, blocks)
    first = next(summaries, None)
    return None if first is None else reduce(merge, summaries, first)


def _joined(
    compute: Callable[[Block], Floats], n_results: int, blocks: Iterable[Block], number: int
) -> Floats:
    return np.hstack([np.empty((n_results, 0)), *map(compute, blocks)])


def _blocks(part: Sequence[Any], number: int, *, step: int) -> Iterator[Block]:
    from sklearn.base import BaseEstimator

    X, y, *weights = part
    if not len(X):
        return
    features = validation.check_features(BaseEstimator(), X, reset=True)
    response = validation.check_response(y, len(features))
    weight = validation.check_row_weights(weights[0] if weights else None, len(features))
    for start in range(0, len(features), step):
        rows = slice(start, start + step)
        # Copies, because a view that a summary keeps would hold the whole partition in memory.
        cells, first_row = np.array(features[rows], dtype=np.float64), number * ROWS_APART + start
        yield Block(cells, response[rows].copy(), weight[rows].copy(), first_row)
