"""The rows that are fitted, whether they are held in memory or read again for each pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.blocks import ArrayBlocks, Mapped, RowBlocks, block_rows, less_offset
from steadfit.core.dask.blocks import DaskBlocks
from steadfit.core.dask.partitions import DaskPartitions
from steadfit.core.partitions import OnePartition, Partitions
from steadfit.core.progress import Progress
from steadfit.core.sampling import Draw, thin
from steadfit.design.batches import Batch, Encoded, Encoder, blocks_of, copied
from steadfit.design.pieces import Cells, Leaders
from steadfit.design.scan import Totals
from steadfit.formula.encoding import Encoding
from steadfit.formula.response import Response
from steadfit.robust.sample import SAMPLE_ROWS


@dataclass(frozen=True)
class Design:
    """``notes`` say what was left out and why. ``index`` is an empty one of the rows' kind.

    Of ``parts`` that are not held, ``leaders`` is a priority sample, and ``levels`` has each
    column's categories.
    """

    formula: str
    encoder: Encoder
    parts: Partitions[Encoded]
    totals: Totals
    notes: list[str]
    index: pd.Index
    leaders: Leaders | None
    levels: Mapping[str, Sequence[str]]
    is_file: bool

    @property
    def target(self) -> str:
        return self.response.name

    @property
    def response(self) -> Response:
        return self.encoder.response

    @property
    def encoding(self) -> Encoding:
        return self.encoder.encoding

    @property
    def whole(self) -> Batch:
        """All rows of a table that is held."""
        assert isinstance(self.parts, OnePartition)
        (batch,) = self.parts.part.batches
        return batch

    def option(self, name: str, value: str) -> str:
        """As the user would give it."""
        return f"--{name.replace('_', '-')} {value!r}" if self.is_file else f"{name}={value!r}"

    def less_offset(self, blocks: RowBlocks) -> RowBlocks:
        return blocks if self.encoding.offset is None else Mapped(blocks, less_offset)

    def map(self, step: Callable[[Batch], Batch]) -> "Design":
        """With a ``step`` that checks or recodes each batch."""
        return replace(self, parts=self.parts.map(partial(_each_batch, step, self.parts.is_held)))

    def blocks(self, width: int, progress: Progress, *, with_cells: bool = False) -> RowBlocks:
        """``width`` is as in `ArrayBlocks`. ``with_cells``, each block is a `Batch`."""
        if not isinstance(self.parts, DaskPartitions):
            rows = self.whole if with_cells else self.whole.block
            return ArrayBlocks.of(rows, width=width, progress=progress)
        cut = partial(blocks_of, block_rows(width), replace if with_cells else copied)
        return DaskBlocks(self.parts.map(cut), [np.nan] * len(self.parts.parts))

    def batch(self, cells: Cells) -> Batch:
        """Of cells that may come from several partitions."""
        if self.parts.is_held:  # A term may depend on the other rows.
            return self.whole.take(self.whole.cells.order.searchsorted(cells.order))
        table = with_levels(cells.table, self.levels)
        return self.encoder.batch(Cells(table, cells.labels, cells.names, cells.kept))

    def drawn(self, size: int) -> Draw | None:
        """The sample for an estimator, if that would otherwise cost it a reading of the table."""
        if self.leaders is None:
            return None
        rows, weight = self._leading(self.leaders, size)
        return Draw(replace(rows.block, weight=weight), self.totals.n_weighted, self.totals.weight)

    @cached_property
    def sample(self) -> tuple[Batch, Floats]:
        """A bounded sample of the rows, in order, and the weights that they stand for."""
        if self.leaders is not None:
            return self._leading(self.leaders, SAMPLE_ROWS)
        rows, weight = thin(self.whole.weight, SAMPLE_ROWS, np.random.default_rng(0))
        return self.whole if len(rows) == self.totals.n_rows else self.whole.take(rows), weight

    def _leading(self, leaders: Leaders, size: int) -> tuple[Batch, Floats]:
        rows = self.batch(leaders.cells.take(leaders.cells.order[:size].argsort()))
        threshold = leaders.rank[size] if len(leaders.rank) > size else 0.0
        return rows, np.maximum(rows.weight, threshold)


def _each_batch(
    step: Callable[[Batch], Batch], is_held: bool, part: Encoded, number: int
) -> Encoded:
    batches = map(step, part.batches)
    return Encoded(list(batches) if is_held else batches, part.dropped)


def with_levels(table: pd.DataFrame, levels: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    kinds = {name: pd.CategoricalDtype(pd.Index(own, dtype=object)) for name, own in levels.items()}
    return table.astype(dict.fromkeys(levels, object)).astype(kinds)
