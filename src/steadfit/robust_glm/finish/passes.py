"""The passes over all rows that finish a fit found on the sample."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.sampling import priorities
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.robust_glm.equations import Solution, Stride, Sums, sums
from steadfit.robust_glm.judge import bounded, or_one
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.screens import Screens
from steadfit.robust_glm.window import centered_score

MAX_PASSES = 25
# Passes stop once the next step is expected to be under this many standard errors, for the
# typical coefficient.
LEFT_OVER = 0.1
# A long table's Hessian and dispersion come from one row in this many, if those are enough.
THINNING, LEAST_PART_ROWS, HESSIAN_ERROR = 10, 40_000, 0.04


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
    rows = sample.standardized(block)
    rows = sample.whitened(rows, screens.weight(rows.design))
    eta, judge = rows.eta(solution.coef), solution.judge
    return sums(rows, eta, rows.weight * judge.weights(rows.y, eta, block.trials), solution)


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
    y, eta = bounded(block.y, judge.family), sample.linear_predictor(block, solution.coef)
    score = centered_score(judge.law, judge.window, y, eta, trials)[0]
    score *= block.weight * judge.weights(y, eta, block.trials) * screens.at(block, basis)
    if solution.follows_family:
        score *= judge.law.inflation(eta, trials)
    monomials, total = basis.standardizer.monomials, score.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = (score @ block.X - total * monomials.center) / monomials.unit
        gradient = np.append([total] * basis.standardizer.fit_intercept, slopes)
        return basis.whitener @ gradient / sample.unit
