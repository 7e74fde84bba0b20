"""Writing a table in parts, so that an interrupted run leaves nothing that looks complete."""

import io
import operator
import re
import shutil
from functools import partial
from pathlib import Path
from typing import IO

import pandas as pd

from steadfit.core.errors import InputError
from steadfit.core.partitions import Partitions
from steadfit.core.progress import Progress
from steadfit.files.formats import SEPARATORS, format_of
from steadfit.files.writing import (
    draft_beside,
    replacing,
    unwinding_on_signals,
    write_table,
    write_text,
)

_PART = re.compile(r"part-\d+\.(parquet|csv)")


def is_folder_of_parts(path: Path) -> bool:
    """A name that ends in .csv or .tsv is one file, which is written a part at a time."""
    return not path.suffix or format_of(path) == "parquet"


def check_replaceable(path: Path) -> None:
    """An old folder is replaced whole, so it may hold nothing but an earlier run's parts."""
    if format_of(path) == "xlsx":
        raise InputError(f"{path} cannot be written in parts. Use .csv, .tsv or .parquet.")
    if path.is_dir() and (others := [one for one in path.iterdir() if not _is_part(one)]):
        raise InputError(f"{path} is a folder that holds {others[0].name}. Choose another name.")


def write_parts(parts: Partitions[pd.DataFrame], path: Path) -> None:
    """Each part's index becomes its column "row". The workers write a folder's files."""
    if not is_folder_of_parts(path):
        with replacing(path) as stream:
            write_joined(parts, stream, SEPARATORS[format_of(path)])
        return
    with unwinding_on_signals():
        _write_folder(parts, path)


def _write_folder(parts: Partitions[pd.DataFrame], path: Path) -> None:
    target = path.resolve()
    draft, old = draft_beside(target), draft_beside(target)
    try:
        draft.mkdir()
        write = partial(_write_part, draft, ".parquet" if path.suffix else ".csv")
        n_written = parts.summarize("Writing", write, operator.add)
        if sum(map(_is_part, draft.iterdir())) != n_written:
            raise InputError(
                f"The workers must share the folder {target.parent} with this machine."
            )
        if target.exists():
            target.rename(old)
        draft.rename(target)
    except OSError as error:
        error.filename = str(path)  # The user has never heard of the draft.
        raise
    finally:
        if draft.exists():  # Once it has another name, tasks that still run cannot add to it.
            shutil.rmtree(draft.rename(draft_beside(target)), ignore_errors=True)
        if old.exists() and not target.exists():
            old.rename(target)
        elif old.exists():
            shutil.rmtree(old) if old.is_dir() else old.unlink()


def write_joined(parts: Partitions[pd.DataFrame], stream: IO[bytes], separator: str) -> None:
    for text in parts.each("Writing", partial(_as_text, separator)):
        stream.write(text)


def _is_part(path: Path) -> bool:
    return path.is_file() and _PART.fullmatch(path.name) is not None


def _write_part(folder: Path, suffix: str, frame: pd.DataFrame, number: int) -> int:
    write_table(frame.reset_index(names="row"), folder / f"part-{number:06}{suffix}", Progress())
    return 1


def _as_text(separator: str, frame: pd.DataFrame, number: int) -> bytes:
    stream = io.BytesIO()
    write_text(frame.reset_index(names="row"), stream, separator, Progress(), header=number == 0)
    return stream.getvalue()
