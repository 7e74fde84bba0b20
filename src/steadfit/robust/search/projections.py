"""Guessing the clean rows from projections of ``(x, y)`` that look least like a normal sample.

The outlyingness is Stahel and Donoho's (Maronna et al., *Robust Statistics*, chapter 6). Finding
its directions by FastICA, and not at random, is our own.
"""

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.order_statistics import medians, shortest_halves
from steadfit.core.solving.linear_algebra import (
    fast_ica,
    kurtosis_axes,
    squared_lengths,
    unit_rows,
    whitened_points,
    whitening,
)
from steadfit.robust.sample import Sample

# Rows that are left out keep this weight, so that they still settle what no other row does.
LEFT_OUT = 1e-6
PURSUIT_STEPS = 7
# In half-lengths of the shortest half. For a normal projection this is 3 standard deviations.
FAR_RADII = 4.5
# Rows can have masked others only if they held this share of some projection's variance.
MASKING = 0.1


def central_rows(sample: Sample, bulk: Floats, residuals: Floats) -> Mask:
    """The rows that are not far along any projection.

    Whitened, clean rows lie close to a hyperplane and a cluster of bad rows stands off it. Rows
    well outside the ``bulk`` are far already. A second sweep finds rows that were masked before.
    """
    table = np.concatenate([sample.searched, [sample.y if sample.axes is None else residuals]])
    central = bulk > 0.25
    for _ in range(2):
        weight = sample.weight * bulk * np.where(central, 1, LEFT_OUT)
        transform, mean = whitening(table, weight)
        if not len(transform):
            break
        points = whitened_points(table, transform, mean)
        share = weight / weight.sum()
        projections = _pursue(points, share, [sample.y, residuals])
        center, radius = shortest_halves(projections, sample.weight)
        distance = np.abs(projections - center[:, None]) / (radius[:, None] + 1e-9)
        is_far = distance.max(axis=0) >= FAR_RADII
        central &= ~is_far
        if np.square(projections).dot(share * is_far).max() < MASKING:
            break
    return central


def _pursue(points: Floats, share: Floats, hints: list[Floats]) -> Floats:
    """Projections of whitened ``points`` that are most or least peaked around their mode.

    FastICA's fixed point for the contrast exp(-u^2), started from the extreme directions of
    kurtosis, the direction of skewness, and the directions that predict the ``hints``.
    """
    predicted = (np.array([squared_lengths(points), *hints]) * share) @ points.T
    starts = np.vstack([kurtosis_axes(points, share), predicted])
    # A direction needs few digits, and single precision's exponential is several times as quick.
    single, share = points.astype(np.float32), share.astype(np.float32)
    center = medians(unit_rows(starts) @ points).astype(np.float32)[:, None]

    def contrast(projections: Floats) -> tuple[Floats, Floats]:
        projections -= center
        squares = np.minimum(projections * projections, 50.0)
        kernel = np.exp(-squares)
        mass, moment = kernel.dot(share), kernel * projections
        center[:, 0] += moment.dot(share) / mass  # Mean shift, towards the mode.
        return moment, (mass - 2 * (kernel * squares).dot(share))[:, None]

    return fast_ica(single, share, starts, contrast, PURSUIT_STEPS) @ points
