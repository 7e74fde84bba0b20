"""The least-squares problem that a fitted table poses, on all of its rows or on those that fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import ArrayBlocks, less_offset
from steadfit.core.errors import InputError
from steadfit.core.polynomial import monomial_powers
from steadfit.core.progress import Progress
from steadfit.core.solving.basis import Basis
from steadfit.methods.fitted import Fit
from steadfit.model.terms import coefficient_names, raw_monomials, term_members
from steadfit.robust.sample import Model, take_survey

INTERCEPT = "Intercept"
# A column takes part in a relation if its share of that is more than rounding could be.
LEAST_SHARE = 1e-7


@dataclass(frozen=True)
class PlainRows:
    """Independent columns ``X``, with their ``names``, and the response less any offset.

    ``redundant`` columns were left out, as they were from the fit. Leaving out rows can make more
    coefficients ``undetermined``. ``members`` has the coefficients of each of the formula's terms.
    """

    X: Floats
    y: Floats
    weight: Floats
    has_intercept: bool
    names: list[str]
    members: Mapping[str, list[str]]
    redundant: list[str]
    undetermined: list[str]

    @classmethod
    def of(cls, fit: Fit) -> "PlainRows":
        """For a table in memory. With a degree, the columns are the plain monomials."""
        rows, encoding = less_offset(fit.design.whole.block), fit.design.encoding
        monomials, has_intercept = fit.curve.polynomial.monomials, encoding.has_intercept
        names, X = coefficient_names(encoding, monomials), rows.X
        powers = None if monomials.is_linear else monomials.powers
        is_kept = _basis(X, rows.weight, has_intercept, powers).kept[has_intercept:]
        X, terms = raw_monomials(monomials, X).T, term_members(encoding, monomials)
        return cls(
            X if is_kept.all() else X[:, is_kept],
            rows.y,
            rows.weight,
            has_intercept,
            list(compress(names, is_kept)),
            {term: [names[place] for place in places] for term, places in terms.items()},
            list(compress(names, ~is_kept)),
            [],
        )._with_a_column()

    @property
    def coefficients(self) -> list[str]:
        """Those that the rows determine, in the order of the table of coefficients."""
        names = [INTERCEPT] * self.has_intercept + self.names
        return [name for name in names if name not in self.undetermined]

    def among(self, is_used: Mask) -> "PlainRows":
        """The other rows keep their places, with no weight.

        If a baseline category goes, the others' coefficients have no meaning, whichever column is
        then dropped. So every coefficient in a new relation is undetermined.
        """
        weight = self.weight * is_used
        basis = _basis(self.X, weight, self.has_intercept)
        if basis.kept.all():
            return replace(self, weight=weight)
        peak = np.append(1, np.abs(self.X[weight > 0]).max(axis=0))
        relations = (basis.standardizer.polynomial(one).in_raw_units() for one in basis.relations)
        shares = np.abs([np.append(*relation) for relation in relations]) * (peak + (peak == 0))
        is_tied = (shares > LEAST_SHARE * shares.max(axis=1, keepdims=True)).any(axis=0)
        is_kept = basis.kept[self.has_intercept :]
        return replace(
            self,
            X=self.X[:, is_kept],
            weight=weight,
            names=list(compress(self.names, is_kept)),
            undetermined=list(compress([INTERCEPT, *self.names], is_tied)),
        )._with_a_column()

    def _with_a_column(self) -> "PlainRows":
        """An intercept that is left alone becomes a column of ones, as in ``y ~ 1``."""
        if self.names:
            return self
        if not self.has_intercept:
            raise InputError("There is no coefficient to bound: every column is 0 in these rows.")
        return replace(self, X=np.ones((len(self.y), 1)), has_intercept=False, names=[INTERCEPT])


def kept_rows(fit: Fit) -> Mask:
    """Those that are not flagged, and have no cell that the fit replaced."""
    verdicts = fit.judge.verdicts(fit.design.whole)
    if verdicts.mending is None:
        return ~verdicts.is_outlier
    return ~(verdicts.is_outlier | verdicts.mending[0].any(axis=1))


def _basis(X: Floats, weight: Floats, has_intercept: bool, powers: Indices | None = None) -> Basis:
    powers = monomial_powers(X.shape[1], 1) if powers is None else powers
    source = ArrayBlocks(X, np.zeros(len(X)), weight, width=len(powers) + 1, progress=Progress())
    return take_survey(source, Model(powers, has_intercept, 1e-14), seed=0).basis
