"""Order statistics in which a weight counts as that many copies of its value."""

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices, Mask

NORMAL_MAD = 0.6744897501960817
"""The median of |N(0, 1)|."""

# A cumulative weight this close to its target has reached it, whatever the order of summation.
_SLACK = 1e-11


def quantile(values: Floats, weight: Floats, share: float = 0.5) -> float:
    """The value with ``share`` of the weight below it, or the midpoint if there is a range."""
    return float(quantiles(values, weight, share))


def quantiles(values: Floats, weight: Floats, share: float = 0.5) -> Floats:
    """The `quantile` of each line, along the last axis."""
    if weight.min() == weight.max():  # Sorting values is several times faster than indices.
        ordered, count = np.sort(values), values.shape[-1]
        low, high = int(share * count * (1 - _SLACK)), int(share * count * (1 + _SLACK))
        return ordered[..., min(low, count - 1)] / 2 + ordered[..., min(high, count - 1)] / 2
    ordered, weight = ascending(values, weight)
    cumulative = weight.cumsum(axis=-1)
    lower = lower_quantiles(ordered, cumulative, share)
    return lower / 2 + _reached(ordered, cumulative, share * (1 + _SLACK)) / 2


def knots(values: Floats, weight: Floats, shares: Floats) -> Floats:
    """The lowest of the ``values`` with each of the ``shares`` of the weight at or below it."""
    order = values.argsort()
    cumulative = weight[order].cumsum()
    return values[order[cumulative.searchsorted(shares * (cumulative[-1] * (1 - _SLACK)))]]


def ascending(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Each line in order, and weights in proportion that broadcast against the result."""
    if weight.min() == weight.max():
        return np.sort(values), np.ones(values.shape[-1], dtype=np.intp)
    order = values.argsort()
    if values.ndim == 1:
        return values[order], weight[order]
    return np.take_along_axis(values, order, axis=1), np.take_along_axis(weight, order, axis=1)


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
    if 2 * (weight @ nonzero) > weight.sum() * (1 + _SLACK):
        return quantile(size, weight)
    return quantile(size[nonzero], weight[nonzero], 0.15) if nonzero.any() else 1.0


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
    distinct, place = np.unique(values, return_inverse=True)
    return distinct, np.bincount(place, weight).astype(np.float64)


def unique_rows(table: Floats, keys: Floats | None = None) -> tuple[Indices, Indices]:
    """Of a ``table`` (n_columns, n_rows): the first of each set of duplicates, and each row's set.

    The sets are in dictionary order, or in that of `np.lexsort` on ``keys``, which must bring
    duplicates together.
    """
    keys = table[::-1] if keys is None else keys
    order = np.lexsort(keys)
    key = keys[0, order]
    repeats = np.flatnonzero(key[1:] == key[:-1]) + 1
    is_first, sets = np.ones(len(order), dtype=bool), np.empty_like(order)
    is_first[repeats] = (table[:, order[repeats]] != table[:, order[repeats - 1]]).any(axis=0)
    sets[order] = is_first.cumsum() - 1
    return order[is_first], sets


def shortest_half(values: Floats, weight: Floats) -> tuple[float, float]:
    """Midpoint and half-length of the shortest interval that holds half of the weight."""
    order = values.argsort()
    ordered, cumulative = values[order], weight[order].cumsum()
    ends = cumulative.searchsorted(cumulative - weight[order] + cumulative[-1] * (0.5 + _SLACK))
    ends = ends[ends < len(values)]
    radii = (ordered[ends] - ordered[: len(ends)]) / 2
    best = radii.argmin()
    return float(ordered[best] + radii[best]), float(radii[best])


def equal_weight_bins(values: Floats, weight: Floats, n_bins: int) -> tuple[Floats, Indices]:
    """Cut ``values`` into bins of about equal weight: the inner edges, and each value's bin.

    An edge belongs to the bin below it, so equal values share a bin and some bins may be empty.
    """
    order = values.argsort()
    ordered, cumulative = values[order], weight[order].cumsum()
    targets = np.arange(1, n_bins) * (cumulative[-1] * (1 - _SLACK) / n_bins)
    edges = ordered[cumulative.searchsorted(targets)]
    bins = np.empty_like(order)
    bins[order] = edges.searchsorted(ordered)
    return edges, bins


_BINS_PER_OCTAVE, _OCTAVES = 256, 64


def tail_histogram(values: Floats, weight: Floats) -> Floats:
    """Weight of the ``values`` that are at least 1, in bins 0.3% wide. Histograms merge by sum."""
    large = values >= 1
    n_bins = _BINS_PER_OCTAVE * _OCTAVES
    bins = np.minimum(np.log2(values[large]) * _BINS_PER_OCTAVE, n_bins - 1).astype(np.intp)
    return np.bincount(bins, weight[large], n_bins).astype(np.float64)


def tail_threshold(histogram: Floats, tail_weight: float) -> float:
    """The highest bin edge with at least ``tail_weight`` at or above it, or 1 if none has."""
    above = histogram[::-1].cumsum()
    bins_from_top = int(above.searchsorted(tail_weight * (1 - _SLACK))) + 1
    return 2.0 ** (max(len(histogram) - bins_from_top, 0) / _BINS_PER_OCTAVE)
