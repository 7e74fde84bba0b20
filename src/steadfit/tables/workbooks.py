"""Choosing a workbook's sheet. Its cells have no common type, so it is read as CSV text."""

from dataclasses import dataclass
from typing import IO, Any

import pandas as pd

from steadfit.core.errors import InputError, listed
from steadfit.tables.headers import Header, find_header
from steadfit.tables.wanted import Wanted

ERROR = "#N/A"
"""Stands for any error cell. An empty cell would not do, since a row of them is no data row."""
# Sheets are compared by this many rows of each.
COMPARED_ROWS = 1000


@dataclass(frozen=True)
class Sheet:
    """``found`` has a phrase for each choice that the user did not make."""

    name: str
    text: str
    header: Header
    found: list[str]
    notes: list[str]


class Workbook:
    def __init__(self, stream: IO[bytes], decimal: str) -> None:
        self._file, self._decimal = pd.ExcelFile(stream, engine="openpyxl"), decimal
        self._names = [str(name) for name in self._file.sheet_names]

    def choose(self, stated: str | None, wanted: Wanted, header_row: int | None) -> Sheet:
        """The ``stated`` sheet, or else the one whose header has the ``wanted`` columns."""
        first, *others = self._names
        name = self._holding(wanted, header_row) if stated is None else self._named(stated)
        text = self._text(name)
        header = find_header(text, wanted, ",", ",", header_row)
        found = [f"the table on sheet {name!r}"] * (stated is None and name != first)
        found += [f"the header on row {header.row}"] * (header.row != (header_row or 1))
        note = f"Read the first sheet, {first!r}. --sheet chooses from {_quoted(others)}."
        is_one_of_several = stated is None and name == first and bool(others)
        return Sheet(name, text, header, found, [note] * is_one_of_several)

    def _holding(self, wanted: Wanted, header_row: int | None) -> str:
        if len(self._names) == 1:
            return self._names[0]
        merits = {}
        for name in self._names:
            start = self._text(name, COMPARED_ROWS + (header_row or 0))
            merit = find_header(start, wanted, ",", ",", header_row).merit
            merits[name] = merit.n_names, merit.names_numbers, merit.heads_numbers
        best = [name for name, merit in merits.items() if merit == max(merits.values())]
        if len(best) > 1 and best[0] != self._names[0]:
            raise InputError(
                f"The named columns are on more than one sheet: {_quoted(best)}. Choose with "
                f"--sheet, such as --sheet {best[0]!r}."
            )
        return best[0]

    def _named(self, stated: str) -> str:
        by_number = {str(number): name for number, name in enumerate(self._names, start=1)}
        if stated in self._names:
            return stated
        if stated in by_number:
            return by_number[stated]
        raise InputError(f"There is no sheet {stated!r}. The workbook has {_quoted(self._names)}.")

    def _text(self, name: str, n_rows: int | None = None) -> str:
        def written(cell: Any) -> Any:
            return str(cell).replace(".", self._decimal) if isinstance(cell, float) else cell

        cells = pd.read_excel(
            self._file, name, header=None, nrows=n_rows, dtype=object, keep_default_na=False
        )
        return cells.map(written, na_action="ignore").to_csv(
            header=False, index=False, na_rep=ERROR
        )


def _quoted(names: list[str]) -> str:
    return listed([repr(name) for name in names])
