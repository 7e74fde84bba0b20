"""Dense and sparse matrices behind one set of functions, none of which densifies."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from steadfit.core.arrays import Floats, Indices, Mask, runs

Matrix: TypeAlias = Any
"""A two-dimensional NumPy array, or a SciPy ``csc_array`` without duplicate entries."""

_BLOCK_CELLS = 2**14
# A formula has up to this many temporaries for each row.
_TEMPORARIES = 4


def blocks(length: int, width: int, cells: int = _BLOCK_CELLS) -> Iterator[slice]:
    """Cut ``length`` lines of ``width`` cells into blocks whose temporaries stay in the cache."""
    return runs(length, max(1, cells // max(width, 1)))


def row_blocks(n_rows: int) -> Iterator[slice]:
    """Blocks for a formula on vectors, whose whole temporaries would outweigh a narrow matrix."""
    return blocks(n_rows, _TEMPORARIES)


def in_blocks(formula: Callable[[slice], Floats], n_rows: int) -> Floats:
    """The vector whose `row_blocks` the ``formula`` gives."""
    vector = np.empty(n_rows)
    for rows in row_blocks(n_rows):
        vector[rows] = formula(rows)
    return vector


def compact(weight: Floats) -> Floats:
    """Many equal weights as a read-only view of one number."""
    is_worthwhile = len(weight) > _BLOCK_CELLS and weight.min() == weight.max()
    return np.broadcast_to(float(weight[0]), len(weight)) if is_worthwhile else weight


def copy_rows(X: Matrix, rows: Indices | None = None) -> Matrix:
    """A copy of the ``rows`` of ``X``, or of all of them, in doubles and stored by columns."""
    if sparse.issparse(X):
        return (X if rows is None else X[rows]).astype(np.float64)
    copy = np.empty((len(X) if rows is None else len(rows), X.shape[1]), order="F")
    cells = max(_BLOCK_CELLS, min(64, len(copy) // 8) * X.shape[1])
    for block in blocks(len(copy), X.shape[1], cells):
        copy[block] = X[block if rows is None else rows[block]]
    return copy


def column_ranges(matrix: Matrix) -> tuple[Floats, Floats]:
    """The least and the greatest value of each column."""
    low, high = matrix.min(axis=0), matrix.max(axis=0)
    return (low.toarray().ravel(), high.toarray().ravel()) if sparse.issparse(low) else (low, high)


def entry_columns(matrix: Matrix) -> Indices:
    """The column of each stored entry of a sparse matrix."""
    return np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))


def with_full_columns(matrix: Matrix, is_full: Mask) -> Matrix:
    """The same sparse matrix, with the zeros of some columns stored so that they can be changed."""
    n_rows, counts = matrix.shape[0], np.diff(matrix.indptr)
    if (counts[is_full] == n_rows).all():
        return matrix
    starts = np.concatenate([[0], np.where(is_full, n_rows, counts).cumsum()])
    columns = entry_columns(matrix)
    ranks = np.where(
        is_full[columns], matrix.indices, np.arange(matrix.nnz) - matrix.indptr[columns]
    )
    places = starts[columns] + ranks
    values, rows = np.zeros(starts[-1]), np.empty(starts[-1], matrix.indices.dtype)
    for start in starts[:-1][is_full]:
        rows[start : start + n_rows] = np.arange(n_rows)
    values[places], rows[places] = matrix.data, matrix.indices
    return sparse.csc_array((values, rows, starts), shape=matrix.shape)


def column_blocks(matrix: Matrix, weight: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
    """The values of a few columns at a time, one column to a line, and the weight of each value.

    The weights broadcast against the values. A sparse column gives its stored entries, then one
    zero that carries the weight of all the other rows, then copies of a value with no weight.
    """
    n_rows, n_columns = matrix.shape
    if not sparse.issparse(matrix):
        weight = np.ascontiguousarray(weight)  # BLAS cannot use a `compact` one.
        for block in blocks(n_columns, n_rows):
            yield np.arange(*block.indices(n_columns)), matrix.T[block], weight[None]
        return
    counts, total = np.diff(matrix.indptr), weight.sum()
    size_class = np.frexp(counts)[1]  # Columns of similar length need little padding.
    for size in np.unique(size_class):
        group = np.flatnonzero(size_class == size)
        ranks = np.arange(counts[group].max() + 1)
        for block in blocks(len(group), len(ranks)):
            columns = group[block]
            is_stored = ranks < counts[columns, None]
            places = (matrix.indptr[columns, None] + ranks)[is_stored]
            values, weights = np.zeros(is_stored.shape), np.zeros(is_stored.shape)
            values[is_stored], weights[is_stored] = (
                matrix.data[places],
                weight[matrix.indices[places]],
            )
            has_zeros = counts[columns] < n_rows
            values[~has_zeros] = np.where(is_stored, values, values[:, :1])[~has_zeros]
            weights[:, -1] = has_zeros * np.maximum(total - weights.sum(axis=1), 0)
            yield columns, values, weights


def linear_predictor(X: Matrix, coef: Floats) -> Floats:
    """``X @ coef`` for a vector or a matrix ``coef``. A sum that overflows stays finite."""
    used = np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            product = X @ coef
        else:  # In blocks, because a product with integers or singles converts all of them.
            columns = used if 8 * len(used) < len(coef) else slice(None)
            product, coef = np.empty((len(X), *coef.shape[1:])), coef[columns]
            for block in blocks(len(X), len(coef)):
                product[block] = X[block, columns] @ coef
        if np.isfinite(product.sum()):
            return product
    return np.nan_to_num(product, copy=False, posinf=1e307, neginf=-1e307)
