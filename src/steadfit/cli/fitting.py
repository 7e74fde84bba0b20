"""The commands that fit a table, and the steps that `stability` shares with them."""

from collections.abc import Mapping
from importlib import import_module
from threading import Thread
from typing import Any

import click
import pandas as pd

from steadfit.analysis.result import Analysis
from steadfit.analysis.steps import analyze, prepare
from steadfit.cli import printing
from steadfit.cli.files import LONG_CELLS, SMALL_TABLES, Files
from steadfit.cli.request import Request
from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.design.matrix import Design
from steadfit.files.parts.tables import Table
from steadfit.files.writing import write_table
from steadfit.inference.hypotheses import check_level
from steadfit.methods import METHODS
from steadfit.results.saved.saving import describe_encoding


def fit(given: Mapping[str, Any]) -> None:
    _analyze(Request(given))


def certify(given: Mapping[str, Any]) -> None:
    request = Request(given)
    _analyze(request, request.assumptions())


def _analyze(request: Request, assumed: dict[str, Any] | None = None) -> None:
    """Fit, warn, write the files that were asked for, and print the result."""
    given, options = request.given, request.method_options(assumed or ())
    files, method = Files.find(given, needs_whole=request.needs_whole), METHODS[given["method"]]
    files.check_outputs(["rows", "report", "save", *SMALL_TABLES])
    for name in () if method.has_errors else filter(given.get, ("test", "level", "covariance")):
        raise InputError(f"--{name} needs standard errors, which --method {method.name} lacks.")
    if given["level"] is not None:
        check_level(given["level"])
    with files.on_scheduler():
        table = open_table(files, request)
        formulas, roles, by = request.models(table.header)
        if by or formulas[1:]:
            from steadfit.cli.groups import fit_each

            fit_each(files, table, formulas, roles, by, options, certifies=assumed is not None)
            return
        if given["effects"] is not None and not formulas[0].absorbed:
            raise InputError("--effects needs a formula that absorbs some, such as 'y ~ x | firm'.")
        design = prepare(table, formulas[0], roles, method, options)
        analysis, progress = fit_design(files, design, options, assumed)
        write_files(files, analysis, progress)
        printed = printing.as_json if given["as_json"] else printing.as_text
        click.echo(printed(analysis, given["test"], given["level"]))


def open_table(files: Files, request: Request) -> Table:
    # Reading and fitting leave Python idle for much of the time.
    if request.given["report"] is not None:
        Thread(target=import_module, args=["matplotlib.figure"]).start()
    return files.open(request.wanted)


def fit_design(
    files: Files,
    design: Design,
    options: Mapping[str, Any],
    assumed: Mapping[str, Any] | None = None,
    *,
    later_cost: int = 0,
) -> tuple[Analysis, Progress]:
    """Fit and warn. ``later_cost`` is that of the work that follows, counted as a method's is."""
    method = METHODS[files.given["method"]]
    if files.given["save"] is not None:
        describe_encoding(design.encoding)  # Refuse now, and not after a long fit.
    cells = design.totals.n_rows * len(design.encoding.features) * design.parts.is_held
    cost = max(options.get("degree", 1) * method.cost, later_cost)
    progress = files.progress(cells * cost > LONG_CELLS)
    analysis = analyze(design, method, {**options, "verbose": progress.verbose}, assumed)
    printing.warn(analysis.warnings)
    return analysis, progress


def write_files(files: Files, analysis: Analysis, progress: Progress, **in_report: Any) -> None:
    given = files.given
    if given["save"] is not None:
        analysis.save(given["save"])
    if given["rows"] is not None:
        files.write(analysis._data("rows").parts, given["rows"])
    for option in filter(given.get, SMALL_TABLES):
        write_table(_small_table(analysis, option), given[option], Progress())
    if given["report"] is not None:
        with progress.stage("Drawing the report"):
            analysis.report(given["report"], **in_report)


def _small_table(analysis: Analysis, option: str) -> pd.DataFrame:
    if option != "effects":
        frame: pd.DataFrame = getattr(analysis, option)
        return frame.reset_index(names="coefficient" if "term" in frame else "term")
    rows = [
        (name, ":".join(level) if isinstance(level, tuple) else level, value)
        for name, values in analysis.effects.items()
        for level, value in values.items()
    ]
    return pd.DataFrame(rows, columns=["effect", "level", "value"])
