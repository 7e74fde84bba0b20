"""Saying why a text file was not read as its author meant. Nothing here decides how it is read."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from steadfit.tables.columns import TELLING_VALUES
from steadfit.tables.source import tidy_name

COMMON_SEPARATORS = (",", ";", "\t", "|", " ")
HEADER_SEARCH_LINES = 20
_SIGNATURES = {
    b"PK\x03\x04": "a workbook or a zip archive. If it is a workbook, use --format xlsx",
    b"PAR1": "a Parquet file: use --format parquet",
    b"\xd0\xcf\x11\xe0": "an old Excel file. Save it as xlsx or CSV",
    b"\x1f\x8b": "a gzip archive. Unpack it, or pipe it in: gunzip -c FILE | steadfit fit -",
}


def explain_undecodable(name: str, start: bytes, encoding: str) -> str:
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return f"{name} is not text. It looks like {kind}."
    return (
        f"{name} is not {encoding} text. If it is a CSV file, name its encoding, "
        "such as --encoding cp1252 or --encoding utf-16."
    )


def explain_ragged(name: str, error: str) -> str:
    if counts := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", error):
        cause = f"line {counts[2]} has {counts[3]} cells, and the header has {counts[1]}"
    elif "Length of header" in error:
        cause = "data row 1 has more cells than the header has names"
    else:
        return f"Cannot read {name} as CSV: {error.strip()}. Look for an unclosed quote."
    return (
        f"Cannot read {name}: {cause}. Put quotes around cells that contain the separator, "
        "and check --separator and --header-row."
    )


def explain_layout(start: str, wanted: str, separator: str, header_row: int) -> str | None:
    """The other options under which the ``start`` of a file has the ``wanted`` column, if any."""
    if "\0".join(wanted) in start and "\0" in start:
        return "It looks like UTF-16 text: use --encoding utf-16-le or utf-16-be."
    for mark, number in _headers_with(wanted, start, separator):
        causes, options = [], []
        if mark != separator:
            shown = "tab" if mark == "\t" else repr(mark)
            causes.append(f"the cells are separated by {shown}")
            options.append(f"--separator {shown}")
        if number != header_row:
            causes.append(f"the header is on line {number}")
            options.append(f"--header-row {number}")
        if causes:
            return f"It looks as if {' and '.join(causes)}: use {' '.join(options)}."
    return None


def doubts(table: pd.DataFrame, separator: str, decimal: str) -> list[str]:
    """Warnings about a ``table`` that was read without an error. Its index is the data row."""
    found = [_swallowed_rows(table, separator)]
    if (separator, decimal) == (";", "."):
        found.append(_grouping_points(table.iloc[:TELLING_VALUES].select_dtypes("float")))
    return [note for note in found if note is not None]


def _headers_with(wanted: str, start: str, separator: str) -> Iterator[tuple[str, int]]:
    lines = start.lstrip("\ufeff").splitlines()[:HEADER_SEARCH_LINES]
    for mark in (separator, *COMMON_SEPARATORS):
        for number, line in enumerate(lines, start=1):
            cells = [tidy_name(cell).strip('"') for cell in line.split(mark)]
            # A title or a name may contain the word; a header is as wide as its rows.
            is_wide = any(len(row.split(mark)) == len(cells) > 1 for row in lines[number:])
            if wanted in cells and is_wide:
                yield mark, number


def _swallowed_rows(table: pd.DataFrame, separator: str) -> str | None:
    """Two stray quotes make one cell of all the rows between them, in a valid file."""
    mark = re.escape(separator)
    whole_row = rf"\n(?:[^\n{mark}]*{mark}){{{len(table.columns) - 1}}}"
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        text = column.dropna().astype(str)
        text = text[text.str.contains("\n", regex=False)]
        if rows := [row for row, cell in text.items() if re.search(whole_row, cell)]:
            return (
                f"The cell of {name!r} in data row {rows[0]} spans lines that look like rows. "
                "If a stray quote opens it, those rows were lost."
            )
    return None


def _grouping_points(numbers: pd.DataFrame) -> str | None:
    """Between semicolons, 8.668 may well mean 8668, unless another fraction is like 0.5."""
    values = numbers.to_numpy(np.float64)
    size = np.abs(values[np.isfinite(values) & (values != values.round())].clip(-1e4, 1e4))
    could_be_grouped = (size == size.round(3)) & (size > 1) & (size < 1000)
    if not could_be_grouped.all() or (size == size.round(2)).all():
        return None
    row, place = np.argwhere(np.abs(values) == size[size != size.round(2)][0])[0]
    return (
        f"Read {values[row, place]} in {numbers.columns[place]!r}, data row {numbers.index[row]}, "
        "as a decimal number. If the point groups thousands, use --decimal ',' --thousands '.'."
    )
