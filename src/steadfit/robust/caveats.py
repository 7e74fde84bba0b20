"""What the user should be told about a fit."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.errors import SteadfitWarning, TiesWarning, counted, listed
from steadfit.core.order_statistics import is_two_valued
from steadfit.robust import ties
from steadfit.robust.finish import passes
from steadfit.robust.fit import RobustFit
from steadfit.robust.sample import Survey

ROWS_PER_COEFFICIENT = 3
# A value in this many rows may mark a unit, such as a school. Most units can be rejected only if
# they hold this share of the weight, or else they are a tail.
UNIT_ROWS, UNITS_SHARE = 3, 0.15
# Kept rows that are spread over this many values, by Kish's effective count, pin a slope down.
ENOUGH_VALUES = 10


def caveats(fit: RobustFit, terms: Sequence[str], source: RowBlocks) -> Iterator[Warning]:
    """Warnings for ``fit``, whose monomials have the names ``terms``, on the ``source``."""
    survey = fit.survey
    fit_intercept = survey.basis.standardizer.fit_intercept
    names = np.array(["Intercept"] * fit_intercept + [repr(term) for term in terms])
    # With so few rows, the columns past the rank are redundant only for want of rows.
    n_coefficients = (
        len(names) if survey.sample.rank >= len(survey.sample.y) else survey.sample.rank
    )
    if survey.drawn.n_rows < ROWS_PER_COEFFICIENT * n_coefficients:
        yield SteadfitWarning(
            f"With only {counted(survey.drawn.n_rows, 'row')} for "
            f"{counted(len(terms), 'feature')}, little robustness is possible: "
            "a fit can pass through bad rows as easily as good ones."
        )
    if not survey.basis.kept.all():
        yield SteadfitWarning(
            f"Redundant columns: {listed(names[~survey.basis.kept].tolist(), most=20)}. Each is "
            "constant or a linear combination of earlier columns, and has the coefficient 0."
        )
    outlier = fit.is_outlier(survey.rows)
    yield from _ties(fit, outlier)
    yield from _rejected_values(fit, outlier, names)
    yield from _rejected_groups(fit, source, names.tolist())
    if fit.overrun > 1:
        yield SteadfitWarning(
            "More rows look corrupt than contamination allows, and those left in have moved the "
            f"fit by {fit.overrun:.3g} noise scales. Raise contamination, or use 'auto'."
        )
    if not fit.converged:
        from sklearn.exceptions import ConvergenceWarning

        yield ConvergenceWarning(
            f"The fit did not converge in {passes.MAX_PASSES} passes over the data. "
            "The coefficients are those of the last pass."
        )


def _ties(fit: RobustFit, outlier: Mask) -> Iterator[Warning]:
    sample = fit.survey.sample
    share = ties.modal_share(sample)
    tied = f"Over half of y ({share:.0%} of the rows) is one value. " if share > 0.5 else ""
    advice = (
        " If that value is real, as zeros often are, fit a two-part model: whether y has it, and "
        "the other rows separately. For the mean, use contamination=0."
    ) * (bool(tied) and share < 1 and fit.kind != "least squares")
    if fit.scale == 0:
        percent = int(100 * (sample.weight @ ~outlier) / sample.weight.sum() + 1e-9)
        yield TiesWarning(
            f"{tied}Exact fit: {percent}% of the rows lie exactly on the fitted function, "
            f"so the scale is 0 and any other row is marked as an outlier.{advice}"
        )
    elif tied:
        yield TiesWarning(
            f"{tied}The ties were not taken for an exact fit: the fit uses the other rows too, and "
            f"the scale reflects how far they lie.{advice}"
        )


def _rejected_values(fit: RobustFit, outlier: Mask, names: NDArray[np.str_]) -> Iterator[Warning]:
    """A majority of the rows can be a few large units, whose own feature any slope may fit."""
    survey, weight = fit.survey, fit.survey.sample.weight
    if not fit.scale or weight @ outlier < UNITS_SHARE * weight.sum():
        return
    lost = []
    for place in np.flatnonzero(survey.basis.kept & ~survey.grouping):
        _, unit, n_rows = np.unique(
            survey.observed.columns[place], return_inverse=True, return_counts=True
        )
        total, rejected = np.bincount(unit, weight), np.bincount(unit, weight * outlier)
        is_unit = n_rows >= UNIT_ROWS
        is_lost = is_unit & (2 * rejected > total)
        is_most = 2 * is_lost.sum() > is_unit.sum() > 2
        is_few = (total - rejected).sum() ** 2 < ENOUGH_VALUES * np.square(total - rejected).sum()
        if is_most and is_few and total[is_lost].sum() >= UNITS_SHARE * weight.sum():
            lost.append(f"{names[place]} ({is_lost.sum()} of {is_unit.sum()})")
    if lost:
        yield SteadfitWarning(
            f"Most repeated values were rejected as outliers in: {listed(lost)}. Such a column's "
            "slope rests on its few commonest values, and may be wrong. If they mark units, such "
            "as schools, give each unit the same total weight, or fit their means."
        )


def _rejected_groups(fit: RobustFit, source: RowBlocks, names: Sequence[str]) -> Iterator[Warning]:
    survey = fit.survey
    if not survey.grouping.any():
        return
    groups = _Groups.of(survey)
    tally = partial(groups.tally, fit.without_rows)
    total, rejected = tally(survey.drawn.rows)
    # A sample has too few of a small group's rows to say more than that it may be so.
    if not survey.drawn.is_complete and (4 * rejected > total).any():
        total, rejected = source.summarize("Counting outliers by group", tally, operator.add)
    is_rejected = (total > 0) & (2 * rejected >= total * (1 - 1e-9))
    dummies, sparse = ([names[place] for place in one] for one in (groups.dummies, groups.sparse))
    categories = [*dummies, *(f"not {name}" for name in dummies), "the baseline category"]
    is_rejected[len(categories) - 1] &= len(dummies) > 1
    if lost := list(compress(categories, is_rejected)):
        yield SteadfitWarning(
            f"Half or more of the rows were rejected as outliers in: {listed(lost)}. "
            "The coefficient of such a category rests on few rows, and may be wrong."
        )
    if lost := list(compress(sparse, is_rejected[len(categories) :])):
        yield SteadfitWarning(
            f"One value has most of the weight in: {listed(lost)}. Half or more of the other rows "
            "were rejected as outliers, so such a column's slope rests on few, and may be wrong."
        )


@dataclass(frozen=True)
class _Groups:
    """The places of the standardised columns that pick out rows, and each dummy's ``high`` value.

    A ``sparse`` column is numeric, and 0 in most rows.
    """

    dummies: Indices
    high: Floats
    sparse: Indices

    @classmethod
    def of(cls, survey: Survey) -> "_Groups":
        places, columns = np.flatnonzero(survey.grouping), survey.observed.columns
        is_dummy = np.array([is_two_valued(columns[place]) for place in places])
        return cls(places[is_dummy], columns.max(axis=1)[places[is_dummy]], places[~is_dummy])

    def tally(self, fit: RobustFit, block: Block) -> Floats:
        """Shape (2, n_groups): the weight of each group, and that of its outliers."""
        rows, precision = fit.rows(block)
        count = fit.reading.counts(block).weight
        weights = np.array([count, count * fit.is_outlier(rows, precision)])
        is_baseline, high = np.ones(len(count), dtype=bool), np.zeros((2, len(self.dummies)))
        for number, place in enumerate(self.dummies):
            members = (rows.columns[place] == self.high[number]).nonzero()[0]
            high[:, number], is_baseline[members] = weights[:, members].sum(axis=1), False
        low = weights.sum(axis=1, keepdims=True) - high
        others = np.vstack([is_baseline, rows.columns[self.sparse] != 0])
        return np.hstack([high, low, weights @ others.T])
