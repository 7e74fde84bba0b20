"""Weights on the features alone. They cost a correct model only precision, never bias."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block
from steadfit.core.solving.basis import Basis
from steadfit.robust_glm.search.far import Reach
from steadfit.robust_glm.search.regions import Region


@dataclass(frozen=True)
class Spared:
    """A ``region`` that passed for a bend. Without it, the fit would ``move``, in deviations."""

    region: Region
    move: float


@dataclass(frozen=True)
class Screens:
    """Rows beyond the ``reach`` are discounted by ``far``, and those in ``regions`` by ``caution``.

    Both run from 0 to 1. It ``is_cautious`` if it discounts rows that are not plainly outliers.
    """

    whitener: Floats
    reach: Reach | None = None
    far: float = 0.0
    regions: tuple[Region, ...] = ()
    caution: float = 0.0
    is_cautious: bool = False
    spared: Spared | None = None

    def at(self, block: Block, basis: Basis) -> Floats | float:
        """The `weight` of raw rows, which are standardised only if there is a screen."""
        return self.weight(basis.standardizer.columns(block.X)) if self.far or self.regions else 1.0

    def weight(self, columns: Floats) -> Floats | float:
        weight: Floats | float = 1.0
        if self.reach is not None and self.far:
            # Squared, since a far row has its way with a small part of its weight.
            weight = np.square(1 - self.far * (1 - self.reach.weight(columns)))
        if self.regions:
            design = self.whitener @ columns
            outside = np.prod([region.weight(design) for region in self.regions], axis=0)
            weight = weight * (1 - self.caution * (1 - outside))
        return weight
