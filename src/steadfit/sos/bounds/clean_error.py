"""What a fit's residuals say of those on the clean sample, if a weight ``removable`` was replaced.

docs/sum-of-squares-proofs.md derives all three bounds.
"""

import sys

import numpy as np

from steadfit.core.arrays import EPSILON, TINY, Floats, runs
from steadfit.sos.bounds.carried import carried_share
from steadfit.sos.bounds.misfits import Misfits

# Sizes within this factor of a unit have fourth powers that are doubles, with room to sum them.
SPAN = 1e40
# Long tables are worked on in runs of this many bins: fresh memory would be most of the cost.
RUN = 2**14


def error_bound(
    rows: Misfits, removable: float, kurtosis: float, power: int
) -> tuple[float, float]:
    """The most mean loss of a clean sample with this ``kurtosis``, and the share set aside."""
    above = _weight_above(rows, max(rows.total / kurtosis - removable, 0))
    trimmed = above / rows.total
    missed = removable / rows.total + trimmed
    # With no row missed, the error is known whatever the kurtosis.
    first = len(rows.weight) - int(np.count_nonzero((missed < 1 / kurtosis) | (missed == 0)))
    if first == len(rows.weight):
        return np.inf, 0.0
    trimmed, missed = (share[first - len(rows.weight) :] for share in (trimmed, missed))
    carried = carried_share(missed, kurtosis - 1)
    # In units of the least cut, so that squares neither vanish nor overflow for want of scale.
    cuts = rows.rms[first:]
    unit = cuts[(cuts > 0) & (cuts < np.inf)].min(initial=np.finfo(np.float64).max)
    with np.errstate(over="ignore", divide="ignore"):
        squares = _sums_below(rows, 2, unit, first, len(rows.weight))[1:] / rows.total
        squares /= np.maximum(1 - carried, 1e-300)
        bounds = squares * unit * unit
        if power == 1 and squares.min() < np.inf:
            sizes = _sums_below(rows, 1, unit, first, len(rows.weight))[1:] / rows.total
            bounds = (sizes + np.sqrt(missed * carried * squares.min())) * unit
    return float(bounds.min() * (1 + 1e-12)), float(trimmed[bounds.argmin()])


def floor(rows: Misfits, removable: float, power: int) -> float:
    """The least mean loss of any clean sample: that of the rows without their worst."""
    last, kept = _cut(rows, _generous(rows, removable))
    if not 0 < (unit := rows.low[last]) < np.inf:
        return float(unit)
    below, through = _sums_below(rows, power, unit, last, last + 1)
    # The part of a bin that is kept may be its least, which is the unit.
    loss = (through if kept == rows.weight[last] else below + kept) / rows.total
    with np.errstate(over="ignore"):
        return float(loss * unit * unit ** (power - 1))


def least_kurtosis(rows: Misfits, removable: float) -> float:
    """The least kurtosis of any clean sample: ``n / (k + max S2^2 / S4)``. The test is our own.

    ``S2`` and ``S4`` sum the squares and fourth powers of a window of ``n - k`` rows that are
    consecutive in size. The ratio is convex while each end of the window stays within one bin, so
    only such moves' ends are tried. A bin's edge stands in for a part of it, to raise the ratio.
    """
    removable = _generous(rows, removable)
    last, _ = _cut(rows, removable)
    if not 0 < rows.low[last] < np.inf:  # Residuals that are all 0 meet every assumption.
        return 1.0 if rows.low[last] == 0 else np.inf
    # A window starts above a weight of ``shift``, and ends below one of ``removable - shift``.
    bottoms = _sums_up_to(rows.weight, removable, rows.least_weight)
    tops = removable - _weight_above(rows, removable)[last - len(rows.weight) :]
    shifts = np.sort(np.concatenate([[0], bottoms[bottoms < removable], tops]), kind="stable")
    shifts = shifts[np.append([True, True], shifts[2:] > shifts[1:-1])]  # Both ends often agree.
    # Move number i takes the start from ``shifts[i]`` to ``shifts[i + 1]``.
    feet = bottoms.searchsorted(shifts[:-1], "right").clip(max=len(bottoms) - 1)
    heads = last + tops.searchsorted(shifts[1:])
    best, first = 0.0, last
    while first < len(rows.weight) and (unit := float(rows.low[first])) < np.inf:
        stop = int(rows.low.searchsorted(min(SPAN * unit, sys.float_info.max), "right"))
        below_foot = [_sums_below(rows, power, unit, 1, len(bottoms)) for power in (2, 4)]
        below_head = [_sums_below(rows, power, unit, first, stop) for power in (2, 4)]
        for moves in runs(int(heads.searchsorted(stop)), RUN, int(heads.searchsorted(first))):
            i, j, ends = feet[moves], heads[moves], np.array([shifts[moves], shifts[1:][moves]])
            foot, head = bottoms[i] - ends, (rows.weight[j] - (tops[j - last] - ends)).clip(0)
            # A window within one bin is all head.
            foot[:, i == j], head[:, i == j] = 0, rows.total - removable
            s2, s4 = (
                (up_to[j - first] - through[i]).clip(0)
                for up_to, through in zip(below_head, below_foot, strict=True)
            )
            s2 = s2 + foot * _raised(rows.high[i], 2, unit) + head * _raised(rows.rms[j], 2, unit)
            s4 = s4 + foot * _raised(rows.rms[i], 4, unit) + head * _raised(rows.low[j], 4, unit)
            best = max(best, (s2 * (s2 / (s4 + TINY))).max())
        first = stop
    return max(rows.total / (removable + float(best)), 1.0)


def _sums_below(rows: Misfits, power: int, unit: float, first: int, last: int) -> Floats:
    """The sum of ``(size / unit) ** power`` below each bin, from the ``first`` to the ``last``.

    At power 4 it may fall short, because a bin's ``rms`` stands for all of its sizes.
    """
    sizes, sums = rows.mean if power == 1 else rows.rms, np.empty(last + 1 - first)
    sums[0] = sum(rows.weight[run] @ _raised(sizes[run], power, unit) for run in runs(first, RUN))
    for run in runs(last, RUN, first):
        terms = rows.weight[run] * _raised(sizes[run], power, unit)
        sums[run.start + 1 - first : run.stop + 1 - first] = terms
    return sums.cumsum(out=sums)


def _raised(sizes: Floats, power: int, unit: float) -> Floats:
    """``(sizes / unit) ** power``, for 1, 2 or 4. NumPy's fourth power is many times slower."""
    scaled = sizes / unit
    for _ in range(power // 2):
        scaled *= scaled
    return scaled


def _generous(rows: Misfits, removable: float) -> float:
    """Raised, so that rounding in a sum of weights cannot keep a sliver of a huge residual."""
    return removable * (1 + 2 * rows.n_rows * EPSILON)


def _cut(rows: Misfits, removable: float) -> tuple[int, float]:
    """The last bin that has weight left once the largest sizes are removed, and that weight."""
    above = _weight_above(rows, removable)
    last = len(rows.weight) - len(above)
    return last, max(float(rows.weight[last] - (removable - above[0])), 0.0)


def _weight_above(rows: Misfits, most: float) -> Floats:
    """The weight above each of the last bins, for as long as it is at ``most`` this."""
    sums = _sums_up_to(rows.weight[::-1], most, rows.least_weight)
    return np.append(sums[-2::-1], 0)


def _sums_up_to(weight: Floats, most: float, least: float) -> Floats:
    """Running sums of weights of at ``least`` this, up to the first that is over ``most``."""
    sums = weight[: int(min(most / least, len(weight))) + 2].cumsum()
    return sums[: sums.searchsorted(most, "right") + 1]
