"""The command ``fit`` for groups of rows, or for several responses."""

from collections.abc import Mapping, Sequence
from typing import Any

import click
import pandas as pd

from steadfit.analysis.groups import analyze_each
from steadfit.cli import printing
from steadfit.cli.files import Files
from steadfit.core.errors import InputError
from steadfit.core.partitions import OnePartition
from steadfit.core.progress import Progress
from steadfit.design.cleaning import Roles
from steadfit.files.parts.tables import Table
from steadfit.files.writing import write_table
from steadfit.formula.terms import Formula
from steadfit.methods import METHODS

_FOR_ONE_FIT = ("save", "report", "covariance", "effects", "test", "level", "stability")


def fit_each(
    files: Files,
    table: Table,
    formulas: Sequence[Formula],
    roles: Roles,
    by: Sequence[str],
    options: Mapping[str, Any],
    *,
    certifies: bool,
) -> None:
    given = files.given
    if refused := ["certify"] * certifies + [
        f"--{name}" for name in _FOR_ONE_FIT if given.get(name)
    ]:
        raise InputError(f"{refused[0]} is for one fit, and not for --by or several responses.")
    options = {**options, "verbose": files.progress(is_long=True).verbose}
    fits = analyze_each(table, formulas, roles, by, METHODS[given["method"]], options)
    printing.warn(fits.warnings)
    if given["coefficients"] is not None:
        write_table(fits.coefficients, given["coefficients"], Progress())
    if given["rows"] is not None:
        frames = [result.rows for result in fits.values()]
        rows = fits._beside_keys(pd.concat(frames), list(map(len, frames)))
        files.write(OnePartition(rows), given["rows"])
    if not given["as_json"]:
        click.echo(str(fits))
        return
    document = {
        "fits": [{"key": key, **printing.described(result)} for key, result in fits.items()],
        "failures": [{"key": key, "reason": reason} for key, reason in fits.failures.items()],
        "warnings": fits.warnings,
    }
    click.echo(printing.json_text(document))
