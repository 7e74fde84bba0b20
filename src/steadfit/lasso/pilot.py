"""A robust fit on a few columns, whose job is to say which rows can be trusted."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import ArrayBlocks, Block
from steadfit.core.order_statistics import quantile
from steadfit.core.polynomial import monomial_powers
from steadfit.core.progress import Progress
from steadfit.core.solving.linear_algebra import regress
from steadfit.core.solving.reweighting import Iterate, dense_step, reweight
from steadfit.glm.scales import center_and_scale
from steadfit.lasso.scores import Scores
from steadfit.lasso.selection import forward_selection
from steadfit.robust.fit import fit_robust
from steadfit.robust.sample import Model

ROUNDING = 1e-9
"""A residual below this, in the response's robust units, is rounding error."""

# Trust falls from 1 to 0 between these residuals, in noise deviations.
_FADE = 2.25, 3.75
# The deviation of normal noise under those weights.
_FADED_DEVIATION = 0.98
# The share of the rows in a concentration step. The noise's deviation is at least twice theirs.
_TIGHT_SHARE, _TIGHT_TO_WHOLE = 0.6, 1.8
_CONCENTRATION_STEPS, _MOST_STEPS = 4, 30
_MOST_BEND_ROUNDS = 6
# A bend must pass the criterion as if there were only this share of the rows.
_BEND_EVIDENCE = 0.7
_SMALLEST_CATEGORY = 3
_MOST_CATEGORIES = 20


@dataclass(frozen=True)
class Pilot:
    """Row i's noise has the deviation ``scale * noise[i]``, and ``trust`` runs from 0 to 1."""

    columns: Indices
    residuals: Floats
    scale: float
    noise: Floats
    trust: Floats
    is_local: bool = False


def default_pilot(scores: Scores, columns: Indices, seed: int) -> Pilot:
    """The default estimator on ``columns``. The scale is that of the rows that it keeps."""
    y, weight = scores.y, scores.weight
    X = scores.columns(columns) if len(columns) else np.zeros((len(y), 1))
    source = ArrayBlocks(X, y, weight, width=X.shape[1] + 1, progress=Progress())
    model = Model(monomial_powers(X.shape[1], 1), scores.fit_intercept, 1e-14)
    fit = fit_robust(source, model, contamination=None, seed=seed, progress=Progress())
    rows, _ = fit.rows(Block(X, y, weight))
    scale = float(fit.scale * fit.survey.basis.standardizer.y_unit)
    residuals, noise = y - fit.polynomial.predict(X), fit.noise_factor(rows)
    trust = fade(residuals / (noise * max(scale, ROUNDING)))
    if fit.kind == "cautious":
        trust = np.minimum(trust, 2 * fit.weigh(rows))
    if scale > 0:
        scale = _scale(scores, residuals / noise, trust, len(columns) + scores.fit_intercept)
    return Pilot(columns, residuals, scale, noise, trust)


def local_pilot(scores: Scores, columns: Indices, start: Floats, *, concentrate: bool) -> Pilot:
    """The fit near the rows of ``start`` at which trust, least squares and their scale agree.

    To ``concentrate`` is first to take steps of least trimmed squares (Rousseeuw and Van Driessen
    2006). Trust then grows from the tightest rows, and stops at the first gap in the residuals.
    """
    y, weight = scores.y, scores.weight
    ones = np.full((1, len(y)), float(scores.fit_intercept))
    design = np.vstack([ones, scores.columns(columns).T])
    step, fit = dense_step(design, y), Iterate(np.zeros(len(design)), y)

    def scaled_step(fit: Iterate, weights: Floats) -> Iterate:
        fit = step(fit, weights)
        return fit._replace(scale=_scale(scores, fit.residuals, weights / weight, len(design)))

    def trust(fit: Iterate) -> Floats:
        return fade(fit.residuals / max(fit.scale, ROUNDING))

    if concentrate:
        coef = regress(
            np.vstack([ones, scores.clipped.T[columns]]), scores.clipped_y, weight * start
        )
        fit = reweight(
            Iterate(coef, y - coef @ design),
            lambda fit: weight * nearest(np.abs(fit.residuals), weight, _TIGHT_SHARE),
            scaled_step,
            max_steps=_CONCENTRATION_STEPS,
        )
        fit = fit._replace(scale=fit.scale * _TIGHT_TO_WHOLE)
    else:
        fit = scaled_step(fit, weight * start)
    fit = reweight(
        fit,
        lambda fit: weight * trust(fit),
        scaled_step,
        max_steps=_MOST_STEPS,
        is_settled=lambda old, new: abs(new.scale - old.scale) <= 1e-3 * new.scale + ROUNDING,
    )
    return Pilot(
        columns,
        fit.residuals,
        fit.scale * (fit.scale > ROUNDING),
        np.ones(len(y)),
        trust(fit),
        True,
    )


def _scale(scores: Scores, residuals: Floats, trust: Floats, df: int) -> float:
    weight, df_share = trust * scores.weight, min(df / float(scores.evidence @ trust), 0.95)
    variance = weight @ np.square(residuals) / weight.sum() / (1 - df_share)
    return float(np.sqrt(variance)) / _FADED_DEVIATION


def nearest(distances: Floats, weight: Floats, share: float) -> Floats:
    """1 for the ``share`` of the weight with the least ``distances``, and 0 for the rest."""
    return (distances <= quantile(distances, weight, share) + ROUNDING).astype(np.float64)


def fade(residuals: Floats) -> Floats:
    return np.interp(np.abs(residuals), _FADE, (1.0, 0.0))


def with_categories(scores: Scores, pilot: Pilot, seed: int) -> Pilot:
    """Add the dummies that explain why their rows were rejected.

    To the search, a small category with a large effect is cheaper as outliers than as a column.
    Here it gets its column if nearly all of its rows miss on one side, beyond what chance explains.
    """
    dummies, centers = np.flatnonzero(~scores.scales.has_tails), scores.scales.center
    sides = np.sign(pilot.residuals) * (1 - pilot.trust) * scores.evidence
    share = max(np.abs(sides).sum() / scores.evidence.sum(), 1e-9)
    surprises = np.zeros(len(dummies))
    for place, column in enumerate(dummies):
        cells = scores.sample.X[scores.sample.rows, column]
        is_rare = cells != centers[column]
        size, missed = scores.evidence @ is_rare, abs(sides @ is_rare)
        if size > _SMALLEST_CATEGORY - 0.5 and missed > 0.75 * size:
            others = max(share - missed / scores.evidence.sum(), 1 / scores.evidence.sum())
            surprises[place] = -missed * np.log(others) - np.log(20 * len(dummies))
    best = np.argsort(-surprises, kind="stable")[:_MOST_CATEGORIES]
    if not len(added := np.setdiff1d(dummies[best[surprises[best] > 0]], pilot.columns)):
        return pilot
    is_member = np.any(scores.sample.X[np.ix_(scores.sample.rows, added)] != centers[added], axis=1)
    start = np.maximum(pilot.trust, is_member)
    columns = np.union1d(pilot.columns, added)
    larger = (
        local_pilot(scores, columns, start, concentrate=False)
        if pilot.is_local
        else default_pilot(scores, columns, seed)
    )
    return larger if scores.weight @ (larger.trust - pilot.trust) > 0 else pilot


def with_bends(scores: Scores, pilot: Pilot) -> Pilot:
    """Trust again the rows that miss the plane only because the true surface bends.

    Without them, the fit would follow the middle of a long-tailed column and extrapolate wildly.
    The bend is learnt from trusted rows alone, so the rejected ones cannot vouch for themselves.
    """
    if not len(pilot.columns) or pilot.scale == 0:
        return pilot
    X, trust = scores.columns(pilot.columns), pilot.trust
    plane, curves = np.column_stack([np.ones(len(X)), X]), _curved_terms(scores, pilot, X)
    for _ in range(_MOST_BEND_ROUNDS):
        weight = scores.weight * trust
        root, both = np.sqrt(weight)[:, None], np.column_stack([scores.y, curves])
        both -= plane @ np.linalg.lstsq(plane * root, both * root)[0]
        n_rows = _BEND_EVIDENCE * float(scores.evidence @ trust)
        chosen = forward_selection(both[:, 1:], both[:, 0], weight, n_rows, fit_intercept=False)
        if not len(chosen):
            break
        design = np.vstack([plane.T, curves.T[chosen]])
        residuals = scores.y - regress(design, scores.y, weight) @ design
        previous, trust = trust, np.maximum(trust, fade(residuals / (pilot.noise * pilot.scale)))
        if scores.evidence @ (trust - previous) < 0.1:
            break
    return replace(pilot, trust=trust)


def _curved_terms(scores: Scores, pilot: Pilot, X: Floats) -> Floats:
    """Flattening and V-shaped terms in each column and the fitted value, and products with it.

    None grows faster than a line.
    """
    fitted = scores.y - pilot.residuals
    center, unit = center_and_scale(fitted, scores.weight)
    index = ((fitted - center) / unit)[:, None]
    lines = np.column_stack([X[:, scores.scales.has_tails[pilot.columns]], index])
    shapes = np.arcsinh(2 * lines), np.abs(lines), lines * np.tanh(lines / 3)
    return np.column_stack([*shapes, X * np.tanh(index / 3)])
