"""An analysis as text or as JSON, and its warnings."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click
import numpy as np

from steadfit.analysis.result import Analysis
from steadfit.core.errors import printable
from steadfit.display.layout import Grid, numbers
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


def as_text(analysis: Analysis, hypotheses: Sequence[str], level: float | None) -> str:
    blocks = [str(Printout(analysis._model.summary, with_warnings=False))]
    if level is not None:
        limits = analysis.intervals(level)
        columns = [
            (str(name).replace("_", " "), numbers(one, ".6g")) for name, one in limits.items()
        ]
        blocks += [
            f"{100 * level:g}% intervals:",
            Grid([("", list(limits.index)), *columns]).as_text(),
        ]
    tests = (str(analysis.test(text)).splitlines() for text in hypotheses)
    return "\n\n".join([*blocks, *("\n".join(map(printable, lines)) for lines in tests)])


def as_json(analysis: Analysis, hypotheses: Sequence[str], level: float | None) -> str:
    tests = [(text, analysis.test(text)) for text in hypotheses]
    asked = {
        "intervals": level and {"level": level, **analysis.intervals(level).to_dict()},
        "hypotheses": [
            {
                "hypothesis": text,
                "F": one.statistic,
                "df": one.df,
                "df_residual": one.df_residual,
                "p_value": one.p_value,
            }
            for text, one in tests
        ],
    }
    return json_text(described(analysis) | asked)


def json_text(document: dict[str, Any]) -> str:
    return json.dumps(as_json_value(document), allow_nan=False)


def described(analysis: Analysis) -> dict[str, Any]:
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
    return {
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
