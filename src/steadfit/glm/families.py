"""Exponential families with their usual links (McCullagh and Nelder, 1989, chapter 2).

A family holds no data. ``eta`` is the linear predictor, offset included, and ``y`` is on the scale
of the mean, so that a binomial response is the share of successes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit, xlog1py, xlogy

from steadfit.core.arrays import Floats, Mask
from steadfit.core.errors import InputError

LARGEST_EXPONENT = 700.0


def _exp(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, LARGEST_EXPONENT))


@dataclass(frozen=True)
class Link:
    """``eta = function(mean)``, and back."""

    name: str
    function: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


IDENTITY = Link("identity", np.asarray, np.asarray)
LOG = Link("log", np.log, _exp)
LOGIT = Link("logit", logit, expit)
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT)}


class Family(ABC):
    """How a response varies about its mean, and how that mean depends on ``eta``."""

    name: ClassVar[str]
    link: ClassVar[Link]
    needs: ClassVar[str] = "numbers"
    """The responses that it allows, in the words of a message."""

    def mean(self, eta: Floats) -> Floats:
        return self.link.inverse(eta)

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """The variance function ``V(mean)``."""

    @abstractmethod
    def loss(self, y: Floats, eta: Floats) -> Floats:
        """Half the unit deviance, less the terms without ``eta``."""

    @abstractmethod
    def slopes(self, y: Floats, eta: Floats) -> Floats:
        """The derivative of `loss` in ``eta``."""

    @abstractmethod
    def curvatures(self, y: Floats, eta: Floats) -> Floats:
        """The second derivative of `loss` in ``eta``."""

    @abstractmethod
    def least_loss(self, y: Floats) -> Floats:
        """The `loss` where the mean is ``y`` itself."""

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """Each row's unit deviance."""
        return 2 * np.abs(self.loss(y, eta) - self.least_loss(y))

    def is_outside(self, y: Floats) -> Mask:
        """Which responses cannot occur."""
        return np.zeros(len(y), dtype=bool)

    def check(self, y: Floats, first_row: int = 0) -> None:
        """Refuse the first response that cannot occur. Rows are numbered from ``first_row``."""
        if (is_outside := self.is_outside(y)).any():
            row = int(is_outside.argmax())
            kind = "negative" if y[row] < 0 else "zero" if y[row] == 0 else "too large"
            raise InputError(
                f"family={self.name!r} needs {self.needs}, but y is {kind} at row "
                f"{first_row + row}: {y[row]:g}."
            )


@dataclass(frozen=True)
class Gaussian(Family):
    """A real response of constant variance."""

    name, link = "gaussian", IDENTITY

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return np.square(y - eta) / 2

    def slopes(self, y: Floats, eta: Floats) -> Floats:
        return eta - y

    def curvatures(self, y: Floats, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def least_loss(self, y: Floats) -> Floats:
        return np.zeros_like(y)


@dataclass(frozen=True)
class Poisson(Family):
    """Counts, whose variance is their mean."""

    name, link, needs = "poisson", LOG, "counts"

    def variance(self, mean: Floats) -> Floats:
        return mean

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return _exp(eta) - y * eta

    def slopes(self, y: Floats, eta: Floats) -> Floats:
        return _exp(eta) - y

    def curvatures(self, y: Floats, eta: Floats) -> Floats:
        return _exp(eta)

    def least_loss(self, y: Floats) -> Floats:
        return y - xlogy(y, y)

    def is_outside(self, y: Floats) -> Mask:
        return y < 0


@dataclass(frozen=True)
class Binomial(Family):
    """Zeros and ones, or shares of successes."""

    name, link, needs = "binomial", LOGIT, "zeros and ones, or shares between them"

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return ((eta > 0) - y) * eta + np.log1p(np.exp(-np.abs(eta)))

    def slopes(self, y: Floats, eta: Floats) -> Floats:
        tail = np.exp(-np.abs(eta))  # From the nearer end, so that a certain row keeps its digits.
        return (~np.signbit(eta) - y) - np.copysign(tail / (1 + tail), eta)

    def curvatures(self, y: Floats, eta: Floats) -> Floats:
        tail = np.exp(-np.abs(eta))
        return tail / np.square(1 + tail)

    def least_loss(self, y: Floats) -> Floats:
        return -xlogy(y, y) - xlog1py(1 - y, -y)

    def is_outside(self, y: Floats) -> Mask:
        return (y < 0) | (y > 1)


@dataclass(frozen=True)
class Gamma(Family):
    """A positive response whose deviation is in proportion to its mean."""

    name, link, needs = "gamma", LOG, "positive numbers"

    def variance(self, mean: Floats) -> Floats:
        return np.square(mean)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return self.curvatures(y, eta) + eta

    def slopes(self, y: Floats, eta: Floats) -> Floats:
        return 1 - self.curvatures(y, eta)

    def curvatures(self, y: Floats, eta: Floats) -> Floats:
        return _exp(np.log(y) - eta)

    def least_loss(self, y: Floats) -> Floats:
        return 1 + np.log(y)

    def is_outside(self, y: Floats) -> Mask:
        return y <= 0


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Counts of variance ``mean + alpha * mean ** 2``, for a given positive ``alpha``.

    The likelihood is that of ``y`` successes in ``y + 1 / alpha`` trials, at odds of
    ``alpha * mean``.
    """

    alpha: float = 1.0
    name, link, needs = "negative_binomial", LOG, "counts"

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + self.alpha * mean)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return (y + 1 / self.alpha) * np.log1p(self.alpha * _exp(eta)) - y * eta

    def slopes(self, y: Floats, eta: Floats) -> Floats:
        mean = _exp(eta)
        return (mean - y) / (1 + self.alpha * mean)

    def curvatures(self, y: Floats, eta: Floats) -> Floats:
        mean = _exp(eta)
        inflation = 1 + self.alpha * mean
        return mean / inflation * ((1 + self.alpha * y) / inflation)

    def least_loss(self, y: Floats) -> Floats:
        return (y + 1 / self.alpha) * np.log1p(self.alpha * y) - xlogy(y, y)

    def is_outside(self, y: Floats) -> Mask:
        return y < 0
