"""Weighted least squares, on a design of shape (n_columns, n_rows) and on row blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg.lapack import dposv

from steadfit.core.arrays import TINY, Floats
from steadfit.core.basis import Basis, Rows
from steadfit.core.blocks import Block, RowBlocks


def gram(design: Floats, weight: Floats) -> Floats:
    """``sum_i weight_i z_i z_i'``."""
    scaled = design * np.sqrt(weight)
    return scaled @ scaled.T  # BLAS sees the symmetry and does half the work.


def unit_rows(matrix: Floats) -> Floats:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    return matrix / (np.sqrt(np.square(matrix).sum(axis=1, keepdims=True)) + TINY)


def regress(design: Floats, target: Floats, weight: Floats) -> Floats:
    """The shortest ``b`` that minimises ``sum_i weight_i (target_i - b'z_i) ** 2``.

    With residuals as the target, the step leaves alone whatever the weighted rows do not identify.
    """
    root = np.sqrt(weight)
    scaled, target = design * root, target * root
    normal = scaled @ scaled.T
    factor, solution, failed = dposv(normal, scaled @ target)
    if not failed and factor.diagonal().min() ** 2 > 1e-11 * normal.diagonal().max():
        return solution
    return np.linalg.lstsq(scaled.T, target, rcond=1e-13)[0]


def inverse_root(matrix: Floats, *, cutoff: float = 1e-13) -> Floats:
    """``W`` with ``W'W`` the pseudo-inverse of a positive semidefinite matrix.

    It has one row for each eigenvalue above ``cutoff`` times the largest.
    """
    values, vectors = np.linalg.eigh(matrix)
    kept = values > max(cutoff * values[-1], TINY)
    return (vectors[:, kept] / np.sqrt(values[kept])).T


def whitening(design: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """``W`` and ``mean`` such that ``W @ (z - mean)`` has mean 0 and covariance I under ``weight``.

    Directions in which the rows do not vary, such as the intercept, are left out.
    """
    share = weight / weight.sum()
    mean = design @ share
    covariance = gram(design - mean[:, None], share)
    varies = covariance.trace() > 1e-20 * (mean @ mean)
    return inverse_root(covariance * varies, cutoff=1e-11), mean


def least_squares(
    source: RowBlocks, basis: Basis, keep: Callable[[Rows], Floats] | None = None
) -> Floats:
    """Coefficients on the standardised columns, with rows further weighted by ``keep``.

    One pass: each block returns the triangle of its QR factorisation.
    """
    triangle = source.summarize(
        "Least squares",
        partial(_block_triangle, basis=basis, keep=keep),
        lambda first, second: np.linalg.qr(np.vstack([first, second]), mode="r"),
    )
    norms = np.linalg.norm(triangle[:, :-1], axis=0) + TINY
    coef = np.zeros(len(basis.kept))
    solution = np.linalg.lstsq(triangle[:, :-1] / norms, triangle[:, -1], rcond=1e-14)[0]
    coef[basis.kept] = solution / norms
    return coef


def _block_triangle(block: Block, basis: Basis, keep: Callable[[Rows], Floats] | None) -> Floats:
    rows = basis.standardizer.rows(block)
    weight = block.weight if keep is None else block.weight * keep(rows)
    table = np.vstack([rows.columns[basis.kept], rows.y])
    return np.linalg.qr((table * np.sqrt(weight)).T, mode="r")
