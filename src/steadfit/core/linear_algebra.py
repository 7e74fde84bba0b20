"""Weighted sums and solves on a design of shape (n_columns, n_rows) that is in memory."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dposv

from steadfit.core.arrays import TINY, Floats


def gram(design: Floats, weight: Floats) -> Floats:
    """``sum_i weight_i z_i z_i'``."""
    scaled = design * np.sqrt(weight)
    return scaled @ scaled.T  # BLAS sees the symmetry and does half the work.


def unit_rows(matrix: Floats) -> Floats:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    return matrix / (np.sqrt(np.square(matrix).sum(axis=1, keepdims=True)) + TINY)


def regress(design: Floats, target: Floats, weight: Floats) -> Floats:
    """The shortest ``b`` that minimises ``sum_i weight_i (target_i - b'z_i) ** 2``.

    The columns should be of order 1. With residuals as the target, the step leaves alone whatever
    the weighted rows do not identify.
    """
    root = np.sqrt(weight)
    scaled, target = design * root, target * root
    # A slight ridge keeps rounding error out of any direction that has next to no weight.
    normal, ridge = scaled @ scaled.T, 1e-12 * weight.sum() + TINY
    normal.flat[:: len(normal) + 1] += ridge
    if (solution := _solve_if_well_posed(normal, scaled @ target)) is not None:
        return solution
    # A few rows dwarf the rest, and the normal equations have lost the digits that QR keeps.
    penalty = np.sqrt(ridge) * np.eye(len(design), len(design) + 1)
    triangle = qr_triangle(np.vstack([np.column_stack([scaled.T, target]), penalty]))[:-1]
    return np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-15)[0].astype(np.float64)


def _solve_if_well_posed(normal: Floats, right: Floats) -> Floats | None:
    least_pivot = np.sqrt(1e-13 * normal.diagonal().max())
    # SciPy's routine is much quicker to call than NumPy's. But on a larger matrix it wakes its own
    # BLAS threads, which then fight with NumPy's for the cores.
    if len(normal) <= 60:
        factor, solution, failed = dposv(normal, right)
        return solution if not failed and factor.diagonal().min() > least_pivot else None
    with suppress(np.linalg.LinAlgError):
        if np.linalg.cholesky(normal).diagonal().min() > least_pivot:
            return np.linalg.solve(normal, right).astype(np.float64)
    return None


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


def kurtosis_axes(points: Floats, share: Floats) -> Floats:
    """The directions of least and of most multivariate kurtosis among whitened ``points``."""
    moments = gram(points, share * np.square(points).sum(axis=0))
    return np.linalg.eigh(moments)[1][:, [0, -1]].T


def fast_ica(
    points: Floats,
    share: Floats,
    starts: Floats,
    contrast: Callable[[Floats], tuple[Floats, Floats | float]],
    n_steps: int,
) -> Floats:
    """Hyvarinen's fixed point ``w <- E[z g(w'z)] - E[g'(w'z)] w``, from each of the ``starts``.

    The ``points`` z are whitened under ``share``. From the projections, ``contrast`` gives g and
    the mean of g'. The results have length 1, and are not made orthogonal.
    """
    directions, weighted = unit_rows(starts), (points * share).T
    for _ in range(n_steps):
        g, slope = contrast(directions @ points)
        moved = g @ weighted - slope * directions
        directions = unit_rows(moved * np.sign((moved * directions).sum(axis=1, keepdims=True)))
    return directions


def qr_triangle(matrix: Floats) -> Floats:
    """The R of ``matrix = QR``: ``R'R`` is the Gram matrix, without its squared condition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def block_triangle(design: Floats) -> Floats:
    """`qr_triangle` of ``design.T``, several times faster if it is long and well conditioned.

    Cholesky's factor of the Gram matrix is the same R, and then loses at most 5 of its 16 digits.
    """
    if design.shape[1] > 100 * len(design):
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            normal = design @ design.T
            lengths = np.sqrt(normal.diagonal())
            cosines = normal / lengths / lengths[:, None]
        if np.isfinite(cosines).all() and np.linalg.cond(cosines) < 1e5:
            return np.linalg.cholesky(cosines).T * lengths
    return qr_triangle(design.T)
