"""The sparse fit as a function of arrays: a pilot picks the rows, and a lasso fits them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.errors import InputError, counted
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.core.progress import Progress
from steadfit.glm.design import Design
from steadfit.glm.matrices import blocks, linear_predictor
from steadfit.glm.solver import Status
from steadfit.lasso.path import Descent, Path, Problem, cross_validate, follow
from steadfit.lasso.pilot import ROUNDING, Pilot, fade
from steadfit.lasso.scores import Scores, bounded_scores
from steadfit.lasso.search import find_pilot
from steadfit.shrinkage.tuning.folds import Fold

# Huber's loss bends at so many of the pilot's scales. The least bend is in the response's robust
# units: a narrower one would make the start of the path a slow fit of absolute deviations.
_BEND, _LEAST_BEND = 2.0, 0.25
# If the pilot uses no column, a lasso must beat the constant by so many standard errors.
_SIGNIFICANT = 2.0
# Rows are judged again if residuals fall to this ratio, and refitted if this share loses its trust.
_SHARPER, _LEAST_LOSS_OF_TRUST = 0.75, 0.02
# A fit is crowded with a coefficient for every so many rows. Then a smaller share matters.
_CROWDED, _LEAST_LOSS_IF_CROWDED = 5, 0.004
_MOST_REFITS = 3
# A residual that the solver's tolerance explains, in the response's robust units.
_EXACT = 1e-6


@dataclass(frozen=True)
class SparseFit:
    """In the user's units. ``trust`` has an entry for each row of the sample.

    ``is_flat`` marks the columns that are constant on the trusted rows, and ``originals`` gives
    the first column that each one is a linear function of, which is usually itself.
    """

    alphas: Floats
    coefs: Floats
    intercepts: Floats
    chosen: int
    losses: Floats
    standard_errors: Floats
    fold_losses: Floats
    factors: Floats
    is_adaptive: bool
    bend: float
    scale: float
    rounding: float
    trust: Floats
    is_flat: Mask
    originals: Indices
    status: Status


def fit_sparse(
    scores: Scores, folds: Sequence[Fold], *, l1_ratio: float, seed: int, progress: Progress
) -> SparseFit:
    """It overwrites ``scores.clipped``, whose memory the lasso's design takes over."""
    with progress.stage("Finding the rows to trust"):
        pilot = find_pilot(scores, seed)
    with progress.stage("Cross-validating the penalty"):
        fit, misses = _fit_trusted(scores, pilot, folds, l1_ratio)
        for _ in range(_MOST_REFITS):
            if (sharper := _sharpened(scores, pilot, fit, misses)) is None:
                break
            fit, misses = _fit_trusted(scores, pilot := sharper, folds, l1_ratio)
    return fit


def _fit_trusted(
    scores: Scores, pilot: Pilot, folds: Sequence[Fold], l1_ratio: float
) -> tuple[SparseFit, Floats]:
    """The fit, and the size of each row's held-out residual, or NaN if it has none."""
    design = _trusted_design(scores, pilot.trust)
    originals = _originals(design)
    is_first = originals[design.varying] == design.varying
    bend = max(_BEND * pilot.scale, _LEAST_BEND)
    target = np.where(pilot.trust > 0, scores.y, quantile(scores.y, design.weight)) / bend
    problem = Problem(
        design,
        # A lasso has no unique answer with duplicates, while an l2 penalty shares among them.
        design.varying[is_first] if l1_ratio == 1 else design.varying,
        target,
        float(np.sqrt(np.cov(target, aweights=design.weight, ddof=0))) or 1.0,
        float(scores.evidence @ pilot.trust),
        l1_ratio,
    )
    path, is_adaptive = _best_path(problem, _trusted_folds(folds, pilot.trust), pilot)
    fit = _in_users_units(scores, pilot, design, path, bend, is_adaptive, originals)
    return fit, bend * path.curve.misses(path.chosen)


def _sharpened(scores: Scores, pilot: Pilot, fit: SparseFit, misses: Floats) -> Pilot | None:
    """Judge the trusted rows again, if the lasso predicts them much better than the pilot fits.

    That happens with many small effects: what the pilot's few columns leave hides the outliers.
    A crowded fit follows each row closely, so the one or two that were half hidden can spoil it
    and keep it from predicting better. Its rows are judged again in any case.
    """
    is_scored = np.isfinite(misses)
    weight = (scores.weight * pilot.trust)[is_scored]
    before, after = (quantile(np.abs(one[is_scored]), weight) for one in (pilot.residuals, misses))
    is_crowded = _CROWDED * np.count_nonzero(fit.coefs[fit.chosen]) > scores.evidence @ pilot.trust
    is_crowded &= not fit.is_adaptive
    if after <= ROUNDING or not (is_crowded or after < _SHARPER * before):
        return None
    scale, misses = after / NORMAL_MAD, np.where(is_scored, misses, 0.0)
    trust = np.minimum(pilot.trust, fade(misses / (scale * pilot.noise)))
    least = _LEAST_LOSS_IF_CROWDED if is_crowded else _LEAST_LOSS_OF_TRUST
    if scores.sample.weight @ (pilot.trust - trust) < least:
        return None
    # The residuals stay the first pilot's, so it goes on while rows keep falling away.
    return replace(pilot, scale=scale, trust=trust)


def dealt_folds(scores: Scores, n_folds: int, seed: int) -> list[Fold]:
    """Random folds, which are the same in any order of the rows."""
    fold = np.empty(len(scores.y), dtype=np.intp)
    fold[scores.order()] = np.random.default_rng(seed).permutation(len(fold)) % n_folds
    return [Fold(fold != number, fold == number) for number in range(n_folds)]


def _trusted_folds(folds: Sequence[Fold], trust: Floats) -> list[Fold]:
    if usable := [fold for fold in folds if trust @ fold.training and trust @ fold.held_out]:
        return usable
    raise InputError(
        f"There are too few rows to cross-validate: with {counted(int((trust > 0).sum()), 'row')} "
        "left, no fold of cv has some to fit and some to test."
    )


def _trusted_design(scores: Scores, trust: Floats) -> Design:
    """Rejected rows become copies of a trusted one, so that their cells can overflow nothing."""
    Z, weight = scores.clipped, scores.weight * trust
    rows = np.where(trust > 0, np.arange(len(trust)), trust.argmax())
    for block in blocks(Z.shape[1], len(Z)):
        Z[:, block] = scores.columns(np.arange(*block.indices(Z.shape[1])))[rows]
    return Design(Z, weight / weight.sum(), fit_intercept=scores.fit_intercept)


def _originals(design: Design) -> Indices:
    """Standardised duplicates are equal up to sign, and so are their products with any vector."""
    probes = np.random.default_rng(0).normal(size=(2, design.n_rows)) * np.sqrt(design.weight)
    keys = np.abs([design.correlate(design.varying, probe) for probe in probes])
    order = keys[0].argsort()
    is_new = (np.abs(np.diff(keys[:, order], prepend=-1)) > 1e-9).any(axis=0)
    columns, originals = design.varying[order], np.arange(design.n_columns)
    if len(columns):
        firsts = np.minimum.reduceat(columns, np.flatnonzero(is_new))
        originals[columns] = firsts[is_new.cumsum() - 1]
    return originals


def _best_path(problem: Problem, folds: Sequence[Fold], pilot: Pilot) -> tuple[Path, bool]:
    """The adaptive lasso, unless the plain one predicts better, as with many small effects."""
    weight = problem.design.weight
    whole = Descent(problem, weight)
    curve = cross_validate(problem, whole, folds)
    is_useless = not len(pilot.columns) and curve.heaviest_within(_SIGNIFICANT) == 0
    plain = follow(whole, curve, 0 if is_useless else curve.lowest)
    if problem.l1_ratio == 0 or not (guide := plain.coefs[plain.chosen]).any():
        return plain, False
    whole = Descent(problem, weight, guide)
    adaptive = cross_validate(problem, whole, folds, curve.fold_coefs)
    chosen = min(max(adaptive.heaviest_within(1.0), 1), adaptive.lowest)
    if adaptive.means[chosen] > curve.means[plain.chosen] + 1e-12:
        return plain, False
    return follow(whole, adaptive, chosen), True


def _noise_scale(residuals: Floats, misses: Floats, weight: Floats) -> float:
    """From the median sizes of the trusted rows' residuals, and of their held-out ``misses``.

    With leverage h, those have the variances ``1 - h`` and ``1 / (1 - h)`` times the noise's, so
    their geometric mean is about right. A floor serves a fit that all but interpolates.
    """
    inner = quantile(residuals, weight)
    outer = quantile(misses[np.isfinite(misses)], weight[np.isfinite(misses)])
    if inner < _EXACT:
        return 0.0
    return float(np.sqrt(outer * max(inner, outer / 3))) / NORMAL_MAD


def _in_users_units(
    scores: Scores,
    pilot: Pilot,
    design: Design,
    path: Path,
    bend: float,
    is_adaptive: bool,
    originals: Indices,
) -> SparseFit:
    sample, scales, curve = scores.sample, scores.scales, path.curve
    misses = bend * curve.misses(path.chosen)
    bend, coefs = bend * scores.y_unit, path.coefs
    coefs *= bend / design.unit
    intercepts = scores.y_center + bend * path.intercepts - coefs @ design.offset
    coefs /= scales.scale
    intercepts -= coefs @ scales.center * scores.fit_intercept
    coef, intercept = coefs[path.chosen], intercepts[path.chosen]

    fitted = linear_predictor(sample.X, coef)[sample.rows] + intercept
    residuals = np.abs(bounded_scores(sample.y, fitted, scores.y_unit))
    scale = _noise_scale(residuals, misses, design.weight) * scores.y_unit
    is_flat = np.ones(design.n_columns, dtype=bool)
    is_flat[design.varying] = False
    with np.errstate(over="ignore"):  # A loss is in the square of the response's units.
        return SparseFit(
            curve.alphas * bend,
            coefs,
            intercepts,
            path.chosen,
            curve.means * bend * bend,
            curve.standard_errors() * bend * bend,
            curve.fold_losses * bend * bend,
            path.factors * design.unit * scales.scale,
            is_adaptive,
            bend,
            scale,
            _EXACT * scores.y_unit,
            pilot.trust,
            is_flat,
            originals,
            path.status,
        )
