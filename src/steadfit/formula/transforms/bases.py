"""Centring, polynomials and splines, with what they learn from the rows."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, listed
from steadfit.core.order_statistics import quantile, spread
from steadfit.core.polynomial import MAX_TERMS
from steadfit.formula.expressions import (
    EXTRAPOLATIONS,
    Call,
    Constant,
    Expression,
    NaturalSpline,
    Powers,
    Spline,
    described,
)
from steadfit.formula.observed import Distribution, Observed
from steadfit.formula.transforms import natural_splines
from steadfit.formula.transforms.learnt import Block, Learnt

# A mean this many spreads from the median would round away half of the other rows' digits.
FARTHEST_MEAN = 1e8


@dataclass(frozen=True)
class Bases:
    """The transforms of the factor called ``name``. A method's arguments are the formula's."""

    name: str
    observed: Observed

    def scale(
        self, argument: Expression, center: Any = True, scale: Any = True, ddof: float = 1
    ) -> Expression:
        x, counts = self._moderate(argument)
        shift = float(np.average(x, weights=counts) if center is True else center)
        centered = Call("subtract", (argument, Constant(shift)))
        if scale is False:
            return centered
        deviation = np.sqrt(counts @ np.square(x - shift) / max(counts.sum() - ddof, 1))
        return Call(
            "divide", (centered, Constant(float(deviation if scale is True else scale) or 1))
        )

    def poly(self, argument: Expression, degree: int = 1, raw: bool = False) -> Learnt:
        """Stieltjes's recurrence for the polynomials that are orthonormal on the data."""
        degree = _count("degree", degree, least=1)
        shifts, couplings, norms = np.zeros(degree), np.zeros(degree), np.ones(degree + 1)
        if not raw:
            x, counts = self._moderate(argument)
            if degree >= (n_values := len(np.unique(x))):
                raise ValueError(f"the degree must be below the number of values, {n_values}")
            norms[0] = np.sqrt(counts.sum())
            previous, current = np.zeros(len(x)), np.sqrt(counts) / norms[0]
            for k in range(degree):
                shifts[k], couplings[k] = (x * current) @ current, norms[k] * (k > 0)
                following = (x - shifts[k]) * current - couplings[k] * previous
                norms[k + 1] = np.linalg.norm(following)
                previous, current = current, following / norms[k + 1]
        powers = Powers(argument, shifts, couplings, norms)
        return Learnt(self._numbered(powers, range(1, degree + 1)))

    def bs(
        self,
        argument: Expression,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        extrapolation: str = "warn",
    ) -> Learnt:
        degree, x = _count("degree", degree, least=0), self._finite(argument)
        if extrapolation not in EXTRAPOLATIONS:
            raise ValueError(f"extrapolation must be one of {listed(EXTRAPOLATIONS)}")
        least = degree + bool(include_intercept)
        n_inner = None if df is None else _count("df", df, least=max(least, 1)) - least
        ends = _knots(x, n_inner, knots, lower_bound, upper_bound)
        padded = np.pad(ends, degree, mode="edge")

        def block(first: int) -> Block:
            spline = Spline(argument, padded, degree, first, extrapolation)
            return self._numbered(spline, range(first, len(ends) + degree - 1))

        return Learnt(block(0), block(1)) if include_intercept else Learnt(block(1))

    def cr(
        self,
        argument: Expression,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> Learnt:
        """Each of the ``constraints`` takes away a column, so for a ``df`` it adds a knot."""
        if df is None and knots is None:
            raise ValueError("it needs df or knots")
        if (is_centered := isinstance(constraints, str)) and constraints != "center":
            raise ValueError("constraints must be 'center' or a matrix")
        n_lost = 0 if constraints is None else len(np.atleast_2d(constraints))
        least, x = 1 if n_lost else 2, self._finite(argument)
        n_inner = None if df is None else _count("df", df, least=least) - 2 + n_lost
        ends = _different(_knots(x.distinct(), n_inner, knots, lower_bound, upper_bound))
        if n_lost:
            rows = natural_splines.centering(ends, x) if is_centered else constraints
            rows = np.atleast_2d(np.asarray(rows, dtype=np.float64))
            if rows.shape[1:] != ends.shape or n_lost >= len(ends) or not np.isfinite(rows).all():
                raise ValueError(f"constraints needs {len(ends)} columns, and fewer rows than that")
            return Learnt(self._mixed(argument, ends, natural_splines.null_space(rows)))
        full, reduced = (
            self._numbered(NaturalSpline(argument, ends, first), range(first + 1, len(ends) + 1))
            for first in (0, 1)
        )
        return Learnt(full, reduced)

    def ns(
        self,
        argument: Expression,
        df: int | None = None,
        knots: Any = None,
        intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> Learnt:
        """Unlike `cr`, it counts tied rows for its knots, and no constant among its ``df``."""
        least = 1 + bool(intercept)
        n_inner = None if df is None else _count("df", df, least=least) - least
        ends = _different(_knots(self._finite(argument), n_inner, knots, lower_bound, upper_bound))

        def block(has_constant: bool) -> Block:
            mixing = natural_splines.from_b_splines(ends, intercept=has_constant)
            return self._mixed(argument, ends, mixing)

        return Learnt(block(True), block(False)) if intercept else Learnt(block(False))

    def _finite(self, argument: Expression) -> Distribution:
        rows = self.observed.numbers(argument)
        if not len(rows.values):
            raise InputError(f"{self.name} has no finite value in any row.")
        return rows

    def _moderate(self, argument: Expression) -> tuple[Floats, Floats]:
        """Values and counts, unless one is so wild that the mean and variance are useless."""
        rows = self._finite(argument)
        x, counts = rows.values, rows.counts
        middle = quantile(x, counts)
        farthest = max(rows.low, rows.high, key=lambda end: abs(end / 2 - middle / 2))
        if not abs(farthest - middle) / counts.sum() < FARTHEST_MEAN * spread(x - middle, counts):
            raise InputError(
                f"{described(argument)} has the value {farthest:g}, so far "
                f"out that {self.name} would lose the digits of all other rows. Use the "
                "column as it is, with degree for a polynomial, or correct that cell."
            )
        return x, counts

    def _mixed(self, argument: Expression, knots: Floats, mixing: Floats) -> Block:
        return self._numbered(NaturalSpline(argument, knots, 0, mixing), range(1, len(mixing) + 1))

    def _numbered(self, expression: Expression, numbers: range) -> Block:
        return Block(expression, [f"{self.name}[{number}]" for number in numbers])


def _count(name: str, value: Any, *, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= MAX_TERMS:
        raise ValueError(f"{name} must be a whole number from {least} to {MAX_TERMS:,}")
    return int(value)


def _knots(x: Distribution, n_inner: int | None, inner: Any, low: Any, high: Any) -> Floats:
    """The ends, and between them the ``inner`` knots or ``n_inner`` quantiles of ``x``."""
    if n_inner is not None and inner is not None:
        raise ValueError("give df or knots, not both")
    low, high = float(x.low if low is None else low), float(x.high if high is None else high)
    if inner is None:
        x, shares = x.within(low, high), np.linspace(0, 1, (n_inner or 0) + 2)[1:-1]
        inner = x.quantiles(shares) if len(x.values) else []
    inner = np.sort(np.ravel(inner).astype(np.float64))
    if not (low < high and ((low < inner) & (inner < high)).all()):
        raise ValueError(
            f"the knots must lie strictly between {low:g} and {high:g}. If many rows tie, "
            "lower df or give knots"
        )
    return np.array([low, *inner, high])


def _different(knots: Floats) -> Floats:
    if len(ties := knots[1:][np.diff(knots) == 0]):
        raise ValueError(f"two knots are at {ties[0]:g}. If many rows tie, lower df or give knots")
    return knots
