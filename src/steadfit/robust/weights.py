"""What a row's weight means to the fit.

A frequency is a number of copies. A survey weight is the same up to a factor, so it is divided by
the mean. A precision is an inverse variance: the row counts once, and is multiplied by the root of
its weight, as in lmrob.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from steadfit.core.blocks import Block, Mapped, RowBlocks
from steadfit.core.sampling import Draw, draw
from steadfit.core.validation import check_total_weight

WeightType = Literal["frequency", "precision", "survey"]


@dataclass(frozen=True)
class Reading:
    """Weights of a ``weight_type``, of which one observation has the ``unit``."""

    weight_type: WeightType | None = None
    unit: float = 1.0

    def counts(self, block: Block) -> Block:
        """The same rows, with weights that count observations."""
        if self.weight_type == "precision" and block.precision is None:
            return replace(block, weight=np.sign(block.weight), precision=block.weight)
        return block if self.unit == 1 else replace(block, weight=block.weight / self.unit)


def read_weights(
    source: RowBlocks, weight_type: WeightType | None, drawn: Draw | None, *, size: int, seed: int
) -> tuple[Reading, RowBlocks, Draw | None]:
    """The rows as `Reading.counts` gives them, and a sample of those if there is one by now.

    Any rows that were ``drawn`` before were chosen in proportion to their weights.
    """
    reading = Reading(weight_type)
    if weight_type == "precision":
        return reading, Mapped(source, reading.counts), None
    if weight_type != "survey":
        return reading, source, drawn
    drawn = drawn or draw(source, "Sampling", size=size, seed=seed)
    check_total_weight(drawn.total_weight)
    reading = Reading(weight_type, drawn.total_weight / drawn.n_rows)
    drawn = Draw(reading.counts(drawn.rows), drawn.n_rows, float(drawn.n_rows))
    return reading, Mapped(source, reading.counts), drawn
