"""Linear algebra on stacks of small matrices, shape (n_matrices, side, side)."""

import numpy as np

from steadfit.core.arrays import Floats


def symmetric(stack: Floats) -> Floats:
    return (stack + stack.mT) / 2


def split(stack: Floats) -> tuple[Floats, Floats]:
    """Positive semidefinite ``P`` and ``N`` with ``stack = P - N`` and ``P N = 0``."""
    values, vectors = np.linalg.eigh(stack)
    vectors *= np.sqrt(values.clip(0))[:, None, :]
    positive = vectors @ vectors.mT
    return positive, positive - stack


def inverse_factor(stack: Floats) -> Floats:
    """``inv(L)`` for the Cholesky factors ``L``. Raises `LinAlgError` unless all are definite."""
    lower = np.linalg.cholesky(stack).astype(np.float64, copy=False)
    _invert_in_place(lower)
    return lower


def _invert_in_place(lower: Floats) -> None:
    # NumPy has no batched triangular inverse, and by halves it is all matrix products.
    if lower.shape[-1] == 1:
        np.reciprocal(lower, out=lower)
        return
    half = lower.shape[-1] // 2
    top, corner, bottom = lower[:, :half, :half], lower[:, half:, :half], lower[:, half:, half:]
    _invert_in_place(top)
    _invert_in_place(bottom)
    np.negative(bottom @ corner @ top, out=corner)


def steepest_descent(stack: Floats) -> float:
    """The largest of ``-eigenvalue`` over a stack of symmetric matrices.

    An eigenvalue lies within sqrt(side - 1) standard deviations of their mean, which the trace and
    the norm give cheaply. That rules most matrices out.
    """
    side = stack.shape[-1]
    mean = np.einsum("nii->n", stack) / side
    variance = np.einsum("nij,nij->n", stack, stack) / side - mean**2
    most = np.sqrt((side - 1) * variance.clip(0)) - mean
    attained = -np.linalg.eigvalsh(stack[most.argmax()])[0]
    return float((-np.linalg.eigvalsh(stack[most > attained])[:, 0]).max(initial=attained))
