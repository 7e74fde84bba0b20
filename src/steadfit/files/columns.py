"""The kinds of clean column, and the names and order of categories."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import pandas as pd

from steadfit.files.source import tidy_name

# Text with more different values than this is not made into dummies unless the user asks.
MOST_LEVELS = 500
# In a typed table, up to this many different numbers that are stored as text are category codes.
MOST_CODES = 20
# This many different values are enough to tell what a column of text is.
TELLING_VALUES = 10_000


def level_name(value: Any) -> str:
    """A category's text. 2, 2.0 and " 2" are one category, and so are TRUE and true."""
    return level_of(tidy_name(value))


def level_of(text: str) -> str:
    if text.endswith(".0") and text[:-2].lstrip("-").isdigit():
        return text[:-2]
    return text.capitalize() if text.lower() in ("true", "false") else text


def sorted_levels(names: Collection[str]) -> list[str]:
    with suppress(ValueError):
        return sorted(sorted(names), key=float)
    return sorted(names)


def is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def kind_of(dtype: Any) -> str:
    """Of a clean column: "category", "number" or "date"."""
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    return "date" if dtype.kind in "mM" else "number"


def looks_like_identifier(n_levels: int, n_values: int, *, most: int = MOST_LEVELS) -> str | None:
    if n_levels <= min(max(n_values / 2, 2), most):
        return None
    return f"it looks like an identifier, with {n_levels:,} different values in {n_values:,} rows"
