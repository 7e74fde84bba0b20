"""A first fit that is near the bulk of the rows even when nearly half are far from it.

No one recipe finds it in every case, so several propose a candidate and the rows vote.
"""

from dataclasses import replace

import numpy as np

from steadfit.core import bisquare
from steadfit.core.arrays import Floats, Mask
from steadfit.core.basis import BULK_RADIUS, bulk_weight
from steadfit.core.linear_algebra import regress
from steadfit.core.order_statistics import quantile
from steadfit.core.sampling import thin
from steadfit.robust.projections import LEFT_OUT, central_rows
from steadfit.robust.regression import Fit
from steadfit.robust.sample import Sample, Survey
from steadfit.robust.vote import elect, is_alike

START_ROWS = 1_000
START_ROWS_PER_COLUMN = 40
# Past this many columns, a random subset of that many rows is rarely free of outliers.
MAX_SUBSET_RANK = 12
N_SUBSETS = 200
SUBSET_SCORING_ROWS = 128


def robust_start(survey: Survey, floor: float, seed: int) -> Fit:
    """The start, with its 50% breakdown scale, which is at least ``floor``."""
    sample = replace(survey.sample, weight=survey.sample.capped_weight * _without_far_tails(survey))
    rng = np.random.default_rng(seed)
    bulk = survey.bulk * bulk_weight(sample.y[None])
    size = max(START_ROWS, START_ROWS_PER_COLUMN * sample.rank)
    rows, weight = thin(sample.weight, size, rng)
    thinned = Sample(sample.design.take(rows, axis=1), sample.y[rows], weight)
    fits = _candidates(thinned, bulk[rows], floor, rng)
    winner = elect(sample, fits, survey.bulk)
    return _refit_groups(survey, sample, winner, floor) if survey.grouping.any() else winner


def _candidates(sample: Sample, bulk: Floats, floor: float, rng: np.random.Generator) -> list[Fit]:
    fits: list[Fit] = []

    def propose(coef: Floats) -> None:
        if not any(is_alike(sample, coef, fit) for fit in fits):
            fits.append(_concentrate(sample, coef, floor))

    def propose_from(chosen: Mask | bool) -> None:
        propose(least_absolute(sample, sample.weight * bulk * np.where(chosen, 1, LEFT_OUT)))

    propose_from(True)
    first, residuals = fits[0].coef, sample.residuals(fits[0].coef)
    for chosen in central_rows(sample, bulk, residuals):
        propose_from(chosen)
    steps = _subset_steps(sample, residuals, rng)
    everyone = np.ones(len(bulk), dtype=bool)
    for step in _best_steps(sample, residuals, steps, everyone):
        propose(first + step)

    # A tight cluster of bad rows offers the tightest fit of all, and fits the clean rows worst.
    misfit = np.abs(sample.residuals(min(fits, key=lambda fit: fit.scale).coef))
    worse_half = misfit >= quantile(misfit, sample.weight)
    propose_from(worse_half)
    for step in _best_steps(sample, residuals, steps, worse_half)[:1]:
        propose(first + step)
    return fits


def least_absolute(sample: Sample, weight: Floats) -> Floats:
    """Approach the least absolute deviations fit by a few reweightings."""
    coef, robustness = regress(sample.design, sample.y, weight), weight
    for _ in range(5):
        residuals = sample.residuals(coef)
        size = np.abs(residuals)
        smoothing = 0.2 * (robustness @ size) / robustness.sum() + 1e-15
        robustness = weight * smoothing / np.maximum(size, smoothing)
        coef = coef + regress(sample.design, residuals, robustness)
    return coef


def _concentrate(sample: Sample, coef: Floats, floor: float) -> Fit:
    """Move to the nearest fit that is tight on half of the rows, as an S-estimator does."""
    residuals, previous = sample.residuals(coef), np.inf
    for step in range(40):
        scale = max(bisquare.median_scale(residuals, sample.weight, sample.df_share), floor)
        if step >= 3 and scale > 0.95 * previous:
            break
        robustness = sample.weight * bisquare.weights(residuals / (bisquare.SCALE_CUTOFF * scale))
        coef = coef + regress(sample.design, residuals, robustness)
        residuals, previous = sample.residuals(coef), scale
    df_weight = sample.df_share * sample.weight.sum()
    for _ in range(2):
        equation = bisquare.scale_equation(residuals, sample.weight, scale, df_weight)
        scale = max(bisquare.improved_scale(scale, equation), floor)
    return Fit(coef, scale)


def _subset_steps(sample: Sample, residuals: Floats, rng: np.random.Generator) -> Floats:
    """Steps (n_subsets, rank) from the first candidate to fits through ``rank`` random rows."""
    n_rows, rank = len(residuals), sample.rank
    if rank > MAX_SUBSET_RANK:
        return np.empty((0, rank))
    subsets = rng.integers(n_rows, size=(N_SUBSETS, rank))
    if n_rows < 10 * rank:  # So few rows that most draws would repeat one.
        subsets = rng.random((N_SUBSETS, n_rows)).argsort(axis=1)[:, :rank]
    rows = sample.design.T[subsets]
    length = np.maximum(np.linalg.norm(rows, axis=2, keepdims=True), 1e-3)
    rows, target = rows / length, residuals[subsets][..., None] / length
    # The ridge leaves alone what a subset does not determine, such as a category it lacks.
    normal = rows.mT @ rows + 1e-10 * np.eye(rank)
    return np.linalg.solve(normal, rows.mT @ target)[..., 0]


def _best_steps(sample: Sample, residuals: Floats, steps: Floats, among: Mask) -> Floats:
    """The steps with the smallest median residual on the rows ``among``: three if rows are few."""
    rows = np.flatnonzero(among)
    rows = rows[:: -(-len(rows) // SUBSET_SCORING_ROWS)]
    misfit = np.abs(residuals[rows] - steps @ sample.design[:, rows])
    middle = min((len(rows) + sample.rank) // 2, len(rows) - 1)
    order = np.sort(misfit, axis=1)[:, middle].argsort(kind="stable")
    return steps[order[: 3 if len(residuals) < 20 * sample.rank else 1]]


def _refit_groups(survey: Survey, sample: Sample, fit: Fit, floor: float) -> Fit:
    """Give each category the level of most of its rows, which a search on halves may not.

    Dummies have no far values, so least absolute deviations on them alone is safe.
    """
    residuals = sample.residuals(fit.coef)
    chosen = survey.grouping.copy()
    chosen[0] |= survey.basis.standardizer.fit_intercept
    groups = survey.columns[chosen]
    weight = sample.weight * survey.bulk
    shift = np.zeros(len(residuals))
    for _ in range(15):
        size = np.maximum(np.abs(residuals - shift), fit.scale / 2)
        step = regress(groups, residuals - shift, weight * fit.scale / size) @ groups
        shift += step
        if np.abs(step).max() < 0.1 * fit.scale:
            break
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
    size, weight = np.abs(survey.columns[survey.basis.kept]), survey.sample.weight
    for column in size:
        if column.max() > BULK_RADIUS:
            column /= max(quantile(column[column > 0], weight[column > 0], 0.75), 1)
    return bulk_weight(size)
