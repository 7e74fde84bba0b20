"""A table as partitions: one in memory, those of a Dask data frame, or pieces of files."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.core.dask import files as dask_files
from steadfit.core.dask.partitions import DaskPartitions
from steadfit.core.errors import InputError, listed
from steadfit.core.partitions import OnePartition, Partitions
from steadfit.core.progress import Progress
from steadfit.core.validation import is_dask
from steadfit.files import reading
from steadfit.files.formats import format_of
from steadfit.files.parts.parquet import Key, KeyedSource, ParquetFile, folder_keys
from steadfit.files.reading import Layout
from steadfit.files.source import FrameSource, Notation, Source, is_unnamed, tidy_name
from steadfit.files.text.delimited import TextSource
from steadfit.files.text.sniffing import Dialect, how_read, respellings
from steadfit.files.wanted import Wanted


@dataclass(frozen=True)
class Table:
    """``header`` names the columns. ``text_columns`` may hold text.

    ``sources`` gives a source for each partition, with at least the columns that it is asked for.
    The rows of a file's partition are numbered from 1. ``index`` is an empty one of the rows' kind.
    """

    header: Source
    text_columns: Sequence[str]
    index: pd.Index
    sources: Callable[[Collection[str]], Partitions[Source]]
    is_held: bool = False


def of_source(source: Source) -> Table:
    return Table(source, source.names, pd.Index([]), lambda _: OnePartition(source), is_held=True)


def of_frame(frame: Any, notation: Notation, progress: Progress) -> Table:
    """Of whatever a Python user gives for a table."""
    if not is_dask(frame):
        return of_source(FrameSource.of(frame, notation))
    if not dask_files.is_frame(frame) or frame.ndim != 2:
        raise InputError(f"The table must be a data frame, got a Dask {type(frame).__name__}.")
    empty = dask_files.empty_frame(frame)

    def sources(columns: Collection[str]) -> Partitions[Source]:
        used = _with_columns(frame, columns)
        parts = DaskPartitions.numbered(dask_files.frame_pieces(used), progress, used)
        return parts.map(partial(_frame_source, notation))

    return Table(FrameSource(empty, notation), _text_columns(empty), empty.index, sources)


def of_files(
    paths: Sequence[Path],
    base: Path,
    layout: Layout,
    notation: Notation,
    wanted: Wanted,
    progress: Progress,
) -> Table:
    """The files, which are in the folder ``base``, must have the same columns, in any order."""
    kind = layout.format or format_of(paths[0])
    if kind == "xlsx" or layout.sheet is not None:
        raise InputError("Workbooks cannot be read in parts. Give one file, or CSV or Parquet.")
    if kind == "parquet":
        return _of_parquet(paths, base, notation, wanted, progress)
    contents = {str(path): path for path in paths}
    headers = reading.open_texts(contents, kind, layout, notation, wanted, Progress())
    _check_same_columns(paths, headers)
    folders = (name for path in paths for name in Path(os.path.relpath(path, base)).parent.parts)
    if keyed := next((name for name in folders if "=" in name), None):
        headers[0].notes.append(f"A folder's name such as {keyed} is a column only for Parquet.")
    pieces = [dask_files.text_pieces(path, layout.encoding) for path in paths]
    openers = [
        partial(_text_source, header.names, layout.encoding, header.dialect, place > 0)
        for header, own in zip(headers, pieces, strict=True)
        for place in range(len(own))
    ]
    parts = _named(paths, pieces, progress).map(partial(_opened, openers))
    return Table(headers[0], headers[0].names, pd.Index([], dtype="int64"), lambda _: parts)


def _of_parquet(
    paths: Sequence[Path], base: Path, notation: Notation, wanted: Wanted, progress: Progress
) -> Table:
    files = [ParquetFile.open(path) for path in paths]
    keys = [
        {name: key for name, key in own.items() if name not in map(tidy_name, file.empty.columns)}
        for file, own in zip(files, folder_keys(paths, base, notation), strict=True)
    ]
    headers = [KeyedSource(one.empty, own, notation) for one, own in zip(files, keys, strict=True)]
    spellings = reading.respell(headers, wanted)
    _check_same_columns(paths, headers)
    header = headers[0]
    header.notes += how_read(dict(zip(map(str, paths), map(respellings, spellings), strict=True)))
    openers = [
        partial(_parquet_source, own, spelling, notation)
        for file, own, spelling in zip(files, keys, spellings, strict=True)
        for _ in file.runs
    ]

    def sources(columns: Collection[str]) -> Partitions[Source]:
        pieces = [
            file.pieces({*columns, *(saved for saved in spelling if spelling[saved] in columns)})
            for file, spelling in zip(files, spellings, strict=True)
        ]
        return _named(paths, pieces, progress).map(partial(_opened, openers))

    text_columns = [spellings[0].get(name, name) for name in _text_columns(files[0].empty)]
    return Table(header, text_columns, pd.Index([], dtype="int64"), sources)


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
    return DaskPartitions([piece for own in pieces for piece in own], names, progress)


def _with_columns(frame: Any, columns: Collection[str]) -> Any:
    """With no column at all, a reader may not count the rows, so one is always kept."""
    spelt = [name for name in frame.columns if tidy_name(name) in columns]
    return frame[spelt or [frame.columns[0]]]


def _text_columns(empty: pd.DataFrame) -> list[str]:
    return [tidy_name(name) for name, dtype in empty.dtypes.items() if dtype.kind in "OU"]


def _frame_source(notation: Notation, frame: pd.DataFrame, number: int) -> Source:
    return FrameSource(frame, notation)


def _opened(openers: Sequence[Callable[[Any], Source]], piece: Any, number: int) -> Source:
    return openers[number](piece)


def _parquet_source(
    keys: Mapping[str, Key], spelling: Mapping[str, str], notation: Notation, frame: pd.DataFrame
) -> Source:
    source = KeyedSource(frame, keys, notation)
    source.rename(spelling)
    return source


def _text_source(
    names: Sequence[str], encoding: str, dialect: Dialect, is_headless: bool, content: bytes
) -> Source:
    """A piece from the middle of a file gets a copy of the header."""
    if is_headless:
        cells = ["" if is_unnamed(name) else name for name in names]
        line = pd.DataFrame([cells]).to_csv(sep=dialect.header.separator, index=False, header=False)
        content = line.encode(encoding) + content
        dialect = replace(dialect, header=replace(dialect.header, row=1))
    source = TextSource(content, "this part", encoding, dialect, Progress())
    source.rename(dict(zip(source.names, names, strict=False)))
    return source
