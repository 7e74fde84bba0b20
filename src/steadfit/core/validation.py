"""Checks on arguments and data, with messages that name what is wrong."""

from contextlib import suppress
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, listed

Choice = TypeVar("Choice", bound=str | None)


def check_contamination(contamination: object) -> float | None:
    """The share as a float, or None for "auto"."""
    if isinstance(contamination, str) and contamination == "auto":
        return None
    if isinstance(contamination, Real) and 0 <= float(contamination) < 0.5:
        return float(contamination)
    raise InputError(
        f"contamination must be 'auto' or a share of the rows in [0, 0.5), got {contamination!r}."
    )


def check_stated_contamination(contamination: object) -> float:
    """The share, where a result rests on it and "auto" would mean nothing."""
    if isinstance(contamination, Real) and 0 <= float(contamination) < 0.5:
        return float(contamination)
    raise InputError(
        f"contamination must be a share of the rows in [0, 0.5), got {contamination!r}."
    )


def check_choice(name: str, value: object, choices: tuple[Choice, ...]) -> Choice:
    for choice in choices:
        if isinstance(value, str | None) and value == choice:
            return choice
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_degree(degree: object) -> int:
    if isinstance(degree, Integral) and not isinstance(degree, bool) and int(degree) >= 1:
        return int(degree)
    raise InputError(f"degree must be a whole number, 1 or more, got {degree!r}.")


def check_flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False, got {value!r}.")


def check_clip(clip: Any) -> tuple[float, float]:
    """The interval to which predictions are truncated."""
    if clip is None:
        return -np.inf, np.inf
    bounds = (-float(clip), float(clip)) if isinstance(clip, Real) else clip
    is_pair = isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2
    if is_pair and all(isinstance(bound, Real) for bound in bounds) and bounds[0] < bounds[1]:
        return float(bounds[0]), float(bounds[1])
    raise InputError(
        f"clip must be a positive number or a pair (low, high) with low < high, got {clip!r}."
    )


def check_seed(random_state: Any) -> int:
    """One integer from which all of a fit's random draws follow."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(f"random_state is not usable: {error}") from None


def feature_names(estimator: Any) -> list[str]:
    """The data frame's column names, or x0, x1, ... for an array."""
    default = (f"x{column}" for column in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", default))


def precision(X: Any, matrix: NDArray[Any]) -> Floats:
    """Each column's relative rounding error. For doubles, it allows for 15 digits in a file."""
    dtypes = X.dtypes if _is_frame(X) else [matrix.dtype] * matrix.shape[1]
    return np.array([1.2e-7 if str(dtype).lower() == "float32" else 1e-14 for dtype in dtypes])


def is_dask(data: Any) -> bool:
    """Dask's own test for its collections, without the cost of importing it."""
    return hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")


def refuse_dask(name: str, data: Any) -> None:
    if is_dask(data):
        raise InputError(
            f"{name} is a Dask collection, and would have to be gathered into memory. If it fits "
            "there, call its compute(). Only RobustRegressor and certify take Dask input, and "
            "then X must be Dask's too."
        )


def check_features(estimator: Any, X: Any, *, reset: bool) -> NDArray[Any]:
    """``X`` as a finite matrix of its own numeric type: a large array is not copied."""
    refuse_dask("X", X)
    if _is_frame(X):
        if X.columns.has_duplicates:
            raise InputError(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}.")
        not_plain = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biufc"]
        X = X.copy(deep=False) if not_plain else X
        for name in not_plain:
            X[name] = _numeric_column(X[name], f"X's column {name!r}")
    matrix = validate_data(estimator, X, reset=reset, dtype="numeric", ensure_all_finite=False)
    if matrix.dtype.kind not in "biuf":
        matrix = check_array(matrix, dtype=np.float64, ensure_all_finite=False, input_name="X")
    if (cell := _first_not_finite(matrix)) is not None:
        row, column = cell
        name = f" ({list(X.columns)[column]!r})" if hasattr(X, "columns") else ""
        raise InputError(
            f"X contains {_describe(matrix[cell])} in column {column}{name}, first at row {row}. "
            "Drop or fill those rows."
        )
    return matrix


def check_dense_or_sparse_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """As ``check_features``, but sparse input becomes a ``csc_array`` without duplicate entries."""
    refuse_dask("X", X)
    if not (sparse.issparse(X) or (_is_frame(X) and X.shape[1] and hasattr(X, "sparse"))):
        return check_features(estimator, X, reset=reset)
    checked = validate_data(estimator, X, reset=reset, accept_sparse="csc", dtype=np.float64)
    matrix = sparse.csc_array(checked)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def check_two_classes(y: ArrayLike | None, n_rows: int) -> tuple[NDArray[Any], Floats]:
    """The two labels in order, and 1.0 for each row that has the second."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    refuse_dask("y", y)
    labels = column_or_1d(y, warn=True)
    if labels.dtype.kind == "f":
        _check_length("y", labels, n_rows)
    elif (is_missing := pd.isna(labels)).any():
        raise InputError(f"y contains a missing label, first at row {is_missing.argmax()}.")
    try:
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("y mixes labels of different types, such as text and numbers.") from None
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes):,} classes: "
            f"{listed(classes.tolist())}. For more, use sklearn.multiclass.OneVsRestClassifier."
        )
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
    return classes, _check_length("y", codes.astype(np.float64), n_rows)


def check_flip_probability(value: Any) -> tuple[float, float]:
    """The probability that a row of the first class is recorded as the second, and the reverse."""
    is_pair = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    flips = list(value) if is_pair else [value, value]
    if len(flips) != 2 or not all(isinstance(flip, Real) and float(flip) >= 0 for flip in flips):
        raise InputError(
            f"flip_probability must be a probability, or a pair of them; got {value!r}."
        )
    if sum(flips) >= 1:
        raise InputError(
            f"flip_probability={value!r} leaves no information in the labels: the two classes' "
            "probabilities must sum to less than 1, so a single one must be below 0.5."
        )
    return float(flips[0]), float(flips[1])


def check_response(y: ArrayLike | None, n_rows: int) -> Floats:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    return _check_length("y", column_or_1d(_as_floats("y", y), warn=True), n_rows)


def check_predictions(predicted: ArrayLike) -> Floats:
    fitted = np.asarray(predicted, dtype=np.float64)
    if fitted.size != len(fitted):
        raise InputError(f"There must be one prediction for each row, got shape {fitted.shape}.")
    return fitted.ravel()


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    weight = check_row_weights(sample_weight, n_rows)
    check_total_weight(weight.max())
    return weight


def check_total_weight(total: float) -> None:
    if not total:
        raise InputError("sample_weight is zero for every row; at least one must be positive.")


def check_row_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """The weights of some of the rows, which may all be 0."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = _as_floats("sample_weight", sample_weight)
    if weight.ndim > 1:
        raise InputError(f"sample_weight must be one-dimensional, got shape {weight.shape}.")
    weight = _check_length(
        "sample_weight", weight if weight.ndim else weight.repeat(n_rows), n_rows
    )
    if weight.min() < 0:
        raise InputError(f"sample_weight is negative at row {weight.argmin()}; it counts repeats.")
    return weight


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def _numeric_column(column: Any, name: str) -> Floats:
    """A pandas series as floats, with NaN for each kind of missing value."""
    if column.dtype.kind not in "mM":
        with suppress(TypeError, ValueError):
            return column.astype(object).where(column.notna(), np.nan).to_numpy(np.float64)
    raise InputError(
        f"{name} holds {column.dtype} values, not numbers. Convert it, or encode categories "
        "with pandas.get_dummies."
    )


def _as_floats(name: str, values: ArrayLike) -> Floats:
    refuse_dask(name, values)
    kind = getattr(getattr(values, "dtype", None), "kind", "f")
    if hasattr(values, "iloc") and kind in "mMO":
        return _numeric_column(values, name)
    if kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert them to numbers.")
    try:
        return check_array(
            values,
            dtype=np.float64,
            ensure_2d=False,
            ensure_all_finite=False,
            ensure_min_samples=0,
            input_name=name,
        )
    except ValueError as error:
        raise InputError(f"{name} must be a vector of real numbers: {error}") from None


def _check_length(name: str, vector: Floats, n_rows: int) -> Floats:
    if len(vector) != n_rows:
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: X has {n_rows:,} rows "
            f"and {name} has {len(vector):,}."
        )
    if (cell := _first_not_finite(vector)) is not None:
        raise InputError(f"{name} contains {_describe(vector[cell])}, first at row {cell[0]}.")
    return vector


def _first_not_finite(values: NDArray[Any]) -> tuple[int, ...] | None:
    with np.errstate(over="ignore", invalid="ignore"):
        if values.dtype.kind != "f" or np.isfinite(values.sum()):  # Needs no temporary array.
            return None
    finite = np.isfinite(values)
    return (
        None if finite.all() else tuple(map(int, np.unravel_index(finite.argmin(), values.shape)))
    )


def _describe(value: Any) -> str:
    return "NaN" if np.isnan(value) else "infinity"
