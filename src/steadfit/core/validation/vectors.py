"""Checks on what has one value for each row: responses, labels and weights."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, listed
from steadfit.core.validation.containers import (
    as_input_error,
    first_not_finite,
    is_plain,
    not_finite_name,
    numeric_column,
    refuse_dask,
    sklearn_utils,
)

# Weighted sums of squares must stay finite, and standardised values reach 1e60.
MOST_WEIGHT = 1e100


def check_two_classes(y: ArrayLike | None, weight: Floats) -> tuple[NDArray[Any], Floats]:
    """The two labels in order, and 1.0 for each row that has the second."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    refuse_dask("y", y)
    with as_input_error():
        labels = sklearn_utils().column_or_1d(y, warn=True)
    if labels.dtype.kind == "f":
        _check_length("y", labels, len(weight))
    elif (is_missing := pd.isna(labels)).any():
        raise InputError(f"y contains a missing label, first at row {is_missing.argmax()}.")
    try:
        with as_input_error():
            sklearn_utils().multiclass.check_classification_targets(labels)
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


def check_response(y: ArrayLike | None, n_rows: int) -> Floats:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if is_plain(y, 1):
        return _check_length("y", np.ascontiguousarray(y), n_rows)
    with as_input_error():
        return _check_length(
            "y", sklearn_utils().column_or_1d(_as_floats("y", y), warn=True), n_rows
        )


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


def _as_floats(name: str, values: ArrayLike) -> Floats:
    refuse_dask(name, values)
    kind = getattr(getattr(values, "dtype", None), "kind", "f")
    if hasattr(values, "iloc") and kind in "mMO":
        return numeric_column(values, name)
    if kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert them to numbers.")
    with as_input_error(f"{name} must be a vector of real numbers: "):
        return sklearn_utils().check_array(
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
    if (cell := first_not_finite(vector)) is not None:
        raise InputError(
            f"{name} contains {not_finite_name(vector[cell])}, first at row {cell[0]}."
        )
    return vector
