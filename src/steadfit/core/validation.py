"""Checks on arguments and data, with messages that name what is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from steadfit.core.arrays import DOUBLE_PRECISION, Floats
from steadfit.core.errors import InputError, listed

Choice = TypeVar("Choice", bound=str | None)

# Weighted sums of squares must stay finite, and standardised values reach 1e60.
MOST_WEIGHT = 1e100


def as_number(value: Any) -> float:
    """A real number as a float. Anything else, True included, is NaN and fails every comparison."""
    if not isinstance(value, Real) or isinstance(value, bool):
        return np.nan
    try:
        return float(value)
    except OverflowError:
        return -np.inf if value < 0 else np.inf


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def check_contamination(contamination: object) -> float | None:
    """The share as a float, or None for "auto"."""
    return None if is_auto(contamination) else _check_share(contamination, " or 'auto'")


def check_stated_contamination(contamination: object) -> float:
    """The share, where a result rests on it and "auto" would mean nothing."""
    return _check_share(contamination, "")


def _check_share(contamination: object, other: str) -> float:
    if 0 <= (share := as_number(contamination)) < 0.5:
        return share
    raise InputError(
        f"contamination must be a share of the rows in [0, 0.5){other}, got {contamination!r}."
    )


def check_choice(name: str, value: object, choices: tuple[Choice, ...]) -> Choice:
    for choice in choices:
        if isinstance(value, str | None) and value == choice:
            return choice
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> int:
    if is_whole(value) and value >= least:
        return int(value)
    raise InputError(f"{name} must be a whole number, {least} or more, got {value!r}.")


def check_degree(degree: object) -> int:
    return check_count("degree", degree)


def check_order(name: str, order: Any, orders: tuple[int, ...]) -> int:
    if is_whole(order) and order in orders:
        return int(order)
    choices = f"{listed(orders[:-1])} and {orders[-1]}"
    raise InputError(f"{name} must be even, and one of {choices}; got {order!r}.")


def check_tolerance(tol: object) -> float:
    """Every ``tol`` is relative, so one of 1 or more would accept anything."""
    if 0 < (share := as_number(tol)) < 1:
        return share
    raise InputError(f"tol must be a number between 0 and 1, got {tol!r}.")


def check_verbose(verbose: object) -> bool:
    """A whole number will do, as in scikit-learn."""
    return bool(verbose) if is_whole(verbose) else check_flag("verbose", verbose)


def check_flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False, got {value!r}.")


def check_clip(clip: Any) -> tuple[float, float]:
    """The interval to which predictions are truncated."""
    if clip is None:
        return -np.inf, np.inf
    low, high = map(as_number, clip) if _is_pair(clip) else (-as_number(clip), as_number(clip))
    if low < high:
        return low, high
    raise InputError(
        f"clip must be a positive number or a pair (low, high) with low < high, got {clip!r}."
    )


def check_seed(random_state: Any) -> int:
    """One integer from which all of a fit's random draws follow."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return _seed_from(int(random_state))
    source = np.random if random_state is None else random_state
    if source is np.random or isinstance(source, np.random.RandomState):
        return int(source.randint(2**31 - 1))
    raise InputError(
        "random_state is not usable: it must be a whole number from 0 to 2**32 - 1, a Generator, "
        f"a RandomState or None; got {random_state!r}."
    )


@lru_cache
def _seed_from(number: int) -> int:
    return int(np.random.RandomState(number).randint(2**31 - 1))


def _sklearn() -> Any:
    """The command line's default fit needs none of it, and it takes a second to import."""
    import sklearn.utils.multiclass
    import sklearn.utils.validation

    return sklearn.utils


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


def is_dask(data: Any) -> bool:
    """Dask's own test for its collections, without the cost of importing it."""
    return hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")


def refuse_dask(name: str, data: Any) -> None:
    if is_dask(data):
        raise InputError(
            f"{name} is a Dask collection, and would have to be gathered into memory. If it fits "
            "there, call its compute(). Only RobustRegressor, RobustGLM and certify take Dask "
            "input, and then X must be Dask's too."
        )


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
            X[name] = _numeric_column(X[name], f"X's column {name!r}")
    if reset and _is_plain(X, 2):
        matrix, estimator.n_features_in_ = X, X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        matrix = _as_matrix(estimator, X, reset)
    if (cell := _first_not_finite(matrix)) is not None:
        raise _bad_cell(X, matrix[cell], *cell)
    return matrix


def _as_matrix(estimator: Any, X: Any, reset: bool) -> NDArray[Any]:
    with as_input_error():
        matrix = _sklearn().validation.validate_data(
            estimator,
            X,
            reset=reset,
            skip_check_array=_is_plain(X, 2),
            dtype="numeric",
            ensure_all_finite=False,
        )
        if matrix.dtype.kind in "biuf":
            return matrix
        return _sklearn().check_array(
            matrix, dtype=np.float64, ensure_all_finite=False, input_name="X"
        )


def check_dense_or_sparse_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """As ``check_features``, but sparse input becomes a ``csc_array`` without duplicate entries."""
    refuse_dask("X", X)
    if not _is_sparse(X):
        return check_features(estimator, X, reset=reset)
    with as_input_error():
        checked = _sklearn().validation.validate_data(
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
    if _first_not_finite(matrix.data) is not None:
        cells = matrix.tocsr().tocoo()  # By rows, so that it names the cell that a dense X would.
        first = np.isfinite(cells.data).argmin()
        raise _bad_cell(X, cells.data[first], cells.row[first], cells.col[first])
    return matrix


@contextmanager
def as_input_error(lead: str = "") -> Iterator[None]:
    """What scikit-learn's checks refuse is the user's mistake too."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{lead}{error}") from None


def check_two_classes(y: ArrayLike | None, weight: Floats) -> tuple[NDArray[Any], Floats]:
    """The two labels in order, and 1.0 for each row that has the second."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    refuse_dask("y", y)
    with as_input_error():
        labels = _sklearn().column_or_1d(y, warn=True)
    if labels.dtype.kind == "f":
        _check_length("y", labels, len(weight))
    elif (is_missing := pd.isna(labels)).any():
        raise InputError(f"y contains a missing label, first at row {is_missing.argmax()}.")
    try:
        with as_input_error():
            _sklearn().multiclass.check_classification_targets(labels)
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
    is_second = _check_length("y", codes.astype(np.float64), len(weight))
    if np.ptp(is_second[weight > 0]) == 0:
        raise InputError("Only one class has a positive sample_weight; two are needed.")
    return classes, is_second


def check_flip_probability(value: Any) -> tuple[float, float]:
    """The probability that a row of the first class is recorded as the second, and the reverse."""
    flips = [as_number(flip) for flip in (value if _is_pair(value) else [value, value])]
    if not all(flip >= 0 for flip in flips):
        raise InputError(
            f"flip_probability must be a probability, or a pair of them; got {value!r}."
        )
    if sum(flips) >= 1:
        raise InputError(
            f"flip_probability={value!r} leaves no information in the labels: the two classes' "
            "probabilities must sum to less than 1, so a single one must be below 0.5."
        )
    return flips[0], flips[1]


def check_response(y: ArrayLike | None, n_rows: int) -> Floats:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if _is_plain(y, 1):
        return _check_length("y", np.ascontiguousarray(y), n_rows)
    with as_input_error():
        return _check_length("y", _sklearn().column_or_1d(_as_floats("y", y), warn=True), n_rows)


def check_predictions(predicted: ArrayLike) -> Floats:
    fitted = np.asarray(predicted, dtype=np.float64)
    if fitted.size != len(fitted):
        raise InputError(f"There must be one prediction for each row, got shape {fitted.shape}.")
    return fitted.ravel()


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    weight = check_row_weights(sample_weight, n_rows)
    with np.errstate(over="ignore"):
        check_total_weight(weight.sum())
    return weight


def check_total_weight(total: float) -> None:
    if not total:
        raise InputError("sample_weight is zero for every row; at least one must be positive.")
    if not total <= MOST_WEIGHT:
        raise InputError(
            f"sample_weight sums to over {MOST_WEIGHT:g}, which is the limit. Divide it by its "
            "largest value."
        )


def check_vector(name: str, values: Any, n_rows: int) -> Floats:
    """A finite number for each row, or one for them all."""
    vector = _as_floats(name, values if np.ndim(values) else np.full(n_rows, values))
    if vector.ndim > 1:
        raise InputError(f"{name} must be one-dimensional, got shape {vector.shape}.")
    return _check_length(name, vector, n_rows)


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


def _is_plain(data: Any, ndim: int) -> bool:
    """Whether scikit-learn's checks, a twentieth of a small fit, would change nothing."""
    return type(data) is np.ndarray and data.dtype == float and data.ndim == ndim and data.size > 0


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def _is_sparse(X: Any) -> bool:
    from scipy import sparse

    if _is_frame(X):
        return X.shape[1] > 0 and all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes)
    return bool(sparse.issparse(X))


def _is_pair(value: Any) -> bool:
    return (isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1) and len(value) == 2


def _bad_cell(X: Any, value: Any, *cell: int) -> InputError:
    row, column = cell
    name = f" ({list(X.columns)[column]!r})" if hasattr(X, "columns") else ""
    return InputError(
        f"X contains {_describe(value)} in column {column}{name}, first at row {row}. "
        "Drop or fill those rows."
    )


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
    with as_input_error(f"{name} must be a vector of real numbers: "):
        return _sklearn().check_array(
            values,
            dtype=np.float64,
            ensure_2d=False,
            ensure_all_finite=False,
            ensure_min_samples=0,
            input_name=name,
        )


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
