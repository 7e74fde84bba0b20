"""The passes over all rows that finish a fit found on the sample."""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.order_statistics import tail_histogram, tail_threshold
from steadfit.core.sampling import priorities
from steadfit.core.solving.basis import Basis
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.robust_glm.equations import Rows, Solution, Stride, Sums, sums
from steadfit.robust_glm.finish.likelihood import LAST_STEP, Likelihood, likelihood, maximize
from steadfit.robust_glm.judge import Judge, or_one
from steadfit.robust_glm.laws import law_of
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.screens import Screens
from steadfit.robust_glm.search.start import constant_fit
from steadfit.robust_glm.window import shift

MAX_PASSES = 25
# Passes stop once the next step is expected to be under this many standard errors, for the
# typical coefficient.
LEFT_OVER = 0.1
# A long table's Hessian and dispersion come from one row in this many, if those are enough.
THINNING, LEAST_PART_ROWS, HESSIAN_ERROR = 10, 40_000, 0.04


def standardized(block: Block, basis: Basis, family: str) -> Rows:
    return Rows.of(block, basis.standardizer.columns(block.X), family)


def linear_predictor(block: Block, basis: Basis, coef: Floats) -> Floats:
    """From whitened ``coef``, without the cost of standardising the rows."""
    intercept, slopes = basis.standardizer.polynomial(coef @ basis.whitener).in_raw_units()
    with np.errstate(over="ignore", invalid="ignore"):
        eta = block.X @ slopes + intercept
        if not np.isfinite(eta.sum()):
            eta = coef @ basis.whitener @ basis.standardizer.columns(block.X)
    return eta if block.offset is None else eta + block.offset


def solve_on_all_rows(
    source: RowBlocks, sample: Sample, solution: Solution, screens: Screens, seed: int
) -> tuple[Solution, Sums, bool]:
    """Scoring steps from the sample's ``solution``. Also the last sums, and if they converged."""
    light, earlier, stride = sample.without_rows, 0.0, Stride()
    is_suited = _suits_a_quick_finish(sample, solution)
    if is_suited and (quick := _quick_finish(source, sample, solution, screens, seed)):
        return *quick, True
    for count in range(1, MAX_PASSES + 1):
        summary = partial(_block_sums, light, solution, screens)
        total = source.summarize(f"All rows, pass {count}", summary, Sums.plus)
        after, length = sample.scoring.step(solution, total, solution.weights(sample.rows))
        solution = stride.adjusted(solution, after, length, total)
        rate = min(length / earlier, 1) if earlier else 0.3
        if length * rate < LEFT_OVER * np.sqrt(len(solution.coef)):
            return solution, total, True
        earlier = length
    return solution, total, False


def _suits_a_quick_finish(sample: Sample, solution: Solution) -> bool:
    """Whether a part of the rows gives the Hessian to a few percent: no rare rows carry it."""
    n_part, rows = sample.survey.drawn.n_rows / THINNING, sample.rows
    if n_part < LEAST_PART_ROWS:
        return False
    weight = rows.weight * solution.weights(rows) * solution.information(rows)
    leverage = weight * np.square(inverse_root(gram(rows.design, weight)) @ rows.design).sum(axis=0)
    # This is about the mean squared relative error of the part's Hessian.
    error = leverage @ (leverage / rows.weight) * rows.weight.sum() / len(rows.design) / n_part
    return bool(error < HESSIAN_ERROR**2)


def _quick_finish(
    source: RowBlocks, sample: Sample, solution: Solution, screens: Screens, seed: int
) -> tuple[Solution, Sums] | None:
    """A step on a random part of the rows, and one with its Hessian and all rows' gradient.

    None if that step is longer than the part's sampling error explains: it then missed some row.
    """
    light, weight = sample.without_rows, solution.weights(sample.rows)
    summary = partial(_part_sums, light, solution, screens, seed)
    total = source.summarize("A part of the rows", summary, Sums.plus)
    solution = sample.scoring.step(solution, total, weight)[0]
    summary_of_all = partial(_block_gradient, light, solution, screens)
    gradient = source.summarize("All rows", summary_of_all, operator.add)
    if not np.isfinite(gradient).all():
        return None
    only_coef = total._replace(gradient=gradient, dispersion=np.zeros(3))
    solution, length = sample.scoring.step(solution, only_coef, weight)
    return (solution, total) if length**2 < 2 * THINNING * (len(gradient) + 5) else None


def _block_sums(sample: Sample, solution: Solution, screens: Screens, block: Block) -> Sums:
    basis = sample.survey.basis
    rows = standardized(block, basis, sample.family)
    weight = rows.weight * (screens.weight(rows.design) / sample.unit)
    rows = replace(rows, design=basis.whitener @ rows.design, weight=weight)
    eta, judge = rows.eta(solution.coef), solution.judge
    return sums(rows, eta, weight * judge.weights(rows.y, eta, block.trials), solution)


def _part_sums(
    sample: Sample, solution: Solution, screens: Screens, seed: int, block: Block
) -> Sums:
    is_drawn = priorities(np.ones(len(block.y)), seed, block.first_row) > THINNING
    # The first row is there, without weight, so that no part is empty.
    rows = np.append(0, np.flatnonzero(is_drawn))
    part = block.take(rows)
    weight = part.weight * THINNING * (np.arange(len(rows)) > 0)
    return _block_sums(sample, solution, screens, replace(part, weight=weight))


def _block_gradient(sample: Sample, solution: Solution, screens: Screens, block: Block) -> Floats:
    basis, judge, trials = sample.survey.basis, solution.judge, or_one(block.trials)
    y, eta = judge.bounded(block.y), linear_predictor(block, basis, solution.coef)
    score, information = judge.law.score(y, eta, trials)
    score -= information * shift(judge.law, judge.window, eta, trials)
    score *= block.weight * judge.weights(y, eta, block.trials) * screens.at(block, basis)
    if solution.follows_family:
        score *= judge.law.inflation(eta, trials)
    monomials, total = basis.standardizer.monomials, score.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = (score @ block.X - total * monomials.center) / monomials.unit
        gradient = np.append([total] * basis.standardizer.fit_intercept, slopes)
        return basis.whitener @ gradient / sample.unit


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
    """With the ridge, from the sample's own maximum; or without it, from a ``start``.

    The ``tolerance`` is that of the passes, in standard errors.
    """
    scoring, rows, family = sample.scoring, sample.rows, sample.family
    if trimming is not None:
        rows = rows.screened(trimming.keeps(replace(rows, design=sample.columns)))
    constant = constant_fit(rows.screened(scoring.bulk), family, rows.y)
    if start is not None:
        scoring = scoring.without_ridge
    else:
        law = law_of(family, 0.0 if family == "binomial" else 1.0)
        start = Solution(constant, Judge(family, law, sample.open_window))
        if not sample.survey.drawn.is_complete:
            start = maximize(partial(likelihood, rows), scoring, start, constant)[0]
    if sample.survey.drawn.is_complete:
        return maximize(partial(likelihood, rows), scoring, start, constant)

    def evaluate(solution: Solution, before: Floats) -> Likelihood:
        summary = partial(_block_likelihood, light, trimming, solution, before)
        return source.summarize("Maximum likelihood", summary, Likelihood.plus)

    light = sample.without_rows
    return maximize(evaluate, scoring, start, constant, tolerance, MAX_PASSES)


def _block_likelihood(
    sample: Sample, trimming: Trimming | None, solution: Solution, before: Floats, block: Block
) -> Likelihood:
    basis = sample.survey.basis
    rows = standardized(block, basis, sample.family)
    rows = rows.screened((1.0 if trimming is None else trimming.keeps(rows)) / sample.unit)
    return likelihood(replace(rows, design=basis.whitener @ rows.design), solution, before)
