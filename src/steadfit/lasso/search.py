"""The search for the pilot's columns, which is our own.

Like the concentration steps of sparse least trimmed squares (Alfons, Croux and Gelper 2013), it
alternates between choosing columns on the trusted rows and choosing rows with those columns. But
the rows are judged by the default estimator, so a few starts suffice.
"""

from collections.abc import Iterable

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.order_statistics import quantile
from steadfit.core.sampling import thin
from steadfit.lasso.pilot import ROUNDING, Pilot, fit_pilot, nearest, with_bends, with_categories
from steadfit.lasso.scores import Scores
from steadfit.lasso.selection import price
from steadfit.shrinkage.scales import center_and_scale

_START_SHARE = 0.7
# Bad rows in a start hide some true columns, so it keeps a few more than the criterion would.
_SPARE_COLUMNS = 2
_MOST_ROUNDS = 4
# Giving up a tenth of the rows must lower the scale by about 7%, unless they are far out anyway.
_PRICE_OF_A_ROW, _FAR = 0.7, 5.0
_SEARCH_ROWS = 2_000
_NO_COLUMNS = np.empty(0, dtype=np.intp)


def find_pilot(scores: Scores, seed: int) -> Pilot:
    """Search a bounded sample of the rows, and finish on all of them."""
    if len(scores.y) <= 2 * _SEARCH_ROWS:
        pilot = _Search(scores, seed).run()
    else:
        order = scores.order()
        kept, weight = thin(scores.weight[order], _SEARCH_ROWS, np.random.default_rng(seed))
        columns = _Search(scores.on_rows(order[kept], weight), seed).run().columns
        pilot = fit_pilot(scores, columns, seed)
        pilot = fit_pilot(scores, scores.select(scores.y, pilot.trust, columns), seed)
    return with_bends(scores, with_categories(scores, pilot, seed))


class _Search:
    """Remembers the pilot on each set of columns, since many starts lead to the same."""

    def __init__(self, scores: Scores, seed: int) -> None:
        self._scores, self._seed = scores, seed
        self._pilots: dict[bytes, Pilot] = {}
        self._outlyingness = _outlyingness(scores)

    def run(self) -> Pilot:
        scores = self._scores
        lengths = scores.sample.row_norms("l4")
        self._explore([self._outlyingness, lengths, *self._sides(scores.y)])
        self._explore(self._sides(scores.y - self._best().residuals))
        for _ in range(_MOST_ROUNDS):
            self._improve(best := self._best())
            if self._best() is best:
                break
        return self._best()

    def _explore(self, distances: Iterable[Floats]) -> None:
        """Start from the nearest rows by each of the ``distances``."""
        scores = self._scores
        for distance in distances:
            start = nearest(distance, scores.weight, _START_SHARE)
            columns = scores.select(scores.clipped_y, start, _NO_COLUMNS, _SPARE_COLUMNS)
            self._improve(self._fit(columns))

    def _sides(self, values: Floats) -> list[Floats]:
        """Distances that keep the middle of the ``values``, their low end and their high end."""
        return [np.abs(values - quantile(values, self._scores.weight)), values, -values]

    def _improve(self, pilot: Pilot) -> None:
        self._fit(self._scores.select(self._scores.y, pilot.trust, pilot.columns))

    def _fit(self, columns: Indices) -> Pilot:
        if (key := columns.tobytes()) not in self._pilots:
            self._pilots[key] = fit_pilot(self._scores, columns, self._seed)
        return self._pilots[key]

    def _best(self) -> Pilot:
        return min(self._pilots.values(), key=self._criterion)

    def _criterion(self, pilot: Pilot) -> float:
        """The extended BIC over ``2 n``, with a price for each rejected row."""
        scores, n_rows = self._scores, float(self._scores.evidence.sum())
        rejected = (scores.sample.weight * (self._outlyingness < _FAR)) @ (1 - pilot.trust)
        penalty = price(len(pilot.columns), n_rows, scores.clipped.shape[1]) / (2 * n_rows)
        return float(np.log(max(pilot.scale, ROUNDING)) + penalty + _PRICE_OF_A_ROW * rejected)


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
