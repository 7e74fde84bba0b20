"""How far a row is from a fit, in units that make rows comparable, and when that flags it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.glm.families import Binomial, Family, Poisson

DEVIANCE_FAMILIES = {"poisson": Poisson(), "binomial": Binomial()}


def impossible(family: Family, y: Floats, trials: Floats | None) -> Mask:
    return family.is_outside(y) | (trials is not None and trials < 0)


class ResidualRule(Protocol):
    """``eta`` is the linear predictor. A row's variance is inversely proportional to its ``size``,
    which is its precision or its number of trials."""

    @property
    def rule(self) -> str:
        """Which rows are flagged, in words."""

    def residuals(self, y: Floats, eta: Floats, size: Floats | None = None, /) -> Floats: ...

    def flags(self, y: Floats, eta: Floats, size: Floats | None = None, /) -> Mask: ...


@dataclass(frozen=True)
class Scaled:
    """Residuals over the noise's ``scale``. If that is 0, any beyond ``rounding`` is infinite."""

    scale: float
    rounding: float

    @property
    def rule(self) -> str:
        return (
            f"more than {OUTLIER_CUTOFF} scales from the fit" if self.scale else "off the exact fit"
        )

    def residuals(self, y: Floats, eta: Floats, size: Floats | None = None) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            misfit = y - eta if size is None else (y - eta) * np.sqrt(size)
            return self.standardized(misfit, np.abs(misfit) > OUTLIER_CUTOFF * self.rounding)

    def flags(self, y: Floats, eta: Floats, size: Floats | None = None) -> Mask:
        return np.abs(self.residuals(y, eta, size)) > OUTLIER_CUTOFF

    def standardized(self, misfit: Floats, is_off: Mask) -> Floats:
        if not self.scale:
            return np.where(is_off, np.copysign(np.inf, misfit), 0)
        with np.errstate(over="ignore"):
            return misfit / self.scale


@dataclass(frozen=True)
class Deviance:
    """Deviance residuals of a ``family``, over their ``spread``."""

    family: str
    spread: float = 1.0

    @property
    def rule(self) -> str:
        kind = "standardised " * (self.family == "poisson")
        return f"with a {kind}deviance residual beyond {OUTLIER_CUTOFF}"

    def residuals(self, y: Floats, eta: Floats, size: Floats | None = None) -> Floats:
        family = DEVIANCE_FAMILIES[self.family]
        with np.errstate(all="ignore"):
            deviance = np.nan_to_num(family.deviance(y, eta), nan=np.inf)
            return np.copysign(np.sqrt(deviance), -family.slopes(y, eta)) / self.spread

    def flags(self, y: Floats, eta: Floats, size: Floats | None = None) -> Mask:
        return np.abs(self.residuals(y, eta)) > OUTLIER_CUTOFF
