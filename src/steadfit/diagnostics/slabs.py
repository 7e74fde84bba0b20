"""A contingency table of rows, by their position along a projection and by their residual."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.order_statistics import equal_weight_bins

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
        root = np.sqrt(weight.sum())
        count, n_slabs = (
            int(np.clip(root / 4, 3, MAX_BANDS)),
            int(np.clip(root / 2.5, 3, MAX_SLABS)),
        )
        values = snapped(residuals * orientation(residuals, weight))
        return cls(equal_weight_bins(values, weight, count)[1], weight, count, n_slabs)


class SlabTable:
    """Counts of rows by slab of a projection and by band of the residual.

    ``dependence`` is the likelihood-ratio statistic against independence of slab and band.
    """

    def __init__(self, projection: Floats, bands: Bands) -> None:
        self.projection, self.bands = projection, bands
        self.edges, self.slab = equal_weight_bins(snapped(projection), bands.weight, bands.n_slabs)
        self.cell = self.slab * bands.count + bands.band
        counts = np.bincount(self.cell, bands.weight, bands.n_slabs * bands.count)
        self.counts = counts.reshape(bands.n_slabs, bands.count)
        self.sizes = self.counts.sum(axis=1, keepdims=True) + TINY
        expected = self.sizes * (self.counts.sum(axis=0) / self.sizes.sum())
        ratio = (self.counts + TINY) / (expected + TINY)
        self.dependence = float(2 * (self.counts * np.log(ratio)).sum())
        self.df = (bands.n_slabs - 1) * (bands.count - 1)

    def evidence(self, dimension: int) -> float:
        """The dependence over what a search in ``dimension`` directions can reach by chance."""
        return self.dependence / (self.df + 3 * np.sqrt(2 * self.df) + 2 * dimension)

    @cached_property
    def typical(self) -> Floats:
        """The share of each band in the median slab, which a few bad slabs cannot set."""
        shares = np.median((self.counts / self.sizes)[self.counts.any(axis=1)], axis=0) + 1e-9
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
        return (excess / (self.counts + TINY)).ravel()[self.cell]


def snapped(values: Floats) -> Floats:
    """Round off arithmetic's own noise, so that a bin's edge never parts equal values."""
    return values.round(6)


def orientation(values: Floats, weight: Floats) -> float:
    """The sign that skews ``values`` to the right, so that negating a column changes no bin."""
    return 1.0 if (weight * values) @ np.abs(values) >= 0 else -1.0
