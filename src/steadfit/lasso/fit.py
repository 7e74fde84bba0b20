"""The sparse fit as a function of arrays: a pilot picks the rows, and a lasso fits them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.errors import InputError
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.core.progress import Progress
from steadfit.glm.design import Design
from steadfit.glm.matrices import blocks, linear_predictor
from steadfit.glm.solver import Status
from steadfit.lasso.path import Descent, Path, Problem, cross_validate, follow
from steadfit.lasso.pilot import ROUNDING, Pilot
from steadfit.lasso.scores import Scores, bounded_scores
from steadfit.lasso.search import find_pilot
from steadfit.shrinkage.tuning.folds import Fold

# Huber's loss bends at so many of the pilot's scales. The least bend is in the response's robust
# units: a narrower one would make the start of the path a slow fit of absolute deviations.
_BEND, _LEAST_BEND = 2.0, 0.25
# If the pilot uses no column, a lasso must beat the constant by so many standard errors.
_SIGNIFICANT = 2.0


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
    return _in_users_units(scores, pilot, design, path, bend, is_adaptive, originals)


def dealt_folds(scores: Scores, n_folds: int, seed: int) -> list[Fold]:
    """Random folds, which are the same in any order of the rows."""
    fold = np.empty(len(scores.y), dtype=np.intp)
    fold[scores.order()] = np.random.default_rng(seed).permutation(len(fold)) % n_folds
    return [Fold(fold != number, fold == number) for number in range(n_folds)]


def _trusted_folds(folds: Sequence[Fold], trust: Floats) -> list[Fold]:
    if usable := [fold for fold in folds if trust @ fold.training and trust @ fold.held_out]:
        return usable
    raise InputError(
        f"Only {np.count_nonzero(trust):,} rows are left to cross-validate on, and no fold of cv "
        "has some to fit and some to test."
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
    bend, coefs = bend * scores.y_unit, path.coefs
    coefs *= bend / design.unit
    intercepts = scores.y_center + bend * path.intercepts - coefs @ design.offset
    coefs /= scales.scale
    intercepts -= coefs @ scales.center * scores.fit_intercept
    coef, intercept = coefs[path.chosen], intercepts[path.chosen]

    fitted = linear_predictor(sample.X, coef)[sample.rows] + intercept
    misses = np.abs(bounded_scores(sample.y, fitted, scores.y_unit))
    df_share = min(float((np.count_nonzero(coef) + 1) / (scores.evidence @ pilot.trust)), 0.75)
    scale = quantile(misses, design.weight + TINY) / NORMAL_MAD / np.sqrt(1 - df_share)
    rounding = 1e3 * ROUNDING * scores.y_unit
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
            float(scale * scores.y_unit) if scale * scores.y_unit > rounding else 0.0,
            rounding,
            pilot.trust,
            is_flat,
            originals,
            path.status,
        )
