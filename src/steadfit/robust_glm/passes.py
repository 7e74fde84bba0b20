"""The passes over all rows that finish a fit found on the sample."""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.basis import Basis
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.order_statistics import tail_histogram, tail_threshold
from steadfit.robust_glm.equations import Rows, Solution, Sums, sums
from steadfit.robust_glm.judge import Judge
from steadfit.robust_glm.laws import law_of
from steadfit.robust_glm.likelihood import LAST_STEP, Likelihood, likelihood, maximize
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.screens import Screens
from steadfit.robust_glm.search.start import constant_fit

MAX_PASSES = 25
# Passes stop once the next step is expected to be under this many standard errors, for the
# typical coefficient.
LEFT_OVER = 0.1


def standardized(block: Block, basis: Basis, family: str) -> Rows:
    return Rows.of(block, basis.standardizer.columns(block.X), family)


def solve_on_all_rows(
    source: RowBlocks, sample: Sample, solution: Solution, screens: Screens
) -> tuple[Solution, Sums, bool]:
    """Scoring steps from the sample's ``solution``. Also the last sums, and if they converged."""
    light, earlier = sample.without_rows, 0.0
    for count in range(1, MAX_PASSES + 1):
        summary = partial(_block_sums, light, solution, screens)
        total = source.summarize(f"All rows, pass {count}", summary, Sums.plus)
        weight = solution.weights(sample.rows)
        solution, length = sample.scoring.step(solution, total, weight)
        rate = min(length / earlier, 1) if earlier else 0.3
        if length * rate < LEFT_OVER * np.sqrt(len(solution.coef)):
            return solution, total, True
        earlier = length
    return solution, total, False


def _block_sums(sample: Sample, solution: Solution, screens: Screens, block: Block) -> Sums:
    basis = sample.survey.basis
    rows = standardized(block, basis, sample.family)
    weight = rows.weight * (screens.weight(rows.design) / sample.unit)
    rows = replace(rows, design=basis.whitener @ rows.design, weight=weight)
    eta, judge = rows.eta(solution.coef), solution.judge
    return sums(rows, eta, weight * judge.weights(rows.y, eta, block.trials), solution)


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
        return size / np.maximum(self.screens.weight(rows.design), 1e-2) ** 0.25

    def keeps(self, rows: Rows) -> Floats:
        return (self.suspicion(rows) < self.threshold).astype(np.float64)


def trim_to_budget(
    source: RowBlocks, sample: Sample, robust: Solution, screens: Screens, removable: float
) -> Trimming:
    """The rule that drops the ``removable`` most suspect weight."""
    basis = sample.survey.basis
    trimming = Trimming(replace(robust, coef=robust.coef @ basis.whitener), screens)
    summary = partial(_histogram, trimming, basis)
    histogram = source.summarize("Ranking rows", summary, operator.add)
    return replace(trimming, threshold=tail_threshold(histogram, removable))


def _histogram(trimming: Trimming, basis: Basis, block: Block) -> Floats:
    rows = standardized(block, basis, trimming.robust.judge.family)
    return tail_histogram(trimming.suspicion(rows), block.weight)


def maximize_on_all_rows(
    source: RowBlocks,
    sample: Sample,
    trimming: Trimming | None,
    start: Solution | None = None,
    tolerance: float = LAST_STEP,
) -> tuple[Solution, Likelihood, bool]:
    """With the ridge, from the sample's own maximum; or without it, from a ``start``."""
    scoring, rows, family = sample.scoring, sample.rows, sample.family
    if trimming is not None:
        rows = rows.screened(trimming.keeps(replace(rows, design=sample.columns)))
    constant = constant_fit(rows.screened(scoring.bulk), family, rows.y)
    if start is not None:
        scoring = replace(scoring, ridge=0 * scoring.ridge)
    else:
        law = law_of(family, 0.0 if family == "binomial" else 1.0)
        start = Solution(constant, Judge(family, law, sample.open_window))
        if not sample.survey.drawn.is_complete:
            start = maximize(partial(likelihood, rows), scoring, start, constant, 0.1)[0]
    if sample.survey.drawn.is_complete:
        return maximize(partial(likelihood, rows), scoring, start, constant, tolerance)

    def evaluate(solution: Solution, before: Floats) -> Likelihood:
        summary = partial(_block_likelihood, light, trimming, solution, before)
        return source.summarize("Maximum likelihood", summary, Likelihood.plus)

    light = sample.without_rows
    return maximize(evaluate, scoring, start, constant, tolerance)


def _block_likelihood(
    sample: Sample, trimming: Trimming | None, solution: Solution, before: Floats, block: Block
) -> Likelihood:
    basis = sample.survey.basis
    rows = standardized(block, basis, sample.family)
    rows = rows.screened((1.0 if trimming is None else trimming.keeps(rows)) / sample.unit)
    return likelihood(replace(rows, design=basis.whitener @ rows.design), solution, before)
