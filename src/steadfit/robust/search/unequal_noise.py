"""What a fit does about noise of unequal size.

A common cutoff rejects very noisy rows by chance, and then the standard errors are too small. A
cutoff and a weight for each row mend that. But if the model bends, other weights give another
line, so a model that is not straight keeps the common cutoff, as other robust fits do. That
rule is our own.
"""

from dataclasses import replace

import numpy as np

from steadfit.diagnostics.noise import NoiseShape, noise_shape
from steadfit.robust.regression import Fit
from steadfit.robust.sample import Survey
from steadfit.robust.search.choice import grade
from steadfit.robust.search.equations import MILD_NOISE, Equations, Solution
from steadfit.robust.search.lack_of_fit import score_test

MAX_ROUNDS = 4
# The lack of fit, in standard errors, at which rows get none of their own scale, and all of it.
STRAIGHTNESS = 4.0, 2.5


def with_unequal_noise(
    survey: Survey, equations: Equations, fit: Fit, floor: float
) -> tuple[Equations, Fit]:
    """The ``equations`` with the noise's shape, and their solution."""
    first = fit
    for _ in range(MAX_ROUNDS):  # Each round reaches farther into the noisiest rows.
        before = equations.noise.factor(survey.columns)
        noise = learn_noise(survey, equations.solution(fit), floor)
        factor = noise.factor(survey.columns)
        if factor.max() <= MILD_NOISE and not equations.stretch_power:
            return replace(equations, noise=noise), fit
        equations = replace(equations, noise=noise, stretch_power=1.0)
        regression = equations.on_sample(survey, floor)
        fit = regression.solve(fit)
        was_far = np.abs(survey.sample.residuals(fit.coef)) > regression.cutoff * fit.scale * before
        if not (was_far & (factor > 1.2 * before)).any():
            break
    statistic, df = score_test(survey, regression, fit)
    power = grade((statistic - df) / np.sqrt(2 * df), STRAIGHTNESS)
    if power < 1:
        equations = replace(equations, stretch_power=power)
        fit = equations.on_sample(survey, floor).solve(first)
    # The shape is relative to the fit and its scale, which have moved.
    equations = replace(equations, noise=learn_noise(survey, equations.solution(fit), floor))
    return equations, equations.on_sample(survey, floor).solve(fit) if power else fit


def learn_noise(survey: Survey, solution: Solution, floor: float) -> NoiseShape:
    residuals = survey.rows.residuals(solution.coef) / solution.scale
    weight = survey.sample.capped_weight * solution.equations.leverage_weight(survey.columns)
    known = replace(solution.equations.noise, least=floor / solution.scale)
    return noise_shape(survey.columns, solution.coef, residuals, weight, known, survey.is_level)
