"""Responses that tie, and fits that are exact.

If half of the rows lie exactly on one plane, a robust scale is 0 and every other row is an outlier.
That is right for noise-free data. It is wrong for a response that is rounded, or zero-inflated,
or for one row repeated many times. These functions tell the cases apart, and for the last three
give a floor under the scale. The exact fit property is in Maronna et al., *Robust Statistics*,
chapter 5; the floors are our own.
"""

import numpy as np
from scipy.special import chdtri

from steadfit.core.arrays import Floats, Mask
from steadfit.core.order_statistics import NORMAL_MAD, quantile, value_weights
from steadfit.core.solving.basis import Rows
from steadfit.core.solving.bisquare import EFFICIENT_CUTOFF
from steadfit.core.solving.linear_algebra import gram, inverse_root, unit_rows, whitening
from steadfit.robust.sample import Sample, Survey


def rounding_noise(survey: Survey, coef: Floats | None = None) -> float:
    """The largest residual that arithmetic explains, for ``coef`` on the standardised columns."""
    standardizer = survey.basis.standardizer
    noise = 1e-11 + 1e-15 * abs(standardizer.y_center / standardizer.y_unit)
    if coef is None:
        return noise
    return noise + float(np.abs(coef) @ standardizer.own_rounding)


def modal_share(sample: Sample) -> float:
    """The share of the weight on the most common response."""
    mass = value_weights(sample.y, sample.weight)[1] if sample.has_ties else sample.weight
    return float(mass.max() / sample.weight.sum())


def scale_floor(survey: Survey, coef: Floats) -> tuple[float, Mask | None]:
    """The least scale that ties and rounding allow, given a tight start ``coef``.

    If that start is a true exact fit, its rows come second.
    """
    noise, exact = rounding_noise(survey, coef), exact_rows(survey, coef)
    if exact is None:
        return max(noise, grid_floor(survey), _atom_floor(survey, coef)), None
    # Rounding can put each category on one value, but not a line through more values than that.
    is_line = len(np.unique(survey.sample.y[exact])) > survey.sample.rank
    floor = max(0.0 if is_line else grid_floor(survey), _tie_floor(survey, coef, exact))
    return (floor, None) if floor > noise else (noise, exact)


def grid_floor(survey: Survey) -> float:
    """Half the step between responses, if they fall on a grid that many rows share; else 0."""
    sample = survey.sample
    if not sample.has_ties:
        return 0.0
    values, level, n_rows = np.unique(sample.y, return_inverse=True, return_counts=True)
    mass = np.bincount(level, sample.weight).astype(np.float64)
    others = np.arange(len(values)) != mass.argmax()
    if 2 * mass[others & (n_rows > 1)].sum() <= mass[others].sum():
        return 0.0
    if 2 * mass.max() > mass.sum() and not _follows_the_features(survey):
        return 0.0
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    return quantile(np.minimum(gaps[:-1], gaps[1:]), mass) / 2


def is_exact(survey: Survey, coef: Floats, rows: Rows) -> Mask:
    """Whether each row's residual is rounding error."""
    return is_rounding(survey, coef, np.abs(rows.residuals(coef)), rows.y)


def is_rounding(survey: Survey, coef: Floats, misfit: Floats, y: Floats) -> Mask:
    """The same from the residuals' sizes. Rounding error grows with the response ``y``."""
    return misfit / (1 + np.abs(y)) <= rounding_noise(survey, coef)


def exact_rows(survey: Survey, coef: Floats) -> Mask | None:
    """The rows that ``coef`` fits exactly, if they hold most of the weight beyond the rank."""
    sample = survey.sample
    exact = is_exact(survey, coef, survey.rows)
    df_weight = 0.0 if exact.all() else sample.df_weight
    return exact if 2 * (sample.weight @ exact) > sample.weight.sum() + df_weight * 0.999 else None


def _atom_floor(survey: Survey, coef: Floats) -> float:
    """For a value that a quarter to a half of the responses share, such as a ceiling of 100%.

    A flat fit through it needs only a few more rows to look tight. So the floor is a quantile of
    the other rows' misfit, which grows with the share to the median that `_tie_floor` takes.
    """
    if not survey.sample.has_ties:
        return 0.0
    weight = survey.sample.capped_weight
    values, mass = value_weights(survey.sample.y, weight)
    others = survey.sample.y != values[mass.argmax()]
    share = 1 - weight @ others / weight.sum()
    if share <= 0.25 or np.count_nonzero(~others) <= 2 * survey.sample.rank or not others.any():
        return 0.0
    return quantile(_misfit(survey, coef)[others], weight[others], min(2 * share - 0.5, 0.5))


def _tie_floor(survey: Survey, coef: Floats, exact: Mask) -> float:
    """0 if the ``exact`` rows are a true exact fit; otherwise a scale from the other rows."""
    sample = survey.sample
    if exact.all():
        return 0.0
    misfit, weight = _misfit(survey, coef)[~exact], sample.weight[~exact]
    typical = quantile(misfit, weight)
    if _leaves_the_rest_open(survey, exact):
        return typical / NORMAL_MAD
    is_flat = np.ptp(sample.y[exact]) == 0
    # Outliers stand off from the plane. The positive part of a zero-inflated response reaches it.
    adjoins = quantile(misfit, weight, 0.1) < typical / 2
    return typical if is_flat and adjoins and _follows_the_features(survey) else 0.0


def leaves_no_noise(survey: Survey, coef: Floats, scale: float) -> bool:
    """Whether most rows are fitted exactly and the others are out of the fit's reach."""
    exact = exact_rows(survey, coef)
    if exact is None:
        return False
    return scale <= 2 * rounding_noise(survey, coef) or bool(
        (exact | (_misfit(survey, coef) > EFFICIENT_CUTOFF * scale)).all()
    )


def _misfit(survey: Survey, coef: Floats) -> Floats:
    return np.abs(survey.rows.residuals(coef))


def _follows_the_features(survey: Survey) -> bool:
    """A score test, at the 1% level, for a trend in the side of the median, among the bulk rows."""
    sample = survey.sample
    weight = sample.weight * (survey.bulk >= min(1, quantile(survey.bulk, sample.weight)))
    transform, mean = whitening(design := np.asarray(sample.design), weight)
    y = np.sign(sample.y - quantile(sample.y, sample.weight))
    y = y - weight @ y / weight.sum()
    trend = transform @ ((design - mean[:, None]) @ (weight * y))
    return bool(len(trend) and trend @ trend > chdtri(len(trend), 0.01) * (weight @ (y * y)))


def _leaves_the_rest_open(survey: Survey, exact: Mask) -> bool:
    """Whether the ``exact`` rows fail to determine the fit at most of the other rows.

    That is so if they are one repeated row, or one category. A lone row that fixes a direction by
    itself has leverage 1 and does not count: it is on the plane because the plane was put there.
    """
    sample = survey.sample
    design = unit_rows(np.asarray(sample.design).T).T
    copies = np.where(sample.weight > 1.5 * sample.weight.min(), 2.0, 1.0) * exact
    leverage = np.square(inverse_root(gram(design, copies)) @ design).sum(axis=0)
    root = inverse_root(gram(design, copies * (leverage < 1 - 1e-6)), cutoff=1e-11)
    spanned = np.linalg.qr(root.T)[0].T
    is_open = np.square(design - spanned.T @ (spanned @ design)).sum(axis=0) > 1e-9
    return bool(2 * (sample.weight @ (is_open & ~exact)) > sample.weight @ ~exact)
