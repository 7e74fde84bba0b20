"""The search for the pilot's columns, which is our own.

Like the concentration steps of sparse least trimmed squares (Alfons, Croux and Gelper 2013), it
alternates between choosing columns on the trusted rows and choosing rows with those columns. But
its starts are directed, not random, and the data decides how many rows to trim.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.order_statistics import quantile
from steadfit.core.sampling import thin
from steadfit.core.solving.linear_algebra import fast_ica, whitening
from steadfit.glm.scales import center_and_scale
from steadfit.lasso.pilot import (
    ROUNDING,
    Pilot,
    default_pilot,
    local_pilot,
    nearest,
    with_bends,
    with_categories,
)
from steadfit.lasso.scores import Scores
from steadfit.lasso.selection import price

_START_SHARES = 0.55, 0.7
# Bad rows in a start hide some true columns, so it keeps a few more than the criterion would.
_SPARE_COLUMNS = 2
_MOST_ROUNDS = 4
# Giving up a tenth of the rows must lower the scale by about 7%, unless they are far out anyway.
_PRICE_OF_A_ROW, _FAR = 0.7, 5.0
# Differences in the criterion, which are about relative differences in the scale.
_LEAST_GAIN, _CLEAR_LEAD = 0.02, 0.05
# In few rows, choosing both rows and columns wins this much by chance, over the number of rows.
_CHANCE_LEAD = 5.0
_SIGNIFICANT = 4.0
_SEARCH_ROWS = 2_000
_NO_COLUMNS = np.empty(0, dtype=np.intp)


def find_pilot(scores: Scores, seed: int) -> Pilot:
    """Search a bounded sample of the rows, and finish on all of them."""
    if len(scores.y) <= 2 * _SEARCH_ROWS:
        pilot = _Search(scores, seed).run()
    else:
        order = scores.order()
        kept, weight = thin(scores.weight[order], _SEARCH_ROWS, np.random.default_rng(seed))
        pilot = _Search(scores.on_rows(order[kept], weight), seed).run()
        trust = np.zeros(len(order))
        trust[order[kept]] = pilot.trust
        local = _reselected(scores, local_pilot(scores, pilot.columns, trust, concentrate=False))
        pilot = local if pilot.is_local else default_pilot(scores, local.columns, seed)
    return with_bends(scores, with_categories(scores, pilot, seed))


class _Search:
    """Remembers every local fit, and the default estimator's fit on each set of columns."""

    def __init__(self, scores: Scores, seed: int) -> None:
        self._scores, self._seed = scores, seed
        self._locals: dict[bytes, Pilot] = {}
        self._defaults: dict[bytes, Pilot] = {}
        self._outlyingness = _outlyingness(scores)

    def run(self) -> Pilot:
        """The default estimator on the best columns, unless a local fit is clearly better.

        The default estimator allows for unequal and skewed noise, and so harms real data least.
        But in a few hundred rows it can absorb a cluster that a local fit leaves out.
        """
        scores, y = self._scores, self._scores.y
        middle = np.abs(y - quantile(y, scores.weight))
        self._explore([self._outlyingness, scores.sample.row_norms("l4"), middle, y, -y])
        for _ in range(_MOST_ROUNDS):
            best = self._best()
            fitted, misses = y - best.residuals, best.residuals
            self._explore([fitted, -fitted, misses, -misses, _most_skewed(scores, best)])
            self._descend(self._near_default(best.columns))
            if self._criterion(self._best()) > self._criterion(best) - _LEAST_GAIN:
                break
        best = self._best()
        default, near = self._default(best.columns), self._near_default(best.columns)
        rivals = default, near, _reselected(scores, near)
        lead = min(map(self._criterion, rivals)) - self._criterion(best)
        if lead > _CLEAR_LEAD + _CHANCE_LEAD / scores.evidence.sum() and not _fans_out(
            scores, best, default
        ):
            return best
        return self._default(scores.select(y, default.trust, default.columns))

    def _explore(self, distances: Sequence[Floats]) -> None:
        """Start from the nearest rows by each of the ``distances``."""
        scores = self._scores
        for distance, share in product(distances, _START_SHARES):
            start = nearest(distance, scores.weight, share)
            columns = scores.select(scores.clipped_y, start, _NO_COLUMNS, _SPARE_COLUMNS)
            self._descend(local_pilot(scores, columns, start, concentrate=True))

    def _descend(self, pilot: Pilot) -> None:
        """Choose columns and rows in turn, until it reaches a fit that has been seen."""
        for _ in range(_MOST_ROUNDS):
            key = pilot.columns.tobytes() + np.packbits(pilot.trust > 0.5).tobytes()
            if key in self._locals:
                return
            self._locals[key] = pilot
            pilot = _reselected(self._scores, pilot)

    def _default(self, columns: Indices) -> Pilot:
        if (key := columns.tobytes()) not in self._defaults:
            self._defaults[key] = default_pilot(self._scores, columns, self._seed)
        return self._defaults[key]

    def _near_default(self, columns: Indices) -> Pilot:
        return local_pilot(self._scores, columns, self._default(columns).trust, concentrate=False)

    def _best(self) -> Pilot:
        return min(self._locals.values(), key=self._criterion)

    def _criterion(self, pilot: Pilot) -> float:
        """Half the extended BIC for each trusted row, with a price for each rejected one."""
        scores, n_rows = self._scores, float(self._scores.evidence.sum())
        rejected = (scores.sample.weight * (self._outlyingness < _FAR)) @ (1 - pilot.trust)
        penalty = price(len(pilot.columns), n_rows, scores.clipped.shape[1])
        penalty /= 2 * float(scores.evidence @ pilot.trust)
        spread = np.log(max(pilot.scale, ROUNDING)) + scores.sample.weight @ np.log(pilot.noise)
        return float(spread + penalty + _PRICE_OF_A_ROW * rejected)


def _reselected(scores: Scores, pilot: Pilot) -> Pilot:
    columns = scores.select(scores.y, pilot.trust, pilot.columns)
    if np.array_equal(columns, pilot.columns):
        return pilot
    return local_pilot(scores, columns, pilot.trust, concentrate=False)


def _fans_out(scores: Scores, local: Pilot, default: Pilot) -> bool:
    """Whether the rows that a local fit keeps bear out the default estimator's unequal noise.

    The rows that it rejects are then the noisy end of one population, and not a second one.
    """
    share = scores.weight * local.trust / (scores.weight @ local.trust)
    pair = np.array([np.log(default.noise), np.abs(local.residuals)])
    (first, both), (_, second) = np.cov(pair, aweights=share, ddof=0)
    error = np.sqrt(first * second / (scores.evidence @ local.trust))
    return bool(first > ROUNDING and both > _SIGNIFICANT * error)


def _most_skewed(scores: Scores, pilot: Pilot) -> Floats:
    """The most skewed mix of the response and the pilot's columns. A cluster is its tail."""
    lines = np.vstack([scores.clipped.T[pilot.columns], scores.clipped_y])
    share = scores.weight * pilot.trust / (scores.weight @ pilot.trust)
    whitener, mean = whitening(lines, share)
    points = whitener @ (lines - mean[:, None])
    sizes = np.array([np.square(points).sum(axis=0), np.square(pilot.residuals), pilot.residuals])
    axes = fast_ica(points, share, sizes * share @ points.T, lambda z: (z * z, 0.0), 10)
    projections = axes @ points
    skews = projections**3 @ share
    return (projections * np.sign(skews)[:, None])[np.abs(skews).argmax()]


def _outlyingness(scores: Scores) -> Floats:
    """How far out a row is in its cells' sizes, or along the leading principal components."""
    Z, weight = scores.clipped, scores.sample.weight
    sizes = np.einsum("ij,ij->i", Z, Z) - 2 * Z @ (weight @ Z)
    components = np.column_stack([sizes, scores.clipped_y, np.square(sizes - weight @ sizes)])
    for _ in range(4):  # Subspace iteration, from starts that do not depend on the rows' order.
        components -= weight @ components
        components = Z @ np.linalg.qr(Z.T @ (weight[:, None] * components))[0]
    distances = []
    for line in (sizes, *components.T):
        center, scale = center_and_scale(line, weight)
        distances.append(np.abs(line - center) / scale)
    return np.max(distances, axis=0)
