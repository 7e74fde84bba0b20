"""Names for the kinds of array that the package passes around, and how they lie in memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
DOUBLE_PRECISION = 1e-14
"""The relative rounding error of a double that may have been saved with 15 digits."""
TINY = 1e-300
"""Added to a denominator that is zero only when its numerator is."""


def runs(stop: int, step: int, first: int = 0) -> Iterator[slice]:
    """The places from ``first`` up to ``stop``, at most ``step`` at a time."""
    return (slice(start, min(start + step, stop)) for start in range(first, stop, step))


def transposed(matrix: Floats, out: Floats | None = None) -> Floats:
    """A copy of ``matrix.T`` in C order, made in pieces that stay in the cache."""
    out = np.empty(matrix.shape[::-1]) if out is None else out
    step = len(matrix) + 1 if matrix.flags.f_contiguous else max(2**12 // (len(out) + 1), 128)
    for rows in runs(len(matrix), step):
        out[:, rows] = matrix[rows].T
    return out


# Until a program has freed one large array, glibc hands the memory of each temporary back to the
# system and then faults it in again, which took a fifth of a mid-sized fit (see M_MMAP_THRESHOLD in
# mallopt(3)). This array is never touched, so it costs neither time nor memory.
np.empty(2**21)
