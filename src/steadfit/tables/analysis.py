"""A robust fit of a table, beside least squares."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from steadfit.core.polynomial import monomial_names
from steadfit.robust.estimator import RobustRegressor
from steadfit.tables.design import Design


@dataclass(frozen=True)
class Analysis:
    """``coefficients`` has the columns robust and least_squares, and a row for each term.

    ``outliers`` has the columns label, observed, fitted and residual, under the table's own row
    numbers.
    """

    design: Design
    coefficients: pd.DataFrame
    scale: float
    least_squares_rmse: float
    fit_kind: str
    outliers: pd.DataFrame
    warnings: list[str]


def analyze(
    design: Design, *, contamination: float | Literal["auto"], degree: int, verbose: bool
) -> Analysis:
    X, y = design.X, design.y
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        robust = RobustRegressor(contamination, degree=degree, verbose=verbose).fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It would repeat what the robust fit has said.
        plain = RobustRegressor(0, degree=degree).fit(X, y)

    coefficients = pd.DataFrame(
        {
            "robust": np.append(robust.intercept_, robust.coef_),
            "least_squares": np.append(plain.intercept_, plain.coef_),
        },
        index=["Intercept", *monomial_names(robust.powers_, list(X.columns))],
    )
    fitted = robust.predict(X)
    rows = pd.DataFrame(
        {"label": design.labels, "observed": y, "fitted": fitted, "residual": y - fitted},
        index=y.index,
    )
    return Analysis(
        design,
        coefficients,
        robust.scale_,
        float(np.hypot.reduce(y.to_numpy() - plain.predict(X)) / np.sqrt(len(y))),
        robust.fit_kind_,
        rows[robust.outlier_mask_],
        [str(warning.message) for warning in caught],
    )
