"""The verdict on each row: how far off it is, how unusual its features are, and what is wrong."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import ArrayBlocks, Block, block_rows
from steadfit.core.progress import Progress
from steadfit.core.sampling import draw
from steadfit.design.matrix import Design
from steadfit.methods.certifying import certificate_of
from steadfit.methods.fitted import Outcome
from steadfit.methods.predictor import Predictor
from steadfit.methods.suggestions import suggestions, wrong_columns
from steadfit.results.inspection import Inspector
from steadfit.results.path import LeastSquares
from steadfit.robust.sample import SAMPLE_ROWS
from steadfit.sos.certificate import Certificate

KINDS = ("regular", "response outlier", "good leverage", "bad leverage")


@dataclass(frozen=True)
class Diagnosis:
    design: Design
    outcome: Outcome
    least_squares: LeastSquares | None

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.design.encoding, self.outcome.curve)

    @cached_property
    def sample(self) -> tuple[Indices, Floats]:
        """The positions of a bounded sample of the rows, and the weights that they stand for."""
        drawn = draw(self._positions(), "Sampling", size=SAMPLE_ROWS, seed=0).rows
        return drawn.y.astype(np.intp), drawn.weight

    @cached_property
    def inspector(self) -> Inspector:
        (rows, weight), outcome = self.sample, self.outcome
        cells = self.design.table.iloc[rows]
        return Inspector.learn(
            self.predictor, outcome.scale, cells, weight, outcome.is_outlier[rows]
        )

    def worst(self, count: int) -> pd.DataFrame:
        """The flagged rows that are farthest from the fit, worst first, in one pass."""

        def leaders(ranked: Floats) -> Floats:
            return ranked[:, np.lexsort(ranked)[:count]]

        def block_leaders(block: Block) -> Floats:
            rows = block.y.astype(np.intp)
            rows = rows[self.outcome.is_outlier[rows]]
            misfit = _compared(self.design, self.outcome, rows)[2]
            return leaders(np.array([rows, -np.abs(misfit)]))

        ranked = self._positions().summarize(
            "Worst rows", block_leaders, lambda first, second: leaders(np.hstack([first, second]))
        )
        return verdicts(self.design, self.outcome, self.inspector, ranked[0].astype(np.intp))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The verdicts on the design's rows, made a block at a time."""
        step = max(block_rows(len(self.design.encoding.features) + 1), SAMPLE_ROWS)
        blocks = (slice(start, start + step) for start in range(0, len(self.design.y), step))
        return pd.concat(
            [verdicts(self.design, self.outcome, self.inspector, one) for one in blocks]
        )

    @property
    def multiplicity(self) -> Floats:
        """How many of the table's rows each of the design's stands for."""
        return np.ones(len(self.design.y))

    @property
    def all_rows(self) -> Any:
        return self.frame.copy(deep=False)

    @property
    def dropped(self) -> Any:
        return self.design.dropped

    @property
    def n_flagged(self) -> int:
        return int(self.outcome.is_outlier.sum())

    def kind_counts(self) -> pd.Series:
        return self.frame["kind"].value_counts()

    def row_labels(self) -> tuple[pd.Index | None, pd.Index | None]:
        """Of the flagged rows and of the dropped ones, or None if they are too many to list."""
        return self.design.index[self.outcome.is_outlier], self.design.dropped

    def certificate(self, **assumed: Any) -> Certificate:
        return certificate_of(self.design, self.outcome, **assumed)

    def _positions(self) -> ArrayBlocks:
        """Row blocks in which each row's response is its position."""
        weight, width = self.design.weight, len(self.design.encoding.features) + 1
        positions = np.arange(len(weight), dtype=np.float64)
        return ArrayBlocks(positions[:, None], positions, weight, width=width, progress=Progress())


def verdicts(
    design: Design, outcome: Outcome, inspector: Inspector, rows: Indices | slice
) -> pd.DataFrame:
    table, is_outlier = design.table.iloc[rows], outcome.is_outlier[rows]
    observed, fitted, misfit = _compared(design, outcome, rows)
    residual = observed - fitted
    if outcome.std_residual is not None:
        std_residual = misfit
    elif outcome.scale:
        with np.errstate(over="ignore"):
            std_residual = misfit / outcome.scale
    else:
        std_residual = np.where(is_outlier, np.copysign(np.inf, residual), 0)
    suspect = np.full(len(table), None, dtype=object)
    suspect[is_outlier] = inspector.suspects(
        table[is_outlier], observed[is_outlier], design.target_column
    )
    suggested = {}
    if outcome.fit is not None and outcome.fit.cells is not None:
        wrong, mended, precision = outcome.fit.cells.inspect(design.X[rows], observed)
        suggested = suggestions(design.encoding, inspector.sample, wrong, mended)
        marks = pd.DataFrame(wrong_columns(design.encoding, wrong), range(len(table)), dtype=bool)
        for row in np.flatnonzero(marks.any(axis=1)):
            suspect[row] = ", ".join(marks.columns[marks.to_numpy()[row]])
        table = table.copy()
        for name, values in suggested.items():
            table[name] = np.where(np.isnan(values) | (precision == 0), table[name], values)
    leverage = inspector.leverage(table)
    kinds = is_outlier + 2 * (leverage > inspector.scatter.cutoff)
    index = design.index[rows]
    columns: dict[str, Any] = {
        "observed": observed,
        "fitted": fitted,
        "residual": residual,
        "std_residual": std_residual,
        "weight": outcome.weight[rows],
        "leverage": leverage,
        "kind": pd.Categorical.from_codes(kinds, pd.Index(KINDS)),
        "outlier": is_outlier,
        "suspect": pd.Series(suspect, index, dtype=object),
    } | {name: values[rows] for name, values in outcome.extra_columns.items()}
    columns |= {f"suggested_{name}": values for name, values in suggested.items()}
    if design.names is not None:
        names = design.names.iloc[rows].astype(object).map(_tidy_label, na_action="ignore")
        columns = {"label": pd.Series(names.to_numpy(), index, dtype=object)} | columns
    return pd.DataFrame(columns, index)


def _compared(
    design: Design, outcome: Outcome, rows: Indices | slice
) -> tuple[Floats, Floats, Floats]:
    """The observed and fitted values, and a residual that is comparable from row to row."""
    observed = (design.y if outcome.response is None else outcome.response)[rows]
    if (fit := outcome.fit) is None:
        fitted, own = outcome.curve.evaluate(design.X[rows])[0], outcome.std_residual
        return observed, fitted, observed - fitted if own is None else own[rows]
    block, precision = fit.mended(Block(design.X[rows], observed, design.weight[rows]))
    fitted = outcome.curve.evaluate(block.X)[0]
    factor = fit.noise_factor(fit.survey.basis.standardizer.rows(block), precision)
    with np.errstate(over="ignore"):
        return observed, fitted, (observed - fitted) / factor


def _tidy_label(cell: object) -> str:
    return str(cell).strip()
