"""Checks that shrinkage, or a penalty in unlike units, has not spoilt a good model."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.errors import SteadfitWarning, listed
from steadfit.core.solving.linear_algebra import inverse_root
from steadfit.glm.matrices import in_blocks
from steadfit.glm.solver import Status
from steadfit.shrinkage.fitting import Fit, Fitter, Options
from steadfit.shrinkage.responses import Response
from steadfit.shrinkage.tuning.settings import Setting

# A move is reported if it is so many standard errors, and this share of the coefficient.
_SEVERAL, _MATERIAL = 3.0, 0.05
# Tails are light if nothing is this many times as far out as the largest of as many normal values.
_LIGHT_TAIL = 1.5
_MOST_COLUMNS = 200
_UNLIKE_UNITS = 10.0


def has_light_tails(response: Response, options: Options) -> bool:
    """Whether nothing is far out in the features, or in the residuals of maximum likelihood."""
    return _raw_fit(response, options, 0.0) is not None


def _raw_fit(response: Response, options: Options, alpha: float) -> tuple[Fitter, Fit] | None:
    """The fit without shrinkage, if it exists and the data shows no heavy tail."""
    sample = response.sample
    if not _is_light(sample.row_norms("elementwise").max(), sample.count * sample.n_features):
        return None
    # A cluster of wild responses can draw the fit so near that no residual stands out.
    if not _is_light(np.abs(response.scores()).max(), sample.count):
        return None
    fitter = Fitter(response, options, "l4", np.inf)
    (fit,) = fitter.path(np.inf, [alpha])
    if fit.status is not Status.CONVERGED:
        return None
    largest = response.largest_residual(sample.linear_predictor(fit.coef, fit.intercept))
    return (fitter, fit) if _is_light(largest, sample.count) else None


def needless_moves(
    response: Response, options: Options, setting: Setting, fit: Fit, names: list[str]
) -> Warning | None:
    """A warning, if the fit is far from the same fit of the raw data, whose tails are light."""
    most = min(_MOST_COLUMNS, response.sample.count / 2 - 1)
    if np.count_nonzero(fit.coef) > most or not (
        peer := _raw_fit(response, options, setting.alpha)
    ):
        return None
    fitter, raw = peer
    if not 0 < len(columns := np.flatnonzero((raw.coef != 0) | (fit.coef != 0))) <= most:
        return None
    eta = response.sample.linear_predictor(raw.coef, raw.intercept)
    errors = _standard_errors(fitter, eta, columns)
    moves = np.abs(fit.coef - raw.coef)[columns]
    is_moved = (moves > _SEVERAL * errors) & (moves > _MATERIAL * np.abs(raw.coef[columns]))
    is_moved &= moves * fitter.design.unit[columns] > 1e-6 * np.ptp(eta)  # Not rounding error.
    if not is_moved.any():
        return None
    changes = [
        f"{names[column]} from {raw.coef[column]:.3g} to {fit.coef[column]:.3g}"
        for column in columns[is_moved]
    ]
    off = "norm=None" + " and response_threshold=None" * (setting.response_threshold < np.inf)
    return SteadfitWarning(
        f"The data shows no heavy tail, yet shrinkage moved coefficients by over {_SEVERAL:g} "
        f"standard errors: {listed(changes, 4)}. Turn it off with {off}."
    )


def _is_light(largest: float, count: float) -> bool:
    return bool(largest < _LIGHT_TAIL * np.sqrt(2 * np.log(max(count, 2))))


def _standard_errors(fitter: Fitter, eta: Floats, columns: Indices) -> Floats:
    """Model-based, with Pearson's dispersion, as if there were no penalty. In the user's units."""
    response, design = fitter.response, fitter.design
    sample = response.sample
    curvatures, dispersion = response.information(eta)
    curvatures *= sample.weight
    hessian = design.gram(columns, curvatures)
    if design.fit_intercept:
        sums = design.correlate(columns, curvatures)
        hessian -= np.outer(sums, sums) / curvatures.sum()
    variances = np.square(inverse_root(hessian)).sum(axis=0) / (sample.count - len(columns) - 1)
    return dispersion * np.sqrt(variances) / design.unit[columns]


def held_back_by_units(fitter: Fitter, fit: Fit, names: list[str]) -> Iterator[Warning]:
    """A warning, if the residuals still follow a column that is small only in its units.

    A penalty that suits the columns leaves none with a score far above the largest by chance.
    """
    response, design = fitter.response, fitter.design
    sample, columns = response.sample, design.varying
    scales = sample.scales.scale[columns]
    if not len(columns) or not (is_small := _UNLIKE_UNITS * scales < scales.max()).any():
        return
    eta = sample.linear_predictor(fit.coef, fit.intercept)
    residuals = in_blocks(lambda rows: response.residuals(eta[rows], rows)[0], len(eta))
    residuals -= design.fit_intercept * (sample.weight @ residuals)
    residuals /= np.abs(residuals).max() or 1.0
    pulls = np.abs(design.correlate(columns, residuals * sample.weight))
    errors = np.sqrt(
        design.moments(columns, np.square(residuals) * sample.weight)[1] / sample.count
    )
    is_held = is_small & (pulls > (1 + np.sqrt(2 * np.log(len(columns)))) * errors)
    if is_held.any():
        yield SteadfitWarning(
            f"The penalty holds back {listed([names[column] for column in columns[is_held]])} "
            "because of the units: it weighs most on the columns whose values vary least. Set "
            "standardize=True."
        )
