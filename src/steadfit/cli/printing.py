"""An analysis as text or as JSON, and its warnings."""

import json
from collections.abc import Iterable
from typing import Any

import click
import numpy as np

from steadfit.analysis import Analysis
from steadfit.display.printout import Summary, moved_names, printable
from steadfit.results.saving import as_json_value

# Each is null unless the method gives it.
DETAILS = (
    *("fit_kind", "objective", "lower_bound", "gap", "norm_bound", "certificate", "family"),
    *("support", "alpha", "norm", "feature_threshold", "response_threshold", "classes"),
    *("flip_probability", "term_to_try", "is_skewed", "wrong_cells"),
)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Warning: {printable(note)}", err=True)


def as_text(analysis: Analysis) -> str:
    return str(Summary(analysis._findings, with_warnings=False))


def as_json(analysis: Analysis) -> str:
    findings, diagnosis = analysis._findings, analysis._data("outlier_rows")
    table = findings.coefficients
    has_errors = "std_error" in table
    flagged, dropped = diagnosis.row_labels()
    if flagged is None:
        warn([f"outlier_rows is null: {findings.n_flagged:,} are too many to list. Use --rows."])

    def column(name: str) -> dict[Any, Any] | None:
        return table[name].to_dict() if name in table else None

    intervals = table.reindex(columns=["lower", "upper"]).T.to_dict("list")
    plain = {"coefficients": column("least_squares"), "rmse": findings.least_squares_rmse}
    result = {
        "target": findings.target,
        "formula": findings.formula,
        "method": findings.method,
        "coefficients": column("estimate"),
        "std_errors": column("std_error"),
        "p_values": column("p_value"),
        "confidence_intervals": intervals if has_errors else None,
        "term_tests": findings.tests.to_dict("index") if has_errors else None,
        "scale": findings.scale,
        "r_squared": findings.r_squared,
        "n_rows": findings.n_rows,
        "n_outliers": findings.n_flagged,
        "n_dropped": findings.n_dropped,
        "outlier_rows": None if flagged is None else np.asarray(flagged),
        "dropped_rows": None if dropped is None else np.asarray(dropped),
        "least_squares": plain if "least_squares" in table else None,
        "efficient": column("efficient"),
        "moved": moved_names(findings) if has_errors else None,
        **dict.fromkeys(DETAILS),
        **findings.details,
        "error_bound": findings.details.get("certificate", {}).get("error_bound"),
        "warnings": findings.warnings,
    }
    return json.dumps(as_json_value(result), allow_nan=False)
