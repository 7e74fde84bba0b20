"""Confidence and prediction intervals, from the few numbers that a saved model keeps."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from steadfit.core.arrays import TINY, Floats
from steadfit.core.solving.basis import LARGEST
from steadfit.core.solving.bisquare import EFFICIENT_CUTOFF
from steadfit.diagnostics.noise import NoiseShape, NoiseTerm

RESIDUAL_BINS = 2048
# Quantiles are kept at normal scores this far apart.
SCORE_STEP = 0.1
# A fitted value that rests on the fewest rows still borrows this much from the pooled variance.
LEAST_DF = 3.0


@dataclass(frozen=True)
class NoiseLaw:
    """The noise's ``quantiles`` at rising ``probabilities``, in the units of the response.

    Past the table, the tails continue as those of Student's t with this ``scale`` and ``df``.
    """

    probabilities: Floats
    quantiles: Floats
    scale: float
    df: float

    @classmethod
    def of(cls, histogram: Floats, reach: float, scale: float, df: float) -> "NoiseLaw":
        """From the weight of residuals in equal bins between ``-reach`` and ``reach``.

        A new draw falls below the k-th smallest of n with probability k / (n + 1), whatever
        their law, so that is where the table puts it.
        """
        filled = np.flatnonzero(histogram)
        if not len(filled):
            return cls(np.array([0.5]), np.zeros(1), scale, df)
        mass, centers = histogram[filled], ((filled + 0.5) * 2 / len(histogram) - 1) * reach
        known = (mass.cumsum() - (mass - 1) / 2) / (mass.sum() + 1)
        widest = -ndtri(min(1 / (mass.sum() + 1), 0.5))
        probabilities = ndtr(np.linspace(-widest, widest, 2 * int(widest / SCORE_STEP) + 1))
        return cls(probabilities, np.interp(probabilities, known, centers), scale, df)

    def quantile(self, probability: float) -> float:
        nearest = np.clip(probability, self.probabilities[0], self.probabilities[-1])
        beyond = stdtrit(self.df, probability) - stdtrit(self.df, nearest)
        return float(np.interp(nearest, self.probabilities, self.quantiles) + self.scale * beyond)


@dataclass(frozen=True)
class Uncertainty:
    """``root'root`` is the covariance of a polynomial's intercept and coefficients.

    A fitted value has ``df`` degrees of freedom, or fewer if it rests on a few rows: at
    ``u = [1, monomials]``, it has at most ``|root u|^2 / |thin_root u|^2``. A row's noise is
    ``noise`` times the factor that ``shape`` gives its monomials.

    A fit with precision weights has a ``typical_precision``, at which all of that holds. A row of
    k^2 times that precision has 1 / k of the noise. The shape was learnt on rows multiplied by k,
    so each of its indices is stretched k times about its entry in ``shape_origins``.
    """

    root: Floats
    thin_root: Floats
    df: float
    noise: NoiseLaw
    shape: NoiseShape
    typical_precision: float | None = None
    shape_origins: tuple[float, ...] = ()

    def confidence(self, monomials: Floats, level: float) -> tuple[Floats, Floats]:
        """Offsets ``-+ t * std_error`` from the fit at ``monomials``, (n_terms, n_rows)."""
        std_error, thin = (
            column_lengths(root[:, :1] + root[:, 1:] @ monomials)
            for root in (self.root, self.thin_root)
        )
        t = np.full(len(std_error), stdtrit(self.df, (1 + level) / 2))
        is_thin = thin * np.sqrt(self.df) > std_error
        own = np.square(std_error[is_thin] / thin[is_thin])
        t[is_thin] = stdtrit(own.clip(min(LEAST_DF, self.df)), (1 + level) / 2)
        return -t * std_error, t * std_error

    def noise_factor(self, monomials: Floats, precision: Floats | None = None) -> Floats:
        """Each row's noise over the common scale. With no ``precision``, it has the typical one."""
        if precision is None or self.typical_precision is None:
            return self.shape.factor(monomials)
        root = np.sqrt(precision) / np.sqrt(self.typical_precision)
        terms = tuple(
            NoiseTerm(np.append(-origin, term.direction), term.knots - origin, term.logs)
            for term, origin in zip(self.shape.terms, self.shape_origins, strict=True)
        )
        factor = replace(self.shape, terms=terms).factor(np.vstack([root, root * monomials]))
        with np.errstate(divide="ignore"):
            return np.asarray(factor / root)

    def prediction(
        self, monomials: Floats, level: float, precision: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Each side's noise quantile and confidence offset, added in quadrature."""
        factor = np.minimum(self.noise_factor(monomials, precision), LARGEST)
        low, middle, high = (
            factor * self.noise.quantile((1 + side * level) / 2) for side in (-1, 0, 1)
        )
        half_width = self.confidence(monomials, level)[1]
        return (
            middle - np.hypot(middle - low, half_width),
            middle + np.hypot(high - middle, half_width),
        )


def calibrated_df(second: Floats, third: Floats) -> Floats:
    """Student's df for a variance estimate ``sum_k a_k chi^2_1``, whose shares a sum to 1.

    Satterthwaite's are ``1 / second``, where ``second`` and ``third`` are the sums of a^2 and a^3.
    If a few shares are large, they overrate the chance of an estimate near 0, and a 95% interval
    holds 97% or 98%. A constant plus a chi-squared matches the third cumulant too, but underrates
    that chance. Craig's (1991) integral gives the df for a tail of 5% under that law, and we take
    the geometric mean of the two. The rule is our own.
    """
    second, third = second[:, None, None], np.clip(third, second**2, second**1.5)[:, None, None]
    factors, angles = np.geomspace(1, 4, 16), (np.arange(12) + 0.5) * np.pi / 24
    df, step = factors[:, None] / second, third / second
    u = np.square(stdtrit(df, 0.025) / np.sin(angles))
    mixed = u * (1 - second / step) + second / step**2 * np.log1p(u * step)
    # Student's own tail is found by the same rule, so that the rule's error cancels.
    excess = (np.exp(-mixed / 2) - np.exp(-df * np.log1p(u / df) / 2)).sum(axis=2)
    return np.asarray(np.sqrt([np.interp(0, row, factors) for row in excess]) / second.ravel())


def residual_histogram(residuals: Floats, weight: Floats, reach: float) -> Floats:
    """The weight of the residuals within ``reach``, in equal bins. Histograms merge by sum."""
    inside = np.abs(residuals) < reach
    bins = ((residuals[inside] / reach + 1) * (RESIDUAL_BINS / 2)).astype(np.intp)
    bins = np.minimum(bins, RESIDUAL_BINS - 1)
    return np.bincount(bins, weight[inside], RESIDUAL_BINS).astype(np.float64)


def noise_reach(scale: float) -> float:
    """Residuals beyond this are taken for corruption, and not for the tail of the noise."""
    return 1.25 * EFFICIENT_CUTOFF * scale


def column_lengths(matrix: Floats) -> Floats:
    """Euclidean lengths, also where the squares would overflow or vanish."""
    peak = np.abs(matrix).max(axis=0, initial=TINY)
    return peak * np.linalg.norm(matrix / peak, axis=0)
