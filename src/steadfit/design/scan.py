"""One pass that finds what each column holds, counts the rows that are lost, and draws a sample."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Mask
from steadfit.core.errors import InputError
from steadfit.core.partitions import ROWS_APART, Partitions
from steadfit.core.polynomial import MAX_TERMS
from steadfit.core.sampling import priorities
from steadfit.design.cleaning import Census
from steadfit.design.pieces import Leaders, Piece, Plan
from steadfit.files import columns
from steadfit.files.dates import Ways
from steadfit.files.source import MOST_ROWS_NAMED, Source, has_name
from steadfit.robust.sample import sample_size

Place = tuple[int, Any]
"""A partition's number, and a row's label in it."""


@dataclass(frozen=True)
class Tally:
    """A count of rows, and the ``first`` few."""

    count: int
    first: tuple[Place, ...]

    @classmethod
    def of(cls, is_counted: Mask, source: Source, number: int) -> "Tally":
        rows = np.flatnonzero(is_counted)
        labels = source.labels[rows[:MOST_ROWS_NAMED]].tolist()
        return cls(len(rows), tuple((number, label) for label in labels))

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.count + other.count, (self.first + other.first)[:MOST_ROWS_NAMED])


@dataclass(frozen=True)
class Levels:
    """A column's categories. If there are more than any model can have, only their ``count``.

    ``kept`` counts each one's fitted rows, and ``lone`` says where those are that a partition has
    once. ``order`` is that of the categories, if every partition declares the same. ``count`` is
    only a lower bound unless it ``is_exact``.
    """

    count: int
    names: frozenset[str] = frozenset()
    kept: Counter[str] = field(default_factory=Counter)
    lone: Mapping[str, Place] = field(default_factory=dict)
    order: tuple[str, ...] | None = None
    is_exact: bool = True

    @classmethod
    def of(cls, name: str, piece: Piece, number: int) -> "Levels":
        column, declared = piece.table[name].cat, piece.raw[name]
        if len(column.categories) > MAX_TERMS + 1:
            return cls(len(column.categories))
        names, codes = column.categories.tolist(), column.codes.to_numpy()[piece.is_kept]
        counts = np.bincount(codes, minlength=len(names))
        rows = np.flatnonzero(counts[codes] == 1)
        labels = piece.source.labels[np.flatnonzero(piece.is_kept)[rows]].tolist()
        order = None
        if columns.is_categorical(declared) and len(declared.cat.categories) < 10 * MAX_TERMS:
            order = tuple(map(columns.level_name, declared.cat.categories))
        return cls(
            len(names),
            frozenset(names),
            +Counter(dict(zip(names, counts.tolist(), strict=True))),
            {names[code]: (number, label) for code, label in zip(codes[rows], labels, strict=True)},
            order,
        )

    def plus(self, other: "Levels") -> "Levels":
        names = self.names | other.names
        if (count := max(self.count, other.count, len(names))) > MAX_TERMS + 1:
            return Levels(count, is_exact=False)
        order = self.order if self.order == other.order else None
        return Levels(count, names, self.kept + other.kept, {**self.lone, **other.lone}, order)

    @property
    def ordered(self) -> list[str]:
        """Those of the fitted rows, with the baseline first."""
        order = self.order or columns.sorted_levels(self.kept)
        return [level for level in dict.fromkeys(order) if level in self.kept]


@dataclass(frozen=True)
class Contents:
    """What one column holds. ``examples`` has a partition's number and a cell, for each kind.

    ``has_blank_part`` if some partition has only cells such as "None", which are missing among
    numbers but a category among text.
    """

    n_values: int
    levels: Levels | None
    examples: Mapping[str, tuple[int, Any]] = field(default_factory=dict)
    has_blank_part: bool = False

    def with_example(self, name: str, piece: Piece, number: int) -> "Contents":
        if not self.n_values:
            return replace(self, has_blank_part=bool(piece.raw[name].count()))
        column = piece.table[name]
        cell = column.iloc[0] if self.n_values == len(column) else column.dropna().iloc[0]
        return replace(self, examples={columns.kind_of(column.dtype): (number, cell)})

    def plus(self, other: "Contents") -> "Contents":
        first, second = self.levels, other.levels
        return Contents(
            self.n_values + other.n_values,
            first.plus(second) if first and second else first or second,
            {**other.examples, **self.examples},
            self.has_blank_part or other.has_blank_part,
        )

    def census(self, n_rows: int) -> Census:
        if self.levels is None:
            return Census(n_rows, self.n_values, None)
        return Census(n_rows, self.n_values, self.levels.count, self.levels.is_exact)


@dataclass(frozen=True)
class Totals:
    """Of the rows that are fitted. ``n_weighted`` of them have a weight above 0."""

    n_rows: int
    n_dropped: int
    n_weighted: int
    weight: float
    weights_are_whole: bool

    @classmethod
    def of(cls, weight: Floats, n_dropped: int) -> "Totals":
        are_whole = bool((weight == weight.round()).all())
        return cls(
            len(weight), n_dropped, int(np.count_nonzero(weight)), float(weight.sum()), are_whole
        )

    def plus(self, other: "Totals") -> "Totals":
        return Totals(
            self.n_rows + other.n_rows,
            self.n_dropped + other.n_dropped,
            self.n_weighted + other.n_weighted,
            self.weight + other.weight,
            self.weights_are_whole and other.weights_are_whole,
        )


@dataclass(frozen=True)
class Scan:
    """``lengths`` counts each partition's rows. ``name_columns`` could name the rows."""

    lengths: tuple[int, ...]
    contents: Mapping[str, Contents]
    incomplete: Tally
    not_finite: Tally
    failing: frozenset[str]
    totals: Totals
    sample: Leaders | None
    name_columns: list[str] | None
    notes: tuple[tuple[int, str], ...]
    date_ways: Mapping[str, Ways]

    @property
    def gaps(self) -> list[str]:
        """The columns that lack a value."""
        n_rows = sum(self.lengths)
        return [name for name, one in self.contents.items() if one.n_values < n_rows]

    def plus(self, other: "Scan") -> "Scan":
        return Scan(
            self.lengths + other.lengths,
            {name: one.plus(other.contents[name]) for name, one in self.contents.items()},
            self.incomplete.plus(other.incomplete),
            self.not_finite.plus(other.not_finite),
            self.failing | other.failing,
            self.totals.plus(other.totals),
            self.sample.plus(other.sample)
            if self.sample and other.sample
            else self.sample or other.sample,
            other.name_columns if self.name_columns is None else self.name_columns,
            (self.notes + other.notes)[:MOST_ROWS_NAMED],
            {
                name: ways.plus(other.date_ways.get(name, ways))
                for name, ways in {**other.date_ways, **self.date_ways}.items()
            },
        )


def scan(pieces: Partitions[Piece], plan: Plan, seed: int | None) -> Scan:
    """A table that is held has no ``seed``: it needs no sample, and has no parts to compare."""
    scanned = pieces.summarize("Scanning", partial(_scan, plan, seed), Scan.plus)
    if scanned is None:
        raise InputError("The table has no partitions.")
    return scanned


def _scan(plan: Plan, seed: int | None, piece: Piece, number: int) -> Scan:
    source, table, weight = piece.source, piece.table, plan.weight(piece.cells.table)
    counts = [len(table)] * table.shape[1] if piece.is_complete.all() else table.count().tolist()
    own = {}
    for name, dtype, n_values in zip(table.columns.tolist(), table.dtypes, counts, strict=True):
        has_levels = n_values and isinstance(dtype, pd.CategoricalDtype)
        own[name] = Contents(n_values, Levels.of(name, piece, number) if has_levels else None)
    contents, sample = {name: own[name] for name in plan.readings}, None
    if seed is not None:
        contents = {name: one.with_example(name, piece, number) for name, one in contents.items()}
        # The number of terms is not known yet, so there are enough rows for the most.
        rank, most = priorities(weight, seed, number * ROWS_APART), sample_size(MAX_TERMS) + 1
        sample = Leaders.among(piece.cells, rank, most) if weight.any() else None
    return Scan(
        (len(table),),
        contents,
        Tally.of(~piece.is_complete, source, number),
        Tally.of(piece.is_complete & ~piece.is_kept, source, number),
        piece.failing,
        Totals.of(weight, len(table) - len(weight)),
        sample,
        _name_columns(piece) if len(table) > 1 else None,
        tuple((number, note) for note in source.notes),
        source.date_ways,
    )


def _name_columns(piece: Piece) -> list[str]:
    """The columns of text that tell most rows apart, unless the user's index names them already."""
    raw, index = piece.raw, piece.source.labels[: columns.TELLING_VALUES]
    texts = [str(name) for name, dtype in raw.dtypes.items() if dtype.kind in "OU"]
    if not texts or (_is_chosen(index) and _tells_apart(index)):
        return []
    heads = {name: raw[name].iloc[: columns.TELLING_VALUES] for name in texts}
    return [
        name
        for name, head in heads.items()
        if pd.api.types.infer_dtype(head) == "string" and _tells_apart(head)
    ]


def _is_chosen(index: pd.Index) -> bool:
    """Whole numbers with no name are what pandas gives any frame, and what a filter leaves."""
    return index.dtype.kind not in "iu" or has_name(index)


def _tells_apart(cells: pd.Series | pd.Index) -> bool:
    return 2 * cells.nunique() > len(cells)
