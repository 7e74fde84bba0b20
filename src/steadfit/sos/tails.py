"""How heavy a sample's tails are in its worst direction: the assumption behind the guarantees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.base import BaseEstimator

from steadfit.core import notices, validation
from steadfit.core.arrays import EPSILON, Floats, Indices
from steadfit.core.errors import InputError, SteadfitWarning
from steadfit.core.order_statistics import largest
from steadfit.core.polynomial import Monomials, monomial_powers
from steadfit.core.sampling import thin
from steadfit.core.solving.linear_algebra import fast_ica, qr_triangle, unit_rows
from steadfit.sos.bounds.exact_rank import may_exceed_rank
from steadfit.sos.bounds.moment_bounds import best_bound

STARTS_OF_EACH_KIND, POWER_STEPS, POLISHED_STARTS = 20, 15, 3
CLIMBING_ROWS = 20_000
# A combination of unit columns is measured if it is larger than this.
LEAST_MEASURED = 1e-12
_LEFT_OUT = (
    f"The columns are nearly redundant: a combination of them is under {LEAST_MEASURED:g} of their "
    "size, which is too small to measure, and was left out. Its tails may be heavier than upper "
    "says. Drop a redundant column, centre the columns, or subtract from one what the others "
    "explain."
)


@dataclass(frozen=True)
class Hypercontractivity:
    """``lower <= max over v of mean <x,v>^order / (mean <x,v>^2)^(order/2) <= upper``.

    ``direction`` attains ``lower``. It has an entry for each feature (each monomial, in the order
    of ``RobustRegressor.powers_``), then one for the intercept and one for ``y``, if they are
    there. ``upper`` has a sum-of-squares proof, found by the ``method`` "program" (the best such
    proof), "spectral" or "leverage".
    """

    upper: float
    lower: float
    direction: Floats
    order: int
    method: str


def hypercontractivity(
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    order: int = 4,
    degree: int = 1,
    fit_intercept: bool = True,
) -> Hypercontractivity:
    """Bound ``mean <x,v>^order / (mean <x,v>^2)^(order/2)`` over all ``v``, from both sides.

    A row ``x`` is the features' monomials up to ``degree``, a 1 if ``fit_intercept``, and ``y``
    if it is given. These are Definitions 1.2, 2.1 and A.1 of [1]_. At order 4 the ratio is the
    greatest kurtosis of any linear combination: 3 for normal rows, and about n if one row is far
    out. A combination under 1e-12 of its columns' size is left out, with a warning
    unless it is exactly 0 in every row.

    The guarantees need this number for the *uncorrupted* rows. On corrupted rows it describes the
    corruption, and on rows that a robust fit kept it is too low.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
        The features, dense and finite.
    y : array of shape (n_samples,), optional
        The response. With it, the bound also covers the residuals of every fit.
    order : {4, 6}, default=4
        The moment that is compared with the second.
    degree : int, default=1
        Take all monomials of the features up to this degree, as the estimators do.
    fit_intercept : bool, default=True
        Add a 1 to each row, so that the bound does not depend on the columns' origins.

    Returns
    -------
    Hypercontractivity
        The proved ``upper`` bound, and a ``lower`` one with the ``direction`` that attains it.

    References
    ----------
    .. [1] Klivans, Kothari and Meka (2018), "Efficient algorithms for outlier-robust regression".

    Examples
    --------
    >>> from itertools import product
    >>> from steadfit import hypercontractivity
    >>> cube = list(product([-1, 1], repeat=4))
    >>> round(hypercontractivity(cube, fit_intercept=False).upper, 4)  # 3 - 2/4
    2.5
    """
    order = validation.check_order("order", order, (4, 6))
    features = validation.check_features(BaseEstimator(), X, reset=True)
    degree = validation.check_degree(degree)
    powers = monomial_powers(features.shape[1], degree)
    features = np.asarray(features, dtype=np.float64)
    response = None if y is None else validation.check_response(y, len(features))
    has_intercept = validation.check_flag("fit_intercept", fit_intercept)
    columns = _Columns(features, response, powers, has_intercept)
    whitener = _whitener(columns.values, columns.rounding)
    rows = columns.values @ whitener
    direction = _heaviest_direction(rows, order)
    bound, method = best_bound(rows, order, direction)

    # Each whitened row is within ``slip`` of the true one, and the rows are white to within it.
    slip = np.linalg.norm(np.abs(columns.values) @ np.abs(whitener), axis=1).max()
    slip *= (len(whitener) + 4 * degree) * EPSILON
    slip += np.linalg.norm(rows.T @ rows / len(rows) - np.eye(len(direction)))
    slip += len(rows) * len(direction) * EPSILON
    upper = ((bound ** (1 / order) + slip) / max(1 - 2 * slip, EPSILON)) ** order
    most = float(len(rows)) ** (order // 2 - 1)  # One row holds it all.
    upper, (width, rank) = min(float(upper), most), whitener.shape
    is_partial = rank < width and upper < most
    if is_partial and may_exceed_rank(rank, features, response, powers, has_intercept):
        notices.warn(SteadfitWarning(_LEFT_OUT), stacklevel=2)
    along = rows @ direction
    lower = float(np.mean(along**order) / np.mean(along**2) ** (order // 2))
    direction = whitener @ direction * np.sign(along[np.abs(along).argmax()])
    with np.errstate(over="ignore", invalid="ignore"):  # A power of a huge unit is no double.
        direction = columns.in_raw_units(direction)
    return Hypercontractivity(upper, min(lower, upper), direction, order, method)


class _Columns:
    """The rows' entries as ``values`` of at most 1, centred if there is an intercept."""

    def __init__(self, X: Floats, y: Floats | None, powers: Indices, fit_intercept: bool) -> None:
        table = X if y is None else np.column_stack([X, y])
        # Sums and differences of cells near 1e308 overflow. Dividing by 4 loses no digit.
        self.divisor = np.where(np.abs(table).max(axis=0) > 1e300, 4.0, 1.0)
        table = table / self.divisor
        center = np.median(table, axis=0) * fit_intercept
        unit = np.abs(table - center).max(axis=0)
        unit[unit == 0] = 1
        d, self.fit_intercept = X.shape[1], fit_intercept
        self.monomials = Monomials(powers, center[:d], unit[:d])
        self.y_center, self.y_unit = center[d:], unit[d:]
        response = (table[:, d:] - self.y_center) / self.y_unit
        ones = np.ones((len(X), int(fit_intercept)))
        self.values = np.hstack([self.monomials.evaluate(table[:, :d]).T, ones, response])
        error = 1e-15 * np.minimum(np.abs(center) / unit, 1e9)
        self.rounding = np.concatenate([self.monomials.powers @ error[:d], 0 * ones[0], error[d:]])

    def in_raw_units(self, direction: Floats) -> Floats:
        n_terms = len(self.monomials.powers)
        slopes, level, of_y = np.split(direction, [n_terms, n_terms + self.fit_intercept])
        of_y = of_y / self.y_unit
        constant, slopes = self.monomials.in_raw_units(level.sum() - of_y @ self.y_center, slopes)
        of_X, of_response = np.split(self.divisor, [len(self.monomials.center)])
        slopes = slopes * np.exp2(-self.monomials.powers @ np.log2(of_X))
        return np.concatenate([slopes, [constant] * self.fit_intercept, of_y / of_response])


def _whitener(values: Floats, rounding: Floats) -> Floats:
    """``T`` such that ``values @ T`` has second moment I, and spans all but rounding error."""
    size = np.sqrt(np.mean(np.square(values), axis=0))
    if not size.any():
        raise InputError("Every entry of every row is 0, so there is no direction to measure.")
    inverse = np.divide(1, size, out=np.zeros_like(size), where=size > 1e-150)
    triangle = qr_triangle(values) * inverse / np.sqrt(len(values))
    _, spreads, axes = np.linalg.svd(triangle, full_matrices=False)
    inherited = np.abs(axes) @ (rounding * inverse)
    is_real = spreads > np.minimum(LEAST_MEASURED + inherited, 1e-3)
    whitener = (axes[is_real] * inverse).T / spreads[is_real]
    again = qr_triangle(values @ whitener) / np.sqrt(len(values))  # Restores the lost digits.
    return np.linalg.solve(again.T, whitener.T).T.astype(np.float64)


def _heaviest_direction(rows: Floats, order: int) -> Floats:
    """A local maximum of ``mean <x,v>^order`` on the sphere, by tensor power iteration.

    The starts are made of rows, so that a linear map of the columns does not change the search.
    """

    def contrast(along: Floats) -> tuple[Floats, float]:
        return along * np.square(along) ** (order // 2 - 1), 0.0

    def descent(v: Floats) -> tuple[float, Floats]:
        pull = contrast(rows @ v)[0] @ rows / len(rows)
        moment, squared = float(pull @ v), float(v @ v)
        return order / 2 * np.log(squared) - np.log(moment), order * (v / squared - pull / moment)

    rng, lengths = np.random.default_rng(0), np.square(rows).sum(axis=1)
    longest = largest(lengths, min(STARTS_OF_EACH_KIND, int(np.count_nonzero(lengths))))
    # The climb needs only a sample, drawn by how much each row can add to the moment.
    drawn, weight = thin(say := lengths ** (order // 2), CLIMBING_ROWS, rng)
    mixtures = rng.normal(size=(STARTS_OF_EACH_KIND, len(drawn))) @ rows[drawn]
    starts = np.vstack([rows[longest], mixtures])
    starts = fast_ica(rows[drawn].T, weight / say[drawn], starts, contrast, POWER_STEPS)
    promising = sorted(starts, key=lambda v: descent(v)[0])[:POLISHED_STARTS]
    polished = (minimize(descent, v, jac=True, method="L-BFGS-B", tol=1e-12) for v in promising)
    return unit_rows(min(polished, key=lambda result: result.fun).x[None])[0]
