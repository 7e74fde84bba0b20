"""Each row's score, from which `steadfit.inference` makes standard errors and tests."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.inference.sandwich import DIFFERENCE_STEP, Inference, infer_from_scores
from steadfit.inference.scores import ErrorModel, Estimate, Scores
from steadfit.robust_glm.finish.likelihood import family_at
from steadfit.robust_glm.fit import GLMFit
from steadfit.robust_glm.window import centered_score


def infer(
    source: RowBlocks,
    fit: GLMFit,
    groups: Sequence[Sequence[int]],
    errors: ErrorModel = ErrorModel(),  # noqa: B008
) -> Inference | None:
    """A sandwich, so it trusts neither the variance function nor the law.

    It takes two passes, or one if the ``fit`` still has a sample of a long table.
    """
    drawn, basis = fit.survey.drawn, fit.survey.basis
    if len(basis.whitener) >= fit.sample.n_distinct:
        return None
    scale = 1.0 if fit.judge.family == "negative_binomial" else float(np.sqrt(fit.pearson))
    estimate = Estimate.in_basis(
        basis,
        fit.coef,
        scale,
        is_least_squares=fit.kind == "maximum likelihood",
        mean_weight=drawn.total_weight / drawn.n_rows,
    )
    scorer = partial(glm_scores, fit.without_rows)
    sample = drawn.rows if 0 < len(drawn.rows.y) < drawn.n_rows else None
    return infer_from_scores(source, scorer, estimate, groups, errors, sample)


def glm_scores(fit: GLMFit, block: Block) -> Scores:
    """Those of the working regression: Pearson residuals, on columns times the root weights."""
    rows, law, window = fit.rows(block), fit.judge.law, fit.judge.window
    eta = rows.eta(fit.coef)

    def term(eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The row's centred score, its working weight, and its robustness weight."""
        score, information = centered_score(law, window, rows.y, eta, rows.trials)
        is_own = fit.judge.family == "negative_binomial"
        inflation = 1.0 if is_own else law.inflation(eta, rows.trials)
        taper = window.weights(law.residuals(rows.y, eta, rows.trials))
        return score * inflation, information * inflation, taper

    score, weight, taper = term(eta)
    slope = taper = taper * (rows.weight > 0)
    if np.isfinite(window.width):
        step = DIFFERENCE_STEP / np.sqrt(np.maximum(law.score(rows.y, eta, rows.trials)[1], 4))
        (above, _, kept_above), (below, _, kept_below) = term(eta + step), term(eta - step)
        slope = (below * kept_below - above * kept_above) / (2 * step * weight) * (rows.weight > 0)
    else:
        curvatures = family_at(fit.solution).curvatures(rows.y, eta * taper)
        slope = taper * rows.trials * curvatures / weight
    root = np.sqrt(weight)
    residuals = score / root
    return Scores(rows.design * root, residuals, taper * residuals, slope, taper, rows.weight)
