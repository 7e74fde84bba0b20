"""The rows that can tell something about the slopes, in standardised units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.solving.linear_algebra import regress
from steadfit.core.solving.reweighting import Iterate
from steadfit.effects.levels import Factors, degrees_of_freedom, summed
from steadfit.effects.projection import EXACT, ROUGH, STEP, Dummies, Tolerance

# A residual that shows less than this share of its noise's deviation says nothing about its row.
LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Panel:
    """``whitener`` makes ``X`` (n_rows, rank) orthonormal within the effects.

    The factor with the most levels comes first, and its levels are called units. A row's equation
    is multiplied by its ``weight``, and its noise is ``deviation`` times the scale. An `Iterate`'s
    coefficients are the slopes, and then each effect's levels. The ``rounding_errors`` are
    the response's, and then the features'.
    """

    dummies: Dummies
    X: Floats
    whitener: Floats
    y: Floats
    weight: Floats
    deviation: Floats
    rounding_errors: Floats

    @property
    def factors(self) -> Factors:
        return self.dummies.factors

    @property
    def rank(self) -> int:
        return int(self.X.shape[1])

    @cached_property
    def effect_df(self) -> Indices:
        return degrees_of_freedom(self.factors)

    @property
    def residual_df(self) -> int:
        return int(len(self.y) - self.effect_df.sum() - self.rank)

    @cached_property
    def importance(self) -> Floats:
        """A row's share in the scale: its ``weight``, less what only makes up for its noise."""
        return self.weight * self.deviation**2

    def rounding(self, fit: Iterate) -> float:
        """The largest residual that arithmetic explains, as in `robust.ties.rounding_noise`."""
        return float(self.rounding_errors @ np.append(1, np.abs(fit.coef[: self.rank])))

    def at(self, slopes: Floats, effects: list[Floats], scale: float) -> Iterate:
        residuals = self.y - self.X @ slopes - summed(self.factors, effects)
        return Iterate(np.concatenate([slopes, *effects]), residuals, scale)

    def parts(self, fit: Iterate) -> tuple[Floats, list[Floats]]:
        ends = np.cumsum([self.rank, *(factor.n_levels for factor in self.factors[:-1])])
        slopes, *effects = np.split(fit.coef.copy(), ends)
        return slopes, effects

    def moved(self, fit: Iterate, slopes: Floats, effects: list[Floats]) -> Iterate:
        moved = fit._replace(coef=fit.coef + np.concatenate([slopes, *effects]))
        return self.at(*self.parts(moved), fit.scale)

    def within(self, weights: Floats, tolerance: Tolerance = ROUGH) -> "Within":
        if not self.rank:
            return Within(self, self.X.T, [np.zeros((one.n_levels, 0)) for one in self.factors])
        left, effects = self.dummies.project(self.X, weights, tolerance)
        return Within(self, self.whitener @ left.T, effects)

    def step_in_effects(self, fit: Iterate, weights: Floats) -> Iterate:
        effects = self.dummies.fit(fit.residuals[:, None], weights, STEP)
        return self.moved(fit, np.zeros(self.rank), [one[:, 0] for one in effects])

    def least_squares(self, weights: Floats, start: Iterate | None = None) -> Iterate:
        """What the ``weights`` do not identify stays as in ``start``."""
        n_coefficients = self.rank + sum(factor.n_levels for factor in self.factors)
        fit, within = (
            start or Iterate(np.zeros(n_coefficients), self.y),
            self.within(weights, EXACT),
        )
        for _ in range(2):  # The second step regains the digits that the normal equations lose.
            fit = within.step(fit, weights, EXACT)
        return fit._replace(weights=weights, converged=True)

    def residual_spread(self, weights: Floats) -> Floats:
        """Each residual's standard deviation over its noise's, if fitted with these ``weights``."""
        return np.sqrt(self._variance_share(weights, self.deviation**2) * self._calibration)

    def _variance_share(self, weights: Floats, variance: Floats | float) -> Floats:
        """``1 - 2 h_i + sum_j h_j^2 v_j / v_i`` over the rows j of i's level, for each effect.

        h is a row's share of its level's weight. The product is exact for one effect, or in
        balance. An effect that is nested in the others takes nothing more from the residuals.
        """
        left = np.ones(len(weights))
        for factor, df in zip(self.factors, self.effect_df, strict=True):
            own = weights / (factor.sums(weights) + TINY)[factor.codes]
            borrowed = factor.sums(own * own * variance)[factor.codes] / variance
            left *= 1 - df / factor.n_filled * (2 * own - borrowed)
        return np.maximum(left, 0)

    @cached_property
    def _calibration(self) -> float:
        """Makes the shares add up to the residual degrees of freedom, whatever the design."""
        total = self._variance_share(np.ones(len(self.y)), 1.0).sum()
        return float(max(self.residual_df, 0.5) / (total + TINY))


@dataclass(frozen=True)
class Within:
    """The whitened ``design`` (rank, n_rows) that is left of the features without ``effects``."""

    panel: Panel
    design: Floats
    effects: list[Floats]

    def step(self, fit: Iterate, weights: Floats, tolerance: Tolerance = STEP) -> Iterate:
        """Regress the residuals on the dummies, and what is left on the design.

        Under the weights that made the design, that is least squares, by the theorem of Frisch,
        Waugh and Lovell. Under others it still descends, and has the same fixed point. So the
        features need not be projected again at each step.
        """
        panel, slopes = self.panel, np.zeros(0)
        left, effects = panel.dummies.project(fit.residuals[:, None], weights, tolerance)
        if panel.rank:
            slopes = regress(self.design, left[:, 0], weights) @ panel.whitener
        both = zip(effects, self.effects, strict=True)
        return panel.moved(fit, slopes, [own[:, 0] - of_X @ slopes for own, of_X in both])
