"""The commands that apply a saved model to new rows."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
import pandas as pd

from steadfit.analysis import comparing
from steadfit.analysis.result import load
from steadfit.cli import printing
from steadfit.cli.files import Files
from steadfit.core.progress import Progress
from steadfit.files.reading import STANDARD_INPUT
from steadfit.files.wanted import Wanted
from steadfit.files.writing import write_text
from steadfit.model.checking import INCOMPLETE, UNSEEN
from steadfit.model.new_rows import NewRows


def predict(given: Mapping[str, Any]) -> None:
    files, analysis = _files(given), load(given["model"])
    with files.on_scheduler():
        table = files.open(_wanted(analysis._model.predictor.encoding.inputs))
        _write(analysis._predicting(table, given["interval"], given["level"]), files)


def check(given: Mapping[str, Any]) -> None:
    files, analysis = _files(given), load(given["model"])
    checker, inputs = analysis._model.checker, analysis._model.predictor.encoding.inputs
    inputs = {**(checker.response.inputs if checker else {}), **inputs}
    named = [given["label"], *(name for name in given["keep"] if name != ".")]
    with files.on_scheduler():
        rows = analysis._checking(
            files.open(_wanted(inputs, *named)), given["label"], given["keep"]
        )
        _write(rows, files, _needing_a_look if given["flagged"] else None)


def compare(given: Mapping[str, Any]) -> None:
    paths = given["models"]
    are_distinct = len({path.stem for path in paths}) == len(paths)
    models = {path.stem if are_distinct else str(path): load(path) for path in paths}
    table = comparing.compare(models, digits=given["digits"], stars=given["stars"])
    if given["style"] == "csv":
        cells = table.to_frame().reset_index(names="", allow_duplicates=True)
        write_text(cells, sys.stdout.buffer, ",", Progress())
    else:
        click.echo(getattr(table, f"to_{given['style']}")())


def _files(given: Mapping[str, Any]) -> Files:
    output = None if given["output"] == STANDARD_INPUT else given["output"]
    files = Files.find({**given, "output": output})
    files.check_outputs(["output"], given["model"])
    return files


def _wanted(inputs: Mapping[str, str], *others: str | None) -> Wanted:
    return Wanted.of([*inputs, *others], [name for name in inputs if inputs[name] == "category"])


def _needing_a_look(frame: pd.DataFrame, number: int) -> pd.DataFrame:
    return frame[frame["outlier"] | frame["kind"].isin([UNSEEN, INCOMPLETE])]


def _write(
    rows: NewRows, files: Files, chosen: Callable[[pd.DataFrame, int], pd.DataFrame] | None = None
) -> None:
    with _collecting_warnings(raised := list[str]()):
        parts, notes = rows.numbered()
    printing.warn(notes + raised)
    files.write(parts if chosen is None else parts.map(chosen), files.given["output"])


@contextmanager
def _collecting_warnings(notes: list[str]) -> Iterator[None]:
    """From all threads, Dask's among them: the command has the process to itself."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    notes += dict.fromkeys(str(warning.message) for warning in caught)
