"""Standard errors, joint tests and R^2 of a robust fit, in two passes over the rows.

The fit solves ``sum_i psi_i z_i = 0``, where ``psi_i`` is a row's residual times its weight. Its
covariance is the sandwich ``A^-1 B A^-1``, with ``A = sum_i psi_i' z_i z_i'`` and
``B = sum_i var(psi_i) z_i z_i'``. docs/inference.md gives the small-sample corrections.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import fdtrc

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.basis import Rows
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.linear_algebra import block_triangle, gram, inverse_root, qr_triangle
from steadfit.diagnostics.noise import NoiseShape, NoiseTerm
from steadfit.inference.intervals import (
    NoiseLaw,
    Uncertainty,
    column_lengths,
    noise_reach,
    residual_histogram,
)
from steadfit.robust.fit import RobustFit

# psi' is a central difference over this many scales, which also sees the jump of a trimmed fit.
DIFFERENCE_STEP = 0.3
# In a small group, psi' can sum to 0 by chance. No direction gets less than this share of psi / r.
LEAST_SLOPE = 0.4
# A direction that rests on fewer rows than this lowers the df of fitted values along it.
FEW_ROWS = 10


@dataclass(frozen=True)
class JointTest:
    """``statistic`` is F on ``rank`` and ``df`` degrees of freedom if the group is all 0."""

    rank: int
    df: float
    statistic: float
    p_value: float


@dataclass(frozen=True)
class Inference:
    """``std_error`` and ``df`` are for the intercept and then each raw coefficient.

    They are NaN for one that was not estimated.
    """

    std_error: Floats
    df: Floats
    tests: list[JointTest]
    r_squared: float
    uncertainty: Uncertainty


@dataclass(frozen=True)
class _Weighed:
    """A block's rows under the fit. Each stands for ``count`` observations.

    Its weight is ``prior * taper``, and ``prior`` does not depend on its residual. Its noise is
    ``noise`` times the fit's scale.
    """

    rows: Rows
    residuals: Floats
    count: Floats
    prior: Floats
    taper: Floats
    slope: Floats
    noise: Floats

    @classmethod
    def of(cls, block: Block, fit: RobustFit, are_counts: bool) -> "_Weighed":
        rows, precision = fit.rows(block)
        residuals = rows.residuals(fit.coef)
        prior = fit.weigh(Rows(rows.columns, rows.y - residuals)) + TINY

        def taper(shift: Floats | float) -> Floats:
            return np.minimum(fit.weigh(Rows(rows.columns, rows.y + shift)) / prior, 1)

        slope = here = taper(0)
        noise = fit.noise.factor(rows.columns)
        if fit.scale:
            step = DIFFERENCE_STEP * fit.scale * np.maximum(noise, 1)
            above, below = taper(step), taper(-step)
            slope = (above + below) / 2 + residuals * (above - below) / (2 * step)
        prior, here, slope = (
            prior * precision + TINY,
            here * (precision > 0),
            slope * (precision > 0),
        )
        if are_counts:
            return cls(rows, residuals, block.weight, prior, here, slope, noise)
        relative = block.weight * (fit.survey.drawn.n_rows / fit.survey.drawn.total_weight)
        return cls(rows, residuals, np.sign(relative), prior * relative, here, slope, noise)


@dataclass(frozen=True)
class _Design:
    """The first pass: R of the weighted design's QR factorisation, and some weighted sums."""

    triangle: Floats
    fitted_moments: Floats
    noise_moments: Floats

    def plus(self, other: "_Design") -> "_Design":
        return _Design(
            qr_triangle(np.vstack([self.triangle, other.triangle])),
            self.fitted_moments + other.fitted_moments,
            self.noise_moments + other.noise_moments,
        )


@dataclass(frozen=True)
class _Frame:
    """What the second pass needs from the first.

    ``whitener`` makes the weighted design orthonormal. ``directions`` holds an orthonormal basis
    for each coefficient and each group, one after another from the rows ``starts``.
    """

    whitener: Floats
    directions: Floats
    starts: Indices
    pooled_variance: float
    mean_leverage: float
    reach: float


def infer(
    source: RowBlocks, fit: RobustFit, groups: Sequence[Sequence[int]], *, are_counts: bool
) -> Inference | None:
    """Test each of the ``groups`` of monomials. None if the fit leaves no residual freedom.

    Row weights are numbers of observations if ``are_counts``, and otherwise only relative.
    """
    basis, standardizer = fit.survey.basis, fit.survey.basis.standardizer
    if not basis.kept.any() or fit.survey.lacks_rows:
        return None
    design = source.summarize(
        "Standard errors, pass 1",
        partial(_block_design, fit=fit, are_counts=are_counts),
        _Design.plus,
    )
    whitener = _whitener(design.triangle, basis.kept)
    n_used, prior, psi_squared, slope = design.noise_moments
    spare = n_used - len(whitener)
    if spare < 1 or not len(whitener):
        return None

    to_polynomial = _to_polynomial(fit)
    to_raw = to_polynomial @ standardizer.monomials.expansion()
    contrasts = whitener @ to_raw
    is_estimated = np.append(np.zeros(1 - standardizer.fit_intercept, dtype=bool), basis.kept)
    is_estimated &= contrasts.any(axis=0)
    members = [[term + 1 for term in group if is_estimated[term + 1]] for group in groups]
    unit_contrasts = (contrasts / (column_lengths(contrasts) + TINY)).T
    # A group of one coefficient has that coefficient's span, and is not worked out again.
    spans, places = list(unit_contrasts[:, None]), []
    for group in members:
        places.append(group[0] if len(group) == 1 else len(spans))
        if len(group) != 1:
            spans.append(_span(unit_contrasts[group]))
    pooled = psi_squared / prior / max(slope / prior, LEAST_SLOPE) ** 2 * n_used / spare
    frame = _Frame(
        whitener,
        np.vstack(spans),
        np.cumsum([0, *map(len, spans[:-1])]),
        pooled,
        len(whitener) / n_used,
        noise_reach(max(fit.scale, np.sqrt(pooled) * (fit.kind == "least squares"))),
    )
    slopes, variances, shares, thinness, histogram = source.summarize(
        "Standard errors, pass 2",
        partial(_block_sandwich, fit=fit, are_counts=are_counts, frame=frame),
        lambda first, second: tuple(a + b for a, b in zip(first, second, strict=True)),
    )

    is_exact = fit.scale == 0 and fit.kind != "least squares"
    root = _sandwich_root(slopes, variances) * (not is_exact)
    ranks = np.array([len(span) for span in spans])
    df = _df(shares, ranks, spare)
    own_df = np.where(is_estimated, df[: len(is_estimated)], np.nan)
    # In the whitened coordinates, a group is 0 where the coefficients have no part in its span.
    position = np.linalg.lstsq(whitener.T, fit.coef, rcond=1e-300)[0]
    tests = [
        _joint_test(spans[place] @ position, root @ spans[place].T, df[place]) for place in places
    ]
    unit = standardizer.y_unit
    noise = NoiseLaw.of(histogram, frame.reach * unit, frame.reach * unit / noise_reach(1), spare)
    return Inference(
        np.where(is_estimated, column_lengths(root @ contrasts), np.nan),
        own_df,
        tests,
        _r_squared(design.fitted_moments, standardizer.fit_intercept),
        Uncertainty(
            root @ whitener @ to_polynomial,
            _thin_root(root, thinness) @ whitener @ to_polynomial,
            float(np.nanmedian(own_df)),
            noise,
            _on_monomials(fit),
        ),
    )


def _block_design(block: Block, fit: RobustFit, are_counts: bool) -> _Design:
    weighed = _Weighed.of(block, fit, are_counts)
    rows, count, prior = weighed.rows, weighed.count, weighed.prior
    columns = rows.columns[fit.survey.basis.kept]
    columns *= np.sqrt(count * prior * weighed.taper)
    fitted, psi = rows.y - weighed.residuals, weighed.taper * weighed.residuals
    # A low leverage weight is no reason to leave its variation out of R^2.
    weight, used = block.weight * weighed.taper, count * (weighed.taper > 0)
    believed = used * prior
    return _Design(
        block_triangle(columns),
        np.array(
            [
                weight.sum(),
                weight @ fitted,
                (weight * fitted) @ fitted,
                (block.weight * psi) @ weighed.residuals,
                block.weight @ weighed.slope,
            ]
        ),
        np.array(
            [
                used.sum(),
                believed.sum() + TINY,
                believed @ np.square(psi / weighed.noise),
                believed @ weighed.slope,
            ]
        ),
    )


def _block_sandwich(
    block: Block, fit: RobustFit, are_counts: bool, frame: _Frame
) -> tuple[Floats, ...]:
    """A, B, how evenly rows share each direction's variance, M, and the residuals' histogram."""
    weighed = _Weighed.of(block, fit, are_counts)
    count, prior, taper = weighed.count, weighed.prior, weighed.taper
    design = frame.whitener @ weighed.rows.columns
    # A rejected row's fourth power may overflow.
    design[:, (taper == 0) & (weighed.slope == 0)] = 0
    leverage = np.minimum(prior * taper * np.einsum("ij,ij->j", design, design), 1)
    # A residual shows only 1 - h of its row's variance. Where h is large, the others stand in.
    own = np.square(taper * weighed.residuals) * (1 + leverage)
    variance = prior**2 * (
        own + np.square(leverage * taper * weighed.noise) * frame.pooled_variance
    )
    share = frame.directions @ design
    np.square(share, out=share)
    if len(frame.starts) < len(share):
        share = np.add.reduceat(share, frame.starts)
    weight = prior**2 * taper
    shares = share @ (count * weight)
    np.square(share, out=share)
    squares = share @ (count * np.square(weight * (1 - leverage**2)))
    studentized = weighed.residuals / (weighed.noise * np.sqrt(1 - np.minimum(leverage, 0.99)))
    is_telling, is_high = leverage < 0.99, leverage > 2 * frame.mean_leverage
    thinness = count * prior * taper * leverage * np.square(1 - leverage**2)
    return (
        (design * (count * prior * weighed.slope)) @ design.T,
        gram(design, count * variance),
        np.array([shares, squares]),
        (design[:, is_high] * thinness[is_high]) @ design[:, is_high].T,
        residual_histogram(studentized, count * np.minimum(prior, 1) * is_telling, frame.reach),
    )


def _whitener(triangle: Floats, kept: Mask) -> Floats:
    """``W``, (rank, n_columns), with ``W R'R W' = I``. Scaling first lets one cell be huge."""
    lengths = np.linalg.norm(triangle, axis=0) + TINY
    _, values, vectors = np.linalg.svd(triangle / lengths, full_matrices=False)
    is_seen = values > 1e-13 * values[0]
    whitener = np.zeros((is_seen.sum(), len(kept)))
    whitener[:, kept] = vectors[is_seen] / values[is_seen, None] / lengths
    return whitener


def _to_polynomial(fit: RobustFit) -> Floats:
    """Each standardised column as the intercept and coefficients of ``fit.polynomial``."""
    standardizer = replace(fit.survey.basis.standardizer, y_center=0.0)
    parts = map(standardizer.polynomial, np.eye(len(fit.coef)))
    return np.array([[part.intercept, *part.coef] for part in parts])


def _on_monomials(fit: RobustFit) -> NoiseShape:
    """The noise's shape as a function of the monomials of ``fit.polynomial``."""
    standardizer, terms = replace(fit.survey.basis.standardizer, y_center=0.0, y_unit=1.0), []
    for term in fit.noise.terms:
        index = standardizer.polynomial(term.direction)
        terms.append(NoiseTerm(index.coef, term.knots - index.intercept, term.logs))
    return replace(fit.noise, terms=tuple(terms))


def _span(vectors: Floats) -> Floats:
    """Orthonormal rows that span the ``vectors``; one row of zeros if there are none."""
    if not len(vectors):
        return np.zeros((1, vectors.shape[1]))
    return np.linalg.qr(vectors.T)[0].T


def _sandwich_root(slopes: Floats, variances: Floats) -> Floats:
    """``L`` with ``L'L = A^-1 B A^-1``, in coordinates in which ``sum_i w_i z_i z_i' = I``."""
    values, vectors = np.linalg.eigh(slopes)
    inverse = (vectors / np.maximum(values, LEAST_SLOPE)) @ vectors.T
    values, vectors = np.linalg.eigh(variances)
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ inverse


def _thin_root(root: Floats, thinness: Floats) -> Floats:
    """A root of ``M^1/2 L'L M^1/2``, from the eigenvalues of ``M`` above ``1 / FEW_ROWS``.

    Satterthwaite's ``sum_i a_i^2`` is quartic in the direction u, so a model cannot keep it for all
    u. Since ``a_i <= h_i``, it is at most ``u'Mu``, where ``M = sum_i h_i z_i z_i'``. That is tight
    for a small category, and loose for rows of ordinary leverage, which are left out of ``M``.
    """
    values, vectors = np.linalg.eigh(thinness)
    is_thin = values > 1 / FEW_ROWS
    scaled = root @ vectors[:, is_thin] * np.sqrt(values[is_thin])
    return np.linalg.qr(scaled, mode="r") @ vectors[:, is_thin].T


def _df(shares: Floats, ranks: Indices, spare: float) -> Floats:
    """Degrees of freedom of the Wishart law that is as variable as a group's covariance estimate.

    If row i has the share ``a_i`` of the group's variance, and the shares sum to its rank q, that
    is ``q (q + 1) / (2 sum_i a_i^2)``. For q = 1 it is Satterthwaite's rule.
    """
    total, squares = shares
    df = (ranks + 1) / (2 * ranks) * total**2 / (squares + 1e-12 * total**2 + TINY)
    return np.clip(df, ranks, spare + ranks - 1)


def _joint_test(estimate: Floats, root: Floats, df: float) -> JointTest:
    """Wald's statistic, referred to Hotelling's T^2 law."""
    rank, left = len(estimate), float(df - len(estimate) + 1)
    if not root.any():
        return JointTest(rank * bool(estimate.any()), np.nan, np.nan, np.nan)
    wald = np.square(inverse_root(root.T @ root) @ estimate).sum()
    statistic = float(wald * left / (df * rank))
    return JointTest(rank, left, statistic, float(fdtrc(rank, left, statistic)))


def _r_squared(moments: Floats, fit_intercept: bool) -> float:
    """``E / (E + a U)``: the weighted explained and unexplained sums of squares.

    ``a = sum w / sum psi'`` undoes the weights' shrinking of the residuals under normal noise.
    """
    weight, first, second, unexplained, slope = moments
    explained = max(second - fit_intercept * first**2 / weight, 0)
    total = explained + unexplained * weight / max(slope, LEAST_SLOPE * weight)
    return float(explained / total) if total > 0 else np.nan
