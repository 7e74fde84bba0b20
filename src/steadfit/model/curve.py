"""The fitted function of the encoded features."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, runs
from steadfit.core.blocks import block_rows
from steadfit.core.polynomial import Monomials, Polynomial
from steadfit.glm.families import LINKS
from steadfit.inference.intervals import Uncertainty


@dataclass(frozen=True)
class Curve:
    """``clip(inverse_link(polynomial(features) + shift))``, and its ``uncertainty`` if known."""

    polynomial: Polynomial
    link: str = "identity"
    clip: tuple[float, float] = (-np.inf, np.inf)
    uncertainty: Uncertainty | None = None

    @classmethod
    def linear(cls, intercept: float, coef: Floats, link: str = "identity") -> "Curve":
        monomials = Monomials.linear(np.zeros(len(coef)), np.ones(len(coef)))
        return cls(Polynomial(monomials, float(intercept), coef), link)

    @property
    def coefficients(self) -> Floats:
        """The intercept and then the others, in the user's units."""
        return np.append(*self.polynomial.in_raw_units())

    def linear_predictor(self, X: Floats, shift: Floats | None = None) -> Floats:
        """The ``shift`` is the offset and any absorbed effects."""
        with np.errstate(over="ignore", invalid="ignore"):
            eta = np.concatenate([self.polynomial.evaluate(X[rows]) for rows in self._runs(len(X))])
            return eta if shift is None else eta + shift

    def mean(self, eta: Floats) -> Floats:
        return np.clip(LINKS[self.link].inverse(eta), *self.clip)

    def evaluate(self, X: Floats, shift: Floats | None = None) -> Floats:
        return self.mean(self.linear_predictor(X, shift))

    def margins(self, X: Floats, interval: str, level: float, precision: Floats | None) -> Floats:
        """From the linear predictor to the two ends of an ``interval``, shape (2, n_rows)."""
        uncertainty = self.uncertainty
        assert uncertainty is not None

        def of_run(rows: slice) -> tuple[Floats, Floats]:
            monomials = self.polynomial.monomials.evaluate(X[rows])
            if interval == "confidence":
                return uncertainty.confidence(monomials, level)
            if precision is None:
                return uncertainty.prediction(monomials, level)
            low, high = uncertainty.prediction(monomials, level, precision[rows])
            is_known = precision[rows] > 0  # A precision of 0 is an infinite variance.
            return np.where(is_known, low, -np.inf), np.where(is_known, high, np.inf)

        with np.errstate(over="ignore", invalid="ignore"):
            return np.hstack([of_run(rows) for rows in self._runs(len(X))])

    def precision(self, X: Floats, weight: Floats | None, quietest: float) -> Floats:
        """The common variance over each row's, whose precision ``weight`` may be known.

        Apart from that weight, no row's noise is less than ``quietest`` of the scale.
        """
        uncertainty, monomials = self.uncertainty, self.polynomial.monomials
        if uncertainty is None:
            return np.ones(len(X))
        typical = uncertainty.typical_precision
        relative = np.ones(len(X)) if weight is None or typical is None else weight / typical
        with np.errstate(all="ignore"):
            factors = [
                uncertainty.noise_factor(
                    monomials.evaluate(X[rows]), relative[rows] * (typical or 1)
                )
                for rows in self._runs(len(X))
            ]
            return np.fmin(np.concatenate(factors) ** -2.0, relative / quietest**2)

    def _runs(self, n_rows: int) -> list[slice]:
        return list(runs(max(n_rows, 1), block_rows(len(self.polynomial.coef) + 1)))
