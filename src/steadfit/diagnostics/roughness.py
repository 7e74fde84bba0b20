"""Signs of a second population of rows, which no smooth change of mean or spread can give.

These statistics are our own. Each is in standard errors, and is under 3 or so for one population.
"""

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.order_statistics import histogram, robust_z
from steadfit.core.solving import bisquare
from steadfit.core.solving.linear_algebra import Design, regress
from steadfit.core.solving.quick_designs import compact
from steadfit.diagnostics.slabs import Bands, SlabTable, snapped
from steadfit.diagnostics.splines import with_spline

N_KNOTS = 11
FEW_VALUES = 25
# A direction that was chosen by the residuals gains up to a degree of freedom for each column, by
# chance. The usual level of the statistic allows for this many.
ALLOWED_COLUMNS = 32
# Pairs of bins, at least a scale from the first and from each other.
_DIP_AND_HUMP = np.add(np.triu_indices(30, 4), 4)


def discrete_columns(columns: Floats, grouping: Mask) -> Design:
    """A constant, the ``grouping`` columns, and any others that have few values."""
    is_discrete = grouping.copy()
    for rows in (slice(4 * FEW_VALUES), slice(None)):  # The first few rows rule out most columns.
        unsure = ~grouping if rows.stop else is_discrete & ~grouping
        n_values = 1 + np.count_nonzero(np.diff(np.sort(columns[unsure, rows])), axis=1)
        is_discrete[unsure] = n_values <= FEW_VALUES
    return compact(np.vstack([np.ones(columns.shape[1]), columns[is_discrete]]))


def roughness(
    design: Design, position: Floats, residuals: Floats, weight: Floats, discrete: Design
) -> float:
    """Whether rows along ``position`` fall into lumps, or residuals do about a smooth curve.

    A bend takes all the rows of a region with it. Foreign rows either lie apart from the others,
    or lie among them with residuals of their own. Lumps that come from the `discrete_columns`
    do not count. ``position`` is a `robust_z`.
    """
    within = position - regress(discrete, position, weight) @ discrete
    is_spread = weight @ np.square(within) > 0.25 * (weight @ np.square(position))
    gap = _gap(robust_z(within, weight), weight) if is_spread else 0.0
    return float(np.hypot(gap, _lumps(design, position, residuals, weight)))


def _lumps(design: Design, position: Floats, residuals: Floats, weight: Floats) -> float:
    """Dependence on ``position`` beyond a spline in the mean and a parabola in the spread."""
    curved = with_spline(design, position, weight, N_KNOTS)
    residuals = residuals.clip(-20, 20)
    left = residuals - regress(curved, residuals, weight) @ curved
    left = bisquare.refitted(curved, left, weight, steps=1)
    parabola = position.clip(-3, 3) ** np.arange(3)[:, None]
    width = regress(parabola, np.minimum(np.abs(left), 3), weight) @ parabola
    table = SlabTable.of(position, Bands.of(left / np.maximum(width, 0.2), weight))
    chance = table.df + max(len(design) - ALLOWED_COLUMNS, 0)
    return max(table.dependence - chance, 0) / np.sqrt(2 * table.df)


def _gap(position: Floats, weight: Floats) -> float:
    """How clearly the rows thin out and then, farther from the middle, gather by half again."""
    largest = 0.0
    for side in (position, -position):
        # Bins are 0.2 wide in the middle, and widen in the tails.
        bins = histogram(np.arcsinh(snapped(side) / 2), weight, 0, 4.5, 48)
        for width in (2, 4):
            counts = np.convolve(bins, np.ones(width), "valid")
            valley = 1.5 * np.minimum.accumulate(counts)
            largest = max(largest, ((counts - valley) / np.sqrt(counts + 1.5 * valley + 1)).max())
    return largest


def shoulder(residuals: Floats, weight: Floats) -> float:
    """How clearly the residuals, in scales, have a second hump above the first.

    Past its mode, the log density of skewed or heavy-tailed noise is concave, and then perhaps
    convex. Shifted rows make it concave again, even where they leave no valley.
    """
    counts = histogram(snapped(residuals), weight, -2, 9, 44)
    counts = np.convolve(counts, np.ones(4), "valid") + 1  # One scale wide, a quarter apart.
    counts = counts[counts[:12].round(6).argmax() + 2 :]
    logs = np.log(counts)

    def bulge(left: Indices, middle: Indices, right: Indices) -> Floats:
        t = (middle - left) / (right - left)
        variance = 1 / counts[middle] + (1 - t) ** 2 / counts[left] + t**2 / counts[right]
        return (logs[middle] - (1 - t) * logs[left] - t * logs[right]) / np.sqrt(variance)

    dip, hump = _DIP_AND_HUMP[:, _DIP_AND_HUMP[1] < len(counts) - 6]
    return float(np.minimum(-bulge(0 * dip, dip, hump), bulge(dip, hump, hump + 6)).max())
