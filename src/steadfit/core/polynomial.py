"""Monomials of the features, evaluated about a centre so that high powers keep their digits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask, transposed
from steadfit.core.blocks import block_rows
from steadfit.core.errors import InputError

MAX_TERMS = 2_500


def monomial_powers(n_features: int, degree: int) -> Indices:
    """Exponents (n_terms, n_features) of all monomials of degree 1 to ``degree``.

    The order is that of scikit-learn's ``PolynomialFeatures(include_bias=False)``.
    """
    # There are at least max(n_features, degree) terms; past that, counting them is itself slow.
    countable = max(n_features, degree) <= MAX_TERMS
    n_terms = comb(n_features + degree, degree) - 1 if countable else max(n_features, degree)
    if n_terms > MAX_TERMS:
        count = f"{n_terms:,}" if countable and n_terms < 10**15 else f"over {MAX_TERMS:,}"
        raise _too_many_terms(n_features, degree, count)
    return np.array(
        [
            np.bincount(factors, minlength=n_features)
            for order in range(1, degree + 1)
            for factors in combinations_with_replacement(range(n_features), order)
        ]
    )


def multilinear_powers(is_bit: Mask, degree: int) -> Indices:
    """As `monomial_powers`, without any square of a two-valued feature: that is linear in it."""
    terms: list[tuple[int, ...]] = [(feature,) for feature in range(len(is_bit))]
    for factors in terms:  # The list grows as it is read, one degree after another.
        if len(terms) > MAX_TERMS:
            raise _too_many_terms(len(is_bit), degree, f"over {MAX_TERMS:,}")
        if len(factors) < degree:
            first = factors[-1] + int(is_bit[factors[-1]])
            terms += [(*factors, feature) for feature in range(first, len(is_bit))]
    return np.array([np.bincount(factors, minlength=len(is_bit)) for factors in terms])


def check_feature_count(n_features: int, degree: int) -> None:
    """Each feature is a monomial, so too many can be refused before any is copied."""
    if n_features > MAX_TERMS:
        raise _too_many_terms(n_features, degree, f"over {MAX_TERMS:,}")


def _too_many_terms(n_features: int, degree: int, count: str) -> InputError:
    if degree == 1:
        return InputError(
            f"There are {n_features:,} features, and the limit is {MAX_TERMS:,}. Use fewer "
            "features, or RobustLassoCV, which selects among any number."
        )
    return InputError(
        f"degree={degree} on {n_features:,} features makes {count} monomials, and the limit "
        f"is {MAX_TERMS:,}. Use fewer features or a lower degree."
    )


def monomial_names(powers: Indices, features: Sequence[str]) -> list[str]:
    """Names such as ``area^2*age``."""
    return [
        "*".join(
            features[j] + (f"^{row[j]}" if row[j] > 1 else "") for j in np.flatnonzero(row).tolist()
        )
        for row in powers
    ]


@dataclass(frozen=True)
class Monomials:
    """The monomials ``prod_j ((x_j - center_j) / unit_j) ** powers[k, j]``."""

    powers: Indices
    center: Floats
    unit: Floats

    @classmethod
    def linear(cls, center: Floats, unit: Floats) -> "Monomials":
        """The features themselves, however many: no matrix of their powers is stored."""
        return cls(np.empty((0, 0), dtype=np.intp), center, unit)

    @property
    def is_linear(self) -> bool:
        return self.powers.shape[0] == self.powers.shape[1]

    def evaluate(self, X: Floats, out: Floats | None = None) -> Floats:
        """Values of shape (n_terms, n_rows), in ``out`` if that is given."""
        n_terms = len(self.center) if self.is_linear else len(self.powers)
        values = np.empty((n_terms, len(X))) if out is None else out
        features = transposed(X, out=values[: len(self.center)])
        features -= self.center[:, None]
        features /= self.unit[:, None]
        if self.is_linear:
            return values
        position = self._positions()
        for term, row in enumerate(self.powers[len(features) :], start=len(features)):
            factor = row.argmax()
            lower = row.copy()
            lower[factor] -= 1
            np.multiply(values[position[lower.tobytes()]], features[factor], out=values[term])
        return values

    def in_raw_units(self, intercept: float, coef: Floats) -> tuple[float, Floats]:
        """The same polynomial as a sum of plain monomials ``prod_j x_j ** powers[k, j]``."""
        if self.is_linear:
            coef = coef / self.unit
            return float(intercept - coef @ self.center), coef
        terms = self._expanded(np.append(coef, intercept)[:, None])[:, 0]
        return float(terms[-1]), terms[:-1]

    def expansion(self) -> Floats:
        """The matrix of `in_raw_units`: ``[intercept, *coef] @ expansion`` is the raw pair."""
        if self.is_linear:
            matrix = np.diag(np.append(1, 1 / self.unit))
            matrix[1:, 0] = -self.center / self.unit
            return matrix
        return np.roll(self._expanded(np.eye(len(self.powers) + 1)).T, 1, axis=(0, 1))

    def _expanded(self, terms: Floats) -> Floats:
        """Each column of ``terms`` holds a polynomial's coefficients, and then its intercept."""
        constant = np.zeros_like(self.powers[0])
        position = self._positions() | {constant.tobytes(): len(self.powers)}
        for feature, (center, unit) in enumerate(zip(self.center, self.unit, strict=True)):
            # Binomial theorem, one feature at a time. Terms come in rising degree and each adds
            # only to earlier ones, so the update can be made in place.
            for term in np.flatnonzero(self.powers[:, feature] * terms[:-1].any(axis=1)):
                lower = self.powers[term].copy()
                power = int(lower[feature])
                terms[term] /= unit**power
                for remaining in range(power):
                    lower[feature] = remaining
                    factor = comb(power, remaining) * (-center) ** (power - remaining)
                    terms[position[lower.tobytes()]] += terms[term] * factor
        return terms

    def _positions(self) -> dict[bytes, int]:
        return {row.tobytes(): term for term, row in enumerate(self.powers)}


@dataclass(frozen=True)
class Polynomial:
    """``intercept + coef @ monomials``."""

    monomials: Monomials
    intercept: float
    coef: Floats

    def evaluate(self, X: Floats) -> Floats:
        return self.intercept + self.coef @ self.monomials.evaluate(X)

    def predict(self, X: Floats) -> Floats:
        """As `evaluate`, for any number of rows: it holds the monomials of one block at a time."""
        if self.monomials.is_linear:
            intercept, coef = self.in_raw_units()
            return X @ coef + intercept
        step = block_rows(len(self.coef))
        blocks = np.split(X, range(step, len(X), step))
        return np.concatenate([self.evaluate(block) for block in blocks])

    def in_raw_units(self) -> tuple[float, Floats]:
        return self.monomials.in_raw_units(self.intercept, self.coef)
