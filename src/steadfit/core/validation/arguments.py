"""Checks on an estimator's arguments."""

from functools import lru_cache
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from steadfit.core.errors import InputError, listed

Choice = TypeVar("Choice", bound=str | None)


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


def _is_pair(value: Any) -> bool:
    return (isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1) and len(value) == 2
