"""A contingency table of rows, by their position along a projection and by their residual."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.order_statistics import equal_weight_bins, medians

MAX_SLABS = 16
MAX_BANDS = 10
# A slab keeps half its weight at this squared Hellinger distance, plus an allowance for noise.
SLAB_TOLERANCE = 0.015


@dataclass(frozen=True)
class Bands:
    """Rows, with their ``weight``, sorted into ``count`` equal bands by their residuals."""

    band: Indices
    weight: Floats
    count: int
    n_slabs: int

    @classmethod
    def of(cls, residuals: Floats, weight: Floats) -> "Bands":
        root = math.sqrt(weight.sum())
        count = int(min(max(root / 4, 3), MAX_BANDS))
        n_slabs = int(min(max(root / 2.5, 3), MAX_SLABS))
        values = snapped(residuals * orientation(residuals, weight))
        return cls(equal_weight_bins(values, weight, count)[1], weight, count, n_slabs)


@dataclass(frozen=True)
class SlabTable:
    """Counts of rows by slab of a projection and by band of the residual.

    ``dependence`` is the likelihood-ratio statistic against independence of slab and band.
    """

    projection: Floats
    bands: Bands
    edges: Floats
    slab: Indices
    counts: Floats
    dependence: float

    @classmethod
    def of(cls, projection: Floats, bands: Bands) -> "SlabTable":
        return cls.of_each(projection[None], bands)[0]

    @classmethod
    def of_each(cls, projections: Floats, bands: Bands) -> list["SlabTable"]:
        edges, slabs = equal_weight_bins(snapped(projections), bands.weight, bands.n_slabs)
        cells, size = slabs * bands.count + bands.band, bands.n_slabs * bands.count
        counts = np.array([np.bincount(cell, bands.weight, size) for cell in cells])
        counts = counts.reshape(-1, bands.n_slabs, bands.count)
        totals = counts[0].sum(axis=0)
        expected = counts.sum(axis=2, keepdims=True) * (totals / (totals.sum() + TINY))
        dependence = 2 * (counts * np.log((counts + TINY) / (expected + TINY))).sum(axis=(1, 2))
        return [
            cls(projections[k], bands, edges[k], slabs[k], counts[k], float(dependence[k]))
            for k in range(len(projections))
        ]

    @cached_property
    def sizes(self) -> Floats:
        """Each slab's weight, as a column."""
        return self.counts.sum(axis=1, keepdims=True) + TINY

    @property
    def df(self) -> int:
        return (self.bands.n_slabs - 1) * (self.bands.count - 1)

    def evidence(self, dimension: int) -> float:
        """The dependence over what a search in ``dimension`` directions can reach by chance."""
        return self.dependence / (self.df + 3 * math.sqrt(2 * self.df) + 2 * dimension)

    @cached_property
    def typical(self) -> Floats:
        """The share of each band in the median slab, which a few bad slabs cannot set."""
        shares = medians((self.counts / self.sizes)[self.counts.any(axis=1)].T) + 1e-9
        return shares / shares.sum()

    def slab_weight(self) -> Floats:
        """``1 / (1 + (H / tolerance)^2)``, with H the squared Hellinger distance to `typical`."""
        distance = np.square(np.sqrt(self.counts / self.sizes) - np.sqrt(self.typical)).sum(axis=1)
        tolerance = SLAB_TOLERANCE + 0.5 * self.bands.count / self.sizes[:, 0]
        return 1 / (1 + np.square(distance / tolerance))

    def surplus(self) -> Floats:
        """For each row, the share of its cell that is more than chance can explain."""
        expected = self.sizes * self.typical
        excess = np.maximum(self.counts - expected - 1.5 * np.sqrt(expected), 0)
        return (excess / (self.counts + TINY)).take(self.slab * self.bands.count + self.bands.band)


def snapped(values: Floats) -> Floats:
    """Round off arithmetic's own noise, so that a bin's edge never parts equal values."""
    return values.round(6)


def orientation(values: Floats, weight: Floats) -> Floats:
    """The sign that skews each line to the right, so that negating a column changes no bin."""
    return np.where((values * np.abs(values)).dot(weight) >= 0, 1.0, -1.0)[..., None]
