"""Finding the direction along which the residuals depend most on the features.

Under the true fit, clean residuals look alike wherever the features lie. Rows that move a fit break
that: they sit to one side along some direction, with residuals of their own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.linear_algebra import gram, unit_rows, whitening
from steadfit.core.order_statistics import equal_weight_bins

MAX_SLABS = 16
MAX_BANDS = 10
MAX_REFINEMENTS = 4
# A slab keeps half its weight at this squared Hellinger distance, plus an allowance for noise.
SLAB_TOLERANCE = 0.015
# `SlabTable.evidence` beyond which a dependence counts as real.
CLEAR_EVIDENCE = 1.3
# A projection of variance 1 has a far group if half of the rows are this near its median.
NARROW_MIDDLE = 0.4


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
        values = snapped(residuals * _orientation(residuals, weight))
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

    def slab_trust(self) -> Floats:
        """``1 / (1 + (H / tolerance)^2)``, with H the squared Hellinger distance to `typical`."""
        distance = np.square(np.sqrt(self.counts / self.sizes) - np.sqrt(self.typical)).sum(axis=1)
        tolerance = SLAB_TOLERANCE + 0.5 * self.bands.count / self.sizes[:, 0]
        return 1 / (1 + np.square(distance / tolerance))

    def surplus(self) -> Floats:
        """For each row, the share of its cell that is more than chance can explain."""
        expected = self.sizes * self.typical
        excess = np.maximum(self.counts - expected - 1.5 * np.sqrt(expected), 0)
        return (excess / (self.counts + TINY)).ravel()[self.cell]


@dataclass(frozen=True)
class Suspect:
    """The projection ``direction @ z - offset``, its table, and the table's evidence."""

    direction: Floats
    offset: float
    table: SlabTable
    evidence: float


def most_suspect(
    design: Floats, residuals: Floats, weight: Floats, previous: Suspect | None = None
) -> Suspect | None:
    """Search for the projection with the largest dependence; None if the rows do not vary."""
    transform, mean = whitening(design, weight)
    if not len(transform):
        return None
    # The cap touches only rows of no weight, whose powers would overflow.
    points = (transform @ (design - mean[:, None])).clip(-1e8, 1e8)
    bands = Bands.of(residuals, weight)

    def best_of(directions: list[Floats]) -> tuple[Floats, SlabTable]:
        units, tried = unit_rows(np.array(directions)), []
        for unit, projection in zip(units, units @ points, strict=True):
            sign = _orientation(projection, weight)
            tried.append((sign * unit, SlabTable(sign * projection, bands)))
        return max(tried, key=lambda pair: np.float32(pair[1].dependence))

    leads = _moment_directions(points, bands)
    if previous is not None:
        leads.append(points @ (weight * previous.table.projection))
    unit, table = best_of(leads)
    for _ in range(MAX_REFINEMENTS):
        sharper, its_table = best_of(_towards_surplus(points, table))
        gain = its_table.dependence - table.dependence
        if gain > 1e-6:
            unit, table = sharper, its_table
        if gain < 0.03 * table.dependence:
            break
    is_clear = table.evidence(len(points)) >= CLEAR_EVIDENCE
    if not is_clear and (far := _far_group(points, weight, leads)) is not None:
        unit, table = best_of([far])
    direction = unit @ transform
    return Suspect(direction, float(direction @ mean), table, table.evidence(len(points)))


def _far_group(points: Floats, weight: Floats, leads: list[Floats]) -> Floats | None:
    """A direction in which a few far rows hold most of the variance, if there is one.

    Such rows set the slope along it by themselves, and then their residuals look like any others.
    The search is FastICA's fixed point for kurtosis, from the ``leads``.
    """
    share = weight / weight.sum()
    # A tight group makes its direction that of the least multivariate kurtosis.
    flattest = np.linalg.eigh(gram(points, share * np.square(points).sum(axis=0)))[1][:, 0]
    units = unit_rows(np.array([*leads, flattest]))
    for _ in range(3):
        projections = units @ points
        units = unit_rows((projections * projections * projections * share) @ points.T - 3 * units)
    projections = units @ points
    is_central = np.abs(projections - np.median(projections, axis=1, keepdims=True)) < NARROW_MIDDLE
    central = (is_central @ share).round(9)
    return units[central.argmax()] if central.max() > 0.5 else None


def snapped(values: Floats) -> Floats:
    """Round off arithmetic's own noise, so that a bin's edge never parts equal values."""
    return values.round(6)


def _orientation(values: Floats, weight: Floats) -> float:
    """The sign that skews ``values`` to the right, so that negating a column changes no bin."""
    return 1.0 if (weight * values) @ np.abs(values) >= 0 else -1.0


def _moment_directions(points: Floats, bands: Bands) -> list[Floats]:
    """Where the bands differ in mean or in covariance, and where the kurtosis is largest.

    The first two are the directions of sliced inverse regression and of sliced average variance
    estimation. Each is taken over all bands together, and in the band where it is strongest.
    """
    dimension, weight = len(points), bands.weight
    length = np.square(points).sum(axis=0)
    # Heavy tails would otherwise let single rows decide every covariance.
    tamed = weight * (2 * dimension + 4) / np.maximum(length, 2 * dimension + 4)
    overall = gram(points, tamed) / weight.sum()
    means, pooled, strongest = [], np.zeros_like(overall), np.zeros_like(overall)
    for band in range(bands.count):
        rows = np.flatnonzero((bands.band == band) & (weight > 0))
        if not len(rows):
            continue
        members, size = points.take(rows, axis=1), weight[rows].sum()
        means.append(members @ weight[rows] / np.sqrt(size))
        contrast = (gram(members, tamed[rows]) / size - overall) * np.sqrt(size)
        if dimension > 2:  # A band that is narrower in all directions points to none of them.
            contrast -= np.eye(dimension) * contrast.trace() / dimension
        pooled += contrast @ contrast
        strongest = max(strongest, contrast, key=lambda matrix: np.square(matrix).sum())
    shifts = np.array(means)
    matrices = np.array([pooled, strongest, shifts.T @ shifts, gram(points, weight * length)])
    return [*np.linalg.eigh(matrices)[1][:, :, -1], shifts[np.square(shifts).sum(axis=1).argmax()]]


def _towards_surplus(points: Floats, table: SlabTable) -> list[Floats]:
    """Directions that set the surplus rows apart: where they lie, and where they are narrowest."""
    surplus = table.bands.weight * table.surplus() + TINY
    side = (table.projection > 0).astype(np.intp)
    centers = np.bincount(side, surplus * table.projection, 2) / (
        np.bincount(side, surplus, 2) + TINY
    )
    share = surplus / surplus.sum()
    towards = points @ (share * centers[side])
    ridge = 0.05 + len(points) / max(surplus.sum(), 1)
    return [towards, np.linalg.solve(gram(points, share) + ridge * np.eye(len(points)), towards)]
