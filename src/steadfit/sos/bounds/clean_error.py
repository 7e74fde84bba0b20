"""What a fit's residuals say of those on the clean sample, if a weight ``removable`` was replaced.

docs/sum-of-squares-proofs.md derives all three bounds.
"""

import sys

import numpy as np

from steadfit.core.arrays import EPSILON, TINY, Floats, Indices
from steadfit.sos.bounds.misfits import Misfits

# Sizes within this factor of a unit have fourth powers that are doubles, with room to sum them.
SPAN = 1e40


def carried_share(share: Floats, excess: float) -> Floats:
    """The most of a sum of squares that a ``share`` of its terms holds, at kurtosis 1 + excess."""
    return share + np.sqrt(share * (1 - share) * min(excess, 1e300))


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
        squares = _running(rows, _squared(rows.rms, unit), first) / np.maximum(1 - carried, 1e-300)
        bounds = squares * unit * unit
        if power == 1 and squares.min() < np.inf:
            slack = np.sqrt(missed * carried * squares.min())
            bounds = (_running(rows, rows.mean / unit, first) + slack) * unit
    return float(bounds.min() * (1 + 1e-12)), float(trimmed[bounds.argmin()])


def floor(rows: Misfits, removable: float, power: int) -> float:
    """The least mean loss of any clean sample: that of the rows without their worst."""
    last, kept = _cut(rows, _generous(rows, removable))
    if not 0 < (unit := rows.low[last]) < np.inf:
        return float(unit)
    sizes = (rows.rms if power == 2 else rows.mean)[: last + 1] / unit
    if kept < rows.weight[last]:  # The part of a bin that is kept may be its least.
        sizes[last] = 1
    sizes **= power
    loss = (rows.weight[:last] @ sizes[:last] + kept * sizes[last]) / rows.total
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
    bottoms = _sums_up_to(rows.weight, removable)
    tops = removable - _weight_above(rows, removable)[last - len(rows.weight) :]
    shifts = np.sort(np.concatenate([[0], bottoms[bottoms < removable], tops]), kind="stable")
    shifts = shifts[np.append([True, True], shifts[2:] > shifts[1:-1])]  # Both ends often agree.
    lower = bottoms.searchsorted(shifts[:-1], "right").clip(max=len(bottoms) - 1)
    upper = tops.searchsorted(shifts[1:])
    ends = np.array([shifts[:-1], shifts[1:]])
    foot, head = bottoms[lower] - ends, (rows.weight[last + upper] - (tops[upper] - ends)).clip(0)
    upper += last
    # A window within one bin is all head.
    is_within = lower == upper
    foot[:, is_within], head[:, is_within] = 0, rows.total - removable
    best, first = 0.0, last
    while first < len(rows.weight) and (unit := float(rows.low[first])) < np.inf:
        stop = int(rows.low.searchsorted(min(SPAN * unit, sys.float_info.max), "right"))
        moves = slice(*upper.searchsorted([first, stop]))
        i, j, squares = lower[moves], upper[moves], _squared(rows.rms[:stop], unit)
        terms = rows.weight[:stop] * squares
        s4, s2 = _sums_between(terms * squares, i, j), _sums_between(terms, i, j)
        s2 = s2 + foot[:, moves] * (rows.high[i] / unit) ** 2 + head[:, moves] * squares[j]
        s4 = s4 + foot[:, moves] * squares[i] ** 2 + head[:, moves] * (rows.low[j] / unit) ** 4
        best, first = max(best, (s2 * (s2 / (s4 + TINY))).max(initial=0)), stop
    return max(rows.total / (removable + float(best)), 1.0)


def _squared(sizes: Floats, unit: float) -> Floats:
    """In one new array: on a long table, fresh memory is most of the cost."""
    scaled = sizes / unit
    return np.square(scaled, out=scaled)


def _sums_between(terms: Floats, lower: Indices, upper: Indices) -> Floats:
    """The sum of the ``terms`` strictly between each pair of places."""
    sums = terms.cumsum(out=terms)
    return sums[np.maximum(upper - 1, lower)] - sums[lower]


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
    sums = _sums_up_to(rows.weight[::-1], most)
    return np.append(sums[-2::-1], 0)


def _sums_up_to(weight: Floats, most: float) -> Floats:
    """Running sums of ``weight``, up to the first that is over ``most``."""
    sums = weight[: int(min(most / weight.min(), len(weight))) + 2].cumsum()
    return sums[: sums.searchsorted(most, "right") + 1]


def _running(rows: Misfits, losses: Floats, first: int) -> Floats:
    """The mean loss, counting only the bins up to each one from the ``first`` on."""
    bulk = rows.weight[:first] @ losses[:first]
    return (bulk + (rows.weight[first:] * losses[first:]).cumsum()) / rows.total
