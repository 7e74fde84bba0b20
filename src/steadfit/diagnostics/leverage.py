"""How far a row's features lie from those of the bulk, and which of them is out of line."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtr, chdtri, fdtri

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.order_statistics import NORMAL_MAD, quantile, spread, value_weights
from steadfit.core.solving.basis import LARGEST
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.diagnostics.cells.spikes import MOSTLY_ONE_VALUE

# The share of normal rows that lie beyond the cutoff, and that are left out of the covariance.
BEYOND_CUTOFF, LEFT_OUT = 0.025, 0.01
# With more columns than this, or too few rows for them, correlations are not estimated.
MOST_CORRELATED = 200
ROUNDS = 4


@dataclass(frozen=True)
class Scatter:
    """The bulk of the features: a mean and a ``whitener`` for the standardised ``varied`` ones.

    The other columns are mostly one value, as dummies are. A cell of those counts only by how far
    it exceeds the column's typical other value, so that a rare group is not a cluster of outliers.
    """

    center: Floats
    unit: Floats
    varied: Mask
    mean: Floats
    whitener: Floats | None

    @classmethod
    def learn(cls, sample: Block, is_outlier: Mask) -> "Scatter":
        """A trimmed covariance, grown from the rows that fit so that bad ones cannot mask it."""
        weight = sample.weight
        described = np.array([_describe(column, weight) for column in sample.X.T]).reshape(-1, 3)
        center, unit, varied = described[:, 0], described[:, 1], described[:, 2] > 0
        rank = int(varied.sum())
        scatter = cls(center, unit, varied, np.zeros(rank), None)
        if not 0 < rank <= min(MOST_CORRELATED, np.count_nonzero(~is_outlier) / 2 - 1):
            return scatter
        columns = scatter._standardized(sample.X)[varied]
        squares, fitting = np.square(columns).sum(axis=0), weight * ~is_outlier
        # Correlated columns give this first distance a longer tail than chi-squared has.
        limit = chdtri(1, LEFT_OUT) * quantile(squares, fitting)
        for number in range(1, ROUNDS + 1):
            core = (squares <= limit) * (weight if number == ROUNDS else fitting)
            if (size := np.count_nonzero(core)) < rank + 2:
                break
            mean = columns @ core / core.sum()
            centered = columns - mean[:, None]
            shrunk = chdtr(rank + 2, chdtri(rank, LEFT_OUT)) / (1 - LEFT_OUT)
            covariance = gram(centered, core / core.sum()) * size / (size - 1) / shrunk
            whitener = inverse_root(covariance + 1e-9 * np.eye(rank), cutoff=0)
            scatter = cls(center, unit, varied, mean, whitener)
            squares = np.square(whitener @ centered).sum(axis=0)
            # Hotelling's law for a new row, which is wider than chi-squared when rows are few.
            limit = fdtri(rank, size - rank, 1 - LEFT_OUT) * rank * size / (size - rank)
        return scatter

    @property
    def cutoff(self) -> float:
        return float(np.sqrt(chdtri(max(self.varied.sum(), 1), BEYOND_CUTOFF)))

    def distance(self, X: Floats) -> Floats:
        """The robust Mahalanobis distance of each row."""
        columns = self._standardized(X)
        white = columns[self.varied] - self.mean[:, None]
        white = white if self.whitener is None else self.whitener @ white
        excess = _excess(columns[~self.varied])
        return np.sqrt(np.square(white).sum(axis=0) + np.square(excess).sum(axis=0))

    def surprise(self, X: Floats) -> tuple[Floats, Floats]:
        """Each cell's distance from what its row's other cells predict, and that prediction.

        With precision matrix P, the cell is off by ``(P z)_j / P_jj``, whose deviation is
        ``P_jj ** -0.5``. Both results have the shape (n_columns, n_rows).
        """
        columns = self._standardized(X)
        size, expected = _excess(columns), np.zeros_like(columns)
        centered = columns[self.varied] - self.mean[:, None]
        size[self.varied], expected[self.varied] = np.abs(centered), self.mean[:, None]
        if self.whitener is not None:
            precision = self.whitener.T @ self.whitener
            diagonal = precision.diagonal()[:, None]
            size[self.varied] = np.abs(precision @ centered) / np.sqrt(diagonal)
            others = precision - np.diagflat(diagonal)  # A wild cell would cancel all digits.
            expected[self.varied] -= others @ centered / diagonal
        return size, self.center[:, None] + self.unit[:, None] * expected

    def _standardized(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((X.T - self.center[:, None]) / self.unit[:, None]).clip(-LARGEST, LARGEST)


def _describe(column: Floats, weight: Floats) -> tuple[float, float, bool]:
    """The centre and unit of a column, and whether it is more than one value and a minority."""
    values, mass = value_weights(column, weight)
    if mass.max() < MOSTLY_ONE_VALUE * mass.sum():
        center = quantile(column, weight)
        return center, spread(column - center, weight) / NORMAL_MAD, True
    mode = float(values[mass.argmax()])
    others = column != mode
    typical = quantile(np.abs(column[others] - mode), weight[others]) if others.any() else 1.0
    return mode, typical + TINY, False


def _excess(columns: Floats) -> Floats:
    return np.maximum(np.abs(columns) - 1, 0) / 2
