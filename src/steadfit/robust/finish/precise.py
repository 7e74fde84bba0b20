"""Mending two things that a search misses on rows multiplied by the roots of their precisions.

The products no longer fall on a grid, so a rounded response can pass for an exact fit.

And a very precise row has high leverage, so the search gives it little say. A fit to the other rows
misses it by many of its own scales, and rejects it though it is the best evidence there is. So we
cap the precisions, and raise the cap step by step: at each step the fit is already close enough for
the next. Both rules are our own.
"""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.solving import bisquare
from steadfit.robust import ties
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.sample import Sample, Survey
from steadfit.robust.search.equations import Equations, Solution
from steadfit.robust.search.steps import Choice

# Each step raises the cap on the root of a precision by this factor, or by more to reach the top.
GROWTH, MOST_STEPS = 2.0, 30


def with_precisions(survey: Survey, choice: Choice) -> Choice:
    """The ``choice`` itself, unless the rows have precisions."""
    if (root := survey.observed.root_precision) is None:
        return choice
    choice = _above_ties(survey, choice)
    solutions = (_challenged(survey, root, one, choice.floor) for one in choice.solutions)
    return replace(choice, solutions=tuple(solutions))


def _above_ties(survey: Survey, choice: Choice) -> Choice:
    """Hold the scale to the floor that the responses have as they were observed."""
    rows, best = survey.observed, choice.solutions[0]
    sample = Sample.of(survey.basis, rows, survey.sample.weight)
    floor, exact = ties.scale_floor(replace(survey, sample=sample, columns=rows.columns), best.coef)
    if exact is not None or floor <= best.scale:
        return choice
    fit = Regression(survey.sample, floor).solve(Fit(_whitened(survey, best), floor), 1e-4)
    return Choice((Equations(survey.basis).solution(fit),), floor)


def _challenged(survey: Survey, root: Floats, holder: Solution, floor: float) -> Solution:
    """The fit that rising caps lead to, if it has less loss than the ``holder``."""
    if root.max() <= GROWTH or holder.scale <= ties.rounding_noise(survey, holder.coef):
        return holder
    regression = holder.equations.on_sample(survey, floor)
    held = fit = Fit(_whitened(survey, holder), holder.scale)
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


def _whitened(survey: Survey, solution: Solution) -> Floats:
    basis = survey.basis
    return np.linalg.solve(basis.whitener[:, basis.kept].T, solution.coef[basis.kept]).astype(float)
