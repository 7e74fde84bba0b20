"""Warnings about a fit that is usable, but means less than it seems to."""

from collections.abc import Iterator

from sklearn.exceptions import ConvergenceWarning

from steadfit.core.arrays import Indices
from steadfit.core.errors import SteadfitWarning, listed
from steadfit.shrinkage.families import Family, Labels
from steadfit.shrinkage.fitting import Fit, Fitter
from steadfit.shrinkage.solver import Status
from steadfit.shrinkage.tuning import Setting

_SMALLEST_CATEGORY = 3


def caveats(
    fitter: Fitter, setting: Setting, fits: list[Fit], names: list[str]
) -> Iterator[Warning]:
    """The warnings for ``fits``, of which the last has the lightest penalty and this setting."""
    family, options = fitter.family, fitter.options
    statuses = {fit.status for fit in fits}
    if family.is_one_sided and options.fit_intercept:
        yield SteadfitWarning(_no_intercept(family))
    elif Status.RUNAWAY in statuses:
        yield SteadfitWarning(
            f"{_no_minimum(family)} A small ridge penalty was added to keep the coefficients "
            "finite, so their size means little. Use a heavier penalty (alpha), or fewer features."
        )
    if Status.UNFINISHED in statuses:
        yield ConvergenceWarning(
            f"The solver did not reach tol={options.tol:g} within max_iter={options.max_iter} "
            "steps. Raise either, use a heavier penalty, or drop nearly dependent columns."
        )
    n_free = len(fitter.design.varying) + options.fit_intercept
    if setting.alpha == 0 and n_free > family.sample.count:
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


def rests_on_the_penalty(family: Family, setting: Setting, fit: Fit) -> Iterator[Warning]:
    """For a search that chose a penalty: a warning, if its last ``fit`` had none and ran away."""
    if setting.alpha == 0 and fit.status is Status.RUNAWAY and not family.is_one_sided:
        yield SteadfitWarning(
            f"{_no_minimum(family)} Only the chosen penalty keeps the coefficients finite, so the "
            "size of the largest ones means little."
        )


def _no_intercept(family: Family) -> str:
    if not isinstance(family, Labels):
        return "Every count is zero, so there is no finite intercept. It is that of half a count."
    share = float(family.sample.weight @ family.sample.y)
    is_second = share < 1 - family.flips[1] - 1e-9
    share, flip = (share, family.flips[0]) if is_second else (1 - share, family.flips[1])
    return (
        f"One class has {share:.2%} of the labels, and flip_probability={flip:g} from the other "
        "class alone would give it as many. The weighted likelihood is unbounded below, and the "
        "fit treats the class as all but absent. Lower flip_probability, or give one per class."
    )


def _no_minimum(family: Family) -> str:
    if not isinstance(family, Labels):
        return (
            "The likelihood has no maximum because of separation: some features single out rows "
            "whose counts are all zero."
        )
    if not any(family.flips):
        return (
            "The likelihood has no maximum because of separation: some features predict the class "
            "perfectly, in all rows or in one category."
        )
    cause = (
        "the classes are closer to separation, in all rows or in one category, than "
        "flip_probability allows."
    )
    if family.is_exact:
        return f"The exact likelihood has no maximum: {cause}"
    return f"The weighted likelihood is unbounded below: {cause}"


def _clipped_categories(fitter: Fitter, response_threshold: float) -> Indices:
    """The dummies in whose rarer level the clipping looks like a real effect, not like noise."""
    sample, design = fitter.family.sample, fitter.design
    low, high = fitter.family.bounds(response_threshold)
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
