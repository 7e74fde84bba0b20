"""Each row's loss as a function of its linear predictor ``eta``, and its two derivatives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from steadfit.core.arrays import Floats
from steadfit.core.order_statistics import quantile
from steadfit.glm import families


class Loss(ABC):
    """What the solver needs to know of a loss. Values may leave out terms without ``eta``."""

    is_quadratic, is_convex = False, True
    can_run_away = False
    """Whether the loss can keep falling as the coefficients grow without bound."""

    @abstractmethod
    def on(self, rows: slice) -> "Loss":
        """The loss of some of the rows."""

    @abstractmethod
    def values(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def slopes(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def curvatures(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def best_constant(self, weight: Floats) -> float:
        """A finite ``eta`` near the best that is the same for all rows. ``weight`` sums to 1."""

    def final_slope(self, direction: Floats, weight: Floats) -> float:
        """The limit of ``mean loss(t * direction) / t`` as t grows, or infinity if not known."""
        return np.inf


@dataclass(frozen=True)
class Likelihood(Loss):
    """A family's loss for one ``target``, at ``eta - log_unit``."""

    target: Floats
    log_unit: float = 0.0
    family: ClassVar[families.Family]

    def on(self, rows: slice) -> Loss:
        return replace(self, target=self.target[rows])

    def values(self, eta: Floats) -> Floats:
        return self.family.loss(self.target, self._shifted(eta))

    def slopes(self, eta: Floats) -> Floats:
        return self.family.slopes(self.target, self._shifted(eta))

    def curvatures(self, eta: Floats) -> Floats:
        return self.family.curvatures(self.target, self._shifted(eta))

    def _shifted(self, eta: Floats) -> Floats:
        return eta - self.log_unit if self.log_unit else eta


class Squared(Likelihood):
    """``(target - eta)^2 / 2``."""

    family = families.Gaussian()
    is_quadratic = True

    def best_constant(self, weight: Floats) -> float:
        return float(weight @ self.target)


def huber(size: Floats, bend: float = 1.0) -> Floats:
    """Huber's loss of residuals of this ``size``, with none of its terms left out."""
    inner = np.minimum(size, bend)
    return inner * (size - inner / 2)


@dataclass(frozen=True)
class Huber(Loss):
    """``r^2 / 2`` for a residual ``r = target - eta`` within 1, and ``|r| - 1/2`` beyond."""

    target: Floats

    def on(self, rows: slice) -> Loss:
        return replace(self, target=self.target[rows])

    def values(self, eta: Floats) -> Floats:
        # Less |target|, or one wild response would round away the changes in all other rows.
        slopes, size = self.slopes(eta), np.abs(self.target)
        return (-slopes * self.target - size) + slopes * (eta - slopes / 2)

    def slopes(self, eta: Floats) -> Floats:
        return (eta - self.target).clip(-1, 1)

    def curvatures(self, eta: Floats) -> Floats:
        """Not quite zero beyond 1, so that a Newton step exists however few rows are within it.

        If all rows are beyond, these are the weights of iteratively reweighted least squares.
        """
        size = np.abs(self.target - eta)
        is_beyond = size > 1
        return np.where(is_beyond, max(is_beyond.mean() ** 4, 1e-4) / np.maximum(size, 1), 1.0)

    def best_constant(self, weight: Floats) -> float:
        return quantile(self.target, weight)


class Poisson(Likelihood):
    """``exp(eta - log_unit) - target * (eta - log_unit)``, for counts in a unit near their mean."""

    family = families.Poisson()
    can_run_away = True

    def best_constant(self, weight: Floats) -> float:
        return float(np.log(weight @ self.target) + self.log_unit)


class Logistic(Likelihood):
    """``log(1 + exp(eta)) - target * eta``.

    With the pseudo-label ``(z - p0) / (1 - p0 - p1)`` as its target, this is the weighted
    likelihood for flipped labels, (9) in Zhu and Zhou (2021). Those targets lie outside [0, 1].
    """

    family = families.Binomial()
    can_run_away = True

    def best_constant(self, weight: Floats) -> float:
        return float(logit(np.clip(weight @ self.target, 1e-15, 1 - 1e-15)))

    def final_slope(self, direction: Floats, weight: Floats) -> float:
        return float(weight @ (((direction > 0) - self.target) * direction))


class FlippedLogistic(Loss):
    """``-log P(z)``, where ``P(z = 1) = p0 + (1 - p0 - p1) sigmoid(eta)``. It is not convex.

    ``flips`` is ``(p0, p1)``: the chance that a true 0 is recorded as 1, and a true 1 as 0.
    """

    can_run_away, is_convex = True, False

    def __init__(self, labels: Floats, flips: tuple[float, float]) -> None:
        self._labels, self._flips = labels, flips
        self._span = 1 - sum(flips)

    @cached_property
    def _sign(self) -> Floats:
        return 2 * self._labels - 1

    @cached_property
    def _floor(self) -> Floats:
        return np.where(self._labels > 0, *self._flips) + 1e-300

    def on(self, rows: slice) -> Loss:
        return FlippedLogistic(self._labels[rows], self._flips)

    def likelihoods(self, eta: Floats) -> Floats:
        return self._floor + self._span * expit(self._sign * eta)

    def values(self, eta: Floats) -> Floats:
        return -np.log(self.likelihoods(eta))

    def slopes(self, eta: Floats) -> Floats:
        return -self._sign * self._pull(eta)

    def curvatures(self, eta: Floats) -> Floats:
        pull = self._pull(eta)
        return pull * (pull + np.tanh(self._sign * eta / 2))

    def best_constant(self, weight: Floats) -> float:
        share = (weight @ self._labels - self._flips[0]) / self._span
        return float(logit(share if 0 < share < 1 else np.clip(share, 0.01, 0.99)))

    def _pull(self, eta: Floats) -> Floats:
        agrees, disagrees = expit(self._sign * eta), expit(-self._sign * eta)
        return self._span * agrees * disagrees / (self._floor + self._span * agrees)


class _Offset(Loss):
    def __init__(self, loss: Loss, offset: Floats) -> None:
        self.loss, self.offset = loss, offset
        self.can_run_away, self.is_convex = loss.can_run_away, loss.is_convex

    def on(self, rows: slice) -> Loss:
        return _Offset(self.loss.on(rows), self.offset[rows])

    def values(self, eta: Floats) -> Floats:
        return self.loss.values(eta + self.offset)

    def slopes(self, eta: Floats) -> Floats:
        return self.loss.slopes(eta + self.offset)

    def curvatures(self, eta: Floats) -> Floats:
        return self.loss.curvatures(eta + self.offset)

    def best_constant(self, weight: Floats) -> float:
        """The slope changes sign between the constants that suit the two extreme offsets."""
        low, high = self.loss.best_constant(weight) - np.array(
            [self.offset.max(), self.offset.min()]
        )
        for _ in range(50):
            middle = low / 2 + high / 2
            is_past = weight @ self.loss.slopes(middle + self.offset) > 0
            low, high = (low, middle) if is_past else (middle, high)
        return float(middle)

    def final_slope(self, direction: Floats, weight: Floats) -> float:
        return self.loss.final_slope(direction, weight)


def with_offset(loss: Loss, offset: Floats | None) -> Loss:
    """A loss of counts or labels at ``eta + offset``. A real response can subtract its offset."""
    return loss if offset is None else _Offset(loss, offset)
