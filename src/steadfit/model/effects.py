"""Absorbed effects, by the names of their levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Indices
from steadfit.files.columns import is_categorical, level_name
from steadfit.formula.expressions import MIDNIGHT, Expression, vector


@dataclass(frozen=True)
class Effect:
    """The index of the ``values`` has a level for each of the ``columns``. Each rests on
    ``counts`` rows. A name among the ``computed`` is that of an expression, and no column."""

    columns: tuple[str, ...]
    values: pd.Series
    counts: Floats
    computed: Mapping[str, Expression]

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def places(self, table: pd.DataFrame) -> Indices:
        """Of each row's level among the ``values``, or -1 if the fit never saw it."""
        codes, levels = number_levels(table, self.columns, self.computed)
        return self.values.index.get_indexer(levels)[codes]

    def at(self, table: pd.DataFrame) -> Floats:
        """NaN for a level that has no estimate."""
        return np.append(self.values.to_numpy(np.float64), np.nan)[self.places(table)]

    def variance(self, table: pd.DataFrame) -> Floats:
        """Roughly, over that of a row's noise."""
        return 1 / self.counts[self.places(table)]


def number_levels(
    table: pd.DataFrame, columns: Sequence[str], computed: Mapping[str, Expression]
) -> tuple[Indices, pd.Index]:
    """Each row's place among the combinations that occur, and those combinations, in order."""
    numbered = [
        _evaluated(computed[name], table) if name in computed else _numbered(table[name])
        for name in columns
    ]
    numbered = [(own, _as_days(names)) for own, names in numbered]
    codes = np.zeros(len(table), dtype=np.intp)
    for own, names in numbered:
        codes = pd.factorize(codes * len(names) + own, sort=True)[0]
    row_of = np.zeros(codes.max(initial=-1) + 1, dtype=np.intp)
    row_of[codes] = np.arange(len(codes))
    return codes, level_index([names[own[row_of]] for own, names in numbered], columns)


def level_index(names: Sequence[Any], columns: Sequence[str]) -> pd.Index:
    arrays = [
        pd.Index(one, dtype=object, name=name) for one, name in zip(names, columns, strict=True)
    ]
    return pd.MultiIndex.from_arrays(arrays) if arrays[1:] else arrays[0]


def _as_days(names: pd.Index) -> pd.Index:
    """A day has one name, whether it was stored as text or as its midnight."""
    return names.str.removesuffix(MIDNIGHT) if len(names) and ":" in names[0] else names


def _evaluated(expression: Expression, table: pd.DataFrame) -> tuple[Indices, pd.Index]:
    """A new row for which it has no value gets a level that no fitted row has."""
    values = expression.evaluate(table)
    if not isinstance(values, pd.Categorical):
        values = vector(expression, table) + 0.0  # Or -0 would have a name of its own.
    codes, distinct = pd.factorize(pd.Series(values), sort=True, use_na_sentinel=False)
    places, names = pd.factorize(np.array([level_name(one) for one in distinct], dtype=object))
    return places[codes], pd.Index(names, dtype=object)


def _numbered(column: pd.Series) -> tuple[Indices, pd.Index]:
    if is_categorical(column):
        return np.asarray(column.cat.codes, dtype=np.intp), column.cat.categories
    codes, values = pd.factorize(column, sort=True)
    return np.asarray(codes, dtype=np.intp), pd.Index(map(level_name, values), dtype=object)
