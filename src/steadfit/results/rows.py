"""Each fitted row's verdict: how far off it is, how unusual its features are, what is wrong."""

import operator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.blocks import block_rows
from steadfit.core.partitions import Partitions
from steadfit.design.batches import Batch, Encoded
from steadfit.design.matrix import Design
from steadfit.formula.expressions import Column, vector
from steadfit.methods.fitted import Fit, Judge
from steadfit.model.checking import Checker, framed
from steadfit.model.inspection import KINDS, Inspector, quantiles_of
from steadfit.model.new_rows import with_strings
from steadfit.model.suggestions import suggestions, wrong_columns
from steadfit.robust.sample import SAMPLE_ROWS

# Of a table in parts, no more rows than this are brought here to be listed.
MOST_LISTED = 1_000_000


@dataclass(frozen=True)
class _Examiner:
    """All that a worker needs for the verdict on its rows. ``sample`` holds clean cells."""

    judge: Judge
    inspector: Inspector
    response_column: str
    sample: pd.DataFrame | None

    def frame(self, batch: Batch) -> pd.DataFrame:
        cells, verdicts = batch.cells, self.judge.verdicts(batch)
        table, is_outlier, n_rows = cells.table, verdicts.is_outlier, len(batch.y)
        suspect, suggested = np.full(n_rows, None, dtype=object), {}
        suspect[is_outlier] = self.inspector.suspects(
            table if is_outlier.all() else table[is_outlier],
            batch.y[is_outlier],
            self.response_column,
        )[0]
        if verdicts.mending is not None and self.sample is not None:
            (wrong, mended, precision), encoding = (
                verdicts.mending,
                self.inspector.predictor.encoding,
            )
            marks = pd.DataFrame(wrong_columns(encoding, wrong), range(n_rows), dtype=bool)
            for row in np.flatnonzero(marks.any(axis=1)):
                suspect[row] = ", ".join(marks.columns[marks.to_numpy()[row]])
            table = table.copy()
            for name, values in suggestions(encoding, self.sample, wrong, mended).items():
                is_kept = np.isnan(values) | (precision == 0)
                table[name] = np.where(is_kept, vector(Column(name), table), values)
                is_date = cells.table[name].dtype.kind == "M"
                suggested[f"suggested_{name}"] = (
                    pd.to_datetime(values, unit="D") if is_date else values
                )
        leverage, kinds = self.inspector.kinds(table, is_outlier)
        columns = {
            "observed": batch.y,
            "fitted": verdicts.fitted,
            "residual": batch.y - verdicts.fitted,
            "std_residual": verdicts.std_residual,
            "weight": verdicts.weight,
            "leverage": leverage,
            "kind": pd.Categorical.from_codes(kinds, pd.Index(KINDS)),
            "outlier": is_outlier,
            "suspect": suspect,
        }
        return framed(
            {**columns, **verdicts.columns, **suggested}, cells.labels, cells.names, cells.kept
        )

    def of_part(self, example: pd.DataFrame | None, part: Encoded, number: int) -> pd.DataFrame:
        """A part of several has the types of the ``example``, even in a column with no value."""
        step = max(block_rows(len(self.inspector.predictor.encoding.features) + 1), SAMPLE_ROWS)
        frames = [self.frame(rows) for batch in part.batches for rows in batch.cut(step)]
        if example is None:
            return pd.concat(frames)
        return with_strings(pd.concat(frames)) if frames else example


@dataclass(frozen=True)
class RowDiagnostics:
    """Nothing is worked out before it is asked for. For a table in parts, most of it is lazy."""

    fit: Fit

    @property
    def design(self) -> Design:
        return self.fit.design

    @cached_property
    def inspector(self) -> Inspector:
        (rows, weight), fit = self.design.sample, self.fit
        is_outlier = fit.judge.misfit(rows) > 0
        return Inspector.learn(fit.predictor, fit.scale, rows.cells.table, weight, is_outlier)

    @property
    def checker(self) -> Checker:
        response, table = self.design.response, self.design.sample[0].cells.table
        is_transform = not (
            isinstance(response.expression, Column) or response.classes or response.trials
        )
        is_invertible = is_transform and list(response.inputs.values()) == ["number"]
        quantiles = quantiles_of(response.column, table) if is_invertible else None
        label = self.design.encoder.plan.names
        return Checker(response, self.fit.rule, self.inspector, quantiles, label)

    def of(self, batch: Batch) -> pd.DataFrame:
        return self._examiner.frame(batch)

    @cached_property
    def worst(self) -> pd.DataFrame:
        """The flagged rows that are farthest from the fit, worst first."""
        return self.of(self.design.batch(self.fit.flagged.worst.cells))

    @cached_property
    def parts(self) -> Partitions[pd.DataFrame]:
        example = None if self.design.parts.is_held else self._example()
        return self.design.parts.map(partial(self._examiner.of_part, example))

    @property
    def frame(self) -> Any:
        """All rows, in the user's kind of data frame."""
        return self.parts.as_frame(_copied, self._example)

    @property
    def dropped(self) -> Any:
        return self.design.parts.as_frame(
            _dropped, lambda: pd.DataFrame(index=self.design.index)
        ).index

    @cached_property
    def shown(self) -> tuple[Batch, pd.DataFrame, Floats]:
        """Rows in memory to draw, their verdicts, and how many of the table's each stands for.

        They are all rows of a table that is held, and otherwise a sample and the worst.
        """
        design, worst = self.design, self.fit.flagged.worst.cells
        if design.parts.is_held:
            return design.whole, self.frame, np.ones(design.totals.n_rows)
        sample, weight = design.sample
        cells = sample.cells.plus(worst)
        places = np.unique(cells.order, return_index=True)[1]  # In order, and each row once.
        rows = design.batch(cells.take(places))
        stands_for = np.append(weight / sample.weight, np.ones(len(worst.labels)))[places]
        return rows, self.of(rows), stands_for

    def kind_counts(self) -> pd.Series:
        counts = self.parts.summarize("Counting kinds", _kinds, operator.add)
        assert counts is not None
        return counts

    def labels(self) -> tuple[pd.Index | None, pd.Index | None]:
        """Of the flagged rows and of the dropped ones, or None if they are too many to list."""
        counts, parts = (self.fit.flagged.count, self.design.totals.n_dropped), self.design.parts
        wanted = [parts.is_held or count <= MOST_LISTED for count in counts]
        summary = partial(_labels, self.fit.judge, wanted[0], wanted[1])
        both = parts.summarize("Listing rows", summary, _joined) if any(wanted) else None
        flagged, dropped = both or (None, None)
        return flagged if wanted[0] else None, dropped if wanted[1] else None

    def _example(self) -> pd.DataFrame:
        return with_strings(self.worst.iloc[:0].set_axis(self.design.index))

    @cached_property
    def _examiner(self) -> _Examiner:
        sample = self.design.sample[0].cells.table if "wrong_cells" in self.fit.details else None
        return _Examiner(self.fit.judge, self.inspector, self.design.response.column, sample)


def _copied(frame: pd.DataFrame, number: int) -> pd.DataFrame:
    return frame.copy(deep=False)


def _dropped(part: Encoded, number: int) -> pd.DataFrame:
    return pd.DataFrame(index=part.dropped)


def _kinds(frame: pd.DataFrame, number: int) -> pd.Series:
    return frame["kind"].value_counts(sort=False)


def _labels(
    judge: Judge, lists_flagged: bool, lists_dropped: bool, part: Encoded, number: int
) -> tuple[pd.Index, pd.Index]:
    runs = (rows for batch in part.batches if lists_flagged for rows in batch.cut(SAMPLE_ROWS))
    flagged = [rows.cells.labels[judge.misfit(rows) > 0] for rows in runs]
    return part.dropped[:0].append(flagged), part.dropped[: None if lists_dropped else 0]


def _joined(
    first: tuple[pd.Index, pd.Index], second: tuple[pd.Index, pd.Index]
) -> tuple[pd.Index, pd.Index]:
    return first[0].append(second[0]), first[1].append(second[1])
