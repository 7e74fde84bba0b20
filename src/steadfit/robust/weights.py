"""What a row's weight means to the fit.

A frequency is a number of copies. A survey weight is the same up to a factor, so it is divided by
the mean. A precision is an inverse variance: the row counts once, and is multiplied by the root of
its weight, as in lmrob.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from steadfit.core.arrays import Mask
from steadfit.core.blocks import Block, Mapped, RowBlocks, joined
from steadfit.core.sampling import Draw, draw
from steadfit.core.solving.basis import PreciseBlock
from steadfit.core.validation import check_total_weight

WeightType = Literal["frequency", "precision", "survey"]


@dataclass(frozen=True)
class Reading:
    """Weights of a ``weight_type``, of which one observation has the ``unit``."""

    weight_type: WeightType | None = None
    unit: float = 1.0

    def counts(self, block: Block) -> Block:
        """The same rows, with weights that count observations."""
        if self.weight_type == "precision":
            return PreciseBlock.of(block)
        return block if self.unit == 1 else replace(block, weight=block.weight / self.unit)


def read_weights(
    source: RowBlocks, weight_type: WeightType | None, drawn: Draw | None, *, size: int, seed: int
) -> tuple[Reading, RowBlocks, Draw | None]:
    """The rows as `Reading.counts` gives them, and a sample of those if there is one by now.

    Any rows that were ``drawn`` before were chosen in proportion to their weights.
    """
    reading = Reading(weight_type)
    if weight_type == "precision":
        source = Mapped(source, reading.counts)
        return reading, source, draw_precise(source, "Sampling", size=size, seed=seed)
    if weight_type != "survey":
        return reading, source, drawn
    drawn = drawn or draw(source, "Sampling", size=size, seed=seed)
    check_total_weight(drawn.total_weight)
    reading = Reading(weight_type, drawn.total_weight / drawn.n_rows)
    drawn = Draw(reading.counts(drawn.rows), drawn.n_rows, float(drawn.n_rows))
    return reading, Mapped(source, reading.counts), drawn


def draw_precise(
    source: RowBlocks, label: str, eligible: Callable[[Block], Mask] | None = None, **options: Any
) -> Draw:
    """A `draw` of rows with their precisions, which travel in the place of an offset."""
    if eligible is not None:
        eligible = partial(_on_unpacked, eligible)
    drawn = draw(Mapped(source, _packed), label, eligible=eligible, **options)
    return replace(drawn, rows=_unpacked(drawn.rows))


def joined_precise(blocks: Sequence[Block]) -> Block:
    return _unpacked(joined([_packed(block) for block in blocks]))


def _packed(block: Block) -> Block:
    precision = block.precision if isinstance(block, PreciseBlock) else None
    return Block(block.X, block.y, block.weight, block.first_row, offset=precision)


def _unpacked(block: Block) -> Block:
    if block.offset is None:
        return block
    return PreciseBlock(block.X, block.y, block.weight, block.first_row, precision=block.offset)


def _on_unpacked(eligible: Callable[[Block], Mask], block: Block) -> Mask:
    return eligible(_unpacked(block))
