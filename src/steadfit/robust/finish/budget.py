"""Holding the fit to a stated ``contamination``.

If at most that share of the rows is corrupt, least squares on the clean rows is least squares
without some such share. A robust fit that no such removal reaches has discarded honest rows, such
as the long tail of skewed noise, and gives way to least squares without the worst rows. The
rule is our own.
"""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.order_statistics import tail_histogram, tail_threshold
from steadfit.core.solving.basis import Rows
from steadfit.core.solving.bisquare import EFFICIENT_CUTOFF, OUTLIER_CUTOFF
from steadfit.core.solving.least_squares import least_squares
from steadfit.robust.sample import Survey
from steadfit.robust.search.equations import Solution


@dataclass(frozen=True)
class Trimming:
    """Keeps the rows whose suspicion under the ``robust`` fit is below ``threshold``."""

    robust: Solution
    threshold: float

    def keeps(self, rows: Rows) -> Floats:
        return (_suspicion(rows, self.robust) < self.threshold).astype(np.float64)


def removable_weight(contamination: float, total_weight: float, n_rows: int) -> float:
    """``floor(contamination * n)``, or the plain product if the weights are fractions of a row."""
    removable = contamination * total_weight
    return float(np.floor(removable + 1e-9)) if total_weight >= n_rows else removable


def trim_to_budget(
    source: RowBlocks, survey: Survey, robust: Solution, removable: float
) -> tuple[Floats, Trimming] | None:
    """Least squares without the ``removable`` worst weight, or None if ``robust`` is in budget."""
    histogram = source.summarize("Ranking rows", partial(_histogram, robust=robust), operator.add)
    trimming = Trimming(robust, tail_threshold(histogram, removable))
    trimmed = least_squares(source, survey.basis, trimming.keeps)
    if _is_reachable(survey, robust, trimmed, removable / survey.drawn.total_weight):
        return None
    return trimmed, trimming


def _suspicion(rows: Rows, robust: Solution) -> Floats:
    """The residual in units of the outlier cutoff, times the leverage that the screens found."""
    equations = robust.equations
    cutoff = OUTLIER_CUTOFF * robust.scale * equations.stretch(rows.columns)
    misfit = np.abs(rows.residuals(robust.coef)) / cutoff
    return misfit / np.maximum(equations.leverage_weight(rows.columns), 1e-8) ** 0.25


def _histogram(block: Block, robust: Solution) -> Floats:
    rows = robust.equations.basis.standardizer.rows(block)
    return tail_histogram(_suspicion(rows, robust), block.weight)


def _is_reachable(survey: Survey, robust: Solution, trimmed: Floats, share: float) -> bool:
    """Whether removing a ``share`` of the rows can cancel the gradient towards ``trimmed``.

    Row i's score is r_i x_i'(trimmed - robust). Far rows go first, and then the largest scores.
    """
    sample = survey.sample
    residuals = survey.rows.residuals(robust.coef)
    score = residuals * ((trimmed - robust.coef) @ survey.columns)
    is_far = np.abs(residuals) > EFFICIENT_CUTOFF * robust.scale
    order = np.lexsort([-np.where(is_far, np.abs(residuals), score), ~is_far])
    weight = sample.weight[order]
    remaining = (weight.cumsum() - share * weight.sum() * (1 + 1e-9)).clip(0, weight)
    return bool(remaining @ score[order] <= 0)
