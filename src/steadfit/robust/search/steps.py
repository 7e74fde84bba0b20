"""The search on the sample: which equations the fit should solve, and their solution there."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from steadfit.core.progress import Progress
from steadfit.robust import ties
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.sample import Survey
from steadfit.robust.search.cautious import screened_fit, tight_fit
from steadfit.robust.search.choice import Comparison, shows_nothing
from steadfit.robust.search.efficient import efficient_fit
from steadfit.robust.search.equations import Equations, Solution
from steadfit.robust.search.start import robust_start
from steadfit.robust.search.unequal_noise import with_unequal_noise

Caution = Literal["auto", "never", "always"]


@dataclass(frozen=True)
class Choice:
    """The chosen solution and, if ``caution`` is above 0, the efficient one after it.

    Caution ``is_forced`` if the user asked for it and the data gave no cause.
    """

    solutions: tuple[Solution, ...]
    floor: float
    caution: float = 0.0
    is_forced: bool = False


def search(survey: Survey, caution: Caution, seed: int, progress: Progress) -> Choice:
    sample, plain = survey.sample, Equations(survey.basis)
    with progress.stage(f"Finding a start on {len(sample.y):,} rows"):
        start = robust_start(survey, ties.rounding_noise(survey), seed)
        coef = start.coef @ survey.basis.whitener
        floor, exact = ties.scale_floor(survey, coef)
        if exact is not None:
            # A constant must come out exactly: the unit of y may be set by huge outliers.
            return Choice((Solution(plain, coef * sample.y[exact].any(), floor),), floor)
    regression = Regression(sample, floor)
    # The residuals of a coarse response follow the features whether or not rows are corrupt.
    if start.scale <= floor:
        return Choice((plain.solution(regression.solve(start, 1e-4)),), floor)

    with progress.stage("Looking for rows that bias the fit"):
        start = regression.rescaled(start)
        fit = efficient_fit(survey, regression, start)
        equations, fit = with_unequal_noise(survey, plain, fit, floor)
        efficient = equations.solution(fit)
        if caution == "never":
            return Choice((efficient,), floor)
        regression = equations.on_sample(survey, floor)
        screened = screened_fit(
            regression, start, lambda *hints: caution == "auto" and shows_nothing(sample, *hints)
        )
        if screened is None:
            return Choice((efficient,), floor)
        comparisons = (
            Comparison(survey, regression, fit, cautious)
            for cautious in (screened, tight_fit(screened))
        )
        best = max(comparisons, key=lambda one: one.caution * one.distance)
        if not (share := 1.0 if caution == "always" else best.caution):
            return Choice((efficient,), floor)
        # The rows that biased the efficient fit may have passed for noise there.
        equations, fit = with_unequal_noise(survey, *_part_way(equations, best, share), floor)
        return Choice((equations.solution(fit), efficient), floor, share, not best.caution)


def _part_way(efficient: Equations, comparison: Comparison, share: float) -> tuple[Equations, Fit]:
    """A solution that lies the ``share`` of the way from the efficient fit to the cautious one.

    It does not move evenly as the weights do, so their strength is found by bisection.
    """
    cautious, origin = comparison.cautious, comparison.efficient.coef
    way = cautious.fit.coef - origin
    wanted = Fit(origin + share * way, cautious.fit.scale)
    tried, strength = [], 1.0
    for step in 0.5 ** np.arange(1, 2 if share == 1 else 9):
        cutoff = efficient.cutoff + strength * (cautious.regression.cutoff - efficient.cutoff)
        equations = replace(efficient, cutoff=cutoff, screens=cautious.screens, strength=strength)
        fit = equations.on_sample(comparison.survey, cautious.regression.floor).solve(wanted)
        overshoot = (fit.coef - wanted.coef) @ way
        tried.append((abs(overshoot), equations, fit))
        strength -= step if overshoot > 0 or strength == 1 else -step
    return min(tried, key=lambda one: one[0])[1:]
