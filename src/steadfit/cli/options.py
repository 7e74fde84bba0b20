"""The options that the commands share, and how their text becomes values."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from steadfit.methods import DEFAULT_METHOD, METHODS, having

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, readable=False, allow_dash=True)
FAMILIES = ("gaussian", "binomial", "poisson", "negative-binomial", "gamma")
LAST_HEADER_ROW = 1_000_000


class UserMistake(click.ClickException):
    exit_code = 2


def _names(_: click.Context, option: click.Parameter, text: str | None) -> list[str]:
    if text is None:
        return []
    try:
        cells = next(csv.reader([re.sub(r"[\r\n]", " ", text)], skipinitialspace=True), [])
    except csv.Error as error:
        raise UserMistake(f"{option.opts[0]} is not a list of column names: {error}.") from None
    if not (names := [cell.strip() for cell in cells if cell.strip()]):
        raise UserMistake(f"{option.opts[0]} needs at least one column name.")
    return list(dict.fromkeys(names))


def _contamination(_: click.Context, __: click.Parameter, text: str | None) -> float | str | None:
    if text is None:
        return None
    with suppress(ValueError):
        if text.lower() == "auto" or 0 <= float(text) < 0.5:
            return "auto" if text.lower() == "auto" else float(text)
    raise UserMistake(
        f"--contamination must be 'auto' or a share in [0, 0.5), such as 0.1; got {text!r}."
    )


def _lags(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text.lower() == "auto":
        return text and "auto"
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise UserMistake(f"--hac must be 'auto' or a whole number of lags, got {text!r}.")
    return int(text)


def _family(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    return text and text.replace("-", "_")


def _auto_or_numbers(_: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text.lower() == "auto":
        return text and "auto"
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise UserMistake(f"{option.opts[0]} must be 'auto' or a number, got {text!r}.") from None
    return numbers if numbers[1:] else numbers[0]


def _separator(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    return "\t" if text is not None and text.lower() in ("tab", r"\t") else text


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def _method_option(flag: str, *others: str, help: str, **settings: Any) -> Callable[[Any], Any]:
    """Its help begins with the methods that take it."""
    methods = having(flag[2:].partition("/")[0].replace("-", "_"))
    return click.option(flag, *others, help=f"{', '.join(methods)}: {help}", **settings)


def _group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


naming_options = _group(
    click.option("--label", metavar="COLUMN", help="The column that names the rows."),
    click.option(
        "--keep",
        metavar="A,B,...",
        callback=_names,
        help="Copy these columns beside each row's verdict; '.' for all.",
    ),
)

model_options = _group(
    click.option("--target", metavar="COLUMN", help="The column to predict."),
    click.option(
        "--features",
        metavar="A,B,...",
        callback=_names,
        help="The columns to predict it from.  [default: all others]",
    ),
    click.option(
        "--formula", metavar="TEXT", help="The model, in place of --target and --features."
    ),
    click.option("--weights", metavar="COLUMN", help="Row weights."),
    _method_option(
        "--weight-type",
        type=choice("frequency", "precision", "survey"),
        help="whether weights count repeats, are inverse variances, or are from a survey.",
    ),
    _method_option(
        "--cluster",
        metavar="A[,B]",
        callback=_names,
        help="standard errors for rows that are dependent within each value of these columns.",
    ),
    _method_option(
        "--hac",
        metavar="LAGS",
        callback=_lags,
        help="standard errors for a time series in the file's order; a number of lags, or 'auto'.",
    ),
    naming_options,
    click.option(
        "--categorical",
        metavar="A,B,...",
        callback=_names,
        help="Read these columns as categories.",
    ),
    click.option("--method", default=DEFAULT_METHOD, type=choice(*METHODS)),
    _method_option(
        "--contamination",
        metavar="ETA",
        callback=_contamination,
        help="an upper bound on the share of bad rows; 0 is least squares.  "
        "[default: auto, or 0.1 for sos]",
    ),
    _method_option(
        "--caution",
        type=choice("auto", "never", "always"),
        help="when to discount regions in which bad rows could hide.  [default: auto]",
    ),
    _method_option(
        "--cells",
        is_flag=True,
        default=None,
        help="also find single wrong cells, such as -999, and keep the rest of the row.",
    ),
    _method_option("--degree", type=int, metavar="T", help="fit a polynomial of this degree."),
    _method_option("--order", type=int, metavar="K", help="2, 4 or 6.  [default: 4]"),
    click.option(
        "--loss",
        type=choice("squared", "absolute", "likelihood", "huber"),
        metavar="NAME",
        help="sos and certify: squared or absolute. shrinkage: likelihood or huber.",
    ),
    _method_option(
        "--norm-bound",
        type=float,
        metavar="B",
        help="the standardised coefficients' greatest length.",
    ),
    _method_option(
        "--time-limit", type=float, metavar="SECONDS", help="stop then, with an honest gap."
    ),
    _method_option(
        "--kurtosis",
        type=float,
        metavar="K",
        help="the clean residuals' greatest kurtosis, also for certify.  [default: 4]",
    ),
    _method_option(
        "--family",
        type=choice(*FAMILIES, "negative_binomial"),
        metavar="NAME",
        callback=_family,
        help=f"for yes/no outcomes, counts and costs: {', '.join(FAMILIES[1:])}.",
    ),
    _method_option(
        "--alpha",
        "--penalty",
        "alpha",
        metavar="A",
        callback=_auto_or_numbers,
        help="the penalty.  [default: auto, by cross-validation]",
    ),
    _method_option(
        "--l1-ratio",
        type=float,
        metavar="R",
        help="1 is the lasso, 0 is ridge.  [default: 1]",
    ),
    _method_option(
        "--standardize/--no-standardize",
        default=None,
        help="penalise each column in its own units.  [default: with no --alpha]",
    ),
    _method_option(
        "--flip-probability",
        metavar="P",
        callback=_auto_or_numbers,
        help="the chance of a wrong label; 'P0,P1' for each class, or 'auto'.",
    ),
    _method_option("--likelihood", type=choice("weighted", "exact"), help="for flipped labels."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    click.option(
        "--rows",
        type=FILE,
        metavar="OUT",
        help="Write each row's verdict as CSV, TSV, Parquet or xlsx.",
    ),
    click.option("--report", type=FILE, metavar="OUT.html", help="Write a report with plots."),
    click.option(
        "--save", type=FILE, metavar="MODEL.json", help="Save the model, for predict and check."
    ),
)

study_options = _group(
    click.option(
        "--by", metavar="A,B,...", callback=_names, help="Fit each group of rows by itself."
    ),
    click.option(
        "--test",
        multiple=True,
        metavar="TEXT",
        help="Test a hypothesis such as 'a = b, c = 0'; repeatable.",
    ),
    click.option("--level", type=float, metavar="P", help="Also give intervals of this coverage."),
    click.option(
        "--coefficients", type=FILE, metavar="OUT", help="Write the table of coefficients."
    ),
    click.option("--covariance", type=FILE, metavar="OUT", help="Write their covariance."),
    click.option("--effects", type=FILE, metavar="OUT", help="Write the absorbed effects."),
)

file_options = _group(
    click.option(
        "--format",
        "file_format",
        type=choice("csv", "tsv", "parquet", "xlsx"),
        help="[default: by the file's suffix, or csv]",
    ),
    click.option(
        "--separator",
        metavar="CHAR",
        callback=_separator,
        help="Between cells; 'tab' for a tab.  [default: as the header shows]",
    ),
    click.option(
        "--decimal", metavar="CHAR", help="The decimal mark.  [default: as the numbers show]"
    ),
    click.option("--thousands", metavar="CHAR", help="The mark that groups digits, if any."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="The file's text encoding."),
    click.option(
        "--header-row",
        type=click.IntRange(1, LAST_HEADER_ROW),
        metavar="N",
        help="The header's line.  [default: the one with the named columns]",
    ),
    click.option(
        "--sheet",
        metavar="NAME",
        help="A workbook's sheet, or its number.  [default: the one with the named columns]",
    ),
    click.option(
        "--missing",
        multiple=True,
        metavar="TEXT",
        help="Another mark for a missing value; repeatable.",
    ),
    click.option(
        "--date-order",
        type=choice("dmy", "mdy", "ymd"),
        help="For dates such as 03/04/2024.  [default: as the dates show]",
    ),
    click.option(
        "--stream/--no-stream",
        default=None,
        help="Read in parts, with Dask.  [default: for a folder, several files or a huge one]",
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="A running Dask scheduler, whose workers see the same files.",
    ),
    click.option(
        "--progress/--no-progress",
        default=None,
        help="Show progress bars.  [default: for long work, on a terminal]",
    ),
)
