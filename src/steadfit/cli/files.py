"""The files that a command reads, whole or in parts, and those that it may write."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.cli import printing
from steadfit.core.dask.files import connected, require_dask
from steadfit.core.errors import InputError
from steadfit.core.partitions import OnePartition, Partitions
from steadfit.core.progress import Progress
from steadfit.files.formats import format_of
from steadfit.files.parts import listing, outputs
from steadfit.files.parts.tables import Table, of_files, of_source
from steadfit.files.reading import STANDARD_INPUT, Layout, open_table
from steadfit.files.source import Notation
from steadfit.files.wanted import Wanted
from steadfit.files.writing import check_writable, write_table
from steadfit.methods import DEFAULT_METHOD, METHODS

_TABLES = (".csv", ".tsv", ".parquet", ".xlsx")
SMALL_TABLES = ("coefficients", "covariance", "effects")
OUTPUT_SUFFIXES = {
    **dict.fromkeys(("rows", "output", *SMALL_TABLES), _TABLES),
    "report": (".html",),
    "save": (".json",),
    "plot": (".png", ".svg", ".pdf"),
}
# Each of these promises a format, so a file that has it must not hold another.
TELLING_SUFFIXES = {*_TABLES, ".html", ".json", ".xls", ".ods", ".pdf", ".gz", ".zip"}
# A smaller file is read before a progress bar could be.
LONG_BYTES = 50_000_000
# Smaller work is over before one could be.
LONG_CELLS = 5_000_000


@dataclass(frozen=True)
class Files:
    """The ``named`` files, folders and patterns, and the ``paths`` that they stand for.

    ``given`` has each option's value by its name.
    """

    named: Sequence[Path]
    paths: Sequence[Path]
    notes: Sequence[str]
    is_streamed: bool
    given: Mapping[str, Any]

    @classmethod
    def find(cls, given: Mapping[str, Any], *, needs_whole: bool = False) -> "Files":
        """If the job ``needs_whole``, a file is not read in parts just for being large."""
        named = given["named"]
        first, kind, wanted = named[0], given["file_format"], given["stream"]
        if len(named) > 1 or first.is_dir() or listing.is_pattern(first):
            reason = "Reading a folder or several files"
        elif wanted or given["scheduler"] is not None:
            reason = "--stream" if wanted else "--scheduler"
        elif (
            wanted is None
            and METHODS[given.get("method", DEFAULT_METHOD)].reads_parts
            and not needs_whole
            and listing.is_large(first, kind or format_of(first))
        ):
            reason = f"{first} is large. Unless you give --no-stream, it is read in parts, which"
        else:
            return cls(named, named, (), False, given)
        if wanted is False:
            raise InputError("--no-stream is for one file, with no --scheduler.")
        if STANDARD_INPUT in named:
            raise InputError("Standard input can be read only once, and not in parts. Save it.")
        paths, notes = listing.expand(named, has_format=kind is not None)
        require_dask(reason)
        return cls(named, paths, notes, True, given)

    def open(self, wanted: Wanted) -> Table:
        given = self.given
        layout = Layout(
            given["file_format"],
            given["separator"],
            given["encoding"],
            given["header_row"],
            given["sheet"],
        )
        is_stated = given["decimal"] is not None
        decimal = given["decimal"] if is_stated else "."
        notation = Notation(
            decimal, given["thousands"], given["missing"], is_stated, given["date_order"]
        )
        if not self.is_streamed:
            return of_source(
                open_table(self.paths[0], layout, notation, wanted, self.progress(False))
            )
        base = listing.common_folder(self.named, self.paths)
        table = of_files(self.paths, base, layout, notation, wanted, self.progress(False))
        table.header.notes += self.notes
        return table

    def write(self, parts: Partitions[pd.DataFrame], path: Path | None) -> None:
        """With no ``path``, as CSV on standard output. The index becomes the column "row"."""
        if path is None:
            outputs.write_joined(parts, sys.stdout.buffer, ",")
        elif isinstance(parts, OnePartition):
            progress = self.progress(20 * parts.part.size > LONG_CELLS)
            write_table(parts.part.reset_index(names="row"), path, progress)
        else:
            outputs.write_parts(parts, path)

    def progress(self, is_long: bool) -> Progress:
        is_long |= sum(path.stat().st_size for path in self.paths if path.is_file()) > LONG_BYTES
        wanted = self.given["progress"]
        return Progress(is_long and sys.stderr.isatty() if wanted is None else wanted)

    @contextmanager
    def on_scheduler(self) -> Iterator[None]:
        if (address := self.given["scheduler"]) is None:
            yield
            return
        with connected(address) as n_workers:
            printing.warn([f"{address} has no workers yet. Waiting for one."] * (not n_workers))
            yield

    def check_outputs(self, options: list[str], *other_inputs: Path) -> None:
        """A long fit should not end in a path that cannot be written, nor destroy its own input."""
        read = (*self.named, *self.paths, *other_inputs)
        taken = {_identity(path): f"the input {path}" for path in read}
        for option in options:
            if (path := self.given[option]) is None:
                continue
            if path == STANDARD_INPUT:
                raise InputError(
                    f"--{option} needs a file's name: standard output is for the result."
                )
            if (identity := _identity(path)) in taken:
                raise InputError(
                    f"--{option} {path} would overwrite {taken[identity]}. Choose another name."
                )
            self._check_suitable(option, path)
            check_writable(path, is_table=OUTPUT_SUFFIXES[option] == _TABLES)
            taken[identity] = f"the output of --{option}"

    def _check_suitable(self, option: str, path: Path) -> None:
        suffixes = OUTPUT_SUFFIXES[option]
        has_parts = self.is_streamed and option in ("rows", "output")
        if path.is_dir() and not (has_parts and outputs.is_folder_of_parts(path)):
            raise InputError(f"--{option} {path} is a folder. Give a file's name.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.suffix.lower() in TELLING_SUFFIXES - set(suffixes):
            raise InputError(
                f"--{option} cannot write {path.suffix} files. Use {' or '.join(suffixes)}."
            )
        if not has_parts:
            return
        outputs.check_replaceable(path)
        target = path.resolve()
        if any(target.is_relative_to(one.resolve()) for one in self.named if one.is_dir()):
            raise InputError(f"--{option} {path} is in the input's folder, and would be read too.")
        if any(one.resolve().is_relative_to(target) for one in self.paths):
            raise InputError(f"--{option} {path} holds the input. Choose another name.")


def _identity(path: Path) -> object:
    """The same for all links to a file, and for standard input that is redirected from it."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else path.stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)
