"""The bounded sample on which the search for a fit runs."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.core.arrays import DOUBLE_PRECISION, Floats, Indices, Mask, runs
from steadfit.core.blocks import Block, RowBlocks, joined
from steadfit.core.order_statistics import is_two_valued, medians, unique_rows
from steadfit.core.sampling import Draw, draw
from steadfit.core.solving.basis import Basis, Rows, Standardizer, bulk_weight
from steadfit.core.solving.linear_algebra import (
    Design,
    inverse_lower,
    lower_product,
    squared_lengths,
    unit_rows,
)
from steadfit.core.solving.quick_designs import LevelDesign, compact, quickest
from steadfit.core.validation import check_total_weight

SAMPLE_ROWS = 10_000
SAMPLE_ROWS_PER_TERM = 10
# A group with fewer rows than this in the sample is fetched again from all of the data.
RARE_GROUP_ROWS = 20


@dataclass(frozen=True)
class Sample:
    """Distinct rows: the whitened ``design`` (rank, n_rows), standardised ``y``, and ``weight``.

    Weights are scaled so that their sum is about the number of independent observations. If there
    are ``axes``, bad rows are sought only in the span of ``axes @ design``.
    """

    design: Design
    y: Floats
    weight: Floats
    axes: Floats | None = None

    @classmethod
    def of(cls, basis: Basis, rows: Rows, weight: Floats) -> "Sample":
        columns = rows.columns if basis.kept.all() else rows.columns[basis.kept]
        whitener = basis.whitener.compress(basis.kept, axis=1)
        if not (basis.is_well_conditioned and isinstance(levels := compact(columns), LevelDesign)):
            return cls(quickest(lower_product(whitener, columns)), rows.y, weight)
        # Among hundreds of dummies, chance would hide any direction. So search the other columns,
        # as they are and within the levels.
        unwhitener, others = inverse_lower(whitener), (~levels.is_level).nonzero()[0]
        others = others[others >= basis.standardizer.fit_intercept]
        axes = unit_rows(np.concatenate([unwhitener[others], whitener.T[others]]))
        return cls(replace(levels, whitener=whitener, unwhitener=unwhitener), rows.y, weight, axes)

    def take(self, rows: Indices, weight: Floats) -> "Sample":
        """Some of the rows, in order, with a new ``weight``."""
        design = self.design if len(rows) == len(self.y) else self.design.take(rows, axis=1)
        return Sample(design, self.y[rows], weight, self.axes)

    @property
    def rank(self) -> int:
        return len(self.design)

    @cached_property
    def capped_weight(self) -> Floats:
        """``weight``, with the heaviest row cut down to the next.

        Any fit can pass through one row, so its copies say nothing about the noise's scale.
        """
        return np.minimum(self.weight, np.sort(self.weight)[-2:][0])

    @property
    def duplicate_share(self) -> float:
        """The share of the weight that the cap removes."""
        return float(1 - self.capped_weight.sum() / self.weight.sum())

    @cached_property
    def df_weight(self) -> float:
        """The weight of ``rank`` observations, which a fit can match whatever the responses are."""
        return self.rank * min(1.0, float(medians(self.weight)))

    @cached_property
    def df_share(self) -> float:
        return min(self.df_weight / self.capped_weight.sum(), 0.95)

    @cached_property
    def has_ties(self) -> bool:
        """Whether any two of the rows have the same response."""
        ordered = np.sort(self.y)
        return bool((ordered[1:] == ordered[:-1]).any())

    def residuals(self, coef: Floats) -> Floats:
        return self.y - coef @ self.design

    @cached_property
    def searched(self) -> Floats:
        """The part of the design in which bad rows are sought."""
        return np.asarray(self.design) if self.axes is None else self.axes @ self.design


@dataclass(frozen=True)
class Survey:
    """What one look at the data found.

    ``columns`` are the sample's standardised columns. ``grouping`` marks those that pick out a
    group of rows: dummies and mostly-zero columns. It ``lacks_rows`` if there are no more of them
    than coefficients, so that a fit can make every residual 0. With precision weights, ``columns``
    and the sample are `Rows.equalized`, and the ``observed`` rows are not.
    """

    drawn: Draw
    basis: Basis
    sample: Sample
    columns: Floats
    grouping: Mask
    lacks_rows: bool
    observed: Rows

    @cached_property
    def bulk(self) -> Floats:
        return bulk_weight(self.kept_columns)

    @property
    def kept_columns(self) -> Floats:
        return self.columns if self.basis.kept.all() else self.columns[self.basis.kept]

    @cached_property
    def is_level(self) -> Mask:
        """The columns that are dummies of a category with so many levels that it is `compact`."""
        is_level = np.zeros(len(self.columns), dtype=bool)
        if isinstance(design := self.sample.design, LevelDesign):
            is_level[self.basis.kept] = design.is_level
        return is_level

    @property
    def rows(self) -> Rows:
        return Rows(self.columns, self.sample.y)

    @property
    def without_rows(self) -> "Survey":
        """All that a pass needs, and small enough to send with each of its tasks."""
        none, sample = np.arange(0), self.sample
        return replace(
            self,
            drawn=replace(self.drawn, rows=self.drawn.rows.take(none)),
            sample=Sample(np.empty((sample.rank, 0)), sample.y[none], sample.weight[none]),
            columns=self.columns[:, none],
            observed=self.observed.take(none),
        )


@dataclass(frozen=True)
class Model:
    """What is fitted: the monomials' ``powers``, and the input's relative rounding error."""

    powers: Indices
    fit_intercept: bool
    precision: Floats | float = DOUBLE_PRECISION


def sample_size(n_terms: int) -> int:
    return max(SAMPLE_ROWS, SAMPLE_ROWS_PER_TERM * n_terms)


def take_survey(
    source: RowBlocks,
    model: Model,
    seed: int,
    drawn: Draw | None = None,
    *,
    by_content: bool = False,
) -> Survey:
    """Sample the rows in one pass, unless an earlier one has ``drawn`` them.

    A second pass fetches rare groups that may have been missed. ``by_content`` is as in `draw`.
    """
    size = sample_size(len(model.powers))
    drawn = drawn or draw(source, "Sampling", size=size, seed=seed, by_content=by_content)
    check_total_weight(drawn.total_weight)
    basis, observed = _coordinates(drawn.rows, model)
    if drawn.is_complete or (
        basis.kept.all() and not _grouping(basis, observed, drawn.rows.weight).any()
    ):
        return _merged(drawn, basis, observed)
    is_rare = partial(_is_rare, basis=basis, size=size)
    rare = draw(
        source,
        "Sampling rare groups",
        size=size // 2,
        seed=seed + 1,
        eligible=is_rare,
        by_content=by_content,
    )
    if not rare.n_rows:
        return _merged(drawn, basis, observed)
    is_common = ~_are_rare(observed.equalized.columns, basis, size)
    del observed  # It is as large as the sample.
    rows = joined([drawn.rows.take(is_common), rare.rows])
    return describe(replace(drawn, rows=rows), model)


def _is_rare(block: Block, basis: Basis, size: int) -> Mask:
    return _are_rare(basis.standardizer.rows(block).columns, basis, size)


def _are_rare(columns: Floats, basis: Basis, size: int) -> Mask:
    """Rows of a kind that the sample lacks or nearly lacks. A group of k rows has leverage 1/k."""
    leverage = squared_lengths(basis.whiten(columns)) * bulk_weight(columns) / size
    threshold = max(1 / RARE_GROUP_ROWS, 3 * len(basis.whitener) / size)
    return (leverage > threshold) | basis.breaks_a_relation(columns)


def describe(drawn: Draw, model: Model, *, wide: bool = False) -> Survey:
    """Standardise, merge and whiten the drawn rows. ``wide`` is as in `Standardizer.learn`."""
    return _merged(drawn, *_coordinates(drawn.rows, model, wide=wide))


def _coordinates(rows: Block, model: Model, *, wide: bool = False) -> tuple[Basis, Rows]:
    """The basis that suits the ``rows``, and the rows as `Standardizer.observed` gives them."""
    standardizer = Standardizer.learn(
        rows, model.powers, fit_intercept=model.fit_intercept, wide=wide
    )
    observed = standardizer.observed(rows)
    columns = observed.equalized.columns
    return Basis.learn(standardizer, columns, rows.weight, precision=model.precision), observed


def _merged(drawn: Draw, basis: Basis, observed: Rows) -> Survey:
    """The survey of the drawn rows, with the copies of each made one."""
    kept, rows = slice(None) if basis.kept.all() else basis.kept, observed.equalized
    table = np.concatenate([rows.columns[kept], rows.y[None]])
    distinct, weight = _distinct_rows(table, drawn.rows.weight)
    observed = observed.take(distinct)
    rows = observed.equalized
    weight = weight / _weight_unit(rows.columns[kept], rows.y, weight)
    sample, grouping = Sample.of(basis, rows, weight), _grouping(basis, observed, weight)
    lacks_rows = len(rows.columns) >= drawn.n_rows or sample.rank >= len(weight)
    return Survey(drawn, basis, sample, rows.columns, grouping, lacks_rows, observed)


def _grouping(basis: Basis, observed: Rows, weight: Floats) -> Mask:
    """Dummies and mostly-zero columns, unless they are constant or redundant."""
    columns = observed.columns
    grouping = basis.kept & (np.einsum("ij,j->i", columns == 0, weight) >= weight.sum() / 2)
    unsure = basis.kept & ~grouping
    unsure[unsure] = is_two_valued(columns[unsure, :50])  # The first rows rule out most columns.
    # A column that is kept is not all 0, but it may be all 1.
    for place in unsure.nonzero()[0]:
        grouping[place] = np.ptp(columns[place]) > 0 and is_two_valued(columns[place])
    return grouping


def _distinct_rows(table: Floats, weight: Floats) -> tuple[Indices, Floats]:
    """One of each set of equal rows, and the set's weight.

    Their order depends neither on the given order nor on the units, so neither does the search.
    """
    # Sort by a key that ignores the columns' signs, and then by one that does not. NumPy's sums
    # give equal rows equal keys, which BLAS does not promise.
    unsigned, signed = np.zeros((2, len(weight)))
    factors, step = 1e3 * np.sqrt(np.arange(len(table)) + np.pi), 1 + 2**14 // len(weight)
    for run in runs(len(table), step):
        columns = table[run]
        # No cell swamps a key.
        terms = columns / (1e3 + np.abs(columns)) * factors[run, None]
        signed += terms.sum(axis=0)
        unsigned += np.abs(terms).sum(axis=0)
    firsts, sets = unique_rows(table, np.array([signed, unsigned.astype(np.float32)]))
    return firsts, np.bincount(sets, weight).astype(np.float64)


def _weight_unit(columns: Floats, y: Floats, weight: Floats) -> float:
    """The weight that is worth one observation: ``sum w^2 / sum w``, the largest 1% capped.

    Copies of a row are no new evidence, and the cap keeps one heavily duplicated row from making
    the rest look like a handful. But if both x and y take few values, independent rows coincide by
    themselves, and then each counts.
    """
    ordered = np.sort(weight)
    cap = ordered[int(0.99 * (len(ordered) - 1))]
    capped = np.minimum(ordered / cap, 1)
    unit = float(cap * (capped @ capped) / capped.sum())
    if 1 + np.count_nonzero(np.diff(np.sort(y))) > max(len(y) / 2, 10):
        return unit
    is_tabulated = 2 * len(_distinct_rows(columns, weight)[0]) <= len(y) + 1
    return min(unit, max(1, weight.sum() / SAMPLE_ROWS)) if is_tabulated else unit
