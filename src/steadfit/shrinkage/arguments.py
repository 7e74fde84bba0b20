"""Checks on the shrinkage estimators' arguments, with messages that name what is wrong."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadfit.core import validation
from steadfit.core.errors import InputError
from steadfit.shrinkage.fitting import Options
from steadfit.shrinkage.tuning import Request, Values


def check_thresholds(name: str, value: object, *, several: bool = False) -> Values:
    if _is_auto(value):
        return None
    values = [np.inf if item is None else item for item in _as_list(value, several)]
    if values and all(_is_number(item) and item > 0 for item in values):
        return tuple(map(float, values))
    kinds = "a positive number, a list of them" if several else "a positive number"
    raise InputError(f"{name} must be 'auto', {kinds}, or None to turn it off; got {value!r}.")


def check_alphas(name: str, value: object, *, several: bool) -> tuple[float, ...]:
    values = _as_list(value, several)
    if values and all(_is_number(item) and 0 <= item < np.inf for item in values):
        return tuple(map(float, values))
    rest = ", or a list of them" if several else ". The CV estimators can choose it"
    raise InputError(f"{name} must be a finite number, 0 or more{rest}; got {value!r}.")


def check_options(estimator: Any) -> Options:
    l1_ratio, tol, max_iter = estimator.l1_ratio, estimator.tol, estimator.max_iter
    if not (_is_number(l1_ratio) and 0 <= l1_ratio <= 1):
        raise InputError(f"l1_ratio must be a number from 0 to 1, got {l1_ratio!r}.")
    if not (_is_number(tol) and 0 < tol < np.inf):
        raise InputError(f"tol must be a positive number, got {tol!r}.")
    if not (_is_number(max_iter) and isinstance(max_iter, Integral) and int(max_iter) >= 1):
        raise InputError(f"max_iter must be a whole number, 1 or more, got {max_iter!r}.")
    return Options(
        float(l1_ratio),
        validation.check_flag("fit_intercept", estimator.fit_intercept),
        validation.check_flag("refit_support", estimator.refit_support),
        float(tol),
        int(max_iter),
    )


def check_request(estimator: Any, options: Options, *, several: bool) -> Request:
    """The estimator's tuning arguments. If ``several``, each may be a list of candidates."""
    is_searched = several and _is_auto(estimator.alpha)
    alphas = None if is_searched else check_alphas("alpha", estimator.alpha, several=several)
    norm = validation.check_choice("norm", estimator.norm, ("auto", "l4", "elementwise", None))
    features = check_thresholds("feature_threshold", estimator.feature_threshold, several=several)
    response = getattr(estimator, "response_threshold", None)
    return Request(
        alphas,
        options.l1_ratio,
        "l4" if norm == "l4" else "elementwise" if norm == "elementwise" else "auto",
        (np.inf,) if norm is None else features,
        check_thresholds("response_threshold", response, several=several),
    )


def check_flips(value: object, classes: NDArray[Any]) -> tuple[float, float] | None:
    """The probability that a row of each class is recorded as the other, or None for "auto"."""
    if _is_auto(value):
        return None
    if isinstance(value, pd.Series):  # By its labels: value_counts orders them by frequency.
        value = value.to_dict()
    if isinstance(value, Mapping):
        if set(value) != set(classes.tolist()):
            raise InputError(
                f"flip_probability's keys are {list(value)}, but y has {classes.tolist()}."
            )
        value = [value[label] for label in classes.tolist()]
    return validation.check_flip_probability(value)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _as_list(value: Any, several: bool) -> list[Any]:
    is_sequence = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
    return list(value) if several and is_sequence else [value]
