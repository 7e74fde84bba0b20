"""Deciding whether a column holds numbers, categories or dates, and refusing any other."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.files import dates
from steadfit.files.source import Notation, Source, tidy_name

# Text with more different values than this is not made into dummies unless the user asks.
MOST_LEVELS = 500
# In a typed table, up to this many different numbers that are stored as text are category codes.
MOST_CODES = 20
# This many different values are enough to tell what a column of text is.
TELLING_VALUES = 10_000
FEW_SLIPS = 3

# These patterns only explain why a column is refused. They never decide how to read it.
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥\u20a0-\u20c0]|kr\.?|zł|Kč|Rs\.?)"
_DIGITS = r"\d[\d.,'\u2019\s]*|\d+,\d+[eE][-+]?\d+"
_AMOUNT = rf"[-+\u2212(]?\s*{_CURRENCY}?\s*[-+\u2212]?(?:{_DIGITS})(?:{_CURRENCY}|%)?\)?"
_WITH_UNIT = r"-?(?:\d[\d.,]* |\d+[.,]\d+)[^\d\s.,][^\d\s]{0,3}\d?|[A-Z]{3} -?\d[\d.,]*"
_TIME = r"\d{1,2}:\d\d.*"


def level_name(value: Any) -> str:
    """A category's text. 2, 2.0 and " 2" are one category, and so are TRUE and true."""
    return _level_of(tidy_name(value))


def _level_of(text: str) -> str:
    if text.endswith(".0") and text[:-2].lstrip("-").isdigit():
        return text[:-2]
    return text.capitalize() if text.lower() in ("true", "false") else text


def sorted_levels(names: Collection[str]) -> list[str]:
    with suppress(ValueError):
        return sorted(sorted(names), key=float)
    return sorted(names)


def interpret(column: pd.Series, source: Source) -> pd.Series:
    """The column as finite floats, a categorical or dates, with NaN where a value is missing.

    Text is numeric if at least half of its cells, or of its many different values, are numbers.
    Then all must be, and the same goes for dates.
    """
    if dates.is_date(column):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return as_categories(column, source)
    if _holds_numbers(column):
        return as_numbers(column, source)
    values = _Values.of(column, source, source.notation.missing_marks(source.is_typed))
    cells = values.without_missing_numbers()
    numbers = parsed_numbers(cells.text.iloc[:TELLING_VALUES], source.notation)
    if numbers.hasnans:
        if cells.head(TELLING_VALUES).are_dates(numbers.isna()):
            return cells.as_dates()
        _refuse_disguised_numbers(cells.head(TELLING_VALUES), numbers.isna())
        _refuse_mixed_case(values)
    elif not source.is_typed or cells.text.empty:
        return cells.as_numbers()
    elif len(cells.text) > MOST_CODES:
        raise InputError(
            f"Column {column.name!r} holds numbers stored as text, such as "
            f"{cells.example(cells.text)}. Convert it with pandas.to_numeric, or {cells.remedy}."
        )
    return values.as_categories()


def as_numbers(column: pd.Series, source: Source) -> pd.Series:
    """The column as finite floats, with NaN where a value is missing."""
    if not _holds_numbers(column):
        return _Values.of(column, source, ()).without_missing_numbers().as_numbers()
    if column.dtype != np.float64:
        floats = pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
        column = pd.Series(floats, name=column.name)
    marks = parsed_numbers(pd.Series(source.notation.missing, dtype=object), source.notation)
    return _finite(column.mask(column.isin(marks)) if len(marks) else column, source)


def as_dates(column: pd.Series, source: Source) -> pd.Series:
    """The column as dates, with NaT where one is missing."""
    if dates.is_date(column):
        return column
    return _Values.of(column, source, ()).without_missing_numbers().as_dates()


def as_categories(
    column: pd.Series, source: Source, *, verbatim: bool = False, known: Collection[str] = ()
) -> pd.Series:
    """The column as a categorical. If ``verbatim``, or among the ``known``, NA is a category."""
    marks = source.notation.missing_marks(verbatim or source.is_typed)
    spared = {level.upper() for level in known}
    values = _Values.of(column, source, [mark for mark in marks if mark.upper() not in spared])
    if not (verbatim or known or isinstance(column.dtype, pd.CategoricalDtype)):
        _refuse_mixed_case(values)
    return values.as_categories()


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


@dataclass(frozen=True)
class _Values:
    """A column's different values as tidy ``text``, indexed by the ``codes`` that its rows have."""

    column: pd.Series
    source: Source
    codes: np.ndarray
    text: pd.Series

    @classmethod
    def of(cls, column: pd.Series, source: Source, missing: Collection[str]) -> "_Values":
        try:
            codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError):
            raise InputError(
                f"Column {column.name!r} holds lists or records, not values."
            ) from None
        text = pd.Series([tidy_name(value) for value in distinct.tolist()], dtype=object)
        return cls(column, source, codes, text).without(missing)

    def without(self, marks: Collection[str]) -> "_Values":
        upper = {mark.upper() for mark in marks}
        is_kept = np.array([cell.upper() not in upper for cell in self.text.tolist()], dtype=bool)
        return replace(self, text=self.text[is_kept])

    def without_missing_numbers(self) -> "_Values":
        """ "None" is a missing number, but a fine name for a category."""
        return self.without([*self.source.notation.missing_marks(False), "None"])

    @cached_property
    def levels(self) -> pd.Series:
        """The `level_name` of each ``text``."""
        return pd.Series(list(map(_level_of, self.text.tolist())), self.text.index, object)

    def head(self, size: int) -> "_Values":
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

    def as_numbers(self) -> pd.Series:
        numbers = parsed_numbers(self.text, self.source.notation)
        if numbers.hasnans and not self._forgives(self.text[numbers.isna()]):
            _refuse_disguised_numbers(self, numbers.isna(), is_numeric=True)
        values = numbers.reindex(self.codes).to_numpy()
        return _finite(pd.Series(values, name=self.column.name), self.source)

    def are_dates(self, is_stray: pd.Series) -> bool:
        """Whether most cells look like dates. Codes such as 1.2.3 are no dates in any order.

        Months that recur, as in a panel, are categories.
        """
        stray, n_cells = self.text[is_stray], self.count(self.text)
        is_varied = 2 * len(self.text) > max(n_cells, 4)
        is_date = stray.str.fullmatch(dates.DATE + f"|{dates.MONTHLY}" * is_varied, case=False)
        if 2 * self.count(stray[is_date]) <= n_cells:
            return False
        return any(one.count() for one in dates.readings(stray[is_date].head(50), None).values())

    def as_dates(self) -> pd.Series:
        """In the first order that serves. The source is told of all, for its reader to settle."""
        name, source = str(self.column.name), self.source
        order = source.notation.date_order or source.date_orders.get(name)
        ways = dates.readings(self.text, order)
        values, flag = (
            next(iter(ways.values())),
            "--date-order {}" if source.is_file else "date_order={!r}",
        )
        if values.hasnans and not self._forgives(stray := self.text[values.isna()]):
            raise InputError(
                f"Column {name!r} holds dates{f' in the order {order}' * bool(order)}, but has "
                f"{self.example(stray)}. Correct it, use "
                f"{source.option('missing', stray.iloc[0][:40])} if it marks a missing value, or "
                f"{self.remedy}."
            )
        doubts = {}
        for first, second in combinations(ways, 2):
            if len(cells := self.text[(ways[first] != ways[second]) & values.notna()]):
                read = [
                    f"{ways[one][cells.index[0]]:%d %B %Y} with {flag.format(one)}"
                    for one in (first, second)
                ]
                doubts[first, second] = (
                    f"Column {name!r} has the date {self.example(cells)}, which is {read[0]} and "
                    f"{read[1]}. Say which{', or use pandas.to_datetime' * (not source.is_file)}."
                )
        source.date_ways[name] = dates.Ways(tuple(ways), doubts)
        if dates.has_several_zones(self.text):
            source.notes.append(f"Column {name!r} has several time zones, and was read in UTC.")
        late = self.text[(values.dt.year >= dates.DOUBTFUL_YEAR) & (not doubts)]
        if len(short := late[~late.str.contains(r"\d{4}")]):
            source.notes.append(
                f"Column {name!r} has years of two digits, and {self.example(short)} was read as "
                f"{values[short.index[0]].year}. If that is the wrong century, write all four."
            )
        return pd.Series(values.reindex(self.codes).to_numpy(), name=name)

    def _forgives(self, stray: pd.Series) -> bool:
        """Many unreadable cells are another notation, and no slip."""
        return self.source.is_lenient and self.count(stray) <= max(len(self.column) / 2, FEW_SLIPS)

    def as_categories(self) -> pd.Series:
        names = self.levels
        levels = pd.Index(sorted_levels(dict.fromkeys(names.tolist())), dtype=object)
        if is_categorical(self.column):  # Its own order says which category is the baseline.
            order = pd.Index(list(dict.fromkeys(map(level_name, self.column.cat.categories))))
            levels = order[order.isin(levels)]
        places = np.full(self.codes.max(initial=0) + 2, -1)  # The last is for the code -1.
        places[names.index] = levels.get_indexer(pd.Index(names, dtype=object))
        codes = places[self.codes]
        return pd.Series(pd.Categorical.from_codes(codes, levels), name=self.column.name)


def _holds_numbers(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float", "decimal")
    return column.dtype.kind in "iuf" or pd.api.types.infer_dtype(column) in kinds


def parsed_numbers(cells: pd.Series, notation: Notation) -> pd.Series:
    """NaN where the text is not a number."""
    if notation.thousands:
        # Pandas would drop the mark wherever it stands, and read 8.3 as 83.
        mark, decimal = re.escape(notation.thousands), re.escape(notation.decimal)
        mark = r"\s" if notation.thousands == " " else mark  # Spreadsheets use a no-break space.
        grouped = rf"[-+]?(?!0{mark})\d{{1,3}}({mark}\d\d\d?)*{mark}\d{{3}}({decimal}\d*)?"
        cells = cells.mask(cells.str.fullmatch(grouped), cells.str.replace(mark, "", regex=True))
    if notation.decimal != ".":
        cells = cells.str.translate(str.maketrans({notation.decimal: ".", ".": notation.decimal}))
    return pd.to_numeric(cells, errors="coerce").astype(np.float64)


def _finite(numbers: pd.Series, source: Source) -> pd.Series:
    infinite = np.flatnonzero(np.isinf(numbers.to_numpy()))
    if len(infinite) and source.is_lenient:
        return numbers.mask(np.isinf(numbers))
    if len(infinite):
        raise InputError(
            f"Column {numbers.name!r} has an infinite value in {source.rows(infinite[:1])}. "
            "Correct it, or empty the cell to drop the row."
        )
    return numbers


def _refuse_disguised_numbers(
    cells: _Values, is_stray: pd.Series, *, is_numeric: bool = False
) -> None:
    """Return only if the column is fair text, which it is not if it ``is_numeric``."""
    name, source, stray = cells.column.name, cells.source, cells.text[is_stray]
    n_cells, n_different = cells.count(cells.text), cells.text.nunique()
    remedy = "" if is_numeric else f", or {cells.remedy}"
    is_date = stray.str.fullmatch(f"{dates.DATE}|{_TIME}", case=False)
    is_amount = stray.str.fullmatch(_AMOUNT) & ~is_date
    if n_different >= 10:  # A few values such as "2 rooms" are fair categories.
        is_amount |= stray.str.fullmatch(_WITH_UNIT)
    if cells.column.dtype.kind in "mM" or 2 * cells.count(stray[is_date]) > n_cells:
        example = cells.example(stray[is_date] if is_date.any() else stray)
        how = " with --features" * source.is_file
        raise InputError(
            f"Column {name!r} holds dates or times, such as {example}. Turn them into numbers"
            f"{'' if is_numeric else f', leave the column out{how}'}{remedy}."
        )
    words = stray[~is_amount]
    # A mark such as <0.5 can fill most cells, but then most of the different values are numbers.
    is_varied = n_different >= max(2 * words.nunique(), 10)
    if 2 * cells.count(words) > n_cells and not is_varied and not is_numeric:
        return
    if words.empty:
        raise InputError(
            f"Column {name!r} has numbers in another format, such as {cells.example(stray)}. "
            f"{_format_advice(stray.iloc[0], source)}{remedy}."
        )
    others = f" and in {more:,} more" if (more := cells.count(words) - 1) else ""
    raise InputError(
        f"Column {name!r} is numeric, but has the text {cells.example(words)}{others}. Correct it, "
        f"use {source.option('missing', words.iloc[0][:40])} if it marks a missing value{remedy}."
    )


def _format_advice(cell: str, source: Source) -> str:
    if not source.is_file:
        return "Convert them to numbers"
    notation = source.notation
    marks = {" " if mark.isspace() else mark for mark in cell if not mark.isdigit()}
    marks -= {"-", "+", "e", "E", notation.decimal}
    if marks == {notation.thousands}:
        return "Its digits are not grouped as --thousands says: correct the cell or the option"
    if marks in ({","}, {"."}):
        mark = marks.pop()
        before, _, after = cell.rpartition(mark)
        if notation.decimal in after:
            return f"Use --thousands {mark!r}"
        if notation.decimal in before:
            return f"Use --decimal {mark!r} --thousands {notation.decimal!r}"
        return (
            f"Use --decimal {mark!r} if that is the decimal mark or --thousands {mark!r} "
            "if it groups digits"
        )
    if marks in ({" "}, {"'"}):
        return f"Use --thousands {marks.pop()!r}"
    if marks == {" ", ","}:
        return "Use --decimal ',' --thousands ' '"
    return "Remove any units, currency or percent signs from the file, and write a minus as '-'"


def _refuse_mixed_case(values: _Values) -> None:
    # In a column of names or codes, two that differ by case are no sign of a slip.
    if values.column.dtype.kind in "iufb" or 2 * values.text.nunique() > values.count(values.text):
        return
    levels = values.levels.drop_duplicates()
    refuse_mixed_case(str(values.column.name), levels, values.source, values.example)


def refuse_mixed_case(
    name: str, levels: pd.Series, source: Source, example: Callable[[pd.Series], str]
) -> None:
    """``example`` describes the first of some ``levels``."""
    folded = levels.astype(object).str.normalize("NFKC").str.casefold()
    if folded.duplicated().any():
        spellings = levels[folded == folded[folded.duplicated()].iloc[0]]
        raise InputError(
            f"Column {name!r} has both {example(spellings)} and {example(spellings.iloc[1:])}, "
            "which differ only in letter case. Spell them alike, or use "
            f"{source.option('categorical', name)} to keep them apart."
        )
