"""Winning back rows that are far more precise than the rest.

Once multiplied by the root of its precision, such a row has high leverage, and the search gives it
little say. A fit to the other rows then misses it by many of its own scales, and rejects it though
it is the best evidence there is. So we cap the precisions, and raise the cap step by step: at each
step the fit is already close enough for the next. The rule is our own.
"""

from dataclasses import replace

import numpy as np

from steadfit.core import bisquare
from steadfit.robust.regression import Fit
from steadfit.robust.sample import Survey
from steadfit.robust.search.equations import Solution
from steadfit.robust.search.steps import Choice

# Each step raises the cap on the root of a precision by this factor, or by more to reach the top.
GROWTH, MOST_STEPS = 2.0, 30


def with_precise_rows(survey: Survey, choice: Choice) -> Choice:
    solutions = (_challenged(survey, one, choice.floor) for one in choice.solutions)
    return replace(choice, solutions=tuple(solutions))


def _challenged(survey: Survey, holder: Solution, floor: float) -> Solution:
    """The fit that rising caps lead to, if it has less loss than the ``holder``."""
    root = survey.observed.root_precision
    if root is None or root.max() <= GROWTH or holder.scale <= floor:
        return holder
    regression = holder.equations.on_sample(survey, floor)
    coef = np.linalg.lstsq(survey.basis.whitener.T, holder.coef, rcond=1e-300)[0]
    held = fit = Fit(coef.astype(np.float64), holder.scale)
    n_steps = min(int(np.log(root.max()) / np.log(GROWTH)) + 1, MOST_STEPS)
    for cap in np.geomspace(1, root.max(), n_steps, endpoint=False):
        # Capped rows look too quiet, so the scale may not fall.
        stretch = regression.stretch * np.maximum(root / cap, 1)
        fit = replace(regression, floor=holder.scale, stretch=stretch).solve(fit, 0.01, 10)
    fit = regression.solve(fit)
    before, after = (
        regression.weight
        @ bisquare.losses(regression.standardized(Fit(one.coef, held.scale)) / regression.cutoff)
        for one in (held, fit)
    )
    return holder.equations.solution(fit) if after < before - 0.1 else holder
