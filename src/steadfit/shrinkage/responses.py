"""A response under its family: how it is clipped, its loss, and the loss that validates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.glm import losses
from steadfit.glm.design import Design
from steadfit.glm.families import LARGEST_EXPONENT, Binomial, Family, Gaussian, Poisson
from steadfit.glm.matrices import in_blocks, row_blocks
from steadfit.glm.scales import center_and_scale, standard_scores
from steadfit.shrinkage.pilots.counts import PILOT_THRESHOLD, Expectation, expected_counts
from steadfit.shrinkage.pilots.noise import HUBER_CONSTANT, noise_scale
from steadfit.shrinkage.sample import Sample

ValidationLoss = Callable[[Floats, Floats], Floats]
"""Each row's loss, given its raw response and its whole linear predictor from raw features."""


@dataclass(frozen=True)
class Objective:
    """A loss in the solver's units. The user's linear predictor is ``shift + eta_unit * eta``.

    The user's loss has slopes ``slope_unit`` times as large. ``rescue_ridge`` is added to the
    penalty if there is no minimum without it.
    """

    loss: losses.Loss
    shift: float = 0.0
    eta_unit: float = 1.0
    slope_unit: float = 1.0
    rescue_ridge: float = 0.0


class Response(ABC):
    """The response of one sample."""

    family: ClassVar[Family]

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @abstractmethod
    def objective(self, y: Floats, *, fit_intercept: bool) -> Objective:
        """The loss for ``y``, the sample's response after clipping."""

    @abstractmethod
    def validation_loss(self) -> ValidationLoss:
        """A bounded loss, on the scale of a log-likelihood, by which to compare candidates."""

    @abstractmethod
    def residuals(self, eta: Floats, rows: slice) -> tuple[Floats, Floats]:
        """Bounded residuals of ``rows``, of mean zero at the right intercept, and their slopes."""

    def scores(self) -> Floats:
        """The response in the robust standard deviations that its threshold is stated in."""
        return np.zeros(len(self.sample.y))

    def bounds(self, threshold: float) -> tuple[float, float]:
        """The interval to which ``threshold`` clips the response."""
        return -np.inf, np.inf

    def clipped(self, threshold: float, design: Design) -> Floats:
        """The response as a fit on ``design`` sees it, or the same array if it is within bounds."""
        y, (low, high) = self.sample.y, self.bounds(threshold)
        return y if low <= y.min() and y.max() <= high else self._clip(threshold, design)

    def _clip(self, threshold: float, design: Design) -> Floats:
        return self.sample.y.clip(*self.bounds(threshold))

    def largest_residual(self, eta: Floats) -> float:
        """Of the Pearson residuals, in their own robust deviations."""
        residuals = self._pearson(eta)
        center, scale = center_and_scale(residuals, self.sample.weight)
        ends = np.array([residuals.min(), residuals.max()])
        return float(np.abs(standard_scores(ends, center, scale)).max())

    def information(self, eta: Floats) -> tuple[Floats, float]:
        """Each row's weight in Fisher's information, and the root of Pearson's dispersion."""
        residuals = self._pearson(eta)
        peak = np.abs(residuals).max() + TINY
        residuals /= peak
        dispersion = peak * np.sqrt(self.sample.weight @ np.square(residuals))
        return in_blocks(lambda rows: self._variance(eta[rows]), len(eta)), float(dispersion)

    def _variance(self, eta: Floats) -> Floats:
        return self.family.variance(self.family.mean(eta))

    def _pearson(self, eta: Floats) -> Floats:
        def residuals(rows: slice) -> Floats:
            deviations = np.sqrt(self._variance(eta[rows]) + 1e-12)
            return standard_scores(self._unbiased_y[rows], self.family.mean(eta[rows]), deviations)

        return in_blocks(residuals, len(eta))

    @property
    def _unbiased_y(self) -> Floats:
        return self.sample.y

    @property
    def is_one_sided(self) -> bool:
        """Whether the mean response is one that no finite intercept gives."""
        return False

    @property
    def _step(self) -> float:
        """A modest change in the linear predictor."""
        return 1.0

    @cached_property
    def _far(self) -> float:
        """``sqrt(n / log n)``: clipping at so many deviations costs a mean less than its error."""
        return float(np.sqrt(self.sample.count / np.log(max(self.sample.count, 2))))

    @cached_property
    def _location(self) -> tuple[float, float]:
        return center_and_scale(self.sample.y, self.sample.weight)

    def intercept_shift(self, eta: Floats) -> float:
        """What to add to ``eta``, from raw features, so that the residuals average zero.

        Clipping a skewed feature or skewed noise moves its mean, and the intercept with it.
        The root is found by Newton's method, kept within a bracket.
        """
        shift, low, high, longest = 0.0, -np.inf, np.inf, self._step
        for _ in range(200):
            excess = slope = 0.0
            for rows in row_blocks(len(eta)):
                residuals, slopes = self.residuals(eta[rows] + shift, rows)
                excess += float(self.sample.weight[rows] @ residuals)
                slope += float(self.sample.weight[rows] @ slopes)
            low, high = (low, shift) if excess > 0 else (shift, high)
            step = -excess / max(slope, abs(excess) / longest, TINY)
            # A step that is lost to rounding would send it to the middle of an open bracket.
            if abs(step) <= 1e-9 * self._step or shift + step == shift:
                return shift + step
            shift = shift + step if low < shift + step < high else (low + high) / 2
            longest *= 2
        return shift


class GaussianResponse(Response):
    """A real response, under squared loss or Huber's."""

    family = Gaussian()

    def __init__(self, sample: Sample, *, is_huber: bool) -> None:
        super().__init__(sample)
        self._is_huber = is_huber

    @cached_property
    def huber_threshold(self) -> float:
        return HUBER_CONSTANT * noise_scale(self.sample, self.sample.y)

    def scores(self) -> Floats:
        return standard_scores(self.sample.y, *self._location)

    def bounds(self, threshold: float) -> tuple[float, float]:
        center, scale = self._location
        return center - threshold * scale, center + threshold * scale

    def objective(self, y: Floats, *, fit_intercept: bool) -> Objective:
        shift = self._location[0] if fit_intercept else 0.0
        if self._is_huber:
            unit = self.huber_threshold
            return Objective(losses.Huber(standard_scores(y, shift, unit)), shift, unit, unit)
        unit = float(max(y.max() / 2 - shift / 2, shift / 2 - y.min() / 2)) or 1.0
        return Objective(losses.Squared(y / unit - shift / unit), shift, unit, unit)

    def validation_loss(self) -> ValidationLoss:
        scale, cap = self.huber_threshold / HUBER_CONSTANT, self._far * self._location[1]

        def loss(y: Floats, eta: Floats) -> Floats:
            return losses.huber(
                np.minimum(np.abs(y / 2 - eta / 2), cap / 2) * 2 / scale, HUBER_CONSTANT
            )

        return loss

    @property
    def _step(self) -> float:
        return self.huber_threshold if self._is_huber else self._location[1]

    def residuals(self, eta: Floats, rows: slice) -> tuple[Floats, Floats]:
        reach = self.huber_threshold if self._is_huber else self._far * self._location[1]
        residuals = standard_scores(eta, self.sample.y[rows], 1.0)
        return residuals.clip(-reach, reach), (np.abs(residuals) < reach).astype(np.float64)


class PoissonResponse(Response):
    """A Poisson response. It is clipped on the scale of ``log(1 + y)``, where it is unexpected."""

    family = Poisson()

    @cached_property
    def _log_location(self) -> tuple[float, float]:
        return center_and_scale(np.log1p(self.sample.y), self.sample.weight)

    def scores(self) -> Floats:
        return standard_scores(np.log1p(self.sample.y), *self._log_location)

    def bounds(self, threshold: float) -> tuple[float, float]:
        if threshold == np.inf:
            return super().bounds(threshold)
        center, scale = self._log_location
        low, high = center - threshold * scale, center + threshold * scale
        return float(np.expm1(max(low, 0))), float(np.expm1(min(high, LARGEST_EXPONENT)))

    @cached_property
    def _expectation(self) -> Expectation:
        return expected_counts(self.sample, self.bounds(PILOT_THRESHOLD))

    def _clip(self, threshold: float, design: Design) -> Floats:
        return self._expectation.clip(self.sample, design, self.bounds(threshold), threshold)

    @property
    def is_one_sided(self) -> bool:
        return not self.sample.y.any()

    def objective(self, y: Floats, *, fit_intercept: bool) -> Objective:
        if self.is_one_sided:  # As if half a count had been seen in the whole sample.
            y = y + 0.5 / self.sample.count
        unit = float(self.sample.weight @ y)
        loss = losses.with_offset(losses.Poisson(y / unit, float(np.log(unit))), self.sample.offset)
        return Objective(loss, slope_unit=unit, rescue_ridge=1 / self.sample.count)

    def validation_loss(self) -> ValidationLoss:
        """Huber's loss of the deviance residual, whose scale allows for overdispersion."""
        stabilized = 2 * np.sqrt(self.sample.y)
        scale = noise_scale(self.sample, stabilized)
        cap = self._far * center_and_scale(stabilized, self.sample.weight)[1]

        def loss(y: Floats, eta: Floats) -> Floats:
            eta = eta.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
            with np.errstate(over="ignore", invalid="ignore"):
                deviance = Poisson().deviance(y, eta)
            return losses.huber(np.fmin(np.sqrt(deviance), cap) / scale, 2.0)

        return loss

    def residuals(self, eta: Floats, rows: slice) -> tuple[Floats, Floats]:
        means = self.family.mean(eta)
        residuals, reach = means - self.sample.y[rows], self._far * self._location[1]
        return residuals.clip(-reach, reach), means * (np.abs(residuals) < reach)


class BinomialResponse(Response):
    """Zeros and ones, flipped with the probabilities ``flips`` from a true 0 and a true 1."""

    family = Binomial()

    def __init__(self, sample: Sample, *, flips: tuple[float, float], is_exact: bool) -> None:
        super().__init__(sample)
        self.flips, self.is_exact = flips, is_exact
        self._pseudo_labels = (sample.y - flips[0]) / (1 - sum(flips)) if any(flips) else sample.y
        self._true_share = float(sample.weight @ self._pseudo_labels)

    @property
    def is_one_sided(self) -> bool:
        return any(self.flips) and not 1e-9 < self._true_share < 1 - 1e-9

    @property
    def _unbiased_y(self) -> Floats:
        return self._pseudo_labels

    def largest_residual(self, eta: Floats) -> float:
        """Labels have no tails."""
        return 0.0

    def objective(self, y: Floats, *, fit_intercept: bool) -> Objective:
        count, target, offset = self.sample.count, self._pseudo_labels, self.sample.offset
        if self.is_exact and any(self.flips) and not self.is_one_sided:
            loss = losses.with_offset(losses.FlippedLogistic(y, self.flips), offset)
            return Objective(loss, rescue_ridge=1 / count)
        if self.is_one_sided and fit_intercept:  # As if half a row were truly of the rare class.
            target = (
                target - self._true_share + np.clip(self._true_share, 0.5 / count, 1 - 0.5 / count)
            )
        # Flips add noise to the gradient. A ridge of its size keeps the coefficients of order 1.
        flip = sum(self.flips) / 2
        noise = np.sqrt(flip * (1 - flip) / count) / (1 - 2 * flip)
        loss = losses.with_offset(losses.Logistic(target), offset)
        return Objective(loss, rescue_ridge=1 / count + float(noise))

    def validation_loss(self) -> ValidationLoss:
        """The exact likelihood. No label counts as less likely than one in ``10 n``."""
        flips, floor = self.flips, 0.1 / self.sample.count

        def loss(y: Floats, eta: Floats) -> Floats:
            return -np.log(np.maximum(losses.FlippedLogistic(y, flips).likelihoods(eta), floor))

        return loss

    def residuals(self, eta: Floats, rows: slice) -> tuple[Floats, Floats]:
        probabilities = self.family.mean(eta)
        return probabilities - self._pseudo_labels[rows], self.family.variance(probabilities)
