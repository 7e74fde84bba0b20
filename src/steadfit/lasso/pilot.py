"""A robust fit on a few columns, whose job is to say which rows can be trusted."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import ArrayBlocks, Block
from steadfit.core.linear_algebra import regress
from steadfit.core.order_statistics import quantile
from steadfit.core.polynomial import monomial_powers
from steadfit.core.progress import Progress
from steadfit.lasso.scores import Scores
from steadfit.lasso.selection import forward_selection
from steadfit.robust.fit import fit_robust
from steadfit.robust.sample import Model
from steadfit.shrinkage.scales import center_and_scale

ROUNDING = 1e-9
"""A residual below this, in the response's robust units, is rounding error."""

# Trust falls from 1 to 0 between these residuals, in noise deviations.
_FADE = 2.25, 3.75
# The deviation of normal noise under those weights.
_FADED_DEVIATION = 0.98
_MOST_BEND_ROUNDS = 6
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


def fit_pilot(scores: Scores, columns: Indices, seed: int) -> Pilot:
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
        df_share = min((len(columns) + 1) / float(scores.evidence @ trust), 0.95)
        variance = np.average(np.square(residuals), weights=trust * weight) / (1 - df_share)
        scale = float(np.sqrt(variance)) / _FADED_DEVIATION
    return Pilot(columns, residuals, scale, noise, trust)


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
    dummies = np.flatnonzero(~scores.scales.has_tails)
    sides = np.sign(pilot.residuals) * (1 - pilot.trust) * scores.evidence
    share = max(np.abs(sides).sum() / scores.evidence.sum(), 1e-9)
    surprises = np.zeros(len(dummies))
    for place, column in enumerate(dummies):
        cells = scores.sample.X[scores.sample.rows, column]
        is_rare = cells != scores.scales.center[column]
        size, missed = scores.evidence @ is_rare, abs(sides @ is_rare)
        if size > _SMALLEST_CATEGORY - 0.5 and missed > 0.75 * size:
            others = max(share - missed / scores.evidence.sum(), 1 / scores.evidence.sum())
            surprises[place] = -missed * np.log(others) - np.log(20 * len(dummies))
    best = np.argsort(-surprises, kind="stable")[:_MOST_CATEGORIES]
    columns = np.union1d(pilot.columns, dummies[best[surprises[best] > 0]])
    if len(columns) == len(pilot.columns):
        return pilot
    larger = fit_pilot(scores, columns, seed)
    return larger if scores.weight @ (larger.trust - pilot.trust) > 0 else pilot


def with_bends(scores: Scores, pilot: Pilot) -> Pilot:
    """Trust again the rows that miss the plane only because the true surface bends.

    Without them, the fit would follow the middle of a long-tailed column and extrapolate wildly.
    The bend is learnt from trusted rows alone, so the rejected ones cannot vouch for themselves.
    """
    if not len(pilot.columns) or pilot.scale == 0:
        return pilot
    X, trust = scores.columns(pilot.columns), pilot.trust
    terms = np.column_stack([X, _curved_terms(scores, pilot, X)])
    for _ in range(_MOST_BEND_ROUNDS):
        weight, n_rows = scores.weight * trust, float(scores.evidence @ trust)
        chosen = forward_selection(terms, scores.y, weight, n_rows, fit_intercept=True)
        if chosen.max(initial=0) < X.shape[1]:
            break
        design = np.vstack([np.ones(len(X)), terms.T[np.union1d(chosen, range(X.shape[1]))]])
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
