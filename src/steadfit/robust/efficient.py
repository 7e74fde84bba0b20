"""The efficient fit: the bisquare from the start, unless a fit with more of the rows is better.

The start gives far rows no say, so it may follow a slope that holds only in the middle, and then
an honest far group is out of the bisquare's reach. The challenge that wins it back is our own.
"""

import numpy as np

from steadfit.core import bisquare
from steadfit.core.arrays import Floats, Mask
from steadfit.core.basis import bulk_weight
from steadfit.diagnostics.splines import with_spline
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.sample import Survey
from steadfit.robust.start import least_absolute

MAX_CHALLENGES = 4
N_KNOTS = 5
# A cell this many times as far out as any in the fitted rows is more likely a code or another unit.
DETACHED = 30.0
# The fitted rows may lose this many times what a spline would gain them, along the same direction.
BEND_ALLOWANCE = 4.0
# They may always lose what chance would cost them: the 1% point of chi-squared on 1 df.
CHANCE_ALLOWANCE = 6.63 / bisquare.CHI_SQUARED_PER_LOSS


def efficient_fit(survey: Survey, regression: Regression, start: Fit) -> Fit:
    """Grow the fit outwards from the ``start``, for as long as a challenger wins."""
    fit = regression.solve(start)
    for _ in range(MAX_CHALLENGES):
        if (winner := _challenge(survey, regression, fit)) is None:
            break
        fit = winner
    return fit


def _challenge(survey: Survey, regression: Regression, holder: Fit) -> Fit | None:
    """A fit with less loss, to which the rows of the ``holder`` have no good objection.

    Rows that are straight can vouch for their line far out, and then any objection beyond chance
    stands. Rows that bend cannot. But no bend excuses a detached cell.
    """
    residuals = survey.sample.residuals(holder.coef)
    is_fitted = np.abs(residuals) < regression.cutoff * holder.scale
    if is_fitted.all() or not is_fitted.any():
        return None
    size = np.abs(survey.columns[survey.basis.kept])
    extent = size.max(axis=1, keepdims=True, where=is_fitted, initial=1)
    # A junk cell leaves the response ordinary. An honest one takes the response out with it.
    is_followed = 3 * np.abs(residuals) < np.abs(survey.sample.y)
    is_plausible = (size <= DETACHED * extent).all(axis=0) | is_followed
    attempts = [(is_plausible, BEND_ALLOWANCE)]
    if not is_plausible.all():
        attempts.append((np.ones_like(is_plausible), 0.0))
    for rows, allowance in attempts:
        challenger = _monotone_start(survey, regression, rows)
        if _wins(regression, challenger, holder, allowance):
            return regression.solve(challenger)
    return None


def _monotone_start(survey: Survey, regression: Regression, rows: Mask) -> Fit:
    """The bisquare from least absolute deviations with Mallows weights, which rejects no row."""
    sample = survey.sample
    leverage_weight = np.sqrt(survey.bulk * bulk_weight(sample.y[None]))
    coef = least_absolute(sample, sample.capped_weight * rows * leverage_weight)
    scale = bisquare.median_scale(sample.residuals(coef), sample.capped_weight, sample.df_share)
    return regression.solve(Fit(coef, max(scale, regression.floor)), 0.01, 20)


def _wins(regression: Regression, challenger: Fit, holder: Fit, allowance: float) -> bool:
    sample = regression.sample
    held, offered = (sample.residuals(fit.coef) / holder.scale for fit in (holder, challenger))

    def rise(reach: float) -> Floats:
        return sample.weight * (bisquare.losses(offered / reach) - bisquare.losses(held / reach))

    # Each fit looks best at its own scale, so they meet halfway.
    if rise(regression.cutoff * np.sqrt(challenger.scale / holder.scale)).sum() > -0.1:
        return False
    is_fitted = np.abs(held) < regression.cutoff
    weight = sample.weight * is_fitted
    bent = bisquare.refitted(
        with_spline(sample.design, held - offered, weight, N_KNOTS), held, weight
    )
    losses = bisquare.losses(np.array([held, bent]) / regression.cutoff) @ weight
    bend = (
        losses[0] - losses[1] - N_KNOTS / bisquare.CHI_SQUARED_PER_LOSS
    )  # Less what chance gains.
    allowed = max(allowance * bend, CHANCE_ALLOWANCE)
    return bool(rise(regression.cutoff) @ is_fitted < allowed)
