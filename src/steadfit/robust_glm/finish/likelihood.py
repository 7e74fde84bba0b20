"""Maximum likelihood by Newton's method with step halving, and the test for separation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.solving.linear_algebra import gram
from steadfit.glm.families import Family, NegativeBinomial
from steadfit.robust_glm.equations import Rows, Scoring, Solution
from steadfit.robust_glm.finish.budget import Trimming
from steadfit.robust_glm.finish.passes import MAX_PASSES
from steadfit.robust_glm.judge import Judge
from steadfit.robust_glm.laws import FAMILIES, law_of
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.start import constant_fit

MAX_STEPS = 100
# In standard errors. Convergence is quadratic, so the next step would be about its square.
LAST_STEP = 1e-5


class Likelihood(NamedTuple):
    """The ``loss`` with its derivatives, the ``dispersion``'s, and Pearson's sums.

    ``dispersion`` holds its score, minus that score's derivative, and the expected information.
    """

    loss: Floats
    gradient: Floats
    hessian: Floats
    dispersion: Floats
    pearson: Floats

    def plus(self, other: "Likelihood") -> "Likelihood":
        return Likelihood(*map(np.add, self, other))


def family_at(solution: Solution) -> Family:
    name = solution.judge.family
    is_own = name == NegativeBinomial.name
    return NegativeBinomial(solution.judge.law.dispersion) if is_own else FAMILIES[name]


def likelihood(rows: Rows, solution: Solution, before: Floats) -> Likelihood:
    """``loss`` is a pair: at the solution, and at the coefficients ``before`` it."""
    family, law, eta = family_at(solution), solution.judge.law, rows.eta(solution.coef)
    weight, is_used = rows.weight * rows.trials, rows.weight > 0
    eta, earlier = eta * is_used, rows.eta(before) * is_used
    with np.errstate(over="ignore", invalid="ignore"):  # A step that overflows is halved.
        loss = np.array([weight @ family.loss(rows.y, one) for one in (eta, earlier)])
        gradient = rows.design @ (weight * -family.slopes(rows.y, eta))
        hessian = gram(rows.design, weight * family.curvatures(rows.y, eta))
        score, information = law.score(rows.y, eta, rows.trials)
        squares = np.square(score) / information * law.inflation(eta, rows.trials)
        own, unit = law.dispersion_score(rows.y, eta, rows.trials)
        nudge = 1e-5 / (np.mean(unit) + TINY)
        nudged = replace(law, dispersion=law.dispersion + min(nudge, 1e-3))
        slope = own - nudged.dispersion_score(rows.y, eta, rows.trials)[0]
        dispersion = [own, slope / min(nudge, 1e-3), np.square(unit) / 2 + 0 * own]
        pearson = np.array([rows.weight @ squares, rows.weight.sum()])
        return Likelihood(loss, gradient, hessian, np.array(dispersion) @ rows.weight, pearson)


def maximize(
    evaluate: Callable[[Solution, Floats], Likelihood],
    scoring: Scoring,
    start: Solution,
    fallback: Floats,
    tolerance: float = LAST_STEP,
    max_steps: int = MAX_STEPS,
) -> tuple[Solution, Likelihood, bool]:
    """Also the sums before the last step, and whether that was short enough.

    A ``start`` that is worse than the ``fallback`` coefficients is halved towards them.
    """
    fit, before, halvings = start, fallback, 0
    for _ in range(max_steps):
        total = evaluate(fit, before)
        now, earlier = total.loss + np.square([fit.coef, before]) @ scoring.ridge / 2
        is_finite = np.isfinite(total.hessian).all() and np.isfinite(total.gradient).all()
        if not (is_finite and now <= earlier + 1e-11 * abs(earlier)):
            halvings += 1
            fit = replace(fit, coef=before + (fit.coef - before) / 2.0 ** min(halvings**2, 1000))
            continue
        step, length = scoring.direction(fit.coef, total.gradient, total.hessian)
        if fit.judge.family != "negative_binomial":
            length /= np.sqrt(max(total.pearson[0] / total.pearson[1], 1e-12))
        dispersion, (score, slope, expected) = fit.judge.law.dispersion, total.dispersion
        if expected > 0 and np.isfinite(total.dispersion).all():
            unit = np.sqrt(total.pearson[1] / (2 * expected))
            change = score / (slope if slope > 0.02 * expected else 0.3 * expected)
            dispersion += np.clip(change, -0.75 * unit, dispersion + 2 * unit)
        shorter = scoring.shortened(fit.coef, step, scoring.sample.weight)
        after = fit.moved(fit.coef + shorter, dispersion)
        if expected > 0:
            moved = (after.judge.law.dispersion - fit.judge.law.dispersion) * np.sqrt(expected)
            # Only the negative binomial's coefficients depend on it.
            length = np.hypot(length, moved * (1 if family_at(fit) != family_at(after) else 1e-3))
        if length < tolerance and np.array_equal(shorter, step):
            return replace(fit, coef=after.coef), total, True
        fit, before, halvings = after, fit.coef, 0
    return replace(fit, coef=before), total, False


def maximize_on_all_rows(
    source: RowBlocks,
    sample: Sample,
    trimming: Trimming | None,
    start: Solution | None = None,
    tolerance: float = LAST_STEP,
) -> tuple[Solution, Likelihood, bool]:
    """With the ridge, from the sample's own maximum; or without it, from a ``start``.

    The ``tolerance`` is that of the passes, in standard errors.
    """
    scoring, rows, family = sample.scoring, sample.rows, sample.family
    if trimming is not None:
        rows = rows.screened(trimming.keeps(replace(rows, design=sample.columns)))
    constant = constant_fit(rows.screened(scoring.bulk), family, rows.y)
    if start is not None:
        scoring = scoring.without_ridge
    else:
        law = law_of(family, 0.0 if family == "binomial" else 1.0)
        start = Solution(constant, Judge(family, law, sample.open_window))
        if not sample.survey.drawn.is_complete:
            start = maximize(partial(likelihood, rows), scoring, start, constant)[0]
    if sample.survey.drawn.is_complete:
        return maximize(partial(likelihood, rows), scoring, start, constant)

    def evaluate(solution: Solution, before: Floats) -> Likelihood:
        summary = partial(_block_likelihood, light, trimming, solution, before)
        return source.summarize("Maximum likelihood", summary, Likelihood.plus)

    light = sample.without_rows
    return maximize(evaluate, scoring, start, constant, tolerance, MAX_PASSES)


def _block_likelihood(
    sample: Sample, trimming: Trimming | None, solution: Solution, before: Floats, block: Block
) -> Likelihood:
    rows = sample.standardized(block)
    rows = sample.whitened(rows, 1.0 if trimming is None else trimming.keeps(rows))
    return likelihood(rows, solution, before)


def separating_direction(scoring: Scoring, solution: Solution, weight: Floats) -> Floats | None:
    """A direction in which the likelihood of the rows with ``weight`` rises for ever, if any.

    Without the ridge, Newton's steps along such a direction never shrink (Albert and Anderson,
    1984): each moves the nearest separated rows by about 1.
    """
    rows, family, coef = scoring.sample, family_at(solution), solution.coef
    free, weight = scoring.without_ridge, weight * rows.trials
    for _ in range(8):
        eta = np.where(weight > 0, rows.eta(coef), 0).clip(max=300)
        curvature = weight * family.curvatures(rows.y, eta)
        gradient = rows.design @ (weight * -family.slopes(rows.y, eta))
        step = free.direction(coef, gradient, gram(rows.design, curvature))[0]
        change = step @ rows.design * (weight > 0)
        if np.abs(change * scoring.bulk).max() < 0.01:
            return None
        coef = coef + scoring.shortened(coef, step, weight)
    is_right = np.where(change < 0, rows.y == 0, (rows.y == 1) & (family.name == "binomial"))
    is_wrong = ~is_right & (np.abs(change) > 0.01 * np.abs(change * scoring.bulk).max())
    return None if is_wrong.any() else step
