"""Telling an exact relation among columns from a near one, which rounding makes look the same.

Doubles are fractions, so they have residues modulo a prime, and that arithmetic does not round.
The rank modulo a prime is the true rank, but for a chance of about one in the prime.
"""

import numpy as np
from numpy.typing import NDArray

from steadfit.core.arrays import Floats, Indices, runs

# The products of two residues, summed over a block of rows, are exact in doubles.
PRIME, BLOCK_ROWS = 2_097_143, 2_048
# Elimination takes about a second at this width.
MOST_COLUMNS = 600


def may_exceed_rank(
    rank: int, X: Floats, y: Floats | None, powers: Indices, has_intercept: bool
) -> bool:
    """Whether the monomials of ``X``, the intercept and ``y`` span over ``rank`` directions.

    With too many columns to tell, they may.
    """
    if len(powers) > MOST_COLUMNS:
        return True
    width = len(powers) + has_intercept + (y is not None)
    gram = np.zeros((width, width), np.int64)
    for rows in runs(len(X), BLOCK_ROWS):
        cells = _residues(X[rows].T)
        columns = np.ones((width, cells.shape[1]), np.int64)
        for column, exponents in zip(columns, powers, strict=False):
            for factor in np.arange(len(cells)).repeat(exponents):
                column[:] = column * cells[factor] % PRIME
        if y is not None:
            columns[-1] = _residues(y[rows])
        exact = columns.astype(np.float64)
        gram = (gram + (exact @ exact.T).astype(np.int64)) % PRIME
    return _rank(gram) > rank


def _residues(values: Floats) -> NDArray[np.int64]:
    """Of each value times ``2 ** 53``."""
    fractions, exponents = np.frexp(values)
    distinct, places = np.unique(exponents, return_inverse=True)
    twos = np.array([pow(2, int(exponent), PRIME) for exponent in distinct])
    return np.asarray(np.ldexp(fractions, 53).astype(np.int64) % PRIME * twos[places] % PRIME)


def _rank(matrix: NDArray[np.int64]) -> int:
    """By Gaussian elimination."""
    rank = 0
    while matrix.any():
        row, column = np.unravel_index(matrix.argmax(), matrix.shape)
        pivot = matrix[row] * pow(int(matrix[row, column]), -1, PRIME) % PRIME
        matrix, rank = (matrix - np.outer(matrix[:, column], pivot)) % PRIME, rank + 1
    return rank
