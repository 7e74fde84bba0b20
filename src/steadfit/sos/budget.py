"""How much of the rows' weight a stated ``contamination`` may have replaced."""

import numpy as np

from steadfit.core.arrays import Floats


def are_counts(weight: Floats) -> bool:
    return bool((weight == np.rint(weight)).all())


def replaceable_weight(contamination: float, total: float, *, is_counted: bool) -> float:
    """``floor(contamination * total)`` if every weight is a count, and else the plain product.

    Rounding other weights down would count a part of a replaced row as clean.
    """
    product = contamination * total
    return float(np.floor(product + 1e-9)) if is_counted else product
