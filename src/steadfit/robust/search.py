"""The search on the sample: which equations the fit should solve, and their solution there."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.linear_algebra import gram, inverse_root, regress
from steadfit.core.order_statistics import quantile
from steadfit.core.progress import Progress
from steadfit.robust import ties
from steadfit.robust.bisquare import Fit, Regression, is_significant, losses, weights
from steadfit.robust.cautious import MAX_DIRECTIONS, Screen, cautious_fit
from steadfit.robust.choice import is_pulled
from steadfit.robust.sample import Survey
from steadfit.robust.start import robust_start

# With nearly half of the rows far out, the start's scale is up to this many times the noise's.
LARGEST_INFLATION = 6


@dataclass(frozen=True)
class Choice:
    """``fit`` solves ``regression``, whose trust comes from the ``screens`` if it has any."""

    regression: Regression
    fit: Fit
    screens: tuple[Screen, ...] | None = None


def search(survey: Survey, seed: int, progress: Progress) -> Choice:
    sample = survey.sample
    with progress.stage(f"Finding a start on {len(sample.y):,} rows"):
        start = robust_start(survey, ties.rounding_noise(survey), seed)
        coef = start.coef @ survey.basis.whitener
        noise, exact = ties.rounding_noise(survey, coef), ties.exact_rows(survey, coef)
        floor = max(noise, ties.scale_floor(survey, coef, exact))
        if exact is not None and floor == noise:
            # A constant must come out exactly: the unit of y may be set by huge outliers.
            return Choice(Regression(sample, floor), Fit(start.coef * sample.y[exact].any(), floor))
        if start.scale < floor:  # That start fitted the ties, not the trend.
            start = robust_start(survey, floor, seed)
    # The residuals of a coarse response follow the features whether or not rows are corrupt, and
    # beside one row that holds most of the weight, all others look far out.
    if start.scale <= floor or sample.duplicate_share > 0.5:
        return _solved(Regression(sample, floor), start)

    with progress.stage("Looking for rows that pull the fit"):
        choice = _efficient_or_cautious(survey, start, max(floor, start.scale / LARGEST_INFLATION))
        if quantile(np.abs(sample.residuals(choice.fit.coef)), sample.weight) <= (
            3 * choice.fit.scale
        ):
            return choice
        # The fit has settled on a tight minority. Holding the start's own scale, as an
        # MM-estimator does, keeps it on a majority.
        return _solved(Regression(sample, max(floor, start.scale)), start)


def _efficient_or_cautious(survey: Survey, start: Fit, floor: float) -> Choice:
    regression = Regression(survey.sample, floor)
    start = regression.rescaled(start)
    cautious = cautious_fit(survey.sample, start, floor)
    efficient = _with_lost_groups(_solved(regression, cautious.fit), start)
    fit_intercept = survey.basis.standardizer.fit_intercept
    if is_pulled(regression, efficient.fit, cautious, fit_intercept=fit_intercept):
        return _solved(cautious.regression, cautious.fit, cautious.screens)
    return _with_lone_far_rows(efficient)


def _with_lost_groups(choice: Choice, start: Fit) -> Choice:
    """Return to rows that the ``start`` fitted and ``choice`` has lost, unless the others object.

    The cautious fit gives a far group no say. If only that group pins down some slope, the slope
    then drifts until the group is out of the efficient fit's reach.
    """
    regression, sample = choice.regression, choice.regression.sample
    reach = regression.cutoff * choice.fit.scale
    now, before = sample.residuals(choice.fit.coef) / reach, sample.residuals(start.coef) / reach
    if not ((np.abs(now) > 1) & (np.abs(before) < 0.5)).any():
        return choice
    other = _solved(regression, start)
    rise = sample.weight * (losses(sample.residuals(other.fit.coef) / reach) - losses(now))
    others_object = is_significant(rise[np.abs(now) < 1].sum(), min(sample.rank, MAX_DIRECTIONS))
    return other if rise.sum() < 0 and not others_object else choice


def _with_lone_far_rows(choice: Choice) -> Choice:
    """Readmit the few farthest rows, if they miss the fit by no more than its own error there.

    They are the most informative rows of a heavy-tailed feature, yet the slightest error in a slope
    puts them out of reach. Their response must be far out too, which that of a junk cell is not.
    """
    sample = choice.regression.sample
    for _ in range(4):
        coef, scale = choice.fit.coef, choice.fit.scale
        residuals = sample.residuals(coef)
        pull = sample.weight * weights(residuals / (choice.regression.cutoff * scale))
        rows = np.flatnonzero((pull == 0) & (3 * np.abs(residuals) < np.abs(sample.y)))
        root = inverse_root(gram(sample.design, pull))
        leverage = np.square(root @ sample.design[:, rows]).sum(axis=0)
        rows = rows[np.abs(residuals[rows]) < 3.5 * scale * np.sqrt(1 + leverage)]
        if not 0 < len(rows) <= sample.rank:  # More than a few are a cluster.
            break
        pull[rows] = sample.weight[rows]
        moved = Fit(coef + regress(sample.design, residuals, pull), scale)
        choice = _solved(choice.regression, moved)
    return choice


def _solved(
    regression: Regression, start: Fit, screens: tuple[Screen, ...] | None = None
) -> Choice:
    return Choice(regression, regression.solve(start, tolerance=1e-4, max_steps=100), screens)
