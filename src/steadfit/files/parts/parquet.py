"""Parquet files a few row groups at a time, with the columns that their folders' names give."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from steadfit.core.dask import files as dask_files
from steadfit.files import formats, reading
from steadfit.files.number_marks import parsed_numbers
from steadfit.files.source import FrameSource, Notation, tidy_name

# Hive, Spark and Arrow name a folder so if its key has no value.
NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Key:
    """A folder's value as ``text``. ``number`` is None unless all of the folders have numbers."""

    text: str | None
    number: float | None

    def column(self, index: pd.Index, *, as_text: bool) -> pd.Series:
        if self.number is not None and not as_text:
            return pd.Series(self.number, index=index, dtype=np.float64)
        levels = pd.Index([] if self.text is None else [self.text], dtype=object)
        codes = np.full(len(index), len(levels) - 1)
        return pd.Series(pd.Categorical.from_codes(codes, levels), index=index)


class KeyedSource(FrameSource):
    """The ``keys`` come after the frame's own columns."""

    def __init__(self, frame: pd.DataFrame, keys: Mapping[str, Key], notation: Notation) -> None:
        super().__init__(frame, notation, is_file=True)
        self._keys = list(keys.values())
        self.names += keys

    def _cells(self, as_text: Collection[str]) -> pd.DataFrame:
        cells = super()._cells(as_text)
        pairs = zip(self.names[cells.shape[1] :], self._keys, strict=True)
        keyed = [key.column(cells.index, as_text=name in as_text) for name, key in pairs]
        return pd.concat([cells, *keyed], axis=1) if keyed else cells


@dataclass(frozen=True)
class ParquetFile:
    """``empty`` has the file's columns and no rows. Each of the ``runs`` is a few row groups."""

    path: str
    fields: Sequence[str]
    empty: pd.DataFrame
    runs: Sequence[Sequence[int]]

    @classmethod
    def open(cls, path: Path) -> "ParquetFile":
        with formats.decoding(str(path), "Parquet"):
            from pyarrow import parquet

            with parquet.ParquetFile(path) as file:
                schema, described = file.schema_arrow, file.metadata
            runs, size = [list[int]()], 0
            for group in range(described.num_row_groups):
                size += (own := described.row_group(group).total_byte_size)
                if runs[-1] and size > dask_files.PIECE_BYTES:
                    runs, size = [*runs, []], own
                runs[-1].append(group)
            return cls(os.path.abspath(path), schema.names, _frame(schema.empty_table()), runs)

    def pieces(self, names: Collection[str]) -> list[Any]:
        """Delayed frames. With no column at all they could not count their rows."""
        fields = [field for field in self.fields if tidy_name(field) in names] or self.fields[:1]
        return [dask_files.later(_read, self.path, tuple(run), tuple(fields)) for run in self.runs]


def folder_keys(paths: Sequence[Path], base: Path, notation: Notation) -> list[dict[str, Key]]:
    """For each file, what its folders below ``base`` say, such as ``year=2025``."""
    texts = [_key_texts(path, base) for path in paths]
    marks = {mark.upper() for mark in notation.missing_numbers}
    numbers: dict[str, dict[str | None, float]] = {}
    for name in {name for own in texts for name in own}:
        values = list({one for own in texts if (one := own.get(name)) and one.upper() not in marks})
        parsed = parsed_numbers(pd.Series(values, dtype=object), Notation())
        if not parsed.hasnans:
            numbers[name] = dict(zip(values, parsed, strict=True))
    return [
        {
            name: Key(text, numbers[name].get(text, np.nan) if name in numbers else None)
            for name, text in own.items()
        }
        for own in texts
    ]


def _key_texts(path: Path, base: Path) -> dict[str, str | None]:
    pairs = (name.partition("=") for name in Path(os.path.relpath(path, base)).parent.parts)
    return {
        tidy_name(unquote(name)): None if value in ("", NULL_KEY) else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def _read(path: str, groups: Sequence[int], fields: Sequence[str]) -> pd.DataFrame:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        return _frame(file.read_row_groups(groups, list(fields), use_pandas_metadata=True))


def _frame(table: Any) -> pd.DataFrame:
    """An index of row numbers is not stored, so a piece cannot have it as a column."""
    frame = table.to_pandas()
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", ())
    is_stored = any(isinstance(one, str) for one in indexes)
    return reading.with_index_as_columns(frame if is_stored else frame.reset_index(drop=True))
