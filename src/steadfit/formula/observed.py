"""What a formula's transforms learn from the rows: distributions, categories and combinations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.files.columns import kind_of, level_name, sorted_levels
from steadfit.formula.cell_types import CellType
from steadfit.formula.expressions import Categories, Expression, vector


@dataclass(frozen=True)
class Distribution:
    """Finite ``values`` that each stand for ``counts`` rows, and the least and greatest row."""

    values: Floats
    counts: Floats
    low: float
    high: float

    def within(self, low: float, high: float) -> "Distribution":
        values = self.values.clip(self.low, self.high)
        is_inside = (low <= values) & (values <= high)
        return Distribution(values[is_inside], self.counts[is_inside], low, high)

    def distinct(self) -> "Distribution":
        """Equal values count once."""
        values, first, n_equal = np.unique(self.values, return_index=True, return_counts=True)
        return Distribution(
            values, np.where(n_equal > 1, 1, self.counts[first]), self.low, self.high
        )

    def quantiles(self, shares: Floats) -> Floats:
        """``numpy.quantile`` of the rows."""
        order = self.values.argsort()
        ends, last = self.counts[order].cumsum(), len(order) - 1
        fraction, rank = np.modf(shares * (ends[-1] - 1))
        below, above = (
            self.values[order[ends.searchsorted(rank + step, side="right").clip(max=last)]]
            for step in (0, 1)
        )
        return below + fraction * (above - below)


@dataclass(frozen=True)
class Observed:
    """The complete rows' clean cells, and the ``raw`` columns that they were made from.

    ``weights`` names the column of weights if any of them is 0.
    """

    table: pd.DataFrame
    raw: pd.DataFrame | None = field(default=None, kw_only=True)
    weights: str | None = field(default=None, kw_only=True)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each column's, without the time that pandas takes to hand a column over."""
        return dict(zip(self.table.columns.tolist(), map(kind_of, self.table.dtypes), strict=True))

    def cell_type(self, name: str) -> CellType:
        return CellType.of((self.table if self.raw is None else self.raw)[name], self.table[name])

    def numbers(self, argument: Expression) -> Distribution:
        x = vector(argument, self.table)
        x = x[np.isfinite(x)]
        return Distribution(x, np.ones(len(x)), x.min(initial=np.inf), x.max(initial=-np.inf))

    def levels(self, argument: Expression) -> list[str]:
        """In the order of a pandas categorical, or else sorted."""
        values = pd.Series(argument.evaluate(self.table))
        if isinstance(values.dtype, pd.CategoricalDtype):
            return list(map(level_name, values.cat.remove_unused_categories().cat.categories))
        return sorted_levels({level_name(value) for value in values.dropna().unique()})

    def combinations(self, factors: Sequence[Categories]) -> set[tuple[int, ...]]:
        """The places of the levels that occur together in a row of positive weight."""
        places = pd.DataFrame(np.column_stack([factor.places(self.table) for factor in factors]))
        if self.weights is not None:
            places = places[self.table[self.weights].to_numpy() > 0]
        return set(places.drop_duplicates().itertuples(index=False, name=None))
