"""The elastic net, with a weight of each kind for each coefficient."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.glm.design import compiled


@dataclass(frozen=True)
class Penalty:
    """``sum_j l1_j |b_j| + l2_j b_j^2 / 2``."""

    l1: Floats
    l2: Floats

    @classmethod
    def uniform(cls, size: int, l1: float = 0.0, l2: float = 0.0) -> Self:
        return cls(np.full(size, l1), np.full(size, l2))

    def on(self, columns: Indices) -> "Penalty":
        return Penalty(self.l1[columns], self.l2[columns])

    def with_ridge(self, ridge: float) -> "Penalty":
        return Penalty(self.l1, self.l2 + ridge)

    def value(self, coef: Floats) -> float:
        return float(self.l1 @ np.abs(coef) + (self.l2 * coef) @ coef / 2)

    def change(self, coef: Floats, step: Floats) -> float:
        """``value(coef + step) - value(coef)``, without cancellation for a small step."""
        return compiled().penalty_change(coef, step, self.l1, self.l2)

    def violations(self, coef: Floats, gradient: Floats) -> Floats:
        """How far each coefficient is from optimal, given the ``gradient`` of the loss.

        It is the distance from ``-gradient`` to the penalty's subdifferential.
        """
        return compiled().violations(coef, gradient, self.l1, self.l2)
