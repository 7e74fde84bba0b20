"""One record for each method. The command line, `fit` and the report know methods only by it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from steadfit.design.matrix import Design
from steadfit.methods import robust, shrinkage, sos
from steadfit.methods.fitted import Outcome


@dataclass(frozen=True)
class Method:
    """``fit`` takes the ``options`` from the command line, and more from Python.

    ``assumes`` are those that mean the same to a certificate. ``cost`` is the time for a cell,
    over the default method's, and ``account`` tells the reader of a report what was done.
    """

    fit: Callable[[Design, Mapping[str, Any]], Outcome]
    options: tuple[str, ...]
    assumes: tuple[str, ...]
    cost: int
    account: str
    reads_parts: bool = False


METHODS = {
    "robust": Method(
        robust.fit,
        options=("contamination", "caution", "cells", "degree"),
        assumes=("contamination",),
        cost=1,
        account="This fit follows the bulk of the rows, and gives little or no weight to those "
        "that contradict it. Least squares, the usual method, lets every row pull.",
        reads_parts=True,
    ),
    "sos": Method(
        sos.fit,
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
    "shrinkage": Method(
        shrinkage.fit,
        options=("family", "loss", "alpha", "l1_ratio", "flip_probability", "likelihood"),
        assumes=(),
        cost=100,
        account="This fit pulls extreme values towards the middle before it uses them, so that "
        "rare, very large values cannot decide it. This method has no standard errors.",
    ),
}
DEFAULT_METHOD = next(iter(METHODS))
