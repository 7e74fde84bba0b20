"""The ``steadfit`` command."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from steadfit.cli.options import (
    FILE,
    UserMistake,
    choice,
    file_options,
    model_options,
    naming_options,
    study_options,
)
from steadfit.core.errors import InputError, SolverError, printable
from steadfit.core.version import __version__

files_argument = click.argument("named", type=FILE, nargs=-1, required=True, metavar="FILE...")
model_argument = click.argument("model", type=click.Path(path_type=Path, readable=False))
output_option = click.option(
    "--output",
    type=FILE,
    metavar="OUT",
    help="CSV, TSV, Parquet or xlsx.  [default: CSV on standard output]",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="steadfit")
def main() -> None:
    """Regression for data in which some rows are wrong.

    \b
    Examples:
      steadfit fit houses.csv --target price --report houses.html --save model.json
      steadfit predict model.json new.csv --interval prediction
      steadfit check model.json today.csv --flagged
      steadfit certify houses.csv --target price --contamination 0.05
      steadfit stability houses.csv --target price --term area
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@files_argument
@model_options
@study_options
@file_options
def fit(**given: Any) -> None:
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
      steadfit fit wages.csv --formula 'wage ~ union | person + year' --cluster person
      steadfit fit cars.csv --formula 'claims ~ age + offset(log(years))' --family poisson
      steadfit fit sales.csv --formula 'units + margin ~ price' --by store
      steadfit fit genes.csv --target response --method lasso
      steadfit fit houses.csv --target price --method sos --contamination 0.1
      steadfit fit houses.csv --target sold --method shrinkage --flip-probability 0.05
    """
    _run("fitting", "fit", given)


@main.command()
@files_argument
@model_options
@study_options
@file_options
def certify(**given: Any) -> None:
    """Fit a table, and bound the fit's error on the rows as they were before corruption.

    The bound is proved from two assumptions that the data cannot confirm: at most the share
    --contamination of the rows is wrong, and the fit's residuals on the true rows have at most the
    --kurtosis. There is no bound if the data refutes that kurtosis, or unless their product is
    below 1. Other options are as for fit.

    \b
    Examples:
      steadfit certify houses.csv --target price --contamination 0.05
      steadfit certify houses.csv --target price --contamination 0.02 --kurtosis 9 --json
      steadfit certify houses.csv --target price --contamination 0.1 --method sos
    """
    _run("fitting", "certify", given)


@main.command()
@files_argument
@click.option("--remove", default="0.01", metavar="K", help="A share of the rows, or a count.")
@click.option(
    "--among",
    default="all",
    type=choice("all", "kept"),
    help="All rows, or those that the robust fit kept.",
)
@click.option(
    "--term",
    "terms",
    multiple=True,
    metavar="NAME",
    help="A coefficient or term to bound; repeatable.  [default: all]",
)
@click.option(
    "--signs/--no-signs",
    default=None,
    help="Find how many rows each sign takes to change.  [default: with --term]",
)
@click.option(
    "--fence",
    type=float,
    metavar="DISTANCE",
    help="Assume that rows were replaced, and no untouched one is further from the robust fit.",
)
@click.option("--plot", type=FILE, metavar="OUT", help="Draw the ranges, as PNG, SVG or PDF.")
@model_options
@file_options
def stability(**given: Any) -> None:
    """Prove how far removing any few rows can move least squares' coefficients.

    Each gets a range that no removal leaves, and one inside it that some removal attains. Other
    options are as for fit, and --report includes the ranges.

    \b
    Examples:
      steadfit stability houses.csv --target price --remove 1%
      steadfit stability houses.csv --target price --term area --among kept --plot ranges.png
      steadfit stability houses.csv --target price --remove 20 --fence 60 --json
    """
    _run("stability", "stability", given)


@main.command()
@model_argument
@files_argument
@click.option(
    "--interval",
    type=choice("confidence", "prediction"),
    help="Add an interval for the fitted function, or for a new clean row.",
)
@click.option("--level", default=0.95, help="The interval's coverage.")
@output_option
@file_options
def predict(**given: Any) -> None:
    """Predict each row of FILE with a MODEL that fit --save wrote.

    The result has the columns row and fit, and lower and upper with --interval.

    \b
    Examples:
      steadfit predict model.json new.csv
      steadfit predict model.json new.xlsx --interval prediction --output predicted.xlsx
    """
    _run("applying", "predict", given)


@main.command()
@model_argument
@files_argument
@naming_options
@click.option("--flagged", is_flag=True, help="Write only the rows that need a look.")
@output_option
@file_options
def check(**given: Any) -> None:
    """Judge each row of FILE, which has the response, by a MODEL that fit --save wrote.

    A row gets its kind and, if it is flagged, the suspect cell and a suggested value. One with an
    unseen category or a missing value is marked as such, and does not stop the others.

    \b
    Examples:
      steadfit check model.json today.csv --flagged
      steadfit check model.json today.csv --keep id,price --output checked.xlsx
    """
    _run("applying", "check", given)


@main.command()
@click.argument(
    "models", type=click.Path(path_type=Path), nargs=-1, required=True, metavar="MODEL..."
)
@click.option(
    "--format", "style", default="text", type=choice("text", "markdown", "html", "latex", "csv")
)
@click.option("--digits", default=3, help="Significant digits.")
@click.option("--stars/--no-stars", default=True, help="Mark small p-values.")
def compare(**given: Any) -> None:
    """Set models that fit --save wrote side by side, under the names of their files.

    \b
    Examples:
      steadfit compare pooled.json within.json --format latex
    """
    _run("applying", "compare", given)


def _run(module: str, job: str, given: dict[str, Any]) -> None:
    """A job's code is loaded only now, so that --help and a mistyped option wait for none of it."""
    function = getattr(import_module(f"steadfit.cli.{module}"), job)
    with _explaining_mistakes():
        function(given)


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
