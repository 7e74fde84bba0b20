"""The second step of inference: from the rows' scores to the estimate's covariance.

It is the sandwich ``A^-1 B A^-1``, where A is the derivative of the summed scores and B their
variance. The first pass finds coordinates in which the weighted design is orthonormal, and the
second adds up A and B in them. docs/inference.md gives the small-sample corrections.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.errors import counted
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.core.solving.linear_algebra import block_triangle, eigh, gram, qr_triangle
from steadfit.inference import clusters, series
from steadfit.inference.intervals import calibrated_df, noise_reach, residual_histogram
from steadfit.inference.scores import ErrorModel, Estimate, Scorer, Scores, Weighed

# In a small group, psi' can sum to 0 by chance. No direction gets less than this share of psi / r.
LEAST_SLOPE = 0.4
# A direction that rests on fewer rows than this lowers the df of fitted values along it.
FEW_ROWS = 10
# Past this leverage, a residual says nothing about its row's noise.
MOST_LEVERAGE = 0.99
# The first pass keeps the scores of a table of so few cells, which then needs no second.
MOST_KEPT_CELLS = 10_000

DesignSums = tuple[Floats, series.Neighbours, Floats]
"""R of the weighted design's QR factorisation, and sums for the pooled variance and R^2."""
Scored = tuple[Block, Weighed]


@dataclass(frozen=True)
class Frame:
    """What the first pass found. ``whitener`` makes the weighted design orthonormal.

    ``n_used`` observations were not rejected, and they leave ``spare`` degrees of freedom.
    """

    scorer: Scorer
    estimate: Estimate
    errors: ErrorModel
    whitener: Floats
    n_used: float
    spare: float
    pooled_variance: float
    r_squared: float
    neighbours: series.Neighbours
    lags: int

    @property
    def reach(self) -> float:
        plain = np.sqrt(self.pooled_variance) * self.estimate.is_least_squares
        return noise_reach(max(self.estimate.scale, plain))

    @property
    def is_hc1(self) -> bool:
        """Least squares with absorbed effects has fixest's errors: HC2 would need the dummies."""
        return self.estimate.is_least_squares and self.errors.absorbed > 0

    @property
    def ordinary_leverage(self) -> float:
        return 2 * len(self.whitener) / self.n_used

    def weigh(self, block: Block) -> Weighed:
        rows = Weighed.of(self.scorer(block), block.weight, self.errors.reading, self.estimate)
        return rows.whitened(self.whitener)


@dataclass(frozen=True)
class Covariance:
    """``root'root`` in whitened coordinates, and the degrees of freedom of each span.

    ``thin_root`` is as in `Uncertainty`, ``pooled_df`` as in `Inference`, and the ``histogram`` is
    of the studentised residuals.
    """

    root: Floats
    df: Floats
    thin_root: Floats
    histogram: Floats
    kind: str
    warnings: list[str]
    pooled_df: float


class Sandwich(NamedTuple):
    """Sums in whitened coordinates: A is the ``slopes``, and B the ``variance`` of independent
    rows, with ``stand_in`` its pooled part. ``shares`` say how evenly the rows share each span's
    variance, ``thinness`` is the M of `_thin_root`, and clusters or lags need the ``dependent``.
    """

    slopes: Floats
    variance: Floats
    shares: Floats
    thinness: Floats
    histogram: Floats
    stand_in: Floats
    dependent: list[Any]

    def plus(self, later: "Sandwich") -> "Sandwich":
        sums: list[Any] = list(map(np.add, self[:-1], later[:-1]))
        pairs = zip(self.dependent, later.dependent, strict=True)
        sums.append([one.plus(other) for one, other in pairs])
        return Sandwich(*sums)


def first_pass(
    source: RowBlocks, scorer: Scorer, estimate: Estimate, errors: ErrorModel
) -> tuple[Frame | None, Scored | None]:
    """The frame, and all of the rows if they are one small block."""
    summary = partial(_block_design, scorer, estimate, errors)
    design, scored = source.summarize("Standard errors, pass 1", summary, _added_blocks)
    return frame_of(design, scorer, estimate, errors), scored


def frame_of(
    design: DesignSums, scorer: Scorer, estimate: Estimate, errors: ErrorModel
) -> Frame | None:
    """None if the fit leaves no residual degrees of freedom."""
    triangle, neighbours, sums = design
    whitener = _whitener(triangle, estimate.kept)
    n_rows, n_used, prior, psi_squared, slope = sums[:5]
    spare = n_used - len(whitener) - errors.absorbed
    if spare < 1 or not len(whitener):
        return None
    pooled = psi_squared / prior / max(slope / prior, LEAST_SLOPE) ** 2 * n_used / spare
    r_squared = _r_squared(sums[5:], bool(estimate.is_estimated[0] or errors.absorbed))
    lags = series.choose_lags(errors.hac or 0, int(n_rows), neighbours.autocorrelation)
    return Frame(
        scorer, estimate, errors, whitener, n_used, spare, pooled, r_squared, neighbours, lags
    )


def stacked(spans: list[Floats]) -> tuple[Floats, Indices]:
    """All of their directions, and where each span starts."""
    ranks = np.array([len(span) for span in spans])
    return np.vstack(spans), ranks.cumsum() - ranks


def covariance(
    source: RowBlocks,
    frame: Frame,
    spans: list[Floats],
    sums: Sandwich | None = None,
    scored: Scored | None = None,
) -> Covariance:
    """Each of the ``spans`` has orthonormal rows: the directions of a coefficient or a group.

    The second pass is made unless its ``sums``, or all of the ``scored`` rows, are given.
    """
    errors, is_textbook = frame.errors, frame.estimate.is_least_squares
    ranks, (directions, starts) = np.array([len(span) for span in spans]), stacked(spans)
    if scored is not None:
        block, rows = scored
        sums = sandwich_sums(block, rows.whitened(frame.whitener), frame, directions, starts)
    elif sums is None:
        summary = partial(_block_sandwich, frame, directions, starts)
        sums = source.summarize("Standard errors, pass 2", summary, Sandwich.plus)
    slopes, variance, shares, thinness, histogram, stand_in, dependent = sums
    df, absorbing = _df(shares, ranks, frame.spare), 1 + errors.absorbed / frame.spare
    warnings, pooled_df = [], frame.spare
    if errors.cluster:
        grouped = clusters.clustered(
            source,
            frame.weigh,
            dependent,
            errors,
            n_used=frame.n_used,
            directions=directions,
            independent=None if is_textbook else variance,
        )
        own = ranks / np.add.reduceat(1 / grouped.df, starts)
        variance, df = grouped.variance, own if is_textbook else np.minimum(own, df)
        ways = [
            f"{name!r} ({count:,} clusters)"
            for name, count in zip(errors.cluster, grouped.counts, strict=True)
        ]
        kind = f"clustered by {' and '.join(ways)}, {'CR1' if is_textbook else 'CR2'}"
        warnings, pooled_df = grouped.warnings, min(grouped.counts) - 1
    elif errors.hac is not None:
        variance, df = dependent[0].total, series.hac_df(shares[0], dependent[1].total, df)
        if not is_textbook:
            n_rows = frame.neighbours.sums[0]
            variance = variance / series.kept_by_centring(frame.lags, n_rows) + stand_in
            variance = variance * absorbing
        pooled_df = min(1.5 / (frame.lags + 1), 1) * frame.spare
        kind = f"HAC (Newey-West) with {counted(frame.lags, 'lag')}"
    else:
        variance = variance * (frame.n_used / frame.spare if frame.is_hc1 else absorbing)
        kind = f"heteroscedasticity-consistent ({'HC1' if frame.is_hc1 else 'HC2'})"
        if frame.neighbours.is_strong(frame.r_squared):
            warnings.append(
                "The residuals are strongly autocorrelated in the order of the rows "
                f"({frame.neighbours.autocorrelation:.2f} at lag 1), so the standard errors may be "
                "far too small. Use hac='auto' (--hac auto) for a time series, or cluster "
                "(--cluster) if neighbouring rows share a unit. If the rows are only sorted, the "
                "model may lack a term in whatever sorts them."
            )
    if errors.weight_type:
        kind += f", with {errors.weight_type} weights"
    root = _sandwich_root(slopes, variance) * (is_textbook or frame.estimate.scale > 0)
    thin_root = _thin_root(root, thinness)
    return Covariance(root, df, thin_root, histogram, kind, warnings, float(pooled_df))


def _block_design(
    scorer: Scorer, estimate: Estimate, errors: ErrorModel, block: Block
) -> tuple[DesignSums, Scored | None]:
    scores = scorer(block)
    rows = Weighed.of(scores, block.weight, errors.reading, estimate)
    is_small = rows.columns.size <= MOST_KEPT_CELLS
    return design_sums(block, scores, rows, estimate), (block, rows) if is_small else None


def _added_blocks(
    first: tuple[DesignSums, Scored | None], second: tuple[DesignSums, Scored | None]
) -> tuple[DesignSums, Scored | None]:
    return added_designs(first[0], second[0]), None


def design_sums(block: Block, scores: Scores, rows: Weighed, estimate: Estimate) -> DesignSums:
    columns = rows.columns if estimate.kept.all() else rows.columns[estimate.kept]
    columns = columns * np.sqrt(rows.weight)
    used = rows.count * (rows.taper > 0)
    believed, is_used = used * rows.prior, used > 0
    sums = [len(used), used.sum(), believed.sum() + TINY]
    sums += [believed @ np.square(rows.psi / rows.noise), believed @ rows.slope]
    # A low leverage weight is no reason to leave its variation out of R^2.
    weight = block.weight * rows.taper
    fitted = np.full(len(used), np.nan) if scores.fitted is None else scores.fitted
    sums += [weight.sum(), weight @ fitted, (weight * fitted) @ fitted]
    sums += [(block.weight * scores.psi) @ scores.residuals, block.weight @ rows.slope]
    bound = OUTLIER_CUTOFF * estimate.scale
    bounded = (rows.residuals / rows.noise)[is_used].clip(-bound, bound)
    return block_triangle(columns), series.Neighbours.of(bounded, block.y[is_used]), np.array(sums)


def added_designs(first: DesignSums, second: DesignSums) -> DesignSums:
    triangle = qr_triangle(np.vstack([first[0], second[0]]))
    return triangle, first[1].plus(second[1]), first[2] + second[2]


def _block_sandwich(frame: Frame, directions: Floats, starts: Indices, block: Block) -> Sandwich:
    return sandwich_sums(block, frame.weigh(block), frame, directions, starts)


def sandwich_sums(
    block: Block, rows: Weighed, frame: Frame, directions: Floats, starts: Indices
) -> Sandwich:
    """The ``rows`` are whitened, and the spans are `stacked`."""
    errors, is_textbook = frame.errors, frame.estimate.is_least_squares
    design, count, prior, taper = rows.columns, rows.count, rows.prior, rows.taper
    leverage = np.minimum(prior * taper * np.einsum("ij,ij->j", design, design), 1)
    shown, is_telling = 1 - np.minimum(leverage, MOST_LEVERAGE), leverage < MOST_LEVERAGE
    # A residual shows only 1 - h of its row's variance. Where h is large, the others stand in.
    own, borrowed = 1 + leverage, leverage
    if frame.is_hc1:
        own, borrowed = np.ones_like(leverage), np.zeros_like(leverage)
    elif is_textbook and errors.weight_type:
        own, borrowed = is_telling / shown, 1.0 * ~is_telling
    pooled = count * np.square(prior * borrowed * taper * rows.noise) * frame.pooled_variance
    share = directions @ design
    np.square(share, out=share)
    if len(starts) < len(share):
        share = np.add.reduceat(share, starts)
    weight, stand_in = prior**2 * taper, np.zeros(0)
    dependent: list[Any] = clusters.block_totals(block, rows) if errors.cluster else []
    if errors.hac is not None:
        score, stand_in = rows.score * (1 if is_textbook else np.sqrt(own)), gram(design, pooled)
        dependent = [
            series.Bartlett.of(design * score, frame.lags),
            series.Bartlett.of(share * (count * weight), frame.lags, diagonal=True),
        ]
    shares, varying = [share @ (count * weight)], weight * (1 - leverage**2)
    # Survey weights make the shares so uneven that their cubes matter.
    cubes = [share**3 @ (count * varying**3)] if errors.weight_type == "survey" else []
    shares += [np.square(share, out=share) @ (count * np.square(varying)), *cubes]
    studentized = rows.residuals / (rows.noise * np.sqrt(shown))
    high = np.flatnonzero(leverage > frame.ordinary_leverage)
    thinness = rows.weight[high] * leverage[high] * np.square(1 - leverage[high] ** 2)
    return Sandwich(
        (design * (count * prior * rows.slope)) @ design.T,
        gram(design, count * np.square(prior * rows.psi) * own + pooled),
        np.array(shares),
        gram(design.take(high, axis=1), thinness),
        residual_histogram(studentized, count * np.minimum(prior, 1) * is_telling, frame.reach),
        stand_in,
        dependent,
    )


def _whitener(triangle: Floats, kept: Mask) -> Floats:
    """``W``, (rank, n_columns), with ``W R'R W' = I``. Scaling first lets one cell be huge."""
    lengths = np.linalg.norm(triangle, axis=0) + TINY
    _, values, vectors = np.linalg.svd(triangle / lengths, full_matrices=False)
    is_seen = values > 1e-13 * values[0]
    whitener = np.zeros((is_seen.sum(), len(kept)))
    whitener[:, kept] = vectors[is_seen] / values[is_seen, None] / lengths
    return whitener


def _sandwich_root(slopes: Floats, variances: Floats) -> Floats:
    """``L`` with ``L'L = A^-1 B A^-1``, in coordinates in which ``sum_i w_i z_i z_i' = I``."""
    values, vectors = eigh(slopes)
    inverse = (vectors / np.maximum(values, LEAST_SLOPE)) @ vectors.T
    values, vectors = eigh(variances)
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ inverse


def _thin_root(root: Floats, thinness: Floats) -> Floats:
    """A root of ``M^1/2 L'L M^1/2``, from the eigenvalues of ``M`` above ``1 / FEW_ROWS``.

    Satterthwaite's ``sum_i a_i^2`` is quartic in the direction u, so a model cannot keep it for all
    u. Since ``a_i <= h_i``, it is at most ``u'Mu``, where ``M = sum_i h_i z_i z_i'``. That is tight
    for a small category, and loose for rows of ordinary leverage, which are left out of ``M``.
    """
    values, vectors = eigh(thinness)
    is_thin = values > 1 / FEW_ROWS
    scaled = root @ vectors[:, is_thin] * np.sqrt(values[is_thin])
    return qr_triangle(scaled) @ vectors[:, is_thin].T


def _df(shares: Floats, ranks: Indices, spare: float) -> Floats:
    """Degrees of freedom of the Wishart law that is as variable as a group's covariance estimate.

    If row i has the share ``a_i`` of the group's variance, and the shares sum to its rank q, that
    is ``q (q + 1) / (2 sum_i a_i^2)``. For q = 1 it is Satterthwaite's rule, or with the sum of the
    cubes, `calibrated_df`.
    """
    total, squares, *cubes = shares
    df = (ranks + 1) / (2 * ranks) * total**2 / (squares + 1e-12 * total**2 + TINY)
    if cubes:
        df = np.where(ranks == 1, calibrated_df(1 / df.clip(1), cubes[0] / (total**3 + TINY)), df)
    return np.clip(df, ranks, spare + ranks - 1)


def _r_squared(moments: Floats, fit_intercept: bool) -> float:
    """``E / (E + a U)``: the weighted explained and unexplained sums of squares.

    ``a = sum w / sum psi'`` undoes the weights' shrinking of the residuals under normal noise.
    """
    weight, first, second, unexplained, slope = moments
    explained = max(second - fit_intercept * first**2 / weight, 0)
    total = explained + unexplained * weight / max(slope, LEAST_SLOPE * weight)
    return float(explained / total) if total > 0 else np.nan
