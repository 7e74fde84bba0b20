"""Numeric columns that seem to name rows or groups, and that were fitted only by default."""

import re

import numpy as np

from steadfit.core.errors import backticked
from steadfit.formula.cell_types import is_whole
from steadfit.formula.expressions import Column
from steadfit.formula.observed import Observed
from steadfit.formula.terms import Formula

# Fewer rows than this may all differ, or count upwards, by design or by chance.
LEAST_DISTINCT, LEAST_RUN = 10, 50

_ID = re.compile(r"(?:^| )(?:id|uid|uuid|identifier)(?: |$)")
_SERIAL = re.compile(r".*(?:id|key|no|nr|num|number|code|index|idx|row|rownames?|serial|ref|#)")
_TIME = re.compile(r"year|yr|quarter|month|week|day|date|hour|minute|second|time|period|step|trend")


def numeric_identifiers(formula: Formula, observed: Observed, n_rows: int) -> list[str]:
    """A note on each. They stay in the fit, since a column that counts the rows may be a trend.

    ``n_rows`` includes the rows that were dropped.
    """
    names = [one.name for one in formula.factors if one.is_column and one.name in formula.optional]
    if not (names := [name for name in names if observed.kinds[name] == "number"]):
        return []
    head = np.sort(observed.table.iloc[:LEAST_RUN][names].to_numpy(np.float64), axis=0)
    are_whole, are_unique = (
        is_whole(head).all(axis=0),
        np.asarray(np.diff(head, axis=0).all(axis=0)),
    )
    names = [
        name
        for name, whole, unique in zip(names, are_whole, are_unique, strict=True)
        if whole and (unique or _ID.search(_words(name)))
    ]
    return [
        f"Column {name!r} looks like an identifier, but was fitted as a number. If it is one, "
        + (
            "leave it out with --features."
            if formula.text is None
            else f"add - {backticked(name)} to the formula."
        )
        for name in names
        if _is_identifier(name, observed, n_rows)
    ]


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.-]+", " ", name).lower().strip()


def _is_identifier(name: str, observed: Observed, n_rows: int) -> bool:
    """Whole numbers, and the less the name says, the more the values must."""
    column, words = observed.table[name], _words(name)
    if _ID.search(words):
        return column.nunique() > 2 and bool(is_whole(column.to_numpy()).all())
    if not (column.is_unique and is_whole(column).all()):
        return False
    if _SERIAL.fullmatch(words):
        return len(column) >= LEAST_DISTINCT
    # A letter such as x or t is a variable.
    if (
        len(column) < LEAST_RUN
        or len(words) <= 2
        or _TIME.search(words)
        or np.ptp(column) >= n_rows
    ):
        return False
    rows = observed.numbers(Column(name))
    return rows.high - rows.low < n_rows
