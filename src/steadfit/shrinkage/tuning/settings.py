"""The values that a fit is tuned by, as the user states them and as they are resolved."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from steadfit.shrinkage.operators import Norm, rate
from steadfit.shrinkage.sample import Sample

Values = tuple[float, ...] | None
"""The stated values of an argument, or None for "auto"."""


@dataclass(frozen=True)
class Setting:
    """The tuning of one fit. A threshold of infinity shrinks nothing."""

    alpha: float
    norm: Norm
    feature_threshold: float
    response_threshold: float

    @property
    def unshrunk(self) -> "Setting":
        return replace(self, feature_threshold=np.inf, response_threshold=np.inf)


@dataclass(frozen=True)
class Request:
    """The checked tuning arguments. ``norm=None`` has become an infinite feature threshold."""

    alphas: Values
    l1_ratio: float
    norm: Norm | Literal["auto"]
    feature_thresholds: Values
    response_thresholds: Values

    @property
    def states_a_threshold(self) -> bool:
        """Whether the user asked for some finite threshold, as opposed to "auto" or none."""
        stated = (self.feature_thresholds or ()) + (self.response_thresholds or ())
        return bool(np.isfinite(stated).any())

    def norm_at(self, alpha: float) -> Norm:
        if self.norm != "auto":
            return self.norm
        return "elementwise" if alpha > 0 and self.l1_ratio > 0 else "l4"

    def setting(self, sample: Sample, alpha: float) -> Setting:
        """The setting at the strongest stated thresholds, or else at the paper's rates."""
        norm = self.norm_at(alpha)
        features = self.feature_thresholds or [sample.auto_threshold(norm)]
        responses = self.response_thresholds or [rate(norm, sample.count, sample.n_features)]
        return Setting(alpha, norm, float(np.min(features)), float(np.min(responses)))

    def settings(self, sample: Sample, alphas: list[float]) -> list[Setting]:
        """The same for each of ``alphas``, with one look at the data for each norm."""
        examples = {self.norm_at(alpha): alpha for alpha in alphas}
        by_norm = {norm: self.setting(sample, alpha) for norm, alpha in examples.items()}
        return [replace(by_norm[self.norm_at(alpha)], alpha=alpha) for alpha in alphas]
