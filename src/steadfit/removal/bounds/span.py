"""Step 2: an orthonormal basis of the columns, weighted and centred within cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import qr

from steadfit.core.arrays import EPSILON, Floats, Indices, Mask
from steadfit.core.solving.linear_algebra import block_triangle
from steadfit.removal.bounds.cells import Cells
from steadfit.removal.bounds.coordinates import Contrast
from steadfit.removal.bounds.grams import RemovedGram

MOST_DRIFT = 1e-3
"""Past this error in the basis, the columns count as dependent."""


class DependentColumnsError(Exception):
    """Some columns are so nearly dependent that rounding hides whether they are."""

    def __init__(self, columns: Indices) -> None:
        self.columns = columns


@dataclass(frozen=True)
class Direction:
    """The contrast of the fit ``Z @ w`` is ``size * (u @ w)``, within ``error * size * |w|``."""

    u: Floats
    size: float
    error: float


class Span:
    """``Z``, whose columns and the cells' constants span all that ``X`` can fit.

    Rows are scaled by the roots of their weights. ``Z`` is a product of the columns and a small
    matrix, so it is within ``drift`` of a matrix that spans them exactly. ``slip`` adds how far it
    is from orthonormal, and the rounding of any sum over its rows.
    """

    def __init__(self, X: Floats, weight: Floats, label: Indices | None = None) -> None:
        self.cells = cells = Cells(np.full(len(X), -1) if label is None else label, weight)
        # Unlike a difference from the mean, one from the cell's first row is 0 only for equals.
        columns = np.array(X, order="F")
        columns[cells.rows] -= X[cells.leaders]
        columns[weight == 0] = 0
        is_whole = np.array([_is_small_and_whole(column) for column in X.T])
        self.kept, self.relations = _exact_relations(columns, is_whole)
        columns = columns if self.kept.all() else columns[:, self.kept]
        columns *= np.sqrt(weight)[:, None]
        peak = np.maximum(columns.max(axis=0), -columns.min(axis=0))
        if (peak < 1e-140).any():
            raise DependentColumnsError(np.flatnonzero(self.kept)[peak < 1e-140])
        unit = np.ldexp(1.0, np.frexp(peak)[1])
        columns /= unit
        lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
        cells.centre(columns)

        n, d = columns.shape
        triangle = block_triangle(columns.T) / lengths if d else np.zeros((0, 0))
        _, sizes, axes = np.linalg.svd(np.pad(triangle, ((0, d - len(triangle)), (0, 0))))
        if (is_lost := sizes * MOST_DRIFT < (d + 6) * d * EPSILON).any():
            involved = np.abs(axes[is_lost]).max(axis=0) > 1e-6
            raise DependentColumnsError(np.flatnonzero(self.kept)[involved])
        whitening = axes.T / sizes / lengths[:, None]
        self.Z = columns @ whitening
        cells.centre(self.Z)  # The product magnifies what rounding left of the means.
        self.whitening = whitening / unit[:, None]
        self.drift = (d + 6) * EPSILON * float(lengths @ np.linalg.norm(whitening, axis=1))
        skew = float(np.linalg.norm(self.Z.T @ self.Z - np.eye(d)))
        self.slip = self.drift + skew + (n + d) * (d + 1) * EPSILON

    def direction(self, contrast: Contrast) -> Direction | None:
        """None if the contrast is not determined, which is decided in exact arithmetic."""
        for relation in self.relations:
            if sum(contrast[j] * int(relation[j]) for j in np.flatnonzero(relation)):
                return None
        weights = np.array(contrast, dtype=float)[self.kept]
        u, most = weights @ self.whitening, np.abs(weights) @ np.abs(self.whitening)
        size = float(np.hypot.reduce(u))
        return Direction(u / size, size, (len(u) + 4) * EPSILON * np.hypot.reduce(most) / size)

    @cached_property
    def removed_gram(self) -> RemovedGram:
        return RemovedGram(self.Z, self.cells)


def _is_small_and_whole(column: Floats) -> bool:
    """Whether sums of products of its differences are exact in floating point."""
    return all(
        (part == np.rint(part)).all() and np.abs(part).max() ** 2 * len(column) < 2.0**44
        for part in (column[:100], column)
    )


def _exact_relations(columns: Floats, is_whole: Mask) -> tuple[Mask, Indices]:
    """Which columns to keep, and for each other one a whole ``b`` with ``columns @ b == 0``.

    A rank tolerance would be unsound: least squares can use a direction however small it is. So
    we drop only columns of zeros, and relations among whole numbers that check exactly.
    """
    kept = np.asarray(columns.any(axis=0))
    relations = np.eye(len(kept), dtype=np.intp)
    if len(whole := np.flatnonzero(kept & is_whole)) > 1:
        block = columns[:, whole]
        products = block.T @ block
        lengths = np.sqrt(products.diagonal())
        triangle, order = qr(products / lengths / lengths[:, None], mode="r", pivoting=True)
        basic, others = np.split(order, [np.count_nonzero(np.abs(triangle.diagonal()) > 1e-11)])
        solved = np.linalg.solve(products[np.ix_(basic, basic)], products[np.ix_(basic, others)])
        for other, combination in zip(others, solved.T, strict=True):
            multiples = np.arange(1, 1001)[:, None] * combination  # Sum coding has fractions.
            least = np.argmax(np.abs(multiples - np.rint(multiples)).max(axis=1) < 1e-5)
            b = np.zeros(len(whole), dtype=np.intp)
            b[basic], b[other] = -np.rint(multiples[least]), least + 1
            used = np.flatnonzero(b)
            exact = products[np.ix_(used, used)].astype(np.int64).astype(object)
            if not (exact @ b[used].astype(object)).any():
                kept[whole[other]], relations[whole[other], whole] = False, b
    return kept, relations[~kept]
