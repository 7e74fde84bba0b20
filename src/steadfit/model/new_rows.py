"""A step that gives a result for each new row, on a table in memory or in partitions."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pandas as pd

from steadfit.core.errors import SteadfitWarning
from steadfit.core.partitions import OnePartition, Partitions
from steadfit.files.parts.tables import Table
from steadfit.files.source import MOST_ROWS_NAMED, Source

Checked = tuple[list[int], list[tuple[int, str]]]


@dataclass(frozen=True)
class NewRows:
    """The ``step`` reads some ``columns``, and gives its frame and warnings."""

    table: Table
    columns: Collection[str]
    step: Callable[[Source], tuple[pd.DataFrame, list[str]]]

    def as_frame(self) -> Any:
        """Dask's is lazy, and warns where and when its partitions are computed."""
        step, sources = self.step, self.table.sources(self.columns)
        is_held = sources.is_held

        def warned(source: Source, number: int) -> pd.DataFrame:
            frame, notes = step(source)
            for note in source.notes + notes:
                warnings.warn(note, SteadfitWarning, stacklevel=5)
            return frame if is_held else with_strings(frame)

        return sources.as_frame(warned, lambda: with_strings(step(self.table.header)[0]))

    def numbered(self) -> tuple[Partitions[pd.DataFrame], list[str]]:
        """The frames under their data rows' numbers in a file, and the warnings.

        A first pass counts the rows of parts, and meets any error before something is written.
        """
        step, sources = self.step, self.table.sources(self.columns)
        if isinstance(sources, OnePartition):
            frame, own = step(sources.part)
            return OnePartition(frame), own + sources.part.notes

        def checked(source: Source, number: int) -> Checked:
            frame, notes = step(source)
            return [len(frame)], [(number, note) for note in source.notes + notes]

        lengths, notes = sources.summarize("Checking", checked, _plus) or ([], [])
        before = [0, *accumulate(lengths)]

        def renumbered(source: Source, number: int) -> pd.DataFrame:
            frame = with_strings(step(source)[0])
            return frame.set_axis(frame.index + before[number])

        located = [sources.located(note, number) for number, note in notes]
        return sources.map(renumbered), self.table.header.notes + located


def with_strings(frame: pd.DataFrame) -> pd.DataFrame:
    """A column with no value in this part must have the type that it has in the others."""
    return frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "object"], "string"))


def _plus(first: Checked, second: Checked) -> Checked:
    return first[0] + second[0], (first[1] + second[1])[:MOST_ROWS_NAMED]
