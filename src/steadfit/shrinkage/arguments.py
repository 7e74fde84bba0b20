"""Checks on the shrinkage estimators' arguments, with messages that name what is wrong."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadfit.core import validation
from steadfit.core.errors import InputError
from steadfit.shrinkage.fitting import Options
from steadfit.shrinkage.tuning.settings import Request, Values

MOST_CANDIDATES, MOST_JOBS = 10_000, 1_024


def check_thresholds(name: str, value: object, *, several: bool = False) -> Values:
    if validation.is_auto(value):
        return None
    items = _as_list(name, value, several)
    values = tuple(np.inf if item is None else validation.as_number(item) for item in items)
    if values and all(item > 0 for item in values):
        return values
    kinds = "a positive number, a list of them" if several else "a positive number"
    raise InputError(f"{name} must be 'auto', {kinds}, or None to turn it off; got {value!r}.")


def check_alphas(name: str, value: object, *, several: bool) -> tuple[float, ...]:
    values = tuple(map(validation.as_number, _as_list(name, value, several)))
    if values and all(0 <= item < np.inf for item in values):
        return values
    rest = ", or a list of them" if several else ". The CV estimators can choose it"
    raise InputError(f"{name} must be a finite number, 0 or more{rest}; got {value!r}.")


def check_l1_ratio(value: object) -> float:
    if 0 <= (l1_ratio := validation.as_number(value)) <= 1:
        return l1_ratio
    raise InputError(f"l1_ratio must be a number from 0 to 1, got {value!r}.")


def check_options(estimator: Any) -> Options:
    return Options(
        check_l1_ratio(estimator.l1_ratio),
        validation.check_flag("fit_intercept", estimator.fit_intercept),
        validation.check_flag("refit_support", estimator.refit_support),
        validation.check_tolerance(estimator.tol),
        validation.check_count("max_iter", estimator.max_iter),
        validation.check_flag("standardize", estimator.standardize),
    )


def check_request(estimator: Any, options: Options, *, several: bool) -> Request:
    """The estimator's tuning arguments. If ``several``, each may be a list of candidates."""
    is_searched = several and validation.is_auto(estimator.alpha)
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
    if validation.is_auto(value):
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


def check_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if validation.is_whole(n_jobs) and 0 < abs(n_jobs) <= MOST_JOBS:
        return int(n_jobs)
    raise InputError(
        f"n_jobs must be a number of workers up to {MOST_JOBS:,}, -1 for one on each core, or "
        f"None; got {n_jobs!r}."
    )


def _as_list(name: str, value: Any, several: bool) -> list[Any]:
    is_sequence = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
    values = list(islice(value, MOST_CANDIDATES + 1)) if several and is_sequence else [value]
    if len(values) > MOST_CANDIDATES:
        raise InputError(f"{name} has too many values: the limit is {MOST_CANDIDATES:,}.")
    return values
