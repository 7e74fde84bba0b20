"""The columns that the user has named, by which a file's header is recognised."""

import keyword
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from steadfit.files.source import tidy_name

_WORD = re.compile(
    r"""`(?P<quoted>[^`]*)`|\bQ\(\s*(["'])(?P<called>.*?)\2\s*\)|"[^"]*"|'[^']*'"""
    r"|(?<![\w.])(?P<bare>[^\W\d][\w.]*)(?P<use>\s*(?:\(|=(?!=)))?"
    r"|(?<![\w.)\]`])(?P<dot>\.)(?![\w.])"
)
_MODULES = ("np", "contr")


@dataclass(frozen=True)
class Wanted:
    """Each of the ``columns`` is a few names, best first: ``a.b`` may be the column ``a``.

    Those in ``as_text`` are not read as numbers. ``takes_others`` if unnamed columns are used too.
    """

    columns: tuple[tuple[str, ...], ...] = ()
    as_text: Collection[str] = ()
    takes_others: bool = True

    @classmethod
    def of(
        cls,
        names: Iterable[str | None],
        as_text: Iterable[str | None] = (),
        *,
        formula: str = "",
        takes_others: bool = False,
    ) -> "Wanted":
        """Only a header tells a formula's columns from its other words, so these are candidates."""
        text = [tidy_name(name) for name in as_text if name]
        columns: list[tuple[str, ...]] = [(tidy_name(name),) for name in (*names, *text) if name]
        for word in _WORD.finditer(tidy_name(formula)):
            takes_others |= bool(word["dot"])
            if quoted := word["quoted"] or word["called"]:
                columns.append((tidy_name(quoted),))
            elif word["bare"] and not keyword.iskeyword(word["bare"]):
                parts = word["bare"].split(".")[: -1 if word["use"] else None]
                if parts and parts[0] not in _MODULES:
                    columns.append(tuple(".".join(parts[:n]) for n in range(len(parts), 0, -1)))
        return cls(tuple(dict.fromkeys(columns)), text, takes_others)

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """Where each name is. Letter case is ignored if that leaves one cell for it."""
        exact = {cell: place for place, cell in enumerate(header)}
        places, others = {}, []
        for names in self.columns:
            if (name := next((one for one in names if one in exact), None)) is None:
                others.append(names)
            else:
                places[name] = exact[name]
        counts = Counter(cell.casefold() for cell in header)
        free = {cell.casefold(): at for cell, at in exact.items() if cell not in places}
        for names in others:
            for name in names:
                if counts[name.casefold()] == 1 and name.casefold() in free:
                    places[name] = free.pop(name.casefold())
                    break
        return places

    def spelt(self, header: Sequence[str]) -> list[str]:
        spelling = self.spelling(header)
        return [spelling.get(cell, cell) for cell in header]

    def spelling(self, header: Sequence[str]) -> dict[str, str]:
        """The user's name for each cell of the ``header`` that is in another letter case."""
        return {header[at]: name for name, at in self.places(header).items() if header[at] != name}
