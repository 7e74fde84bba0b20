"""Warnings about a fit that is usable, but means less than it seems to."""

from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit.core.arrays import Indices
from steadfit.core.errors import SteadfitWarning, listed
from steadfit.glm.matrices import linear_predictor
from steadfit.glm.solver import Status
from steadfit.shrinkage.fitting import Fit, Fitter
from steadfit.shrinkage.responses import BinomialResponse, Response
from steadfit.shrinkage.tuning.settings import Setting

_SMALLEST_CATEGORY = 3
# A bias is reported if it is this share of the coefficients, and this many standard errors.
_LARGE_BIAS, _SIGNIFICANT = 0.1, 4.0


def caveats(
    fitter: Fitter, setting: Setting, fit: Fit, statuses: set[Status], names: list[str]
) -> Iterator[Warning]:
    """The warnings for a path with these ``statuses``, which ends at ``setting`` in ``fit``."""
    response, options = fitter.response, fitter.options
    if response.is_one_sided and options.fit_intercept:
        yield SteadfitWarning(_no_intercept(response))
    elif Status.RUNAWAY in statuses:
        yield SteadfitWarning(
            f"{_no_minimum(response)} A small ridge penalty was added to keep the coefficients "
            "finite, so their size means little. Use a heavier penalty (alpha), or fewer features."
        )
    if Status.UNFINISHED in statuses:
        yield ConvergenceWarning(
            f"The solver did not reach tol={options.tol:g} within max_iter={options.max_iter} "
            "steps. Raise either, use a heavier penalty, or drop nearly dependent columns."
        )
    n_free = len(fitter.design.varying) + options.fit_intercept
    if setting.alpha == 0 and n_free > response.sample.count:
        yield SteadfitWarning(
            f"There are more coefficients ({n_free:,}) than rows and no penalty, so many fits are "
            "equally good. Set alpha, or let a CV estimator choose it."
        )
    if len(columns := _clipped_categories(fitter, setting.response_threshold)):
        yield SteadfitWarning(
            f"Most responses in the category {listed([names[column] for column in columns])} were "
            "clipped on the same side, so its effect is understated. Raise response_threshold, or "
            "use loss='huber' with response_threshold=None."
        )
    elif (
        setting.alpha == 0
        and fit.status is Status.CONVERGED
        and not response.is_one_sided
        and fitter.changes_the_data(setting.response_threshold)
        and abs(bias := _significant_bias(fitter, fit)) > _LARGE_BIAS
    ):
        yield SteadfitWarning(
            f"Shrinkage has made the coefficients too {'large' if bias > 0 else 'small'} for the "
            f"raw data, by roughly {abs(bias):.0%}: the far rows follow the trend of the others. "
            "Raise the thresholds, or let a CV estimator choose among higher ones."
        )


def rests_on_the_penalty(response: Response, setting: Setting, status: Status) -> Iterator[Warning]:
    """For a search that chose a penalty: a warning, if its last fit had none and ran away."""
    if setting.alpha == 0 and status is Status.RUNAWAY and not response.is_one_sided:
        yield SteadfitWarning(
            f"{_no_minimum(response)} Only the chosen penalty keeps the coefficients finite, so "
            "the size of the largest ones means little."
        )


def _no_intercept(response: Response) -> str:
    if not isinstance(response, BinomialResponse):
        return "Every count is zero, so there is no finite intercept. It is that of half a count."
    share = float(response.sample.weight @ response.sample.y)
    is_second = share < 1 - response.flips[1] - 1e-9
    share, flip = (share, response.flips[0]) if is_second else (1 - share, response.flips[1])
    return (
        f"One class has {share:.2%} of the labels, and flip_probability={flip:g} from the other "
        "class alone would give it as many. The weighted likelihood is unbounded below, and the "
        "fit treats the class as all but absent. Lower flip_probability, or give one per class."
    )


def _no_minimum(response: Response) -> str:
    if not isinstance(response, BinomialResponse):
        return (
            "The likelihood has no maximum because of separation: some features single out rows "
            "whose counts are all zero."
        )
    if not any(response.flips):
        return (
            "The likelihood has no maximum because of separation: some features predict the class "
            "perfectly, in all rows or in one category."
        )
    cause = (
        "the classes are closer to separation, in all rows or in one category, than "
        "flip_probability allows."
    )
    if response.is_exact:
        return f"The exact likelihood has no maximum: {cause}"
    return f"The weighted likelihood is unbounded below: {cause}"


def _significant_bias(fitter: Fitter, fit: Fit) -> float:
    """The share by which the predictor is too steep for the raw data, or 0 if that may be chance.

    At the true coefficients, raw residuals are uncorrelated with any function of the features.
    This is a score test of that, and one Newton step, with the shrunk predictor as the instrument.
    Both factors are bounded, so a few wild rows cannot cause an alarm.
    """
    response, design, sample = fitter.response, fitter.design, fitter.response.sample
    eta = linear_predictor(sample.X, fit.coef)[sample.rows] + fit.intercept
    residuals, slopes = response.residuals(eta)
    with np.errstate(all="ignore"):  # Absurd cells give NaN, which is not significant.
        instrument = design.combine(design.varying, (fit.coef * design.unit)[design.varying])
        if design.fit_intercept:
            instrument -= (sample.weight * slopes) @ instrument / (sample.weight @ slopes)
        scores = residuals * instrument
        excess, error = sample.weight @ scores, np.sqrt(sample.weight @ scores**2 / sample.count)
        share = excess / ((sample.weight * slopes * instrument) @ (eta - fit.intercept))
    return float(share) if abs(excess) > _SIGNIFICANT * error and np.isfinite(share) else 0.0


def _clipped_categories(fitter: Fitter, response_threshold: float) -> Indices:
    """The dummies in whose rarer level the clipping looks like a real effect, not like noise."""
    sample, design = fitter.response.sample, fitter.design
    low, high = fitter.response.bounds(response_threshold)
    sides = (sample.y > high).astype(float) - (sample.y < low)
    if not sides.any():
        return design.varying[:0]
    dummies = design.varying[~sample.scales.has_tails[design.varying]]
    usual = (sample.scales.center[dummies] - design.offset[dummies]) / design.unit[dummies]
    clipped, level = (
        design.correlate(dummies, weight) - usual * weight.sum()
        for weight in (sample.weight * sides, sample.weight)
    )
    # For a column with two values, mean(z - usual)^2 / mean((z - usual)^2) is the rarer's share.
    share = level**2 / (design.moments(dummies, sample.weight)[1] - 2 * usual * level - usual**2)
    return dummies[
        (share * sample.count > _SMALLEST_CATEGORY - 0.5) & (2 * abs(clipped) > abs(level))
    ]
