"""How each of a formula's columns is read, and whether it can be used."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from steadfit.core.blocks import BLOCK_CELLS
from steadfit.core.errors import InputError
from steadfit.files import columns
from steadfit.files.reading import is_unnamed
from steadfit.files.source import Source
from steadfit.formula.terms import Formula

# pandas takes longer over each column that is put into a frame, the more there have been.
MOST_INSERTED = 50

Reading = Literal["number", "category", "verbatim", "date", "any", "unnamed"]
"""A "verbatim" column is categories just as they are written. An "unnamed" one is only counted."""


@dataclass(frozen=True)
class Roles:
    """Columns that are not ordinary features: of weights, of row names, of verbatim text, of
    clusters, and those to ``keep`` beside the verdicts."""

    weights: str | None = None
    label: str | None = None
    categorical: Collection[str] = ()
    cluster: Sequence[str] = ()
    keep: Sequence[str] = ()

    def spelt_as_in(self, source: Source) -> "Roles":
        weights, label = (name and source.require(name) for name in (self.weights, self.label))
        lists = (self.categorical, self.cluster, kept_columns(self.keep, source))
        return Roles(
            weights, label, *(tuple(dict.fromkeys(map(source.require, one))) for one in lists)
        )

    @property
    def reserved(self) -> list[str]:
        return [name for name in (self.weights, self.label, *self.cluster) if name]


def kept_columns(names: Sequence[str], source: Source) -> list[str]:
    """A dot stands for all of them."""
    if list(names) == ["."] and "." not in source:
        return [name for name in source.names if not is_unnamed(name)]
    return list(dict.fromkeys(map(source.require, names)))


@dataclass(frozen=True)
class Census:
    """Counts of one clean column. If not ``has_all_levels``, it has more than ``n_levels``."""

    n_rows: int
    n_values: int
    n_levels: int | None
    has_all_levels: bool = True


def readings(formula: Formula, roles: Roles) -> dict[str, Reading]:
    used = [name for factor in formula.factors for name in factor.columns.values()]
    keys = [*roles.cluster, *(name for effect in formula.absorbed for name in effect)]
    declared = _declared_categories(formula) | (set(keys) - set(used))

    def reading(name: str) -> Reading:
        if name in formula.optional and is_unnamed(name):
            return "unnamed"
        return (
            "verbatim" if name in roles.categorical else "category" if name in declared else "any"
        )

    weights: dict[str, Reading] = {} if roles.weights is None else {roles.weights: "number"}
    return {name: reading(name) for name in (*used, *keys)} | weights


def text_columns(readings: Mapping[str, Reading], others: Sequence[str | None]) -> list[str]:
    """Those whose cells the reader must leave as they are written."""
    names = [name for name, reading in readings.items() if reading in ("category", "verbatim")]
    return [*names, *filter(None, others)]


def check_has_rows(n_rows: int, source: Source) -> None:
    if not n_rows:
        raise InputError(
            f"The {'file has a header but' if source.is_file else 'table has'} no data rows."
        )


def clean_columns(
    raw: pd.DataFrame, source: Source, readings: Mapping[str, Reading]
) -> pd.DataFrame:
    """The columns as numbers, categories or dates, with NaN for a missing value."""
    for name in readings:
        source.require(name)  # A partition may lack a column that the first one has.
    # Columns that are clean already stay in one array, which may then serve as the design.
    table = raw if len(raw.columns) == len(readings) else raw[[*filter(readings.__contains__, raw)]]
    clean = _clean_already(table, source)
    changed = {
        name: _clean(raw[name], source, reading)
        for name, reading in readings.items()
        if not (name in clean and reading in ("number", "any"))
    }
    if len(changed) > MOST_INSERTED:
        return pd.concat([table.drop(columns=list(changed)), pd.DataFrame(changed)], axis=1)
    table = table.copy(deep=False)
    for name, column in changed.items():
        table[name] = column
    return table


def usable_columns(
    census: Mapping[str, Census], source: Source, formula: Formula, roles: Roles, notes: list[str]
) -> list[str]:
    """An optional column that cannot be used is noted, and any other is an error."""
    plain = {factor.name for factor in formula.factors if factor.is_column}
    usable = []
    for name, counts in census.items():
        is_checked = name in plain and name not in (*roles.categorical, formula.target.name)
        if name in formula.optional and is_unnamed(name):
            notes += [f"Left out {name}: it has no name in the header."] * (counts.n_values > 0)
        elif name == roles.weights or not (
            reason := _why_unusable(name, counts, source, is_checked)
        ):
            usable.append(name)
        elif name in formula.optional:
            notes.append(f"Left out column {name!r}: {reason}.")
        else:
            role = "the response" if name in formula.target.columns.values() else "a feature"
            raise InputError(f"Column {name!r} cannot be {role}: {reason}.")
    return usable


def _declared_categories(formula: Formula) -> set[str]:
    """Columns that appear only as ``C(column)``, so that their cells can stay as written."""
    factors = formula.factors
    declared = {name for factor in factors if (name := factor.declared_category)}
    others = [factor for factor in factors if not factor.declared_category]
    return declared - {name for factor in others for name in factor.columns.values()}


def _clean_already(table: pd.DataFrame, source: Source) -> set[str]:
    """Those of doubles, with no infinity and no mark for a missing value."""
    if source.notation.missing:
        return set()
    is_float = (table.dtypes == np.float64).to_numpy()
    floats = table if is_float.all() else table.loc[:, is_float]
    runs = range(0, floats.shape[1], step := max(BLOCK_CELLS // max(len(table), 1), 1))
    parts = [floats.iloc[:, at : at + step] for at in runs] if len(runs) > 1 else [floats]
    return {name for one in parts for name in one.columns[~np.isinf(one.to_numpy()).any(axis=0)]}


def _clean(column: pd.Series, source: Source, reading: Reading) -> pd.Series:
    match reading:
        case "unnamed":
            return pd.Series(np.where(column.notna(), 0.0, np.nan))
        case "number":
            return columns.as_numbers(column, source)
        case "category" | "verbatim":
            return columns.as_categories(column, source, verbatim=reading == "verbatim")
        case "date":
            return columns.as_dates(column, source)
    return columns.interpret(column, source)


def _why_unusable(name: str, counts: Census, source: Source, is_checked: bool) -> str | None:
    if counts.n_values == 0:
        return "it is empty"
    if not is_checked or counts.n_levels is None:
        return None
    if not counts.has_all_levels:
        return "it looks like an identifier, with thousands of different values"
    reason = columns.looks_like_identifier(counts.n_levels, counts.n_values)
    if 2 * counts.n_values < counts.n_rows:
        reason = "it is text and mostly empty, like remarks"
    return reason and f"{reason} ({source.option('categorical', name)} would fit it anyway)"
