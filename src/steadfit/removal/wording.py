"""The results in plain words. A proved end is rounded outwards, so that it stays true in print."""

import textwrap
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.errors import counted, listed
from steadfit.core.rounding import rounded
from steadfit.removal.fence import Fence

HEADER = ["", "estimate", "proved range", "attained range", "sign"]


def ranges(
    table: pd.DataFrame,
    n_rows: int,
    n_removed: int,
    fence: Fence | None,
    fragile: dict[str, int],
    is_weighted: bool,
) -> str:
    """``fragile`` has the terms that a removal leaves undetermined, and how many rows it takes."""
    fit = "Weighted least squares" if is_weighted else "Least squares"
    share = f"{n_removed:,} of the {n_rows:,} rows ({100 * n_removed / n_rows:.3g}%)"
    if fence is None:
        lead = f"{fit} after removing up to {share}, whichever they are."
    else:
        lead = (
            f"{fit} on the untouched rows, assuming that at most {share} were replaced, and that "
            f"no untouched row is more than {fence.width:g} from the robust fit. "
            + _verdict(fence, n_removed)
        )
    notes = ["Some removal reaches each end of an attained range."]
    if not (fence and fence.is_refuted):
        notes.insert(0, "Every removal stays within the proved ranges.")
        if fragile:
            cases = [f"{name} ({counted(count, 'row')})" for name, count in fragile.items()]
            notes.append(
                f"No range exists where removing a category leaves no estimate: {listed(cases, 4)}."
            )
        if np.isinf(table["upper"] - table["lower"]).sum() > len(fragile):
            notes.append("Where nothing is proved, try removing fewer rows.")
    if (table["sign"] == "zero").any():
        notes.append('An estimate marked "zero" is 0 to within rounding, and has no sign.')
    if is_weighted:
        notes.append("A row is removed with all of its weight.")
    notes.append("This concerns the estimates, not their significance.")
    lines = [HEADER, *(_line(*row) for row in table.itertuples(name=None))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n\n".join([_filled(lead), "\n".join(body), _filled(" ".join(notes))])


def sign(
    name: str,
    estimate: float,
    n_rows: int,
    safe: int,
    labels: list[Any] | None,
    fence: Fence | None,
) -> str:
    parts = [f"Least squares gives {name} {estimate:.4g}."]
    if fence and fence.is_refuted:
        parts.append("The data refutes the assumptions about the fence, so its sign is not proved.")
    elif fence and safe:
        parts.append(
            f"The untouched rows give it the same sign if at most {safe:,} of the {n_rows:,} rows "
            f"were replaced, and no untouched row is more than {fence.width:g} from the robust fit."
        )
    elif safe:
        parts.append(f"No {safe:,} of these {n_rows:,} rows can change its sign by their removal.")
    else:
        parts.append("Its sign is not proved to survive the removal of any row.")
    if labels is None:
        parts.append("The search found no rows that change it.")
    elif labels:
        these = "this row" if len(labels) == 1 else f"these {len(labels):,}"
        parts.append(f"Removing {these} changes it: {listed(labels)}.")
    else:
        parts.append("It is 0 to within rounding.")
    return _filled(" ".join(parts))


def _verdict(fence: Fence, n_replaced: int) -> str:
    beyond = f"{counted(len(fence.rows), 'row')} beyond the fence"
    if fence.is_refuted:
        return (
            f"The data refutes this, with {beyond}, so nothing is proved. State that many replaced "
            f"rows, or a fence of {rounded(fence.least_width, 4, ROUND_CEILING)} or more. The "
            "estimates and attained ranges are for all rows."
        )
    return (
        f"The data cannot confirm this, and does not refute it. The estimates leave out the "
        f"{beyond}, and the ranges allow for removing any {n_replaced - len(fence.rows):,} more."
    )


def _line(
    name: str, estimate: float, lower: float, upper: float, low: float, high: float, verdict: str
) -> list[str]:
    # Enough digits to show the range's width.
    size, width = max(abs(low), abs(high)), high - low
    digits = int(np.clip(3 + np.log10(size / width), 4, 10)) if 0 < width < np.inf else 4
    ends = [
        rounded(end, digits, outwards) if np.isfinite(end) else "not proved"
        for end, outwards in [(lower, ROUND_FLOOR), (upper, ROUND_CEILING)]
    ]
    return [
        name,
        rounded(estimate, digits),
        "not proved" if np.isinf([lower, upper]).all() else " to ".join(ends),
        f"{rounded(low, digits)} to {rounded(high, digits)}",
        verdict,
    ]


def _filled(text: str) -> str:
    return textwrap.fill(text, 88, break_on_hyphens=False)
