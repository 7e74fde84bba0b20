"""Opening a file as its name and the options describe it."""

import codecs
import io
import re
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import pandas as pd

from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.files import workbooks
from steadfit.files.source import (
    MOST_ROWS_NAMED,
    FrameSource,
    Notation,
    Source,
    check_mark,
    has_name,
    tidy_name,
)
from steadfit.files.text import misreads, ragged
from steadfit.files.text.sniffing import Dialect, Sniffer, how_read, respellings
from steadfit.files.wanted import Wanted

STANDARD_INPUT = Path("-")
PARQUET_SUFFIXES = (".parquet", ".pq")
TAB_SUFFIXES = (".tsv", ".tab")
SEPARATORS = {"csv": ",", "tsv": "\t"}
# A file's header and its marks are looked for in this much of it.
START_BYTES = 2**20


@dataclass(frozen=True)
class Layout:
    """Where a file's cells are. ``header_row`` is the 1-based line that holds the column names.

    What is None follows from the file's suffix, and from where the wanted columns are found.
    """

    format: str | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    header_row: int | None = None
    sheet: str | None = None


def format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return "xlsx"
    return "parquet" if suffix in PARQUET_SUFFIXES else "tsv" if suffix in TAB_SUFFIXES else "csv"


def open_table(
    path: Path, layout: Layout, notation: Notation, wanted: Wanted, progress: Progress
) -> Source:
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
            return _parquet(content, name, notation, wanted)
        if kind == "xlsx":
            with progress.stage(f"Reading {name}"):
                return _workbook(content, name, layout, notation, wanted)
    return open_texts({name: content}, kind, layout, notation, wanted, progress)[0]


def open_texts(
    contents: Mapping[str, Path | bytes],
    kind: str,
    layout: Layout,
    notation: Notation,
    wanted: Wanted,
    progress: Progress,
) -> list["TextSource"]:
    """The files of one table, by their names. The first has the notes on how they are read."""
    if layout.separator:
        check_mark("separator", layout.separator)
    sniffer = Sniffer(wanted, notation, layout.separator or None, layout.header_row)
    for name, content in contents.items():
        with _explaining_text(content, name, layout.encoding):
            start = _decoded_start(content, layout.encoding)
        sniffer.add(start, SEPARATORS[kind], 1 / len(contents))
    dialects = dict(zip(contents, sniffer.dialects(), strict=True))
    sources = [
        TextSource(contents[name], name, layout.encoding, dialect, progress)
        for name, dialect in dialects.items()
    ]
    pairs = zip(dialects.items(), respell(sources, wanted), strict=True)
    phrases = {
        name: [*dialect.phrases, *respellings(spelling)] for (name, dialect), spelling in pairs
    }
    sources[0].notes += how_read(phrases)
    sources[0].notes += dict.fromkeys(one.doubt for one in dialects.values() if one.doubt)
    return sources


def respell(sources: Sequence[Source], wanted: Wanted) -> list[dict[str, str]]:
    """Name the first source's columns as the user does, and those of the others as it does."""
    spellings = []
    for source in sources:
        spellings.append(wanted.spelling(source.names))
        source.rename(spellings[-1])
        wanted = Wanted.of(sources[0].names) if source is sources[0] else wanted
    return spellings


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that the user named is a column."""
    frame = frame.reset_index(drop=not has_name(frame.index), allow_duplicates=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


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
    """Delimited text. Empty rows are not data rows, and `is_unnamed` knows a nameless column.

    The ``always_missing`` marks count in verbatim columns too.
    """

    def __init__(
        self,
        content: Path | bytes,
        name: str,
        encoding: str,
        dialect: Dialect,
        progress: Progress,
        always_missing: Sequence[str] = (),
    ) -> None:
        self._content, self._name, self._encoding, self.dialect = content, name, encoding, dialect
        self._progress, self._always_missing = progress, always_missing
        self._has_wider_rows = False
        header = self._parse(header=None, nrows=1, dtype=str).iloc[0]
        names = [tidy_name(cell) or f"(column {place})" for place, cell in enumerate(header, 1)]
        super().__init__(names, dialect.notation)
        self._n_names = max((at for at, one in enumerate(header, 1) if tidy_name(one)), default=1)

    def _cells(self, as_text: Collection[str]) -> pd.DataFrame:
        table = self._body(as_text)
        # Pandas settles types a chunk at a time, and may have read 007 as 7 in a column of text.
        if mixed := [name for name, column in table.items() if _is_mixed(column)]:
            table = self._body([*as_text, *map(str, mixed)], verbatim=as_text)
        short = self._short_rows(table)
        is_blank = table.isna().all(axis=1) if table.iloc[:, 0].hasnans else None
        if is_blank is not None and is_blank.any():
            table = table[~is_blank | self._has_text()]
        table = table.set_axis(pd.RangeIndex(1, len(table) + 1))
        if swallowed := misreads.swallowed_rows(table, self.dialect.header.separator):
            self.notes.append(swallowed)
        if short:
            rows = self.named([position + 1 for position in short[:MOST_ROWS_NAMED]], len(short))
            self.notes.append(
                f"There are too few cells in {rows}, and the last ones were taken to be empty. If "
                "an earlier cell was lost, those after it are in the wrong columns."
            )
        return table

    def explain_absent(self, wanted: str) -> str:
        start = _decoded_start(self._content, self._encoding)
        advice = misreads.explain_layout(start, wanted, self.dialect.header)
        return advice or " ".join([super().explain_absent(wanted), *self.notes])

    def _body(
        self, as_text: Collection[str], verbatim: Collection[str] | None = None
    ) -> pd.DataFrame:
        verbatim = as_text if verbatim is None else verbatim
        marks = {
            name: [*self.notation.missing_marks(name in verbatim), *self._always_missing]
            for name in self.names
        }
        dtype = dict.fromkeys(as_text, str) or None
        with self._progress.stage(f"Reading {self._name}"):
            return self._rows(dtype=dtype, na_values=marks)

    def _has_text(self) -> pd.Series:
        """Only the text can tell an empty row from a row of NAs. One byte of each cell will do."""
        initials = self._rows(dtype="S1")
        return (initials != b"").any(axis=1)

    def _rows(self, **options: Any) -> pd.DataFrame:
        """Pandas refuses a row that is wider than the first, and cuts the first to the header."""
        n_columns = len(self.names)
        with self._lines() as lines:
            first = next(self._shapes(lines), None)
        if first is None or first.width <= n_columns:
            try:
                return self._parse(header=0, names=self.names, **options)
            except _SplitError:
                if not self._widths.has_wider_rows:
                    raise
        if spilling := self._widths.spilling:
            raise InputError(misreads.explain_spilling(self._name, spilling, n_columns))
        self._has_wider_rows = True
        return self._parse(header=0, names=self.names, usecols=range(n_columns), **options)

    def _short_rows(self, table: pd.DataFrame) -> list[int]:
        if not table.iloc[:, self._n_names - 1].hasnans:
            return []
        if not self._has_wider_rows:
            with self._lines() as lines:
                count = ragged.count_separators(lines, self.dialect.header.separator)
            if count == (len(table) + 1) * (len(self.names) - 1):
                return []
        return self._widths.short

    @cached_property
    def _widths(self) -> ragged.Widths:
        with self._lines() as lines:
            return ragged.Widths.of(self._shapes(lines), self._n_names, len(self.names))

    def _shapes(self, lines: IO[str]) -> Iterator[ragged.Shape]:
        return ragged.shapes(lines, self.dialect.header.separator, self.dialect.header.row - 1)

    @contextmanager
    def _lines(self) -> Iterator[IO[str]]:
        """From the header on."""
        with _explaining_text(self._content, self._name, self._encoding):
            is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
            encoding = "utf-8-sig" if is_utf8 else self._encoding
            with io.TextIOWrapper(_stream(self._content), encoding, newline="") as lines:
                ragged.skip(lines, self.dialect.header.separator, self.dialect.header.row - 1)
                yield lines

    def _parse(self, **options: Any) -> pd.DataFrame:
        content, name, header = self._content, self._name, self.dialect.header
        with _explaining_text(content, name, self._encoding), ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            if header.row > 1:
                text: IO[Any] | Path = stack.enter_context(self._lines())
            else:  # Given a path, and not an open file, pandas can read on several cores.
                text = io.BytesIO(content) if isinstance(content, bytes) else content.absolute()
            try:
                return pd.read_csv(
                    text,
                    compression=None,
                    encoding=None if header.row > 1 else self._encoding,
                    sep=header.separator,
                    decimal=self.dialect.notation.decimal,
                    skipinitialspace=True,
                    keep_default_na=False,
                    index_col=False,
                    **options,
                )
            except pd.errors.EmptyDataError:
                raise InputError(f"{name} has no header on line {header.row} or after.") from None


class _SplitError(InputError):
    """The text cannot be split into rows of cells."""


@contextmanager
def _explaining_text(content: Path | bytes, name: str, encoding: str) -> Iterator[None]:
    try:
        with _opening(name):
            yield
    except UnicodeError:
        raise InputError(misreads.explain_undecodable(name, _start(content), encoding)) from None
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not a known encoding.") from None
    except pd.errors.ParserError as error:
        raise _SplitError(
            f"Cannot read {name} as CSV: {str(error).strip()}. Look for an unclosed quote."
        ) from None


def _start(content: Path | bytes) -> bytes:
    with _stream(content) as stream:
        return stream.read(START_BYTES)


def _decoded_start(content: Path | bytes, encoding: str) -> str:
    """In whole lines, since the last could end within a number or a character."""
    start = _start(content)
    text = start.decode(encoding, "replace").removeprefix("\ufeff")
    return text if len(start) < START_BYTES else text[: max(map(text.rfind, "\r\n")) + 1]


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


def _parquet(content: Path | bytes, name: str, notation: Notation, wanted: Wanted) -> Source:
    with _stream(content) as stream, decoding(name, "Parquet"):
        frame = with_index_as_columns(pd.read_parquet(stream, engine="pyarrow"))
    source = FrameSource(frame, notation, is_file=True)
    source.notes += how_read({name: respellings(*respell([source], wanted))})
    return source


def _workbook(
    content: Path | bytes, name: str, layout: Layout, notation: Notation, wanted: Wanted
) -> Source:
    with _stream(content) as stream, decoding(name, "xlsx"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it cannot keep.
        workbook = workbooks.Workbook(stream, notation)
        sheet = workbook.choose(layout.sheet, wanted, layout.header_row)
    dialect, where = sheet.dialect, f"{name}, sheet {sheet.name!r},"
    source = TextSource(sheet.text.encode(), where, "utf-8", dialect, Progress(), [workbooks.ERROR])
    phrases = [*dialect.phrases, *respellings(*respell([source], wanted))]
    source.notes += how_read({name: phrases}) + sheet.notes
    return source
