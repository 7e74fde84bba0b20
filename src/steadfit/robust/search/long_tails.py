"""Features whose tails are honest but so long that, in robust units, they look like junk.

A bump function is about 1e-20 on most rows and about 1 on the rest. Junk cells of 1e20 in an
ordinary column look the same, and only the response can tell which rows hold the signal. Trying
both readings is our own step.
"""

import numpy as np
from scipy.special import chdtri

from steadfit.core.arrays import Floats
from steadfit.core.progress import Progress
from steadfit.core.solving import bisquare
from steadfit.core.solving.basis import FAR_RADIUS, long_tail
from steadfit.core.solving.bisquare import EFFICIENT_CUTOFF
from steadfit.robust.sample import Model, Survey, describe
from steadfit.robust.search.steps import Caution, Choice, search


def search_in_both_units(
    survey: Survey, model: Model, caution: Caution, seed: int, progress: Progress
) -> tuple[Survey, Choice]:
    """Search in robust units and, if some column has a long tail, in the tail's own units.

    The second fit is kept if it fits the far rows better, and the others about as well.
    """
    narrow = survey, search(survey, caution, seed, progress)
    far = np.abs(survey.columns.compress(survey.bulk <= 0.01, axis=1))
    if not any(long_tail(row) for row in far[far.max(axis=1, initial=0) > FAR_RADIUS]):
        return narrow
    rows = survey.drawn.rows
    is_far = np.abs(survey.basis.standardizer.columns(rows.X)).max(axis=0) > FAR_RADIUS
    described = describe(survey.drawn, model, wide=True)
    if not 0 < described.sample.rank < len(described.sample.y):
        return narrow
    wide = described, search(described, caution, seed, progress)

    scale = min(narrow[1].solutions[0].scale, wide[1].solutions[0].scale)
    gain = _losses(*narrow, scale) - _losses(*wide, scale)
    weight = rows.weight * (survey.sample.weight.sum() / rows.weight.sum())
    # A likelihood-ratio test, at 0.1%.
    objection = -bisquare.CHI_SQUARED_PER_LOSS * (weight * ~is_far) @ gain
    near_rows_object = objection > chdtri(survey.sample.rank, 0.001)
    return wide if weight @ gain > 0.5 and not near_rows_object else narrow


def _losses(survey: Survey, choice: Choice, scale: float) -> Floats:
    rows = survey.basis.standardizer.rows(survey.drawn.rows)
    residuals = rows.residuals(choice.solutions[0].coef)
    return bisquare.losses(residuals / (EFFICIENT_CUTOFF * scale))
