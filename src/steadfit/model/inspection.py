"""How unusual a row's features are, which of its cells looks most wrong, and what it might be.

An `Inspector` is learnt from a bounded sample, and then judges any block of rows on its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.diagnostics.leverage import MOST_CORRELATED, Scatter
from steadfit.formula.cell_types import is_whole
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
from steadfit.model.predictor import Predictor

KINDS = ("regular", "response outlier", "good leverage", "bad leverage")
# A feature is blamed only if that explains the row better than a wrong response does, by this many
# units of chi-squared. With a tight fit, a small change in any feature could explain any residual.
MARGIN = 4.0
N_QUANTILES = 65


@dataclass(frozen=True)
class Inspector:
    """``scale`` is None for counts and classes. Each measured column has its ``quantiles``."""

    predictor: Predictor
    scale: float | None
    measures: Mapping[str, Expression]
    scatter: Scatter
    quantiles: Mapping[str, Floats]

    @classmethod
    def learn(
        cls,
        predictor: Predictor,
        scale: float | None,
        sample: pd.DataFrame,
        weight: Floats,
        is_outlier: Mask,
    ) -> "Inspector":
        measures = numeric_measures(predictor)
        rows = Block(_measured(measures, sample), np.zeros(len(weight)), weight)
        quantiles = {name: quantiles_of(name, sample) for name in measures}
        return cls(predictor, scale, measures, Scatter.learn(rows, is_outlier), quantiles)

    def kinds(self, table: pd.DataFrame, is_outlier: Mask) -> tuple[Floats, np.ndarray]:
        """Each row's leverage, and its place among the `KINDS`."""
        leverage = self.scatter.distance(_measured(self.measures, table))
        return leverage, is_outlier + 2 * (leverage > self.scatter.cutoff)

    def suspects(
        self, table: pd.DataFrame, y: Floats, response: str, *, suggests: bool = False
    ) -> tuple[np.ndarray, Floats]:
        """The ``response``, unless one feature is out of line and its usual value mends the row;
        and, if it ``suggests``, the value that the rest of the row gives such a feature.

        If the cell is off by z deviations and its usual value moves the fit by m, then a cell
        that is merely uncertain adds ``(m / z)^2`` to the variance of the residual that remains.
        The suggestion is the usual value, moved by the regression of the cell on that residual.
        """
        suspects, suggested = np.full(len(table), response, dtype=object), np.full(len(y), np.nan)
        if not (self.measures and len(table)) or self.predictor.encoding.not_rowwise:
            return suspects, suggested
        size, expected = self.scatter.surprise(_measured(self.measures, table))
        oddest, size = size.argmax(axis=0), size.max(axis=0)
        names, is_odd = np.array(list(self.measures), dtype=object), size > OUTLIER_CUTOFF
        if not is_odd.any():
            return suspects, suggested
        odd = np.flatnonzero(is_odd)
        table, y, size = table.iloc[odd].reset_index(drop=True), y[odd], size[odd]
        oddest, usual = oddest[odd], expected[oddest[odd], odd]
        own = {place: vector(Column(names[place]), table) for place in np.unique(oddest)}
        others = table.drop(columns=names[list(own)])

        def fitted_at(measured: Floats) -> tuple[Floats, Floats]:
            mended: dict[Any, Any] = {}
            values = np.empty(len(y))
            for place, cells in own.items():
                name, rows = names[place], oddest == place
                values[rows] = cells_for(self.measures[name], self.quantiles[name], measured[rows])
                mended[name] = np.where(rows, values, cells)
            return self.predictor.evaluate(pd.concat([others, pd.DataFrame(mended)], axis=1))[
                0
            ], values

        before, after = self.predictor.evaluate(table)[0], fitted_at(usual)[0]
        noise = (np.sqrt(np.abs(after)) if self.scale is None else self.scale) + TINY
        with np.errstate(all="ignore"):
            remaining = np.abs(y - after) / np.hypot(noise, (before - after) / size)
            is_feature = remaining**2 + MARGIN < size**2
            suspects[odd[is_feature]] = names[oddest[is_feature]]
            if suggests:
                step = _deviations(self.scatter)[oddest]
                slope = (fitted_at(usual + step)[0] - fitted_at(usual - step)[0]) / 2
                move = np.nan_to_num(step * slope * (y - after) / np.hypot(noise, slope) ** 2)
                suggested[odd[is_feature]] = fitted_at(usual + move)[1][is_feature]
        return suspects, suggested


def quantiles_of(name: str, sample: pd.DataFrame) -> Floats:
    """Values that the column really has."""
    values = np.sort(vector(Column(name), sample))
    return np.unique(values[np.linspace(0, len(values) - 1, N_QUANTILES).round().astype(np.intp)])


def cells_for(measure: Expression, quantiles: Floats, wanted: Floats) -> Floats:
    """Cells of one column whose ``measure`` is about as ``wanted``.

    They stay among the column's own values, so that every transform of them is defined.
    """
    (name,) = columns_in(measure)
    is_plain = isinstance(measure, Column)
    measured = quantiles if is_plain else vector(measure, pd.DataFrame({name: quantiles}))
    order, steps = measured.argsort(), np.diff(measured)
    if (steps > 0).all() or (steps < 0).all():
        cells = np.interp(wanted, measured[order], quantiles[order])
        return cells.round() if is_whole(quantiles).all() else cells
    return quantiles[order[measured[order].searchsorted(wanted).clip(max=len(order) - 1)]]


def numeric_measures(predictor: Predictor) -> dict[str, Expression]:
    """One number for each numeric column, on which its leverage is judged.

    It is the formula's own transform if there is just one, such as the logarithm, and otherwise
    the column itself. A basis of powers or splines counts as its argument. Of a great many
    columns, only those count that a penalty has left in the fit.
    """
    encoding, polynomial = predictor.encoding, predictor.curve.polynomial
    wanted = set(encoding.numeric_inputs)
    if len(wanted) > MOST_CORRELATED and polynomial.monomials.is_linear:
        wanted &= {name for at in np.flatnonzero(polynomial.coef) for name in encoding.sources[at]}
    uses: dict[str, list[Expression]] = {}
    for factor in encoding.factors:
        if isinstance(factor, Categories):
            continue
        inner = factor.argument if isinstance(factor, Powers | Spline | NaturalSpline) else factor
        for name in filter(wanted.__contains__, columns_in(inner)):
            uses.setdefault(name, []).append(inner)
    return {
        name: first
        if isinstance(first, Call) and columns_in(first) == [name] and set(others) <= {first}
        else Column(name)
        for name, (first, *others) in uses.items()
    }


def _deviations(scatter: Scatter) -> Floats:
    """Of each column, given the others."""
    deviations = scatter.unit.copy()
    if scatter.whitener is not None:
        deviations[scatter.varied] /= np.linalg.norm(scatter.whitener, axis=0)
    return deviations


def _measured(measures: Mapping[str, Expression], table: pd.DataFrame) -> Floats:
    values = [vector(measure, table) for measure in measures.values()]
    return np.reshape(values, (len(values), len(table))).T
