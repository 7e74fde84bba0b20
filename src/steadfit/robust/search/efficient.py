"""The efficient fit: the bisquare from the start, unless a fit with more of the rows is better.

The first step is an MM-estimator's (Maronna et al., *Robust Statistics*, chapter 5). The start
gives far rows no say, so it may follow a slope that holds only in the middle, and then an honest
far group is out of the bisquare's reach. The challenge that wins it back is our own.
"""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.solving import bisquare
from steadfit.core.solving.basis import BULK_RADIUS, bulk_weight
from steadfit.core.solving.linear_algebra import WIDE, gram, inverse_root, regress, squared_lengths
from steadfit.core.solving.quick_designs import leverages
from steadfit.diagnostics.splines import with_spline
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.sample import Survey
from steadfit.robust.search.start import least_absolute

MAX_CHALLENGES = 4
N_KNOTS = 5
# A cell this many times as far out as any in the fitted rows is more likely a code or another unit.
DETACHED = 30.0
# The fitted rows may lose this many times what a spline would gain them, along the same direction.
BEND_ALLOWANCE = 4.0
# They may always lose what chance would cost them: the 1% point of chi-squared on 1 df.
CHANCE_ALLOWANCE = 6.63 / bisquare.CHI_SQUARED_PER_LOSS
# A rejected row is tried again if it is within this many standard errors of its prediction.
PREDICTION_CUTOFF = 3.0
# No bend excuses a move of this many scales, as a root mean square over the fitted rows.
FARTHEST_MOVE = 3.0


def efficient_fit(survey: Survey, regression: Regression, start: Fit) -> Fit:
    """Grow the fit outwards from the ``start``, for as long as a challenger wins."""
    fit = regression.solve(start)
    for _ in range(MAX_CHALLENGES):
        for challenger, allowance in _challengers(survey, regression, fit):
            if _wins(regression, challenger, fit, allowance):
                fit = regression.solve(challenger)
                break
        else:
            break
    return fit


def _challengers(
    survey: Survey, regression: Regression, holder: Fit
) -> Iterator[tuple[Fit, float]]:
    """Fits that take in rows which the ``holder`` rejects, each with its allowance for a bend.

    Rows that are straight can vouch for their line far out, and then any objection beyond chance
    stands. Rows that bend cannot. But no bend excuses a detached cell.
    """
    is_fitted = np.abs(regression.standardized(holder)) < regression.cutoff
    if is_fitted.all() or not is_fitted.any():
        return
    if _is_out_of_reach(regression, holder, is_fitted):
        return
    is_attached = np.ones_like(is_fitted)
    if survey.bulk.min() < (BULK_RADIUS / DETACHED) ** 2:
        size = np.abs(survey.kept_columns)
        extent = size.max(axis=1, keepdims=True, where=is_fitted, initial=1)
        is_attached = (size <= DETACHED * extent).all(axis=0)
    yield _monotone_start(survey, regression, is_attached), BEND_ALLOWANCE
    if not is_attached.all():
        yield _monotone_start(survey, regression, np.ones_like(is_attached)), 0.0
    if (readmitted := _with_predicted_rows(regression, holder)) is not None:
        yield readmitted, 0.0


def _is_out_of_reach(regression: Regression, holder: Fit, is_fitted: Mask) -> bool:
    """Whether a fit that took in any rejected row would be far from the fitted ones.

    To move by d at a row of leverage h, it must move at those by squares that sum to d^2 / h.
    """
    sample = regression.sample
    weight, rows = sample.weight * is_fitted, (~is_fitted).nonzero()[0]
    gap = np.abs(regression.standardized(holder)[rows]) - regression.cutoff
    # Even the mean row has the leverage 1 / n. In a wide table, this test costs what it saves.
    if sample.rank > WIDE or gap.min() <= FARTHEST_MOVE:
        return False
    root = inverse_root(gram(design := np.asarray(sample.design), weight))
    leverage = squared_lengths(root @ design.take(rows, axis=1))
    return len(root) == sample.rank and bool(
        (gap**2 > FARTHEST_MOVE**2 * weight.sum() * leverage).all()
    )


def _with_predicted_rows(regression: Regression, holder: Fit) -> Fit | None:
    """A refit with the rows that are so far out that the fit's own error explains their residuals.

    Such a row's standard error is ``scale * sqrt(1 + leverage)``, as in the last stage of Pena and
    Yohai's procedure.
    """
    sample = regression.sample
    residuals = sample.residuals(holder.coef)
    weight = sample.weight * bisquare.weights(residuals / (regression.cutoff * holder.scale))
    # A junk cell leaves the response ordinary. An honest one takes the response out with it.
    rows = np.flatnonzero((weight == 0) & (3 * np.abs(residuals) < np.abs(sample.y)))
    if not len(rows):
        return None
    error = holder.scale * np.sqrt(1 + leverages(sample.design, weight, rows))
    rows = rows[np.abs(residuals[rows]) < PREDICTION_CUTOFF * error]
    if not len(rows):
        return None
    weight[rows] = sample.weight[rows]
    coef = holder.coef + regress(sample.design, residuals, weight)
    return regression.solve(Fit(coef, holder.scale), 0.01, 20)


def _monotone_start(survey: Survey, regression: Regression, rows: Mask) -> Fit:
    """The bisquare from least absolute deviations with Mallows weights, which rejects no row."""
    sample = survey.sample
    leverage_weight = np.sqrt(survey.bulk * bulk_weight(sample.y[None]))
    coef = least_absolute(sample, sample.capped_weight * rows * leverage_weight)
    scale = bisquare.median_scale(sample.residuals(coef), sample.capped_weight, sample.df_share)
    return regression.solve(Fit(coef, max(scale, regression.floor)), 0.01, 20)


def _wins(regression: Regression, challenger: Fit, holder: Fit, allowance: float) -> bool:
    """Whether it has less loss, and the rows of the ``holder`` have no good objection to it."""
    sample = regression.sample
    held, offered = (sample.residuals(fit.coef) / holder.scale for fit in (holder, challenger))

    def rise(reach: float) -> Floats:
        return sample.weight * (bisquare.losses(offered / reach) - bisquare.losses(held / reach))

    # Each fit looks best at its own scale, so they meet halfway.
    if rise(regression.cutoff * np.sqrt(challenger.scale / holder.scale)).sum() > -0.1:
        return False
    is_fitted = np.abs(held) < regression.cutoff
    weight = sample.weight * is_fitted
    curved = with_spline(sample.design, held - offered, weight, N_KNOTS)
    bent = bisquare.refitted(curved, held, weight)
    losses = bisquare.losses(np.array([held, bent]) / regression.cutoff) @ weight
    # Each knot gains one degree of freedom's worth by chance.
    bend = losses[0] - losses[1] - N_KNOTS / bisquare.CHI_SQUARED_PER_LOSS
    allowed = max(allowance * bend, CHANCE_ALLOWANCE)
    return bool(rise(regression.cutoff) @ is_fitted < allowed)
