"""All that a summary says, as plain tables and numbers that can be saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from steadfit.core.arrays import Floats
from steadfit.design.matrix import Design
from steadfit.inference.sandwich import Inference
from steadfit.methods.fitted import Outcome, coefficient_names, term_members
from steadfit.results.path import LeastSquares
from steadfit.results.rows import Diagnosis

MOST_ROWS_SHOWN = 25
LEVEL = 0.95
# Least squares is said to be moved if it is this many standard errors from the robust estimate.
MOVED = 2.0


@dataclass(frozen=True)
class Findings:
    """``worst`` is part of the table of rows, under their labels as text.

    Its column "label" comes from the user's ``label_column``.
    """

    method: str
    title: str
    formula: str
    target: str
    n_rows: int
    n_dropped: int
    n_flagged: int
    flag_rule: str
    scale: float | None
    r_squared: float | None
    least_squares_rmse: float | None
    coefficients: pd.DataFrame
    tests: pd.DataFrame
    worst: pd.DataFrame
    label_column: str | None
    details: dict[str, Any]
    remarks: list[str]
    warnings: list[str]


def gather(method: str, diagnosis: Diagnosis, warnings: list[str]) -> Findings:
    design, outcome = diagnosis.design, diagnosis.outcome
    inference = outcome.inference
    plain = diagnosis.least_squares
    # A model of the intercept alone has no column to explain anything with.
    r_squared = inference.r_squared if inference and design.encoding.inputs else np.nan
    worst = diagnosis.worst(MOST_ROWS_SHOWN)
    return Findings(
        method,
        outcome.title,
        design.formula,
        design.target,
        design.totals.n_rows,
        design.totals.n_dropped,
        diagnosis.n_flagged,
        outcome.flag_rule,
        outcome.scale,
        None if np.isnan(r_squared) else r_squared,
        None if plain is None else plain.rmse,
        _coefficients(design, outcome, plain),
        _tests(design, outcome),
        worst.set_axis([str(label) for label in worst.index.tolist()]).astype({"kind": object}),
        None if design.names is None else str(design.names.name),
        outcome.details,
        outcome.remarks,
        warnings,
    )


def _coefficients(design: Design, outcome: Outcome, plain: LeastSquares | None) -> pd.DataFrame:
    estimate = np.append(*outcome.curve.polynomial.in_raw_units())
    table = pd.DataFrame({"estimate": estimate}, ["Intercept", *coefficient_names(design, outcome)])
    if outcome.inference is not None:
        table = table.assign(**_wald_columns(estimate, outcome.inference))
    if outcome.fit is not None and (efficient := outcome.fit.efficient) is not None:
        polynomial = outcome.fit.survey.basis.standardizer.polynomial(efficient.coef)
        table["efficient"] = np.append(*polynomial.in_raw_units())
    if plain is not None:
        table["least_squares"] = np.append(*plain.curve.polynomial.in_raw_units())
    if plain is not None and outcome.inference is not None:
        gap = np.abs(table["least_squares"] - estimate)
        # An exact fit has no sampling error, and then any gap beyond rounding is the outliers'.
        is_real = outcome.is_outlier.any() & (
            gap > 1e-9 * np.abs(estimate).max() * (not outcome.scale)
        )
        table["moved"] = is_real & (gap > MOVED * table["std_error"])
    return table if design.encoding.has_intercept else table.iloc[1:]


def _wald_columns(estimate: Floats, inference: Inference) -> dict[str, Floats]:
    std_error, df = inference.std_error, inference.df
    t = estimate / np.where(std_error > 0, std_error, np.nan)
    half_width = stdtrit(df, (1 + LEVEL) / 2) * std_error
    return {
        "std_error": std_error,
        "t": t,
        "df": df,
        "p_value": 2 * stdtr(df, -np.abs(t)),
        "lower": estimate - half_width,
        "upper": estimate + half_width,
    }


def _tests(design: Design, outcome: Outcome) -> pd.DataFrame:
    columns = ["df", "df_residual", "F", "p_value"]
    if outcome.inference is None:
        return pd.DataFrame(columns=columns, dtype=np.float64)
    tests = [[one.rank, one.df, one.statistic, one.p_value] for one in outcome.inference.tests]
    return pd.DataFrame(tests, list(term_members(design, outcome.estimator.powers_)), columns)
