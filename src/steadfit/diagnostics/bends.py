"""Whether the residuals follow a smooth curve along a column, and which term would mend that.

A spline in the column is added to the model and fitted with the bisquare. The tests that tell a
bend from a cluster of bad rows, which a spline can also reach, are our own.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import equal_weight_bins, quantile, robust_z
from steadfit.core.solving import bisquare
from steadfit.core.solving.basis import bulk_weight
from steadfit.core.solving.linear_algebra import extended, regress
from steadfit.core.solving.quick_designs import compact, quickest
from steadfit.core.solving.reweighting import scheduled
from steadfit.diagnostics.cells.spikes import near_values
from steadfit.diagnostics.splines import with_spline

FALSE_ALARM_RATE = 0.001
# A smaller bend than this many noise scales is in every real table.
LEAST_SIZE = 0.2
# A single term is proposed in place of a spline if it gains this share of what the spline does.
ENOUGH_GAIN = 0.75
# Honest noise seldom puts a row this many scales from the fit.
FAR = 3.5
TOWARDS_ABSOLUTE = [(1, smoothing) for smoothing in (30, 10, 3, 1, 1)]


@dataclass(frozen=True)
class Bend:
    """The curve lies ``size`` noise scales from the fit, as a root mean square.

    ``explained`` is the share of the flagged weight that lies on it.
    """

    size: float
    term: Literal["log", "square", "spline"]
    is_convex: bool
    explained: float


def without_a_cluster(residuals: Floats, weight: Floats) -> Floats:
    """``weight``, but 0 for the far rows if they all lie at about one distance, as no bend's do."""
    is_far = (np.abs(residuals) >= FAR) & (weight > 0)
    far = np.abs(residuals[is_far])
    if len(far) >= 20:
        is_cluster = not _runs_out(far, weight[is_far])
    else:  # A few rows must stand well apart, and then no curve that reaches them `_is_continued`.
        is_cluster = len(far) > 0 and far.min() > max(3 * FAR, far.max() / 3)
    return weight * ~is_far if is_cluster else weight


def screening_p_values(columns: Floats, residuals: Floats, weight: Floats, n_knots: int) -> Floats:
    """A quick analysis of variance of the clipped residuals, in bins of each of the ``columns``."""
    values = residuals.clip(-3.0, 3.0)
    values -= weight @ values / weight.sum()
    bins = equal_weight_bins(columns, weight, 2 * n_knots)[1]
    sums, squares = (
        np.array([np.bincount(own, terms, 2 * n_knots) for own in bins])
        for terms in (weight * values, weight * weight)
    )
    variance = weight @ np.square(values) / weight.sum()
    statistic = (np.square(sums) / (squares * variance + TINY)).sum(axis=1)
    return chdtrc(np.maximum((squares > 0).sum(axis=1) - 1, 1), statistic)


def bend_along(
    x: Floats, matrix: Floats, residuals: Floats, weight: Floats, n_knots: int
) -> Bend | None:
    """``residuals`` are in scales, and ``weight`` counts observations.

    The design ``matrix`` is whitened, unless it can be made `compact`.
    """
    near = near_values(x, weight)
    rows = (near[0] <= x) & (x <= near[-1])
    if len(near) < 3 or rows.sum() < 3 * (len(matrix) + n_knots):
        return None
    x, matrix, residuals, weight = (
        one.compress(rows, -1) for one in (x, matrix, residuals, weight)
    )
    design = quickest(compact(matrix))
    # The fit may have weighed these rows otherwise, and that difference is no bend.
    residuals = bisquare.refitted(design, residuals, weight)
    z = robust_z(x, weight, decimals=None)
    curved = with_spline(extended(design, z[None]), z, weight, n_knots)

    # This start reaches a stretch of the curve that the fit has given up.
    start = scheduled(curved, residuals, weight * bulk_weight(matrix), TOWARDS_ABSOLUTE).residuals
    left = bisquare.refitted(curved, start, weight)
    flagged = weight * (np.abs(residuals) > bisquare.OUTLIER_CUTOFF)
    if not _is_continued(residuals, left, weight):
        weight = weight * (np.abs(residuals) < FAR)
        left = bisquare.refitted(curved, residuals, weight)

    def gain(left: Floats) -> float:
        return _loss(residuals, weight) - _loss(left, weight)

    df, counted = len(curved) - len(design), weight * bisquare.within_reach(left)
    noise = min(bisquare.median_scale(left, counted + TINY, len(curved) / len(x)) + 1e-3, 1)
    curve = (residuals - left).clip(-5, 5)
    size = np.sqrt(max(counted @ np.square(curve) - df, 0) / (counted.sum() + TINY)) / noise
    if (
        size < LEAST_SIZE
        or chdtrc(df, bisquare.CHI_SQUARED_PER_LOSS * gain(left)) > FALSE_ALARM_RATE
    ):
        return None

    terms: dict[Literal["log", "square"], Floats] = {"square": z * z}
    if near[0] > 0 and near[-1] / 3 > near[0]:  # Over a narrow range, a log is all but straight.
        terms["log"] = robust_z(np.log(x), weight, decimals=None)
    gains = {}
    for name, term in terms.items():
        with_term = extended(design, term[None])
        start = residuals - regress(with_term, residuals - left, counted) @ with_term
        gains[name] = gain(bisquare.refitted(with_term, start, weight, steps=2))
    best = max(gains, key=gains.__getitem__)
    return Bend(
        float(size),
        best if gains[best] > ENOUGH_GAIN * gain(left) else "spline",
        bool((counted * curve) @ np.square(z.clip(-3, 3)) > 0),
        float(flagged @ (np.abs(left) < bisquare.OUTLIER_CUTOFF) / (flagged.sum() + TINY)),
    )


def _loss(residuals: Floats, weight: Floats) -> float:
    return float(weight @ bisquare.losses(residuals / bisquare.EFFICIENT_CUTOFF))


def _is_continued(before: Floats, after: Floats, weight: Floats) -> bool:
    """Whether the far rows that a curve wins continue the near ones.

    A bend has rows all the way out, and costs the near rows little. A cluster lies at one
    distance, and a curve that is drawn to it suits the near rows less.
    """
    is_near = np.abs(before) < FAR
    won = ~is_near & (np.abs(after) < bisquare.OUTLIER_CUTOFF)
    if not weight @ won:
        return False
    cost = _loss(after, weight * is_near) - _loss(before, weight * is_near)
    return _runs_out(before[won], weight[won]) and bool(cost < 0.1 * (weight @ won))


def _runs_out(residuals: Floats, weight: Floats) -> bool:
    low, high = (quantile(np.abs(residuals), weight, share) for share in (0.1, 0.9))
    return high > 3 * low
