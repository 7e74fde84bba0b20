"""An exact change of coordinates that tames extreme units and turns indicators into 0 and 1."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError

Contrast = list[Fraction]
"""Held exactly, because whether some rows determine it must not depend on rounding."""


@dataclass(frozen=True)
class Coordinates:
    """The user's column ``j`` is exactly ``origin[j] + unit[j] * X[:, j]``.

    Origins are 0 unless there is a ``constant`` column to take them up.
    """

    X: Floats
    origin: list[Fraction]
    unit: list[Fraction]
    constant: int | None

    @classmethod
    def of(cls, design: Floats) -> "Coordinates":
        X = np.array(design, order="F")
        low, high = X.min(axis=0), X.max(axis=0)
        constant = next(iter(np.flatnonzero((low == high) & (high != 0)).tolist()), None)
        origin, unit = [Fraction(0)] * X.shape[1], [Fraction(1)] * X.shape[1]
        for j, column in enumerate(X.T):
            off, on = (high[j], low[j]) if high[j] == 0 else (low[j], high[j])
            off = 0.0 if off == on or constant is None else off
            exponent = int(np.frexp(max(-low[j], high[j]))[1])
            if on != off and ((column == on) | (column == off)).all():
                origin[j], unit[j] = Fraction(off), Fraction(on) - Fraction(off)
                column[:] = column == on
            elif abs(exponent) > 100:
                unit[j], column[:] = Fraction(2) ** exponent, np.ldexp(column, -exponent)
                if (np.ldexp(column, exponent) != design[:, j]).any():
                    raise InputError(f"X's column {j} spans over 300 orders of magnitude.")
        return cls(X, origin, unit, constant)

    def contrast(self, weights: Floats) -> tuple[Contrast, Fraction]:
        """The user's contrast is ``size`` times this one, whose largest entry is 1."""
        given = [Fraction(weight) for weight in weights]
        level = 0 if self.constant is None else given[self.constant] / self.unit[self.constant]
        exact = [
            (weight - level * origin) / unit
            for weight, origin, unit in zip(given, self.origin, self.unit, strict=True)
        ]
        size = max(map(abs, exact))
        return [entry / size for entry in exact], size
