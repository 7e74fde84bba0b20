"""The rows of positive weight, as the robust z-scores on which the search works."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.order_statistics import quantile
from steadfit.glm.matrices import blocks
from steadfit.glm.scales import Scales, center_and_scale, standard_scores
from steadfit.lasso.selection import forward_selection
from steadfit.shrinkage.sample import Sample

CLIP = 3.0
"""Until a fit has vouched for a column, its cells count as at most this many robust deviations."""

# No score is larger, so that sums of squares stay finite.
_FARTHEST = 1e30
# However heavy the weights of a frequency table are, they stand for no more rows than this.
_MOST_TABULATED = 10_000


@dataclass(frozen=True)
class Scores:
    """``clipped`` holds each column's z-scores, cut at `CLIP`. A dummy's never reach it.

    ``y`` is in units of ``y_unit`` from ``y_center``, and is not cut. Without an intercept nothing
    is centred. Copies of a row share one unit of ``evidence``, since they only add weight.
    """

    sample: Sample
    scales: Scales
    clipped: Floats
    y: Floats
    y_center: float
    y_unit: float
    evidence: Floats
    fit_intercept: bool

    @classmethod
    def of(cls, sample: Sample, *, fit_intercept: bool) -> Self:
        scales, Z = sample.scales, sample.features()
        for block in blocks(Z.shape[1], len(Z)):
            center, scale = scales.center[block], scales.scale[block]
            Z[:, block] = standard_scores(Z[:, block], center, scale).clip(-CLIP, CLIP)
            if not fit_intercept:
                Z[:, block] += bounded_scores(center, 0.0, scale)
        y_center, y_unit = center_and_scale(sample.y, sample.repeats)
        y_center *= fit_intercept
        y = bounded_scores(sample.y, y_center, y_unit)
        evidence = _evidence(Z, y, sample.repeats)
        return cls(sample, scales, Z, y, y_center, y_unit, evidence, fit_intercept)

    @property
    def weight(self) -> Floats:
        return self.sample.repeats

    @property
    def clipped_y(self) -> Floats:
        middle = quantile(self.y, self.weight)
        return self.y.clip(middle - CLIP, middle + CLIP)

    def columns(self, columns: Indices) -> Floats:
        """The z-scores of a few columns, not cut."""
        cells = self.sample.X[np.ix_(self.sample.rows, columns)]
        center = self.scales.center[columns] * self.fit_intercept
        return bounded_scores(cells, center, self.scales.scale[columns])

    def select(self, y: Floats, trust: Floats, vouched: Indices, spare: int = 0) -> Indices:
        """Forward selection on the trusted rows, with the ``vouched`` columns as they are."""
        Z, cut = self.clipped, self.clipped[:, vouched]
        Z[:, vouched] = self.columns(vouched)  # For this call only: a copy of Z would be too large.
        weight, n_rows = self.weight * trust, float(self.evidence @ trust)
        chosen = forward_selection(
            Z, y, weight, n_rows, fit_intercept=self.fit_intercept, spare=spare
        )
        Z[:, vouched] = cut
        return chosen

    def order(self) -> Indices:
        """The rows in an order that depends on neither the given one, nor units, nor signs."""
        key = np.pi * np.abs(self.y) / (1 + np.abs(self.y) / 1e3)
        for block in blocks(self.clipped.shape[1], len(key)):
            key += np.abs(self.clipped[:, block]).sum(axis=1)
        return key.astype(np.float32).argsort(kind="stable")

    def on_rows(self, rows: Indices, weight: Floats) -> "Scores":
        """The same for a random sample of ``rows``, with their new ``weight``."""
        sample = replace(self.sample.where(rows), repeats=weight)
        Z, y = np.asfortranarray(self.clipped[rows]), self.y[rows]
        return replace(self, sample=sample, clipped=Z, y=y, evidence=_evidence(Z, y, weight))


def bounded_scores(values: Floats, center: Floats | float, scale: Floats | float) -> Floats:
    return standard_scores(values, center, scale).clip(-_FARTHEST, _FARTHEST)


def _evidence(Z: Floats, y: Floats, weight: Floats) -> Floats:
    # Unlike BLAS, einsum gives equal rows equal sums.
    key = np.einsum("ij,j->i", Z, np.random.default_rng(0).normal(size=Z.shape[1]))
    distinct, group = np.unique(key + 1j * y, return_inverse=True)
    if 2 * max(len(np.unique(key)), len(np.unique(y))) <= len(distinct):
        # Features and response take so few values that independent rows coincide by themselves.
        return weight / weight.sum() * max(min(weight.sum(), _MOST_TABULATED), len(distinct))
    return weight / np.bincount(group, weight)[group]
