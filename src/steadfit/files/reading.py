"""Opening a file as its name and the options describe it."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.files import workbooks
from steadfit.files.formats import SEPARATORS, decoding, format_of, opening, stream_of
from steadfit.files.source import FrameSource, Notation, Source, check_mark, has_name
from steadfit.files.text.delimited import TextSource, decoded_start, explaining_text
from steadfit.files.text.sniffing import Sniffer, how_read, respellings
from steadfit.files.wanted import Wanted

STANDARD_INPUT = Path("-")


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


def open_table(
    path: Path, layout: Layout, notation: Notation, wanted: Wanted, progress: Progress
) -> Source:
    """The table in ``path``, or on standard input for "-". Its rows are numbered from 1."""
    kind = layout.format or format_of(path)
    name = "standard input" if path == STANDARD_INPUT else str(path)
    if layout.sheet is not None and kind != "xlsx":
        raise InputError(f"--sheet applies to xlsx files, and {name} is read as {kind}.")
    with opening(name):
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
) -> list[TextSource]:
    """The files of one table, by their names. The first has the notes on how they are read."""
    if layout.separator:
        check_mark("separator", layout.separator)
    sniffer = Sniffer(wanted, notation, layout.separator or None, layout.header_row)
    for name, content in contents.items():
        with explaining_text(content, name, layout.encoding):
            start = decoded_start(content, layout.encoding)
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


def _parquet(content: Path | bytes, name: str, notation: Notation, wanted: Wanted) -> Source:
    with stream_of(content) as stream, decoding(name, "Parquet"):
        frame = with_index_as_columns(pd.read_parquet(stream, engine="pyarrow"))
    source = FrameSource(frame, notation, is_file=True)
    source.notes += how_read({name: respellings(*respell([source], wanted))})
    return source


def _workbook(
    content: Path | bytes, name: str, layout: Layout, notation: Notation, wanted: Wanted
) -> Source:
    with stream_of(content) as stream, decoding(name, "xlsx"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it cannot keep.
        workbook = workbooks.Workbook(stream, notation)
        sheet = workbook.choose(layout.sheet, wanted, layout.header_row)
    dialect, where = sheet.dialect, f"{name}, sheet {sheet.name!r},"
    source = TextSource(sheet.text.encode(), where, "utf-8", dialect, Progress(), [workbooks.ERROR])
    phrases = [*dialect.phrases, *respellings(*respell([source], wanted))]
    source.notes += how_read({name: phrases}) + sheet.notes
    return source
