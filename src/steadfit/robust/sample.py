"""The bounded sample on which the search for a fit runs."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.basis import Basis, Rows, Standardizer, bulk_weight
from steadfit.core.blocks import Block, RowBlocks, joined
from steadfit.core.sampling import draw

SAMPLE_ROWS = 10_000
SAMPLE_ROWS_PER_TERM = 10
# A group with fewer rows than this in the sample is fetched again from all of the data.
RARE_GROUP_ROWS = 20


@dataclass(frozen=True)
class Sample:
    """Distinct rows: the whitened ``design`` (rank, n_rows), standardised ``y``, and ``weight``.

    Weights are scaled so that their sum is about the number of independent observations.
    """

    design: Floats
    y: Floats
    weight: Floats

    @property
    def rank(self) -> int:
        return len(self.design)

    @cached_property
    def free_share(self) -> float:
        """The share of the weight that a fit can match exactly, whatever the responses are.

        That is the ``rank`` heaviest rows: p / n for equal weights, and more if a row is repeated.
        """
        return float(np.sort(self.weight)[-self.rank :].sum() / self.weight.sum())

    def residuals(self, coef: Floats) -> Floats:
        return self.y - coef @ self.design


@dataclass(frozen=True)
class Survey:
    """What one look at the data found.

    ``columns`` are the sample's standardised columns. ``grouping`` marks those that pick out a
    group of rows: dummies and mostly-zero columns. One unit of ``sample.weight`` stands for
    ``weight_unit`` of the user's weight.
    """

    basis: Basis
    sample: Sample
    columns: Floats
    grouping: Mask
    n_rows: int
    total_weight: float
    weight_unit: float

    @property
    def rows(self) -> Rows:
        return Rows(self.columns, self.sample.y)


def survey(
    source: RowBlocks, powers: Indices, *, fit_intercept: bool, precision: float, seed: int
) -> Survey:
    """Sample the rows in one pass, and in a second if rare groups may have been missed."""
    size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_TERM * len(powers))
    drawn = draw(source, "Sampling", size=size, seed=seed)
    describe = partial(
        _describe,
        powers=powers,
        fit_intercept=fit_intercept,
        precision=precision,
        n_rows=drawn.n_rows,
        total_weight=drawn.total_weight,
    )
    found = describe(drawn.rows)
    if drawn.is_complete or (found.basis.kept.all() and not found.grouping.any()):
        return found
    is_rare = partial(_is_rare, basis=found.basis, sample_size=size)
    rare = draw(source, "Sampling rare groups", size=size // 2, seed=seed + 1, eligible=is_rare)
    return describe(joined([drawn.rows.take(~is_rare(drawn.rows)), rare.rows]))


def _is_rare(block: Block, basis: Basis, sample_size: int) -> Mask:
    """Rows of a kind that the sample lacks or nearly lacks. A group of k rows has leverage 1/k."""
    columns = basis.standardizer.columns(block.X)
    leverage = np.square(basis.whitener @ columns).sum(axis=0) * bulk_weight(columns) / sample_size
    threshold = max(1 / RARE_GROUP_ROWS, 3 * len(basis.whitener) / sample_size)
    return (leverage > threshold) | basis.breaks_a_relation(columns)


def _describe(
    rows: Block,
    *,
    powers: Indices,
    fit_intercept: bool,
    precision: float,
    n_rows: int,
    total_weight: float,
) -> Survey:
    standardizer = Standardizer.learn(rows, powers, fit_intercept=fit_intercept)
    columns, y, weight = _distinct_rows(
        standardizer.columns(rows.X), standardizer.response(rows.y), rows.weight
    )
    unit = _weight_unit(weight)
    weight = weight / unit
    basis = Basis.learn(standardizer, columns, weight, precision=precision)
    is_low = columns == columns.min(axis=1, keepdims=True)
    is_high = columns == columns.max(axis=1, keepdims=True)
    grouping = (is_low | is_high).all(axis=1) | ((columns == 0) @ weight >= weight.sum() / 2)
    grouping &= ~is_low.all(axis=1)
    sample = Sample(basis.whitener @ columns, y, weight)
    return Survey(basis, sample, columns, grouping, n_rows, total_weight, unit)


def _distinct_rows(columns: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Merge equal rows, in an order that depends neither on the given order nor on the units."""
    table = np.empty((len(columns) + 1, len(y)))
    table[:-1], table[-1] = columns, y
    # Sort by a key that ignores the columns' signs, and then by one that does not. Adding up one
    # column at a time gives equal rows equal keys, which BLAS does not promise.
    unsigned, signed = np.zeros((2, len(y)))
    for index, column in enumerate(table):
        term = column * np.sqrt(index + np.pi)
        unsigned += np.abs(term)
        signed += term
    order = np.lexsort(np.array([signed, np.log1p(unsigned).astype(np.float32)]))
    repeats = np.flatnonzero(np.diff(signed[order]) == 0) + 1
    repeats = repeats[(table[:, order[repeats]] == table[:, order[repeats - 1]]).all(axis=0)]
    firsts = np.delete(np.arange(len(y)), repeats)
    table = table.take(order[firsts], axis=1)
    return table[:-1], table[-1], np.add.reduceat(weight[order], firsts)


def _weight_unit(weight: Floats) -> float:
    """The weight that is worth one observation: ``sum w^2 / sum w``, the largest 1% capped.

    Copies of a row are no new evidence, so multiplying all weights must change no test. The cap
    keeps one pile of copies from making the rest look like a handful of rows.
    """
    ordered = np.sort(weight)
    cap = ordered[int(0.99 * (len(ordered) - 1))]
    capped = np.minimum(ordered / cap, 1)
    return float(cap * (capped @ capped) / capped.sum())
