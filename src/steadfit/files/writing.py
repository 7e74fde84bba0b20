"""Writing files so that a failure leaves the old one whole, and text in a table stays text."""

import errno
import os
import re
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.files.formats import SEPARATORS, format_of, needing_extra

# A spreadsheet takes a cell of a CSV file for a formula if it starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
WORKBOOK_ROWS = 2**20
CHUNK_ROWS = 50_000
LIBRARIES = {"parquet": "pyarrow", "xlsx": "openpyxl"}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENDING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A signal that would end the process at once runs its ``finally`` blocks first.

    This is only for writing: Python's handlers must wait for a long call of compiled code.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [one for one in _ENDING_SIGNALS if is_main and signal.getsignal(one) is signal.SIG_DFL]

    def leave(number: int, _: object) -> None:
        for one in taken:
            signal.signal(one, signal.SIG_IGN)  # A second one must not cut the clearing up short.
        raise SystemExit(128 + number)

    try:
        for one in taken:
            signal.signal(one, leave)
        yield
    finally:
        for one in taken:
            signal.signal(one, signal.SIG_DFL)


def check_writable(path: Path, *, is_table: bool) -> None:
    """By a trial, since permissions say nothing of a read-only disk or a network share."""
    if is_table and (kind := format_of(path)) in LIBRARIES:
        with needing_extra(f"Writing {kind}"):
            import_module(LIBRARIES[kind])
    if path.exists() and not (path.is_file() or path.is_dir()):
        if not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}: {os.strerror(errno.EACCES)}.")
        return
    draft = draft_beside(Path(os.path.realpath(path)))
    with unwinding_on_signals():
        try:
            draft.touch(exist_ok=False)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: no file can be made in {draft.parent} ({error.strerror})."
            ) from None
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of ``path`` only once it is complete."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device must stay one.
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = draft_beside(target)
    with unwinding_on_signals():
        try:
            with draft.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, target)
        except OSError as error:
            error.filename = os.fspath(path)  # The user has never heard of the draft.
            raise
        finally:
            with suppress(OSError):
                draft.unlink()


def draft_beside(path: Path) -> Path:
    return path.with_name(f".steadfit-{secrets.token_hex(8)}.tmp")


def write_table(table: pd.DataFrame, path: Path, progress: Progress) -> None:
    """As CSV, TSV, Parquet or xlsx, by the suffix of ``path``, without the index."""
    kind = format_of(path)
    with needing_extra(f"Writing {kind}"), replacing(path) as stream:
        if kind == "parquet":
            table.to_parquet(stream, engine="pyarrow", index=False)
        elif kind == "xlsx":
            _write_workbook(table, stream, progress)
        else:
            write_text(table, stream, SEPARATORS[kind], progress)


def write_text(
    table: pd.DataFrame,
    stream: IO[bytes],
    separator: str,
    progress: Progress,
    *,
    header: bool = True,
) -> None:
    """An apostrophe goes before text that a spreadsheet would evaluate."""
    for start in progress.steps(range(0, max(len(table), 1), CHUNK_ROWS), "Writing"):
        chunk = table.iloc[start : start + CHUNK_ROWS].rename(columns=_inert)
        for name in chunk.select_dtypes(exclude=["number", "bool"]):
            chunk[name] = chunk[name].map(_inert, na_action="ignore")
        text = chunk.to_csv(
            sep=separator, index=False, header=header and not start, lineterminator="\n"
        )
        stream.write(text.encode())


def _inert(text: Any) -> str:
    """The writer would not quote a lone carriage return, and a reader starts a row at one."""
    text = str(text).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.lstrip(" \n").startswith(FORMULA_STARTS) else text


def _write_workbook(table: pd.DataFrame, stream: IO[bytes], progress: Progress) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    if len(table) >= WORKBOOK_ROWS:
        raise InputError(
            f"A sheet holds {WORKBOOK_ROWS - 1:,} data rows, and there are {len(table):,}. Write "
            "CSV or Parquet instead."
        )
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def cell(value: Any) -> Any:
        if pd.isna(value) is True:
            return None
        if isinstance(value, Real | np.bool_) and np.isfinite(float(value)):
            return value
        text = WriteOnlyCell(sheet, _NOT_XML.sub("\ufffd", str(value)))
        text.data_type = "s"  # It would otherwise be a formula if it starts with "=".
        return text

    sheet.append([cell(name) for name in table.columns])
    for start in progress.steps(range(0, len(table), CHUNK_ROWS), "Writing"):
        for row in table.iloc[start : start + CHUNK_ROWS].itertuples(index=False):
            sheet.append([cell(value) for value in row])
    workbook.save(stream)
