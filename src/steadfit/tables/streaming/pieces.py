"""The clean, complete rows of one partition, and their design a block at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import Block, block_rows
from steadfit.core.dask_blocks import ROWS_APART
from steadfit.tables import cleaning
from steadfit.tables.cleaning import Reading
from steadfit.tables.design import Design, check_finite, check_weights, response_values
from steadfit.tables.source import Source
from steadfit.tables.transforms import Grouping, Learnt, is_finite

# Shorter blocks would not repay what pandas spends on each.
FEWEST_BLOCK_ROWS = 20_000


@dataclass(frozen=True)
class Cells:
    """Some complete rows. The ``table``'s index gives their order in the whole."""

    table: pd.DataFrame
    labels: pd.Index
    names: pd.Series | None

    def take(self, rows: Indices | slice) -> "Cells":
        names = None if self.names is None else self.names.iloc[rows]
        return Cells(self.table.iloc[rows], self.labels[rows], names)

    def plus(self, other: "Cells") -> "Cells":
        """Categories become text, since two partitions need not have the same ones."""
        tables = [_as_text(one.table) for one in (self, other)]
        names = None if self.names is None else pd.concat([self.names, other.names])
        return Cells(pd.concat(tables), self.labels.append(other.labels), names)


@dataclass(frozen=True)
class Leaders:
    """The ``cells`` of highest ``rank`` so far, highest first."""

    cells: Cells
    rank: Floats
    most: int

    @classmethod
    def among(cls, cells: Cells, rank: Floats, most: int) -> "Leaders":
        """A rank of 0 is not counted."""
        least = np.partition(rank, -most)[-most] if len(rank) > most else 0
        rows = np.flatnonzero((rank >= least) & (rank > 0))
        rows = rows[np.argsort(-rank[rows], kind="stable")[:most]]
        return cls(cells.take(rows), rank[rows], most)

    def plus(self, other: "Leaders") -> "Leaders":
        if not (len(self.rank) and len(other.rank)):
            return self if len(self.rank) else other
        rank = np.append(self.rank, other.rank)
        return Leaders.among(self.cells.plus(other.cells), rank, self.most)


@dataclass(frozen=True)
class Piece:
    """A partition's ``cleaned`` columns. ``failures`` marks where each transform is not finite."""

    source: Source
    raw: pd.DataFrame
    cleaned: pd.DataFrame
    is_complete: Mask
    failures: Mapping[str, Mask]
    is_kept: Mask
    labels: pd.Index
    cells: Cells


@dataclass(frozen=True)
class Plan:
    """How every partition is cleaned.

    Rows are kept if they have all of the ``readings``' columns, and each of the ``transforms`` is
    finite. ``offsets`` count the rows of a file before each partition.
    """

    readings: Mapping[str, Reading]
    weights: str | None
    names: str | None
    transforms: Mapping[str, Learnt | Grouping] = field(default_factory=dict)
    offsets: Sequence[int] | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.readings, *filter(None, [self.names])]

    def piece(self, source: Source, number: int) -> Piece:
        raw = source.read(as_text=cleaning.text_columns(self.readings, self.names))
        cleaned = cleaning.clean_columns(raw, source, self.readings)
        is_complete = np.ones(len(raw), dtype=bool)
        for _, column in cleaned.items():
            is_complete &= column.notna().to_numpy()
        table = cleaned if is_complete.all() else cleaned[is_complete]
        failures, is_kept = {}, is_complete.copy()
        for name, learnt in self.transforms.items() if len(table) else ():
            failures[name] = np.zeros(len(raw), dtype=bool)
            failures[name][is_complete] = ~is_finite(learnt, table)
            is_kept &= ~failures[name]
        table = table if is_kept.sum() == len(table) else cleaned[is_kept]
        check_weights(self.weight(table), table.index, self.weights, source)

        labels = source.labels if self.offsets is None else source.labels + self.offsets[number]
        rows = slice(None) if is_kept.all() else is_kept
        cells = Cells(
            table.set_axis(table.index + number * ROWS_APART),
            labels[rows],
            None if self.names is None else raw[self.names][rows],
        )
        return Piece(source, raw, cleaned, is_complete, failures, is_kept, labels, cells)

    def weight(self, table: pd.DataFrame) -> Floats:
        return np.ones(len(table)) if self.weights is None else table[self.weights].to_numpy()


@dataclass(frozen=True)
class CellBlock(Block):
    """A block that can name its rows."""

    cells: Any = None


@dataclass(frozen=True)
class Encoder:
    """Makes the design of any cells. ``empty`` is the design of none."""

    plan: Plan
    response: Learnt | Grouping
    empty: Design

    def design(self, cells: Cells) -> Design:
        table = cells.table.reset_index(drop=True)
        return replace(
            self.empty,
            table=table,
            X=self.empty.encoding.matrix(table),
            y=response_values(self.response, table),
            weight=self.plan.weight(table),
            index=cells.labels,
            names=None if cells.names is None else cells.names.reset_index(drop=True),
        )

    def designs(self, piece: Piece, width: int) -> Iterator[tuple[Cells, Design]]:
        step = max(block_rows(width), min(FEWEST_BLOCK_ROWS, 8 * block_rows(width)))
        for start in range(0, len(piece.cells.table), step):
            cells = piece.cells.take(slice(start, start + step))
            design = self.design(cells)
            check_finite(design, cells.table.index % ROWS_APART, piece.source)
            yield cells, design

    def blocks(self, width: int, piece: Piece, number: int) -> Iterator[Block]:
        """Copies, because a view that a summary keeps would hold the whole partition in memory."""
        for cells, one in self.designs(piece, width):
            yield Block(np.array(one.X), one.y, one.weight.copy(), int(cells.table.index[0]))

    def cell_blocks(self, width: int, piece: Piece, number: int) -> Iterator[Block]:
        for cells, one in self.designs(piece, width):
            yield CellBlock(one.X, one.y, one.weight, int(cells.table.index[0]), cells)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys(table.select_dtypes("category"), object))
