"""The first step of inference: what an M-estimator says about its rows and its estimate.

The estimator solves ``sum_i w_i v_i psi(r_i) z_i = 0``. The sample weight w is read here, as its
type says. Everything else in a row's term, or score, comes from the estimator's `Scorer`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from steadfit.core import validation
from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.errors import InputError
from steadfit.core.solving.basis import Basis
from steadfit.diagnostics.noise import NoiseShape, NoiseTerm
from steadfit.robust.weights import WeightType as WeightType


@dataclass(frozen=True)
class Scores:
    """A block's ``columns`` z, (n_columns, n_rows), and for each row:

    ``psi``, in the units of the ``residuals``; its derivative, the ``slope``; the robustness weight
    ``taper = psi / r``, which is 0 for a rejected row; the ``prior`` weight v, which does not
    depend on the residual; and its ``noise`` over the common scale, before any precision weight.
    R^2 needs the ``fitted`` values.
    """

    columns: Floats
    residuals: Floats
    psi: Floats
    slope: Floats
    taper: Floats
    prior: Floats | float = 1.0
    noise: Floats | float = 1.0
    fitted: Floats | None = None


Scorer = Callable[[Block], Scores]


@dataclass(frozen=True)
class Estimate:
    """``coef`` on the columns of the `Scores`, of which those not ``kept`` are redundant.

    ``coef @ to_raw`` is the user's intercept, up to a constant, and coefficients. ``to_polynomial``
    does the same for a `Polynomial`'s own, and ``shape`` is the noise as a function of its
    monomials. ``scale`` is that of the residuals, at the ``typical_precision``, and one of them is
    ``unit`` of the response. ``mean_weight`` is over the rows that have any. ``shape_origins`` are
    as in `Uncertainty`.
    """

    coef: Floats
    to_raw: Floats
    is_estimated: Mask
    kept: Mask
    scale: float
    unit: float = 1.0
    to_polynomial: Floats | None = None
    is_least_squares: bool = False
    mean_weight: float = 1.0
    shape: NoiseShape = field(default_factory=NoiseShape)
    typical_precision: float = 1.0
    shape_origins: tuple[float, ...] = ()

    @classmethod
    def in_basis(
        cls,
        basis: Basis,
        coef: Floats,
        scale: float,
        is_least_squares: bool = False,
        mean_weight: float = 1.0,
        shape: NoiseShape = NoiseShape(),  # noqa: B008
    ) -> "Estimate":
        """``coef`` and ``shape`` are on the standardised columns."""
        standardizer = basis.standardizer
        to_polynomial = standardizer.to_polynomial()
        terms, origins = [], []
        for term in shape.terms:
            index = replace(standardizer, y_center=0.0, y_unit=1.0).polynomial(term.direction)
            terms.append(NoiseTerm(index.coef, term.knots - index.intercept, term.logs))
            origins.append(-index.intercept)
        return cls(
            coef,
            to_polynomial @ standardizer.monomials.expansion(),
            np.append(np.zeros(1 - standardizer.fit_intercept, dtype=bool), basis.kept),
            basis.kept,
            scale,
            standardizer.y_unit,
            to_polynomial,
            is_least_squares,
            mean_weight,
            replace(shape, terms=tuple(terms)),
            standardizer.typical_precision,
            tuple(origins),
        )


@dataclass(frozen=True)
class ErrorModel:
    """How the rows depend on each other, and what their weights mean.

    ``cluster`` names the columns of `Block.clusters`, and ``hac`` is a number of lags. With no
    ``weight_type``, weights are frequencies if they ``are_counts``, and otherwise as in a survey.
    Effects that the estimator has ``absorbed`` cost that many degrees of freedom, but clustered
    errors do not count the ``nested`` ones.
    """

    cluster: tuple[str, ...] = ()
    hac: int | Literal["auto"] | None = None
    weight_type: WeightType | None = None
    are_counts: bool = True
    absorbed: int = 0
    nested: int = 0

    def __post_init__(self) -> None:
        if len(self.cluster) > 2 or len(set(self.cluster)) < len(self.cluster):
            raise InputError(f"cluster must name one column or two, got {list(self.cluster)}.")
        if self.cluster and self.hac is not None:
            raise InputError(
                "Give cluster or hac, not both. Clusters already allow any correlation over time "
                "within each of them."
            )
        is_count = validation.is_whole(self.hac) and validation.as_number(self.hac) >= 0
        if not (self.hac is None or validation.is_auto(self.hac) or is_count):
            raise InputError(f"hac must be a whole number of lags or 'auto', got {self.hac!r}.")
        if self.weight_type is not None:
            validation.check_choice("weight_type", self.weight_type, get_args(WeightType))

    @property
    def reading(self) -> WeightType:
        return self.weight_type or ("frequency" if self.are_counts else "survey")


@dataclass(frozen=True)
class Weighed:
    """Scores with their weights read. Each row stands for ``count`` observations.

    ``prior`` includes a survey weight. A precision's root multiplies the columns, residuals and
    psi, which leaves rows of equal noise.
    """

    columns: Floats
    residuals: Floats
    psi: Floats
    slope: Floats
    taper: Floats
    prior: Floats
    noise: Floats | float
    count: Floats

    @classmethod
    def of(
        cls, scores: Scores, weight: Floats, reading: WeightType, estimate: Estimate
    ) -> "Weighed":
        columns, residuals, psi = scores.columns, scores.residuals, scores.psi
        count = weight if reading == "frequency" else np.sign(weight)
        prior = scores.prior + np.full(len(weight), TINY)
        if reading == "survey":
            prior *= weight / estimate.mean_weight
        elif reading == "precision":
            root = np.sqrt(weight) / np.sqrt(estimate.typical_precision)
            columns, residuals, psi = (part * root for part in (columns, residuals, psi))
        return cls(columns, residuals, psi, scores.slope, scores.taper, prior, scores.noise, count)

    def whitened(self, whitener: Floats) -> "Weighed":
        columns = whitener @ self.columns
        # A rejected row's fourth power may overflow.
        columns[:, (self.taper == 0) & (self.slope == 0) & (self.psi == 0)] = 0
        return replace(self, columns=columns)

    @property
    def weight(self) -> Floats:
        """Least squares with these weights gives the estimate."""
        return self.count * self.prior * self.taper

    @property
    def score(self) -> Floats:
        """The columns times this are the terms of the estimating equations."""
        return self.count * self.prior * self.psi
