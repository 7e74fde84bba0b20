"""The pseudo-distribution that a fit comes from, in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError


@dataclass(frozen=True)
class Moments:
    """Pseudo-expectations ``E`` of polynomials, up to degree ``order``, in the coefficients.

    ``E`` is linear, ``E[1] = 1`` and ``E[p^2] >= 0``, to the solver's accuracy. In a fitted
    `SoSRegressor`, coefficient 0 is ``intercept_`` and coefficient ``k`` is ``coef_[k - 1]``.

    It puts signed ``weights`` on ``points``. A point ``(t, c)`` stands for the coefficients
    ``c / t``, and a polynomial is made homogeneous with ``t`` before it is evaluated there.
    """

    order: int
    weights: Floats = field(repr=False)
    points: Floats = field(repr=False)

    @property
    def is_point_mass(self) -> bool:
        """Whether a single fit stands in for the solver's moments."""
        return len(self.weights) == 1

    @property
    def mean(self) -> Floats:
        """``E[c]``, which is the fit."""
        return (self.weights * self.points[:, 0] ** (self.order - 1)) @ self.points[:, 1:]

    @property
    def covariance(self) -> Floats:
        """``E[(c - mean)(c - mean)']``: near 0 if the relaxation is tight. Not a standard error."""
        centred = self.points[:, 1:] - np.outer(self.points[:, 0], self.mean)
        return (centred.T * self.weights * self.points[:, 0] ** (self.order - 2)) @ centred

    def expectation(self, powers: Sequence[int]) -> float:
        """``E[prod_k c_k ** powers[k]]``."""
        exponents, n_coefficients = np.asarray(powers), self.points.shape[1] - 1
        is_monomial = exponents.shape == (n_coefficients,) and exponents.dtype.kind in "iu"
        if not is_monomial or exponents.min() < 0 or exponents.sum() > self.order:
            raise InputError(
                f"powers must be {n_coefficients} whole numbers, one for each coefficient, that "
                f"sum to at most the order, {self.order}; got {powers!r}."
            )
        homogeneous = np.append(self.order - int(exponents.sum()), exponents.astype(int))
        return float(self.weights @ (self.points**homogeneous).prod(axis=1))

    def matrix(self) -> Floats:
        """``E[m m']``, where ``m`` is the monomials up to degree ``order / 2``, by rising degree.

        It is positive semidefinite, and of rank one if the relaxation is tight.
        """
        factors = combinations_with_replacement(range(self.points.shape[1]), self.order // 2)
        basis = self.points[:, list(factors)].prod(axis=2)
        return (basis.T * self.weights) @ basis
