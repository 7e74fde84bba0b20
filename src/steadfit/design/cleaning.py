"""How each of a formula's columns is read, and whether it can be used."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from steadfit.core.blocks import BLOCK_CELLS
from steadfit.core.errors import InputError
from steadfit.files import columns
from steadfit.files.cells import conversion
from steadfit.files.number_marks import parsed_numbers
from steadfit.files.source import Source, is_unnamed
from steadfit.formula.terms import Formula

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
    keys = [*roles.cluster, *formula.absorbed_columns]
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
    raw: pd.DataFrame,
    source: Source,
    readings: Mapping[str, Reading],
    known: Mapping[str, Collection[str]] = {},
) -> pd.DataFrame:
    """The columns as numbers, categories or dates, with NaN for a missing value.

    A column's ``known`` categories are never taken for missing.
    """
    for name in readings:
        source.require(name)  # A partition may lack a column that the first one has.
    # Columns that are clean already stay in one array, which may then serve as the design.
    names = [name for name in raw.columns.tolist() if name in readings]
    table = raw if len(names) == raw.shape[1] else raw[names]
    numeric = [
        name for name in _plain_numbers(table, source) if readings[name] in ("number", "any")
    ]
    others = readings.keys() - numeric
    changed = {
        name: _clean(raw[name], source, readings[name], known.get(name, ()))
        for name in readings
        if name in others
    }
    doubles = (table[numeric] if changed else table).astype(np.float64)
    if not changed:
        return doubles
    return pd.concat([doubles, pd.DataFrame(changed, raw.index, copy=False)], axis=1)


def left_out(
    census: Mapping[str, Census], source: Source, formula: Formula, roles: Roles
) -> dict[str, str]:
    """Why each optional column that cannot be used is left out. Any other is an error."""
    plain = {factor.name for factor in formula.factors if factor.is_column}
    reasons = {}
    for name, counts in census.items():
        is_checked = name in plain and name not in (*roles.categorical, formula.target.name)
        if name in formula.optional and is_unnamed(name):
            reasons[name] = "it has no name in the header"
        elif name != roles.weights and (reason := _why_unusable(name, counts, source, is_checked)):
            if name not in formula.optional:
                role = "the response" if name in formula.target.columns.values() else "a feature"
                role = "an effect" if name in formula.absorbed_columns else role
                role = "the cluster" if name in roles.cluster else role
                raise InputError(f"Column {name!r} cannot be {role}: {reason}.")
            reasons[name] = reason
    return reasons


def left_out_notes(
    reasons: Mapping[str, str], census: Mapping[str, Census], label: str | None
) -> list[str]:
    """A column with neither a name nor a value comes of a separator at the end of each line."""
    return [
        f"Left out {name if is_unnamed(name) else f'column {name!r}'}"
        f"{' as a feature, and used it to name the rows' * (name == label)}: {reason}."
        for name, reason in reasons.items()
        if census[name].n_values or not is_unnamed(name)
    ]


def _declared_categories(formula: Formula) -> set[str]:
    """Columns that appear only as ``C(column)``, so that their cells can stay as written."""
    factors = formula.factors
    declared = {name for factor in factors if (name := factor.declared_category)}
    others = [factor for factor in factors if not factor.declared_category]
    return declared - {name for factor in others for name in factor.columns.values()}


def _plain_numbers(table: pd.DataFrame, source: Source) -> list[str]:
    """The columns of NumPy's numbers that have no infinity and no mark for a missing value."""
    notation = source.notation
    if notation.missing and parsed_numbers(pd.Series(notation.missing), notation).count():
        return []
    is_number = [isinstance(one, np.dtype) and one.kind in "iuf" for one in table.dtypes]
    numbers = table if all(is_number) else table.loc[:, is_number]
    runs = range(0, numbers.shape[1], step := max(BLOCK_CELLS // max(len(table), 1), 1))
    parts = [numbers.iloc[:, at : at + step] for at in runs] if len(runs) > 1 else [numbers]
    return [name for one in parts for name in one.columns[~np.isinf(one.to_numpy()).any(axis=0)]]


def _clean(
    column: pd.Series, source: Source, reading: Reading, known: Collection[str]
) -> pd.Series:
    match reading:
        case "unnamed":
            return pd.Series(np.where(column.notna(), 0.0, np.nan))
        case "number":
            return conversion.as_numbers(column, source)
        case "category" | "verbatim":
            return conversion.as_categories(
                column, source, verbatim=reading == "verbatim", known=known
            )
        case "date":
            return conversion.as_dates(column, source)
    return conversion.interpret(column, source)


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
