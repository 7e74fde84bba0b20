"""Wald tests and intervals, from an estimate, its covariance and degrees of freedom alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import fdtrc, stdtrit

from steadfit.core.arrays import TINY, Floats
from steadfit.core.errors import InputError, counted
from steadfit.core.solving.linear_algebra import inverse_root, unit_rows
from steadfit.inference.restrictions import Restriction, parse_restrictions

# A variance under this share of the terms that cancel in it is rounding error.
LOST_IN_ROUNDING = 1e-13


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
    if rank == 1 and (variance := float(np.vdot(root, root))) > TINY:  # Much the commonest case.
        statistic = float(estimate[0]) * float(estimate[0]) / variance
        return JointTest(1, float(df), statistic, float(fdtrc(1, df, statistic)))
    if not root.any():
        return JointTest(rank * bool(estimate.any()), np.nan, np.nan, np.nan)
    whitener, left = inverse_root(root.T @ root), float(df - rank + 1)
    if len(whitener) < rank:
        return JointTest(rank, np.nan, np.nan, np.nan)
    statistic = float(np.square(whitener @ estimate).sum() * left / (df * rank))
    return JointTest(rank, left, statistic, float(fdtrc(rank, left, statistic)))


@dataclass(frozen=True, repr=False)
class WaldTest:
    """A test of linear restrictions on the coefficients.

    Attributes
    ----------
    restrictions : tuple of str
        The equations as they were understood, without any that follow from the others.
    estimates, std_errors : tuple of float
        Those of each equation's left side.
    statistic : float
        F, on ``df`` and ``df_residual`` degrees of freedom. For one equation it is t squared.
    p_value : float
        The chance of so large a statistic if all of the equations hold.
    """

    restrictions: tuple[str, ...]
    estimates: tuple[float, ...]
    std_errors: tuple[float, ...]
    statistic: float
    df: int
    df_residual: float
    p_value: float

    def __repr__(self) -> str:
        width = max(map(len, self.restrictions))
        sides = zip(self.restrictions, self.estimates, self.std_errors, strict=True)
        p_value = f"= {self.p_value:.3g}" if self.p_value >= 1e-16 else "< 1e-16"
        df = f"{self.df_residual:,.1f}".removesuffix(".0")
        return "\n".join(
            [
                f"Wald test of {counted(self.df, 'restriction')}",
                *(
                    f"  {text:{width}}   estimate {estimate:.4g}, standard error {error:.3g}"
                    for text, estimate, error in sides
                ),
                f"F = {self.statistic:.4g} on {self.df} and {df} degrees of freedom, p {p_value}",
            ]
        )


def wald_test(
    hypothesis: str | Sequence[str],
    names: Sequence[str],
    estimate: Floats,
    covariance: Floats,
    df: Floats,
    pooled_df: float | None = None,
) -> WaldTest:
    """Test a ``hypothesis`` about the coefficients of these ``names``, each with its own ``df``.

    A coefficient that was not estimated has NaN in the ``covariance``. ``pooled_df`` is as in
    `Inference`; without it, a joint test of coefficients with few rows each loses power.
    """
    restrictions = _independent(parse_restrictions(hypothesis, names), names)
    matrix = np.array([one.factors for one in restrictions])
    used = np.flatnonzero(matrix.any(axis=0))
    errors = np.sqrt(covariance.diagonal())
    for place in used.tolist():
        _check_testable(names[place], errors[place])
    # Each coefficient is put in its standard errors, and then each equation in its largest term.
    terms = matrix[:, used] * errors[used]
    unit = np.abs(terms).max(axis=1)
    terms /= unit[:, None]
    variance = (
        terms @ (covariance[np.ix_(used, used)] / errors[used] / errors[used, None]) @ terms.T
    )
    sides, shares = matrix[:, used] @ estimate[used], np.square(unit_rows(terms))
    values, axes = np.linalg.eigh(variance)
    if not values[0] > LOST_IN_ROUNDING * np.square(terms).sum():
        raise InputError(
            "This hypothesis cannot be tested, because its covariance is singular. There may be "
            "more restrictions than clusters, or features that are nearly collinear."
        )
    gaps = (sides - [one.value for one in restrictions]) / unit
    pooled_df = max(pooled_df or 0, np.nanmax(df))
    test = joint_test(
        gaps, (axes * np.sqrt(values)).T, _wishart_df(shares @ (1 / df[used]), pooled_df)
    )
    return WaldTest(
        tuple(one.written(names) for one in restrictions),
        tuple(sides.tolist()),
        tuple((unit * np.sqrt(variance.diagonal())).tolist()),
        test.statistic,
        test.rank,
        test.df,
        test.p_value,
    )


def confidence_limits(
    estimate: Floats, std_error: Floats, df: Floats, level: float
) -> tuple[Floats, Floats]:
    """The lower and upper ends of Student's intervals."""
    half_width = -stdtrit(df, (1 - check_level(level)) / 2) * std_error
    return estimate - half_width, estimate + half_width


def check_level(level: object) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
    return float(level)


def _check_testable(name: str, std_error: float) -> None:
    if np.isnan(std_error):
        raise InputError(f"{name!r} was not estimated, since it is redundant, and has no test.")
    if not 0 < std_error < np.inf:
        raise InputError(
            f"{name!r} has a variance of {std_error:g}, and no test: the fit is exact, or the "
            "units are too extreme."
        )


def _independent(restrictions: list[Restriction], names: Sequence[str]) -> list[Restriction]:
    """Those that do not follow from earlier ones, by Gram-Schmidt. A contradiction is refused."""
    matrix = np.array([one.factors for one in restrictions])
    matrix /= np.abs(matrix).max(axis=0) + TINY
    kept, basis, values = [], np.zeros((0, len(names))), np.zeros(0)
    for one, row in zip(restrictions, matrix, strict=True):
        peak = np.abs(row).max()
        overlap = basis @ row / peak
        rest, value = row / peak - overlap @ basis, one.value / peak - overlap @ values
        if (length := np.linalg.norm(rest)) > 1e-7:
            kept.append(one)
            basis, values = np.vstack([basis, rest / length]), np.append(values, value / length)
        elif abs(value) > 1e-7 * np.abs(values).max():
            raise InputError(f"{one.written(names)!r} contradicts the equations before it.")
    return kept


def _wishart_df(inverse_df: Floats, pooled_df: float) -> float:
    """Those of the Wishart law whose q x q entries vary as much in all as the covariance's do.

    That is the rule of Pustejovsky and Tipton (2018). Our own guess is that a diagonal entry has
    the variance ``2 / df``, for the harmonic mean of its terms' df, and any other has
    ``1 / pooled_df``.
    """
    rank = len(inverse_df)
    return float(rank * (rank + 1) / (2 * inverse_df.sum() + rank * (rank - 1) / pooled_df))
