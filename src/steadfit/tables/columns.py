"""Deciding whether a column holds numbers or categories, and refusing one that is neither."""

import re

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.tables.reading import CsvFormat

# These patterns only explain why a column is refused. They never decide how to read it.
_AMOUNT = r"[-+−(]?\s*[$€£¥₹]?\s*[-+−]?\d[\d.,'’\s\u00a0\u202f]*[$€£¥₹%]?\)?"  # noqa: RUF001
_WITH_UNIT = r"-?(?:\d[\d.,]* |\d+[.,]\d+)[^\d\s.,][^\d\s]{0,3}\d?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}.*|\d{{1,2}}[- ]{_MONTH}[- ]\d{{2,4}}.*"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}}.*|\d{{1,2}}:\d\d.*"
)


def interpret(column: pd.Series, csv_format: CsvFormat, *, categorical: bool) -> pd.Series:
    """The column as finite floats or as trimmed text, with NaN where a value is missing.

    A column is numeric if at least half of its cells, or of its many different values, are
    numbers. Then all must be.
    """
    if column.dtype.kind in "iuf":
        return _finite(column.astype(np.float64))
    text = column.dropna().astype(str).str.strip().str.normalize("NFC")
    text = text[
        ~text.str.upper().isin([word.upper() for word in csv_format.missing_marks(categorical)])
    ]
    if not categorical:
        # "None" is a missing number, but a fine name for a category.
        cells = text[text.str.lower() != "none"]
        numbers = _numbers(cells, csv_format)
        stray = cells[numbers.isna()]
        if stray.empty:
            return _finite(numbers.reindex(column.index))
        _refuse_disguised_numbers(stray, cells, csv_format)
        _refuse_mixed_case(text)
    return text.reindex(column.index)


def _numbers(cells: pd.Series, csv_format: CsvFormat) -> pd.Series:
    if csv_format.thousands:
        # Pandas would drop the mark wherever it stands, and read 8.3 as 83.
        mark, decimal = re.escape(csv_format.thousands), re.escape(csv_format.decimal)
        grouped = rf"[-+]?\d{{1,3}}({mark}\d\d\d?)*{mark}\d{{3}}({decimal}\d*)?"
        cells = cells.mask(
            cells.str.fullmatch(grouped), cells.str.replace(csv_format.thousands, "")
        )
    swap_marks = str.maketrans({csv_format.decimal: ".", ".": csv_format.decimal})
    return pd.to_numeric(cells.str.translate(swap_marks), errors="coerce").astype(np.float64)


def _finite(numbers: pd.Series) -> pd.Series:
    infinite = numbers[np.isinf(numbers)]
    if len(infinite):
        raise InputError(
            f"Column {numbers.name!r} has an infinite value in data row {infinite.index[0]}. "
            "Correct it, or empty the cell to drop the row."
        )
    return numbers


def _refuse_disguised_numbers(stray: pd.Series, cells: pd.Series, csv_format: CsvFormat) -> None:
    name = stray.name
    as_categories = f"--categorical {name!r} to read the column as categories"
    is_date = stray.str.fullmatch(_DATE, case=False)
    is_amount = stray.str.fullmatch(_AMOUNT) & ~is_date
    if cells.nunique() >= 10:  # A few values such as "2 rooms" are fair categories.
        is_amount |= stray.str.fullmatch(_WITH_UNIT)
    if 2 * is_date.sum() > len(cells):
        raise InputError(
            f"Column {name!r} holds dates or times, such as {_example(stray[is_date])}. Turn them "
            f"into numbers, leave the column out with --features, or use {as_categories}."
        )
    words = stray[~is_amount]
    # A mark such as <0.5 can fill most cells, but then most of the different values are numbers.
    is_varied = cells.nunique() >= max(2 * words.nunique(), 10)
    if 2 * len(words) > len(cells) and not is_varied:
        return
    if is_amount.all():
        raise InputError(
            f"Column {name!r} has numbers in another format, such as {_example(stray)}. "
            f"{_format_advice(stray.iloc[0], csv_format)}, or use {as_categories}."
        )
    stray = words
    others = f" and in {len(stray) - 1:,} more" if len(stray) > 1 else ""
    raise InputError(
        f"Column {name!r} is numeric, but has the text {_example(stray)}{others}. Correct it, use "
        f"--missing {stray.iloc[0][:40]!r} if it marks a missing value, or {as_categories}."
    )


def _format_advice(cell: str, csv_format: CsvFormat) -> str:
    marks = {mark for mark in cell if not mark.isdigit()} - {"-", "+", csv_format.decimal}
    if marks == {csv_format.thousands}:
        return "Its digits are not grouped as --thousands says: correct the cell or the option"
    if marks in ({","}, {"."}):
        mark = marks.pop()
        if csv_format.decimal in cell.rpartition(mark)[2]:
            return f"Use --thousands {mark!r}"
        return (
            f"Use --decimal {mark!r} if that is the decimal mark or --thousands {mark!r} "
            "if it groups digits"
        )
    if marks in ({" "}, {"'"}):
        return f"Use --thousands {marks.pop()!r}"
    return "Remove any units, currency or percent signs from the file"


def _refuse_mixed_case(text: pd.Series) -> None:
    levels = text.drop_duplicates()
    folded = levels.str.normalize("NFKC").str.casefold()
    # In a column of names or codes, two that differ by case are no sign of a slip.
    if folded.duplicated().any() and 2 * len(levels) <= len(text):
        first = folded[folded.duplicated()].iloc[0]
        spellings = levels[folded == first]
        raise InputError(
            f"Column {text.name!r} has both {_example(spellings)} and "
            f"{_example(spellings.iloc[1:])}, which differ only in letter case. Spell them alike, "
            f"or use --categorical {text.name!r} to keep them apart."
        )


def _example(cells: pd.Series) -> str:
    return f"{cells.iloc[0][:40]!r} in data row {cells.index[0]}"
