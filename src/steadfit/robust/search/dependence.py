"""Finding the direction along which the residuals depend most on the features.

Under the true fit, clean residuals look alike wherever the features lie. Rows that move a fit break
that: they sit to one side along some direction, with residuals of their own. The search is
our own. Its first directions are those of Li's sliced inverse regression, and of Cook and
Weisberg's sliced average variance estimation.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import medians
from steadfit.core.solving.linear_algebra import (
    extreme_axes,
    fast_ica,
    kurtosis_axes,
    rough_gram,
    squared_lengths,
    unit_rows,
    whitened_points,
    whitening,
)
from steadfit.diagnostics.slabs import Bands, SlabTable, orientation
from steadfit.robust.sample import Sample

MAX_REFINEMENTS = 4
# `SlabTable.evidence` beyond which a dependence counts as real.
CLEAR_EVIDENCE = 1.3
# A projection of variance 1 has a far group if half of the rows are this near its median.
NARROW_MIDDLE = 0.4


@dataclass(frozen=True)
class Suspect:
    """The projection ``direction @ z - offset``, its table, and the table's evidence.

    It ``is_far`` if it was chosen for a far group of rows, whose residuals need show nothing.
    """

    direction: Floats
    offset: float
    table: SlabTable
    evidence: float
    is_far: bool


def most_suspect(sample: Sample, residuals: Floats, weight: Floats) -> Suspect | None:
    """Search for the projection with the largest dependence; None if the rows do not vary."""
    if not len(design := sample.searched):
        return None
    transform, mean = whitening(design, weight)
    if not len(transform):
        return None
    points = whitened_points(design, transform, mean)
    bands = Bands.of(residuals, weight)

    def best_of(directions: list[Floats]) -> tuple[Floats, SlabTable]:
        units = unit_rows(np.array(directions))
        projections = units @ points
        signs = orientation(projections, weight)
        tried = zip(signs * units, SlabTable.of_each(signs * projections, bands), strict=True)
        return max(tried, key=lambda pair: np.float32(pair[1].dependence))

    leads = _moment_directions(points, bands)
    unit, table = best_of(leads)
    for _ in range(MAX_REFINEMENTS):
        sharper, its_table = best_of(_towards_surplus(points, table))
        gain = its_table.dependence - table.dependence
        if gain > 1e-6:
            unit, table = sharper, its_table
        if gain < 0.03 * table.dependence:
            break
    is_clear = table.evidence(len(points)) >= CLEAR_EVIDENCE
    if (far := None if is_clear else _far_group(points, weight, leads)) is not None:
        unit, table = best_of([far])
    direction = unit @ transform
    offset = float(direction @ mean)
    direction = direction if sample.axes is None else direction @ sample.axes
    return Suspect(direction, offset, table, table.evidence(len(points)), far is not None)


def _far_group(points: Floats, weight: Floats, leads: list[Floats]) -> Floats | None:
    """A direction in which a few far rows hold most of the variance, if there is one.

    Such rows set the slope along it by themselves, and then their residuals look like any others.
    The search is FastICA's fixed point for kurtosis, from the ``leads``.
    """
    share = weight / weight.sum()
    # A tight group makes its direction that of the least multivariate kurtosis.
    starts = np.array([*leads, *kurtosis_axes(points, share, (0,))])
    units = fast_ica(points, share, starts, lambda u: (u * u * u, 3), n_steps=3)
    projections = units @ points
    is_central = np.abs(projections - medians(projections)[:, None]) < NARROW_MIDDLE
    central = (is_central @ share).round(9)
    return units[central.argmax()] if central.max() > 0.5 else None


def _moment_directions(points: Floats, bands: Bands) -> list[Floats]:
    """Where the bands differ most in covariance and in mean, and the mean that is farthest out."""
    dimension, weight = len(points), bands.weight
    # Heavy tails would otherwise let single rows decide every covariance.
    radius = 2 * dimension + 4
    bounded = weight * radius / np.maximum(squared_lengths(points), radius)
    label, sums, moments = np.where(weight > 0, bands.band, -1), [], []
    sizes = np.bincount(bands.band, weight).astype(np.float64)
    for band in sizes.nonzero()[0].tolist():
        rows = (label == band).nonzero()[0]
        members = points.take(rows, axis=1)
        sums.append(members.dot(weight[rows]))
        moments.append(rough_gram(members, bounded[rows]))
    sizes = sizes[sizes > 0, None]
    shifts, contrasts = sums / np.sqrt(sizes), np.array(moments)
    contrasts = contrasts / sizes[:, None] - contrasts.sum(axis=0) / sizes.sum()
    if dimension > 2:  # A band that is narrower in all directions points to none of them.
        diagonals = np.einsum("kii->ki", contrasts)
        diagonals -= diagonals.sum(axis=1, keepdims=True) / dimension
    squared = rough_gram(contrasts.reshape(-1, dimension).T, sizes.repeat(dimension))
    by_mean = extreme_axes(shifts @ shifts.T)[1] @ shifts
    return [*extreme_axes(squared, (-1,)), by_mean, shifts[squared_lengths(shifts.T).argmax()]]


def _towards_surplus(points: Floats, table: SlabTable) -> list[Floats]:
    """Directions that set the surplus rows apart: where they lie, and where they are narrowest."""
    surplus, projection = table.bands.weight * table.surplus(), table.projection
    if len(rows := surplus.nonzero()[0]):
        points, surplus, projection = points.take(rows, axis=1), surplus[rows], projection[rows]
    share = (surplus + TINY) / (surplus + TINY).sum()
    side = (projection > 0).astype(np.intp)
    centers = np.bincount(side, share * projection, 2) / (np.bincount(side, share, 2) + TINY)
    towards = points @ (share * centers[side])
    ridge = 0.05 + len(points) / max(surplus.sum(), 1)
    scatter = rough_gram(points, share) + ridge * np.eye(len(points))
    return [towards, np.linalg.solve(scatter, towards)]
