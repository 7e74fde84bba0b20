"""Letting far rows back into a fit that was found without them. The rule is our own.

Honest far rows hold most of the information about a slope, and bad ones can set it at will. They
are let in unless the near rows object to the result. Near rows that bend cannot vouch for their
line far out, and then their objection counts for less.
"""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.linear_algebra import gram, inverse_root
from steadfit.core.order_statistics import quantile
from steadfit.robust.search.choice import grade
from steadfit.robust.search.steps import Caution
from steadfit.robust_glm.equations import Solution
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.evidence import added_terms, smooth_terms
from steadfit.robust_glm.search.far import Reach
from steadfit.robust_glm.search.regions import Misfit
from steadfit.robust_glm.search.screens import Screens
from steadfit.robust_glm.search.start import first_fit

# The values at which each grade is 0, and 1. The objection is over what chance and bends allow.
OBJECTION = 1.0, 2.0
REJECTED_SHARE = 0.3, 0.5
# An objection under this many squared standard errors is never worth a test.
LEAST_OBJECTION = 6.0
# The near rows may lose this many times what smooth terms would gain them.
BEND_ALLOWANCE = 4.0
# No row's loss exceeds that of this deviance residual.
WORST_RESIDUAL = 4.0


def with_far_rows(
    sample: Sample, fit: Solution, near: Floats, reach: Reach, caution: Caution
) -> tuple[Solution, Screens]:
    """``fit`` is that of the rows with ``near`` weight."""

    rows, screens = sample.rows, Screens(sample.survey.basis.whitener, reach)
    if caution == "always":
        return fit, replace(screens, far=1.0, is_cautious=True)
    if near.min() > 0.1:
        return fit, screens
    candidates = [sample.solve(fit, 1.0)]
    if (rows.weight * (1 - near)) @ (1 - candidates[0].weights(rows)) > 0.5:
        # The near rows' own error may have put honest far ones out of reach.
        start = first_fit(sample, np.minimum(1e3 * sample.scoring.bulk, 1))
        candidates.append(sample.solve(start.with_width(fit.judge.window.width), 1.0))
    grades = _objections(sample, fit, candidates, near)
    losses = [_loss(sample, replace(fit, coef=one.coef)) for one in candidates]
    # The challenger must gain more than rounding could.
    best = int((grades[-1], losses[-1] + 1) < (grades[0], losses[0])) * (len(candidates) - 1)
    if grades[best] and caution != "never":
        screens = replace(screens, far=grades[best], is_cautious=True)
        return sample.solve(fit, screens.weight(sample.columns)), screens
    screens = _against_survivors(sample, candidates[best], reach, screens)
    if screens.far:
        return sample.solve(fit, screens.weight(sample.columns)), screens
    return candidates[best], screens


def _objections(
    sample: Sample, fit: Solution, candidates: list[Solution], near: Floats
) -> list[float]:
    """From 0 to 1, how strongly the near rows object to each of the ``candidates``."""
    objections = [sample.worth * sample.objection(fit, one, near) for one in candidates]
    if max(objections) < LEAST_OBJECTION:
        return [0.0] * len(candidates)
    rows, terms = sample.rows, smooth_terms(sample, fit)
    statistic, df = added_terms(rows.design, terms, Misfit.of(rows.screened(near), fit))
    bend = sample.worth * max(statistic - df - np.sqrt(2 * df), 0)
    grades = []
    for one, objection in zip(candidates, objections, strict=True):
        # By chance alone, the objection is about chi-squared on the far rows' summed leverage.
        weight = rows.weight * one.weights(rows) * one.information(rows)
        white = inverse_root(gram(rows.design, weight)) @ rows.design
        leverage = (weight * (1 - near)) @ np.square(white).sum(axis=0)
        chance = leverage + 3 * np.sqrt(2 * leverage) + LEAST_OBJECTION
        grades.append(grade(objection / (chance + BEND_ALLOWANCE * bend), OBJECTION))
    return grades


def _loss(sample: Sample, fit: Solution) -> float:
    squares = np.square(fit.residuals(sample.rows))
    return float(sample.rows.weight @ np.minimum(squares, WORST_RESIDUAL**2))


def _against_survivors(sample: Sample, fit: Solution, reach: Reach, screens: Screens) -> Screens:
    """Where most far rows are rejected, the few that pass would slowly pull the rest back in.

    So all rows that are about as far out as the rejected ones are screened.
    """
    excess = reach.excess(reach.points(sample.columns))
    rejected = sample.rows.weight * (excess > 1) * (1 - fit.weights(sample.rows))
    if rejected.sum() < 3:
        return screens
    slack = max(quantile(excess, rejected + TINY, 0.1) / 2 - 1, 0)
    is_far = excess > slack + 1
    share = float(rejected @ is_far / (sample.rows.weight @ is_far))
    return replace(screens, reach=replace(reach, slack=slack), far=grade(share, REJECTED_SHARE))
