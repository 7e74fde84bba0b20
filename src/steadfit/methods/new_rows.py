"""A model's predictions for a table in partitions."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.dask.partitions import Partitions
from steadfit.files.parts.tables import PartedTable
from steadfit.files.source import MOST_ROWS_NAMED, Source
from steadfit.methods.predictor import Predictor

Checked = tuple[list[int], list[tuple[int, str]]]


@dataclass(frozen=True)
class StreamedPredictor:
    predictor: Predictor
    interval: str | None
    level: float

    def lazy(self, table: PartedTable) -> Any:
        """A Dask data frame. Warnings are raised where and when its partitions are computed."""
        names = ["fit", "lower", "upper"] if self.interval else ["fit"]
        example = pd.DataFrame(index=table.index, columns=names, dtype=np.float64)
        return self._sources(table).lazy_frame(self._warned, example)

    def numbered(self, table: PartedTable) -> tuple[Partitions[pd.DataFrame], list[str]]:
        """Predictions under their data rows' numbers, and the warnings.

        A first pass counts the rows, and meets any error before something has been written.
        """
        sources = self._sources(table)
        lengths, notes = sources.summarize("Checking", self._checked, _plus) or ([], [])
        offsets = [0, *accumulate(lengths)]

        def predicted(source: Source, number: int) -> pd.DataFrame:
            frame, _ = self.predictor.predict_with_notes(source, self.interval, self.level)
            return frame.set_axis(frame.index + offsets[number])

        return sources.map(predicted), [f"In {sources.names[at]}: {note}" for at, note in notes]

    def _sources(self, table: PartedTable) -> Partitions[Source]:
        self.predictor.check(self.interval, self.level)
        return table.sources(
            [table.header.require(name) for name in self.predictor.encoding.inputs]
        )

    def _warned(self, source: Source, number: int) -> pd.DataFrame:
        return self.predictor.predict(source, self.interval, self.level)

    def _checked(self, source: Source, number: int) -> Checked:
        frame, notes = self.predictor.predict_with_notes(source, self.interval, self.level)
        return [len(frame)], [(number, note) for note in source.notes + notes]


def _plus(first: Checked, second: Checked) -> Checked:
    return first[0] + second[0], (first[1] + second[1])[:MOST_ROWS_NAMED]
