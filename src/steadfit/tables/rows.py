"""The verdict on each row: how far off it is, how unusual its features are, and what is wrong."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.blocks import ArrayBlocks, Block
from steadfit.core.progress import Progress
from steadfit.core.sampling import draw
from steadfit.robust.budget import OUTLIER_CUTOFF
from steadfit.robust.leverage import Scatter
from steadfit.robust.sample import SAMPLE_ROWS
from steadfit.tables.comparison import LeastSquares
from steadfit.tables.design import Design
from steadfit.tables.encoding import Encoding
from steadfit.tables.expressions import (
    Call,
    Categories,
    Column,
    Expression,
    NaturalSpline,
    Powers,
    Spline,
    columns_in,
    vector,
)
from steadfit.tables.methods.outcome import Outcome

KINDS = ("regular", "response outlier", "good leverage", "bad leverage")
# A feature is blamed only if that explains the row better than a wrong response does, by this many
# units of chi-squared. With a tight fit, a small change in any feature could explain any residual.
MARGIN = 4.0


@dataclass(frozen=True)
class Diagnosis:
    design: Design
    outcome: Outcome
    least_squares: LeastSquares | None

    @property
    def y(self) -> Floats:
        return self.design.y if self.outcome.response is None else self.outcome.response

    @cached_property
    def fitted(self) -> Floats:
        return self.outcome.curve.evaluate(self.design.X)[0]

    @cached_property
    def measures(self) -> dict[str, Expression]:
        return numeric_measures(self.design.encoding)

    @cached_property
    def scatter(self) -> Scatter:
        return Scatter.learn(self.sample[1], self.outcome.is_outlier[self.sample[0]])

    def worst(self, count: int) -> pd.DataFrame:
        """The flagged rows that are farthest from the fit, worst first."""
        flagged = np.flatnonzero(self.outcome.is_outlier)
        misfit = self.outcome.std_residual
        misfit = self.y - self.fitted if misfit is None else misfit
        return self.frame(flagged[np.argsort(-np.abs(misfit[flagged]), kind="stable")[:count]])

    def frame(self, rows: Indices | slice = slice(None)) -> pd.DataFrame:
        design, outcome = self.design, self.outcome
        table, is_outlier = design.table.iloc[rows], outcome.is_outlier[rows]
        residual = self.y[rows] - self.fitted[rows]
        if outcome.std_residual is not None:
            std_residual = outcome.std_residual[rows]
        elif outcome.scale:
            std_residual = residual / outcome.scale
        else:
            std_residual = np.where(is_outlier, np.copysign(np.inf, residual), 0)
        leverage = self._leverage(table)
        suspect = np.full(len(table), None, dtype=object)
        suspect[is_outlier] = self._suspects(table[is_outlier], self.y[rows][is_outlier])
        kinds = is_outlier + 2 * (leverage > self.scatter.cutoff)
        columns = {
            "observed": self.y[rows],
            "fitted": self.fitted[rows],
            "residual": residual,
            "std_residual": std_residual,
            "weight": outcome.weight[rows],
            "leverage": leverage,
            "kind": pd.Categorical.from_codes(kinds, pd.Index(KINDS)),
            "outlier": is_outlier,
            "suspect": suspect,
        } | {name: values[rows] for name, values in outcome.extra_columns.items()}
        if design.names is not None:
            names = design.names.iloc[rows].astype(object).map(str, na_action="ignore")
            columns = {"label": names.astype(object).str.strip().to_numpy()} | columns
        return pd.DataFrame(columns, index=design.index[rows])

    @cached_property
    def sample(self) -> tuple[Indices, Block]:
        """The positions of a bounded sample of the rows, and their measures."""
        weight = self.design.weight
        positions = np.arange(len(weight), dtype=np.float64)
        source = ArrayBlocks(positions[:, None], positions, weight, width=1, progress=Progress())
        drawn = draw(source, "Sampling", size=SAMPLE_ROWS, seed=0).rows
        rows = drawn.y.astype(np.intp)
        return rows, Block(self._measured(self.design.table.iloc[rows]), drawn.y, drawn.weight)

    def _measured(self, table: pd.DataFrame) -> Floats:
        values = [vector(measure, table) for measure in self.measures.values()]
        return np.reshape(values, (len(values), len(table))).T

    def _leverage(self, table: pd.DataFrame) -> Floats:
        if not len(table):
            return np.zeros(0)
        X, ones = self._measured(table), np.ones(len(table))
        source = ArrayBlocks(X, ones, ones, width=X.shape[1] + 1, progress=Progress())
        return source.per_row("Leverage", lambda block: self.scatter.distance(block.X)[None])[0]

    def _suspects(self, table: pd.DataFrame, y: Floats) -> np.ndarray:
        """The response, unless one feature is out of line and its usual value would mend the row.

        If the cell is off by z deviations and its usual value moves the fit by m, then a cell
        that is merely uncertain adds ``(m / z)^2`` to the variance of the residual that remains.
        """
        suspects = np.full(len(table), self.design.target_column, dtype=object)
        if not (self.measures and len(table)):
            return suspects
        size, expected = self.scatter.surprise(self._measured(table))
        oddest, size = size.argmax(axis=0), size.max(axis=0)
        mended = table.reset_index(drop=True)
        sampled, sample = self.sample
        for place in np.unique(oddest[size > OUTLIER_CUTOFF]).tolist():
            name, order = list(self.measures)[place], sample.X[:, place].argsort()
            cells = self.design.table[name].to_numpy()[sampled][order]
            # Take a value that the column really has, so that every transform of it is defined.
            nearest = sample.X[order, place].searchsorted(expected[place]).clip(max=len(order) - 1)
            is_chosen = (oddest == place) & (size > OUTLIER_CUTOFF)
            mended[name] = np.where(is_chosen, cells[nearest], mended[name])
        before, after = (self._predicted(rows) for rows in (table, mended))
        noise = self.outcome.scale or np.sqrt(np.abs(after) * (self.outcome.scale is None)) + TINY
        with np.errstate(all="ignore"):
            remaining = np.abs(y - after) / np.hypot(noise, (before - after) / size)
            is_feature = (size > OUTLIER_CUTOFF) & (remaining**2 + MARGIN < size**2)
        suspects[is_feature] = np.array(list(self.measures), dtype=object)[oddest[is_feature]]
        return suspects

    def _predicted(self, table: pd.DataFrame) -> Floats:
        encoding = self.design.encoding
        if encoding.not_rowwise:
            return np.full(len(table), np.nan)
        return self.outcome.curve.evaluate(encoding.matrix(table))[0]


def numeric_measures(encoding: Encoding) -> dict[str, Expression]:
    """One number for each numeric column, on which its leverage is judged.

    It is the formula's own transform if there is just one, such as the logarithm, and otherwise
    the column itself. A basis of powers or splines counts as its argument.
    """
    uses: dict[str, list[Expression]] = {}
    for factor in encoding.factors:
        if isinstance(factor, Categories):
            continue
        inner = factor.argument if isinstance(factor, Powers | Spline | NaturalSpline) else factor
        for name in columns_in(inner):
            if encoding.inputs[name] == "number":
                uses.setdefault(name, []).append(inner)
    return {
        name: first
        if isinstance(first, Call) and columns_in(first) == [name] and set(others) <= {first}
        else Column(name)
        for name, (first, *others) in uses.items()
    }
