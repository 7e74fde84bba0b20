"""A stated ``contamination`` for a response on a coarse grid, such as two class labels.

There a wrong row may be a single step off, which the scale's floor takes for rounding. But if some
function is exact on all rows outside the budget, no fit has less trimmed loss, and that is the fit.
"""

import operator
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.solving.reweighting import dense_step, reweight, scheduled
from steadfit.robust import ties
from steadfit.robust.sample import Sample, Survey
from steadfit.robust.search.steps import Choice

# Reweighting by |r| ** -power, smoothed at this many half steps. The loss starts as the absolute
# value, which is convex, and ends close to a count of the rows that are missed.
SCHEDULE = [(1, smoothing) for smoothing in np.geomspace(0.5, 0.003, 16)]
SCHEDULE += [(2, smoothing) for smoothing in np.geomspace(0.1, 0.01, 8)]


def exact_within_budget(
    source: RowBlocks, survey: Survey, choice: Choice, removable: float
) -> Floats | None:
    """Coefficients that are not flat, and miss at most the ``removable`` weight; else None."""
    sample, half_step = survey.sample, ties.grid_floor(survey)
    # A scale that rests on its floor comes from the missed rows, and is no sign of noise.
    if not half_step or choice.solutions[0].scale > max(2 * half_step, choice.floor):
        return None
    share = removable / survey.drawn.total_weight
    sampling_error = (
        0 if survey.drawn.is_complete else 4 * np.sqrt(share / len(survey.drawn.rows.y))
    )
    # Counting each distinct row once disarms a heavily duplicated row.
    for weight in (sample.weight, np.ones(len(sample.y))):
        coef = _fewest_misses(sample, weight * survey.bulk, half_step) @ survey.basis.whitener
        exact = ties.is_exact(survey, coef, survey.rows)
        is_near = sample.weight @ ~exact <= (share + sampling_error + 1e-9) * sample.weight.sum()
        if is_near and np.ptp(sample.y[exact]) > 0:
            missed = partial(_missed_weight, survey=survey.without_rows, coef=coef)
            if source.summarize("Counting misses", missed, operator.add) <= removable + 1e-9:
                return coef
    return None


def _fewest_misses(sample: Sample, weight: Floats, half_step: float) -> Floats:
    schedule = [(power, smoothing * half_step) for power, smoothing in SCHEDULE]
    return reweight(
        scheduled(sample.design, sample.y, weight, schedule),
        lambda fit: weight * (np.abs(fit.residuals) < half_step / 2),
        dense_step(sample.design, sample.y),
        max_steps=2,  # The second step removes the first one's rounding error.
    ).coef


def _missed_weight(block: Block, survey: Survey, coef: Floats) -> float:
    return float(block.weight @ ~ties.is_exact(survey, coef, survey.basis.standardizer.rows(block)))
