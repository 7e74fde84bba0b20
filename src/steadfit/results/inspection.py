"""How unusual a row's features are, and which of its cells looks most wrong.

An `Inspector` is learnt from a bounded sample, and then judges any block of rows on its own.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.bisquare import OUTLIER_CUTOFF
from steadfit.core.blocks import Block
from steadfit.diagnostics.leverage import Scatter
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import (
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
from steadfit.methods.predictor import Predictor

# A feature is blamed only if that explains the row better than a wrong response does, by this many
# units of chi-squared. With a tight fit, a small change in any feature could explain any residual.
MARGIN = 4.0


@dataclass(frozen=True)
class Inspector:
    """``scale`` is None for counts and classes. ``sample`` holds clean cells of some rows."""

    predictor: Predictor
    scale: float | None
    measures: dict[str, Expression]
    scatter: Scatter
    sample: pd.DataFrame

    @classmethod
    def learn(
        cls,
        predictor: Predictor,
        scale: float | None,
        sample: pd.DataFrame,
        weight: Floats,
        is_outlier: Mask,
    ) -> "Inspector":
        measures = numeric_measures(predictor.encoding)
        rows = Block(_measured(measures, sample), np.zeros(len(weight)), weight)
        return cls(predictor, scale, measures, Scatter.learn(rows, is_outlier), sample)

    def leverage(self, table: pd.DataFrame) -> Floats:
        return self.scatter.distance(_measured(self.measures, table))

    def suspects(self, table: pd.DataFrame, y: Floats, response: str) -> np.ndarray:
        """The ``response``, unless one feature is out of line and its usual value mends the row.

        If the cell is off by z deviations and its usual value moves the fit by m, then a cell
        that is merely uncertain adds ``(m / z)^2`` to the variance of the residual that remains.
        """
        suspects = np.full(len(table), response, dtype=object)
        if not (self.measures and len(table)):
            return suspects
        size, expected = self.scatter.surprise(_measured(self.measures, table))
        oddest, size = size.argmax(axis=0), size.max(axis=0)
        names, is_odd = np.array(list(self.measures), dtype=object), size > OUTLIER_CUTOFF
        mended = table.reset_index(drop=True)
        for place in np.unique(oddest[is_odd]):
            name, is_chosen = names[place], is_odd & (oddest == place)
            mended[name] = np.where(is_chosen, self._cells(name, expected[place]), mended[name])
        before, after = self._predicted(table), self._predicted(mended)
        noise = (np.sqrt(np.abs(after)) if self.scale is None else self.scale) + TINY
        with np.errstate(all="ignore"):
            remaining = np.abs(y - after) / np.hypot(noise, (before - after) / size)
            is_feature = is_odd & (remaining**2 + MARGIN < size**2)
        suspects[is_feature] = names[oddest[is_feature]]
        return suspects

    def _cells(self, name: str, wanted: Floats) -> Floats:
        """Values that the column really has, so that every transform of them is defined."""
        measured = vector(self.measures[name], self.sample)
        order = measured.argsort()
        nearest = measured[order].searchsorted(wanted).clip(max=len(order) - 1)
        return self.sample[name].to_numpy()[order[nearest]]

    def _predicted(self, table: pd.DataFrame) -> Floats:
        encoding = self.predictor.encoding
        if encoding.not_rowwise:
            return np.full(len(table), np.nan)
        return self.predictor.curve.evaluate(encoding.matrix(table))[0]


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


def _measured(measures: dict[str, Expression], table: pd.DataFrame) -> Floats:
    values = [vector(measure, table) for measure in measures.values()]
    return np.reshape(values, (len(values), len(table))).T
