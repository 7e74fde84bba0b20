"""Each partition read its columns by itself, and all must come to read them alike."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from steadfit.core.errors import InputError
from steadfit.design.cleaning import Reading
from steadfit.design.pieces import Plan
from steadfit.design.scan import Contents, Scan
from steadfit.files.cells.refusals import refuse_mixed_case
from steadfit.files.dates import Ways
from steadfit.files.source import Source

_KINDS = {"category": "text", "number": "numbers", "date": "dates"}


def categories_taken_for_missing(plan: Plan, scanned: Scan) -> dict[str, Reading]:
    return {
        name: "category"
        for name, contents in scanned.contents.items()
        if contents.has_blank_part
        and set(contents.examples) == {"category"}
        and plan.readings[name] == "any"
    }


def date_orders(ways: Mapping[str, Ways]) -> dict[str, str]:
    """For each column of dates in text, the one order that reads all of its cells."""
    for name, own in ways.items():
        if own.doubt or not own.orders:
            raise InputError(
                own.doubt or f"The parts write the dates of {name!r} in different orders."
            )
    return {name: own.orders[0] for name, own in ways.items() if len(own.orders) == 1}


def agreed_readings(
    plan: Plan, scanned: Scan, header: Source, parts: Sequence[str], notes: list[str]
) -> dict[str, Reading]:
    readings = dict(plan.readings)
    for name, contents in scanned.contents.items():
        _check_one_kind(name, contents, header, parts)
        levels = contents.levels
        is_text = levels is not None and levels.order is None
        if levels and is_text and readings[name] in ("any", "category"):
            _check_letter_case(name, levels.names, contents.n_values, header)
        if readings[name] != "any":
            continue
        readings[name] = (
            "category" if levels else "date" if "date" in contents.examples else "number"
        )
        if levels and is_text and not header.is_file and _are_numbers(levels.names):
            notes.append(
                f"Column {name!r} holds numbers as text, and was read as categories. Dask "
                "turns decimals into text. If it is a quantity, use astype(float)."
            )
    return readings


def _check_one_kind(name: str, contents: Contents, header: Source, parts: Sequence[str]) -> None:
    if len(contents.examples) > 1:
        examples = [
            f"{_KINDS[kind]} such as {str(cell)[:40]!r} in {parts[number]}"
            for kind, (number, cell) in contents.examples.items()
        ]
        raise InputError(
            f"Column {name!r} has {', and '.join(examples)}. Correct it, mark missing values with "
            f"{header.option('missing', '...')}, or use {header.option('categorical', name)} to "
            "read it as categories."
        )


def _check_letter_case(name: str, levels: Collection[str], n_values: int, header: Source) -> None:
    if 2 * len(levels) <= n_values:
        cells = pd.Series(sorted(levels), dtype=object)
        refuse_mixed_case(name, cells, header, lambda cells: repr(cells.iloc[0]))


def _are_numbers(levels: Collection[str]) -> bool:
    return bool(levels) and not pd.to_numeric(pd.Series(list(levels)), errors="coerce").hasnans
