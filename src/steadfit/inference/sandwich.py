"""Standard errors, joint tests and R^2 of an M-estimator, in three steps.

The estimator gives each row's score (`scores`), passes over the rows turn those into a covariance
(`covariance`), and the tests and intervals here follow from that and the estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.order_statistics import medians
from steadfit.core.solving.basis import Rows
from steadfit.inference import pilot
from steadfit.inference.covariance import covariance, first_pass
from steadfit.inference.hypotheses import JointTest, joint_test
from steadfit.inference.intervals import NoiseLaw, Uncertainty, column_lengths, noise_reach
from steadfit.inference.scores import ErrorModel, Estimate, Scorer, Scores
from steadfit.robust.fit import RobustFit

# psi' is a central difference over this many scales, which also sees the jump of a trimmed fit.
DIFFERENCE_STEP = 0.3


@dataclass(frozen=True)
class Inference:
    """``std_error``, ``df`` and ``covariance`` are for the intercept and each raw coefficient.

    They are NaN for one that was not estimated. ``kind`` names the errors, and ``autocorrelation``
    is that of the bounded residuals at lag 1. The caller raises the ``warnings``. ``pooled_df`` are
    the degrees of freedom of an estimate to which all rows, or all clusters, contribute alike.
    """

    std_error: Floats
    df: Floats
    tests: list[JointTest]
    r_squared: float
    uncertainty: Uncertainty
    covariance: Floats
    kind: str
    autocorrelation: float
    warnings: list[str]
    pooled_df: float


def infer_from_scores(
    source: RowBlocks,
    scorer: Scorer,
    estimate: Estimate,
    groups: Sequence[Sequence[int]],
    errors: ErrorModel,
    sample: Block | None = None,
) -> Inference | None:
    """Test each of the ``groups`` of monomials. None if no degrees of freedom are left.

    A ``sample`` of the rows, with the weights that they stand for, may save a pass.
    """
    if not estimate.kept.any():
        return None
    sums, scored = None, None
    if sample is not None and (guess := pilot.frame(sample, scorer, estimate, errors)):
        spans = _spans(guess.whitener @ estimate.to_raw, estimate, groups)[0]
        frame, sums = pilot.one_pass(source, guess, spans)
    else:
        frame, scored = first_pass(source, scorer, estimate, errors)
    if frame is None:
        return None
    whitener = frame.whitener
    contrasts = whitener @ estimate.to_raw
    spans, places, is_estimated = _spans(contrasts, estimate, groups)
    sandwich = covariance(source, frame, spans, sums, scored)

    root, df = sandwich.root, np.where(is_estimated, sandwich.df[: len(is_estimated)], np.nan)
    # In the whitened coordinates, a group is 0 where the coefficients have no part in its span.
    position = np.linalg.lstsq(whitener.T, estimate.coef, rcond=1e-300)[0]
    tests = [joint_test(spans[at] @ position, root @ spans[at].T, sandwich.df[at]) for at in places]
    to_polynomial = estimate.to_raw if estimate.to_polynomial is None else estimate.to_polynomial
    reach, is_precise = frame.reach * estimate.unit, errors.reading == "precision"
    uncertainty = Uncertainty(
        root @ whitener @ to_polynomial,
        sandwich.thin_root @ whitener @ to_polynomial,
        float(medians(df[is_estimated])),
        NoiseLaw.of(sandwich.histogram, reach, reach / noise_reach(1), frame.spare),
        estimate.shape,
        estimate.typical_precision if is_precise else None,
        estimate.shape_origins if is_precise else (),
    )
    raw_root = root @ contrasts
    with np.errstate(over="ignore", invalid="ignore"):
        raw = np.where(np.outer(is_estimated, is_estimated), raw_root.T @ raw_root, np.nan)
    return Inference(
        np.where(is_estimated, column_lengths(raw_root), np.nan),
        df,
        tests,
        frame.r_squared,
        uncertainty,
        raw,
        sandwich.kind,
        frame.neighbours.autocorrelation,
        sandwich.warnings,
        sandwich.pooled_df,
    )


def infer(
    source: RowBlocks,
    fit: RobustFit,
    groups: Sequence[Sequence[int]],
    *,
    errors: ErrorModel = ErrorModel(),  # noqa: B008
) -> Inference | None:
    """`infer_from_scores` for the default estimator.

    The weights are of the type that the ``fit`` took them for. If it still has its sample, that may
    save a pass.
    """
    if fit.survey.lacks_rows:
        return None
    if errors.weight_type == "precision" and fit.reading.weight_type != "precision":
        raise ValueError("Errors for precision weights need a fit that read them as precisions.")
    errors = replace(errors, weight_type=fit.reading.weight_type or errors.weight_type)
    mean_weight = fit.reading.unit * fit.survey.drawn.total_weight / fit.survey.drawn.n_rows
    estimate = Estimate.in_basis(
        fit.survey.basis, fit.coef, fit.scale, fit.kind == "least squares", mean_weight, fit.noise
    )
    scorer, drawn = partial(robust_scores, fit.without_rows), fit.survey.drawn
    sample = drawn.rows if 0 < len(drawn.rows.y) < drawn.n_rows else None
    return infer_from_scores(source, scorer, estimate, groups, errors, sample)


def robust_scores(fit: RobustFit, block: Block) -> Scores:
    """A row's weight at a residual of 0 is its prior, and the rest of it is the taper."""
    observed, precision = fit.rows(block)
    rows = observed.equalized
    residuals = rows.residuals(fit.coef)
    prior = fit.weigh(Rows(rows.columns, rows.y - residuals)) + TINY

    def taper(shift: Floats | float) -> Floats:
        weight = fit.weigh(Rows(rows.columns, rows.y + shift))
        return np.minimum(weight / prior, 1) * (precision > 0)

    slope = here = taper(0)
    noise = fit.noise.factor(rows.columns)
    if fit.scale:
        step = DIFFERENCE_STEP * fit.scale * np.maximum(noise, 1)
        above, below = taper(step), taper(-step)
        slope = (above + below) / 2 + residuals * (above - below) / (2 * step)
    if observed is not rows:
        residuals = observed.residuals(fit.coef)
    psi, fitted = here * residuals, observed.y - residuals
    return Scores(observed.columns, residuals, psi, slope, here, prior * precision, noise, fitted)


def _spans(
    contrasts: Floats, estimate: Estimate, groups: Sequence[Sequence[int]]
) -> tuple[list[Floats], list[int], Mask]:
    """Each coefficient's and each group's, the place of each group's, and what is estimated."""
    is_estimated = estimate.is_estimated & contrasts.any(axis=0)
    members = [[term + 1 for term in group if is_estimated[term + 1]] for group in groups]
    unit_contrasts = (contrasts / (column_lengths(contrasts) + TINY)).T
    # A group of one coefficient has that coefficient's span, and is not worked out again.
    spans, places = list(unit_contrasts[:, None]), []
    for group in members:
        places.append(group[0] if len(group) == 1 else len(spans))
        if len(group) != 1:
            spans.append(_span(unit_contrasts[group]))
    return spans, places, is_estimated


def _span(vectors: Floats) -> Floats:
    """Orthonormal rows that span the ``vectors``; one row of zeros if there are none."""
    if not len(vectors):
        return np.zeros((1, vectors.shape[1]))
    return np.linalg.qr(vectors.T)[0].T
