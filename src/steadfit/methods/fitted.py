"""What every method hands to the rest of an analysis, and the steps that methods share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.errors import InputError, listed
from steadfit.core.polynomial import monomial_names
from steadfit.core.progress import Progress
from steadfit.design.matrix import Design
from steadfit.inference.sandwich import Inference
from steadfit.methods.predictor import Curve
from steadfit.robust.fit import RobustFit


@dataclass(frozen=True)
class Outcome:
    """A fitted ``estimator``, and its verdict on each row.

    ``details`` are the method's own figures, as JSON values, and ``remarks`` say them in words.
    ``response`` is given only if it is not the design's, and ``std_residual`` if it is not the
    residual over ``scale``. ``fit`` is the default estimator's, which can judge any row.
    """

    estimator: Any
    title: str
    curve: Curve
    scale: float | None
    weight: Floats
    is_outlier: Mask
    flag_rule: str
    details: dict[str, Any]
    remarks: list[str]
    response: Floats | None = None
    std_residual: Floats | None = None
    extra_columns: dict[str, Any] = field(default_factory=dict)
    inference: Inference | None = None
    fit: RobustFit | None = None


def checked_options(
    method: str, options: Mapping[str, Any], accepted: Collection[str], family: str | None = None
) -> dict[str, Any]:
    accepted = sorted(set(accepted) - {"fit_intercept"})
    if "fit_intercept" in options:
        raise InputError("The formula says whether there is an intercept: 'y ~ 0 + x' has none.")
    if unknown := [name for name in options if name not in accepted]:
        where = f" for the family {family!r}" * (family is not None)
        raise InputError(
            f"The method {method!r} has no option {unknown[0]!r}{where}. "
            f"It has {listed(accepted, 20)}."
        )
    return dict(options)


def require_numeric_response(design: Design) -> None:
    if design.classes is not None:
        advice = " For two classes, use the method 'shrinkage'." * (len(design.classes) == 2)
        raise InputError(
            f"The target {design.target!r} must be numeric, but it holds text.{advice}"
        )


def named_features(design: Design) -> pd.DataFrame:
    """So that an estimator's warnings can name columns."""
    return pd.DataFrame(design.X, columns=design.encoding.names, copy=False)


def row_blocks(design: Design, width: int, progress: Progress) -> ArrayBlocks:
    return ArrayBlocks(design.X, design.y, design.weight, width=width + 1, progress=progress)


def coefficient_names(design: Design, outcome: Outcome) -> list[str]:
    """Of the polynomial's terms, without the intercept."""
    monomials, names = outcome.curve.polynomial.monomials, design.encoding.names
    return names if monomials.is_linear else monomial_names(monomials.powers, names)


def term_members(design: Design, powers: Any) -> dict[str, Sequence[int]]:
    """The monomials that each term appears in. With none of them, the fit would not use it."""
    terms = pd.Series([feature.term for feature in design.encoding.features])
    return {
        str(term): np.flatnonzero(powers[:, members.index].any(axis=1)).tolist()
        for term, members in terms.groupby(terms, sort=False)
    }


def residual_rule(scale: float) -> str:
    return "more than 2.5 scales from the fit" if scale > 0 else "off the exact fit"
