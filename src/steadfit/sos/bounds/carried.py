"""How much of a sum of squares a few of its rows can carry.

`certify` asks this of residuals. The closed form and `stability` ask it of ``<z, v>^2`` in every
direction ``v``, and answer with a chord or with a fourth moment.
"""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import block_rows
from steadfit.sos.relaxation.forms import form_count, monomials, monomials_of_columns


def carried_share(share: Floats | float, variance: float) -> Floats:
    """The most of a sum that a ``share`` of its terms holds, by Cauchy-Schwarz.

    The terms have mean 1 and this ``variance``. For squares, that is the kurtosis less 1.
    """
    return np.asarray(share + np.sqrt(share * (1 - share) * min(variance, 1e300)))


def chord_slopes(sizes: Floats, cap: float) -> Floats:
    """``c = min(1, cap / size)``, so that ``c x <= min(x, cap)`` for ``x`` from 0 to the size.

    So any ``k`` of such ``x`` carry at most ``k cap`` of ``sum c x``.
    """
    return np.divide(cap, sizes, out=np.ones_like(sizes), where=sizes > cap)


def flattened_moment(rows: Floats, order: int) -> Floats:
    """``sum m(x) m(x)'``, for the `monomials` ``m`` of half this ``order``."""
    step = max(block_rows(form_count(rows.shape[1], order // 2)), 1_000)
    parts = np.split(rows, range(step, len(rows), step))
    blocks = (monomials_of_columns(part.T, order // 2) for part in parts)
    return np.asarray(sum(block @ block.T for block in blocks))


def flattened_identity(n_columns: int) -> Floats:
    """``I`` as a vector, in the way that `monomials` of degree 2 make one of ``z z'``."""
    return monomials(np.eye(n_columns), 2).sum(axis=0)
