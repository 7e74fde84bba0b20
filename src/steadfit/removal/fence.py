"""From replaced rows to removed ones: a row beyond the fence is taken to have been replaced."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.order_statistics import kth_largest


@dataclass(frozen=True, eq=False)
class Fence:
    """The assumption that no untouched row's residual is over ``width`` in size.

    ``rows`` are beyond it. If they outnumber the rows said to be replaced, the data refutes one of
    the two assumptions: it allows no fence narrower than ``least_width``.
    """

    width: float
    rows: Indices
    least_width: float

    @classmethod
    def around(cls, residuals: Floats, weight: Floats, width: float, n_replaced: int) -> "Fence":
        size = np.where(weight > 0, np.abs(residuals), 0)
        return cls(width, np.flatnonzero(size > width), kth_largest(size, n_replaced + 1))

    @property
    def is_refuted(self) -> bool:
        return self.least_width > self.width
