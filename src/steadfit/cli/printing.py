"""An analysis as text or as JSON."""

import json
from collections.abc import Sequence

import pandas as pd

from steadfit.tables.analysis import Analysis

MOST_ROWS_SHOWN = 25

_KIND_NOTES = {
    "cautious": "Rows close to the bulk were pulling the fit, so their region got little weight.",
    "trimmed": "This is least squares without the worst rows that --contamination lets it drop.",
}


def as_json(analysis: Analysis) -> str:
    design = analysis.design
    result = {
        "target": design.y.name,
        "coefficients": analysis.coefficients["robust"].to_dict(),
        "scale": analysis.scale,
        "fit_kind": analysis.fit_kind,
        "n_rows": len(design.y),
        "outlier_rows": analysis.outliers.index.tolist(),
        "dropped_rows": design.dropped_rows,
        "least_squares": {
            "coefficients": analysis.coefficients["least_squares"].to_dict(),
            "rmse": analysis.least_squares_rmse,
        },
        "warnings": design.notes + analysis.warnings,
    }
    return json.dumps(result)


def as_text(analysis: Analysis) -> str:
    design = analysis.design
    dropped = f" ({len(design.dropped_rows):,} more were dropped)" if design.dropped_rows else ""
    terms = [
        [str(name), f"{robust:.6g}", f"{plain:.6g}"]
        for name, robust, plain in analysis.coefficients.itertuples()
    ]
    lines = [
        f"Robust fit of {printable(str(design.y.name))} on {len(design.y):,} rows{dropped}",
        "",
        *_aligned([["", "robust", "least squares"], *terms], text_columns={0}),
        "",
        f"Noise scale: {analysis.scale:.4g} "
        f"(least squares' root mean square residual: {analysis.least_squares_rmse:.4g})",
    ]
    if analysis.fit_kind in _KIND_NOTES:
        lines.append(_KIND_NOTES[analysis.fit_kind])
    return "\n".join([*lines, "", *_flagged_rows(analysis)])


def printable(text: str) -> str:
    """Escape control characters, so that a cell cannot move the cursor or restyle a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _flagged_rows(analysis: Analysis) -> list[str]:
    outliers, scale, labels = analysis.outliers, analysis.scale, analysis.design.labels
    if outliers.empty:
        return ["No row is flagged as an outlier."]
    worst = outliers.loc[outliers["residual"].abs().nlargest(MOST_ROWS_SHOWN).index]
    columns = [["row", *map(str, worst.index)]]
    if labels is not None:
        columns.append([str(labels.name), *("" if pd.isna(n) else n for n in worst["label"])])
    columns += [[name, *(f"{value:.6g}" for value in worst[name])] for name in worst.columns[1:3]]
    if scale > 0:
        columns.append(["scales off", *(f"{value / scale:+.3g}" for value in worst["residual"])])
    rule = "more than 2.5 scales from the fit" if scale > 0 else "off the exact fit"
    lines = [
        f"Flagged {len(outliers):,} of {len(analysis.design.y):,} rows, {rule}. Worst first:",
        "",
        *_aligned(list(zip(*columns, strict=True)), text_columns=set() if labels is None else {1}),
    ]
    if len(outliers) > len(worst):
        lines.append(f"... and {len(outliers) - len(worst):,} more; --json lists them all.")
    return lines


def _aligned(rows: Sequence[Sequence[str]], text_columns: set[int]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if place in text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    ]
