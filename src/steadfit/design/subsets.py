"""The designs of groups of rows, cut from the whole table's where that gives the same."""

import re
from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Indices
from steadfit.core.partitions import OnePartition
from steadfit.design.batches import Batch, Encoded
from steadfit.design.matrix import Design
from steadfit.design.pieces import Deferred
from steadfit.design.scan import Totals
from steadfit.formula.expressions import Call, Categories, Column, Constant, walk
from steadfit.formula.terms import Formula

_CENTERED = re.compile(r"\b(center|scale)\(")


@dataclass(frozen=True)
class Subsets:
    """``places`` has each of the table's rows' place in the ``whole`` design, or -1.

    ``codes`` number the fitted rows' levels of each category.
    """

    whole: Design
    places: Indices
    codes: list[tuple[Indices, int]]

    @classmethod
    def of(cls, formula: Formula, whole: Design) -> "Subsets | None":
        """None if a term learns from its rows, as a spline does."""
        encoding, table = whole.encoding, whole.whole.cells.table
        expressions = [*encoding.expressions, whole.response.expression]
        parts = [part for one in expressions for part in walk(one)]
        categories = [part for part in parts if isinstance(part, Categories)]
        is_crossed = any(
            sum(isinstance(encoding.factors[at], Categories) for at, _ in feature.parts) > 1
            for feature in encoding.features
        )
        if (
            is_crossed
            or whole.response.classes
            or any(_CENTERED.search(factor.name) for factor in formula.factors)
            or not all(isinstance(part, Column | Constant | Call | Categories) for part in parts)
        ):
            return None
        places = np.full(whole.totals.n_rows + whole.totals.n_dropped, -1)
        places[whole.whole.cells.order] = np.arange(len(table))
        return cls(whole, places, [(one.places(table), len(one.levels)) for one in categories])

    def design(self, rows: Indices) -> Design | None:
        """None for rows that need an account of their own, or lack some of a category."""
        whole, places = self.whole, self.places[rows]
        if places.min() < 0 or not whole.whole.weight[places].all():
            return None
        if any(np.bincount(codes[places], minlength=size).min() < 2 for codes, size in self.codes):
            return None
        batch = Batch(
            **whole.whole.block.take(places).by_row, cells=Deferred(whole.whole.cells, places)
        )
        parts = OnePartition(Encoded([batch], whole.whole.cells.labels[:0]))
        return replace(whole, parts=parts, totals=Totals.of(batch.weight, 0), notes=[])
