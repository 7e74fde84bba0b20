"""Weighted sums and solves on a design of shape (n_columns, n_rows) that is in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dgeqrf, dposv, dpotrs, dsyevd, dtpqrt, dtrtri

from steadfit.core.arrays import TINY, Floats, Indices, runs

# With more columns than this, arithmetic is the cost of a step, and not the calls.
WIDE = 100
# Up to this size, NumPy's checks around a factorisation cost more than LAPACK's work.
FEW_CELLS = 4_000
# On a larger matrix SciPy wakes its own BLAS threads, which then fight with NumPy's for the cores.
SCIPY_SIZE = 60
# So many steps find even the edge of a crowded spectrum, such as a wide table's covariance has.
LANCZOS_STEPS = 120


class QuickDesign(ABC):
    """A design with a quicker way to repeated least squares. See `quick_designs`."""

    __array_ufunc__ = None  # So that NumPy leaves ``coef @ design`` to the design.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __rmatmul__(self, coef: Floats) -> Floats: ...

    @abstractmethod
    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats: ...

    def squared_lengths(self) -> Floats:
        return squared_lengths(np.asarray(self))

    @abstractmethod
    def regress(self, target: Floats, weight: Floats) -> Floats:
        """As the function `regress`."""

    @abstractmethod
    def take(self, rows: Indices, axis: int = 1) -> "Design":
        """Some of the rows. As for an array, they lie along ``axis`` 1."""

    @abstractmethod
    def extended(self, terms: Floats) -> "Design":
        """With more columns at the end."""


Design = Floats | QuickDesign


def extended(design: Design, terms: Floats) -> Design:
    """``design`` and then the columns ``terms``."""
    if isinstance(design, np.ndarray):
        return np.concatenate([design, terms])
    return design.extended(terms)


def gram(design: Floats, weight: Floats) -> Floats:
    """``sum_i weight_i z_i z_i'``."""
    scaled = design * np.sqrt(weight)
    return scaled.dot(scaled.T)  # BLAS sees the symmetry and does half the work.


def rough_gram(design: Floats, weight: Floats) -> Floats:
    """`gram` to about five digits, in half the time if the design is wide."""
    if len(design) > WIDE:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.multiply(design, np.sqrt(weight), out=np.empty_like(design, np.float32))
            if np.isfinite(product := scaled @ scaled.T).all():
                return product.astype(np.float64)
    return gram(design, weight)


def rough_product(matrix: Floats, design: Floats) -> Floats:
    """The same for ``matrix @ design``."""
    if len(design) > WIDE:
        with np.errstate(over="ignore", invalid="ignore"):
            product = lower_product(matrix.astype("f4"), design.astype("f4"))
            if np.isfinite(product).all():
                return product.astype(np.float64)
    return matrix.dot(design)


def lower_product(matrix: NDArray[np.floating], design: NDArray[np.floating]) -> Floats:
    """``matrix @ design``, without most of the work on zeros that end rows, as a triangle's do."""
    product = np.empty((len(matrix), design.shape[1]), design.dtype)
    for rows in runs(len(matrix), 2 * WIDE):
        end = np.flatnonzero(matrix[rows].any(axis=0)).max(initial=0) + 1
        np.matmul(matrix[rows, :end], design[:end], out=product[rows])
    return product


def squared_lengths(design: Design) -> Floats:
    """``|z_i|^2`` for each row of data."""
    if not isinstance(design, np.ndarray):
        return design.squared_lengths()
    return np.einsum("ij,ij->j", design, design)


def unit_rows(matrix: Floats) -> Floats:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    return matrix / (np.sqrt(np.vecdot(matrix, matrix)) + TINY)[:, None]


def regress(design: Design, target: Floats, weight: Floats) -> Floats:
    """The shortest ``b`` that minimises ``sum_i weight_i (target_i - b'z_i) ** 2``.

    The columns should be of order 1. With residuals as the target, the step leaves alone whatever
    the weighted rows do not identify.
    """
    if not isinstance(design, np.ndarray):
        return design.regress(target, weight)
    root = np.sqrt(weight)
    scaled, target = design * root, target * root
    # A slight ridge keeps rounding error out of any direction that has next to no weight.
    normal, ridge = scaled.dot(scaled.T), 1e-12 * float(root.dot(root)) + TINY
    normal.flat[:: len(normal) + 1] = normal.diagonal() + ridge
    if (solution := solve_if_well_posed(normal, scaled.dot(target))) is not None:
        return solution
    # A few rows dwarf the rest, and the normal equations have lost the digits that QR keeps.
    penalty = np.sqrt(ridge) * np.eye(len(design), len(design) + 1)
    triangle = qr_triangle(np.vstack([np.column_stack([scaled.T, target]), penalty]))[:-1]
    return np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-15)[0].astype(np.float64)


def solve_if_well_posed(normal: Floats, right: Floats) -> Floats | None:
    """By Cholesky's method, unless a pivot is so small that few digits would be right."""
    least_pivot = (1e-13 * max(normal.diagonal().tolist())) ** 0.5
    if len(normal) <= SCIPY_SIZE:  # SciPy's routine is much quicker to call than NumPy's.
        factor, solution, failed = dposv(normal, right)
        return solution if not failed and min(factor.diagonal().tolist()) > least_pivot else None
    with suppress(np.linalg.LinAlgError):
        if (factor := np.linalg.cholesky(normal)).diagonal().min() > least_pivot:
            return dpotrs(factor.T, right)[0]
    return None


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """As NumPy's, and quicker to call."""
    if len(matrix) <= 25:
        values, vectors, failed = dsyevd(matrix, lower=True)
        if not failed:
            return values, vectors
    return np.linalg.eigh(matrix)


def inverse_root(matrix: Floats, *, cutoff: float = 1e-13) -> Floats:
    """``W`` with ``W'W`` the pseudo-inverse of a positive semidefinite matrix.

    It has one row for each eigenvalue above ``cutoff`` times the largest.
    """
    if len(matrix) > WIDE and (root := inverse_cholesky(matrix, cutoff)) is not None:
        return root
    values, vectors = eigh(matrix)
    dropped = values.searchsorted(max(cutoff * values[-1], TINY), side="right")
    return (vectors[:, dropped:] / np.sqrt(values[dropped:])).T


def inverse_cholesky(matrix: Floats, cutoff: float) -> Floats | None:
    """A lower triangular `inverse_root`, which has no row for an empty column.

    It is a fifth of the work, and None if the other columns may have an eigenvalue to leave out.
    """
    diagonal = matrix.diagonal()
    kept = (diagonal > max(cutoff**2 * diagonal.max(), TINY)).nonzero()[0]
    if not len(kept):
        return None
    try:
        inverse = inverse_lower(np.linalg.cholesky(matrix.take(kept, 0).take(kept, 1)))
    except np.linalg.LinAlgError:
        return None
    # The product bounds the condition number.
    if not cutoff * float(diagonal.sum()) * float(np.vdot(inverse, inverse)) < 1:
        return None
    if len(kept) == len(matrix):
        return inverse
    root = np.zeros((len(kept), len(matrix)))
    root[:, kept] = inverse
    return root


def inverse_lower(triangle: NDArray[np.floating]) -> Floats:
    """By halves: the inverse of ``[[A, 0], [C, B]]`` has ``-B^-1 C A^-1`` in its corner."""
    if len(triangle) <= SCIPY_SIZE:
        return dtrtri(triangle.T)[0].T
    half, inverse = len(triangle) // 2, np.zeros(triangle.shape)
    inverse[:half, :half] = first = inverse_lower(triangle[:half, :half])
    inverse[half:, half:] = second = inverse_lower(triangle[half:, half:])
    with np.errstate(over="ignore", invalid="ignore"):  # As in LAPACK, the caller finds out.
        inverse[half:, :half] = -second @ (triangle[half:, :half] @ first)
    return inverse


def extreme_axes(matrix: Floats, ends: tuple[int, ...] = (0, -1)) -> Floats:
    """The eigenvectors of the smallest and of the largest eigenvalue, as rows, or one of them."""
    if len(matrix) <= 3 * LANCZOS_STEPS:
        return eigh(matrix)[1].T.take(ends, axis=0)
    basis, images = _krylov_basis(matrix)
    return eigh(basis @ images.T)[1].T.take(ends, axis=0) @ basis


def _krylov_basis(matrix: Floats) -> tuple[Floats, Floats]:
    """Lanczos's orthonormal rows, whose span nearly has the extreme axes, and ``rows @ matrix``."""
    basis, images = np.zeros((2, LANCZOS_STEPS, len(matrix)))
    vector = np.random.default_rng(0).normal(size=len(matrix))
    for step in range(LANCZOS_STEPS):
        size = np.linalg.norm(vector)
        for _ in range(2):  # The second removes the first one's rounding error.
            vector = vector - basis[:step] @ vector @ basis[:step]
        if not (rest := np.linalg.norm(vector)) > 1e-12 * size:  # No eigenvalue is left.
            return basis[:step], images[:step]
        basis[step] = vector / rest
        images[step] = vector = matrix @ basis[step]
    return basis, images


def whitening(design: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """``W`` and ``mean`` such that ``W @ (z - mean)`` has mean 0 and covariance I under ``weight``.

    Directions in which the rows do not vary, such as the intercept, are left out.
    """
    share = weight / weight.sum()
    mean = design.dot(share)
    scaled = design - mean[:, None]
    scaled *= np.sqrt(share)
    covariance = scaled.dot(scaled.T)
    varies = covariance.trace() > 1e-20 * mean.dot(mean)
    return inverse_root(covariance * varies, cutoff=1e-11), mean


def whitened_points(design: Floats, transform: Floats, mean: Floats) -> Floats:
    """``transform @ (z - mean)``. A cap, which only weightless rows reach, keeps powers finite."""
    points = rough_product(transform, design)
    points -= transform.dot(mean)[:, None]
    return points if np.vdot(points, points) < 1e16 else points.clip(-1e8, 1e8)


def kurtosis_axes(points: Floats, share: Floats, ends: tuple[int, ...] = (0, -1)) -> Floats:
    """The directions of least and of most multivariate kurtosis among whitened ``points``."""
    return extreme_axes(rough_gram(points, share * squared_lengths(points)), ends)


def fast_ica(
    points: NDArray[np.floating],
    share: Floats,
    starts: Floats,
    contrast: Callable[[Floats], tuple[Floats, Floats | float]],
    n_steps: int,
) -> Floats:
    """Hyvarinen's fixed point ``w <- E[z g(w'z)] - E[g'(w'z)] w``, from each of the ``starts``.

    The ``points`` z are whitened under ``share``. From the projections, ``contrast`` gives g and
    the mean of g'. The results have length 1, and are not made orthogonal.
    """
    directions, tiny = unit_rows(starts).astype(points.dtype), np.finfo(points.dtype).tiny
    for _ in range(n_steps):
        g, slope = contrast(directions.dot(points))
        moved = (g * share).dot(points.T) - slope * directions
        length = np.sqrt(np.vecdot(moved, moved) + tiny)
        directions = moved / np.copysign(length, np.vecdot(moved, directions))[:, None]
    return directions


def qr_triangle(matrix: Floats) -> Floats:
    """The R of ``matrix = QR``: ``R'R`` is the Gram matrix, without its squared condition."""
    n_rows, n_columns = matrix.shape
    if not matrix.size:
        return np.zeros((0, n_columns))
    if matrix.size > FEW_CELLS:
        return np.asarray(np.linalg.qr(matrix, mode="r"))
    is_upper = np.arange(min(n_rows, n_columns))[:, None] <= np.arange(n_columns)
    return np.where(is_upper, dgeqrf(matrix)[0][:n_columns], 0.0)


def block_triangle(design: Floats) -> Floats:
    """`qr_triangle` of ``design.T``, several times faster if it is large and well conditioned."""
    if design.shape[1] > len(design) * (2 if len(design) > WIDE else 100):
        with np.errstate(over="ignore", invalid="ignore"):
            normal = design @ design.T
        # A column whose squares vanish may only be tiny.
        is_lost = design[normal.diagonal() < TINY].any()
        if not is_lost and (triangle := cholesky_triangle(normal)) is not None:
            return triangle
    return qr_triangle(design.T)


def cholesky_triangle(normal: Floats) -> Floats | None:
    """The same R from the Gram matrix, unless that would lose more than 6 of its 16 digits."""
    if not np.isfinite(normal).all():
        return None
    lengths = np.sqrt(normal.diagonal())
    units = np.where(lengths > 0, lengths, 1)
    cosines = normal / units / units[:, None]
    np.fill_diagonal(cosines, 1)  # For an empty column too.
    with suppress(np.linalg.LinAlgError):
        inverse = inverse_lower(factor := np.linalg.cholesky(cosines))
        if np.vdot(inverse, inverse) < 1e6:
            return factor.T * lengths
    return None


def stacked_triangle(first: Floats, second: Floats) -> Floats:
    """The `qr_triangle` of two sets of rows, from each one's own."""
    if len(first) > WIDE and first.shape == second.shape == first.shape[::-1]:
        return np.triu(dtpqrt(len(second), 32, first, second)[0])
    return qr_triangle(np.vstack([first, second]))
