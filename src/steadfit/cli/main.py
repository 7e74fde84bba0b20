"""The ``steadfit`` command."""

import csv
import sys
from pathlib import Path
from typing import Any, Literal

import click

from steadfit import __version__
from steadfit.cli.printing import as_json, as_text, printable
from steadfit.core.errors import InputError
from steadfit.core.validation import check_contamination
from steadfit.tables.analysis import analyze
from steadfit.tables.design import build_design
from steadfit.tables.reading import CsvFormat, read_csv


class UserMistake(click.ClickException):
    exit_code = 2


def _names(_: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    if text is None:
        return None
    cells = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))
    if not (names := [cell.strip() for cell in cells if cell.strip()]):
        raise UserMistake(f"{option.opts[0]} needs at least one column name.")
    return list(dict.fromkeys(names))


def _contamination(_: click.Context, __: click.Parameter, text: str) -> float | Literal["auto"]:
    try:
        share = check_contamination("auto" if text.lower() == "auto" else float(text))
    except ValueError:
        raise UserMistake(
            f"--contamination must be 'auto' or a share in [0, 0.5), such as 0.1; got {text!r}."
        ) from None
    return "auto" if share is None else share


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="steadfit")
def main() -> None:
    """Regression for data in which some rows are wrong."""


@main.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--features",
    metavar="A,B,...",
    callback=_names,
    help="The columns to predict it from.  [default: all others]",
)
@click.option(
    "--contamination",
    default="auto",
    metavar="ETA",
    callback=_contamination,
    help="An upper bound on the share of bad rows; 0 is least squares.",
)
@click.option("--degree", default=1, metavar="T", help="Fit a polynomial of this degree.")
@click.option("--json", "json_output", is_flag=True, help="Print one JSON object.")
@click.option(
    "--categorical", metavar="A,B,...", callback=_names, help="Read these columns as categories."
)
@click.option("--separator", default=",", metavar="CHAR", help="Between cells; 'tab' for a tab.")
@click.option("--decimal", default=".", metavar="CHAR", help="The decimal mark.")
@click.option("--thousands", metavar="CHAR", help="The mark that groups digits, if any.")
@click.option("--encoding", default="utf-8", metavar="NAME", help="The file's text encoding.")
@click.option(
    "--header-row", default=1, type=click.IntRange(min=1), metavar="N", help="The header's line."
)
@click.option(
    "--missing", multiple=True, metavar="TEXT", help="Another mark for a missing value; repeatable."
)
def fit(
    file: Path,
    target: str,
    features: list[str] | None,
    contamination: float | Literal["auto"],
    degree: int,
    json_output: bool,
    categorical: list[str] | None,
    separator: str,
    **format_options: Any,
) -> None:
    """Fit a CSV file, and name the rows that do not follow the fit.

    Text columns become categories, and rows with missing values are dropped.

    \b
    Examples:
      steadfit fit houses.csv --target price
      steadfit fit houses.csv --target price --features area,district --json
      steadfit fit export.csv --target price --separator ';' --decimal ','
    """
    target, categorical = target.strip(), categorical or []
    try:
        csv_format = CsvFormat("\t" if separator in ("tab", r"\t") else separator, **format_options)
        required = [target, *(features or []), *categorical]
        table = read_csv(file, csv_format, required=required, as_text=categorical)
        design = build_design(
            table, csv_format, target=target, features=features, categorical=categorical
        )
        # A fit of fewer cells than this is over before a progress bar could be read.
        verbose = sys.stderr.isatty() and design.X.size * degree > 5_000_000
        analysis = analyze(design, contamination=contamination, degree=degree, verbose=verbose)
    except InputError as error:
        raise UserMistake(printable(str(error))) from None
    for warning in design.notes + analysis.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    click.echo(as_json(analysis) if json_output else as_text(analysis))
