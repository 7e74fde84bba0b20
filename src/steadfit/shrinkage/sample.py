"""The rows that a fit learns from, and the summaries of them that all candidates share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.glm.design import Design
from steadfit.glm.matrices import Matrix, copy_rows
from steadfit.shrinkage import operators
from steadfit.shrinkage.operators import Norm
from steadfit.shrinkage.scales import Scales, robust_scales


@dataclass(frozen=True)
class Sample:
    """Some ``rows`` of the user's ``X``, which is shared and never written to.

    ``y`` and ``repeats`` belong to those rows alone, and every one of the ``repeats`` is positive.
    """

    X: Matrix
    rows: Indices
    y: Floats
    repeats: Floats

    @classmethod
    def of(cls, X: Matrix, y: Floats, weight: Floats) -> "Sample":
        rows = np.flatnonzero(weight)
        return (
            cls(X, rows, y, weight) if len(rows) == len(y) else cls(X, rows, y[rows], weight[rows])
        )

    def where(self, is_kept: Mask | Indices) -> "Sample":
        return Sample(self.X, self.rows[is_kept], self.y[is_kept], self.repeats[is_kept])

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @cached_property
    def count(self) -> float:
        return operators.effective_count(self.repeats)

    @cached_property
    def weight(self) -> Floats:
        """Each row's share of the sample."""
        return self.repeats / self.repeats.sum()

    @cached_property
    def scales(self) -> Scales:
        return robust_scales(self.features(), self.repeats)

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
