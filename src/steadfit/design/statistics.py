"""What a formula learns from a table in partitions. Each answer costs at most one pass."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError
from steadfit.core.partitions import Partitions
from steadfit.core.polynomial import MAX_TERMS
from steadfit.design.pieces import Piece
from steadfit.files.columns import level_name, sorted_levels
from steadfit.formula.cell_types import CellType
from steadfit.formula.expressions import Categories, Column, Expression, described
from steadfit.formula.observed import Distribution, Observed


@dataclass(frozen=True)
class StreamedObserved(Observed):
    """``table`` is a sample of the ``pieces``, and its columns have all of their categories."""

    pieces: Partitions[Piece]
    _types: dict[str, CellType] = field(default_factory=dict, init=False)

    def cell_type(self, name: str) -> CellType:
        if not self._types:
            summary = partial(_cell_types, list(self.table.columns))
            self._types.update(self.pieces.summarize("Reading types", summary, _both) or {})
        return self._types[name]

    def numbers(self, argument: Expression) -> Distribution:
        """Two points for each gap between the sample's values, with the gap's mean and variance.

        So the whole has the exact mean and variance, and its quantiles are right to half a gap.
        """
        edges = np.unique(super().numbers(argument).values) if len(self.table) else np.empty(0)
        edges = edges if len(edges) else np.zeros(1)
        label = f"Measuring {described(argument)[0].lower()}{described(argument)[1:]}"
        bins = self.pieces.summarize(label, partial(_bins, argument, edges), _Bins.plus)
        if bins is None:
            return Distribution(np.empty(0), np.empty(0), np.nan, np.nan)
        is_filled = bins.sums[0] > 0
        count, first, second = bins.sums[:, is_filled]
        with np.errstate(over="ignore", invalid="ignore"):
            deviation = np.sqrt(np.nan_to_num(second / count - (first / count) ** 2).clip(0))
        means = _anchors(edges)[is_filled] + first / count
        values = np.append(means - deviation, means + deviation)
        order = values.argsort()
        return Distribution(values[order], np.tile(count / 2, 2)[order], bins.low, bins.high)

    def levels(self, argument: Expression) -> list[str]:
        if isinstance(argument, Column) and self.table[argument.name].dtype == "category":
            return self.table[argument.name].cat.categories.tolist()
        seen = self.pieces.summarize("Listing categories", partial(_levels, argument), _union)
        values = argument.evaluate(self.table)
        order = list(
            map(level_name, values.categories if isinstance(values, pd.Categorical) else ())
        )
        if seen and seen <= set(order):
            return [level for level in order if level in seen]
        return sorted_levels(seen or ())

    def combinations(self, factors: Sequence[Categories]) -> set[tuple[int, ...]]:
        summary = partial(_combinations, factors, self.weights)
        return self.pieces.summarize("Crossing categories", summary, operator.or_) or set()


@dataclass(frozen=True)
class _Bins:
    """Each bin's count, and its sums of distances from its anchor and of their squares."""

    sums: Floats
    low: float
    high: float

    def plus(self, other: "_Bins") -> "_Bins":
        return _Bins(self.sums + other.sums, min(self.low, other.low), max(self.high, other.high))


def _anchors(edges: Floats) -> Floats:
    """Bin 2k is the gap below edge k, and bin 2k + 1 is that edge itself."""
    return np.append(edges.repeat(2), edges[-1])


def _bins(argument: Expression, edges: Floats, piece: Piece, number: int) -> _Bins | None:
    if not len(table := piece.cells.table) or not len(
        x := Observed(table).numbers(argument).values
    ):
        return None
    x = np.sort(x)  # A search for sorted values stays in the cache.
    place = edges.searchsorted(x) + edges.searchsorted(x, side="right")
    with np.errstate(over="ignore"):
        gap = x - _anchors(edges)[place]
        sums = [np.bincount(place, one, 2 * len(edges) + 1) for one in (None, gap, gap * gap)]
    return _Bins(np.array(sums), x[0], x[-1])


def _cell_types(names: Sequence[str], piece: Piece, number: int) -> dict[str, CellType] | None:
    if not len(piece.cells.table):
        return None
    return {name: CellType.of(piece.raw[name], piece.table[name]) for name in names}


def _both(first: dict[str, CellType], second: dict[str, CellType]) -> dict[str, CellType]:
    return {name: first[name].plus(second[name]) for name in first}


def _levels(argument: Expression, piece: Piece, number: int) -> set[str] | None:
    table = piece.cells.table
    return _union(set(), set(Observed(table).levels(argument))) if len(table) else None


def _union(first: set[str], second: set[str]) -> set[str]:
    if len(levels := first | second) > MAX_TERMS + 1:
        raise InputError(f"A term has over {MAX_TERMS:,} categories, which is the limit.")
    return levels


def _combinations(
    factors: Sequence[Categories], weights: str | None, piece: Piece, number: int
) -> set[tuple[int, ...]] | None:
    table = piece.cells.table
    return Observed(table, weights=weights).combinations(factors) if len(table) else None
