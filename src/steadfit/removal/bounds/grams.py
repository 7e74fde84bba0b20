"""Step 5: a matrix that is above the Gram matrix of any ``k`` rows.

`sos.bounds.kept_gram` uses the same chords and moments, but shortens the long rows. Here they must
stay whole, so their lengths are taken out of the fourth moment and counted exactly.
"""

from functools import cached_property

import numpy as np

from steadfit.core.arrays import EPSILON, Floats
from steadfit.core.solving.linear_algebra import gram
from steadfit.removal.bounds.cells import Cells
from steadfit.sos.bounds.carried import chord_slopes, flattened_identity, flattened_moment

MOST_SIDE = 2_100
"""Of the fourth-moment matrix: 64 columns, or any number of columns on this many rows."""
CHEAP = 1e9
"""Rows times columns^4, below which the fourth moments take no time to speak of."""

Cut = tuple[int, float, float]
"""A count of longest rows, the norm of their Gram matrix, and that of the other rows' u."""


def top(values: Floats, k: int) -> Floats:
    """The greatest sum of at most ``k`` of the values, along the last axis."""
    if (n := values.shape[-1]) > k:
        values = np.partition(values, n - k - 1)[..., n - k :]
    return np.maximum(values, 0).sum(axis=-1)


def norm(matrix: Floats) -> float:
    """No less than the top eigenvalue of a positive semidefinite matrix."""
    if not (side := len(matrix)):
        return 0.0
    return float(np.linalg.eigvalsh(matrix)[-1] + 8 * side * EPSILON * matrix.trace())


class RemovedGram:
    """Bounds on ``sum_S (z z' + <z z'>)`` over all sets ``S`` of at most ``k`` rows of ``Z``."""

    def __init__(self, Z: Floats, cells: Cells) -> None:
        self.Z, self.cells = Z, cells
        self.leverage = np.einsum("ij,ij->i", Z, Z)
        self._known: dict[int, list[Floats]] = {}

    def bounds(self, k: int) -> list[Floats]:
        """Each is above every such sum, as a quadratic form."""
        if k not in self._known:
            n, d = self.Z.shape
            bounds = self._chords(k)
            best = min(map(norm, bounds))
            if best > 0.1 and min(n, d * (d + 1) // 2) <= MOST_SIDE and self._may_beat(k, best):
                # The cells' term is a fractional removal, of k rows if the weights are equal.
                sizes = np.bincount(self.cells.cell)[self.cells.cell]
                in_cells = self._by_moments(int(np.ceil(top(self.cells.share * sizes, k))))
                theta = self._by_moments(k) + min(in_cells, float(top(self.spread, k)))
                bounds.append(theta * np.eye(d))
            self._known[k] = bounds
        return self._known[k]

    @cached_property
    def spread(self) -> Floats:
        """The norm of each row's ``<z z'>``."""
        cells, spread = self.cells, np.zeros(len(self.Z))
        blocks = (
            self.Z[rows] for rows in np.split(cells.members.indices, cells.members.indptr[1:-1])
        )
        norms = [norm(B.T @ B if len(B) > B.shape[1] else B @ B.T) for B in blocks]
        spread[cells.rows] = cells.share * np.array(norms)[cells.cell]
        return spread

    def _chords(self, k: int) -> list[Floats]:
        """``k t I + sum (1 - t / h)+ M`` for several ``t``, if each row's ``M`` has norm ``h``."""
        cells, size = self.cells, self.leverage + self.spread
        descending, bounds = np.sort(size)[::-1], list[Floats]()
        for count in np.unique(np.minimum(k * 2.0 ** np.arange(-1, 7), len(size) - 1).astype(int)):
            t = descending[count]
            weight = 1 - chord_slopes(size, t)
            shared = np.bincount(cells.cell, cells.share * weight[cells.rows])
            weight[cells.rows] += shared[cells.cell]
            rows = np.flatnonzero(weight)
            bounds.append(k * t * np.eye(self.Z.shape[1]) + gram(self.Z[rows].T, weight[rows]))
            if len(bounds) > 1 and norm(bounds[-1]) > norm(bounds[-2]):
                break
        return bounds

    def _may_beat(self, k: int, best: float) -> bool:
        """Whether the moments are worth their cost: a few directions already show their least."""
        if len(self.Z) * self.Z.shape[1] ** 4 < CHEAP:
            return True
        descending, cuts = self._least_moments
        return _moment_bound(descending, cuts, k, self.Z.shape[1]) < min(0.9 * best, 1)

    @cached_property
    def _least_moments(self) -> tuple[Floats, list[Cut]]:
        """As `_fourth_moments`, but from below: along the axes of the leverage-weighted rows."""
        order, d = np.argsort(-self.leverage), self.Z.shape[1]
        axes = np.linalg.eigh(gram(self.Z.T, self.leverage))[1]
        h, squares = self.leverage[order], np.square(self.Z[order] @ axes)
        u = squares - h[:, None] / d
        return h, [
            (cut, squares[:cut].sum(axis=0).max(), norm(u[cut:].T @ u[cut:]))
            for cut in _cuts(len(h))
        ]

    def _by_moments(self, k: int) -> float:
        """A bound on the norm of ``sum_S z z'``: the longest rows whole, the rest by moments.

        With ``u = z z' - h I / d``, the rest give ``sum_S h I / d + sum_S u``. The second term has
        no trace, so its norm is at most ``sqrt(1 - 1 / d)`` times its Frobenius norm.
        """
        return _moment_bound(*self._fourth_moments, k, self.Z.shape[1]) if k else 0.0

    @cached_property
    def _fourth_moments(self) -> tuple[Floats, list[Cut]]:
        """The leverages from the largest down, and some cuts."""
        n, d = self.Z.shape
        order = np.argsort(-self.leverage)
        h, side = self.leverage[order], d * (d + 1) // 2
        if n < side:  # The rows' inner products have the same eigenvalues, in a smaller matrix.
            products = np.square(self.Z[order] @ self.Z[order].T) - np.outer(h, h) / d
        moment, end, cuts = np.zeros((side, side) if n >= side else 0), n, []
        for cut in _cuts(n):
            if n < side:
                moment = products[cut:, cut:]
            else:
                moment += _traceless_moment(self.Z[order[cut:end]])
            end, longest = cut, self.Z[order[:cut]]
            rounding = 8 * (n + side) * EPSILON * (h[cut:] @ h[cut:])
            cuts.append((cut, norm(longest.T @ longest), norm(moment) + rounding))
        return h, cuts


def _cuts(n_rows: int) -> list[int]:
    return [cut for cut in (4096, 1024, 256, 64, 16, 4, 0) if cut <= n_rows // 8]


def _moment_bound(descending: Floats, cuts: list[Cut], k: int, d: int) -> float:
    return min(
        longest + descending[cut : cut + k].sum() / d + np.sqrt(k * moment * (1 - 1 / d))
        for cut, longest, moment in cuts
    )


def _traceless_moment(rows: Floats) -> Floats:
    """``sum u u'``, where ``u`` is ``z z'`` as a vector, less its part along the identity."""
    moment, on_diagonal = flattened_moment(rows, 4), flattened_identity(rows.shape[1]) > 0
    moment[on_diagonal] -= moment[on_diagonal].mean(axis=0)
    moment[:, on_diagonal] -= moment[:, on_diagonal].mean(axis=1, keepdims=True)
    return moment
