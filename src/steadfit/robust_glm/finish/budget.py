"""Which rows go, when the robust fit has removed more than a stated contamination allows."""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.order_statistics import tail_histogram, tail_threshold
from steadfit.core.solving.trimming import suspicion
from steadfit.robust_glm.equations import Rows, Solution
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.screens import Screens


@dataclass(frozen=True)
class Trimming:
    """Keeps the rows whose suspicion under the ``robust`` fit is below ``threshold``.

    Here the coefficients and the rows are on the standardised columns.
    """

    robust: Solution
    screens: Screens
    threshold: float = np.inf

    def suspicion(self, rows: Rows) -> Floats:
        """Over 1 for a row that lost weight: its residual, and more so where it was screened."""
        window = self.robust.judge.window
        size = window.surprise(self.robust.residuals(rows)) / window.width
        return suspicion(size, np.maximum(self.screens.weight(rows.design), 1e-2))

    def keeps(self, rows: Rows) -> Floats:
        return (self.suspicion(rows) < self.threshold).astype(np.float64)


def trim_to_budget(
    source: RowBlocks, sample: Sample, robust: Solution, screens: Screens, removable: float
) -> Trimming:
    """The rule that drops the ``removable`` most suspect weight."""
    trimming = Trimming(replace(robust, coef=robust.coef @ sample.survey.basis.whitener), screens)
    summary = partial(_histogram, trimming, sample.without_rows)
    histogram = source.summarize("Ranking rows", summary, operator.add)
    return replace(trimming, threshold=tail_threshold(histogram, removable))


def _histogram(trimming: Trimming, sample: Sample, block: Block) -> Floats:
    return tail_histogram(trimming.suspicion(sample.standardized(block)), block.weight)
