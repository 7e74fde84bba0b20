"""Values from a saved model, each checked before use."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError


def from_nonzero(saved: Any, width: int) -> Floats:
    matrix = np.zeros((len(saved), width))
    for row, nonzero in zip(matrix, saved, strict=True):
        for at, value in nonzero:
            row[place(at, width)] = array(value)
    return matrix


def array(saved: Any, *shape: int, positive: bool = False) -> Floats:
    # Left to choose the type, NumPy would give every cell the size of the longest text among them.
    cells = np.array(saved, dtype=object)
    is_numbers = cells.shape == shape and set(map(type, cells.flat)) <= {int, float}
    require(is_numbers, "a list of numbers")
    values = cells.astype(np.float64)
    require(np.isfinite(values).all() and (not positive or (values > 0).all()), "a number")
    return values


def number(saved: Any) -> float:
    return float(saved if saved in ("inf", "-inf") else array(saved))


def place(saved: Any, count: int) -> int:
    require(0 <= typed(saved, int) < count, f"the position {saved}")
    return saved


def choice(saved: Any, allowed: Any) -> str:
    require(typed(saved, str) in allowed, f"the name {saved[:40]!r}")
    return saved


def typed(saved: Any, kind: type) -> Any:
    require(type(saved) is kind, f"the value {repr(saved)[:40]}")
    return saved


def text_or_none(saved: Any) -> str | None:
    return None if saved is None else typed(saved, str)


def require(condition: Any, subject: str) -> None:
    if not condition:
        raise InputError(f"{subject} is not valid")
