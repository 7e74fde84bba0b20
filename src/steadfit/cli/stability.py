"""The command that proves how far removing rows can move least squares."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import pandas as pd

from steadfit.analysis.stability import TableStability, refuse_other_models, refuse_other_sizes
from steadfit.analysis.steps import prepare
from steadfit.cli import printing
from steadfit.cli.files import OUTPUT_SUFFIXES, Files
from steadfit.cli.fitting import fit_design, open_table, write_files
from steadfit.cli.request import Request
from steadfit.core.arrays import Indices
from steadfit.core.errors import InputError
from steadfit.files.writing import replacing
from steadfit.methods import METHODS

# The time that a range takes for a cell, over that of the default fit.
RANGE_COST = 3


def stability(given: Mapping[str, Any]) -> None:
    request, remove = Request(given), _share_or_count(given["remove"])
    options, files = request.method_options(), Files.find(given, needs_whole=True)
    has_family = given["family"] not in (None, "gaussian")
    refuse_other_models(has_family=has_family, is_in_parts=files.is_streamed)
    files.check_outputs(["rows", "report", "save", "plot"])
    if given["plot"] and given["plot"].suffix.lower() not in OUTPUT_SUFFIXES["plot"]:
        raise InputError(f"--plot must end in {' or '.join(OUTPUT_SUFFIXES['plot'])}.")
    table = open_table(files, request)
    formula, roles = request.model(table.header)
    refuse_other_models(has_effects=bool(formula.absorbed))
    design = prepare(table, formula, roles, METHODS[given["method"]], options)
    refuse_other_sizes(design, n_features := len(design.encoding.features))
    cost = RANGE_COST * (len(given["terms"]) or n_features)
    analysis, progress = fit_design(files, design, options, later_cost=cost)
    ranges = analysis.stability(
        remove,
        among=given["among"],
        terms=given["terms"] or None,
        signs=given["signs"],
        fence=given["fence"],
        verbose=progress.verbose,
    )
    write_files(files, analysis, progress, stability=ranges)
    if given["plot"] is not None:
        _write_plot(ranges, given["plot"])
    click.echo(_as_json(ranges, analysis.warnings) if given["as_json"] else str(ranges))


def _share_or_count(text: str) -> float:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    with suppress(ValueError):
        if 0 <= (share := float(text.removesuffix("%")) / (100 if "%" in text else 1)) < 1:
            return share
    raise InputError(
        f"--remove must be a share of the rows, such as 0.01 or 1%, or a count; got {text!r}."
    )


def _write_plot(ranges: TableStability, path: Path) -> None:
    from steadfit.display.plots.figures import picture
    from steadfit.display.plots.ranges import range_panels

    content = picture(range_panels(ranges), path.suffix.lower()[1:])
    with replacing(path) as stream:
        stream.write(content)


def _as_json(ranges: TableStability, warnings: list[str]) -> str:
    def labels(rows: Indices | None) -> list[Any] | None:
        return None if rows is None else ranges.labels[rows].tolist()

    def names(rows: Indices | None) -> list[Any] | None:
        if rows is None or ranges.row_names is None:
            return None
        return [None if pd.isna(name) else name for name in ranges.row_names.iloc[rows]]

    table = ranges.table.to_dict("index")
    for entry, low, high in zip(table.values(), ranges.lower_rows, ranges.upper_rows, strict=True):
        entry |= {"lower_rows": labels(low), "upper_rows": labels(high)}
    fence = ranges.fence
    result = {
        "formula": ranges.formula,
        "among": ranges.among,
        "n_rows": ranges.n_rows,
        "n_removed": ranges.n_removed,
        "ranges": table,
        "signs": {
            sign.name: {"safe": sign.safe, "rows": sign.labels, "names": names(sign.rows)}
            for sign in ranges.signs
        },
        "fence": fence
        and {
            "width": fence.width,
            "is_refuted": bool(fence.is_refuted),
            "least_width": fence.least_width,
            "rows": labels(fence.rows),
        },
        "statement": str(ranges),
        "warnings": warnings,
    }
    return printing.json_text(result)
