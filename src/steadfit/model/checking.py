"""Verdicts on new rows, by the rules that judged the fitted ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import block_rows
from steadfit.core.errors import InputError, counted
from steadfit.design.batches import BLOCKS_ENCODED
from steadfit.files.source import Source
from steadfit.formula.expressions import (
    Call,
    Categories,
    Column,
    Expression,
    columns_in,
    is_rowwise,
)
from steadfit.formula.response import Response
from steadfit.model.inspection import KINDS, Inspector, cells_for
from steadfit.model.residuals import ResidualRule, impossible
from steadfit.robust.fit import QUIETEST
from steadfit.robust_glm.laws import FAMILIES

UNSEEN, INCOMPLETE = "unseen category", "incomplete"
VERDICTS = (*KINDS, UNSEEN, INCOMPLETE)
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "log1p": np.expm1,
    "sqrt": lambda values: np.square(values.clip(0)),
}
_FIGURES = ("observed", "fitted", "residual", "std_residual", "leverage")


@dataclass(frozen=True)
class Checker:
    """``quantiles`` are those of the response's column, if the response is a transform of it.

    ``label`` is the column that named the fitted rows.
    """

    response: Response
    rule: ResidualRule
    inspector: Inspector
    quantiles: Floats | None
    label: str | None

    def inputs(self, header: Source) -> tuple[dict[str, str], list[str]]:
        predictor = self.inspector.predictor
        predictor.check(None, 0.95)
        if not is_rowwise(self.response.expression):
            raise InputError(
                f"{self.response.name} depends on the other rows of its table, so new rows cannot "
                "be checked against it. Use center or scale, or make it a column."
            )
        inputs, notes = predictor.inputs(header, has_noise=True)
        if absent := [name for name in self.response.inputs if name not in header]:
            raise InputError(
                f"A row is checked against its response, and there is no column {absent[0]!r}. "
                f"{header.explain_absent(absent[0])} For rows that have none, use predict."
            )
        return {**self.response.inputs, **inputs}, notes

    def check(
        self, source: Source, label: str | None = None, keep: Sequence[str] = ()
    ) -> tuple[pd.DataFrame, list[str]]:
        """A row that cannot be judged says why, and does not stop the others."""
        predictor, (inputs, notes) = self.inspector.predictor, self.inputs(source)
        unread = [name for name in (label, *keep) if name and name not in inputs]
        source.is_lenient = True
        raw, table = predictor.read(source, inputs, *unread)
        n_rows = len(table)
        kind, suspect = np.full(n_rows, -1), np.full(n_rows, None, dtype=object)

        def set_aside(rows: pd.Index, verdict: str, name: str) -> None:
            rows = rows[kind[rows] < 0]
            kind[rows], suspect[rows] = VERDICTS.index(verdict), name

        for place in np.flatnonzero((is_missing := table.isna().to_numpy()).any(axis=0)):
            set_aside(table.index[is_missing[:, place]], INCOMPLETE, table.columns[int(place)])
        if (precision := predictor.precisions(table)) is not None:
            set_aside(table.index[precision == 0], INCOMPLETE, str(predictor.precision))
        for name, is_unseen in self._unseen(complete := _rows(table, kind < 0)):
            set_aside(complete.index[is_unseen], UNSEEN, name)
        known = _rows(table, kind < 0)
        y, X, shift = (
            self.response.values(known),
            predictor.encoding.matrix(known),
            predictor.shift(known),
        )
        set_aside(known.index[~np.isfinite(y)], INCOMPLETE, self.response.column)
        for place in np.flatnonzero(~np.isfinite(X).all(axis=0)):
            name = ", ".join(predictor.encoding.sources[place])
            set_aside(known.index[~np.isfinite(X[:, place])], INCOMPLETE, name)
        if shift is not None and predictor.encoding.offset is not None:
            name = ", ".join(columns_in(predictor.encoding.offset))
            set_aside(known.index[~np.isfinite(shift)], INCOMPLETE, name)
        is_open = kind[known.index] < 0
        notes += predictor.unsupported(known, X, is_open, source)
        notes += _set_aside_notes(kind, source)

        columns = {name: np.full(n_rows, np.nan) for name in (*_FIGURES, "suggested")}
        is_outlier, places = np.zeros(n_rows, dtype=bool), np.flatnonzero(is_open)
        step = BLOCKS_ENCODED * block_rows(X.shape[1] + 1)
        for run in np.split(places, range(step, len(places), step)):
            cells, own_shift = known.iloc[run], None if shift is None else shift[run]
            rows = cells.index.to_numpy()
            figures, kind[rows], is_outlier[rows] = self._judged(cells, X[run], y[run], own_shift)
            for name, values in zip(_FIGURES, figures, strict=True):
                columns[name][rows] = values
            far = rows[is_far := is_outlier[rows]]
            observed, fitted = columns["observed"][far], columns["fitted"][far]
            suspect[far], columns["suggested"][far] = self._mended(cells[is_far], observed, fitted)
        suggested = columns.pop("suggested")
        verdicts: dict[str, Any] = columns | {
            "kind": pd.Categorical.from_codes(kind, pd.Index(VERDICTS)),
            "outlier": is_outlier,
            "suspect": suspect,
            "suggested": suggested,
        }
        names = None if label is None else raw[label]
        return framed(verdicts, source.labels, names, raw[list(keep)] if keep else None), notes

    def _unseen(self, table: pd.DataFrame) -> list[tuple[str, Mask]]:
        predictor = self.inspector.predictor
        unseen = [
            (", ".join(columns_in(factor)), factor.is_unseen(table))
            for factor in predictor.encoding.factors
            if isinstance(factor, Categories)
        ]
        unseen += [(effect.name, np.isnan(effect.at(table))) for effect in predictor.effects]
        if self.response.classes is not None:
            unseen.append((self.response.column, np.isnan(self.response.values(table))))
        return unseen

    def _judged(
        self, table: pd.DataFrame, X: Floats, y: Floats, shift: Floats | None
    ) -> tuple[list[Floats], np.ndarray, Mask]:
        """The `_FIGURES`, each row's kind, and whether it is flagged."""
        predictor, size = self.inspector.predictor, self.response.n_trials(table)
        curve = predictor.curve
        eta = curve.linear_predictor(X, shift)
        if curve.link == "identity":
            size = curve.precision(X, predictor.precisions(table), QUIETEST)
            size /= 1 + sum(effect.variance(table) for effect in predictor.effects)
        fitted, is_far = curve.mean(eta), np.zeros(len(y), dtype=bool)
        if (family := getattr(self.rule, "family", None)) is not None:
            is_far = impossible(FAMILIES[family], y, size)
        residual, rows = np.copysign(np.inf, y - fitted), ~is_far
        judged = y[rows], eta[rows], None if size is None else size[rows]
        residual[rows], is_far[rows] = self.rule.residuals(*judged), self.rule.flags(*judged)
        leverage, kinds = self.inspector.kinds(table, is_far)
        return [y, fitted, y - fitted, residual, leverage], kinds, is_far

    def _mended(self, table: pd.DataFrame, y: Floats, fitted: Floats) -> tuple[np.ndarray, Floats]:
        """Each flagged row's suspect column, and a value for it, in that column's own units."""
        response, inputs = self.response, self.inspector.predictor.encoding.inputs
        suspects, suggested = self.inspector.suspects(table, y, response.column, suggests=True)
        if (inverse := _inverse(response.expression)) is not None:
            with np.errstate(over="ignore"):
                fitted = inverse(fitted)
        elif self.quantiles is not None:
            fitted = cells_for(response.expression, self.quantiles, fitted)
        elif (trials := response.n_trials(table)) is not None:
            fitted = fitted * trials
        elif not isinstance(response.expression, Column) or response.classes is not None:
            fitted = np.full(len(y), np.nan)
        suggested[np.isin(suspects, [name for name in inputs if inputs[name] == "date"])] = np.nan
        return suspects, np.where(suspects == response.column, fitted, suggested)


def framed(
    verdicts: dict[str, Any], index: pd.Index, names: pd.Series | None, kept: pd.DataFrame | None
) -> pd.DataFrame:
    """With the rows' ``names`` first, and the ``kept`` columns of the source last."""
    columns = verdicts | {"suspect": pd.Series(verdicts["suspect"], index, dtype=object)}
    if names is not None:
        tidy = [None if pd.isna(name) is True else str(name).strip() for name in names.tolist()]
        columns = {"label": pd.Series(tidy, index, dtype=object)} | columns
    for name, column in () if kept is None else kept.items():
        while name in columns or name == "row":
            name = f"source_{name}"
        columns[str(name)] = column.set_axis(index)
    return pd.DataFrame(columns, index, copy=False)


def _rows(table: pd.DataFrame, is_wanted: Mask) -> pd.DataFrame:
    return table if is_wanted.all() else table[is_wanted]


def _inverse(transform: Expression) -> Callable[[Floats], Floats] | None:
    match transform:
        case Call(function, (Column(),)):
            return _INVERSES.get(function)
    return None


def _set_aside_notes(kind: np.ndarray, source: Source) -> list[str]:
    causes = {
        UNSEEN: "a category that the fit never saw",
        INCOMPLETE: "a missing or unusable value",
    }
    return [
        f"Could not check {counted(len(rows), 'row')} with {cause}: {source.rows(rows)}."
        for verdict, cause in causes.items()
        if len(rows := np.flatnonzero(kind == VERDICTS.index(verdict)))
    ]
