"""Predictions for new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import cast

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Mask
from steadfit.core.errors import InputError, listed
from steadfit.design.agreement import date_orders
from steadfit.design.cleaning import Reading, clean_columns
from steadfit.files.source import Source
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import Categories, Column
from steadfit.inference.hypotheses import check_level
from steadfit.model.curve import Curve
from steadfit.model.effects import Effect
from steadfit.model.relations import NullVector, Relations

INTERVALS = ("confidence", "prediction")


@dataclass(frozen=True)
class Predictor:
    """``precision`` names the column of weights, if they are precisions."""

    encoding: Encoding
    curve: Curve
    relations: Relations | None = None
    effects: tuple[Effect, ...] = ()
    precision: str | None = None
    null_vector: NullVector | None = None

    def shift(self, table: pd.DataFrame, offset: Floats | None = None) -> Floats | None:
        """The part of the linear predictor that has no coefficient, for clean, complete rows."""
        offset = self.encoding.offsets(table) if offset is None else offset
        parts = [effect.at(table) for effect in self.effects] + [offset] * (offset is not None)
        return np.sum(parts, axis=0) if parts else None  # type: ignore[arg-type]

    def evaluate(
        self, table: pd.DataFrame, interval: str | None = None, level: float = 0.95
    ) -> Floats:
        """Shape (1, n_rows), or (3, n_rows) with the ends of an ``interval``."""
        return self._evaluate(
            table, self.encoding.matrix(table), self.shift(table), interval, level
        )

    def predict(
        self, source: Source, interval: str | None, level: float
    ) -> tuple[pd.DataFrame, list[str]]:
        """The column fit, and lower and upper for an ``interval``; and the warnings."""
        self.check(interval, level)
        inputs, notes = self.inputs(source, has_noise=interval == "prediction")
        table = self.read(source, inputs)[1]
        is_missing = table.isna().to_numpy()
        is_known = np.array(~is_missing.any(axis=1))
        complete = table if is_known.all() else table[is_known]
        X, shift = self.encoding.matrix(complete), self.shift(complete)
        is_finite = np.asarray(np.isfinite(X).all(axis=1) & (shift is None or np.isfinite(shift)))
        notes += self.unsupported(complete, X, is_finite, source)
        is_known[is_known] = is_finite
        names = ["fit", "lower", "upper"] if interval else ["fit"]
        values = np.full((len(names), len(table)), np.nan)
        rows = slice(None) if is_finite.all() else is_finite
        values[:, is_known] = self._evaluate(
            complete.iloc[rows], X[rows], None if shift is None else shift[rows], interval, level
        )
        if not is_known.all():
            gaps = list(map(repr, table.columns[np.flatnonzero(is_missing.any(axis=0))]))
            causes = [f"a value of {listed(gaps)} is missing"] * bool(gaps)
            unseen = {one.name: np.isnan(one.at(complete)) for one in self.effects}
            causes += [
                f"the fit has no effect for that {name!r}" for name in unseen if unseen[name].any()
            ]
            is_explained = np.any([is_finite, *unseen.values()], axis=0)
            causes += ["a transform has no finite value"] * (not is_explained.all())
            where = source.rows(np.flatnonzero(~is_known))
            notes.append(f"No prediction for {where}: {' or '.join(causes)}.")
        return pd.DataFrame(dict(zip(names, values, strict=True)), index=source.labels), notes

    def check(self, interval: str | None, level: float) -> None:
        if interval is not None and interval not in INTERVALS:
            raise InputError(f"interval must be 'confidence' or 'prediction', got {interval!r}.")
        check_level(level)
        if interval is not None and self.effects:
            raise InputError(
                "Absorbed effects have no standard errors, so this model gives no intervals. For "
                f"those, write {self.encoding.effect_as_term} among the terms."
            )
        if interval is not None and self.curve.uncertainty is None:
            raise InputError(
                "This model has no standard errors, so it gives no intervals. They need the "
                "default method, and more rows than coefficients."
            )
        if interval == "prediction" and self.curve.link != "identity":
            raise InputError(
                "A model with a family has only the 'confidence' interval, for the mean."
            )
        if names := self.encoding.not_rowwise:
            raise InputError(
                f"{names[0]} depends on the other rows of its table, so new rows cannot be "
                "encoded as the fitted ones were. Use center or scale, or make it a column."
            )

    def inputs(self, header: Source, *, has_noise: bool) -> tuple[dict[str, str], list[str]]:
        """The columns to read, and a warning if rows' noise is wanted and they have no weights."""
        inputs = {header.require(name): kind for name, kind in self.encoding.inputs.items()}
        if self.precision is None or not has_noise:
            return inputs, []
        if self.precision in header:
            return inputs | {self.precision: "number"}, []
        return inputs, [
            f"The table lacks the precision weights, {self.precision!r}, so each row is taken to "
            "be as noisy as the median fitted one."
        ]

    def read(
        self, source: Source, inputs: Mapping[str, str], *as_text: str
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The raw columns, and the clean ``inputs``, which are read as the fitted ones were."""
        encoding, notation = self.encoding, source.notation
        source.notation = replace(notation, missing=(*encoding.missing, *notation.missing))
        source.date_orders = encoding.date_orders
        raw = source.read([*(name for name in inputs if inputs[name] == "category"), *as_text])
        known = {
            factor.argument.name: factor.levels
            for factor in encoding.factors
            if isinstance(factor, Categories) and isinstance(factor.argument, Column)
        } | {
            name: tuple(effect.values.index.unique(name))
            for effect in self.effects
            for name in effect.columns
        }
        table = clean_columns(raw, source, cast(Mapping[str, Reading], inputs), known)
        date_orders(source.date_ways)  # Refuse a date that has two readings.
        if self.precision in table and len(rows := np.flatnonzero(table[self.precision] < 0)):
            raise InputError(
                f"The weights in {self.precision!r} are negative in {source.rows(rows)}."
            )
        return raw, table

    def precisions(self, table: pd.DataFrame) -> Floats | None:
        return table[self.precision].to_numpy() if self.precision in table else None

    def unsupported(
        self, table: pd.DataFrame, X: Floats, is_finite: Mask, source: Source
    ) -> list[str]:
        """Notes on the rows whose mean the fitted rows do not determine."""
        is_unseen, unseen = self.encoding.unseen_combinations(table)
        notes = []
        if unseen:
            notes.append(
                f"The fit never saw {listed(unseen)}. It has no estimate for such rows, so "
                "their predictions and intervals are not supported by data."
            )
        is_open = is_finite & ~is_unseen
        if self.relations is not None:
            is_broken, is_tied = self.relations.broken(X if is_open.all() else X[is_open])
            if is_broken.any():
                notes.append(
                    f"The fit cannot estimate {source.rows(table.index[is_open][is_broken])}. Its "
                    f"columns from {listed(self._sources(is_tied))} were redundant, by a relation "
                    "that held in every fitted row and does not hold there, so those predictions "
                    "and intervals are not supported by data."
                )
        if (vector := self.null_vector) is not None:
            is_broken = is_open & vector.broken(X, [one.places(table) for one in self.effects])
            if is_broken.any():
                names = [
                    *(repr(one.name) for one in self.effects),
                    *self._sources(vector.slopes != 0),
                ]
                notes.append(
                    f"The fit cannot estimate {source.rows(table.index[is_broken])}. The fitted "
                    f"rows do not connect the values of {listed(names)} that are combined there, "
                    "so those predictions are not supported by data."
                )
        return notes

    def _sources(self, features: Mask) -> list[str]:
        sources = compress(self.encoding.sources, features)
        return list(dict.fromkeys(repr(name) for own in sources for name in own))

    def _evaluate(
        self,
        table: pd.DataFrame,
        X: Floats,
        shift: Floats | None,
        interval: str | None,
        level: float,
    ) -> Floats:
        eta = self.curve.linear_predictor(X, shift)[None]
        if interval is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                ends = eta + self.curve.margins(X, interval, level, self.precisions(table))
            eta = np.vstack([eta, ends])
        return self.curve.mean(eta)
