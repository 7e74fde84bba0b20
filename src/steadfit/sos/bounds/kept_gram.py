"""How little of the rows' Gram matrix can remain when some of them are removed."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigvalsh

from steadfit.core.arrays import EPSILON, Floats
from steadfit.core.order_statistics import knots, quantile
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.sos.bounds.carried import (
    carried_share,
    chord_slopes,
    flattened_identity,
    flattened_moment,
)
from steadfit.sos.bounds.moment_bounds import MOST_SPECTRAL_SIDE
from steadfit.sos.relaxation.forms import form_count

CHORD_SHARES = np.array([0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 0.999, 1.0])
# A row's squared length is capped at this many times the median, which tames the fourth moment.
LONGEST, WHITENINGS = 1.5, 4
MOST_CONDITION = 1e6


def kept_grams(rows: Floats, weight: Floats, removable: float) -> Iterator[Floats]:
    """Matrices below ``sum weight z z'``, whichever weight up to ``removable`` is left out.

    ``rows`` is (n_columns, n_rows). The cheap bounds come first.
    """
    n_columns, n_rows = rows.shape
    yield np.zeros((n_columns, n_columns))
    if removable >= weight.sum():
        return
    lengths = np.square(rows).sum(axis=0)
    rounding = 4 * (n_rows + n_columns) * EPSILON
    # For a unit v, <z, v>^2 is from 0 to |z|^2.
    for cap in np.unique(knots(lengths, weight, CHORD_SHARES)):
        if 0 < removable * cap < weight @ lengths / n_columns or not removable:
            capped = gram(rows, weight * chord_slopes(lengths, cap))
            yield capped - (removable * cap + rounding * capped.trace()) * np.eye(n_columns)
    if form_count(n_columns, 2) <= MOST_SPECTRAL_SIDE:
        yield from _by_fourth_moment(rows, weight, removable)


def _by_fourth_moment(rows: Floats, weight: Floats, removable: float) -> Iterator[Floats]:
    """The `carried_share` of ``<z, v>^2``, in whitened coordinates.

    Its variance is at most the top eigenvalue of the covariance of ``z z'``. Long rows are
    shortened first, which only lowers the Gram matrix.
    """
    (n_columns, n_rows), total = rows.shape, weight.sum()
    share, capping = weight / total, np.ones(n_rows)
    for remaining in reversed(range(WHITENINGS)):
        whitener = inverse_root(second := gram(rows, share * capping), cutoff=1 / MOST_CONDITION)
        if len(whitener) < n_columns:
            return
        lengths = np.square(white := whitener @ rows).sum(axis=0)
        if remaining:
            capping = chord_slopes(lengths, LONGEST * quantile(lengths, weight * (lengths > 0)))
    moment = flattened_moment((white * np.sqrt(capping * np.sqrt(share))).T, 4)
    # To within the slip, the whitened rows have the second moment I, so z z' has the mean vec(I).
    slip = np.linalg.norm(gram(white, share * capping) - np.eye(n_columns))
    slip += (n_rows + MOST_CONDITION) * n_columns * EPSILON
    mean = flattened_identity(n_columns)
    variance = eigvalsh(moment - np.outer(mean, mean), subset_by_index=[len(mean) - 1] * 2)[0]
    variance += 3 * slip + (n_rows + 10 * len(mean)) * EPSILON * moment.trace()
    yield total * (1 - carried_share(removable / total, variance) - 3 * slip) * second
