"""The standardised design matrix, which hides from the solver whether it is dense or sparse."""

from functools import cache
from types import ModuleType

import numpy as np
from scipy import sparse

from steadfit.core.arrays import Floats, Indices
from steadfit.glm.matrices import Matrix, blocks, column_blocks, with_full_columns

# A column whose values differ by less than this share of their size holds only rounding error.
_ROUNDING = 1e-15


@cache
def compiled() -> ModuleType:
    """The module of kernels. Numba is slow to import, so nothing asks for it until a fit."""
    from steadfit.glm import kernels

    return kernels


class Design:
    """``Z = (X - offset) / unit``, whose columns have weighted variance 1 or are all zero.

    It takes over ``matrix`` and overwrites it. ``weight`` sums to 1. Without an intercept nothing
    is centred, and the mean square is 1. A sparse column is centred only if its mean exceeds its
    deviation, which means that most of it is stored already; the solver allows for the rest.
    """

    def __init__(self, matrix: Matrix, weight: Floats, *, fit_intercept: bool) -> None:
        self.weight, self.fit_intercept = weight, fit_intercept
        self.n_rows, self.n_columns = matrix.shape
        self.offset, self.unit = np.zeros(self.n_columns), np.ones(self.n_columns)
        is_sparse = sparse.issparse(matrix)
        varies = np.empty(self.n_columns, dtype=bool)
        for columns, values, weights in column_blocks(matrix, weight):
            self.offset[columns], spread = _standardize(values, weights, center=fit_intercept)
            varies[columns] = spread > 0
            self.unit[columns] = np.where(spread > 0, spread, 1.0)
        self.varying = np.flatnonzero(varies)
        if is_sparse:
            self.offset[varies & (np.abs(self.offset) <= self.unit)] = 0
            matrix = with_full_columns(matrix, self.offset != 0)
            counts = np.diff(matrix.indptr)
            matrix.data -= self.offset.repeat(counts)
            matrix.data /= np.where(varies, self.unit, np.inf).repeat(counts)
            rows = matrix.indices.astype(np.uint32 if self.n_rows < 2**32 else np.uint64)
            self.arrays = matrix.data, rows, matrix.indptr.astype(np.intp)
        else:
            self.arrays = matrix.ravel("F"), None, np.arange(self.n_columns + 1) * self.n_rows
        self._matrix = matrix

    def stored_entries(self, columns: Indices) -> int:
        starts = self.arrays[2]
        return int((starts[columns + 1] - starts[columns]).sum())

    def combine(self, columns: Indices, coef: Floats) -> Floats:
        """``Z[:, columns] @ coef``."""
        return compiled().combine(*self.arrays, columns, coef, self.n_rows)

    def correlate(self, columns: Indices, vector: Floats) -> Floats:
        """``Z[:, columns].T @ vector``."""
        return compiled().correlate(*self.arrays, columns, vector)

    def moments(self, columns: Indices, weight: Floats) -> tuple[Floats, Floats]:
        """The weighted sum of each of the ``columns``, and of its squares."""
        return compiled().moments(*self.arrays, columns, np.ascontiguousarray(weight))

    def gram(self, columns: Indices, weight: Floats) -> Floats:
        """``Z[:, columns].T @ diag(weight) @ Z[:, columns]``. Weights may be negative."""
        if sparse.issparse(self._matrix):
            part = self._matrix[:, columns]
            return np.ascontiguousarray((part.T @ (sparse.diags_array(weight) @ part)).toarray())
        lines = self._matrix.T
        if len(columns) == self.n_columns and weight.min() == weight.max():
            gram = lines @ lines.T
            gram *= weight[0]
            return gram
        gram = np.zeros((len(columns), len(columns)))
        for block in blocks(self.n_rows, len(columns), max(2**15, lines.size // 8)):
            part = lines[columns, block]
            if weight.min() < 0:
                gram += (part * weight[block]) @ part.T
            else:  # BLAS sees the symmetry and does half the work.
                part *= np.sqrt(weight[block])
                gram += part @ part.T
        return gram


def _standardize(values: Floats, weights: Floats, *, center: bool) -> tuple[Floats, Floats]:
    """Standardise each line of ``values`` in place, and return what was subtracted and divided."""
    low, high = values.min(axis=1), values.max(axis=1)
    peak = np.maximum(-low, high)
    # Squares of 1e300 overflow and those of 1e-300 vanish. A power of two rescales exactly.
    power = np.where((peak > 1e100) | (peak < 1e-100), np.ldexp(0.5, np.frexp(peak)[1]), 1.0)
    if (power != 1).any():
        values /= power[:, None]
    mean = np.zeros(len(values))
    if center:
        mean = np.vecdot(values, weights)
        values -= mean[:, None]
    spread = np.sqrt(np.vecdot(np.square(values), weights))
    if center:
        spread[high / 2 - low / 2 <= _ROUNDING * peak] = 0
    values *= 1 / np.where(spread > 0, spread, np.inf)[:, None]
    return mean * power, spread * power
