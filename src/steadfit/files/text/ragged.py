"""Rows with more or fewer cells than the header. Pandas pads the short ones without a word."""

import csv
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, NamedTuple


class Shape(NamedTuple):
    """A row's ``width`` in cells. ``filled`` leaves out the empty ones at its end."""

    line: int
    width: int
    filled: int


def skip(lines: Iterator[str], separator: str, n_rows: int) -> None:
    """Pandas' own ``skiprows`` loses count at an empty line that ends in a carriage return."""
    deque(islice(_shapes(lines, separator), n_rows), maxlen=0)


def shapes(lines: Iterator[str], separator: str, n_skipped: int) -> Iterator[Shape]:
    """Of each row below the header, which is the first of the ``lines`` that is not empty."""
    rows = _shapes(lines, separator, n_skipped + 1)
    return islice((row for row in rows if row.width > 1 or row.filled), 1, None)


def count_separators(text: IO[str], separator: str) -> int | None:
    """Far quicker than `shapes`. None if a quote or a run of spaces could upset the count."""
    count = 0
    while chunk := text.read(2**20):
        if '"' in chunk or separator == " ":
            return None
        count += chunk.count(separator)
    return count


def _shapes(lines: Iterator[str], separator: str, first: int = 1) -> Iterator[Shape]:
    for number, line in enumerate(lines, start=first):
        if '"' in line or separator == " ":  # Counting is much quicker than splitting.
            try:
                rest = chain([line], lines)
                cells = next(csv.reader(rest, delimiter=separator, skipinitialspace=True))
            except csv.Error:  # A cell is longer than it allows, so no later row can be placed.
                return
            filled = max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)
            yield Shape(number, len(cells), filled)
        else:
            text = line.rstrip(f"{separator} \t\r\n")
            yield Shape(number, line.count(separator) + 1, text.count(separator) + bool(text))


@dataclass(frozen=True)
class Widths:
    """How the data rows compare with a header.

    ``spilling`` is a row whose cells do not fit. ``short`` are the positions of those that may
    have lost one.
    """

    has_wider_rows: bool
    spilling: Shape | None
    short: list[int]

    @classmethod
    def of(cls, rows: Iterator[Shape], n_names: int, n_columns: int) -> "Widths":
        """Of the header's ``n_columns``, none after the first ``n_names`` has a name."""
        widths, unfilled, first_of_width = Counter[int](), [], dict[int, Shape]()
        position, has_wider_rows = -1, False
        for row in rows:
            if row.filled > n_columns:
                return cls(True, row, [])
            has_wider_rows |= row.width > n_columns
            if not row.filled:
                continue
            position += 1
            widths[row.width] += 1
            first_of_width.setdefault(row.width, row)
            if row.filled < n_names:
                unfilled.append((position, row.width))
        # It is more than the header's if the rows end in a separator.
        usual = max([n_names, *(width for width, _ in widths.most_common(1))])
        # Where last cells may be empty, one more of them may come of a separator within a cell.
        wider = (row for width, row in first_of_width.items() if width > max(usual, n_columns))
        spilling = next(wider, None) if unfilled else None
        return cls(has_wider_rows, spilling, [at for at, width in unfilled if width < usual])
