"""One partition's columns, cleaned, and those of its rows that can be fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.errors import InputError
from steadfit.core.partitions import ROWS_APART
from steadfit.design import cleaning
from steadfit.design.cleaning import Reading
from steadfit.files.source import Source
from steadfit.formula.transforms.learnt import Grouping, Learnt

# With this many rows, a column's cells cost more than what pandas spends on the column itself.
LONG = 20_000
# So few rows cost nothing to keep.
FEW = 1_000


@dataclass(frozen=True)
class Cells:
    """Some complete rows. ``labels`` are the user's, and ``names`` is a column that names them.

    ``kept`` has the source's columns that the user wants beside the verdicts.
    """

    table: pd.DataFrame
    labels: pd.Index
    names: pd.Series | None
    kept: pd.DataFrame | None

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def order(self) -> Indices:
        """Numbers that rise through the whole table."""
        return self.table.index.to_numpy()

    def take(self, rows: Indices | Mask | slice) -> "Cells":
        if isinstance(rows, slice) and len(range(self.n_rows)[rows]) == self.n_rows:
            return self
        names = None if self.names is None else self.names.iloc[rows]
        kept = None if self.kept is None else self.kept.iloc[rows]
        return Cells(self.table.iloc[rows], self.labels[rows], names, kept)

    def plus(self, other: "Cells") -> "Cells":
        """Categories become text, since two partitions need not have the same ones."""
        tables = [_as_text(one.table) for one in (self, other)]
        names = None if self.names is None else pd.concat([self.names, other.names])
        kept = None if self.kept is None else pd.concat([self.kept, other.kept])
        return Cells(pd.concat(tables), self.labels.append(other.labels), names, kept)


class Deferred(Cells):
    """Some ``rows`` of the ``whole``, taken when they are first read. It keeps the whole alive.

    pandas takes a twentieth of a small fit's time to take rows, and most are never looked at.
    """

    def __init__(self, whole: Cells, rows: Indices) -> None:
        vars(self).update(_whole=whole, _rows=rows)

    @property
    def n_rows(self) -> int:
        return len(vars(self)["_rows"])

    def __getattr__(self, name: str) -> Any:
        if name not in Cells.__dataclass_fields__:
            raise AttributeError(name)
        taken = self._whole.take(self._rows)
        vars(self).update({field: getattr(taken, field) for field in Cells.__dataclass_fields__})
        return vars(self)[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.table, self.labels, self.names, self.kept)


@dataclass(frozen=True)
class Leaders:
    """The ``cells`` of highest ``rank`` so far, highest first."""

    cells: Cells
    rank: Floats
    most: int

    @classmethod
    def among(cls, cells: Cells, rank: Floats, most: int) -> "Leaders":
        """A rank of 0 is not counted."""
        is_counted = rank > 0
        if np.count_nonzero(is_counted) > most:
            is_counted = rank >= np.partition(rank[is_counted], -most)[-most]
        rows = np.flatnonzero(is_counted)
        rows = rows[np.argsort(-rank[rows], kind="stable")[:most]]
        is_small = isinstance(cells, Deferred) or cells.n_rows <= FEW
        return cls(Deferred(cells, rows) if is_small else cells.take(rows), rank[rows], most)

    def plus(self, other: "Leaders") -> "Leaders":
        if not (len(self.rank) and len(other.rank)):
            return self if len(self.rank) else other
        if len(self.rank) == self.most and other.rank[0] <= self.rank[-1]:
            return self
        rank = np.append(self.rank, other.rank)
        return Leaders.among(self.cells.plus(other.cells), rank, self.most)


@dataclass(frozen=True)
class Cleaned:
    """A partition's ``raw`` columns, and the ``table`` of those that the model reads.

    If it ``is_full``, it is known to lack no value.
    """

    source: Source
    raw: pd.DataFrame
    table: pd.DataFrame
    is_full: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Piece(Cleaned):
    """``failing`` names the transforms that are not finite in some complete row."""

    is_complete: Mask
    failing: frozenset[str]
    is_kept: Mask
    labels: pd.Index
    cells: Cells


@dataclass(frozen=True)
class Plan:
    """How every partition is cleaned.

    Rows are kept if they have all of the ``readings``' columns, and each of the ``transforms`` is
    finite. ``rows_before`` counts the rows of a file before each partition.
    """

    readings: Mapping[str, Reading]
    weights: str | None
    names: str | None
    keep: Sequence[str]
    transforms: Mapping[str, Learnt | Grouping] = field(default_factory=dict)
    rows_before: Sequence[int] | None = None
    date_orders: Mapping[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return [*self.readings, *filter(None, [self.names]), *self.keep]

    def clean(self, source: Source, number: int) -> Cleaned:
        source.date_orders = self.date_orders
        unread = [name for name in self.keep if name not in self.readings]
        raw = source.read(as_text=cleaning.text_columns(self.readings, [self.names, *unread]))
        if self._is_clean(raw, source):
            return Cleaned(source, raw, raw, is_full=True)
        return Cleaned(source, raw, cleaning.clean_columns(raw, source, self.readings))

    def _is_clean(self, raw: pd.DataFrame, source: Source) -> bool:
        """Whether a long table is just our columns, as finite doubles. One look at each will do."""
        if len(raw) < LONG or source.notation.missing or set(raw.columns) != set(self.readings):
            return False
        if set(self.readings.values()) - {"number", "any"} or (raw.dtypes != np.float64).any():
            return False
        with np.errstate(over="ignore", invalid="ignore"):
            return all(np.isfinite(column.to_numpy().sum()) for _, column in raw.items())

    def piece(self, cleaned: Cleaned, number: int) -> Piece:
        source, raw, whole = cleaned.source, cleaned.raw, cleaned.table
        if len(whole.columns) > len(self.readings):
            whole = whole[list(self.readings)]
        is_complete = np.ones(len(whole), dtype=bool)
        if not cleaned.is_full:
            is_complete &= ~whole.isna().to_numpy().any(axis=1)
        table = whole if is_complete.all() else whole[is_complete]
        failing, is_kept = set(), is_complete.copy()
        for name, learnt in self.transforms.items() if len(table) else ():
            if not (finite := learnt.has_value(table)).all():
                failing.add(name)
                is_kept[is_complete] &= finite
        table = whole[is_kept] if failing else table
        if self.weights and (is_negative := self.weight(table) < 0).any():
            where = source.rows(table.index[is_negative])
            raise InputError(f"The weights in {self.weights!r} are negative in {where}.")

        labels = source.labels
        labels = labels if self.rows_before is None else labels + self.rows_before[number]
        rows = slice(None) if is_kept.all() else is_kept
        cells = Cells(
            table.set_axis(table.index + number * ROWS_APART) if number else table,
            labels[rows],
            None if self.names is None else raw[self.names][rows],
            raw[list(self.keep)][rows] if self.keep else None,
        )
        return Piece(source, raw, whole, is_complete, frozenset(failing), is_kept, labels, cells)

    def weight(self, table: pd.DataFrame) -> Floats:
        return np.ones(len(table)) if self.weights is None else table[self.weights].to_numpy()


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    names = [name for name, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    return table.astype(dict.fromkeys(names, object)) if names else table
