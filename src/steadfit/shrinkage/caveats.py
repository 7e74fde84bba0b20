"""Warnings about a fit that is usable, but means less than it seems to."""

from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit.core.arrays import Indices
from steadfit.core.errors import SteadfitWarning, counted, listed
from steadfit.glm.matrices import column_ranges, in_blocks, row_blocks
from steadfit.glm.solver import Status
from steadfit.shrinkage.fitting import Fit, Fitter
from steadfit.shrinkage.operators import effective_count
from steadfit.shrinkage.responses import BinomialResponse, Response
from steadfit.shrinkage.sample import Sample
from steadfit.shrinkage.tuning.settings import Setting

_SMALLEST_CATEGORY = 3
# The usual rule asks for ten rows of each class for one coefficient.
_FEW_ROWS, _RARE_SHARE = 10, 0.1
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
            f"{_no_minimum(response, names)} A small ridge penalty was added to keep the "
            "coefficients finite, so their size means little. Use a heavier penalty (alpha), or "
            "fewer features."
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


def rests_on_the_penalty(
    response: Response, setting: Setting, status: Status, names: list[str]
) -> Iterator[Warning]:
    """For a search that chose a penalty: a warning, if its last fit had none and ran away."""
    if setting.alpha == 0 and status is Status.RUNAWAY and not response.is_one_sided:
        yield SteadfitWarning(
            f"{_no_minimum(response, names)} Only the chosen penalty keeps the coefficients "
            "finite, so the size of the largest ones means little."
        )


def rare_class(sample: Sample) -> Iterator[Warning]:
    is_rarer = (sample.y > 0) == (sample.weight @ sample.y < 0.5)
    n_rows = effective_count(sample.repeats[is_rarer])
    if n_rows < _FEW_ROWS and sample.weight @ is_rarer < _RARE_SHARE:
        yield SteadfitWarning(
            f"The rarer class has only {counted(round(n_rows), 'row')} of {sample.count:,.0f}, too "
            "few to learn from: the coefficients are mostly chance, or mostly the penalty's."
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


def _no_minimum(response: Response, names: list[str]) -> str:
    columns = [names[column] for column in _separating_columns(response)]
    features = "a combination of features"
    if columns:
        features = f"the column {columns[0]}" if len(columns) == 1 else f"each of {listed(columns)}"
    if not isinstance(response, BinomialResponse):
        return (
            f"The likelihood has no maximum because of separation: {features} can single out rows "
            "whose counts are all zero."
        )
    if not any(response.flips):
        return (
            f"The likelihood has no maximum because of separation: {features} can predict the "
            "class perfectly, in all rows or in one category."
        )
    cause = (
        "the classes are closer to separation, in all rows or in one category, than "
        "flip_probability allows."
    ) + f" They are separated by {features}." * bool(columns)
    if response.is_exact:
        return f"The exact likelihood has no maximum: {cause}"
    return f"The weighted likelihood is unbounded below: {cause}"


def _separating_columns(response: Response) -> Indices:
    """Those with a cut that parts the classes, or that has only zero counts on one side.

    Rows may lie on the cut, as those outside a dummy's category do.
    """
    sample = response.sample
    has_classes, is_positive = isinstance(response, BinomialResponse), sample.y > 0
    low, high = column_ranges(sample.where(is_positive).features())
    others = sample.where(~is_positive) if has_classes else sample
    other_low, other_high = column_ranges(others.features())
    varies = np.minimum(low, other_low) < np.maximum(high, other_high)
    return np.flatnonzero(varies & ((high <= other_low) | (other_high <= low)))


def _significant_bias(fitter: Fitter, fit: Fit) -> float:
    """The share by which the predictor is too steep for the raw data, or 0 if that may be chance.

    At the true coefficients, raw residuals are uncorrelated with any function of the features.
    This is a score test of that, and one Newton step, with the shrunk predictor as the instrument.
    Both factors are bounded, so a few wild rows cannot cause an alarm.
    """
    response, design, sample = fitter.response, fitter.design, fitter.response.sample
    eta = sample.linear_predictor(fit.coef, fit.intercept)
    level = sample.with_offset(np.broadcast_to(fit.intercept, len(eta)))
    with np.errstate(all="ignore"):  # Absurd cells give NaN, which is not significant.
        instrument = design.combine(design.varying, (fit.coef * design.unit)[design.varying])
        if design.fit_intercept:
            weight = in_blocks(lambda rows: response.residuals(eta[rows], rows)[1], len(eta))
            weight *= sample.weight
            instrument -= weight @ instrument / weight.sum()
        sums = np.zeros(3)
        for rows in row_blocks(len(eta)):
            residuals, slopes = response.residuals(eta[rows], rows)
            scores, rise = residuals * instrument[rows], eta[rows] - level[rows]
            sums += [scores, scores**2, slopes * instrument[rows] * rise] @ sample.weight[rows]
        excess, error, share = sums[0], np.sqrt(sums[1] / sample.count), sums[0] / sums[2]
    return float(share) if abs(excess) > _SIGNIFICANT * error and np.isfinite(share) else 0.0


def _clipped_categories(fitter: Fitter, response_threshold: float) -> Indices:
    """The dummies in whose rarer level the clipping looks like a real effect, not like noise."""
    sample, design = fitter.response.sample, fitter.design
    if (kept := fitter.clipped(response_threshold)) is sample.y:
        return design.varying[:0]
    if not len(dummies := design.varying[~sample.scales.has_tails[design.varying]]):
        return dummies
    sides = (sample.y > kept).astype(float) - (sample.y < kept)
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
