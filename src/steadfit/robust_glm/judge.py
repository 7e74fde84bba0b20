"""Verdicts on single rows, from the few numbers that a saved model keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from steadfit.core import validation
from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.errors import InputError
from steadfit.core.solving.basis import LARGEST
from steadfit.robust_glm.laws import FAMILIES, Law, Trials, law_of
from steadfit.robust_glm.window import Window

OUTLIER_CUTOFF = 2.75
"""A quantile residual beyond this marks an outlier. It has 0.6% of a continuous law outside."""


@dataclass(frozen=True)
class Judge:
    """A ``family`` by name, with its fitted ``law`` and the ``window`` of the fit's weights.

    ``eta`` includes the offset, and a binomial ``y`` is the share of successes in its ``trials``.
    """

    family: str
    law: Law
    window: Window

    @property
    def rule(self) -> str:
        rare = ", allowing for how rare the outcome is" * bool(self.window.rarity)
        return f"beyond {OUTLIER_CUTOFF} in quantile residual{rare}"

    def residuals(self, y: Floats, eta: Floats, trials: Floats | None = None) -> Floats:
        """Dunn and Smyth's (1996) quantile residuals, at the middle of a discrete law's step."""
        below, above = self.law.tails(bounded(y, self.family), eta, or_one(trials))
        return np.copysign(ndtri(np.minimum(below, above) + TINY), below - above)

    def flags(self, y: Floats, eta: Floats, trials: Floats | None = None) -> Mask:
        return self.verdicts(y, eta, trials)[1]

    def verdicts(self, y: Floats, eta: Floats, trials: Floats | None = None) -> tuple[Floats, Mask]:
        """The `weights` and the `flags`."""
        y = bounded(y, self.family)
        deviations = self.law.residuals(y, eta, or_one(trials))
        # Tail areas are slow, and only rows with a fair deviance residual can have small ones.
        rows = np.flatnonzero(np.abs(deviations) >= self._least_deviance)
        below, above = self.law.tails(y[rows], eta[rows], 1.0 if trials is None else trials[rows])
        level, rarity = ndtr(-OUTLIER_CUTOFF), self.window.rarity
        flags = np.zeros(len(y), dtype=bool)
        flags[rows] = below < level * np.exp(min(rarity, 0))
        flags[rows] |= above < level * np.exp(-max(rarity, 0))
        return self.window.weights(deviations), flags

    def weights(self, y: Floats, eta: Floats, trials: Floats | None = None) -> Floats:
        return self.window.weights(self.law.residuals(bounded(y, self.family), eta, or_one(trials)))

    def quantiles(self, probability: float, eta: Floats, trials: Floats | None = None) -> Floats:
        return self.law.quantiles(probability, eta, or_one(trials))

    @property
    def _least_deviance(self) -> float:
        """The more skewed a law, the further its deviance residuals fall short in the long tail."""
        return float(2.5 - 0.7 * np.sqrt(self.law.dispersion))

    def to_dict(self) -> dict[str, Any]:
        width = self.window.width
        return {
            "family": self.family,
            "dispersion": self.law.dispersion,
            "width": None if np.isinf(width) else width,
            "rarity": self.window.rarity,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Judge":
        family = validation.check_choice("family", saved.get("family"), tuple(FAMILIES))
        dispersion, width, rarity = (
            validation.as_number(saved.get(key)) for key in ("dispersion", "width", "rarity")
        )
        width = np.inf if saved.get("width", 0) is None else width
        if not (0 <= dispersion < np.inf and width > 0 and np.isfinite(rarity)):
            raise InputError("The saved dispersion, width or rarity is missing or out of range.")
        return cls(family, law_of(family, dispersion), Window(width, rarity))


def bounded(y: Floats, family: str) -> Floats:
    """A count whose square is finite. A gamma response enters only through its log."""
    return y if family == "gamma" else np.minimum(y, LARGEST)


def or_one(trials: Floats | None) -> Trials:
    return 1.0 if trials is None else trials
