"""Tukey's bisquare: its weights, the scale built on it, and the regression that it defines.

With t = r / (c * scale), the loss is rho(t) = 1 - (1 - t^2)^3 for |t| < 1, and 1 beyond.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from steadfit.core.arrays import TINY, Floats
from steadfit.core.linear_algebra import regress
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.robust.sample import Sample

EFFICIENT_CUTOFF = 4.685
"""The c that gives 95% of least squares' efficiency under normal noise."""

SCALE_CUTOFF = 1.547645
"""The c at which rho has mean 1/2 under normal noise."""


@dataclass(frozen=True)
class Fit:
    """Coefficients on the whitened design, and the noise scale in standardised units."""

    coef: Floats
    scale: float


def taper(t: Floats) -> Floats:
    """``max(1 - t^2, 0)``. Its square is a row's weight, and 1 minus its cube is the row's loss."""
    return np.maximum(1 - t * t, 0)


def weights(t: Floats) -> Floats:
    return np.square(taper(t))


def slopes(inside: Floats) -> Floats:
    """psi'(t) from ``inside = taper(t)``, where psi(t) is t times its weight."""
    return inside * (5 * inside - 4)


def losses(t: Floats) -> Floats:
    inside = taper(t)
    return 1 - inside * inside * inside


def is_significant(loss: float, rank: int) -> bool:
    """Whether a rise in the summed loss at the efficient cutoff is beyond chance, at 0.1%.

    It is a likelihood-ratio test: under normal noise, a unit of loss is 9 units of chi-squared.
    """
    return bool(9 * loss > chdtri(rank, 0.001))


def slope_ratio(inside: Floats, weight: Floats) -> Floats:
    """Sums of the `slopes` and of psi(t) / t. Their ratio turns a reweighted step into Newton's."""
    return np.array([weight @ slopes(inside), weight @ (inside * inside)])


def median_scale(residuals: Floats, weight: Floats, df_share: float) -> float:
    """The normalised median of ``|residuals|``, not counting the rows that any fit can match."""
    return quantile(np.abs(residuals), weight, (1 + df_share) / 2) / NORMAL_MAD


def scale_equation(residuals: Floats, weight: Floats, scale: float, df_weight: float) -> Floats:
    """Both sides of ``sum rho(r / (1.548 s)) = (n - p) / 2``, and the left's slope in -log s."""
    inside = taper(residuals / (SCALE_CUTOFF * scale))
    squared = weight * inside * inside
    total, cubed = weight.sum(), squared @ inside
    return np.array([total - cubed, (total - df_weight) / 2, 6 * (squared.sum() - cubed)])


def improved_scale(scale: float, equation: Floats) -> float:
    """One Newton step in log s on the `scale_equation`, held within a factor of 2."""
    loss, target, slope = equation
    if target <= 0:
        return scale
    # Bound the divisor, not the quotient: in an exact fit the slope is 0, or rounding error.
    return scale * np.exp((loss - target) / max(slope, abs(loss - target) / np.log(2), TINY))


def within_reach(residuals: Floats, scale: float) -> Floats:
    """1 for rows that the efficient fit can see, fading to 0 for those well beyond its cutoff."""
    return (3 - np.abs(residuals) * (2 / (EFFICIENT_CUTOFF * scale))).clip(0, 1)


@dataclass(frozen=True)
class Regression:
    """The equations ``sum_i trust_i w_i psi(r_i / (cutoff * s)) z_i = 0`` on a sample.

    The scale s solves the `scale_equation` on the rows `within_reach`, so that far outliers do not
    inflate it, and is never below ``floor``.
    """

    sample: Sample
    floor: float
    cutoff: float = EFFICIENT_CUTOFF
    trust: Floats | float = 1.0

    def rescaled(self, fit: Fit) -> Fit:
        """``fit`` with its scale solved from below, to leave out as many far rows as it can."""
        residuals, scale = self.sample.residuals(fit.coef), max(fit.scale / 3, self.floor)
        for _ in range(6):
            scale = self._improved_scale(residuals, scale)
        return Fit(fit.coef, scale)

    def solve(self, fit: Fit, *, tolerance: float, max_steps: int) -> Fit:
        """Reweight from ``fit`` until a step moves it by less than ``tolerance`` scales."""
        sample, coef, scale = self.sample, fit.coef, fit.scale
        residuals = sample.residuals(coef)
        for _ in range(max_steps):
            previous, scale = scale, self._improved_scale(residuals, scale)
            pull = self.weight * weights(residuals / (self.cutoff * scale))
            step = regress(sample.design, residuals, pull)
            coef = coef + step
            residuals = sample.residuals(coef)
            if np.sqrt(step @ step) + abs(scale - previous) < tolerance * scale:
                break
        return Fit(coef, scale)

    @cached_property
    def weight(self) -> Floats:
        return self.sample.weight * self.trust

    @cached_property
    def df_share(self) -> float:
        trusted = (self.sample.capped_weight * self.trust).sum()
        return min(self.sample.df_weight / (trusted + TINY), 0.95)

    def _improved_scale(self, residuals: Floats, scale: float) -> float:
        weight = self.sample.capped_weight * self.trust
        counted = weight * within_reach(residuals, scale)
        equation = scale_equation(residuals, counted, scale, self.df_share * weight.sum())
        return max(improved_scale(scale, equation), self.floor)
