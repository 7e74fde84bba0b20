"""A first fit that wild responses do not move. Far features are screened out beforehand."""

import numpy as np
from scipy.special import logit

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.core.solving.linear_algebra import gram, regress
from steadfit.core.solving.reweighting import Iterate, absolute_weights, from_zero, reweight
from steadfit.robust_glm.equations import Rows, Scoring, Solution
from steadfit.robust_glm.judge import Judge
from steadfit.robust_glm.laws import law_of
from steadfit.robust_glm.sample import Sample

# With this share of the responses at an end of their range, their logs or logits say too little.
COARSE_SHARE = 0.3
# Past this deviance residual, a row's pull on a coarse start stops growing.
BOUND = 2.5


def first_fit(sample: Sample, screen: Floats) -> Solution:
    rows, family, window = sample.rows.screened(screen), sample.family, sample.open_window
    if is_coarse(rows, family):
        dispersion = 0.1 * (not sample.is_binary) if family == "binomial" else 1.0
        judge = Judge(family, law_of(family, dispersion), window)
        return Solution(_bounded_scoring(sample.scoring, rows, judge), judge)
    coef, deviation = _least_absolute(rows, empirical_link(rows, family))
    dispersion = min(deviation**2 / 5, 0.5) if family == "binomial" else deviation**2
    return Solution(coef, Judge(family, law_of(family, dispersion), window))


def is_coarse(rows: Rows, family: str) -> bool:
    at_end = (rows.y == 0) | ((rows.y == 1) & (family == "binomial"))
    return bool(rows.weight @ at_end > COARSE_SHARE * rows.weight.sum())


def empirical_link(rows: Rows, family: str) -> Floats:
    """The link of each response, with half a count added so that it is finite, less the offset."""
    if family == "binomial":
        return logit((rows.y * rows.trials + 0.5) / (rows.trials + 1)) - rows.offset
    return np.log(rows.y + 0.5 * (family != "gamma")) - rows.offset


def constant_fit(rows: Rows, family: str, y: Floats) -> Floats:
    """The coefficients nearest to one rate for all rows, with about the mean of ``y``."""
    weight = rows.weight * rows.trials / (rows.weight * rows.trials).sum()
    mean, offset = weight @ y, rows.offset + np.zeros(len(y))
    if family == "binomial":
        level = logit(np.clip(mean, 1e-9, 1 - 1e-9)) - weight @ offset
    else:
        level = np.log(mean + 1e-9 * (family != "gamma")) - weight @ offset
    return regress(rows.design, np.full(len(y), level), rows.weight)


def _least_absolute(rows: Rows, target: Floats) -> tuple[Floats, float]:
    """Approach least absolute deviations by a few reweightings, and give the robust deviation."""

    def weigh(fit: Iterate) -> Floats:
        if not fit.n_steps:
            return rows.weight
        smoothing = 0.3 * (fit.weights @ np.abs(fit.residuals)) / fit.weights.sum() + 1e-15
        return rows.weight * absolute_weights(fit.residuals, smoothing)

    fit = from_zero(rows.design, target, weigh, n_steps=6)
    used = min(len(fit.coef) / rows.weight.sum(), 0.9)
    return fit.coef, quantile(np.abs(fit.residuals), rows.weight, (1 + used) / 2) / NORMAL_MAD


def _bounded_scoring(scoring: Scoring, rows: Rows, judge: Judge) -> Floats:
    """Scoring steps in which no row's pull exceeds about that of one at `BOUND`."""
    positive = rows.weight * (rows.y > 0) + TINY
    coef = constant_fit(rows, judge.family, np.minimum(rows.y, 3 * quantile(rows.y, positive) + 1))

    def weigh(fit: Iterate) -> Floats:
        surprise = judge.window.surprise(Solution(fit.coef, judge).residuals(rows))
        return rows.weight * np.square(absolute_weights(surprise, BOUND))

    def step(fit: Iterate, weight: Floats) -> Iterate:
        score, information = judge.law.score(rows.y, rows.eta(fit.coef), rows.trials)
        hessian = gram(rows.design, rows.weight * information)
        change, length = scoring.direction(fit.coef, rows.design @ (weight * score), hessian)
        return Iterate(fit.coef + scoring.shortened(fit.coef, change, weight), score, length)

    return reweight(
        Iterate(coef, np.empty(0)),
        weigh,
        step,
        max_steps=10,
        is_settled=lambda _, new: new.scale < 3,
    ).coef
