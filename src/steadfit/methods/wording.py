"""The remarks and warnings that several methods make."""

from collections.abc import Sequence

import numpy as np

from steadfit.core import notices
from steadfit.core.arrays import Floats
from steadfit.core.errors import SteadfitWarning
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.inference.sandwich import Inference

OWN_SCALES = f"more than {OUTLIER_CUTOFF} of their own scales from the fit"


def kind_remarks(kind: str, usual: str = "least squares") -> list[str]:
    if kind == "trimmed":
        return [f"This is {usual} without the worst rows that contamination lets it drop."]
    return [f"This is {usual}: no row could be set aside."] * (kind == usual)


def inference_remarks(inference: Inference | None) -> list[str]:
    return ["There are too few rows for standard errors."] if inference is None else []


def support_remark(coef: Floats) -> str:
    return f"Support: {np.count_nonzero(coef):,} of {len(coef):,} coefficients are not 0."


def warn(*warnings: str | Warning) -> None:
    for one in warnings:
        notices.warn(SteadfitWarning(one) if isinstance(one, str) else one, stacklevel=2)


def log_odds_remark(classes: Sequence[str] | None) -> str:
    first, second = map(repr, classes) if classes else ("failure", "success")
    return (
        f"The coefficients are for the log-odds of {second} against {first}, and a fitted value is "
        f"the probability of {second}."
    )
