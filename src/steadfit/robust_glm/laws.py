"""The law of a response about its mean, by which a row is judged.

A family fixes only the mean and the variance function. Each law here adds one ``dispersion``, so
that counts and shares which vary more than Poisson's or the binomial allow are not all outliers.
``eta`` includes the offset, and a binomial ``y`` is the share of successes in its ``trials``.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from steadfit.core.arrays import TINY, Floats
from steadfit.glm.families import Binomial, Family, Gamma, NegativeBinomial, Poisson

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Binomial(), Poisson(), Gamma(), NegativeBinomial())
}
Trials = Floats | float

# Means and ratios are held within exp(-+this), so that their fourth powers are finite.
LARGEST_LOG = 130.0
# A row with less information than this is at or near that bound.
CERTAIN = 1e-45
# Sums over a law use its quantiles at about these normal scores, and all of the smallest counts.
NORMAL_SCORES = np.linspace(-6, 6, 37)
SMALL_COUNTS = np.arange(10.0)


@dataclass(frozen=True)
class Law(ABC):
    """A law for each ``eta``. A ``dispersion`` of 0 is the least that the family allows."""

    dispersion: float
    least_dispersion: ClassVar[float] = 1e-14
    most_dispersion: ClassVar[float] = 1e3

    @abstractmethod
    def score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        """The log likelihood's derivative in ``eta``, and the Fisher information."""

    @abstractmethod
    def residuals(self, y: Floats, eta: Floats, trials: Trials) -> Floats:
        """Deviance residuals, which are close to quantile residuals and much cheaper."""

    @abstractmethod
    def dispersion_score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Trials]:
        """The derivative in ``dispersion``, and a unit L in which its variance is about L^2 / 2."""

    @abstractmethod
    def inflation(self, eta: Floats, trials: Trials) -> Trials:
        """The variance over that of the family's variance function."""

    @abstractmethod
    def tails(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        """``P(Y < y)`` and ``P(Y > y)``, each with half of ``P(Y = y)``."""

    @abstractmethod
    def nodes(self, eta: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """Responses and their log masses, up to a constant, for each line of ``eta`` (n, 1)."""

    @abstractmethod
    def quantiles(self, probability: float, eta: Floats, trials: Trials) -> Floats:
        """The least response with ``probability`` at or below it."""


@dataclass(frozen=True)
class GammaLaw(Law):
    """The ``dispersion`` is 1 / shape: the squared coefficient of variation."""

    most_dispersion = 30.0

    def score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        shape = 1 / self.dispersion
        return shape * np.expm1(_log_ratio(y, eta)), np.full(np.shape(eta), shape)

    def residuals(self, y: Floats, eta: Floats, trials: Trials) -> Floats:
        log = _log_ratio(y, eta)
        return np.copysign(np.sqrt(np.abs(np.expm1(log) - log) * (2 / self.dispersion)), log)

    def dispersion_score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Trials]:
        shape, log = 1 / self.dispersion, _log_ratio(y, eta)
        return shape**2 * (np.expm1(log) - log - _log_less_digamma(np.array(shape))), shape

    def inflation(self, eta: Floats, trials: Trials) -> Trials:
        return self.dispersion

    def tails(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        shape = 1 / self.dispersion
        scaled = shape * np.exp(_log_ratio(y, eta))
        return special.gammainc(shape, scaled), special.gammaincc(shape, scaled)

    def nodes(self, eta: Floats, trials: Floats) -> tuple[Floats, Floats]:
        shape = 1 / self.dispersion
        ratios = special.gammaincinv(shape, special.ndtr(NORMAL_SCORES)) / shape + TINY
        return np.exp(eta) * ratios, np.zeros_like(eta) - NORMAL_SCORES**2 / 2

    def quantiles(self, probability: float, eta: Floats, trials: Trials) -> Floats:
        ratio = special.gammaincinv(1 / self.dispersion, probability) * self.dispersion
        return ratio * FAMILIES["gamma"].mean(eta)


@dataclass(frozen=True)
class CountLaw(Law):
    """The negative binomial, of variance ``mean + dispersion * mean ** 2``."""

    def score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        mean = _mean(eta)
        inflation = 1 + self.dispersion * mean
        return _faded((y - mean) / inflation, mean / inflation)

    def residuals(self, y: Floats, eta: Floats, trials: Trials) -> Floats:
        mean, size = _mean(eta), 1 / self.dispersion
        half = y * np.log(y / mean + TINY) - (y + size) * _log1p((y - mean) / (mean + size))
        return np.copysign(np.sqrt(2 * np.abs(half)), y - mean)

    def dispersion_score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Trials]:
        mean, size = _mean(eta), 1 / self.dispersion
        excess = (y - mean) / (mean + size)
        if size < 1e4:
            rest = _log_less_digamma(y + size) - _log_less_digamma(np.array(size))
        else:  # The difference would lose its digits.
            rest = -y / (2 * size * (y + size)) * (1 + 1 / (3 * size))
        is_tiny = np.abs(excess) < 1e-5
        curve = np.where(is_tiny, np.square(excess) * (1 / 2 - excess / 3), excess - _log1p(excess))
        return size**2 * (curve + rest), mean / (1 + mean / size)

    def inflation(self, eta: Floats, trials: Trials) -> Trials:
        return 1 + self.dispersion * _mean(eta)

    def tails(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        mean, size = _mean(eta), 1 / self.dispersion
        return _mid_tails(y, np.inf, lambda count: (count, size), mean / (mean + size))

    def nodes(self, eta: Floats, trials: Floats) -> tuple[Floats, Floats]:
        mean, size = _mean(eta), 1 / self.dispersion
        y, log_width = _counts_about(mean, 1 / mean + self.dispersion, np.inf)
        log_ways = -special.betaln(y + 1, size) - np.log(y + size)
        return y, log_width + log_ways - y * np.log1p(size / mean)

    def quantiles(self, probability: float, eta: Floats, trials: Trials) -> Floats:
        from scipy.stats import nbinom  # A slow import, which no fit needs.

        size = min(1 / self.dispersion, 1e10)
        return nbinom.ppf(probability, size, size / (size + _mean(eta)))


@dataclass(frozen=True)
class ShareLaw(Law):
    """The beta-binomial. The ``dispersion`` is the correlation between a row's trials.

    Its tails are taken from the binomial law that has the same variance, with fewer trials.
    """

    least_dispersion, most_dispersion = 1e-10, 0.95

    def score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        (p, q), worth = _odds(eta), self._worth(trials)
        return _faded(worth * (y * q - (1 - y) * p), worth * p * q)

    def residuals(self, y: Floats, eta: Floats, trials: Trials) -> Floats:
        p, q = _odds(eta)
        if not np.ndim(trials) and (y * (1 - y) == 0).all():  # One log is enough.
            return np.sqrt(np.abs(2 * np.log(y * p + (1 - y) * q))) * (2 * y - 1)
        half = y * np.log(y / p + TINY) + (1 - y) * np.log((1 - y) / q + TINY)
        return np.copysign(np.sqrt(np.abs(half) * (2 * self._worth(trials))), y - p)

    def dispersion_score(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Trials]:
        """Tarone's score, which is exact at no dispersion, with its mean taken off elsewhere."""
        (p, q), worth = _odds(eta), self._worth(trials)
        pairs = (np.square(y - p) + (y - p) * (p - q) / trials) / (p * q) - 1 / worth
        return np.square(worth) * pairs / 2 * (trials > 1), np.where(trials > 1, worth, 0.0)

    def inflation(self, eta: Floats, trials: Trials) -> Trials:
        return 1 + np.maximum(trials - 1, 0) * self.dispersion

    def tails(self, y: Floats, eta: Floats, trials: Trials) -> tuple[Floats, Floats]:
        worth = self._worth(trials)
        return _mid_tails(y * worth, worth, lambda count: (count, worth - count + 1), _odds(eta)[0])

    def nodes(self, eta: Floats, trials: Floats) -> tuple[Floats, Floats]:
        if trials.max() == 1:
            return np.zeros_like(eta) + np.arange(2), eta * np.arange(2)
        rare, size = _odds(-np.abs(eta))[0], 1 / self.dispersion - 1
        k, log_width = _counts_about(trials * rare, (1 / rare - 1) / self._worth(trials), trials)
        log_mass = special.betaln(k + size * rare, trials - k + size * (1 - rare))
        log_mass -= special.betaln(k + 1, trials - k + 1)
        return np.where(eta < 0, k, trials - k) / trials, log_width + log_mass

    def quantiles(self, probability: float, eta: Floats, trials: Trials) -> Floats:
        from scipy.stats import binom  # A slow import, which no fit needs.

        worth = np.maximum(np.round(self._worth(trials)), 1)
        return binom.ppf(probability, worth, special.expit(eta)) / worth

    def _worth(self, trials: Trials) -> Trials:
        """The number of independent trials that would say as much."""
        return trials / (1 + np.maximum(trials - 1, 0) * self.dispersion)


def law_of(family: str, dispersion: float = 0.0) -> Law:
    laws: dict[str, type[Law]] = {"binomial": ShareLaw, "gamma": GammaLaw}
    kind = laws.get(family, CountLaw)
    return kind(float(min(max(dispersion, kind.least_dispersion), kind.most_dispersion)))


def _mean(eta: Floats) -> Floats:
    return np.exp(eta.clip(-LARGEST_LOG, LARGEST_LOG))


def _faded(score: Floats, information: Floats) -> tuple[Floats, Floats]:
    """A certain row says nothing, though its bounded mean times a wild cell's square would."""
    if information.min() > CERTAIN:
        return score, information
    factor = np.where(information > CERTAIN, 1, 1e-100)
    return np.where(np.abs(score) > CERTAIN, score, score * factor), information * factor


def _odds(eta: Floats) -> tuple[Floats, Floats]:
    odds = _mean(eta)
    failure = 1 / (1 + odds)
    return odds * failure, failure


def _log_ratio(y: Floats, eta: Floats) -> Floats:
    return (np.log(y) - eta).clip(-LARGEST_LOG, LARGEST_LOG)


def _log1p(values: Floats) -> Floats:
    return np.log1p(np.maximum(values, 1e-16 - 1))


def _log_less_digamma(values: Floats) -> Floats:
    if values.min() > 1e4:
        return (1 + 1 / (6 * values)) / (2 * values)
    return np.log(values) - special.digamma(values)


def _mid_tails(
    count: Floats, most: Trials, shapes: Callable[[Floats], tuple[Floats, Trials]], share: Floats
) -> tuple[Floats, Floats]:
    """For a law on 0 to ``most`` in which ``P(Y >= k)`` is the beta integral of ``shapes(k)``."""
    below, above = np.zeros((2, len(count)))
    for least in (count, count + 1):
        first, second = (np.maximum(shape, TINY) for shape in shapes(least))
        is_inside = (least > 0) & (least < most + 1)
        tail = np.where(is_inside, special.betainc(first, second, share), least <= 0)
        above += tail / 2
        # Far below the mean, the complement has lost its digits.
        low, rest = np.flatnonzero(is_inside & (tail > 1 - 1e-6)), 1 - tail
        parts = (part[low] for part in np.broadcast_arrays(first, second, share))
        rest[low] = special.betaincc(*parts)
        below += rest / 2
    return below, above


def _counts_about(mean: Floats, squared_cv: Floats, most: Trials) -> tuple[Floats, Floats]:
    """Counts that cover a law, and the log of how many each stands for in the trapezoid rule.

    They are spaced by Wilson and Hilferty's cube root, which makes a gamma law nearly normal.
    """
    root = 1 + NORMAL_SCORES * np.sqrt(squared_cv) / 3
    spaced = np.round(mean * np.maximum(root, 0) ** 3)
    counts = np.minimum(np.sort(np.hstack([spaced, SMALL_COUNTS + 0 * mean])), most)
    padded = np.hstack([counts[:, :1] - 1, counts, counts[:, -1:] + 1])
    # The gap between the small counts and a narrow law holds nothing, since its ends have no mass.
    return counts, np.log((padded[:, 2:] - padded[:, :-2]) / 2 + TINY)
