"""Rows whose features lie far from the bulk, found without the response.

The distance is a reweighted Mahalanobis distance. A far cluster inflates the covariance and masks
itself, so rows are also set aside along directions of skewness and kurtosis (Pena and Prieto,
2007). Dummies and mostly-zero columns have no part in it: their groups would all look far.
"""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.order_statistics import NORMAL_MAD, quantiles
from steadfit.core.solving.basis import bulk_weight
from steadfit.core.solving.linear_algebra import fast_ica, kurtosis_axes, whitening

# A row is far past this many deviations along a direction, or this many beyond a typical radius.
FAR_ALONG, FAR_BEYOND = 4.2, 3.0
LEAST_GROUP = 0.005
MAX_SWEEPS = 4


@dataclass(frozen=True)
class Reach:
    """Where the bulk of the ``numeric`` columns ends.

    ``transform`` whitens them about their ``mean``. The ``axes`` then give robust z-scores, once
    their ``centers`` are taken off, along directions in which a group is far. ``leads`` are the
    directions that look least normal, and the ``slack`` moves the boundary outwards.
    """

    numeric: Mask
    transform: Floats
    mean: Floats
    axes: Floats
    centers: Floats
    leads: Floats
    slack: float = 0.0

    @classmethod
    def round(cls, numeric: Mask, transform: Floats, mean: Floats) -> "Reach":
        none = np.zeros((0, len(transform)))
        return cls(numeric, transform, mean, none, np.zeros(0), none)

    def points(self, columns: Floats) -> Floats:
        return (self.transform @ (columns[self.numeric] - self.mean[:, None])).clip(-1e8, 1e8)

    def weight(self, columns: Floats) -> Floats:
        """1 within reach, and 0 from one deviation further out."""
        return self.weight_at(self.points(columns))

    def weight_at(self, points: Floats) -> Floats:
        return (1 + self.slack - self.excess(points)).clip(0, 1)

    def excess(self, points: Floats) -> Floats:
        """By how many deviations each row is far."""
        beyond = np.sqrt(np.einsum("ij,ij->j", points, points)) - np.sqrt(len(points)) - FAR_BEYOND
        along = np.abs(self.axes @ points - self.centers[:, None]).max(axis=0, initial=0)
        return np.maximum(beyond, along - FAR_ALONG)


def learn_reach(columns: Floats, numeric: Mask, weight: Floats) -> Reach:
    values, total = columns[numeric], weight.sum()
    reach = Reach.round(numeric, np.zeros((0, len(values))), np.zeros(len(values)))
    near = np.square(bulk_weight(values))
    for _ in range(MAX_SWEEPS * bool(len(values))):
        plain = Reach.round(numeric, *whitening(values, weight * near + TINY))
        if not len(points := plain.points(columns)):
            break
        leads = _odd_directions(points, weight * near * plain.weight_at(points))
        axes = leads
        if len(reach.axes):  # Without their far rows, these directions would now look normal.
            axes = np.vstack(
                [leads, reach.axes @ reach.transform @ np.linalg.pinv(plain.transform)]
            )
        projections = axes @ points
        weights = np.broadcast_to(weight, projections.shape)
        centers = quantiles(projections, weights)
        distance = np.abs(projections - centers[:, None])
        units = quantiles(distance, weights) / NORMAL_MAD + 1e-9
        far = (distance > FAR_ALONG * units[:, None]) @ weight
        # A direction can be aimed at any single row. Along one that picks out a discrete column,
        # half of the rows may share a value.
        is_used = (far > max(LEAST_GROUP * total, 2.5)) & (far < 0.45 * total)
        axes, centers = (axes / units[:, None])[is_used], (centers / units)[is_used]
        after = replace(plain, axes=axes, centers=centers, leads=leads)
        inside = after.weight_at(points)
        if 2 * weight @ inside < total:
            break
        reach, change, near = after, weight @ np.abs(inside - near), inside
        if change < 0.01 * total:
            break
    return reach


def _odd_directions(points: Floats, weight: Floats) -> Floats:
    """Of whitened ``points``: a direction of skewness, and two of extreme kurtosis."""
    share = weight / (weight.sum() + TINY)
    skew = points @ (share * np.einsum("ij,ij->j", points, points))
    skewed = fast_ica(points, share, skew[None], lambda u: (u * u, 0), n_steps=4)
    axes = kurtosis_axes(points, share)
    return np.vstack([skewed, fast_ica(points, share, axes, lambda u: (u * u * u, 3), n_steps=3)])
