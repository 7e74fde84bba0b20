"""An analysis as text or as JSON, and its warnings."""

import json
from collections.abc import Iterable
from typing import Any

import click
import numpy as np

from steadfit.analysis.result import Analysis
from steadfit.core.errors import printable
from steadfit.display.printout import Printout, moved_names
from steadfit.results.saved.saving import as_json_value

# Each is null unless the method gives it.
DETAILS = (
    *("fit_kind", "objective", "lower_bound", "gap", "norm_bound", "certificate", "family"),
    *("support", "alpha", "norm", "feature_threshold", "response_threshold", "classes"),
    *("flip_probability", "term_to_try", "is_skewed", "wrong_cells", "std_error_kind"),
    "pooled_df",
    *("dispersion", "family_to_try", "effects", "n_singletons", "absorbed_features"),
)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Warning: {printable(note)}", err=True)


def as_text(analysis: Analysis) -> str:
    return str(Printout(analysis._model.summary, with_warnings=False))


def as_json(analysis: Analysis) -> str:
    summary, rows = analysis._model.summary, analysis._data("outlier_rows")
    table = summary.coefficients
    has_errors = "std_error" in table
    flagged, dropped = rows.labels()
    if flagged is None:
        warn([f"outlier_rows is null: {summary.n_flagged:,} are too many to list. Use --rows."])

    def column(name: str) -> dict[Any, Any] | None:
        return table[name].to_dict() if name in table else None

    intervals = table.reindex(columns=["lower", "upper"]).T.to_dict("list")
    plain = {"coefficients": column("least_squares"), "rmse": summary.least_squares_rmse}
    result = {
        "target": summary.target,
        "formula": summary.formula,
        "method": summary.method,
        "coefficients": column("estimate"),
        "std_errors": column("std_error"),
        "p_values": column("p_value"),
        "confidence_intervals": intervals if has_errors else None,
        "term_tests": summary.tests.to_dict("index") if has_errors else None,
        "scale": summary.scale,
        "r_squared": summary.r_squared,
        "n_rows": summary.n_rows,
        "n_outliers": summary.n_flagged,
        "n_dropped": summary.n_dropped,
        "outlier_rows": None if flagged is None else np.asarray(flagged),
        "dropped_rows": None if dropped is None else np.asarray(dropped),
        "least_squares": plain if "least_squares" in table else None,
        "maximum_likelihood": column("maximum_likelihood"),
        "ratios": column(summary.ratio or ""),
        "efficient": column("efficient"),
        "moved": moved_names(summary) if has_errors else None,
        **dict.fromkeys(DETAILS),
        **summary.details,
        "error_bound": summary.details.get("certificate", {}).get("error_bound"),
        "warnings": summary.warnings,
    }
    return json.dumps(as_json_value(result), allow_nan=False)
