"""The bisquare's estimating equations on the sample, solved by reweighted least squares.

See Maronna, Martin, Yohai and Salibian-Barrera, *Robust Statistics*, chapters 4 and 5.
"""

from dataclasses import dataclass
from functools import cached_property

from steadfit.core.arrays import TINY, Floats
from steadfit.core.solving import bisquare
from steadfit.core.solving.reweighting import Iterate, dense_step, moved_less_than, reweight
from steadfit.robust.sample import Sample


@dataclass(frozen=True)
class Fit:
    """Coefficients on the whitened design, and the noise scale in standardised units."""

    coef: Floats
    scale: float


@dataclass(frozen=True)
class Regression:
    """The equations ``sum_i w_i v_i psi(r_i / (cutoff * s * k_i)) z_i / k_i = 0``.

    v is the ``leverage_weight``, as in Mallows' estimator, and k the ``stretch`` of a noisy row's
    scale. Both depend on the row's features alone. The scale s follows
    `bisquare.improved_noise_scale`, and is never below ``floor``.
    """

    sample: Sample
    floor: float
    cutoff: float = bisquare.EFFICIENT_CUTOFF
    leverage_weight: Floats | float = 1.0
    stretch: Floats | float = 1.0

    def standardized(self, fit: Fit) -> Floats:
        """Each residual over its row's scale."""
        return self.sample.residuals(fit.coef) / (fit.scale * self.stretch)

    def rescaled(self, fit: Fit) -> Fit:
        """``fit`` with its scale solved from below, to leave out as many far rows as it can."""
        residuals, scale = self.sample.residuals(fit.coef), max(fit.scale / 3, self.floor)
        for _ in range(6):
            before, scale = scale, self._improved_scale(residuals, scale)
            if abs(scale - before) < 0.01 * scale:  # What Newton's step leaves is far less.
                break
        return Fit(fit.coef, scale)

    def solve(self, fit: Fit, tolerance: float = 1e-3, max_steps: int = 100) -> Fit:
        """Reweight from ``fit`` until a step moves it by less than ``tolerance`` scales."""
        precision, reach = self.weight / self.stretch**2, self.cutoff * self.stretch
        solved = reweight(
            Iterate(fit.coef, self.sample.residuals(fit.coef), fit.scale),
            lambda now: precision * bisquare.weights(now.residuals / (reach * now.scale)),
            dense_step(self.sample.design, self.sample.y),
            max_steps=max_steps,
            rescale=self._improved_scale,
            is_settled=moved_less_than(tolerance),
        )
        return Fit(solved.coef, solved.scale)

    @cached_property
    def weight(self) -> Floats:
        return self.sample.weight * self.leverage_weight

    @cached_property
    def df_share(self) -> float:
        return min(self.sample.df_weight / (self._capped_weight.sum() + TINY), 0.95)

    @cached_property
    def _capped_weight(self) -> Floats:
        return self.sample.capped_weight * self.leverage_weight

    def _improved_scale(self, residuals: Floats, scale: float) -> float:
        sums = bisquare.noise_sums(
            residuals, self._capped_weight, scale * self.stretch, self.df_share
        )
        return max(bisquare.improved_noise_scale(scale, sums), self.floor)
