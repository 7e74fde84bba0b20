"""Choosing a workbook's sheet. Its cells have no common type, so it is read as CSV text."""

from dataclasses import dataclass
from typing import IO, Any

import pandas as pd

from steadfit.core.errors import InputError, listed
from steadfit.files.number_marks import Numerals
from steadfit.files.source import Notation, tidy_name
from steadfit.files.text.headers import Header, find_header
from steadfit.files.text.sniffing import Dialect, found_marks
from steadfit.files.wanted import Wanted

ERROR = "#N/A"
"""Stands for any error cell. An empty cell would not do, since a row of them is no data row."""
# A sheet is judged by this many rows.
TELLING_ROWS = 1000


@dataclass(frozen=True)
class Sheet:
    name: str
    text: str
    dialect: Dialect
    notes: list[str]


class Workbook:
    def __init__(self, stream: IO[bytes], notation: Notation) -> None:
        self._file, self._notation = pd.ExcelFile(stream, engine="openpyxl"), notation
        self._names = [str(name) for name in self._file.sheet_names]

    def choose(self, stated: str | None, wanted: Wanted, header_row: int | None) -> Sheet:
        """The ``stated`` sheet, or else the one whose header has the ``wanted`` columns."""
        first, *others = self._names
        name = self._holding(wanted, header_row) if stated is None else self._named(stated)
        cells = self._cells(name)
        header = _header(cells, wanted, header_row)
        notation = self._marks(cells.iloc[header.row - 1 :], wanted)
        phrases = [f"the table on sheet {name!r}"] * (stated is None and name != first)
        phrases += [f"the header on row {header.row}"] * (header.row != (header_row or 1))
        phrases += found_marks(notation, self._notation)
        dialect = Dialect(header, notation, tuple(phrases))
        note = f"Read the first sheet, {first!r}. --sheet chooses from {_quoted(others)}."
        is_one_of_several = stated is None and name == first and bool(others)
        return Sheet(name, _text(cells, notation.decimal), dialect, [note] * is_one_of_several)

    def _holding(self, wanted: Wanted, header_row: int | None) -> str:
        if len(self._names) == 1:
            return self._names[0]
        merits: dict[str, tuple[int, bool, bool]] = {}
        for name in self._names:
            cells = self._cells(name, TELLING_ROWS + (header_row or 0))
            merit = _header(cells, wanted, header_row).merit
            if not merits and merit.n_names == len(wanted.columns) and merit.names_numbers:
                return name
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

    def _cells(self, name: str, n_rows: int | None = None) -> pd.DataFrame:
        return pd.read_excel(
            self._file, name, header=None, nrows=n_rows, dtype=object, keep_default_na=False
        )

    def _marks(self, table: pd.DataFrame, wanted: Wanted) -> Notation:
        """Only the numbers that are stored as text have marks."""
        if table.empty:
            return self._notation
        names, *rows = table.iloc[:TELLING_ROWS].to_numpy().tolist()
        texts = ([cell if isinstance(cell, str) else "" for cell in row] for row in rows)
        numerals = Numerals()
        numerals.add(wanted.spelt([tidy_name(name) for name in names]), texts)
        return numerals.notation(self._notation, wanted)


def _header(cells: pd.DataFrame, wanted: Wanted, row: int | None) -> Header:
    start = _text(cells.iloc[: TELLING_ROWS + (row or 0)], ".")
    return find_header(start, wanted, ",", ",", row)


def _text(cells: pd.DataFrame, decimal: str) -> str:
    def written(cell: Any) -> Any:
        return str(cell).replace(".", decimal) if isinstance(cell, float) else cell

    return cells.map(written, na_action="ignore").to_csv(header=False, index=False, na_rep=ERROR)


def _quoted(names: list[str]) -> str:
    return listed([repr(name) for name in names])
