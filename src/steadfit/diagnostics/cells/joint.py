"""A normal model of a row's scores, which finds cells that do not belong and imputes them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import BLOCK_CELLS
from steadfit.core.order_statistics import quantile
from steadfit.core.solving.linear_algebra import gram

# A cell is a suspect if it is this many deviations out in its column, or given its row.
FAR_IN_COLUMN, FAR_IN_ROW = 5.0, 3.5
# Scores bend an exact relation between columns, so none is trusted beyond these.
RIDGE, LEAST_DEVIATION = 0.02, 0.25
ROUNDS, MOST_PEELED = 4, 5


@dataclass(frozen=True)
class Joint:
    """``deviation`` is that of a cell given its row: infinite for a column that is not varied.

    With precision matrix P, the missing scores M of a centred row z have mean
    ``-inv(P_MM) P_MO z_O`` and covariance ``inv(P_MM)``, given the observed scores O.
    """

    mean: Floats
    precision: Floats
    deviation: Floats

    @classmethod
    def learn(
        cls, scores: Floats, weight: Floats, coded: Mask, exempt: Mask, varied: Floats
    ) -> "Joint":
        """Steps of the EM algorithm, with the `suspects` of the last step as missing cells."""
        share, width = weight / weight.sum(), scores.shape[1]
        missing = coded | ((np.abs(scores) > FAR_IN_COLUMN) & ~exempt)
        filled, unseen = np.where(missing, 0, scores), np.zeros((width, width))
        for _ in range(ROUNDS):
            mean = share @ filled
            covariance = gram((filled - mean).T, share) + unseen
            ridge = np.diag(RIDGE * covariance.diagonal() + 1e-9)
            precision = np.linalg.inv(covariance + ridge).astype(np.float64)
            joint = cls(mean, precision, np.full(width, np.inf))
            size = np.abs(joint._residuals(joint._impute(scores, missing))).T
            deviation = joint.deviation.copy()
            for column in np.flatnonzero(varied * ~missing.all(axis=0)):
                seen = ~missing[:, column]
                deviation[column] = quantile(size[column, seen], weight[seen], 0.8) / ndtri(0.9)
            joint = replace(joint, deviation=np.maximum(deviation, LEAST_DEVIATION))
            missing, filled = joint.suspects(scores, coded, exempt)
            unseen = np.zeros((width, width))
            for rows, columns, block in joint.patterns(missing):
                pairs = columns[:, :, None], columns[:, None, :]
                np.add.at(unseen, pairs, np.linalg.inv(block) * share[rows, None])
        return joint

    def suspects(self, scores: Floats, coded: Mask, exempt: Mask) -> tuple[Mask, Floats]:
        """The ``coded`` cells and those that are far out, and the scores with all those imputed.

        A wrong cell makes its row's others look wrong, so they are peeled off worst first.
        """
        missing = coded | ((np.abs(scores) > FAR_IN_COLUMN) & ~exempt)
        filled, rows = self._impute(scores, missing), np.arange(len(scores))
        for _ in range(MOST_PEELED):
            size = np.abs(self._residuals(filled[rows])) / self.deviation * ~exempt[rows]
            far = size.max(axis=1) > FAR_IN_ROW
            rows = rows[far]
            missing[rows, size[far].argmax(axis=1)] = True
            filled[rows] = self._impute(scores[rows], missing[rows])
        return missing, filled

    def surprise(self, scores: Floats, filled: Floats) -> Floats:
        """How many deviations each imputation moved its cell."""
        return np.abs(scores - filled) / np.where(np.isinf(self.deviation), 1, self.deviation)

    def patterns(self, missing: Mask) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Batches of rows (n, 1) with k missing cells each, their columns (n, k), and P_MM."""
        counts = missing.sum(axis=1)
        for k in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == k)
            for rows in np.array_split(
                alike, min(len(alike) * k**2 // BLOCK_CELLS + 1, len(alike))
            ):
                columns = missing[rows].nonzero()[1].reshape(-1, k)
                yield rows[:, None], columns, self.precision[columns[:, :, None], columns[:, None]]

    def _impute(self, scores: Floats, missing: Mask) -> Floats:
        centered, filled = np.where(missing, 0, scores - self.mean), scores.copy()
        for rows, columns, block in self.patterns(missing):
            score = np.take_along_axis(centered[rows[:, 0]] @ self.precision, columns, axis=1)
            shift = np.linalg.solve(block, score[..., None])[..., 0]
            filled[rows, columns] = self.mean[columns] - shift
        return filled

    def _residuals(self, filled: Floats) -> Floats:
        return (filled - self.mean) @ self.precision / self.precision.diagonal()
