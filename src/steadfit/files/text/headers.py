"""Finding a table's header and separator, from the names that it must hold.

``csv.Sniffer`` knows no names, and is misled by titles and by decimal commas.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from steadfit.files.source import tidy_name
from steadfit.files.wanted import Wanted

TRIED_SEPARATORS = (",", ";", "\t", "|", " ")
SEARCHED_ROWS = 10_000
# A row is judged as a header by this many rows below it.
TELLING_ROWS = 50
_DECLARATION = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t]* *[\r\n]', re.IGNORECASE | re.ASCII)
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*")

Row = Sequence[str]


class Merit(NamedTuple):
    """What tells a header from a title or a comment that has the same words, weightiest first."""

    n_names: int = 0
    names_numbers: bool = False
    spans_rows: bool = False
    is_no_comment: bool = False
    heads_numbers: bool = False


@dataclass(frozen=True)
class Header:
    """``row`` counts from 1. It is 1 too for a header below nothing but empty lines."""

    separator: str
    row: int
    merit: Merit


def rows_of(text: str, separator: str) -> Iterator[Row]:
    """As pandas splits and counts them, until one cannot be split."""
    with suppress(csv.Error, ValueError):
        lines = io.StringIO(text, newline="")
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)


def has_text(row: Row) -> bool:
    return any(map(str.strip, row))


def find_header(
    start: str, wanted: Wanted, usual: str, separator: str | None = None, row: int | None = None
) -> Header:
    """The best in the ``start`` of a file. A ``separator`` or a ``row`` that is given is kept.

    If none has a wanted name, it is the first that looks like a header, for the message to quote.
    """
    declared = _DECLARATION.match(start)
    separator = separator or (declared[1] if declared and declared[1].isascii() else None)
    best = default = Header(separator or usual, row or 1 + bool(declared), Merit())
    if not wanted.columns:
        return default
    for mark in [separator] if separator else dict.fromkeys([usual, *TRIED_SEPARATORS]):
        lines = enumerate(islice(rows_of(start, mark), SEARCHED_ROWS), start=1)
        lines_below = ((at, cells) for at, cells in lines if at >= default.row)
        rows = ((at, cells) for at, cells in lines_below if len(cells) > 1 or has_text(cells))
        head = list(islice(rows, TELLING_ROWS + 1))
        for searched in (1,) if row else (1, SEARCHED_ROWS):  # Most headers are at the top.
            head += rows if searched > 1 else ()
            for place, merit in _merits([cells for _, cells in head], searched, wanted, mark):
                candidate = Header(mark, head[place][0] if place else default.row, merit)
                is_shown = mark == default.separator or len(head[place][1]) > 1
                if is_shown and (merit, -candidate.row) > (best.merit, -best.row):
                    best = candidate
            if best.merit.n_names == len(wanted.columns) and all(best.merit):
                return best
    return best


def _merits(
    rows: Sequence[Row], searched: int, wanted: Wanted, separator: str
) -> Iterator[tuple[int, Merit]]:
    """Of each of the first ``searched`` rows that could be the header."""
    names = {name.casefold() for names in wanted.columns for name in names}

    def has_name(row: Row) -> bool:
        return any(tidy_name(cell).casefold() in names for cell in row)

    has_stand_in, n_judged = False, 0
    for place, row in enumerate(rows[:searched]):
        is_named = has_name(row)
        if not is_named and (has_stand_in or place > TELLING_ROWS or _has_number(row)):
            continue
        if (n_judged := n_judged + is_named) > TELLING_ROWS:  # A value, and not a name.
            return
        below = list(filter(has_text, rows[place + 1 : place + 1 + 2 * TELLING_ROWS]))
        spans = 2 * sum(_spans(row, other) for other in below) > len(below)
        if separator == " " and not (below and all(len(one) == len(row) > 1 for one in below)):
            continue  # Any sentence can be split at its spaces.
        if not is_named:
            if has_stand_in := spans and len(row) > 1:
                yield place, Merit(spans_rows=True)
            continue
        places = wanted.places([tidy_name(cell) for cell in row]).values()
        if place and _is_data(row, rows[place - 1], below, list(places)):
            continue
        ends = (at for at, other in enumerate(below) if has_name(other) and not _has_number(other))
        own = below[: next(ends, None)]
        merit = Merit(
            len(places),
            any(_has_number([other[at] for at in places if at < len(other)]) for other in own),
            spans,
            not row[0].startswith("#"),
            any(map(_has_number, below)),
        )
        yield place, merit


def _has_number(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _filled(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell.strip()]


def _spans(header: Row, row: Row) -> bool:
    """A spreadsheet pads a title to the table's width, but only with empty cells."""
    names, cells = _filled(header), _filled(row)
    return 2 * len(names) > len(cells) and cells[-1] < len(header) and names[-1] < len(row)


def _is_data(row: Row, above: Row, below: Sequence[Row], places: Sequence[int]) -> bool:
    """A cell in the middle of a table may happen to equal a name, such as 3 or "sold"."""
    if _has_number(row) and _spans(above, row):
        return True
    recurs = (sum(other[at : at + 1] == row[at : at + 1] for other in below) > 1 for at in places)
    return all(recurs)
