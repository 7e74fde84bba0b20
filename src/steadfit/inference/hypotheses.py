"""Wald tests and intervals, from an estimate, its covariance and degrees of freedom alone."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from steadfit.core.arrays import Floats
from steadfit.core.linear_algebra import inverse_root


@dataclass(frozen=True)
class JointTest:
    """``statistic`` is F on ``rank`` and ``df`` degrees of freedom if the group is all 0."""

    rank: int
    df: float
    statistic: float
    p_value: float


def joint_test(estimate: Floats, root: Floats, df: float) -> JointTest:
    """Wald's statistic for the covariance ``root'root``, referred to Hotelling's T^2 law.

    There is none if the covariance is singular, as with more restrictions than clusters.
    """
    rank, df = len(estimate), max(df, len(estimate))
    if not root.any():
        return JointTest(rank * bool(estimate.any()), np.nan, np.nan, np.nan)
    whitener, left = inverse_root(root.T @ root), float(df - rank + 1)
    if len(whitener) < rank:
        return JointTest(rank, np.nan, np.nan, np.nan)
    statistic = float(np.square(whitener @ estimate).sum() * left / (df * rank))
    return JointTest(rank, left, statistic, float(fdtrc(rank, left, statistic)))
