"""A short description of where some rows lie: up to three conditions on the columns.

Conditions are added greedily, to maximise the harmonic mean of the share of those rows that they
cover and the share of the covered rows that are among them (the F1 score).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.order_statistics import knots

MAX_CONDITIONS = 3
# A further condition must raise the score by this much.
LEAST_GAIN = 0.07
# A description is given if it covers over half of the rows, and makes them this many times as
# common as they are outside it.
LEAST_CONTRAST = 4.0


@dataclass(frozen=True)
class _Condition:
    column: str
    words: str
    rows: Mask
    cost: float = 0.0


def region_of(rows: Mask, weight: Floats, columns: Mapping[str, NDArray[Any]]) -> str | None:
    """Such as "'exper' over 30", or None if there is none. A column of objects is a category."""
    inside, chosen, score = np.ones(len(rows), dtype=bool), list[_Condition](), 0.0
    wanted = weight * rows

    def f1(condition: _Condition) -> float:
        covered = inside & condition.rows
        return float(2 * (wanted @ covered) / (weight @ covered + wanted.sum())) - condition.cost

    while rows.any() and columns and len(chosen) < MAX_CONDITIONS:
        options = (one for item in columns.items() for one in _conditions(*item, wanted))
        best = max(options, key=f1)
        if f1(best) < score + LEAST_GAIN:
            break
        score, chosen = f1(best) + best.cost, [*chosen, best]
        inside = inside & best.rows
    within, without = (wanted @ side / (weight @ side + TINY) for side in (inside, ~inside))
    if not chosen or 2 * (wanted @ inside) <= wanted.sum() or within < LEAST_CONTRAST * without:
        return None
    return " and ".join(f"{condition.column!r} {condition.words}" for condition in chosen)


def _conditions(name: str, column: NDArray[Any], wanted: Floats) -> Iterator[_Condition]:
    if column.dtype == object:
        levels, place = np.unique(column[wanted > 0].astype(str), return_inverse=True)
        level = str(levels[np.bincount(place, wanted[wanted > 0]).argmax()])
        yield _Condition(name, f"equal to {level!r}", column == level)
        return
    column = column.clip(-1e150, 1e150)
    ends = knots(column[wanted > 0], wanted[wanted > 0], np.linspace(0.01, 0.99, 15))
    # Round to a twentieth or so of the column's spread, so that the words are short and exact.
    low, high = np.quantile(column, [0.1, 0.9])
    step = 10 ** np.floor(np.log10((high / 10 - low / 10) or np.abs(ends).max() / 10 or 1))
    step = max(step, 1e-150)
    if (column == column.round()).all():
        step = max(step, 1)
    lows, highs = np.unique(np.ceil(ends / step) - 1), np.unique(np.floor(ends / step) + 1)
    over = {text: column > float(text) for text in (f"{step * one + 0:.12g}" for one in lows)}
    under = {text: column < float(text) for text in (f"{step * one + 0:.12g}" for one in highs)}
    yield from (_Condition(name, f"over {text}", rows) for text, rows in over.items())
    yield from (_Condition(name, f"under {text}", rows) for text, rows in under.items())
    for bottom, below in under.items():
        for top, above in over.items():
            if float(bottom) < (low / 2 + high / 2) < float(top):
                yield _Condition(name, f"outside {bottom} to {top}", below | above, 2 * LEAST_GAIN)
