"""Reading a CSV file as the options describe it, and explaining a read that fails."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.core.errors import InputError, listed

MISSING = ("", "NA", "N/A", "NaN", "NULL", "#N/A", "<NA>")
"""Spellings of a missing value, in any letter case."""

COMMON_SEPARATORS = (",", ";", "\t", "|", " ")
# How far down an explanation looks for the header.
HEADER_SEARCH_LINES = 20


@dataclass(frozen=True)
class CsvFormat:
    """How a file is written. ``header_row`` is the 1-based line that holds the column names."""

    separator: str = ","
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    header_row: int = 1
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("separator", "decimal", "thousands"):
            mark = getattr(self, name)
            if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '\r\n"'):
                raise InputError(f"--{name} must be one plain character, got {mark!r}.")
        if self.decimal == self.thousands:
            raise InputError("--decimal and --thousands must be different characters.")

    def missing_marks(self, categorical: bool) -> list[str]:
        """In a column that the user calls categorical, NA may be North America."""
        return [*(MISSING[:1] if categorical else MISSING), *self.missing]


def read_csv(
    path: Path, csv_format: CsvFormat, *, required: Sequence[str], as_text: Collection[str] = ()
) -> pd.DataFrame:
    """The file's table, indexed by 1-based data row. Empty rows are not data rows.

    A column with no name in the header gets a name that `is_unnamed` recognises.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        names = _header(content, csv_format)
        if absent := [name for name in required if name not in names]:
            raise InputError(_explain_absent(absent[0], names, content, csv_format))
        if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"The header names more than one column {listed(repeated)}.")
        return _body(content, csv_format, names, as_text)
    except UnicodeError:
        raise InputError(
            f"{path} is not {csv_format.encoding} text. If it is a CSV file, name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"--encoding {csv_format.encoding!r} is not a known encoding.") from None
    except pd.errors.EmptyDataError:
        raise InputError(
            f"{path} has no header on line {csv_format.header_row} or after."
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(_explain_ragged(str(error), path)) from None


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"\(column \d+\)", name) is not None


def _parse(content: bytes, csv_format: CsvFormat, **options: Any) -> pd.DataFrame:
    with warnings.catch_warnings():
        # Pandas only warns when it cuts off cells that have no column.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            io.BytesIO(content),
            sep=csv_format.separator,
            decimal=csv_format.decimal,
            encoding=csv_format.encoding,
            skiprows=csv_format.header_row - 1,
            skipinitialspace=True,
            keep_default_na=False,
            index_col=False,
            low_memory=False,
            **options,
        )


def _header(content: bytes, csv_format: CsvFormat) -> list[str]:
    cells = _parse(content, csv_format, header=None, nrows=1, dtype=str).iloc[0]
    return [cell.strip() or f"(column {place})" for place, cell in enumerate(cells, start=1)]


def _body(
    content: bytes, csv_format: CsvFormat, names: list[str], as_text: Collection[str]
) -> pd.DataFrame:
    table = _parse(
        content,
        csv_format,
        header=0,
        names=names,
        dtype=dict.fromkeys(as_text, str),
        na_values={name: csv_format.missing_marks(name in as_text) for name in names},
    )
    if table.isna().all(axis=1).any():  # Only the text can tell an empty row from a row of NAs.
        text = _parse(content, csv_format, header=0, names=names, dtype=str)
        table = table[(text.fillna("") != "").any(axis=1)]
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _explain_absent(wanted: str, names: list[str], content: bytes, csv_format: CsvFormat) -> str:
    problem = f"There is no column {wanted!r}."
    if (found := _format_with_column(wanted, content, csv_format)) is not None:
        causes, options = [], []
        if found.separator != csv_format.separator:
            mark = "tab" if found.separator == "\t" else repr(found.separator)
            causes.append(f"the cells are separated by {mark}")
            options.append(f"--separator {mark}")
        if found.header_row != csv_format.header_row:
            causes.append(f"the header is on line {found.header_row}")
            options.append(f"--header-row {found.header_row}")
        return f"{problem} It looks as if {' and '.join(causes)}: use {' '.join(options)}."
    by_folded = {name.casefold(): name for name in names}
    if nearest := get_close_matches(wanted.casefold(), by_folded, n=1, cutoff=0.5):
        return f"{problem} Did you mean {by_folded[nearest[0]]!r}?"
    return f"{problem} The header has {listed([repr(name) for name in names], most=20)}."


def _format_with_column(wanted: str, content: bytes, csv_format: CsvFormat) -> CsvFormat | None:
    """The separator and header line under which the start of the file has the column."""
    lines = content[: 2**20].decode(csv_format.encoding, "replace").lstrip("\ufeff").splitlines()
    lines = lines[:HEADER_SEARCH_LINES]
    for separator in (csv_format.separator, *COMMON_SEPARATORS):
        for number, line in enumerate(lines, start=1):
            cells = [cell.strip().strip('"') for cell in line.split(separator)]
            # A title or a column's name may contain the word; a header is as wide as its rows.
            is_wide = any(len(row.split(separator)) == len(cells) > 1 for row in lines[number:])
            found = replace(csv_format, separator=separator, header_row=number)
            if wanted in cells and is_wide and found != csv_format:
                return found
    return None


def _explain_ragged(error: str, path: Path) -> str:
    if counts := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", error):
        cause = f"line {counts[2]} has {counts[3]} cells, and the header has {counts[1]}"
    elif "Length of header" in error:
        cause = "data row 1 has more cells than the header has names"
    else:
        return f"Cannot read {path} as CSV: {error.strip()}. Look for an unclosed quote."
    return (
        f"Cannot read {path}: {cause}. Put quotes around cells that contain the separator, "
        "and check --separator and --header-row."
    )
