"""The clean, complete rows of one partition, and their design a block at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import Block, block_rows
from steadfit.core.dask.blocks import ROWS_APART
from steadfit.design import cleaning
from steadfit.design.cleaning import Reading
from steadfit.design.matrix import Design, check_finite, check_weights, response_values
from steadfit.files.source import Source
from steadfit.formula.transforms import Grouping, Learnt, is_finite

# This many blocks are encoded at once, since one would not repay what pandas spends on it.
BLOCKS_ENCODED = 8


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
    def among(cls, cells: Cells, rank: Floats, most: int, start: int = 0) -> "Leaders":
        """``rank`` is that of the cells from ``start`` on. A rank of 0 is not counted."""
        rows = np.flatnonzero(rank)
        if len(rows) > most:
            rows = rows[rank[rows] >= np.partition(rank[rows], -most)[-most]]
        rows = rows[np.argsort(-rank[rows], kind="stable")[:most]]
        return cls(cells.take(start + rows), rank[rows], most)

    def plus(self, other: "Leaders") -> "Leaders":
        if not (len(self.rank) and len(other.rank)):
            return self if len(self.rank) else other
        if len(self.rank) == self.most and other.rank[0] <= self.rank[-1]:
            return self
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
        is_complete = np.asarray(~cleaned.isna().to_numpy().any(axis=1))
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
    """A block that can name its rows: they are the ``cells`` from ``start`` on."""

    cells: Cells = field(kw_only=True)
    start: int = field(kw_only=True)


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
        step = BLOCKS_ENCODED * block_rows(width)
        for start in range(0, len(piece.cells.table), step):
            cells = piece.cells.take(slice(start, start + step))
            design = self.design(cells)
            check_finite(design, cells.table.index % ROWS_APART, piece.source)
            yield cells, design

    def blocks(self, width: int, piece: Piece, number: int) -> Iterator[Block]:
        """Copies, because a view that a summary keeps would hold the whole partition in memory."""
        for block in self.cell_blocks(width, piece, number):
            yield Block(np.array(block.X), block.y.copy(), block.weight.copy(), block.first_row)

    def cell_blocks(self, width: int, piece: Piece, number: int) -> Iterator[Block]:
        for cells, design in self.designs(piece, width):
            for start in range(0, len(design.y), block_rows(width)):
                rows, first_row = slice(start, start + block_rows(width)), cells.table.index[start]
                X, y, weight = design.X[rows], design.y[rows], design.weight[rows]
                yield CellBlock(X, y, weight, int(first_row), cells=cells, start=start)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    names = [name for name, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    return table.astype(dict.fromkeys(names, object)) if names else table
