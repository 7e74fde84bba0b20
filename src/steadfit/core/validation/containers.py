"""What the checks need to know of arrays, frames, Dask and scikit-learn."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError


def sklearn_utils() -> Any:
    """The command line's default fit needs none of it, and it takes a second to import."""
    import sklearn.utils.multiclass
    import sklearn.utils.validation

    return sklearn.utils


@contextmanager
def as_input_error(lead: str = "") -> Iterator[None]:
    """What scikit-learn's checks refuse is the user's mistake too."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{lead}{error}") from None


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


def is_plain(data: Any, ndim: int) -> bool:
    """Whether scikit-learn's checks, a twentieth of a small fit, would change nothing."""
    return type(data) is np.ndarray and data.dtype == float and data.ndim == ndim and data.size > 0


def numeric_column(column: Any, name: str) -> Floats:
    """A pandas series as floats, with NaN for each kind of missing value."""
    if column.dtype.kind not in "mM":
        with suppress(TypeError, ValueError):
            return column.astype(object).where(column.notna(), np.nan).to_numpy(np.float64)
    raise InputError(
        f"{name} holds {column.dtype} values, not numbers. Convert it, or encode categories "
        "with pandas.get_dummies."
    )


def first_not_finite(values: NDArray[Any]) -> tuple[int, ...] | None:
    with np.errstate(over="ignore", invalid="ignore"):
        if values.dtype.kind != "f" or np.isfinite(values.sum()):  # Needs no temporary array.
            return None
    finite = np.isfinite(values)
    return (
        None if finite.all() else tuple(map(int, np.unravel_index(finite.argmin(), values.shape)))
    )


def not_finite_name(value: Any) -> str:
    return "NaN" if np.isnan(value) else "infinity"
