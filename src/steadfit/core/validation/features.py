"""Checks on ``X``."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadfit.core.arrays import DOUBLE_PRECISION, Floats
from steadfit.core.errors import InputError
from steadfit.core.validation.containers import (
    as_input_error,
    first_not_finite,
    is_plain,
    not_finite_name,
    numeric_column,
    refuse_dask,
    sklearn_utils,
)


def feature_names(estimator: Any) -> list[str]:
    """The data frame's column names, or x0, x1, ... for an array."""
    default = (f"x{column}" for column in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", default))


def precision(X: Any, matrix: NDArray[Any]) -> Floats:
    """Each column's relative rounding error."""
    if _is_frame(X):
        is_single = np.array([str(dtype).lower() == "float32" for dtype in X.dtypes])
    else:
        is_single = np.full(matrix.shape[1], matrix.dtype == np.float32)
    return np.where(is_single, 1.2e-7, DOUBLE_PRECISION)


def check_features(estimator: Any, X: Any, *, reset: bool) -> NDArray[Any]:
    """``X`` as a finite matrix of its own numeric type: a large array is not copied."""
    refuse_dask("X", X)
    if _is_sparse(X):
        raise InputError(
            "X is sparse, and only the shrinkage estimators take sparse input. Make it dense."
        )
    if _is_frame(X):
        if X.columns.has_duplicates:
            raise InputError(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}.")
        not_plain = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biufc"]
        X = X.copy(deep=False) if not_plain else X
        for name in not_plain:
            X[name] = numeric_column(X[name], f"X's column {name!r}")
    if reset and is_plain(X, 2):
        matrix, estimator.n_features_in_ = X, X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        matrix = _as_matrix(estimator, X, reset)
    if (cell := first_not_finite(matrix)) is not None:
        raise _bad_cell(X, matrix[cell], *cell)
    return matrix


def _as_matrix(estimator: Any, X: Any, reset: bool) -> NDArray[Any]:
    with as_input_error():
        matrix = sklearn_utils().validation.validate_data(
            estimator,
            X,
            reset=reset,
            skip_check_array=is_plain(X, 2),
            dtype="numeric",
            ensure_all_finite=False,
        )
        if matrix.dtype.kind in "biuf":
            return matrix
        return sklearn_utils().check_array(
            matrix, dtype=np.float64, ensure_all_finite=False, input_name="X"
        )


def check_dense_or_sparse_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """As ``check_features``, but sparse input becomes a ``csc_array`` without duplicate entries."""
    refuse_dask("X", X)
    if not _is_sparse(X):
        return check_features(estimator, X, reset=reset)
    with as_input_error():
        checked = sklearn_utils().validation.validate_data(
            estimator,
            X,
            reset=reset,
            accept_sparse="csc",
            dtype=np.float64,
            ensure_all_finite=False,
        )
    from scipy import sparse

    matrix = sparse.csc_array(checked)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if first_not_finite(matrix.data) is not None:
        cells = matrix.tocsr().tocoo()  # By rows, so that it names the cell that a dense X would.
        first = np.isfinite(cells.data).argmin()
        raise _bad_cell(X, cells.data[first], cells.row[first], cells.col[first])
    return matrix


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def _is_sparse(X: Any) -> bool:
    from scipy import sparse

    if _is_frame(X):
        return X.shape[1] > 0 and all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes)
    return bool(sparse.issparse(X))


def _bad_cell(X: Any, value: Any, *cell: int) -> InputError:
    row, column = cell
    name = f" ({list(X.columns)[column]!r})" if hasattr(X, "columns") else ""
    return InputError(
        f"X contains {not_finite_name(value)} in column {column}{name}, first at row {row}. "
        "Drop or fill those rows."
    )
