"""How text files were saved, as far as the options leave it open, and the line that says so."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from steadfit.core.errors import InputError, listed
from steadfit.files.number_marks import Numerals
from steadfit.files.source import Notation, tidy_name
from steadfit.files.text.headers import Header, find_header, has_text, rows_of
from steadfit.files.wanted import Wanted

# The marks in numbers are judged by this many cells, of all the files together.
TELLING_CELLS = 100_000
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_SPACED_DIGITS = re.compile(r"[ '\u00a0\u202f](?<=\d.)\d")


@dataclass(frozen=True)
class Dialect:
    """How one file is read. ``phrases`` has one for each choice that the user did not make."""

    header: Header
    notation: Notation
    phrases: tuple[str, ...] = ()
    doubt: str | None = None


class Sniffer:
    """Takes the start of each of a table's files. Those with one separator share their marks."""

    def __init__(
        self, wanted: Wanted, notation: Notation, separator: str | None, row: int | None
    ) -> None:
        self._wanted, self._notation = wanted, notation
        self._separator, self._row = separator, row
        self._files: list[tuple[Header, str]] = []
        self._numerals: dict[str, Numerals] = {}

    def add(self, start: str, usual: str, share: float = 1) -> None:
        """``usual`` is the separator that the file's name implies."""
        header = find_header(start, self._wanted, usual, self._separator, self._row)
        self._files.append((header, usual))
        numerals = self._numerals.setdefault(header.separator, Numerals())
        if header.separator == "," and '"' not in start and not _SPACED_DIGITS.search(start):
            return
        rows = filter(has_text, islice(rows_of(start, header.separator), header.row - 1, None))
        names = [tidy_name(cell) for cell in next(rows, [])]
        most = max(20, int(share * TELLING_CELLS / max(len(names), 1)))
        numerals.add(self._wanted.spelt(names), islice(rows, most))

    def dialects(self) -> list[Dialect]:
        marks = {separator: self._marks(separator) for separator in self._numerals}
        dialects = []
        for header, usual in self._files:
            notation, doubt = marks[header.separator]
            phrases = []
            if header.separator != (self._separator or usual):
                phrases.append(f"{separator_name(header.separator)} between cells")
            if header.row != (self._row or 1):
                phrases.append(f"the header on line {header.row}")
            phrases += found_marks(notation, self._notation)
            dialects.append(Dialect(header, notation, tuple(phrases), doubt))
        return dialects

    def _marks(self, separator: str) -> tuple[Notation, str | None]:
        """Between semicolons, 8.668 may well mean 8668."""
        numerals, stated = self._numerals[separator], self._notation
        notation = numerals.notation(stated, self._wanted)
        is_open = separator == ";" and notation == replace(stated, thousands=None)
        point = numerals.doubtful_point(self._wanted) if is_open else None
        if point is None or stated.is_decimal_stated:
            return notation, None
        name, cell = point
        remedy = "If the point groups thousands, use --decimal ',' --thousands '.'."
        if self._separator is None:
            raise InputError(
                f"Column {name!r} has numbers with two readings between semicolons, such as "
                f"{cell!r}. {remedy} If it is the decimal mark, use --decimal '.'."
            )
        return notation, f"Read {cell} in {name!r} as a decimal number. {remedy}"


def separator_name(separator: str) -> str:
    return _SEPARATOR_NAMES.get(separator, repr(separator))


def found_marks(notation: Notation, stated: Notation) -> list[str]:
    phrases = ["decimal commas"] * (notation.decimal != stated.decimal)
    if notation.thousands != stated.thousands:
        phrases.append(f"digits grouped by {notation.thousands!r}")
    return phrases


def respellings(spelling: Mapping[str, str]) -> list[str]:
    pairs = [f"{saved!r} as {name!r}" for saved, name in spelling.items()]
    return [f"the column{'s' * (len(pairs) > 1)} {listed(pairs)}"] if pairs else []


def how_read(by_file: Mapping[str, Sequence[str]]) -> list[str]:
    """One line for all the files with the same phrases. They come ``by_file``."""
    files: dict[str, list[str]] = {}
    for name, phrases in by_file.items():
        if phrases:
            files.setdefault(", ".join(phrases), []).append(name)
    return [f"Read {listed(names, most=3)} with {how}." for how, names in files.items()]
