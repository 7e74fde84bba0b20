"""Refusing text that would be fitted as categories, and was hardly meant so."""

from collections.abc import Callable

import pandas as pd

from steadfit.core.errors import InputError
from steadfit.files import dates
from steadfit.files.cells.values import Values
from steadfit.files.source import Source

# These patterns only explain why a column is refused. They never decide how to read it.
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥\u20a0-\u20c0]|kr\.?|zł|Kč|Rs\.?)"
_DIGITS = r"\d[\d.,'\u2019\s]*|\d+,\d+[eE][-+]?\d+"
_AMOUNT = rf"[-+\u2212(]?\s*{_CURRENCY}?\s*[-+\u2212]?(?:{_DIGITS})(?:{_CURRENCY}|%)?\)?"
_WITH_UNIT = r"-?(?:\d[\d.,]* |\d+[.,]\d+)[^\d\s.,][^\d\s]{0,3}\d?|[A-Z]{3} -?\d[\d.,]*"
_TIME = r"\d{1,2}:\d\d.*"


def refuse_disguised_numbers(
    cells: Values, is_stray: pd.Series, *, is_numeric: bool = False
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


def refuse_case_slips(values: Values) -> None:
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
