"""The problem that the relaxations bound: least trimmed squares, or absolute values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import largest
from steadfit.core.solving.basis import Rows
from steadfit.core.solving.linear_algebra import gram, regress

MAX_CONCENTRATION_STEPS = 200


def kept_weights(losses: Floats, weight: Floats, kept: float) -> Floats:
    """How much of each row's ``weight`` is among the ``kept`` weight with the least losses."""
    total = weight.sum()
    worst = largest(losses, int(min((total - kept) / (weight.min() + TINY) + 2, len(weight))))
    # Counting from the top, rounding cannot leave a sliver of a huge loss in the sum.
    excess, taken = weight[worst].cumsum() - (total - kept), weight.copy()
    taken[worst] = np.where(excess > 1e-12 * total, np.minimum(excess, weight[worst]), 0)
    return taken


@dataclass(frozen=True)
class TrimmedProblem:
    """Minimise the mean loss, counting only the ``kept_share`` of the rows where it is least.

    ``rows`` are standardised and distinct, with no redundant column, and their ``share``s sum to
    1. Coefficients may be at most ``radius`` long. ``whitener`` makes the columns orthonormal.
    """

    rows: Rows
    share: Floats
    kept_share: float
    is_absolute: bool
    radius: float
    whitener: Floats

    @property
    def power(self) -> int:
        return 1 if self.is_absolute else 2

    @cached_property
    def design(self) -> Floats:
        return self.whitener @ self.rows.columns

    def kept(self, coef: Floats) -> Floats:
        return kept_weights(np.abs(self.rows.residuals(coef)), self.share, self.kept_share)

    def loss(self, coef: Floats) -> float:
        return float(self.kept(coef) @ np.abs(self.rows.residuals(coef)) ** self.power)

    def allowed(self, coef: Floats) -> Floats:
        """The nearest coefficients within the ``radius``."""
        length = np.linalg.norm(coef)
        return coef * (self.radius / length if length > self.radius else 1)

    def concentrate(self, coef: Floats) -> Floats:
        """Refit the kept rows while the loss falls (Rousseeuw and Van Driessen, 2006).

        This finds a local optimum. For absolute loss, a step is one of reweighted least squares.
        """
        if not len(coef):
            return coef
        coef = self.allowed(coef)
        loss = self.loss(coef)
        for _ in range(MAX_CONCENTRATION_STEPS):
            weight = self.kept(coef)
            if self.is_absolute:
                floor = 1e-7 * loss + 1e-30
                weight = weight * floor / np.maximum(np.abs(self.rows.residuals(coef)), floor)
            refitted = self._least_squares(coef, weight)
            if not (new_loss := self.loss(refitted)) < loss * (1 - 1e-9):
                break
            coef, loss = refitted, new_loss
        return coef

    def _least_squares(self, start: Floats, weight: Floats) -> Floats:
        free = start + regress(self.design, self.rows.residuals(start), weight) @ self.whitener
        if np.linalg.norm(free) <= self.radius:
            return free
        # On the sphere, the best fit is a ridge regression; its length falls as the ridge grows.
        curvature, axes = np.linalg.eigh(gram(self.rows.columns, weight))
        curvature = curvature.clip(1e-16 * curvature[-1] + TINY)

        def shrunk(log_ridge: float) -> Floats:
            return axes @ (free @ axes * curvature / (curvature + np.exp(log_ridge)))

        def excess(log_ridge: float) -> float:
            return float(np.linalg.norm(shrunk(log_ridge)) - self.radius)

        if excess(-700) <= 0:
            return self.allowed(free)
        return self.allowed(shrunk(brentq(excess, -700, 700)))
