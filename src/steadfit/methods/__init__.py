"""One record for each method. The command line, `fit` and the report know methods only by it."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from steadfit.core.errors import InputError, listed

if TYPE_CHECKING:
    from steadfit.design.matrix import Design
    from steadfit.methods.fitted import Fit


@dataclass(frozen=True)
class Method:
    """The module of this ``name`` has its function, which takes the ``options`` from the command
    line, and more from Python.

    ``assumes`` are those that mean the same to a certificate. ``cost`` is the time for a cell,
    over the default method's, and ``account`` tells the reader of a report what was done.
    """

    name: str
    options: tuple[str, ...]
    assumes: tuple[str, ...]
    cost: int
    account: str
    reads_parts: bool = False
    absorbs: bool = False
    has_errors: bool = False
    is_sparse: bool = False

    def fit(self, design: "Design", options: Mapping[str, Any]) -> "Fit":
        """The module is loaded now, so that a run waits for no other method's imports."""
        return import_module(f"{__name__}.{self.name}").fit(design, options)


_RECORDS = (
    Method(
        "robust",
        options=(
            *("contamination", "caution", "cells", "degree", "family"),
            *("weight_type", "cluster", "hac"),
        ),
        assumes=("contamination",),
        cost=1,
        account="This fit follows the bulk of the rows, and gives little or no weight to those "
        "that contradict it. The usual method lets every row pull.",
        reads_parts=True,
        absorbs=True,
        has_errors=True,
    ),
    Method(
        "sos",
        options=(
            "contamination",
            "degree",
            "order",
            "loss",
            "norm_bound",
            "time_limit",
            "kurtosis",
        ),
        assumes=("contamination", "kurtosis", "loss"),
        cost=10_000,
        account="This fit sets aside a stated share of the rows, and comes with a proof of how "
        "close it is to the best such fit. This method has no standard errors.",
    ),
    Method(
        "lasso",
        options=("l1_ratio",),
        assumes=(),
        cost=300,
        account="This fit chooses the few columns that help to predict, and gives little or no "
        "weight to rows that contradict the others. This method has no standard errors.",
        is_sparse=True,
    ),
    Method(
        "shrinkage",
        options=(
            *("family", "loss", "alpha", "l1_ratio", "standardize"),
            *("flip_probability", "likelihood"),
        ),
        assumes=(),
        cost=100,
        account="This fit pulls extreme values towards the middle before it uses them, so that "
        "rare, very large values cannot decide it. This method has no standard errors.",
        is_sparse=True,
    ),
)
METHODS = {method.name: method for method in _RECORDS}
DEFAULT_METHOD = _RECORDS[0].name
SPARSE_METHOD = next(method.name for method in _RECORDS if method.is_sparse)


def having(option: str) -> list[str]:
    """The names of the methods that take this option from the command line."""
    return [method.name for method in _RECORDS if option in method.options]


def named(method: object) -> Method:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method must be one of {listed(list(METHODS))}; got {method!r}.")
    return METHODS[method]
