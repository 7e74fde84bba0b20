"""Row blocks: the only way in which an algorithm sees all of the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.progress import Progress
from steadfit.core.threads import map_in_threads

Summary = TypeVar("Summary")
Extra = TypeVar("Extra")

# 2 MB of doubles: the few copies that a pass makes of a block stay in the processor's cache.
BLOCK_CELLS = 2**18
# Wide blocks need this many rows to repay the p x p summary that each one returns.
BLOCK_ROWS_PER_COLUMN = 4
# Each thread holds a few copies of a block, and all of them together should take less than X.
BLOCKS_PER_THREAD = 8


@dataclass(frozen=True)
class Block:
    """Some rows: ``X`` (n_rows, n_features), and ``y`` and ``weight`` (n_rows,).

    Rows are numbered from ``first_row``, and the numbers of a source's blocks never overlap, so
    that each row can have a random draw of its own. An ``offset`` (n_rows,) is a known part of the
    linear predictor. ``clusters`` (n_rows, n_ways) are arbitrary 64-bit keys, the same for the rows
    of one cluster in every block. ``levels`` (n_rows, n_effects) number absorbed effects from 0.
    With ``trials`` (n_rows,), ``y`` is the share of them that succeeded. With ``precision``
    (n_rows,), the rows' variances are in proportion to its inverse, and ``weight`` counts them.
    """

    X: Floats
    y: Floats
    weight: Floats
    first_row: int = 0
    offset: Floats | None = None
    clusters: Indices | None = None
    levels: Indices | None = None
    trials: Floats | None = None
    precision: Floats | None = None

    @property
    def by_row(self) -> dict[str, Any]:
        """The fields that have an entry for each row, and are given."""
        return {name: value for name in _BY_ROW if (value := getattr(self, name)) is not None}

    def take(self, rows: Indices | Mask | slice) -> "Block":
        return Block(**{name: value[rows] for name, value in self.by_row.items()})


_BY_ROW = ("X", "y", "weight", "offset", "clusters", "levels", "trials", "precision")


def joined(blocks: Sequence[Block]) -> Block:
    fields: dict[str, Any] = {
        name: np.concatenate([getattr(block, name) for block in blocks])
        for name in blocks[0].by_row
    }
    return Block(**fields)


class RowBlocks(Protocol):
    """A data set that can be read many times, one block at a time. Each call is one pass."""

    def summarize(
        self,
        label: str,
        summary: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Merge the summaries of all blocks. ``merge`` must be associative."""

    def per_row(self, label: str, compute: Callable[[Block], Floats], n_results: int) -> Any:
        """Join results of shape (n_results, n_rows) along the rows."""


class ArrayBlocks:
    """Row blocks over arrays in memory, converted to doubles one block at a time.

    ``width`` is the number of columns that a pass will expand each row to. ``more`` are the other
    fields of a `Block`.
    """

    def __init__(
        self,
        X: NDArray[Any],
        y: Floats,
        weight: Floats,
        *,
        width: int,
        progress: Progress,
        **more: Any,
    ) -> None:
        self._rows, self._progress = Block(X, y, weight, **more), progress
        self._block_rows = block_rows(width)

    @classmethod
    def of(cls, rows: Block, *, width: int, progress: Progress) -> "ArrayBlocks":
        """Each block is of the class of the ``rows``."""
        blocks = cls(rows.X, rows.y, rows.weight, width=width, progress=progress)
        blocks._rows = rows
        return blocks

    def summarize(
        self,
        label: str,
        summary: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        return reduce(merge, self._results(label, summary))

    def per_row(self, label: str, compute: Callable[[Block], Floats], n_results: int) -> Floats:
        return np.concatenate(list(self._results(label, compute)), axis=1)

    def _results(self, label: str, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        """In order, so that a sum does not depend on the number of threads."""

        def result(start: int) -> Summary:
            rows = self._rows.take(slice(start, start + self._block_rows))
            return compute(replace(rows, X=np.asarray(rows.X, dtype=np.float64), first_row=start))

        starts = range(0, len(self._rows.y), self._block_rows)
        most_threads = len(starts) // BLOCKS_PER_THREAD
        return map_in_threads(result, self._progress.steps(starts, label), most_threads)


@dataclass(frozen=True)
class Mapped:
    """Row blocks that each pass meets after a ``step``."""

    source: RowBlocks
    step: Callable[[Block], Block]

    def summarize(
        self,
        label: str,
        summary: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        return self.source.summarize(label, partial(_after, self.step, summary), merge)

    def per_row(self, label: str, compute: Callable[[Block], Floats], n_results: int) -> Any:
        return self.source.per_row(label, partial(_after, self.step, compute), n_results)


def _after(
    step: Callable[[Block], Block], then: Callable[[Block], Summary], block: Block
) -> Summary:
    return then(step(block))


def less_offset(block: Block) -> Block:
    """Under the identity link, an offset just moves the response."""
    return block if block.offset is None else replace(block, y=block.y - block.offset, offset=None)


class Riding(Generic[Extra]):
    """Row blocks whose next pass also makes one more summary, to save that a pass."""

    def __init__(
        self,
        source: RowBlocks,
        summary: Callable[[Block], Extra],
        merge: Callable[[Extra, Extra], Extra],
    ) -> None:
        self._source, self._summary, self._merge = source, summary, merge
        self._extras: list[Extra] = []

    def summarize(
        self,
        label: str,
        summary: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        if self._extras:
            return self._source.summarize(label, summary, merge)
        own, extra = self._source.summarize(
            label, partial(_both, summary, self._summary), partial(_merge_both, merge, self._merge)
        )
        self._extras.append(extra)
        return own

    def per_row(self, label: str, compute: Callable[[Block], Floats], n_results: int) -> Any:
        return self._source.per_row(label, compute, n_results)

    def result(self, label: str) -> Extra:
        """If no pass has been made yet, one is made now, under this ``label``."""
        if not self._extras:
            self._extras.append(self._source.summarize(label, self._summary, self._merge))
        return self._extras[0]


def _both(first: Callable[..., Any], second: Callable[..., Any], block: Block) -> tuple[Any, Any]:
    return first(block), second(block)


def _merge_both(
    first: Callable[..., Any], second: Callable[..., Any], left: Any, right: Any
) -> tuple[Any, Any]:
    return first(left[0], right[0]), second(left[1], right[1])


def block_rows(width: int) -> int:
    """How many rows of ``width`` columns make one block."""
    return max(BLOCK_CELLS // width, BLOCK_ROWS_PER_COLUMN * width)
