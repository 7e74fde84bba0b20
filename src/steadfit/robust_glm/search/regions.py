"""Finding the region of the features that would gain most from an intercept of its own.

Rows that pull a fit from nearby have ordinary residuals, but they lie together. The scan tries
slabs and pairs of opposite tails along a few directions, by Rao's score test. The directions are
those of the features' own moments, and Li's principal Hessian directions of the residuals. The
scan is our own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.solving.linear_algebra import (
    extreme_axes,
    gram,
    regress,
    squared_lengths,
    unit_rows,
)
from steadfit.robust_glm.equations import Rows, Solution

# Projections of variance 1 are cut into bins of this width, and this many on each side of 0.
BIN, SIDE = 0.2, 20
# A region holds at most this share of the rows.
MOST_SHARE = 0.3
# The screen fades in over this many deviations outside the region.
MARGIN = 0.4
MAX_REFINEMENTS = 4
# What a pair of tails must gain over a single slab, for its second intercept.
PAIR_COST = 4.0

_STARTS, _ENDS = np.triu_indices(2 * SIDE + 2, 1)


@dataclass(frozen=True)
class Region:
    """The rows at which ``direction @ z + offset`` lies in one of the ``slabs`` (n_slabs, 2)."""

    direction: Floats
    offset: float
    slabs: Floats

    def position(self, design: Floats) -> Floats:
        return self.direction @ design + self.offset

    def members(self, design: Floats) -> Floats:
        position = self.position(design)
        return np.where((position >= self.slabs[:, :1]) & (position < self.slabs[:, 1:]), 1.0, 0.0)

    def weight(self, design: Floats) -> Floats:
        position = self.position(design)
        outside = np.maximum(self.slabs[:, :1] - position, position - self.slabs[:, 1:]).min(axis=0)
        return np.square((outside / MARGIN).clip(0, 1))


class Misfit(NamedTuple):
    """Each row's bounded ``score`` and its ``variance``, both times its weight."""

    score: Floats
    variance: Floats
    weight: Floats

    @classmethod
    def of(cls, rows: Rows, solution: Solution) -> "Misfit":
        """Rejected rows count too, at the bound. What a refit would absorb is taken off."""
        judge = solution.judge
        score, information = judge.law.score(rows.y, rows.eta(solution.coef), rows.trials)
        bound = 2.5 * np.sqrt(information) + (judge.family != "gamma")
        score, variance = score.clip(-bound, bound), information * rows.weight
        score -= information * (regress(rows.design, score / information, variance) @ rows.design)
        excess = max(rows.weight @ np.square(score) / (variance.sum() + TINY), 1)
        return cls(rows.weight * score, variance * excess, rows.weight)


def worst_region(
    design: Floats, frame: Floats, leads: Floats, misfit: Misfit, least: float
) -> tuple[Region, float]:
    """The region and its chi-squared statistic, which is sharpened only if it is over ``least``.

    ``frame @ [design, 1]`` are whitened numeric columns. ``leads`` are further directions to try,
    on the design, and the first is the fit's own.
    """
    points = (frame[:, :-1] @ design + frame[:, -1:]).clip(-1e8, 1e8)
    if len(points):
        fitted = unit_rows(np.linalg.lstsq(frame[:, :-1].T, leads[0])[0][None])[0]
        leads = np.vstack([leads, _moment_directions(points, misfit, fitted) @ frame[:, :-1]])
    region, statistic = _scan(design, leads, misfit)
    for _ in range(MAX_REFINEMENTS * (statistic > least and len(points) > 1)):
        directions = _towards_members(
            points, region.members(design), region.position(design), misfit
        )
        sharper, its_statistic = _scan(design, directions @ frame[:, :-1], misfit)
        gain = its_statistic / statistic
        if gain > 1 + 1e-6:
            region, statistic = sharper, its_statistic
        if gain < 1.03:
            break
    return region, statistic


def _moment_directions(points: Floats, misfit: Misfit, fitted: Floats) -> Floats:
    """Where the residuals' mean bends most, up and down, and where their size grows.

    It may grow towards one end, or towards both: mirrored clusters cancel in all the others.
    """
    radius = 2 * len(points) + 4
    bounded = radius / np.maximum(squared_lengths(points), radius)
    size = np.square(misfit.score) / (misfit.weight + TINY) - misfit.variance
    bends = extreme_axes((points * (misfit.score * bounded)) @ points.T)
    both_ends = extreme_axes((points * (size * bounded)) @ points.T, (-1,))
    # A noisy copy of the ``fitted`` direction could win by chance, and then cut in the wrong place.
    is_new = np.square(both_ends @ fitted) < 0.5
    return np.vstack([bends, points @ (size * bounded), both_ends[is_new]])


def _towards_members(points: Floats, members: Floats, position: Floats, misfit: Misfit) -> Floats:
    """Directions that set a region's misfitted rows apart: where they lie, and are narrowest."""
    pull = np.maximum(np.sign(members @ misfit.score) @ members * misfit.score, 0)
    share = np.sqrt(pull * misfit.weight)
    count = share.sum() ** 2 / (share @ (share / (misfit.weight + TINY)) + TINY)
    share /= share.sum() + TINY
    rows = np.flatnonzero(share)
    towards = points @ (share * np.sign(position))
    ridge = 0.05 + len(points) / max(count, 1)
    second = gram(points[:, rows], share[rows]) + ridge * np.eye(len(points))
    return unit_rows(np.array([towards, np.linalg.solve(second, towards)]))


def _scan(design: Floats, directions: Floats, misfit: Misfit) -> tuple[Region, float]:
    share = misfit.weight / misfit.weight.sum()
    positions = directions @ design
    centers = positions @ share
    positions -= centers[:, None]
    units = np.sqrt(np.square(positions) @ share) + 1e-9 * np.abs(centers) + TINY
    positions /= units[:, None]
    n_bins = 2 * SIDE + 1
    bins = (positions / BIN + (SIDE + 0.5)).clip(0, n_bins - 1).astype(np.intp)
    bins = (bins + n_bins * np.arange(len(bins))[:, None]).ravel()

    # The fit has an intercept, and a slope along each position, which absorb part of any region's.
    total = misfit.variance.sum() + TINY
    line = positions - (positions @ misfit.variance)[:, None] / total
    line /= np.sqrt(np.square(line) @ misfit.variance)[:, None] + TINY
    below = np.zeros((4, len(directions), n_bins + 1))
    for table, values in zip(
        below, (misfit.score, misfit.variance, line * misfit.variance, share), strict=True
    ):
        values = np.broadcast_to(values, positions.shape).ravel()
        table[:, 1:] = (
            np.bincount(bins, values, table[:, 1:].size).reshape(-1, n_bins).cumsum(axis=1)
        )

    def variance(part: Floats) -> Floats:
        # The second term stands for the skew of a sum of few counts, as in Bernstein's inequality.
        left = np.maximum(part[1] * (1 - part[1] / total) - np.square(part[2]), 1e-6 * part[1])
        return left + np.abs(part[0]) * left / (3 * part[1] + 1e-9) + 1e-9

    low, high = below.take(_STARTS, axis=2), below.take(_ENDS, axis=2)
    slab = high - low
    single = np.square(slab[0]) / variance(slab) * (slab[3] <= MOST_SHARE) * (1 - slab[3])
    high = below[:, :, -1:] - high
    # A wide slab with rows beyond it is more often the rebound from a bad tail.
    single *= 1 - 2 * np.minimum(np.minimum(low[3], high[3]), slab[3] / 2)
    first, second = variance(low), variance(high)
    shared = -low[1] * high[1] / total - low[2] * high[2]
    pair = low[0] ** 2 * second - 2 * low[0] * high[0] * shared + high[0] ** 2 * first
    pair /= np.maximum(first * second - shared**2, 0.02 * first * second)
    pair = (0.9 * pair - PAIR_COST) * (slab[3] >= 1 - MOST_SHARE) * slab[3]

    # Of slabs with the same rows, the widest wins. Rounding error has no say.
    statistics = np.array(
        [single * (1 + 1e-7 * (_ENDS - _STARTS)), pair * (1 - 1e-7 * (_ENDS - _STARTS))]
    )
    is_pair, best, cut = np.unravel_index(statistics.round(9).argmax(), statistics.shape)
    edges = np.concatenate([[-np.inf], (np.arange(1, n_bins) - SIDE - 0.5) * BIN, [np.inf]])
    start, end = edges[_STARTS[cut]], edges[_ENDS[cut]]
    slabs = [[-np.inf, start], [end, np.inf]] if is_pair else [[start, end]]
    region = Region(directions[best] / units[best], -centers[best] / units[best], np.array(slabs))
    return region, float(statistics[is_pair, best, cut])
