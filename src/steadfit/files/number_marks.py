"""A number's decimal mark and grouping of digits: reading by them, and finding a file's own."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from steadfit.files.source import Notation
from steadfit.files.wanted import Wanted

Marks = tuple[str, str | None]
"""The decimal mark, and the one that groups digits."""

POINT: Marks = (".", None)
COMMA: Marks = (",", None)
GROUPED: list[Marks] = [(".", ","), (",", "."), (".", " "), (",", " "), (".", "'"), (",", "'")]
_ONES = str.maketrans("023456789", "1" * 9)


def parsed_numbers(cells: pd.Series, notation: Notation) -> pd.Series:
    """NaN where the text is not a number."""
    if notation.thousands:
        # Pandas would drop the mark wherever it stands, and read 8.3 as 83.
        is_grouped = cells.str.fullmatch(f"[-+]?{_grouped(notation.decimal, notation.thousands)}")
        bare = cells.str.replace(_group_mark(notation.thousands), "", regex=True)
        cells = cells.mask(is_grouped, bare)
    if notation.decimal != ".":
        cells = cells.str.translate(str.maketrans({notation.decimal: ".", ".": notation.decimal}))
    return pd.to_numeric(cells, errors="coerce").astype(np.float64)


class Numerals:
    """The forms that the cells of each column take, such as 11,1 for 25,4."""

    def __init__(self) -> None:
        self._forms: dict[str, Counter[str]] = {}
        self._examples: dict[str, str] = {}

    def add(self, names: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        rows = list(rows)
        for place, name in enumerate(names):
            cells = [cell for row in rows if place < len(row) and (cell := row[place].strip())]
            # A leading zero is kept, since 0,125 cannot be a group of digits.
            forms = (cell[:2] + cell[2:].translate(_ONES) for cell in cells)
            self._forms.setdefault(name, Counter()).update(forms)
            if name not in self._examples and (dotted := [one for one in cells if "." in one]):
                self._examples[name] = dotted[0]

    def notation(self, stated: Notation, wanted: Wanted) -> Notation:
        """``stated``, with the marks that it leaves open and that the wanted columns need."""
        usual = (stated.decimal, stated.thousands)
        used, every = self._numeric(wanted), self._numeric(replace(wanted, takes_others=True))
        forms = sum(used.values(), Counter[str]())
        if all(_reads(usual, form) for form in forms):
            return stated
        all_forms = {form for column in every.values() for form in column}
        has_points = any(
            all(_reads(POINT, form) for form in column) and _proves(".", column)
            for column in used.values()
        )
        # A column that is not used counts only if no other contradicts it.
        has_commas = _proves(",", forms) or (
            _proves(",", all_forms) and not _proves(".", all_forms)
        )
        may_change = has_commas and not (stated.is_decimal_stated or has_points)
        decimals = [stated.decimal, *[","] * may_change]
        if stated.thousands is None:
            # 1,234 does not show that commas group digits. 1,234.5 and 1,234,567 do.
            telling = [one for one in all_forms if not (_reads(POINT, one) or _reads(COMMA, one))]
            shown = [marks for marks in GROUPED if any(_reads(marks, one) for one in telling)]
            options: list[Marks] = [(decimal, None) for decimal in decimals]
            options += [marks for marks in shown if marks[0] in decimals]
        else:
            options = [(one, stated.thousands) for one in decimals if one != stated.thousands]
        # Cells that the best marks cannot read are refused later, by their column and row.
        best = max(options, key=lambda marks: sum(n for f, n in forms.items() if _reads(marks, f)))
        return replace(stated, decimal=best[0], thousands=best[1])

    def doubtful_point(self, wanted: Wanted) -> tuple[str, str] | None:
        """A column and a cell such as 8.668, unless another number shows what the point means."""
        every = self._numeric(replace(wanted, takes_others=True))
        if any(_proves(".", column) for column in every.values()):
            return None
        dotted = (name for name, forms in self._numeric(wanted).items() if "." in "".join(forms))
        return next(((name, self._examples[name]) for name in dotted), None)

    def _numeric(self, wanted: Wanted) -> Mapping[str, Counter[str]]:
        """The forms of the numbers, in each used column in which they are not the odd ones out."""
        named, numeric = wanted.places(list(self._forms)), {}
        for name, forms in self._forms.items():
            if name not in wanted.as_text and (wanted.takes_others or name in named):
                numbers = Counter({form: n for form, n in forms.items() if _is_number(form)})
                if 2 * numbers.total() >= forms.total() or len(numbers) > len(forms) / 2:
                    numeric[name] = numbers
        return numeric


def _proves(decimal: str, forms: Iterable[str]) -> bool:
    """Whether some number can be read only with this decimal mark."""
    others = [marks for marks in (POINT, COMMA, *GROUPED) if marks[0] != decimal]
    return any(not any(_reads(marks, form) for marks in others) for form in forms)


def _is_number(form: str) -> bool:
    return any(_reads(marks, form) for marks in (POINT, COMMA, *GROUPED))


def _reads(marks: Marks, form: str) -> bool:
    return _pattern(*marks).fullmatch(form) is not None


@cache
def _pattern(decimal: str, thousands: str | None) -> re.Pattern[str]:
    point = re.escape(decimal)
    plain = rf"(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    if thousands is None:
        return re.compile(rf"[-+]?{plain}")
    return re.compile(rf"[-+]?(?:{plain}|{_grouped(decimal, thousands)})")


def _grouped(decimal: str, thousands: str) -> str:
    """Inner groups may have two digits, as in India."""
    mark = _group_mark(thousands)
    return rf"[1-9]\d{{0,2}}(?:{mark}\d\d\d?)*{mark}\d{{3}}(?:{re.escape(decimal)}\d*)?"


def _group_mark(thousands: str) -> str:
    """Spreadsheets use a no-break space."""
    return r"\s" if thousands == " " else re.escape(thousands)
