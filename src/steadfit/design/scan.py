"""One pass that finds what each column holds, counts the rows that are lost, and draws a sample."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from steadfit.core.arrays import Mask
from steadfit.core.dask.blocks import ROWS_APART
from steadfit.core.dask.partitions import Partitions
from steadfit.core.errors import InputError
from steadfit.core.polynomial import MAX_TERMS
from steadfit.core.sampling import priorities
from steadfit.design.matrix import name_columns
from steadfit.design.pieces import Leaders, Piece, Plan
from steadfit.files import columns
from steadfit.files.source import MOST_ROWS_NAMED, Source
from steadfit.robust.sample import sample_size

Value = TypeVar("Value")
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
class Contents:
    """What one column holds. ``examples`` has a partition's number and a cell, for each kind.

    ``levels`` are all of its categories, up to more than any model can have. ``kept`` counts those
    of the rows that are fitted, and ``firsts`` says where each is first. ``order`` is that of
    the categories, if every partition declares the same. ``has_blank_part`` if some partition has
    only cells such as "None", which are missing among numbers but a category among text.
    """

    n_values: int
    examples: Mapping[str, tuple[int, Any]]
    levels: frozenset[str]
    kept: Counter[str]
    firsts: Mapping[str, Place]
    order: tuple[str, ...] | None
    has_blank_part: bool = False

    @classmethod
    def of(cls, name: str, piece: Piece, number: int) -> "Contents":
        column, declared = piece.cleaned[name], piece.raw[name]
        n_values, kind = int(column.count()), columns.kind_of(column)
        examples = {kind: (number, column[column.first_valid_index()])} if n_values else {}
        if not (n_values and columns.is_categorical(column)):
            is_blank = not n_values and bool(declared.count())
            return cls(n_values, examples, frozenset(), Counter(), {}, None, is_blank)
        levels = frozenset(column.cat.categories[: MAX_TERMS + 2])
        if len(levels) > MAX_TERMS + 1:
            return cls(n_values, examples, levels, Counter(), {}, None)
        kept = column[piece.is_kept]
        firsts = kept.drop_duplicates()
        places = [(number, label) for label in piece.source.labels[firsts.index].tolist()]
        order = None
        if columns.is_categorical(declared) and len(declared.cat.categories) < 10 * MAX_TERMS:
            order = tuple(map(columns.level_name, declared.cat.categories))
        counts = Counter({str(level): n for level, n in kept.value_counts().items() if n})
        return cls(
            n_values, examples, levels, counts, dict(zip(firsts, places, strict=True)), order
        )

    def plus(self, other: "Contents") -> "Contents":
        has_blank_part = self.has_blank_part or other.has_blank_part
        return replace(self._with_values_of(other), has_blank_part=has_blank_part)

    def _with_values_of(self, other: "Contents") -> "Contents":
        if not (self.n_values and other.n_values):
            return self if self.n_values else other
        n_values, examples = self.n_values + other.n_values, {**other.examples, **self.examples}
        if self.has_too_many_levels:
            return replace(self, n_values=n_values, examples=examples)
        return Contents(
            n_values,
            examples,
            self.levels | other.levels,
            self.kept + other.kept,
            {**other.firsts, **self.firsts},
            self.order if self.order == other.order else None,
        )

    @property
    def has_too_many_levels(self) -> bool:
        return len(self.levels) > MAX_TERMS + 1

    @property
    def ordered_levels(self) -> list[str]:
        """Those of the fitted rows, with the baseline first."""
        order = self.order or columns.sorted_levels(self.kept)
        return [level for level in dict.fromkeys(order) if level in self.kept]


@dataclass(frozen=True)
class Scan:
    """``lengths`` counts each partition's rows. ``name_columns`` could name the rows."""

    lengths: tuple[int, ...]
    contents: Mapping[str, Contents]
    incomplete: Tally
    not_finite: Tally
    failing: frozenset[str]
    n_weighted: int
    total_weight: float
    weights_are_counts: bool
    sample: Leaders | None
    name_columns: list[str] | None
    notes: tuple[tuple[int, str], ...]

    @property
    def n_kept(self) -> int:
        return sum(self.lengths) - self.incomplete.count - self.not_finite.count

    def plus(self, other: "Scan") -> "Scan":
        return Scan(
            self.lengths + other.lengths,
            _merged(self.contents, other.contents, Contents.plus),
            self.incomplete.plus(other.incomplete),
            self.not_finite.plus(other.not_finite),
            self.failing | other.failing,
            self.n_weighted + other.n_weighted,
            self.total_weight + other.total_weight,
            self.weights_are_counts and other.weights_are_counts,
            self.sample.plus(other.sample)
            if self.sample and other.sample
            else self.sample or other.sample,
            other.name_columns if self.name_columns is None else self.name_columns,
            (self.notes + other.notes)[:MOST_ROWS_NAMED],
        )


def scan(sources: Partitions[Source], plan: Plan, seed: int) -> Scan:
    found = sources.map(plan.piece).summarize("Scanning", partial(_scan, plan, seed), Scan.plus)
    if found is None:
        raise InputError("The table has no partitions.")
    return found


def _scan(plan: Plan, seed: int, piece: Piece, number: int) -> Scan:
    source, cells = piece.source, piece.cells
    weight = plan.weight(cells.table)
    # The number of terms is not known yet, so there are enough rows for the most.
    rank, most = priorities(weight, seed, number * ROWS_APART), sample_size(MAX_TERMS) + 1
    return Scan(
        (len(piece.raw),),
        {name: Contents.of(name, piece, number) for name in plan.readings},
        Tally.of(~piece.is_complete, source, number),
        Tally.of(piece.is_complete & ~piece.is_kept, source, number),
        frozenset(name for name, failed in piece.failures.items() if failed.any()),
        int(np.count_nonzero(weight)),
        float(weight.sum()),
        bool((weight == weight.round()).all()),
        Leaders.among(cells, rank, most) if weight.any() else None,
        name_columns(piece.raw) if len(piece.raw) > 1 else None,
        tuple((number, note) for note in source.notes),
    )


def _merged(
    first: Mapping[str, Value], second: Mapping[str, Value], plus: Callable[[Value, Value], Value]
) -> dict[str, Value]:
    return {name: plus(first[name], second[name]) for name in first}


def check_consistent(name: str, contents: Contents, header: Source, parts: Collection[str]) -> None:
    """Each partition read the column by itself, and all must have read it alike."""
    option, part_names = header.option("categorical", name), list(parts)
    if len(contents.examples) > 1:
        found = [
            f"{'text' if kind == 'category' else 'numbers' if kind == 'number' else 'dates'} "
            f"such as {str(cell)[:40]!r} in {part_names[number]}"
            for kind, (number, cell) in contents.examples.items()
        ]
        raise InputError(
            f"Column {name!r} has {', and '.join(found)}. Correct it, mark missing values with "
            f"{header.option('missing', '...')}, or use {option} to read it as categories."
        )


def check_letter_case(name: str, contents: Contents, header: Source) -> None:
    if contents.order is not None or contents.has_too_many_levels:
        return
    if 2 * len(contents.levels) <= contents.n_values:
        levels = pd.Series(sorted(contents.levels), dtype=object)
        columns.refuse_mixed_case(name, levels, header, lambda cells: repr(cells.iloc[0]))
