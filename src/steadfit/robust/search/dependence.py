"""Finding the direction along which the residuals depend most on the features.

Under the true fit, clean residuals look alike wherever the features lie. Rows that move a fit break
that: they sit to one side along some direction, with residuals of their own. The search is
our own. Its first directions are those of Li's sliced inverse regression, and of Cook and
Weisberg's sliced average variance estimation.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.linear_algebra import fast_ica, gram, kurtosis_axes, unit_rows, whitening
from steadfit.diagnostics.slabs import Bands, SlabTable, orientation

MAX_REFINEMENTS = 4
# `SlabTable.evidence` beyond which a dependence counts as real.
CLEAR_EVIDENCE = 1.3
# A projection of variance 1 has a far group if half of the rows are this near its median.
NARROW_MIDDLE = 0.4


@dataclass(frozen=True)
class Suspect:
    """The projection ``direction @ z - offset``, its table, and the table's evidence."""

    direction: Floats
    offset: float
    table: SlabTable
    evidence: float


def most_suspect(design: Floats, residuals: Floats, weight: Floats) -> Suspect | None:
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
            sign = orientation(projection, weight)
            tried.append((sign * unit, SlabTable(sign * projection, bands)))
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
    starts = np.array([*leads, kurtosis_axes(points, share)[0]])
    units = fast_ica(points, share, starts, lambda u: (u * u * u, 3), n_steps=3)
    projections = units @ points
    is_central = np.abs(projections - np.median(projections, axis=1, keepdims=True)) < NARROW_MIDDLE
    central = (is_central @ share).round(9)
    return units[central.argmax()] if central.max() > 0.5 else None


def _moment_directions(points: Floats, bands: Bands) -> list[Floats]:
    """Where the bands differ most in covariance and in mean, and the mean that is farthest out."""
    dimension, weight = len(points), bands.weight
    # Heavy tails would otherwise let single rows decide every covariance.
    radius = 2 * dimension + 4
    bounded = weight * radius / np.maximum(np.square(points).sum(axis=0), radius)
    overall = gram(points, bounded) / weight.sum()
    means, contrasts = [], np.zeros_like(overall)
    for band in range(bands.count):
        rows = np.flatnonzero((bands.band == band) & (weight > 0))
        if not len(rows):
            continue
        members, size = points.take(rows, axis=1), weight[rows].sum()
        means.append(members @ weight[rows] / np.sqrt(size))
        contrast = gram(members, bounded[rows]) / size - overall
        if dimension > 2:  # A band that is narrower in all directions points to none of them.
            contrast -= np.eye(dimension) * contrast.trace() / dimension
        contrasts += size * contrast @ contrast
    shifts = np.array(means)
    largest = np.linalg.eigh([contrasts, shifts.T @ shifts])[1][:, :, -1]
    return [*largest, shifts[np.square(shifts).sum(axis=1).argmax()]]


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
