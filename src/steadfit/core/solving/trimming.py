"""Which rows a stated contamination may remove, and whether that is enough. The rule is our own."""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.solving.bisquare import EFFICIENT_CUTOFF


def are_counts(weight: Floats) -> bool:
    return bool((weight == np.rint(weight)).all())


def replaceable_weight(contamination: float, total: float, *, is_counted: bool) -> float:
    """``floor(contamination * total)`` if every weight is a count, and else the plain product.

    Rounding other weights down would count a part of a replaced row as clean.
    """
    product = contamination * total
    return float(np.floor(product + 1e-9)) if is_counted else product


def suspicion(misfit: Floats, leverage_weight: Floats | float) -> Floats:
    """The order of removal: the size of the ``misfit``, raised where the leverage weight is low."""
    return np.abs(misfit) / np.maximum(leverage_weight, 1e-8) ** 0.25


def is_reachable(score: Floats, misfit: Floats, scale: float, weight: Floats, share: float) -> bool:
    """Whether least squares without some ``share`` of the weight can stay at a robust fit.

    Row i's ``score`` is ``r_i x_i'(trimmed - robust)``, its pull towards the trimmed fit. Far rows
    go first, and then the largest scores, and what remains must not pull.
    """
    is_far = np.abs(misfit) > EFFICIENT_CUTOFF * scale
    order = np.lexsort([-np.where(is_far, np.abs(misfit), score), ~is_far])
    weight = weight[order]
    remaining = (weight.cumsum() - share * weight.sum() * (1 + 1e-9)).clip(0, weight)
    return bool(remaining @ score[order] <= 0)
