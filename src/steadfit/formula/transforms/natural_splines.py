"""Bases of natural cubic splines, each spline given by its values at the knots.

The functions return shape (n_splines, n_knots), which is the ``mixing`` of a `NaturalSpline`.
"""

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.formula.expressions import Column, NaturalSpline
from steadfit.formula.observed import Distribution


def null_space(constraints: Floats) -> Floats:
    """Orthonormal rows ``z`` with ``constraints @ z = 0``: the last of the QR factorisation's Q."""
    return np.linalg.qr(constraints.T, mode="complete")[0][:, len(constraints) :].T


def centering(knots: Floats, x: Distribution) -> Floats:
    """The constraint that a spline's mean over the rows is 0, shape (1, n_knots)."""
    values = NaturalSpline(Column("x"), knots, 0).evaluate(pd.DataFrame({"x": x.values}))
    return np.average(values, axis=1, weights=x.counts)[None]


def from_b_splines(knots: Floats, *, intercept: bool) -> Floats:
    """The combinations of cubic B-splines that have no curvature at the ends, as in R's ``ns``.

    Without an ``intercept`` the first B-spline is left out, so all are 0 at the first knot.
    """
    from scipy.interpolate import BSpline

    basis = np.eye(len(knots) + 2)[:, int(not intercept) :]
    splines = BSpline(np.pad(knots, 3, mode="edge"), basis, 3)
    return null_space(splines(knots[[0, -1]], 2)) @ splines(knots).T
