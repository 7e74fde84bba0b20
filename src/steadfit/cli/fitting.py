"""The commands that fit a table."""

from collections.abc import Mapping
from typing import Any

import click

from steadfit.analysis.steps import analyze, prepare
from steadfit.cli import printing
from steadfit.cli.files import LONG_CELLS, Files
from steadfit.cli.request import Request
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
    files.check_outputs(["rows", "report", "save"])
    with files.on_scheduler():
        table = files.open(request.wanted)
        design = prepare(table, *request.model(table.header), method, options)
        if given["save"] is not None:
            describe_encoding(design.encoding)  # Refuse now, and not after a long fit.
        cells = design.totals.n_rows * len(design.encoding.features) * table.is_held
        progress = files.progress(cells * options.get("degree", 1) * method.cost > LONG_CELLS)
        analysis = analyze(design, method, options | {"verbose": progress.verbose}, assumed)
        printing.warn(analysis.warnings)
        if given["save"] is not None:
            analysis.save(given["save"])
        if given["rows"] is not None:
            files.write(analysis._data("rows").parts, given["rows"])
        if given["report"] is not None:
            with progress.stage("Drawing the report"):
                analysis.report(given["report"])
        click.echo(printing.as_json(analysis) if given["as_json"] else printing.as_text(analysis))
