"""Saying why a text file was not read as its author meant. Nothing here decides how it is read."""

import re

import pandas as pd

from steadfit.files.text.headers import Header, find_header
from steadfit.files.text.ragged import Shape
from steadfit.files.text.sniffing import separator_name
from steadfit.files.wanted import Wanted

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


def explain_spilling(name: str, row: Shape, n_columns: int) -> str:
    return (
        f"Cannot read {name}: line {row.line} has {row.width} cells, which is more cells than the "
        f"header's {n_columns}. Put quotes around cells that contain the separator, and check "
        "--separator and --header-row."
    )


def explain_layout(start: str, wanted: str, used: Header) -> str | None:
    """The other options under which the ``start`` of a file has the ``wanted`` column, if any."""
    if "\0".join(wanted) in start and "\0" in start:
        return "It looks like UTF-16 text: use --encoding utf-16-le or utf-16-be."
    better = find_header(start, Wanted.of([wanted]), used.separator)
    causes, options = [], []
    if better.separator != used.separator:
        causes.append(f"the cells are separated by {separator_name(better.separator)}")
        options.append("--separator " + repr(better.separator).replace(r"'\t'", "tab"))
    if better.row != used.row:
        causes.append(f"the header is on line {better.row}")
        options.append(f"--header-row {better.row}")
    if not (causes and better.merit.n_names and better.merit.spans_rows):
        return None
    return f"It looks as if {' and '.join(causes)}: use {' '.join(options)}."


def swallowed_rows(table: pd.DataFrame, separator: str) -> str | None:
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
