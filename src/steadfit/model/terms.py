"""The names of a fit's coefficients, and the terms of the formula that they belong to."""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.polynomial import Monomials, monomial_names
from steadfit.formula.encoding import Encoding


def coefficient_names(encoding: Encoding, monomials: Monomials) -> list[str]:
    """Without the intercept."""
    return (
        encoding.names if monomials.is_linear else monomial_names(monomials.powers, encoding.names)
    )


def term_members(encoding: Encoding, monomials: Monomials | None = None) -> dict[str, list[int]]:
    """The monomials that each term appears in. With none of them, the fit would not use it."""
    members: dict[str, list[int]] = {}
    for place, feature in enumerate(encoding.features):
        members.setdefault(feature.term, []).append(place)
    if monomials is None or monomials.is_linear:
        return members
    return {
        term: np.flatnonzero(monomials.powers[:, own].any(axis=1)).tolist()
        for term, own in members.items()
    }


def raw_monomials(monomials: Monomials, X: Floats) -> Floats:
    """The columns that the coefficients in the user's units multiply, (n_terms, n_rows)."""
    if monomials.is_linear:
        return X.T
    return replace(monomials, center=0 * monomials.center, unit=monomials.unit**0).evaluate(X)
