"""A table whose column names are known before its cells are read: a file or a data frame."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError, did_you_mean, listed
from steadfit.files.dates import ORDERS, Ways

MISSING = ("", "NA", "N/A", "NaN", "NULL", "#N/A", "<NA>")
"""Spellings of a missing value, in any letter case."""
MOST_ROWS_NAMED = 8


@dataclass(frozen=True)
class Notation:
    """How numbers, dates and missing values are written in cells of text.

    Unless ``is_decimal_stated``, a file's cells may show that its mark is another.
    """

    decimal: str = "."
    thousands: str | None = None
    missing: tuple[str, ...] = ()
    is_decimal_stated: bool = True
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.date_order is not None and self.date_order not in ORDERS:
            raise InputError(
                f"date_order must be one of {listed(ORDERS)}; got {self.date_order!r}."
            )
        check_mark("decimal", self.decimal)
        if self.thousands is not None:
            check_mark("thousands", self.thousands)
        if self.decimal == self.thousands:
            other = "," if self.decimal == "." else "."
            raise InputError(
                f"{self.decimal!r} cannot both group digits and be the decimal mark. With "
                f"--thousands {self.thousands!r}, use --decimal {other!r}."
            )

    def missing_marks(self, verbatim: bool) -> list[str]:
        """In a column that the user calls categorical, NA may be North America."""
        return [*(MISSING[:1] if verbatim else MISSING), *self.missing]

    @property
    def missing_numbers(self) -> list[str]:
        """The word None is a missing number, but a fine name for a category."""
        return [*MISSING, *self.missing, "None"]


class Source(ABC):
    """``is_typed`` if each column declares whether it holds text, as a CSV file's do not.

    Messages about a file name options of the command line, and others name Python arguments.
    """

    is_file = True
    is_typed = False
    is_lenient = False
    """Whether a stray cell among numbers or dates is taken for missing, and not refused."""
    labels: pd.Index
    """The user's name for each row, once the cells are read."""

    def __init__(self, names: Sequence[str], notation: Notation) -> None:
        self.names, self.notation = list(names), notation
        self.notes: list[str] = []
        self._known = set(names)
        self.date_orders: Mapping[str, str] = {}
        self.date_ways: dict[str, Ways] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._known

    @abstractmethod
    def _cells(self, as_text: Collection[str]) -> pd.DataFrame:
        """All columns, under the user's row labels. Those in ``as_text`` stay as written."""

    def read(self, as_text: Collection[str] = ()) -> pd.DataFrame:
        """The cells, with rows numbered from 0. Their own names go to ``labels``."""
        if repeated := [repr(name) for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"The header names more than one column {listed(repeated)}.")
        cells = self._cells(as_text)
        self.labels = cells.index
        return cells.set_axis(self.names, axis=1).reset_index(drop=True)

    def rename(self, spelling: Mapping[str, str]) -> None:
        self.names = [spelling.get(name, name) for name in self.names]
        self._known = set(self.names)

    def require(self, name: str) -> str:
        """The table's own spelling of ``name``."""
        if (tidy := tidy_name(name)) not in self:
            raise InputError(f"There is no column {tidy!r}. {self.explain_absent(tidy)}")
        return tidy

    def explain_absent(self, wanted: str) -> str:
        alike = [repr(name) for name in self.names if name.casefold() == wanted.casefold()]
        if len(alike) > 1:
            return f"The header has {listed(alike)}, which differ only in letter case: name one."
        if question := did_you_mean(wanted, self.names):
            return question
        return f"The header has {listed([repr(name) for name in self.names], most=20)}."

    def rows(self, positions: Any) -> str:
        """Such as "data rows 2, 21"."""
        return self.named(self.labels[positions[:MOST_ROWS_NAMED]].tolist(), len(positions))

    def named(self, first_labels: Sequence[Any], count: int) -> str:
        more = f" and {count - len(first_labels):,} more" * (count > len(first_labels))
        noun = "data row" if self.is_file else "row"
        return f"{noun}{'s' * (count > 1)} {', '.join(map(repr, first_labels))}{more}"

    def option(self, name: str, value: str) -> str:
        return f"--{name} {value!r}" if self.is_file else f"{name}=[{value!r}]"


class FrameSource(Source):
    is_typed = True

    def __init__(self, frame: pd.DataFrame, notation: Notation, *, is_file: bool = False) -> None:
        super().__init__([tidy_name(name) for name in frame.columns], notation)
        self._frame, self.is_file = frame, is_file

    @classmethod
    def of(cls, table: Any, notation: Notation) -> "FrameSource":
        """From a data frame, a dict of columns, or one row as a series or a dict of values."""
        if not isinstance(table, pd.DataFrame | pd.Series | dict):
            table = _as_pandas(table)
        if isinstance(table, pd.Series) and table.index.inferred_type == "string":
            table = pd.DataFrame([table.to_dict()], index=[0 if table.name is None else table.name])
        elif isinstance(table, dict) and all(map(pd.api.types.is_scalar, table.values())):
            table = [table]
        try:
            frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The table must be a data frame or a dict of columns, got {type(table).__name__} "
                f"({error}). Read a file with pandas first."
            ) from None
        return cls(frame, notation)

    def _cells(self, as_text: Collection[str]) -> pd.DataFrame:
        """Parquet's dates come as Python objects, which have no ``.dt``."""
        frame = self._frame
        for place, (name, dtype) in enumerate(zip(self.names, frame.dtypes, strict=False)):
            if dtype != np.dtype(object) or name in as_text:
                continue
            if pd.api.types.infer_dtype(column := frame.iloc[:, place]) == "date":
                days = column.where(column.notna(), None).to_numpy().astype("datetime64[s]")
                frame = frame.copy(deep=False)
                frame.isetitem(place, days)
        return frame


class SomeRows(Source):
    """Some ``rows`` of the ``raw`` cells that a ``source`` has read."""

    def __init__(self, source: Source, raw: pd.DataFrame, rows: Any) -> None:
        super().__init__(source.names, source.notation)
        self.is_file, self.is_typed = source.is_file, source.is_typed
        self.date_orders = source.date_orders
        self._rows = raw.iloc[rows].set_axis(source.labels[rows])

    def _cells(self, as_text: Collection[str]) -> pd.DataFrame:
        return self._rows


def _as_pandas(table: Any) -> Any:
    """A frame of polars, Arrow or the like, with its column names. Anything else as it is."""
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return table
    # These categories stand in the order of their first rows, which must not decide the baseline.
    unordered = [name for name, kind in frame.schema.items() if kind == narwhals.Categorical]
    converted = frame.to_pandas()
    for name in unordered if frame.implementation.is_polars() else ():
        categories = converted[name].cat
        converted[name] = categories.reorder_categories(categories.categories.sort_values())
    return converted


def tidy_name(name: object) -> str:
    """Without surrounding spaces, and with accents composed, as a keyboard types them."""
    return unicodedata.normalize("NFC", str(name).strip())


def header_name(cell: object, place: int) -> str:
    """A column with an empty header is known by its ``place``, from 1."""
    return tidy_name(cell) or f"(column {place})"


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"\(column \d+\)", name) is not None


def has_name(index: pd.Index) -> bool:
    """One that the user gave. Dask gives a name of its own to any other index."""
    return all(name not in (None, "", "__null_dask_index__") for name in index.names)


def check_mark(option: str, mark: str) -> None:
    if len(mark) != 1 or not mark.isascii() or mark in '\r\n"':
        raise InputError(f"--{option} must be one plain character, got {mark!r}.")
