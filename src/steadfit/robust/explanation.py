"""What a fit did with the data, and how the model fails to suit it, in the user's own columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.blocks import Block
from steadfit.core.errors import CautionWarning, MisfitWarning, SteadfitWarning, backticked, counted
from steadfit.core.order_statistics import bins_of, quantile
from steadfit.core.sampling import thin
from steadfit.core.solving.basis import Rows
from steadfit.diagnostics.bends import Bend, bend_along, screening_p_values, without_a_cluster
from steadfit.diagnostics.cells.codes import is_code_like, missing_codes
from steadfit.diagnostics.regions import region_of
from steadfit.robust.fit import RobustFit
from steadfit.robust.ties import modal_share

# Rows are said to be discounted below the first weight or, if hardly any are, the second.
DISCOUNTED = 0.1, 0.5
# A fit that keeps less than this share of the weight draws a warning.
SLIVER = 1 / 3
# A bend or a gap between the mean and the fit draws a warning from this many noise scales.
LARGE_MISFIT = 0.5
BEND_ROWS, MOST_BENDS = 2000, 3
FITTED_VALUE = "the fitted value"


@dataclass(frozen=True)
class Vocabulary:
    """The user's names for a sample of rows.

    ``columns`` are the user's own, with categories as objects. ``n_terms`` counts the coefficients
    that a numeric one has already, if more than 1. ``features`` names the columns of X. Advice is
    in a formula's terms only if the user ``has_formula``.
    """

    columns: Mapping[str, NDArray[Any]]
    features: Sequence[str]
    response: str = "y"
    n_terms: Mapping[str, int] = field(default_factory=dict)
    has_formula: bool = False


@dataclass(frozen=True)
class Explanation:
    """Of a ``fit``, from a ``sample`` of its rows whose weights stand for all of them."""

    fit: RobustFit
    sample: Block
    words: Vocabulary

    def warnings(self) -> Iterator[Warning]:
        yield from self._discounting()
        yield from self._codes()
        if self.bend and self.bend[1].size >= LARGE_MISFIT:
            yield MisfitWarning(self._describe(*self.bend))
        if self.skew:
            yield MisfitWarning(self.skew)

    def remarks(self) -> Iterator[str]:
        """What is worth saying in a summary, and too common for a warning."""
        if self.bend and self.bend[1].size < LARGE_MISFIT:
            yield self._describe(*self.bend)
        if self.fit.noise.terms and self.fit.scale:
            noise, weight = self.fit.scale * self.fit.noise_factor(self._rows), self.sample.weight
            low, high = (self._y_unit * quantile(noise, weight, share) for share in (0.025, 0.975))
            if high > 1.5 * low:
                yield (
                    f"The noise is unequal: its scale runs from {low:.3g} to {high:.3g} in 95% of "
                    "the rows. Flags and prediction intervals follow it."
                )

    @cached_property
    def bend(self) -> tuple[str, Bend] | None:
        """The largest, and its column. Correlated columns would all show the same one."""
        fit = self.fit
        if not self._can_misfit:
            return None
        if fit.is_forced:
            return replace(self, fit=fit.without_caution).bend
        noise, weight = fit.noise_factor(self._rows), self.sample.weight * self._precision
        # A cautious fit has blamed bad rows for what it discounts, though perhaps only in part.
        if fit.efficient is not None:
            weight = weight * self._weights**2
        size = max(BEND_ROWS, 10 * fit.survey.sample.rank)
        rows, weight = thin(weight, size, 0)
        if not len(rows):
            return None
        weight = weight / weight.max()
        weight *= weight.sum() / (weight @ weight)
        residuals = (self._residuals / (fit.scale * noise))[rows]
        numeric = {name: x[rows] for name, x in self.words.columns.items() if x.dtype != object}
        if len(self.words.columns) > 1:
            numeric[FITTED_VALUE] = self._fitted[rows]
        screened = without_a_cluster(residuals, weight)
        if not screened.any():
            return None
        p_values = self._p_values(numeric, residuals, screened)
        suspects = sorted(numeric, key=p_values.__getitem__)[:MOST_BENDS]
        if not (suspects := [name for name in suspects if p_values[name] < 0.05 / len(numeric)]):
            return None
        design = self._design(rows) / noise[rows]
        bends = [
            (name, bend)
            for name in suspects
            if (bend := bend_along(numeric[name], design, residuals, weight, self._n_knots(name)))
        ]
        # The fitted value shares the bend of any column that it follows.
        return max(
            bends, key=lambda one: one[1].size / (1 + (one[0] == FITTED_VALUE) / 4), default=None
        )

    def _p_values(
        self, columns: Mapping[str, Floats], residuals: Floats, weight: Floats
    ) -> dict[str, float]:
        p_values: dict[str, float] = {}
        for n_knots, run in groupby(columns, self._most_knots):
            while names := list(islice(run, 50)):
                batch = np.array([columns[name] for name in names], dtype=np.float64)
                own = screening_p_values(batch, residuals, weight, n_knots)
                p_values.update(zip(names, own.tolist(), strict=True))
        return p_values

    def _design(self, rows: Indices) -> Floats:
        """As `bend_along` takes it."""
        basis, columns = self.fit.survey.basis, self._rows.columns.take(rows, axis=1)
        has_levels = self.fit.survey.is_level.any()
        design = columns[basis.kept] if has_levels else basis.whitener @ columns
        if basis.standardizer.fit_intercept:
            return design
        return np.vstack([design, np.ones(len(rows))])  # The want of an intercept is no bend.

    @property
    def term_to_try(self) -> str | None:
        if self.bend is None:
            return None
        name, bend = self.bend
        if name == FITTED_VALUE:
            is_plain = self.words.response.isidentifier() and bend.is_convex
            if is_plain and self.sample.y.min() > 0:
                return f"log({self.words.response}) as the response"
            return "interactions, or a transform of the response"
        if not self.words.has_formula:
            return {"log": "its logarithm", "square": "its square", "spline": "a spline"}[bend.term]
        quoted = backticked(name)
        return {
            "log": f"log({quoted})",
            "square": f"I({quoted}**2)",
            "spline": f"bs({quoted}, df={self._n_knots(name)})",
        }[bend.term]

    @cached_property
    def skew(self) -> str | None:
        """A long tail on one side, which unlike a group of outliers has rows all the way out."""
        fit, y, weight = self.fit, self.sample.y, self.sample.weight
        if not self._can_misfit:
            return None
        if self.bend and self.bend[1].explained > 0.5:  # Then the tail is the bend's.
            return None
        # A junk feature can give any fitted value.
        weight = weight * (np.abs(self._fitted) <= np.abs(self._rows.y).max())
        share = weight / (weight.sum() + TINY)
        residuals = fit.misfit(self._rows) / fit.scale
        side = np.sign(share @ residuals.clip(-16, 16))
        shell = bins_of(side * residuals, np.array([-2.0, 2, 4, 8, 16]))
        other, _, *tail = np.bincount(shell, share, 5)[:5]
        is_tail = tail[0] > 2 * other and tail[0] >= tail[2] and tail[1] > max(0.02, tail[2] / 2)
        gap = side * (share @ self._residuals.clip(-32 * fit.scale, 32 * fit.scale)) / fit.scale
        if not (is_tail and tail[2] and gap > LARGE_MISFIT):
            return None
        if side * (share @ self._rows.y - quantile(self._rows.y, self.sample.weight)) <= 0:
            return None
        mean, name = share @ y, self.words.response
        about, digits = ("", 4) if len(y) >= fit.survey.drawn.n_rows else ("about ", 2)
        means = (
            float(f"{one:.{digits}g}")
            for one in (mean, mean - self._y_unit * (share @ self._residuals))
        )
        observed, typical = (f"{about}{one:,.12g}" for one in means)
        advice = f", or model log({name})" * bool(side > 0 and y.min() > 0 and name.isidentifier())
        return (
            "The response is strongly skewed, so the fit follows the typical row and not the mean: "
            f"{name!r} averages {observed}, and its fitted values {typical}. The flagged rows may "
            f"be its honest tail. For the mean, use contamination=0{advice}."
        )

    def _describe(self, name: str, bend: Bend) -> str:
        along = name if name == FITTED_VALUE else repr(name)
        flagged = (
            f" Of the flagged rows, {bend.explained:.0%} lie on that curve and may be right."
        ) * (bend.explained > 0.5 and bend.size >= LARGE_MISFIT)
        is_spline = bend.term == "spline" and name != FITTED_VALUE
        instead = " in place of that column's terms" * is_spline
        return (
            f"The model misses a bend along {along}, of {bend.size:.2g} noise scales. "
            f"Try {self.term_to_try}{instead}.{flagged}"
        )

    def _discounting(self) -> Iterator[Warning]:
        fit, weight = self.fit, self.sample.weight
        own = self._weights * self._precision
        kept = weight @ own / weight.sum()
        if fit.efficient is None and kept >= SLIVER:
            return
        limit = DISCOUNTED[bool(weight @ (own < DISCOUNTED[0]) < 0.02 * weight.sum())]
        rows = f"a weight under {limit} to {self._which(own < limit)}"
        if fit.efficient is not None:
            gap = (fit.coef - fit.efficient.coef) @ self._rows.columns
            apart = quantile(np.abs(gap), weight) / (fit.scale + TINY)
            lead = (
                "As asked, this is a cautious fit, though no rows seemed to pull the efficient one."
                if fit.is_forced
                else "Rows close to the bulk were pulling the efficient fit, so this is a cautious "
                "one."
            )
            yield CautionWarning(
                f"{lead} It gives {rows}, and keeps {kept:.0%} of the weight. At the median row, "
                f"the two differ by {apart:.2g} noise scales. If those rows are right, use "
                "caution='never'."
            )
        if kept < SLIVER:
            yield CautionWarning(
                f"The fit rests on only {kept:.0%} of the weight, and may describe no more than a "
                f"part of the table. It gives {rows}."
            )

    def _which(self, rows: Mask) -> str:
        drawn, weight = self.fit.survey.drawn, self.sample.weight
        if len(rows) >= drawn.n_rows:
            count = counted(int(rows.sum()), "row")
        else:
            count = (
                f"about {float(f'{drawn.n_rows * (weight @ rows) / weight.sum():.2g}'):,.0f} rows"
            )
        if region := region_of(rows, weight, self.words.columns):
            return f"{count}, mostly with {region}"
        above = weight @ (rows & (self._residuals > 0)) / (weight @ rows + TINY)
        if rows.any() and abs(above - 0.5) > 0.2:
            return f"{count}, mostly {'above' if above > 0.5 else 'below'} the fit"
        return count

    def _codes(self) -> Iterator[Warning]:
        if self.fit.cells is not None or self.fit.survey.lacks_rows:
            return
        # A quick look first: a code that does harm is far out and repeated, in rows that fit.
        fits, columns = self._weights > 0, self._rows.columns
        far = map(np.sort, map(np.compress, fits & ((columns > 3) | (columns < -3)), columns))
        if not (self.fit.survey.grouping.any() or any((x[1:] == x[:-1]).any() for x in far)):
            return
        scale, said = self._y_unit * self.fit.scale, set()
        for code in missing_codes(self.sample, self._y_unit * self._residuals, scale):
            name, column = self._source(code.column, code.value)
            value = float(column[self.sample.X[:, code.column] == code.value][0])
            if (name, value) not in said and is_code_like(value, column, self.sample.weight):
                said.add((name, value))
                yield SteadfitWarning(
                    f"In {name!r}, {value:.12g} looks like a code for a missing value: it is in "
                    f"{100 * code.share:.2g}% of the rows, far from the rest, and has flattened "
                    "the slope. If so, treat it as missing, or use cells=True."
                )

    def _source(self, feature: int, value: float) -> tuple[str, Floats]:
        """The user's column behind a ``value`` of a feature, such as of its square."""
        rows, name = self.sample.X[:, feature] == value, self.words.features[feature]
        sources = [
            (own, x)
            for own, x in self.words.columns.items()
            if own in name and x.dtype != object and (x[rows] == x[rows][0]).all()
        ]
        return max(sources, key=lambda one: len(one[0]), default=(name, self.sample.X[:, feature]))

    @cached_property
    def _can_misfit(self) -> bool:
        """Exact fits and tied responses have their own warnings. Least squares rejects no row."""
        survey = self.fit.survey
        if self.fit.kind == "least squares":
            return False
        return self.fit.scale > 0 and not survey.lacks_rows and modal_share(survey.sample) < 0.5

    def _most_knots(self, name: str) -> int:
        now = self.words.n_terms.get(name, 1)
        return min(3 + 2 * now, 9 + now)

    def _n_knots(self, name: str) -> int:
        """Also the coefficients of the spline to try: more than now, and fewer than its values."""
        n_values = len(np.unique(self.words.columns.get(name, self.sample.y)))
        return max(min(self._most_knots(name), n_values - 1), 3)

    @cached_property
    def _mended(self) -> tuple[Rows, Floats | float]:
        return self.fit.rows(self.sample)

    @property
    def _rows(self) -> Rows:
        return self._mended[0]

    @property
    def _precision(self) -> Floats | float:
        return self._mended[1]

    @cached_property
    def _residuals(self) -> Floats:
        return self._rows.residuals(self.fit.coef)

    @property
    def _fitted(self) -> Floats:
        return self._rows.y - self._residuals

    @cached_property
    def _weights(self) -> Floats:
        return self.fit.weigh(self._rows)

    @property
    def _y_unit(self) -> float:
        return self.fit.survey.basis.standardizer.y_unit
