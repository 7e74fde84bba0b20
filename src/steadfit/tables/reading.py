"""Opening a file as its name and the options describe it, and explaining a read that fails."""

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
from steadfit.tables.source import FrameSource, Notation, Source, check_mark, tidy_name

STANDARD_INPUT = Path("-")
PARQUET_SUFFIXES = (".parquet", ".pq")
TAB_SUFFIXES = (".tsv", ".tab")

COMMON_SEPARATORS = (",", ";", "\t", "|", " ")
# How far down an explanation looks for the header.
HEADER_SEARCH_LINES = 20
# These only explain a failed read. They never decide how a file is read.
_SIGNATURES = {
    b"PK\x03\x04": "a workbook or a zip archive. If it is a workbook, use --format xlsx",
    b"PAR1": "a Parquet file: use --format parquet",
    b"\xd0\xcf\x11\xe0": "an old Excel file. Save it as xlsx or CSV",
    b"\x1f\x8b": "a gzip archive. Unpack it, or pipe it in: gunzip -c FILE | steadfit fit -",
}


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
    separator = layout.separator or ("\t" if kind == "tsv" else ",")
    check_mark("separator", separator)
    return TextSource(content, name, replace(layout, separator=separator), notation, progress)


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
        self._note_swallowed_rows(table := table.set_axis(pd.RangeIndex(1, len(table) + 1)))
        return table

    def explain_absent(self, wanted: str) -> str:
        if (found := self._layout_with_column(wanted)) is None:
            return " ".join([super().explain_absent(wanted), *self.notes])
        causes, options = [], []
        if found.separator != self._layout.separator:
            mark = "tab" if found.separator == "\t" else repr(found.separator)
            causes.append(f"the cells are separated by {mark}")
            options.append(f"--separator {mark}")
        if found.header_row != self._layout.header_row:
            causes.append(f"the header is on line {found.header_row}")
            options.append(f"--header-row {found.header_row}")
        return f"It looks as if {' and '.join(causes)}: use {' '.join(options)}."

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
            for signature, kind in _SIGNATURES.items():
                if self._start().startswith(signature):
                    raise InputError(f"{name} is not text. It looks like {kind}.") from None
            raise InputError(
                f"{name} is not {layout.encoding} text. If it is a CSV file, name its encoding, "
                "such as --encoding cp1252 or --encoding utf-16."
            ) from None
        except LookupError:
            raise InputError(f"--encoding {layout.encoding!r} is not a known encoding.") from None
        except pd.errors.EmptyDataError:
            raise InputError(
                f"{name} has no header on line {layout.header_row} or after."
            ) from None
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise InputError(_explain_ragged(str(error), name)) from None

    def _start(self) -> bytes:
        with _stream(self._content) as stream:
            return stream.read(2**20)

    def _layout_with_column(self, wanted: str) -> Layout | None:
        """The separator and header line under which the start of the file has the column."""
        text = self._start().decode(self._layout.encoding, "replace").lstrip("\ufeff")
        lines = text.splitlines()[:HEADER_SEARCH_LINES]
        for separator in (self._layout.separator, *COMMON_SEPARATORS):
            for number, line in enumerate(lines, start=1):
                cells = [tidy_name(cell).strip('"') for cell in line.split(separator)]
                # A title or a name may contain the word; a header is as wide as its rows.
                is_wide = any(len(row.split(separator)) == len(cells) > 1 for row in lines[number:])
                found = replace(self._layout, separator=separator, header_row=number)
                if wanted in cells and is_wide and found != self._layout:
                    return found
        return None

    def _note_swallowed_rows(self, table: pd.DataFrame) -> None:
        """Two stray quotes make one cell of all the rows between them, in a valid file."""
        separator = re.escape(str(self._layout.separator))
        whole_row = rf"\n(?:[^\n{separator}]*{separator}){{{len(table.columns) - 1}}}"
        for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
            text = column.dropna().astype(str)
            text = text[text.str.contains("\n", regex=False)]
            if rows := [row for row, cell in text.items() if re.search(whole_row, cell)]:
                self.notes.append(
                    f"The cell of {name!r} in data row {rows[0]} spans lines that look like rows. "
                    "If a stray quote opens it, those rows were lost."
                )
                return


def _stream(content: Path | bytes) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


@contextmanager
def _opening(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


@contextmanager
def _decoding(name: str, kind: str) -> Iterator[None]:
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
    with _stream(content) as stream, _decoding(name, "Parquet"):
        frame = pd.read_parquet(stream, engine="pyarrow")
    frame = frame.reset_index(drop=not all(frame.index.names), allow_duplicates=True)
    return FrameSource(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), notation, is_file=True)


def _workbook(content: Path | bytes, name: str, layout: Layout, notation: Notation) -> Source:
    """A sheet's cells have no common type, so it is read as the CSV file that it would export."""
    with _stream(content) as stream, _decoding(name, "xlsx"), warnings.catch_warnings():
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


def _explain_ragged(error: str, name: str) -> str:
    if counts := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", error):
        cause = f"line {counts[2]} has {counts[3]} cells, and the header has {counts[1]}"
    elif "Length of header" in error:
        cause = "data row 1 has more cells than the header has names"
    else:
        return f"Cannot read {name} as CSV: {error.strip()}. Look for an unclosed quote."
    return (
        f"Cannot read {name}: {cause}. Put quotes around cells that contain the separator, "
        "and check --separator and --header-row."
    )
