"""Letting far rows back into a fit that was found without them. The rule is our own.

Honest far rows hold most of the information about a slope, and bad ones can set it at will. They
are let in unless the near rows object to the result. Near rows that bend cannot vouch for their
line far out, and then their objection counts for less.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import quantile
from steadfit.core.solving.linear_algebra import gram, inverse_root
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
# Rows are apart at this many deviations beyond reach. An objection to them counts so many times.
APART, STRICTNESS = 3.0, 10.0
# A start to which they object this many times more than they may is not pursued.
HOPELESS = 4.0
# The near rows may lose this many times what smooth terms would gain them.
BEND_ALLOWANCE = 4.0
# No row's loss exceeds that of this deviance residual.
WORST_RESIDUAL = 4.0


@dataclass(frozen=True)
class _NearRows:
    """The rows with ``near`` weight, and their own ``fit``."""

    sample: Sample
    near: Floats
    fit: Solution
    strictness: float

    @cached_property
    def allowance(self) -> float:
        rows, terms = self.sample.rows, smooth_terms(self.sample, self.fit)
        statistic, df = added_terms(
            rows.design, terms, Misfit.of(rows.screened(self.near), self.fit)
        )
        return BEND_ALLOWANCE * self.sample.worth * max(statistic - df - np.sqrt(2 * df), 0)

    def objection(self, other: Solution) -> float:
        return self.sample.worth * self.sample.objection(self.fit, other, self.near)

    def would_hear(self, start: Solution) -> bool:
        """Whether a challenger from this rough ``start`` has any chance."""
        excess = self.objection(start) / HOPELESS - len(start.coef) - LEAST_OBJECTION
        return excess < 0 or excess < self.allowance

    def grade(self, other: Solution) -> float:
        """From 0 to 1, how strongly they object."""
        if (objection := self.strictness * self.objection(other)) < LEAST_OBJECTION:
            return 0.0
        # By chance alone, the objection is about chi-squared on the far rows' summed leverage.
        rows = self.sample.rows
        weight = rows.weight * other.weights(rows) * other.information(rows)
        white = inverse_root(gram(rows.design, weight)) @ rows.design
        leverage = (weight * (1 - self.near)) @ np.square(white).sum(axis=0)
        chance = leverage + 3 * np.sqrt(2 * leverage) + LEAST_OBJECTION
        return grade(objection / (chance + self.allowance), OBJECTION)


def with_far_rows(
    sample: Sample, fit: Solution, near: Floats, reach: Reach, caution: Caution
) -> tuple[Solution, Screens]:
    """``fit`` is that of the rows with ``near`` weight."""
    rows, screens = sample.rows, Screens(sample.survey.basis.whitener, reach)
    if caution == "always":
        return fit, replace(screens, far=1.0, is_cautious=True)
    if near.min() > 0.1:
        return fit, screens
    excess = reach.excess(reach.points(sample.columns))
    # Labels say too little to convict a far group, so one that stands apart must agree closely.
    apart = _apartness(excess, rows.weight) if sample.is_binary else 0.0
    jury, best = _NearRows(sample, near, fit, STRICTNESS**apart), sample.solve(fit, 1.0)
    objection = jury.grade(best)
    if (rows.weight * (1 - near)) @ (1 - best.weights(rows)) > 0.5:
        # The near rows' own error may have put honest far ones out of reach.
        start = first_fit(sample, np.minimum(1e3 * sample.scoring.bulk, 1))
        if jury.would_hear(start):
            challenger = sample.solve(start.with_width(fit.judge.window.width), 1.0)
            losses = [_loss(sample, replace(fit, coef=one.coef)) for one in (challenger, best)]
            # It must gain more than the solver's tolerance could.
            if (its := jury.grade(challenger), losses[0] + 1) < (objection, losses[1]):
                best, objection = challenger, its
    if objection and caution != "never":
        reach = replace(reach, slack=apart * (APART - 1))
        screens = replace(screens, reach=reach, far=objection, is_cautious=True)
    else:
        screens = _against_survivors(sample, best, excess, reach, screens)
    return sample.solve(fit, screens.weight(sample.columns)) if screens.far else best, screens


def _apartness(excess: Floats, weight: Floats) -> float:
    """From 0 for a tail that thins out steadily, to 1 for several rows beyond a gap."""
    beyond = float(weight @ (excess > APART))
    between = float(weight @ (excess > 0)) - beyond
    return grade(beyond, (3, 8)) * grade(between / (beyond + TINY), (0.6, 0.3))


def _loss(sample: Sample, fit: Solution) -> float:
    squares = np.square(fit.residuals(sample.rows))
    return float(sample.rows.weight @ np.minimum(squares, WORST_RESIDUAL**2))


def _against_survivors(
    sample: Sample, fit: Solution, excess: Floats, reach: Reach, screens: Screens
) -> Screens:
    """Where most far rows are rejected, the few that pass would slowly pull the rest back in.

    So all rows that are about as far out as the rejected ones are screened.
    """
    rejected = sample.rows.weight * (excess > 1) * (1 - fit.weights(sample.rows))
    if rejected.sum() < 3:
        return screens
    slack = max(quantile(excess, rejected + TINY, 0.1) / 2 - 1, 0)
    is_far = excess > slack + 1
    share = float(rejected @ is_far / (sample.rows.weight @ is_far))
    return replace(screens, reach=replace(reach, slack=slack), far=grade(share, REJECTED_SHARE))
