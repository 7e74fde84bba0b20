"""The ``steadfit`` command."""

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import pandas as pd

from steadfit.analysis import analyze, load, prepare
from steadfit.cli import printing
from steadfit.cli.files import Files
from steadfit.cli.options import FILE, UserMistake, choice, file_options, model_options
from steadfit.cli.request import Request
from steadfit.core.dask.partitions import Partitions
from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.core.version import __version__
from steadfit.design.matrix import Design
from steadfit.display.printout import printable
from steadfit.files.parts.outputs import write_joined, write_parts
from steadfit.files.reading import STANDARD_INPUT
from steadfit.files.source import Source
from steadfit.files.wanted import Wanted
from steadfit.files.writing import write_table, write_text
from steadfit.methods import METHODS
from steadfit.methods.new_rows import StreamedPredictor
from steadfit.methods.predictor import INTERVALS
from steadfit.results.saving import describe_encoding
from steadfit.results.streamed import StreamedDiagnosis
from steadfit.sos.relaxation.program import SolverError

Table = pd.DataFrame | Partitions[pd.DataFrame]

# Smaller work than this is over before a progress bar could be read.
LONG_CELLS = 5_000_000


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="steadfit")
def main() -> None:
    """Regression for data in which some rows are wrong.

    \b
    Examples:
      steadfit fit houses.csv --target price --report houses.html --save model.json
      steadfit predict model.json new.csv --interval prediction
      steadfit certify houses.csv --target price --contamination 0.05
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@click.argument("named", type=FILE, nargs=-1, required=True, metavar="FILE...")
@model_options
@file_options
def fit(named: tuple[Path, ...], **given: Any) -> None:
    """Fit a table, and name the rows that do not follow the fit.

    FILE is CSV, TSV, Parquet or xlsx, or - for standard input. A folder or a pattern of files is
    read in parts. Text columns become categories, and rows with missing values are dropped.

    \b
    Examples:
      steadfit fit houses.csv --target price
      steadfit fit houses.csv --target price --features area,district --json
      steadfit fit houses.xlsx --formula 'log(price) ~ bs(area, df=4) + district'
      steadfit fit houses.csv --target price --rows rows.xlsx --report report.html
      steadfit fit export.csv --target price --encoding cp1252 --thousands ','
      steadfit fit sales/ --target price --rows rows.parquet --scheduler tcp://127.0.0.1:8786
      steadfit fit houses.csv --target price --method sos --contamination 0.1
      steadfit fit houses.csv --target sold --method shrinkage --flip-probability 0.05
    """
    with _explaining_mistakes():
        _analyze(named, Request(given))


@main.command()
@click.argument("named", type=FILE, nargs=-1, required=True, metavar="FILE...")
@model_options
@file_options
def certify(named: tuple[Path, ...], **given: Any) -> None:
    """Fit a table, and bound the fit's error on the rows as they were before corruption.

    The bound is proved from two assumptions that the data cannot confirm: at most the share
    --contamination of the rows is wrong, and the fit's residuals on the true rows have at most the
    --kurtosis. There is no bound unless their product is below 1. Other options are as for fit.

    \b
    Examples:
      steadfit certify houses.csv --target price --contamination 0.05
      steadfit certify houses.csv --target price --contamination 0.02 --kurtosis 9 --json
      steadfit certify houses.csv --target price --contamination 0.1 --method sos
    """
    with _explaining_mistakes():
        request = Request(given)
        _analyze(named, request, request.assumptions())


@main.command()
@click.argument("model", type=click.Path(path_type=Path, readable=False))
@click.argument("named", type=FILE, nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--interval",
    type=choice(*INTERVALS),
    help="Add an interval for the fitted function, or for a new clean row.",
)
@click.option("--level", default=0.95, help="The interval's coverage.")
@click.option(
    "--output",
    type=FILE,
    metavar="OUT",
    help="CSV, TSV, Parquet or xlsx.  [default: CSV on standard output]",
)
@file_options
def predict(
    model: Path, named: tuple[Path, ...], interval: str | None, level: float, **given: Any
) -> None:
    """Predict each row of FILE with a MODEL that fit --save wrote.

    The result has the columns row and fit, and lower and upper with --interval.

    \b
    Examples:
      steadfit predict model.json new.csv
      steadfit predict model.json new.xlsx --interval prediction --output predicted.xlsx
    """
    output = None if given["output"] == STANDARD_INPUT else given["output"]
    notes = list[str]()
    with _explaining_mistakes():
        files = Files.find(named, given | {"output": output})
        files.check_outputs(["output"], model)
        predictor = load(model)._predictor
        with files.on_scheduler():
            inputs = predictor.encoding.inputs
            as_text = [name for name, kind in inputs.items() if kind == "category"]
            source = files.open(Wanted.of(inputs, as_text))
            with _collecting_warnings(notes):
                if isinstance(source, Source):
                    table: Table = predictor.predict(source, interval, level)
                    notes += source.notes
                else:
                    table, found = StreamedPredictor(predictor, interval, level).numbered(source)
                    notes += source.header.notes + found
            printing.warn(notes)
            _write(table, output, files)


def _analyze(
    named: Sequence[Path], request: Request, assumed: dict[str, Any] | None = None
) -> None:
    """Fit, warn, write the files that were asked for, and print the result."""
    given, options = request.given, request.method_options(assumed or ())
    files, method = Files.find(named, given), given["method"]
    files.check_outputs(["rows", "report", "save"])
    with files.on_scheduler():
        data = files.open(request.wanted)
        formula, roles = request.model(data if isinstance(data, Source) else data.header)
        design = prepare(data, formula, roles, method, options)
        if given["save"] is not None:
            describe_encoding(design.encoding)  # Refuse now, and not after a long fit.
        cells = design.X.size if isinstance(design, Design) else 0
        work = cells * options.get("degree", 1) * METHODS[method].cost
        progress = files.progress(work > LONG_CELLS)
        analysis = analyze(design, method, options | {"verbose": progress.verbose}, assumed)
        printing.warn(analysis.warnings)
        if given["save"] is not None:
            analysis.save(given["save"])
        if given["rows"] is not None:
            rows = analysis._data("rows")
            table = rows.row_parts if isinstance(rows, StreamedDiagnosis) else rows.frame
            _write(table, given["rows"], files)
        if given["report"] is not None:
            with progress.stage("Drawing the report"):
                analysis.report(given["report"])
        click.echo(printing.as_json(analysis) if given["as_json"] else printing.as_text(analysis))


def _write(table: Table, path: Path | None, files: Files) -> None:
    """With no ``path``, as CSV on standard output. The index becomes the column "row"."""
    if isinstance(table, Partitions):
        write_joined(table, sys.stdout.buffer, ",") if path is None else write_parts(table, path)
    elif path is None:
        write_text(table.reset_index(names="row"), sys.stdout.buffer, ",", Progress())
    else:
        progress = files.progress(20 * table.size > LONG_CELLS)
        write_table(table.reset_index(names="row"), path, progress)


@contextmanager
def _collecting_warnings(notes: list[str]) -> Iterator[None]:
    """From all threads, Dask's among them: the command has the process to itself."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    notes += dict.fromkeys(str(warning.message) for warning in caught)


@contextmanager
def _explaining_mistakes() -> Iterator[None]:
    try:
        yield
    except (InputError, SolverError) as error:
        raise UserMistake(printable(str(error))) from None
    except BrokenPipeError:  # Click ends quietly, as a pipe into head expects.
        raise
    except OSError as error:
        raise UserMistake(
            printable(f"{error.filename or 'File'}: {error.strerror or error}.")
        ) from None
    except MemoryError:
        raise UserMistake("There is not enough memory for this table and model.") from None
