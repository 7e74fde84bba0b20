"""Clean cells as the numbers that are fitted."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Indices, Mask, runs
from steadfit.core.blocks import Block, block_rows
from steadfit.core.errors import InputError
from steadfit.core.partitions import ROWS_APART
from steadfit.design.pieces import Cells, Piece, Plan
from steadfit.files.source import Source
from steadfit.formula.encoding import Encoding
from steadfit.formula.response import Response

# This many blocks are encoded at once, since one would not repay what pandas spends on it.
BLOCKS_ENCODED = 8


@dataclass(frozen=True)
class Batch(Block):
    """A block that knows the ``cells`` that it was made from."""

    cells: Cells = field(kw_only=True)

    @property
    def block(self) -> Block:
        return Block(first_row=self.first_row, **self.by_row)

    def take(self, rows: Indices | Mask | slice) -> "Batch":
        return Batch(**super().take(rows).by_row, cells=self.cells.take(rows))

    def cut(self, step: int) -> Iterator["Batch"]:
        for rows in runs(len(self.y), step):
            yield replace(self.take(rows), first_row=int(self.cells.order[rows.start]))


@dataclass(frozen=True)
class Encoded:
    """One partition's ``batches``, and the labels of its ``dropped`` rows."""

    batches: Iterable[Batch]
    dropped: pd.Index


@dataclass(frozen=True)
class Encoder:
    """``cluster`` names the columns that give each row's clusters."""

    plan: Plan
    response: Response
    encoding: Encoding
    cluster: tuple[str, ...]

    def batch(self, cells: Cells) -> Batch:
        table = cells.table.reset_index(drop=True)
        return Batch(
            self.encoding.matrix(table),
            self.response.values(table),
            self.plan.weight(table),
            offset=self.encoding.offsets(table),
            clusters=self._clusters(table),
            trials=self.response.n_trials(table),
            cells=cells,
        )

    def whole(self, piece: Piece, number: int) -> Encoded:
        return Encoded([self._checked(piece.cells, piece.source)], piece.labels[~piece.is_kept])

    def by_steps(self, piece: Piece, number: int) -> Encoded:
        """Each batch is made when it is reached."""
        step = BLOCKS_ENCODED * block_rows(len(self.encoding.features) + 1)
        parts = map(piece.cells.take, runs(len(piece.cells.table), step))
        batches = (self._checked(cells, piece.source) for cells in parts)
        return Encoded(batches, piece.labels[~piece.is_kept])

    def _clusters(self, table: pd.DataFrame) -> Indices | None:
        """A hash of the label, so that partitions agree without having met."""
        keys = [pd.util.hash_pandas_object(table[name], index=False) for name in self.cluster]
        return np.column_stack(keys).view(np.int64) if keys else None

    def _checked(self, cells: Cells, source: Source) -> Batch:
        batch = self.batch(cells)
        # A clean column is finite, but what is computed from it need not be.
        if (self.encoding.is_plain or np.isfinite(batch.X).all()) and np.isfinite(batch.y).all():
            return batch
        names = [self.response.name, *self.encoding.names]
        named = zip(names, [batch.y, *batch.X.T], strict=True)
        name, column = next(pair for pair in named if not np.isfinite(pair[1]).all())
        rows = source.rows(cells.order[~np.isfinite(column)] % ROWS_APART)
        raise InputError(
            f"{name} has no finite value in {rows}. "
            "If it depends on other rows, compute it as a column first."
        )


def blocks_of(
    step: int, convert: Callable[[Batch], Block], part: Encoded, number: int
) -> Iterator[Block]:
    return (convert(block) for batch in part.batches for block in batch.cut(step))


def copied(batch: Batch) -> Block:
    """A view that a summary keeps would hold the whole partition in memory."""
    copies: dict[str, Any] = {name: np.array(one) for name, one in batch.by_row.items()}
    return Block(first_row=batch.first_row, **copies)
