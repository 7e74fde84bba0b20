"""How each of a formula's columns is read, and whether it can be used."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.files import columns
from steadfit.files.reading import is_unnamed
from steadfit.files.source import Source
from steadfit.formula.parsing import Formula

Reading = Literal["number", "category", "verbatim", "any", "any or dates", "unnamed"]
"""A "verbatim" column is categories just as they are written. An "unnamed" one is only counted."""


@dataclass(frozen=True)
class Roles:
    """Columns that are not ordinary features: of weights, of row names, and of verbatim text."""

    weights: str | None = None
    label: str | None = None
    categorical: Collection[str] = ()

    def found_in(self, source: Source) -> "Roles":
        weights, label = (name and source.require(name) for name in (self.weights, self.label))
        return Roles(weights, label, [source.require(name) for name in self.categorical])

    @property
    def reserved(self) -> list[str]:
        return [name for name in (self.weights, self.label) if name]


@dataclass(frozen=True)
class Census:
    """Counts of one clean column. If not ``has_all_levels``, it has more than ``n_levels``."""

    n_rows: int
    n_values: int
    n_levels: int | None
    has_all_levels: bool = True

    @classmethod
    def of(cls, column: pd.Series) -> "Census":
        n_levels = len(column.cat.categories) if columns.is_categorical(column) else None
        return cls(len(column), int(column.count()), n_levels)


def readings(formula: Formula, roles: Roles) -> dict[str, Reading]:
    plain = {factor.name for factor in formula.factors if factor.is_column}
    declared, found = _declared_categories(formula), dict[str, Reading]()
    for name in (name for factor in formula.factors for name in factor.columns.values()):
        if name in formula.optional and is_unnamed(name):
            found[name] = "unnamed"
        elif name in roles.categorical:
            found[name] = "verbatim"
        elif name in declared:
            found[name] = "category"
        else:  # Dates are for an expression such as date.dt.year.
            found[name] = "any" if name in plain else "any or dates"
    if roles.weights is not None:
        found[roles.weights] = "number"
    return found


def text_columns(readings: Mapping[str, Reading], label: str | None) -> list[str]:
    """Those whose cells the reader must leave as they are written."""
    names = [name for name, reading in readings.items() if reading in ("category", "verbatim")]
    return [*names, *filter(None, [label])]


def check_has_rows(n_rows: int, source: Source) -> None:
    if not n_rows:
        raise InputError(
            f"The {'file has a header but' if source.is_file else 'table has'} no data rows."
        )


def clean_columns(
    raw: pd.DataFrame, source: Source, readings: Mapping[str, Reading]
) -> pd.DataFrame:
    """The columns as numbers or categories, with NaN for a missing value."""
    for name in readings:
        source.require(name)  # A partition may lack a column that the first one has.
    # Columns that are clean already stay in one array, which may then serve as the design.
    table = raw[[name for name in raw.columns if name in readings]].copy(deep=False)
    for name, reading in readings.items():
        column = raw[name]
        if not _is_clean(column, source, reading):
            table[name] = _clean(column, source, reading)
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


def _is_clean(column: pd.Series, source: Source, reading: Reading) -> bool:
    if column.dtype != np.float64 or source.notation.missing:
        return False
    return reading in ("number", "any", "any or dates") and not np.isinf(column.to_numpy()).any()


def _clean(column: pd.Series, source: Source, reading: Reading) -> pd.Series:
    match reading:
        case "unnamed":
            return pd.Series(np.where(column.notna(), 0.0, np.nan))
        case "number":
            return columns.as_numbers(column, source)
        case "category" | "verbatim":
            return columns.as_categories(column, source, verbatim=reading == "verbatim")
        case "any or dates" if column.dtype.kind in "mM":
            return column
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
