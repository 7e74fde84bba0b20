"""A linear spline along one position, to stand for any smooth bend."""

import numpy as np
from scipy.special import ndtr

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import knots
from steadfit.core.solving.linear_algebra import Design, extended


def with_spline(design: Design, position: Floats, weight: Floats, n_knots: int) -> Design:
    """``design`` and ``max(position - knot, 0)``, for knots at evenly spaced normal scores.

    Such knots are closer in the tails than quantiles are, and tails are where a model bends.
    """
    widest = min(n_knots / 4, 2.1)
    places = np.unique(knots(position, weight, ndtr(np.linspace(-widest, widest, n_knots))))
    hinges = np.maximum(position - places[:, None], 0)
    unit = hinges[0] @ weight / weight.sum() + TINY
    return extended(design, np.minimum(hinges, 1e8 * unit) / unit)
