"""The default estimator's analysis of a table in partitions. Results for each row stay lazy."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core import least_squares
from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import Block, Riding
from steadfit.core.dask.blocks import DaskBlocks
from steadfit.core.dask.partitions import Partitions
from steadfit.core.errors import InputError
from steadfit.design.building import StreamedDesign
from steadfit.design.matrix import Design
from steadfit.design.pieces import CellBlock, Encoder, Leaders, Piece
from steadfit.methods import METHODS, robust
from steadfit.methods.fitted import Outcome
from steadfit.methods.predictor import Curve
from steadfit.methods.suggestions import spline_features
from steadfit.results.inspection import Inspector
from steadfit.results.path import LeastSquares
from steadfit.results.rows import Diagnosis, verdicts
from steadfit.results.summary import MOST_ROWS_SHOWN
from steadfit.robust.fit import RobustFit
from steadfit.robust.sample import SAMPLE_ROWS, sample_size
from steadfit.sos.certificate import Certificate, certify_blocks

MOST_LISTED = 1_000_000


@dataclass(frozen=True)
class _Judge:
    """All that a worker needs for the verdict on its rows."""

    encoder: Encoder
    fit: RobustFit
    outcome: Outcome
    inspector: Inspector
    example: pd.DataFrame

    def rows(self, piece: Piece, number: int) -> pd.DataFrame:
        frames = [
            verdicts(design, _judged(self.outcome, self.fit, design), self.inspector, slice(None))
            for _, design in self.encoder.designs(piece, len(self.fit.coef))
        ]
        return _with_strings(pd.concat(frames)) if frames else self.example

    def kinds(self, piece: Piece, number: int) -> pd.Series:
        return self.rows(piece, number)["kind"].value_counts(sort=False)


@dataclass(frozen=True)
class StreamedDiagnosis(Diagnosis):
    """``design`` holds a sample and the worst rows. Each ``stands_for`` so many of the whole."""

    whole: StreamedDesign
    fit: RobustFit
    stands_for: Floats
    count_flagged: int

    @property
    def n_flagged(self) -> int:
        return self.count_flagged

    @property
    def multiplicity(self) -> Floats:
        return self.stands_for

    @cached_property
    def sample(self) -> tuple[Indices, Floats]:
        weight = self.design.weight * self.stands_for
        rows = np.flatnonzero(weight >= max(self.whole.threshold(SAMPLE_ROWS) * (1 - 1e-9), 1e-300))
        return rows, weight[rows]

    @property
    def all_rows(self) -> Any:
        return self.whole.pieces.lazy_frame(self._judge.rows, self._judge.example)

    @property
    def row_parts(self) -> Partitions[pd.DataFrame]:
        return self.whole.pieces.map(self._judge.rows)

    @property
    def dropped(self) -> Any:
        example = pd.DataFrame(index=self.whole.encoder.empty.index)
        return self.whole.pieces.lazy_frame(_dropped, example).index

    def kind_counts(self) -> pd.Series:
        counts = self.whole.pieces.summarize("Counting kinds", self._judge.kinds, operator.add)
        assert counts is not None
        return counts

    def row_labels(self) -> tuple[pd.Index | None, pd.Index | None]:
        wanted = self.n_flagged <= MOST_LISTED, self.design.totals.n_dropped <= MOST_LISTED
        if not any(wanted):
            return None, None
        summary = partial(_labels, self.whole.encoder, self.fit.without_rows, wanted)
        found = self.whole.pieces.summarize("Listing rows", summary, _joined)
        assert found is not None
        return found[0] if wanted[0] else None, found[1] if wanted[1] else None

    def certificate(self, **assumed: Any) -> Certificate:
        blocks = self.whole.blocks(len(self.fit.coef))
        predicted = blocks.partitions.map(partial(_predicted, self.outcome.curve))
        return certify_blocks(DaskBlocks(predicted, blocks.lengths), **assumed)

    @cached_property
    def _judge(self) -> _Judge:
        light = replace(self.outcome, estimator=None, inference=None, fit=self.fit.without_rows)
        example = _with_strings(self.frame.iloc[:0].set_axis(self.whole.encoder.empty.index))
        return _Judge(self.whole.encoder, self.fit.without_rows, light, self.inspector, example)


def diagnose(whole: StreamedDesign, options: Mapping[str, Any]) -> StreamedDiagnosis:
    """Least squares and the search for the worst rows share the standard errors' first pass."""
    empty = whole.encoder.empty
    model = robust.configured(empty, options)
    powers = model._expect_columns(empty.encoding.names)
    drawn, width = whole.drawn(sample_size(len(powers))), len(powers) + 1
    fit = model._fit_blocks(
        whole.blocks(width), powers, 1e-14, drawn, spline_features(empty.encoding)
    )

    basis = fit.survey.basis
    flagged = Riding(
        whole.blocks(width, with_cells=True), partial(_flagged, fit.without_rows), _more_flagged
    )
    plain = Riding(flagged, *least_squares.triangle_pass(basis))
    outcome = robust.outcome_of(empty, model, fit, plain)
    comparison = LeastSquares.of(plain.result("Least squares"), basis, empty.totals.weight)
    n_flagged, worst = flagged.result("Worst rows")

    cells = worst.cells.plus(whole.sample.cells.take(slice(SAMPLE_ROWS)))
    _, rows = np.unique(cells.table.index, return_index=True)  # In order, and each row once.
    shown = whole.design(cells.take(rows))
    is_sampled = np.isin(cells.table.index[rows], cells.table.index[len(worst.rank) :])
    with np.errstate(divide="ignore", invalid="ignore"):
        stands_for = np.where(
            is_sampled, np.fmax(whole.threshold(SAMPLE_ROWS) / shown.weight, 1), 1
        )
    outcome = _judged(outcome, fit, shown)
    return StreamedDiagnosis(shown, outcome, comparison, whole, fit, stands_for, n_flagged)


def check_streamed_method(method: str) -> None:
    if not METHODS[method].reads_parts:
        raise InputError(
            f"The method {method!r} needs the whole table in memory, and only 'robust' reads it "
            "in parts. Give it one file, or a Dask data frame's compute()."
        )


def _judged(outcome: Outcome, fit: RobustFit, design: Design) -> Outcome:
    weight, is_outlier = fit.judge(Block(design.X, design.y, design.weight))
    return replace(outcome, weight=weight, is_outlier=is_outlier > 0)


def _with_strings(frame: pd.DataFrame) -> pd.DataFrame:
    """A column with no value in this part must have the type that it has in the others."""
    return frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "object"], "string"))


def _flagged(fit: RobustFit, block: Block) -> tuple[int, Leaders]:
    assert isinstance(block, CellBlock)
    rows, precision = fit.rows(block)
    is_outlier = fit.is_outlier(rows, precision)
    misfit = np.abs(fit.misfit(rows, precision)) * is_outlier
    return int(is_outlier.sum()), Leaders.among(block.cells, misfit, MOST_ROWS_SHOWN, block.start)


def _more_flagged(first: tuple[int, Leaders], second: tuple[int, Leaders]) -> tuple[int, Leaders]:
    return first[0] + second[0], first[1].plus(second[1])


def _dropped(piece: Piece, number: int) -> pd.DataFrame:
    return pd.DataFrame(index=piece.labels[~piece.is_kept])


def _labels(
    encoder: Encoder, fit: RobustFit, wanted: tuple[bool, bool], piece: Piece, number: int
) -> tuple[pd.Index, pd.Index]:
    flagged = piece.labels[:0]
    for _, design in encoder.designs(piece, len(fit.coef)) if wanted[0] else ():
        is_outlier = fit.is_outlier(*fit.rows(Block(design.X, design.y, design.weight)))
        flagged = flagged.append(design.index[is_outlier])
    return flagged, piece.labels[~piece.is_kept & wanted[1]]


def _joined(
    first: tuple[pd.Index, pd.Index], second: tuple[pd.Index, pd.Index]
) -> tuple[pd.Index, pd.Index]:
    return first[0].append(second[0]), first[1].append(second[1])


def _predicted(curve: Curve, blocks: Any, number: int) -> Any:
    return (replace(block, X=curve.evaluate(block.X).T) for block in blocks)
