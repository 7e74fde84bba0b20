"""The kinds of file, and the messages for one that cannot be opened or decoded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from steadfit.core.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")
TAB_SUFFIXES = (".tsv", ".tab")
SEPARATORS = {"csv": ",", "tsv": "\t"}


def format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return "xlsx"
    return "parquet" if suffix in PARQUET_SUFFIXES else "tsv" if suffix in TAB_SUFFIXES else "csv"


def stream_of(content: Path | bytes) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


@contextmanager
def opening(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    """A damaged file can make a reader of archives and XML raise almost anything."""
    try:
        with needing_extra(f"Reading {kind}"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {name} as {kind}: {cause}.") from None


@contextmanager
def needing_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(
            f"{what} needs the extra 'files'. Install it with: pip install pyarrow openpyxl"
        ) from None
