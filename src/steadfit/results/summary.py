"""All that a summary says, as plain tables and numbers that can be saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from steadfit.core.arrays import Floats
from steadfit.core.errors import listed
from steadfit.inference.hypotheses import confidence_limits
from steadfit.methods.fitted import Fit
from steadfit.model.terms import coefficient_names, term_members
from steadfit.results.rows import RowDiagnostics

LEVEL = 0.95
# The usual fit is said to be moved if it is this many standard errors from the robust estimate.
MOVED = 2.0
BASELINES = ("least_squares", "maximum_likelihood")
RATIOS = {
    "binomial": "odds_ratio",
    "poisson": "rate_ratio",
    "negative_binomial": "rate_ratio",
    "gamma": "mean_ratio",
}


@dataclass(frozen=True)
class Summary:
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

    @property
    def baseline(self) -> str | None:
        """The column of ``coefficients`` that has the usual fit."""
        return next((name for name in BASELINES if name in self.coefficients), None)

    @property
    def ratio(self) -> str | None:
        """The one that has the exponentials of the estimates."""
        return next((name for name in RATIOS.values() if name in self.coefficients), None)


def summarize(method: str, rows: RowDiagnostics, warnings: list[str]) -> Summary:
    fit, design, inference = rows.fit, rows.design, rows.fit.inference
    # A model of the intercept alone has no column to explain anything with.
    r_squared = inference.r_squared if inference and design.encoding.factors else np.nan
    worst = rows.worst.iloc[:, : rows.worst.shape[1] - len(design.encoder.plan.keep)]
    return Summary(
        method,
        fit.title,
        design.formula,
        design.target,
        design.totals.n_rows,
        design.totals.n_dropped,
        fit.flagged.count,
        fit.flag_rule,
        fit.scale,
        None if np.isnan(r_squared) else r_squared,
        fit.baseline.rmse if fit.baseline else None,
        coefficient_table(fit),
        _tests(fit),
        worst.set_axis([str(label) for label in worst.index.tolist()]).astype({"kind": object}),
        design.encoder.plan.names,
        fit.details
        | (
            {"std_error_kind": inference.kind, "pooled_df": inference.pooled_df}
            if inference
            else {}
        ),
        fit.remarks + _date_remarks(fit),
        warnings,
    )


def coefficient_table(fit: Fit) -> pd.DataFrame:
    names, columns = coefficient_columns(fit)
    return pd.DataFrame(columns, names)


def coefficient_columns(fit: Fit) -> tuple[list[str], dict[str, Any]]:
    encoding, inference, estimate = fit.design.encoding, fit.inference, fit.curve.coefficients
    columns: dict[str, Any] = {"estimate": estimate}
    if inference is not None:
        std_error, df = inference.std_error, inference.df
        t = estimate / np.where(std_error > 0, std_error, np.nan)
        columns |= {"std_error": std_error, "t": t, "df": df, "p_value": 2 * stdtr(df, -np.abs(t))}
        columns["lower"], columns["upper"] = confidence_limits(estimate, std_error, df, LEVEL)
    if inference is not None and (ratio := RATIOS.get(fit.details.get("family", ""))):
        columns |= ratios(ratio, columns)
    if fit.efficient is not None:
        columns["efficient"] = fit.efficient.coefficients
    if fit.baseline is not None:
        columns[fit.baseline.name] = usual = fit.baseline.predictor.curve.coefficients
    if fit.baseline is not None and inference is not None:
        gap = np.abs(usual - estimate)
        # An exact fit has no sampling error, and then any gap beyond rounding is the outliers'.
        is_real = gap > 1e-9 * np.abs(estimate).max() * (fit.scale == 0)
        columns["moved"] = is_real & (gap > MOVED * std_error) & (fit.flagged.count > 0)
    names = ["Intercept", *coefficient_names(encoding, fit.curve.polynomial.monomials)]
    first = int(not encoding.has_intercept)
    return names[first:], {name: values[first:] for name, values in columns.items()}


def ratios(name: str, columns: Any) -> dict[str, Floats]:
    """The factor by which one more unit of a column multiplies the odds or the mean."""
    sources = {name: "estimate", f"{name}_lower": "lower", f"{name}_upper": "upper"}
    with np.errstate(over="ignore"):
        return {name: np.exp(columns[source]) for name, source in sources.items()}


def _tests(fit: Fit) -> pd.DataFrame:
    columns = ["df", "df_residual", "F", "p_value"]
    if fit.inference is None:
        return pd.DataFrame(columns=columns, dtype=np.float64)
    tests = [[one.rank, one.df, one.statistic, one.p_value] for one in fit.inference.tests]
    terms = term_members(fit.design.encoding, fit.curve.polynomial.monomials)
    return pd.DataFrame(tests, list(terms), columns)


def _date_remarks(fit: Fit) -> list[str]:
    encoding = fit.design.encoding
    orders = {name: f" (read as {order})" for name, order in encoding.date_orders.items()}
    trends = [f"{name!r}{orders.get(name, '')}" for name in encoding.trends]
    unit = "The unit is one day, and a date counts from 1970-01-01."
    return [f"Fitted as a trend in time: {listed(trends)}. {unit}"] * bool(trends)
