"""Predictions for new rows. This is all of a model that has to be saved for them."""

import warnings
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import expit

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import block_rows
from steadfit.core.errors import InputError, SteadfitWarning, listed
from steadfit.core.polynomial import Polynomial
from steadfit.files import columns
from steadfit.files.source import Source
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import Categories, Column
from steadfit.inference.intervals import Uncertainty
from steadfit.methods.relations import Relations

INTERVALS = ("confidence", "prediction")
INVERSE_LINKS = {"identity": np.asarray, "log": np.exp, "logit": expit}


@dataclass(frozen=True)
class Curve:
    """``clip(inverse_link(polynomial(features)))``, and its ``uncertainty`` if that is known."""

    polynomial: Polynomial
    link: str = "identity"
    clip: tuple[float, float] = (-np.inf, np.inf)
    uncertainty: Uncertainty | None = None

    def evaluate(self, X: Floats, interval: str | None = None, level: float = 0.95) -> Floats:
        """Shape (1, n_rows), or (3, n_rows) with the ends of an ``interval``."""
        step = block_rows(len(self.polynomial.coef) + 1)
        blocks = np.split(X, range(step, len(X), step))
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.hstack([self._block(block, interval, level) for block in blocks])
            return np.clip(INVERSE_LINKS[self.link](values), *self.clip)

    def _block(self, X: Floats, interval: str | None, level: float) -> Floats:
        monomials = self.polynomial.monomials.evaluate(X)
        fit = self.polynomial.intercept + self.polynomial.coef @ monomials
        if interval is None or self.uncertainty is None:
            return fit[None]
        offsets = getattr(self.uncertainty, interval)(monomials, level)
        return np.array([fit, *(fit + offset for offset in offsets)])


@dataclass(frozen=True)
class Predictor:
    encoding: Encoding
    curve: Curve
    relations: Relations | None = None

    def predict(self, source: Source, interval: str | None, level: float) -> pd.DataFrame:
        """The column fit, and lower and upper for an ``interval``. An incomplete row has NaN."""
        predicted, notes = self.predict_with_notes(source, interval, level)
        for note in notes:
            warnings.warn(note, SteadfitWarning, stacklevel=3)
        return predicted

    def predict_with_notes(
        self, source: Source, interval: str | None, level: float
    ) -> tuple[pd.DataFrame, list[str]]:
        self.check(interval, level)
        table = self._inputs(source)
        is_known = table.notna().all(axis=1).to_numpy(copy=True)
        complete = table if is_known.all() else table[is_known]
        X = self.encoding.matrix(complete)
        is_finite = np.asarray(np.isfinite(X).all(axis=1))
        notes = self._unsupported(complete, X, is_finite, source)
        is_known[is_known] = is_finite
        names = ["fit", "lower", "upper"] if interval else ["fit"]
        values = np.full((len(names), len(table)), np.nan)
        values[:, is_known] = self.curve.evaluate(
            X if is_finite.all() else X[is_finite], interval, level
        )
        if not is_known.all():
            gaps = [repr(name) for name, column in table.items() if column.hasnans]
            causes = [f"a value of {listed(gaps)} is missing"] * bool(gaps)
            causes += ["a transform has no finite value"] * (not is_finite.all())
            rows = source.rows(np.flatnonzero(~is_known))
            notes.append(f"No prediction for {rows}: {' or '.join(causes)}.")
        return pd.DataFrame(dict(zip(names, values, strict=True)), index=source.labels), notes

    def check(self, interval: str | None, level: float) -> None:
        if interval is not None and interval not in INTERVALS:
            raise InputError(f"interval must be 'confidence' or 'prediction', got {interval!r}.")
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
        if interval is not None and self.curve.uncertainty is None:
            raise InputError(
                "This model has no standard errors, so it gives no intervals. They need the "
                "method 'robust', and more rows than coefficients."
            )
        if names := self.encoding.not_rowwise:
            raise InputError(
                f"{names[0]} depends on the other rows of its table, so new rows cannot be "
                "encoded as the fitted ones were. Use center or scale, or make it a column."
            )

    def _unsupported(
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
        if self.relations is None:
            return notes
        is_open = is_finite & ~is_unseen
        is_broken, is_tied = self.relations.broken(X if is_open.all() else X[is_open])
        if is_broken.any():
            sources = compress(self.encoding.sources, is_tied)
            names = dict.fromkeys(repr(name) for own in sources for name in own)
            notes.append(
                f"The fit cannot estimate {source.rows(table.index[is_open][is_broken])}. Its "
                f"columns from {listed(list(names))} were redundant, by a relation that held in "
                "every fitted row and does not hold there, so those predictions and intervals "
                "are not supported by data."
            )
        return notes

    def _inputs(self, source: Source) -> pd.DataFrame:
        kinds = {source.require(name): kind for name, kind in self.encoding.inputs.items()}
        marks = (*self.encoding.missing, *source.notation.missing)
        source.notation = replace(source.notation, missing=marks)
        raw = source.read(as_text=[name for name, kind in kinds.items() if kind == "category"])
        levels = {
            factor.argument.name: factor.levels
            for factor in self.encoding.factors
            if isinstance(factor, Categories) and isinstance(factor.argument, Column)
        }
        table = {name: raw[name] for name in kinds}
        for name, kind in kinds.items():
            if kind == "number":
                table[name] = columns.as_numbers(raw[name], source)
            elif kind == "category":
                table[name] = columns.as_categories(raw[name], source, known=levels.get(name, ()))
        return pd.DataFrame(table, index=raw.index, copy=False)
