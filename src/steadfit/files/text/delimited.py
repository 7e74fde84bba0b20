"""The cells of a delimited text file, once its dialect is known."""

import codecs
import io
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import pandas as pd

from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.files.formats import opening, stream_of
from steadfit.files.source import MOST_ROWS_NAMED, Source, header_name, tidy_name
from steadfit.files.text import misreads, ragged
from steadfit.files.text.sniffing import Dialect

# A file's header and its marks are looked for in this much of it.
START_BYTES = 2**20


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
        names = [header_name(cell, place) for place, cell in enumerate(header, 1)]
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
        start = decoded_start(self._content, self._encoding)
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
        with explaining_text(self._content, self._name, self._encoding):
            is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
            encoding = "utf-8-sig" if is_utf8 else self._encoding
            with io.TextIOWrapper(stream_of(self._content), encoding, newline="") as lines:
                ragged.skip(lines, self.dialect.header.separator, self.dialect.header.row - 1)
                yield lines

    def _parse(self, **options: Any) -> pd.DataFrame:
        content, name, header = self._content, self._name, self.dialect.header
        with explaining_text(content, name, self._encoding), ExitStack() as stack:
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
def explaining_text(content: Path | bytes, name: str, encoding: str) -> Iterator[None]:
    try:
        with opening(name):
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
    with stream_of(content) as stream:
        return stream.read(START_BYTES)


def decoded_start(content: Path | bytes, encoding: str) -> str:
    """In whole lines, since the last could end within a number or a character."""
    start = _start(content)
    text = start.decode(encoding, "replace").removeprefix("\ufeff")
    return text if len(start) < START_BYTES else text[: max(map(text.rfind, "\r\n")) + 1]


def _is_mixed(column: pd.Series) -> bool:
    return column.dtype == object and pd.api.types.infer_dtype(column) not in ("string", "boolean")
