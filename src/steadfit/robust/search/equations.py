"""The estimating equations that the search settles on, in a form that can weigh any row."""

from dataclasses import dataclass, field

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.solving import bisquare
from steadfit.core.solving.basis import Basis, Rows
from steadfit.diagnostics.noise import NoiseShape
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.sample import Survey
from steadfit.robust.search.cautious import Screen, leverage_weight

# Noise up to this many times the scale is fitted as if it were equal, as other robust fits do.
MILD_NOISE = 2.0
# Far past that, a row's noise is this many times its stretched scale.
STRETCHED_NOISE = 1.25


@dataclass(frozen=True)
class Equations:
    """Those of a `Regression`, with its leverage weights and stretch as functions of the features.

    The leverage weight is that of the ``screens``, to the power ``strength``. A row's scale is
    stretched only if its ``noise`` is so large that a common cutoff would reject it by chance.
    """

    basis: Basis
    cutoff: float = bisquare.EFFICIENT_CUTOFF
    screens: tuple[Screen, ...] | None = None
    strength: float = 1.0
    noise: NoiseShape = field(default_factory=NoiseShape)
    stretch_power: float = 0.0

    def leverage_weight(self, columns: Floats) -> Floats | float:
        if self.screens is None:
            return 1.0
        return leverage_weight(self.basis.whiten(columns), self.screens) ** self.strength

    def stretch(self, columns: Floats) -> Floats | float:
        """A common cutoff gives a noisy row about the weight ``1 / stretch^2``, but erratically."""
        if not self.stretch_power:
            return 1.0
        factor = self.noise.factor(columns)
        stretch = np.square(factor / MILD_NOISE).clip(1, np.maximum(factor / STRETCHED_NOISE, 1))
        return stretch**self.stretch_power

    def on_sample(self, survey: Survey, floor: float) -> Regression:
        weight, stretch = self.leverage_weight(survey.columns), self.stretch(survey.columns)
        return Regression(survey.sample, floor, self.cutoff, weight, stretch)

    def solution(self, fit: Fit) -> "Solution":
        return Solution(self, fit.coef @ self.basis.whitener, fit.scale)


@dataclass(frozen=True)
class Solution:
    """``coef``, on the standardised columns, and ``scale`` solve the ``equations``."""

    equations: Equations
    coef: Floats
    scale: float

    def weigh(self, rows: Rows) -> Floats:
        """Least squares with these weights gives the solution."""
        equations = self.equations
        stretch = equations.stretch(rows.columns)
        t = rows.residuals(self.coef) / (equations.cutoff * self.scale * stretch)
        return bisquare.weights(t) * (equations.leverage_weight(rows.columns) / stretch**2)
