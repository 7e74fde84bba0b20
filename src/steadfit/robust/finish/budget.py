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
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.core.solving.least_squares import least_squares
from steadfit.core.solving.trimming import is_reachable, suspicion
from steadfit.robust.sample import Survey
from steadfit.robust.search.equations import Solution


@dataclass(frozen=True)
class Trimming:
    """Keeps the rows whose suspicion under the ``robust`` fit is below ``threshold``."""

    robust: Solution
    threshold: float

    def keeps(self, rows: Rows) -> Floats:
        return (_suspicion(rows, self.robust) < self.threshold).astype(np.float64)


def trim_to_budget(
    source: RowBlocks, survey: Survey, robust: Solution, removable: float
) -> tuple[Floats, Trimming] | None:
    """Least squares without the ``removable`` worst weight, or None if ``robust`` is in budget."""
    histogram = source.summarize("Ranking rows", partial(_histogram, robust=robust), operator.add)
    trimming = Trimming(robust, tail_threshold(histogram, removable))
    trimmed = least_squares(source, survey.basis, trimming.keeps)
    residuals, share = survey.rows.residuals(robust.coef), removable / survey.drawn.total_weight
    score = residuals * ((trimmed - robust.coef) @ survey.columns)
    if is_reachable(score, residuals, robust.scale, survey.sample.weight, share):
        return None
    return trimmed, trimming


def _suspicion(rows: Rows, robust: Solution) -> Floats:
    """The residual in units of the outlier cutoff, times the leverage that the screens found."""
    equations = robust.equations
    cutoff = OUTLIER_CUTOFF * robust.scale * equations.stretch(rows.columns)
    return suspicion(rows.residuals(robust.coef) / cutoff, equations.leverage_weight(rows.columns))


def _histogram(block: Block, robust: Solution) -> Floats:
    rows = robust.equations.basis.standardizer.rows(block)
    return tail_histogram(_suspicion(rows, robust), block.weight)
