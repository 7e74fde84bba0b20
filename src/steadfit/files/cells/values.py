"""A column's different values, so that each is tidied and parsed only once."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.files.columns import level_of
from steadfit.files.source import Source, tidy_name

FEW_SLIPS = 3


@dataclass(frozen=True)
class Values:
    """A column's different values as tidy ``text``, indexed by the ``codes`` that its rows have."""

    column: pd.Series
    source: Source
    codes: np.ndarray
    text: pd.Series

    @classmethod
    def of(cls, column: pd.Series, source: Source, missing: Collection[str]) -> "Values":
        try:
            codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError):
            raise InputError(
                f"Column {column.name!r} holds lists or records, not values."
            ) from None
        text = pd.Series([tidy_name(value) for value in distinct.tolist()], dtype=object)
        return cls(column, source, codes, text).without(missing)

    def without(self, marks: Collection[str]) -> "Values":
        upper = {mark.upper() for mark in marks}
        is_kept = np.array([cell.upper() not in upper for cell in self.text.tolist()], dtype=bool)
        return replace(self, text=self.text[is_kept])

    def without_missing_numbers(self) -> "Values":
        return self.without(self.source.notation.missing_numbers)

    @cached_property
    def levels(self) -> pd.Series:
        """The `level_name` of each ``text``."""
        return pd.Series(list(map(level_of, self.text.tolist())), self.text.index, object)

    def head(self, size: int) -> "Values":
        return replace(self, text=self.text.iloc[:size])

    def count(self, cells: pd.Series) -> int:
        """How many rows hold one of ``cells``, which are part of ``text``."""
        return int(np.bincount(self.codes + 1)[cells.index + 1].sum())

    def example(self, cells: pd.Series) -> str:
        position = int((self.codes == cells.index[0]).argmax())
        return f"{cells.iloc[0][:40]!r} in {self.source.rows([position])}"

    @property
    def remedy(self) -> str:
        option = self.source.option("categorical", str(self.column.name))
        return f"use {option} to read the column as categories"

    def forgives(self, stray: pd.Series) -> bool:
        """Many unreadable cells are another notation, and no slip."""
        return self.source.is_lenient and self.count(stray) <= max(len(self.column) / 2, FEW_SLIPS)
