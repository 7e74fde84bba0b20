"""What a command line asks for, checked before any work is done."""

import os
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.sos.certificate import LOSSES
from steadfit.tables.design import Design, Roles, build_design
from steadfit.tables.formula import from_columns, parse
from steadfit.tables.reading import STANDARD_INPUT, Layout, open_table
from steadfit.tables.source import Notation, Source

METHOD_OPTIONS = {
    "robust": ("contamination", "degree"),
    "sos": ("contamination", "degree", "order", "loss", "norm_bound", "time_limit", "kurtosis"),
    "shrinkage": ("family", "loss", "alpha", "l1_ratio", "flip_probability", "likelihood"),
}
ASSUMPTIONS = ("contamination", "kurtosis", "loss")
# The assumptions of a certificate that also shape each method's fit.
SHARED = {"robust": ("contamination",), "sos": ASSUMPTIONS, "shrinkage": ()}
_TABLES = (".csv", ".tsv", ".parquet", ".xlsx")
OUTPUT_SUFFIXES = {"rows": _TABLES, "output": _TABLES, "report": (".html",), "save": (".json",)}
# Each of these promises a format, so a file that has it must not hold another.
TELLING_SUFFIXES = {*_TABLES, ".html", ".json", ".xls", ".ods", ".pdf", ".gz", ".zip"}
# Smaller work than this is over before a progress bar could be read.
LONG_BYTES, LONG_CELLS = 50_000_000, 5_000_000
COST_OF_A_CELL = {"robust": 1, "sos": 10_000, "shrinkage": 100}


@dataclass(frozen=True)
class Request:
    """The ``file``, and each option's value by its name. One that was not given is None."""

    file: Path
    given: Mapping[str, Any]

    def open(self) -> Source:
        given = self.given
        layout = Layout(
            given["file_format"],
            given["separator"],
            given["encoding"],
            given["header_row"],
            given["sheet"],
        )
        notation = Notation(given["decimal"], given["thousands"], given["missing"])
        is_long = os.path.isfile(self.file) and self.file.stat().st_size > LONG_BYTES
        return open_table(self.file, layout, notation, self.progress(is_long))

    def design(self) -> Design:
        given = self.given
        target, formula = given["target"], given["formula"]
        if formula is not None and (target is not None or given["features"]):
            raise InputError("Give --formula, or --target with --features, but not both.")
        if formula is None and target is None:
            raise InputError("Say what to predict, with --target COLUMN or --formula 'y ~ x'.")
        source = self.open()
        roles = Roles(given["weights"], given["label"], given["categorical"]).found_in(source)
        if formula is None:
            return build_design(
                source, from_columns(source, target, given["features"], roles.reserved), roles
            )
        return build_design(source, parse(formula, source, roles.reserved), roles)

    def assumptions(self) -> dict[str, Any]:
        """What a certificate rests on. The losses of shrinkage are the fit's, and not its."""
        assumed = {name: self.given[name] for name in ASSUMPTIONS if self.given[name] is not None}
        if assumed.get("contamination", "auto") == "auto":
            raise InputError(
                "A bound rests on the share of rows that may be wrong. State it, such as "
                "--contamination 0.05."
            )
        if assumed.get("loss", "squared") not in LOSSES:
            if self.given["method"] != "shrinkage":
                raise InputError(f"A bound is on the --loss {' or '.join(LOSSES)}.")
            del assumed["loss"]
        return assumed

    def method_options(self, assumed: Collection[str] = ()) -> dict[str, Any]:
        """Options that a certificate has ``assumed`` need not apply to the method."""
        method, options = self.given["method"], {}
        for name in dict.fromkeys(name for names in METHOD_OPTIONS.values() for name in names):
            if self.given[name] is None or (name in assumed and name not in SHARED[method]):
                continue
            if name not in METHOD_OPTIONS[method]:
                owners = " or ".join(key for key, names in METHOD_OPTIONS.items() if name in names)
                raise InputError(
                    f"--{name.replace('_', '-')} applies to --method {owners}, and not to {method}."
                )
            options[name] = self.given[name]
        return options

    def progress(self, is_long: bool) -> Progress:
        wanted = self.given["progress"]
        return Progress(is_long and sys.stderr.isatty() if wanted is None else wanted)

    def check_outputs(self, options: list[str], *other_inputs: Path) -> None:
        """A long fit should not end in a path that cannot be written, nor destroy its own input."""
        taken = {_identity(path): f"the input {path}" for path in (self.file, *other_inputs)}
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
            if path.is_dir():
                raise InputError(f"--{option} {path} is a folder. Give a file's name.")
            if not path.parent.is_dir():
                raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
            suffixes = OUTPUT_SUFFIXES[option]
            if path.suffix.lower() in TELLING_SUFFIXES - set(suffixes):
                raise InputError(
                    f"--{option} cannot write {path.suffix} files. Use {' or '.join(suffixes)}."
                )
            taken[identity] = f"the output of --{option}"


def _identity(path: Path) -> object:
    """The same for all links to a file, and for standard input that is redirected from it."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else path.stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)
