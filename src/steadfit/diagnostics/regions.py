"""A short description of where some rows lie: up to three conditions on the columns.

Conditions are added greedily, to maximise the harmonic mean of the share of those rows that they
cover and the share of the covered rows that are among them (the F1 score).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.order_statistics import bins_of, knots

MAX_CONDITIONS = 3
# A further condition must raise the score by this much.
LEAST_GAIN = 0.07
# A description is given if it covers over half of the rows, and makes them this many times as
# common as they are outside it.
LEAST_CONTRAST = 4.0


@dataclass(frozen=True)
class _Conditions:
    """Those on one column. ``covers`` (n_conditions, n_bins) says in which bins each holds."""

    name: str
    words: list[str]
    bins: Indices
    covers: Mask
    costs: Floats | float = 0.0

    def scores(self, wanted: Floats, weight: Floats, all_wanted: float) -> Floats:
        """Each one's F1 score, less its cost."""
        hits, sizes = (
            self.covers @ np.bincount(self.bins, one, self.covers.shape[1])
            for one in (wanted, weight)
        )
        return (2 * hits / (sizes + all_wanted) - self.costs).round(12)


def region_of(rows: Mask, weight: Floats, columns: Mapping[str, NDArray[Any]]) -> str | None:
    """Such as "'exper' over 30", or None if there is none. A column of objects is a category."""
    if not rows.any() or not columns:
        return None
    inside, chosen, score = np.ones(len(rows), dtype=bool), list[str](), 0.0
    wanted = weight * rows
    options = [_conditions(name, column, wanted) for name, column in columns.items()]
    while len(chosen) < MAX_CONDITIONS:
        left = wanted * inside, weight * inside, wanted.sum()
        scores, best = max(((one.scores(*left), one) for one in options), key=lambda x: x[0].max())
        if scores.max() < score + LEAST_GAIN:
            break
        inside &= best.covers[scores.argmax(), best.bins]
        chosen.append(f"{best.name!r} {best.words[scores.argmax()]}")
        score = 2 * (wanted @ inside) / (weight @ inside + wanted.sum())
    within, without = (wanted @ side / (weight @ side + TINY) for side in (inside, ~inside))
    if not chosen or 2 * (wanted @ inside) <= wanted.sum() or within < LEAST_CONTRAST * without:
        return None
    return " and ".join(chosen)


def _conditions(name: str, column: NDArray[Any], wanted: Floats) -> _Conditions:
    if column.dtype == object:
        levels, place = np.unique(column[wanted > 0].astype(str), return_inverse=True)
        level = str(levels[np.bincount(place, wanted[wanted > 0]).argmax()])
        is_level = (column == level).astype(np.intp)
        return _Conditions(name, [f"equal to {level!r}"], is_level, np.array([[False, True]]))
    column = column.clip(-1e150, 1e150)
    ends = knots(column[wanted > 0], wanted[wanted > 0], np.linspace(0.01, 0.99, 15))
    # Round to a twentieth or so of the column's spread, so that the words are short and exact.
    low, high = np.quantile(column, [0.1, 0.9])
    step = 10 ** np.floor(np.log10((high / 10 - low / 10) or np.abs(ends).max() / 10 or 1))
    step = max(step, 1 if (column == column.round()).all() else 1e-150)
    over, under = (
        {text: float(text) for text in (f"{step * one + 0:.12g}" for one in np.unique(steps))}
        for steps in (np.ceil(ends / step) - 1, np.floor(ends / step) + 1)
    )
    # A value is under a limit if it does not exceed the number just below it.
    edges = np.sort([*over.values(), *np.nextafter([*under.values()], -np.inf)])
    tops = np.append(edges, np.inf)
    covers = {f"over {text}": tops > limit for text, limit in over.items()}
    covers |= {f"under {text}": tops < limit for text, limit in under.items()}
    n_simple = len(covers)
    for bottom, top in product(under, over):
        if under[bottom] < low / 2 + high / 2 < over[top]:
            covers[f"outside {bottom} to {top}"] = covers[f"under {bottom}"] | covers[f"over {top}"]
    costs = np.where(np.arange(len(covers)) < n_simple, 0.0, 2 * LEAST_GAIN)
    bins = bins_of(column, edges)
    return _Conditions(name, [*covers], bins, np.array([*covers.values()]), costs)
