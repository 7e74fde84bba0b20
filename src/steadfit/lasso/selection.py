"""Forward selection of columns, stopped by the extended BIC."""

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.glm.matrices import blocks

MOST_COLUMNS = 100
_ROWS_PER_COLUMN = 4
# The search ends this many steps after the criterion's lowest point.
_PATIENCE = 5
# A column with less than this share of its sum of squares left lies in the span of the others.
_DEPENDENT = 1e-9


def price(size: int, n_rows: float, n_columns: int) -> float:
    """The extended BIC's penalty, ``k log n + 2 log C(p, k)`` (Chen and Chen 2008)."""
    ranks = np.arange(size)
    return float(
        size * np.log(max(n_rows, 2)) + 2 * np.log((n_columns - ranks) / (ranks + 1)).sum()
    )


def forward_selection(
    Z: Floats, y: Floats, weight: Floats, n_rows: float, *, fit_intercept: bool, spare: int = 0
) -> Indices:
    """The columns that minimise ``n log(RSS) + price``, and ``spare`` more, in ascending order.

    Each step adds the column that lowers the weighted residual sum of squares most, and costs one
    pass over ``Z``. ``n_rows`` is the number of independent rows that ``weight`` stands for.
    """
    weight = weight / weight.sum()
    most = int(min(MOST_COLUMNS, n_rows / _ROWS_PER_COLUMN))
    squares = np.concatenate([weight @ np.square(Z[:, some]) for some in blocks(*Z.T.shape)])
    basis = np.ones((int(fit_intercept), len(y)))
    residuals = y - (basis @ (weight * y)) @ basis
    left = squares - fit_intercept * np.square(weight @ Z)
    products, first = (weight * residuals) @ Z, weight @ np.square(residuals)
    chosen, criteria, rss = list[int](), [0.0], first
    while len(chosen) < min(most, int(np.argmin(criteria)) + _PATIENCE) and rss > 1e-18 * first:
        is_free = left > _DEPENDENT * squares
        gains = np.divide(np.square(products), left, out=np.zeros(len(left)), where=is_free)
        if not gains.any():
            break
        chosen.append(int(np.argmax(gains >= gains.max() * (1 - 1e-9))))  # Ties go to the first.
        direction = Z[:, chosen[-1]] - (basis @ (weight * Z[:, chosen[-1]])) @ basis
        direction /= np.sqrt(weight @ np.square(direction))
        basis = np.vstack([basis, direction])
        overlaps, step = (weight * direction) @ Z, (weight * direction) @ residuals
        residuals = residuals - step * direction
        left -= np.square(overlaps)
        products -= step * overlaps
        rss = weight @ np.square(residuals)
        fit = n_rows * np.log(max(rss / first, 1e-18))
        criteria.append(fit + price(len(chosen), n_rows, Z.shape[1]))
    return np.sort(np.array(chosen[: np.argmin(criteria) + spare], dtype=np.intp))
