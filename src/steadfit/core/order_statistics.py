"""Order statistics in which a weight counts as that many copies of its value."""

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices, Mask

NORMAL_MAD = 0.6744897501960817
"""The median of |N(0, 1)|."""

NONZERO_SHARE = 0.15
"""The quantile of a mostly-zero column's other values that stands in for its `spread`."""

# A cumulative weight this close to its target has reached it, whatever the order of summation.
_SLACK = 1e-11


def quantile(values: Floats, weight: Floats, share: float = 0.5) -> float:
    """The value with ``share`` of the weight below it, or the midpoint if there is a range."""
    return float(quantiles(values, weight, share))


def quantiles(values: Floats, weight: Floats, share: float = 0.5) -> Floats:
    """The `quantile` of each line, along the last axis."""
    if (counted := _counted_equally(values, weight)) is None:
        ordered, weight = _by_order(values, weight)
        cumulative = weight.cumsum(axis=-1)
        lower = lower_quantiles(ordered, cumulative, share)
        return lower / 2 + _reached(ordered, cumulative, share * (1 + _SLACK)) / 2
    return _plain_quantiles(counted, share)


def _plain_quantiles(values: Floats, share: float) -> Floats:
    count = values.shape[-1]
    low = min(int(share * count * (1 - _SLACK)), count - 1)
    high = min(int(share * count * (1 + _SLACK)), count - 1)
    parted = values.copy(order="C")
    if count <= 200:  # Sorting these takes less than finding the lower middle value does.
        parted.sort()
        return parted.T[low] / 2 + parted.T[high] / 2
    parted.partition(high)
    upper = parted.T[high]
    return upper if low == high else parted[..., :high].max(axis=-1) / 2 + upper / 2


def medians(values: Floats) -> Floats:
    """Of each line, along the last axis: `np.median`, at a fraction of its cost."""
    return _plain_quantiles(values, 0.5)


def _counted_equally(values: Floats, weight: Floats) -> Floats | None:
    """The values that have any weight, if they all have the same.

    Then their places need not be sorted with them, which takes several times as long.
    """
    most = weight.flat[weight.argmax()]
    n_heaviest = np.count_nonzero(is_heaviest := weight == most)
    if n_heaviest == weight.size:
        return values
    if weight.ndim == 1 and n_heaviest == np.count_nonzero(weight > most * _SLACK**2):
        return values.compress(is_heaviest, axis=-1)
    return None


def knots(values: Floats, weight: Floats, shares: Floats) -> Floats:
    """The lowest of each line's values with each of the ``shares`` of the weight at or below it."""
    if (counted := _counted_equally(values, weight)) is not None:
        places = (shares * (counted.shape[-1] * (1 - _SLACK))).astype(np.intp)
        return np.sort(counted).take(places, axis=-1)
    if values.ndim > 1:
        return np.array([knots(line, weight, shares) for line in values])
    order = values.argsort()
    cumulative = weight[order].cumsum()
    return values[order[cumulative.searchsorted(shares * (cumulative[-1] * (1 - _SLACK)))]]


def ascending(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Each line in order, and weights in proportion that broadcast against the result."""
    if weight.min() == weight.max():
        return np.sort(values), np.ones(values.shape[-1], dtype=np.intp)
    return _by_order(values, weight)


def _by_order(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    order = values.argsort()
    ordered = values[order] if values.ndim == 1 else np.take_along_axis(values, order, axis=1)
    return ordered, weight[order] if weight.ndim == 1 else np.take_along_axis(weight, order, axis=1)


def lower_quantiles(ordered: Floats, cumulative: Floats, share: float) -> Floats:
    """Of lines in order, with their ``cumulative`` weight: the low end of each quantile's range."""
    return _reached(ordered, cumulative, share * (1 - _SLACK))


def _reached(ordered: Floats, cumulative: Floats, share: float) -> Floats:
    if cumulative.ndim == 1:
        return ordered[..., cumulative[:-1].searchsorted(share * cumulative[-1])]
    places = (cumulative >= min(share, 1) * cumulative[:, -1:]).argmax(axis=1)
    return ordered[np.arange(len(ordered)), places]


def spread(deviation: Floats, weight: Floats) -> float:
    """The median of ``|deviation|``, with a stand-in if that is 0.

    For a dummy or mostly-zero column, it is a low quantile of the nonzero values: low, because a
    small share of all rows can be most of those. For a constant column it is 1.
    """
    size = np.abs(deviation)
    nonzero = size > 0
    if np.count_nonzero(nonzero) == len(size) or _is_most(nonzero, weight):
        return quantile(size, weight)
    return quantile(size[nonzero], weight[nonzero], NONZERO_SHARE) if nonzero.any() else 1.0


def spreads(sizes: Floats, weight: Floats) -> Floats:
    """The `spread` of each line of absolute deviations."""
    if _is_most(sizes.min(axis=0, initial=1) > 0, weight):
        return quantiles(sizes, weight)
    return np.array([spread(line, weight) for line in sizes])


def _is_most(rows: Mask, weight: Floats) -> bool:
    return bool(2 * weight.dot(rows) > weight.sum() * (1 + _SLACK))


def robust_z(values: Floats, weight: Floats, decimals: int | None = 9) -> Floats:
    """Distances from the median in normalised median deviations, up to a million deviations.

    They are first rounded to ``decimals``, which should be None unless the values are of order 1.
    """
    weight = weight + TINY
    half = values / 2 - quantile(values, weight) / 2  # No difference of halves overflows.
    centered = half if decimals is None else (2 * half).round(decimals)
    with np.errstate(over="ignore"):
        return (centered / spread(centered, weight)).clip(-1e6, 1e6) * NORMAL_MAD


def kth_largest(values: Floats, k: int) -> float:
    """Counting from 1, and minus infinity if there are fewer values."""
    return float(np.partition(values, -k)[-k]) if len(values) >= k else -np.inf


def largest(values: Floats, count: int) -> Indices:
    """The places of the ``count`` largest values, largest first. Of equals, the earlier wins."""
    places = np.flatnonzero(values >= kth_largest(values, max(count, 1)))
    return places[np.argsort(-values[places], kind="stable")[:count]]


def is_two_valued(columns: Floats) -> Mask:
    """Whether each line, along the last axis, is a dummy in any coding, or a constant."""
    low, high = columns.min(axis=-1, keepdims=True), columns.max(axis=-1, keepdims=True)
    return np.asarray(((columns == low) | (columns == high)).all(axis=-1))


def value_weights(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The distinct values, ascending, and the weight of each."""
    if not len(values):
        return values, weight
    unit = weight[0] if weight.min() == weight.max() else 1.0
    ordered, weight = ascending(values, weight)
    starts = np.concatenate([[True], ordered[1:] != ordered[:-1]]).nonzero()[0]
    return ordered[starts], np.add.reduceat(weight, starts) * np.float64(unit)


def unique_rows(table: Floats, keys: Floats | None = None) -> tuple[Indices, Indices]:
    """Of a ``table`` (n_columns, n_rows): the first of each set of duplicates, and each row's set.

    The sets are in dictionary order, or in that of `np.lexsort` on ``keys``, which must bring
    duplicates together.
    """
    if not table.shape[1]:
        return np.arange(0), np.arange(0)
    keys = table[::-1] if keys is None else keys
    order = keys[-1].argsort()
    key = keys[-1, order]
    # Only the rows that tie on the main key need the others, and there are often few.
    ties = key[1:] == key[:-1]
    places = (np.concatenate([ties, [False]]) | np.concatenate([[False], ties])).nonzero()[0]
    tied = np.sort(order[places])
    order[places] = tied[np.lexsort(keys[:, tied])]
    key = keys[0, order]
    repeats = np.flatnonzero(key[1:] == key[:-1]) + 1
    is_first, sets = np.ones(len(order), dtype=bool), np.empty_like(order)
    is_first[repeats] = (table[:, order[repeats]] != table[:, order[repeats - 1]]).any(axis=0)
    sets[order] = is_first.cumsum() - 1
    return order[is_first], sets


def shortest_half(values: Floats, weight: Floats) -> tuple[float, float]:
    """Midpoint and half-length of the shortest interval that holds half of the weight."""
    center, radius = shortest_halves(values[None], weight)
    return float(center[0]), float(radius[0])


def shortest_halves(lines: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The `shortest_half` of each of the ``lines``."""
    if weight.min() == weight.max():
        ordered, half = np.sort(lines), len(weight) // 2
        widths = ordered[:, half:] - ordered[:, : len(weight) - half]
    else:
        ordered, widths = np.empty_like(lines), np.full(lines.shape, np.inf)
        for place, order in enumerate(lines.argsort()):
            ordered[place] = line = lines[place].take(order)
            below = (own := weight.take(order)).cumsum()
            ends = below.searchsorted(below - own + below[-1] * (0.5 + _SLACK))
            count = ends.searchsorted(len(line))
            widths[place, :count] = line.take(ends[:count]) - line[:count]
    best = np.arange(len(lines)), widths.argmin(axis=1)
    radii = widths[best] / 2
    return ordered[best] + radii, radii


def equal_weight_bins(values: Floats, weight: Floats, n_bins: int) -> tuple[Floats, Indices]:
    """Cut each line into bins of about equal weight: the inner edges, and each value's bin.

    An edge belongs to the bin below it, so equal values share a bin and some bins may be empty.
    """
    edges = knots(values, weight, np.arange(1, n_bins) / n_bins)
    return edges, bins_of(values, edges)


def bins_of(values: Floats, edges: Floats) -> Indices:
    """How many of its line's ``edges`` each value exceeds. With few, that beats a binary search."""
    exceeds = (values[..., None, :] > edges[..., None]).view(np.uint8)
    return exceeds.sum(axis=-2, dtype=np.min_scalar_type(edges.shape[-1])).astype(np.intp)


def histogram(values: Floats, weight: Floats, low: float, high: float, n_bins: int) -> Floats:
    """The weight in equally wide bins from ``low`` up to ``high``. Other values are left out."""
    bins = ((values - low) * (n_bins / (high - low)) + 1).clip(0.0, n_bins + 1.0).astype(np.intp)
    return np.bincount(bins, weight, n_bins + 2)[1:-1].astype(np.float64)


_BINS_PER_OCTAVE, _OCTAVES = 256, 64


def tail_histogram(values: Floats, weight: Floats) -> Floats:
    """Weight of the ``values`` that are at least 1, in bins 0.3% wide. Histograms merge by sum."""
    large = values >= 1
    n_bins = _BINS_PER_OCTAVE * _OCTAVES
    bins = np.minimum(np.log2(values[large]) * _BINS_PER_OCTAVE, n_bins - 1).astype(np.intp)
    return np.bincount(bins, weight[large], n_bins).astype(np.float64)


def tail_threshold(weights: Floats, tail_weight: float) -> float:
    """The highest bin edge with at least ``tail_weight`` at or above it, or 1 if none has."""
    above = weights[::-1].cumsum()
    bins_from_top = int(above.searchsorted(tail_weight * (1 - _SLACK))) + 1
    return 2.0 ** (max(len(weights) - bins_from_top, 0) / _BINS_PER_OCTAVE)
