"""Which files a folder or a pattern stands for, and whether one file is too large to read whole."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from steadfit.core.errors import InputError, listed
from steadfit.files import formats

LARGE_BYTES = 10**9
TABLE_SUFFIXES = (".csv", *formats.TAB_SUFFIXES, *formats.PARQUET_SUFFIXES)


def is_pattern(path: Path) -> bool:
    return glob.escape(str(path)) != str(path) and not path.exists()


def is_large(path: Path, kind: str) -> bool:
    """Parquet is compressed, so it is judged by its cells as doubles."""
    if kind == "xlsx" or not path.is_file():
        return False
    if kind != "parquet":
        return path.stat().st_size > LARGE_BYTES
    with formats.decoding(str(path), "Parquet"):
        from pyarrow.parquet import read_metadata

        described = read_metadata(path)
    return 8 * described.num_rows * described.num_columns > LARGE_BYTES


def expand(given: Sequence[Path], *, has_format: bool) -> tuple[list[Path], list[str]]:
    """The files in order, and a note on any of a folder's that are not tables.

    With ``has_format``, the user has said what the files hold, whatever their suffixes are.
    """
    files, others = list[Path](), list[Path]()
    for path in given:
        matches = [path]
        if is_pattern(path):
            matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=_natural)
        if not (matches and matches[0].exists()):
            raise InputError(f"No file or folder matches {path}.")
        for one in matches:
            if not one.is_dir():
                files.append(one)
                continue
            for inner in _data_files(one):
                is_table = has_format or inner.suffix.lower() in TABLE_SUFFIXES
                (files if is_table else others).append(inner)
    files = list({path.resolve(): path for path in files}.values())  # Patterns may overlap.
    if not files:
        advice = f" If {others[0].name} is a table, give its --format." if others else ""
        raise InputError(f"There is no CSV, TSV or Parquet file in {listed(given)}.{advice}")
    kinds = {formats.format_of(path): path for path in files}
    if len(kinds) > 1 and not has_format:
        raise InputError(
            f"The files are of different kinds, such as {listed(list(kinds.values()))}. Choose "
            "one kind with a pattern, such as 'FOLDER/*.parquet'."
        )
    note = f"Left out {listed(others)}: not named as CSV, TSV or Parquet."
    return files, [note] * bool(others)


def common_folder(named: Sequence[Path], files: Sequence[Path]) -> Path:
    """The deepest one that holds all that the user ``named``."""
    return Path(os.path.commonpath(map(os.path.abspath, [*named, *(one.parent for one in files)])))


def _data_files(folder: Path) -> list[Path]:
    """Spark and Dask start the names of their own files with a dot or an underscore."""
    matches = map(Path, glob.glob("**/*", root_dir=folder, recursive=True))  # It follows links.
    paths = [folder / one for one in matches if not any(name[0] == "_" for name in one.parts)]
    return sorted((path for path in paths if not path.is_dir()), key=_natural)


def _natural(path: Path) -> list[int | str]:
    """So that part.2 comes before part.10."""
    words = re.split(r"([0-9]+)", str(path))
    return [int(word) if place % 2 else word for place, word in enumerate(words)]
