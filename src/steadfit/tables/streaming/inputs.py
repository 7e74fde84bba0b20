"""A table in partitions: a Dask data frame, or files that are read in pieces."""

import os
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.core import dask_files
from steadfit.core.errors import InputError, listed
from steadfit.core.partitions import Partitions
from steadfit.core.progress import Progress
from steadfit.tables import reading
from steadfit.tables.reading import Layout, TextSource
from steadfit.tables.source import FrameSource, Notation, Source, tidy_name


@dataclass(frozen=True)
class PartedTable:
    """``header`` names the columns, and is never read. ``text_columns`` may hold text.

    ``sources`` gives a source for each partition, with at least the columns that it is asked for.
    The rows of a file's partition are numbered from 1.
    """

    header: Source
    text_columns: Sequence[str]
    index: pd.Index
    sources: Callable[[Collection[str]], Partitions[Source]]


def of_frame(frame: Any, missing: Sequence[str], progress: Progress) -> PartedTable:
    if not dask_files.is_frame(frame) or frame.ndim != 2:
        raise InputError(f"The table must be a data frame, got a Dask {type(frame).__name__}.")
    empty, notation = dask_files.empty_frame(frame), Notation(missing=tuple(missing))

    def sources(columns: Collection[str]) -> Partitions[Source]:
        used = _with_columns(frame, columns)
        parts = Partitions.numbered(dask_files.frame_pieces(used), progress, used)
        return parts.map(partial(_frame_source, notation))

    return PartedTable(FrameSource(empty, notation), _text_columns(empty), empty.index, sources)


def of_files(
    paths: Sequence[Path], base: Path, layout: Layout, notation: Notation, progress: Progress
) -> PartedTable:
    """The files, which are in the folder ``base``, must have the same columns, in any order."""
    kind = layout.format or reading.format_of(paths[0])
    if kind == "xlsx" or layout.sheet is not None:
        raise InputError("Workbooks cannot be read in parts. Give one file, or CSV or Parquet.")
    if kind == "parquet":
        return _of_parquet(paths, base, notation, progress)
    layout = reading.with_separator(layout, kind)
    headers = [TextSource(path, str(path), layout, notation, Progress()) for path in paths]
    _check_same_columns(paths, headers)
    folders = (name for path in paths for name in Path(os.path.relpath(path, base)).parent.parts)
    if keyed := next((name for name in folders if "=" in name), None):
        headers[0].notes.append(f"A folder's name such as {keyed} is a column only for Parquet.")
    pieces = [dask_files.text_pieces(path, layout.encoding) for path in paths]
    lines = [
        b"" if place == 0 else _header_line(header.names, layout)
        for header, own in zip(headers, pieces, strict=True)
        for place in range(len(own))
    ]
    parts = _named(paths, pieces, progress).map(partial(_text_source, lines, layout, notation))
    return PartedTable(headers[0], headers[0].names, pd.Index([], dtype="int64"), lambda _: parts)


def _of_parquet(
    paths: Sequence[Path], base: Path, notation: Notation, progress: Progress
) -> PartedTable:
    frames = []
    for path in paths:
        with reading.decoding(str(path), "Parquet"):
            frame = dask_files.parquet_frame(path, base)
            frames.append((frame, dask_files.empty_frame(frame)))
    headers = [reading.parquet_source(empty, notation) for _, empty in frames]
    _check_same_columns(paths, headers)

    def sources(columns: Collection[str]) -> Partitions[Source]:
        pieces = [dask_files.frame_pieces(_with_columns(frame, columns)) for frame, _ in frames]
        return _named(paths, pieces, progress).map(partial(_parquet_source, notation))

    return PartedTable(
        headers[0], _text_columns(frames[0][1]), pd.Index([], dtype="int64"), sources
    )


def _check_same_columns(paths: Sequence[Path], headers: Sequence[Source]) -> None:
    expected = headers[0].names
    for path, header in zip(paths, headers, strict=True):
        lacking = [repr(name) for name in expected if name not in header.names]
        extra = [repr(name) for name in header.names if name not in expected]
        if lacking or extra:
            faults = [f"lacks {listed(lacking)}"] * bool(lacking)
            faults += [f"also has {listed(extra)}"] * bool(extra)
            raise InputError(
                f"The columns of {path} differ from those of {paths[0]}: it {' and '.join(faults)}."
            )


def _named(
    paths: Sequence[Path], pieces: Sequence[Sequence[Any]], progress: Progress
) -> Partitions[Any]:
    names = [
        f"{path}" + f", piece {place} of {len(own)}, counting from its start" * (len(own) > 1)
        for path, own in zip(paths, pieces, strict=True)
        for place in range(1, len(own) + 1)
    ]
    return Partitions([piece for own in pieces for piece in own], names, progress)


def _with_columns(frame: Any, columns: Collection[str]) -> Any:
    """With no column at all, a reader may not count the rows, so one is always kept."""
    spelt = [name for name in frame.columns if tidy_name(name) in columns]
    return frame[spelt or [frame.columns[0]]]


def _text_columns(empty: pd.DataFrame) -> list[str]:
    return [tidy_name(name) for name, dtype in empty.dtypes.items() if dtype.kind in "OU"]


def _header_line(names: Sequence[str], layout: Layout) -> bytes:
    line = pd.DataFrame(columns=list(names)).to_csv(sep=str(layout.separator), index=False)
    return line.encode(layout.encoding)


def _frame_source(notation: Notation, frame: pd.DataFrame, number: int) -> Source:
    return FrameSource(frame, notation)


def _parquet_source(notation: Notation, frame: pd.DataFrame, number: int) -> Source:
    """Dask makes categories of some columns of numbers, which pandas reads as numbers."""
    numbers = {
        name: float
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iuf"
    }
    return reading.parquet_source(frame.astype(numbers) if numbers else frame, notation)


def _text_source(
    lines: Sequence[bytes], layout: Layout, notation: Notation, content: bytes, number: int
) -> Source:
    """A piece from the middle of a file gets a copy of the header."""
    # Threads undo each other's temporary filters, and this warning means that cells were cut off.
    warnings.filterwarnings("error", "Length of header", pd.errors.ParserWarning)
    layout = replace(layout, header_row=1) if lines[number] else layout
    return TextSource(lines[number] + content, "this part", layout, notation, Progress())
