"""From a table of numbers and text to the matrix that is fitted."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError, listed
from steadfit.core.polynomial import MAX_TERMS
from steadfit.tables.columns import interpret
from steadfit.tables.reading import CsvFormat, is_unnamed


@dataclass(frozen=True)
class Design:
    """Complete rows, under the table's own row numbers.

    ``labels`` names the rows, if a column does. ``notes`` say what was left out and why.
    """

    X: pd.DataFrame
    y: pd.Series
    labels: pd.Series | None
    dropped_rows: list[int]
    notes: list[str]


def build_design(
    table: pd.DataFrame,
    csv_format: CsvFormat,
    *,
    target: str,
    features: Sequence[str] | None,
    categorical: Collection[str],
) -> Design:
    """Encode the ``features``, or all usable columns if None, and drop incomplete rows.

    A text column becomes one dummy, named ``column[T.level]``, for each level but the first.
    """
    if table.empty:
        raise InputError("The file has a header but no data rows.")
    if features is not None and target in features:
        raise InputError(f"{target!r} is the target, so it cannot also be one of the --features.")
    y = interpret(table[target], csv_format, categorical=target in categorical)
    if y.dtype.kind != "f":
        raise InputError(f"The target {target!r} must be numeric, but it holds text.")

    columns, notes = {}, []
    for name in table.columns.drop(target) if features is None else features:
        if features is None and is_unnamed(name):
            if table[name].notna().any():
                notes.append(f"Left out {name}: it has no name in the header.")
            continue
        column = interpret(table[name], csv_format, categorical=name in categorical)
        if (reason := _why_unusable(column, forced=name in categorical)) is None:
            columns[name] = column
        elif features is not None:
            raise InputError(f"Column {name!r} cannot be a feature: {reason}.")
        else:
            notes.append(f"Left out column {name!r}: {reason}.")
    if not columns:
        raise InputError(" ".join([f"There is no column to predict {target!r} from.", *notes]))

    used = pd.DataFrame({target: y} | columns)
    missing = used.isna()
    incomplete = missing.any(axis=1)
    dropped = [int(row) for row in used.index[incomplete]]
    where = listed([repr(name) for name in used.columns[missing.any()]])
    if incomplete.all():
        raise InputError(f"No row is complete: each lacks a value in one of {where}.")
    if dropped:
        notes.append(
            f"Dropped {len(dropped):,} of {len(used):,} rows with missing values in {where}: "
            f"data row{'s' * (len(dropped) > 1)} {listed(dropped)}."
        )
    used = used[~incomplete]
    notes += _lone_levels(used) + _swallowed_rows(table, csv_format)
    labels = _labels(table.drop(columns=used.columns))
    return Design(_encode(used.drop(columns=target)), used[target], labels, dropped, notes)


def _lone_levels(used: pd.DataFrame) -> list[str]:
    """A misspelt category is fitted exactly, so nothing else would draw the eye to it."""
    lone = [
        f"{name}={level!r} (data row {row})"
        for name, column in used.items()
        if column.dtype.kind != "f"
        for row, level in column.drop_duplicates(keep=False).items()
    ]
    note = f"A category with one row fits it exactly, right or wrong: {listed(lone)}."
    return [note] if lone else []


def _swallowed_rows(table: pd.DataFrame, csv_format: CsvFormat) -> list[str]:
    """Two stray quotes make one cell of all the rows between them, and the file stays valid."""
    separator = re.escape(csv_format.separator)
    whole_row = rf"\n(?:[^\n{separator}]*{separator}){{{len(table.columns) - 1}}}"
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        spanning = column[column.astype(str).str.contains(whole_row, na=False)]
        if len(spanning):
            return [
                f"The cell of {name!r} in data row {spanning.index[0]} spans lines that look like "
                "rows. If a stray quote opens it, those rows were lost."
            ]
    return []


def _labels(unused: pd.DataFrame) -> pd.Series | None:
    """The first unused text column that tells most rows apart."""
    for _, column in unused.items():
        if column.dtype.kind == "O" and 2 * column.nunique() > len(column):
            return column.map(str, na_action="ignore").str.strip()
    return None


def _why_unusable(column: pd.Series, *, forced: bool) -> str | None:
    n_values = column.count()
    if n_values == 0:
        return "it is empty"
    if column.dtype.kind == "f" or forced:
        return None
    if 2 * n_values < len(column):
        return "it is text and mostly empty, like remarks (--categorical would fit it anyway)"
    if column.nunique() > max(n_values / 2, 2):
        return (
            f"it looks like an identifier, with {column.nunique():,} different values in "
            f"{n_values:,} rows (--categorical would fit it anyway)"
        )
    return None


def _encode(features: pd.DataFrame) -> pd.DataFrame:
    levels = {
        name: sorted(column.unique())
        for name, column in features.items()
        if column.dtype.kind != "f"
    }
    width = len(features.columns) + sum(len(found) - 2 for found in levels.values())
    if levels and width > MAX_TERMS:
        widest = max(levels, key=lambda name: len(levels[name]))
        raise InputError(
            f"The features make {width:,} columns, and the limit is {MAX_TERMS:,}. {widest!r} has "
            f"{len(levels[widest]):,} categories: leave it out with --features."
        )
    encoded = []
    for name, column in features.items():
        if name not in levels:
            encoded.append(column)
            continue
        # A lone level keeps its dummy, so that the fit reports the column as redundant.
        for level in levels[name][1:] or levels[name]:
            encoded.append((column == level).astype(np.float64).rename(f"{name}[T.{level}]"))
    X = pd.concat(encoded, axis=1)
    if "Intercept" in X.columns or X.columns.has_duplicates:
        clash = "Intercept" if "Intercept" in X.columns else X.columns[X.columns.duplicated()][0]
        raise InputError(f"Two coefficients would be called {clash!r}. Rename that column.")
    return X
