"""Opening a file as its name and the options describe it."""

import io
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pandas as pd

from steadfit.core.errors import InputError, listed
from steadfit.core.progress import Progress
from steadfit.tables import misreads
from steadfit.tables.source import FrameSource, Notation, Source, check_mark, tidy_name

STANDARD_INPUT = Path("-")
PARQUET_SUFFIXES = (".parquet", ".pq")
TAB_SUFFIXES = (".tsv", ".tab")
SEPARATORS = {"csv": ",", "tsv": "\t"}


@dataclass(frozen=True)
class Layout:
    """Where a file's cells are. ``header_row`` is the 1-based line that holds the column names.

    ``format`` and ``separator`` follow from the file's suffix if they are None.
    """

    format: str | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    header_row: int = 1
    sheet: str | None = None


def format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return "xlsx"
    return "parquet" if suffix in PARQUET_SUFFIXES else "tsv" if suffix in TAB_SUFFIXES else "csv"


def open_table(path: Path, layout: Layout, notation: Notation, progress: Progress) -> Source:
    """The table in ``path``, or on standard input for "-". Its rows are numbered from 1."""
    kind = layout.format or format_of(path)
    name = "standard input" if path == STANDARD_INPUT else str(path)
    if layout.sheet is not None and kind != "xlsx":
        raise InputError(f"--sheet applies to xlsx files, and {name} is read as {kind}.")
    with _opening(name):
        if path == STANDARD_INPUT:
            content: Path | bytes = sys.stdin.buffer.read()
        else:  # A pipe can be read only once.
            content = path if path.is_file() else path.read_bytes()
        if kind == "parquet":
            return _parquet(content, name, notation)
        if kind == "xlsx":
            with progress.stage(f"Reading {name}"):
                return _workbook(content, name, layout, notation)
    return TextSource(content, name, with_separator(layout, kind), notation, progress)


def with_separator(layout: Layout, kind: str) -> Layout:
    separator = layout.separator or SEPARATORS[kind]
    check_mark("separator", separator)
    return replace(layout, separator=separator)


def parquet_source(frame: pd.DataFrame, notation: Notation) -> Source:
    """An index that the user named is a column. Dask gives a name of its own to any other."""
    is_named = all(name not in (None, "", "__null_dask_index__") for name in frame.index.names)
    frame = frame.reset_index(drop=not is_named, allow_duplicates=True)
    return FrameSource(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), notation, is_file=True)


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"\(column \d+\)", name) is not None


@contextmanager
def needing_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(
            f"{what} needs the extra 'files'. Install it with: pip install pyarrow openpyxl"
        ) from None


class TextSource(Source):
    """Delimited text. Empty rows are not data rows, and `is_unnamed` knows a nameless column."""

    def __init__(
        self,
        content: Path | bytes,
        name: str,
        layout: Layout,
        notation: Notation,
        progress: Progress,
    ) -> None:
        self._content, self._name, self._layout, self.notation = content, name, layout, notation
        self._progress = progress
        header = self._parse(header=None, nrows=1, dtype=str).iloc[0]
        names = [tidy_name(cell) or f"(column {place})" for place, cell in enumerate(header, 1)]
        super().__init__(names, notation)

    def _cells(self, as_text: Collection[str]) -> pd.DataFrame:
        table = self._body(as_text)
        # Pandas settles types a chunk at a time, and may have read 007 as 7 in a column of text.
        if mixed := [name for name, column in table.items() if _is_mixed(column)]:
            table = self._body([*as_text, *map(str, mixed)], verbatim=as_text)
        is_blank = table.isna().all(axis=1) if table.iloc[:, 0].hasnans else None
        if is_blank is not None and is_blank.any():
            table = table[~is_blank | self._has_text()]
        table = table.set_axis(pd.RangeIndex(1, len(table) + 1))
        self.notes += misreads.doubts(table, str(self._layout.separator), self.notation.decimal)
        return table

    def explain_absent(self, wanted: str) -> str:
        layout = self._layout
        start = self._start().decode(layout.encoding, "replace")
        advice = misreads.explain_layout(start, wanted, str(layout.separator), layout.header_row)
        return advice or " ".join([super().explain_absent(wanted), *self.notes])

    def _body(
        self, as_text: Collection[str], verbatim: Collection[str] | None = None
    ) -> pd.DataFrame:
        verbatim = as_text if verbatim is None else verbatim
        marks = {name: self.notation.missing_marks(name in verbatim) for name in self.names}
        dtype = dict.fromkeys(as_text, str) or None
        with self._progress.stage(f"Reading {self._name}"):
            return self._parse(header=0, names=self.names, dtype=dtype, na_values=marks)

    def _has_text(self) -> pd.Series:
        """Only the text can tell an empty row from a row of NAs. One byte of each cell will do."""
        initials = self._parse(header=0, names=self.names, dtype="S1")
        return (initials != b"").any(axis=1)

    def _parse(self, **options: Any) -> pd.DataFrame:
        content = self._content
        with self._explaining(), warnings.catch_warnings():
            # Pandas only warns when it cuts off cells that have no column.
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                # Given a path, and not an open file, pandas can read on several cores.
                io.BytesIO(content) if isinstance(content, bytes) else content.absolute(),
                compression=None,
                encoding=self._layout.encoding,
                sep=self._layout.separator,
                decimal=self.notation.decimal,
                skiprows=self._layout.header_row - 1,
                skipinitialspace=True,
                keep_default_na=False,
                index_col=False,
                **options,
            )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        name, layout = self._name, self._layout
        try:
            with _opening(name):
                yield
        except UnicodeError:
            cause = misreads.explain_undecodable(name, self._start(), layout.encoding)
            raise InputError(cause) from None
        except LookupError:
            raise InputError(f"--encoding {layout.encoding!r} is not a known encoding.") from None
        except pd.errors.EmptyDataError:
            raise InputError(
                f"{name} has no header on line {layout.header_row} or after."
            ) from None
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise InputError(misreads.explain_ragged(name, str(error))) from None

    def _start(self) -> bytes:
        with _stream(self._content) as stream:
            return stream.read(2**20)


def _stream(content: Path | bytes) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


@contextmanager
def _opening(name: str) -> Iterator[None]:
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


def _is_mixed(column: pd.Series) -> bool:
    return column.dtype == object and pd.api.types.infer_dtype(column) not in ("string", "boolean")


def _parquet(content: Path | bytes, name: str, notation: Notation) -> Source:
    with _stream(content) as stream, decoding(name, "Parquet"):
        return parquet_source(pd.read_parquet(stream, engine="pyarrow"), notation)


def _workbook(content: Path | bytes, name: str, layout: Layout, notation: Notation) -> Source:
    """A sheet's cells have no common type, so it is read as the CSV file that it would export."""
    with _stream(content) as stream, decoding(name, "xlsx"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it cannot keep.
        workbook = pd.ExcelFile(stream, engine="openpyxl")
        sheets = [str(sheet) for sheet in workbook.sheet_names]
        sheet = _chosen_sheet(sheets, layout.sheet)
        cells = pd.read_excel(workbook, sheet, header=None, dtype=object, keep_default_na=False)

    def written(cell: Any) -> Any:
        return str(cell).replace(".", notation.decimal) if isinstance(cell, float) else cell

    text = cells.map(written, na_action="ignore").to_csv(header=False, index=False, na_rep="#N/A")
    plain = Layout(separator=",", header_row=layout.header_row)
    source = TextSource(text.encode(), f"{name}, sheet {sheet!r},", plain, notation, Progress())
    if layout.sheet is None and len(sheets) > 1:
        others = listed([repr(other) for other in sheets[1:]])
        source.notes.append(f"Read the first sheet, {sheet!r}. --sheet chooses from {others}.")
    return source


def _chosen_sheet(sheets: list[str], wanted: str | None) -> str:
    by_number = {str(number): sheet for number, sheet in enumerate(sheets, start=1)}
    if wanted is None or wanted in sheets:
        return wanted or sheets[0]
    if wanted in by_number:
        return by_number[wanted]
    raise InputError(
        f"There is no sheet {wanted!r}. The workbook has {listed([repr(one) for one in sheets])}."
    )
