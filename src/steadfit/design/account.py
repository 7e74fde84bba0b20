"""The account of the rows and categories that a design leaves out or cannot judge."""

from dataclasses import dataclass

from steadfit.core.errors import InputError, listed
from steadfit.design.pieces import Plan
from steadfit.design.scan import Place, Scan, Tally
from steadfit.files.source import Source
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import Categories, Column


@dataclass(frozen=True)
class Account:
    header: Source
    plan: Plan
    scanned: Scan

    def incomplete(self) -> list[str]:
        tally, where = self.scanned.incomplete, listed(list(map(repr, self.scanned.gaps)))
        if tally.count == sum(self.scanned.lengths):
            raise InputError(f"No row is complete: each lacks a value in one of {where}.")
        return self._dropped(tally, f"missing values in {where}")

    def not_finite(self) -> list[str]:
        failing = [name for name in self.plan.transforms if name in self.scanned.failing]
        if not self.scanned.totals.n_rows:
            raise InputError(f"No row has a finite value of {' and '.join(failing)}.")
        return self._dropped(self.scanned.not_finite, f"no finite value of {listed(failing)}")

    def lone_levels(self, encoding: Encoding) -> list[str]:
        """A misspelt category is fitted exactly, so nothing else would draw the eye to it."""
        arguments = [one.argument for one in encoding.factors if isinstance(one, Categories)]
        lone = [
            f"{name}={level!r} ({self._rows([place], 1)})"
            for name in dict.fromkeys(one.name for one in arguments if isinstance(one, Column))
            if (levels := self.scanned.contents[name].levels)
            for level, place in levels.lone.items()
            if levels.kept[level] == 1
        ]
        note = f"A category with one row fits it exactly, right or wrong: {listed(lone)}."
        return [note] if lone else []

    def _dropped(self, tally: Tally, cause: str) -> list[str]:
        if not tally.count:
            return []
        n_rows, rows = sum(self.scanned.lengths), self._rows(list(tally.first), tally.count)
        return [f"Dropped {tally.count:,} of {n_rows:,} rows with {cause}: {rows}."]

    def _rows(self, places: list[Place], count: int) -> str:
        before = self.plan.rows_before
        labels = [label if before is None else label + before[at] for at, label in places]
        return self.header.named(labels, count)
