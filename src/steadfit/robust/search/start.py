"""A first fit that is near the bulk of the rows even when nearly half are far from it.

It stands in for the S-estimate of an MM-estimator (Maronna, Martin, Yohai and Salibian-Barrera,
*Robust Statistics*, chapter 5), and like Pena and Yohai's start it needs no random subsets. The
candidates, and the vote that chooses among them, are our own.
"""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.order_statistics import quantile
from steadfit.core.sampling import evened, thin
from steadfit.core.solving import bisquare
from steadfit.core.solving.basis import BULK_RADIUS, bulk_weight
from steadfit.core.solving.linear_algebra import regress
from steadfit.core.solving.quick_designs import compact
from steadfit.core.solving.reweighting import (
    Iterate,
    absolute_weights,
    dense_step,
    from_zero,
    reweight,
)
from steadfit.robust.regression import Fit
from steadfit.robust.sample import Sample, Survey
from steadfit.robust.search.projections import LEFT_OUT, central_rows
from steadfit.robust.search.vote import elect, is_alike

START_ROWS = 1_000
START_ROWS_PER_COLUMN = 40


def robust_start(survey: Survey, floor: float, seed: int) -> Fit:
    """The start, with its 50% breakdown scale, which is at least ``floor``."""
    sample = replace(survey.sample, weight=survey.sample.capped_weight * _without_far_tails(survey))
    bulk = survey.bulk * bulk_weight(sample.y[None])
    size = max(START_ROWS, START_ROWS_PER_COLUMN * sample.rank)
    # Medians of rows with one weight take a third of the time, and half of the size is plenty.
    rows, weight = thin(
        evened(sample.weight) if size / 2 < len(sample.y) <= size else sample.weight, size, seed
    )
    thinned = sample.take(rows, weight)
    winner = elect(sample, _candidates(thinned, bulk[rows], floor))
    return _refit_groups(survey, sample, winner, floor) if survey.grouping.any() else winner


def _candidates(sample: Sample, bulk: Floats, floor: float) -> list[Fit]:
    fits: list[Fit] = []

    def propose(chosen: Mask | bool) -> None:
        coef = least_absolute(sample, sample.weight * bulk * np.where(chosen, 1, LEFT_OUT))
        if not any(is_alike(sample, coef, fit) for fit in fits):
            fits.append(_concentrate(sample, coef, floor))

    propose(True)
    propose(central_rows(sample, bulk, sample.residuals(fits[0].coef)))
    # A tight cluster of bad rows offers the tightest fit of all, and fits the clean rows worst.
    misfit = np.abs(sample.residuals(min(fits, key=lambda fit: fit.scale).coef))
    propose(misfit >= quantile(misfit, sample.weight))
    return fits


def least_absolute(sample: Sample, weight: Floats) -> Floats:
    """Approach the least absolute deviations fit by a few reweightings."""

    def weigh(fit: Iterate) -> Floats:
        if not fit.n_steps:
            return weight
        smoothing = 0.2 * fit.weights.dot(np.abs(fit.residuals)) / fit.weights.sum() + 1e-15
        return weight * absolute_weights(fit.residuals, smoothing)

    return from_zero(sample.design, sample.y, weigh, n_steps=6).coef


def _concentrate(sample: Sample, coef: Floats, floor: float) -> Fit:
    """Move to the nearest fit that is tight on half of the rows, as an S-estimator does."""
    step, cutoff = dense_step(sample.design, sample.y), bisquare.SCALE_CUTOFF

    def rescaled(fit: Iterate) -> Iterate:
        scale = bisquare.median_scale(fit.residuals, sample.weight, sample.df_share)
        return Iterate(fit.coef, fit.residuals, max(scale, floor))

    coef, residuals, scale, *_ = reweight(
        rescaled(Iterate(coef, sample.residuals(coef))),
        lambda fit: sample.weight * bisquare.weights(fit.residuals / (cutoff * fit.scale)),
        lambda fit, weights: rescaled(step(fit, weights)),
        max_steps=40,
        is_settled=lambda old, new: new.n_steps >= 3 and new.scale > 0.95 * old.scale,
    )
    df_weight = sample.df_share * sample.weight.sum()
    for _ in range(2):
        equation = bisquare.scale_equation(residuals, sample.weight, scale, df_weight)
        scale = max(bisquare.improved_scale(scale, equation), floor)
    return Fit(coef, scale)


def _refit_groups(survey: Survey, sample: Sample, fit: Fit, floor: float) -> Fit:
    """Give each category the level of most of its rows, which a search on halves may not.

    Dummies have no far values, so least absolute deviations on them alone is safe, as in Maronna
    and Yohai's M-S estimator.
    """
    residuals = sample.residuals(fit.coef)
    chosen = survey.grouping.copy()
    chosen[0] |= survey.basis.standardizer.fit_intercept
    groups = compact(survey.columns[chosen])
    weight = sample.weight * survey.bulk
    levels = reweight(
        Iterate(np.zeros(len(groups)), residuals),
        lambda now: weight * absolute_weights(now.residuals, fit.scale / 2),
        dense_step(groups, residuals),
        max_steps=15,
        is_settled=lambda old, new: np.abs(new.residuals - old.residuals).max() < 0.1 * fit.scale,
    )
    shift = levels.coef @ groups
    # Judge the change where it is made: elsewhere, noise would drown a small category.
    concerned = weight * (np.abs(shift) > 2 * fit.scale)
    if not concerned.any():
        return fit
    moved = _concentrate(sample, fit.coef + regress(sample.design, shift, weight), floor)
    before = concerned @ bisquare.losses(residuals / (3 * fit.scale))
    after = concerned @ bisquare.losses(sample.residuals(moved.coef) / (3 * fit.scale))
    return moved if after < before else fit


def _without_far_tails(survey: Survey) -> Floats:
    """`bulk_weight`, in units by which a quarter of a column's nonzero cells cannot be far.

    Far rows would otherwise win the vote for any fit that is flat along their column. A larger
    group, such as a category or a second set-point, may be all that shows the column's slope.
    """
    columns, weight = survey.kept_columns, survey.sample.weight
    far, bulk = (survey.bulk < 1).nonzero()[0], np.ones(len(weight))
    if not len(far):
        return bulk
    size = np.abs(columns.take(far, axis=1))
    long = (size.max(axis=1) > BULK_RADIUS).nonzero()[0]
    for place in long:
        column = np.abs(columns[place])
        own = weight if column.min() else weight * np.sign(column)
        size[place] /= max(quantile(column, own, 0.75), 1)
    bulk[far] = bulk_weight(size[long])
    return bulk
