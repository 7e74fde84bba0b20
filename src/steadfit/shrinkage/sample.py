"""The rows that a fit learns from, and the summaries of them that all candidates share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.glm.design import Design
from steadfit.glm.matrices import Matrix, compact, copy_rows, linear_predictor
from steadfit.glm.scales import Scales, robust_scales
from steadfit.shrinkage import operators
from steadfit.shrinkage.operators import Norm

# In robust deviations. A normal column loses 0.006% of its own to clipping here.
_FAR = 4.0


@dataclass(frozen=True)
class Sample:
    """Some ``rows`` of the user's ``X``, which is shared and never written to.

    ``y`` and ``repeats`` belong to those rows alone, and every one of the ``repeats`` is positive.
    So does the ``offset``, if any, which is added to the linear predictor.
    """

    X: Matrix
    rows: Indices
    y: Floats
    repeats: Floats
    offset: Floats | None = None

    @classmethod
    def of(cls, X: Matrix, y: Floats, weight: Floats, offset: Floats | None = None) -> "Sample":
        index: Any = np.int32 if len(y) < 2**31 else np.intp  # Beside a narrow X, its size counts.
        whole = cls(X, np.arange(len(y), dtype=index), y, weight, offset)
        return whole if weight.all() else whole.where(weight > 0)

    def where(self, kept: Mask | Indices) -> "Sample":
        offset = None if self.offset is None else self.offset[kept]
        repeats = self.repeats[kept] if self.repeats.strides[0] else compact(self.repeats[kept])
        return Sample(self.X, self.rows[kept], self.y[kept], repeats, offset)

    def with_offset(self, eta: Floats) -> Floats:
        return eta if self.offset is None else eta + self.offset

    def linear_predictor(self, coef: Floats, intercept: float) -> Floats:
        """Of the raw rows, offset included."""
        return self.own(linear_predictor(self.X, coef), intercept)

    def own(self, products: Floats, intercept: float) -> Floats:
        """The same, from ``X @ coef`` on all rows of ``X``."""
        eta = products[self.rows]
        eta += intercept
        return self.with_offset(eta)

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @cached_property
    def count(self) -> float:
        return operators.effective_count(self.repeats)

    @cached_property
    def weight(self) -> Floats:
        """Each row's share of the sample."""
        shares = self.repeats / self.repeats.sum()
        return shares if self.repeats.strides[0] else compact(shares)

    @cached_property
    def scales(self) -> Scales:
        return robust_scales(self.features(), self.repeats)

    @cached_property
    def deviations(self) -> Floats:
        """Each column's standard deviation, once its far cells are clipped."""
        design, _ = self.design("elementwise", _FAR, fit_intercept=True)
        deviations = np.where(self.scales.center == 0, 1.0, np.abs(self.scales.center))
        deviations[design.varying] = design.unit[design.varying]
        return deviations

    def features(self) -> Matrix:
        """A new copy of the rows."""
        return copy_rows(self.X, None if len(self.rows) == self.X.shape[0] else self.rows)

    def row_norms(self, norm: Norm) -> Floats:
        scales = self.scales  # First, so that its copy of the rows is gone before the next.
        return operators.row_norms(self.features(), scales, norm)

    def auto_threshold(self, norm: Norm) -> float:
        norms = self.row_norms(norm) if norm == "l4" else None
        return operators.auto_threshold(norms, self.repeats, self.n_features)

    def design(self, norm: Norm, threshold: float, *, fit_intercept: bool) -> tuple[Design, Mask]:
        """The design of the shrunk rows, and which of them changed."""
        if threshold == np.inf:
            matrix, is_shrunk = self.features(), np.zeros(len(self.rows), dtype=bool)
        else:
            scales = self.scales  # First, as above.
            matrix, is_shrunk = operators.shrink(self.features(), scales, norm, threshold)
        return Design(matrix, self.weight, fit_intercept=fit_intercept), is_shrunk

    def pilot_design(self, *, fit_intercept: bool = True) -> Design:
        """Lightly shrunk, at a threshold that depends on none of the user's tuning."""
        threshold = 2 * self.auto_threshold("elementwise")
        return self.design("elementwise", threshold, fit_intercept=fit_intercept)[0]

    @property
    def lasso_rate(self) -> float:
        """``sqrt(log d / n)``: the penalty that keeps out idle columns, in noise deviations."""
        return float(np.sqrt(np.log(max(self.n_features, 2)) / self.count))
