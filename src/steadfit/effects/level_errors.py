"""Standard errors for every level of one absorbed effect, as if it had been given as dummies.

Once the features are centred within the levels, the slopes are orthogonal to the levels' means,
and those are independent. So a mean's variance needs only sums over its own rows, and no dummy
matrix. A level's effect is its mean less the slopes times its features' mean.
"""

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.blocks import Block
from steadfit.core.errors import InputError
from steadfit.core.polynomial import MAX_TERMS
from steadfit.diagnostics.noise import NoiseShape
from steadfit.effects.coefficients import Coefficients
from steadfit.effects.finish.solution import Solution
from steadfit.effects.preparation import Prepared
from steadfit.inference.covariance import LEAST_SLOPE
from steadfit.inference.hypotheses import joint_test
from steadfit.inference.intervals import (
    NoiseLaw,
    Uncertainty,
    column_lengths,
    noise_reach,
    residual_histogram,
)
from steadfit.inference.sandwich import Inference
from steadfit.inference.scores import ErrorModel


def check_category(block: Block, errors: ErrorModel) -> None:
    levels = block.levels
    if levels is None or levels.shape[1] != 1 or errors.cluster or errors.hac is not None:
        raise InputError("Errors for each level need one effect, and no cluster or hac.")
    if block.weight.min() != 1 or block.weight.max() != 1:
        raise InputError("Errors for each level need rows without weights.")
    if not 0 < levels.max() <= MAX_TERMS or len(np.unique(levels)) != levels.max() + 1:
        raise InputError(f"Errors for each level need 2 to {MAX_TERMS:,} levels, none empty.")


def infer_levels(
    prepared: Prepared,
    block: Block,
    solution: Solution,
    coefficients: Coefficients,
    slopes: Inference | None,
) -> Inference | None:
    """For `Coefficients.as_dummies`, from the inference on the ``slopes``, if there are any.

    The last of the tests is the category's.
    """
    panel, unit, n_features = prepared.panel, prepared.standardizer.y_unit, block.X.shape[1]
    if panel.residual_df < 1 or (slopes is None and panel.rank):
        return None
    variance, own_df, leverage = _variances_of_means(solution)
    own = np.sqrt(variance) * unit
    shared = np.zeros((0, n_features)) if slopes is None else slopes.uncertainty.root[:, 1:]
    of_slopes = -shared @ _feature_means(prepared, block, solution).T
    of_levels = np.vstack([of_slopes, np.diag(own)])
    of_features = np.vstack([shared, np.zeros((len(own), n_features))])
    root = np.hstack([of_levels[:, :1], of_features, of_levels[:, 1:] - of_levels[:, :1]])

    coef, spare = coefficients.as_dummies(), float(panel.residual_df)
    slope_df = spare if slopes is None else slopes.uncertainty.df
    row_df = np.append(np.full(len(shared), slope_df), own_df.clip(1, spare))
    std_error = column_lengths(root)
    # Satterthwaite's rule, for a sum of independent estimates of variance.
    shares = np.square(root / (std_error + TINY))
    df = np.minimum(1 / (np.square(shares).T @ (1 / row_df) + TINY), spare)
    if slopes is not None:
        df[1 : 1 + n_features] = slopes.df[1:]
    later = slice(1 + n_features, None)
    test = joint_test(coef[later] / unit, root[:, later] / unit, _joint_df(own_df, spare))

    scale = max(solution.fit.scale, TINY)
    is_telling, reach = leverage < 0.99, noise_reach(scale)
    histogram = residual_histogram(solution.misfit, solution.prior * is_telling, reach)
    noise = NoiseLaw.of(histogram, reach * unit, scale * unit, spare)
    uncertainty = Uncertainty(root, root / np.sqrt(row_df)[:, None], spare, noise, NoiseShape())
    is_known = ~np.isnan(coef)
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = np.where(np.outer(is_known, is_known), root.T @ root, np.nan)
    return Inference(
        np.where(is_known, std_error, np.nan),
        np.where(is_known, df, np.nan),
        [*(slopes.tests if slopes else []), test],
        slopes.r_squared if slopes else _r_squared(solution),
        uncertainty,
        covariance,
        slopes.kind if slopes else "heteroscedasticity-consistent (HC2)",
        slopes.autocorrelation if slopes else np.nan,
        slopes.warnings if slopes else [],
        spare,
    )


def _variances_of_means(solution: Solution) -> tuple[Floats, Floats, Floats]:
    """Each level's variance and its degrees of freedom, and each row's leverage in its level.

    As in `inference.covariance`, the other levels stand in for what leverage hides. A singleton, or
    a level with no row left, gets the variance of one row, and the second its rows' misfit too.
    """
    panel, residuals = solution.equations.panel, solution.fit.residuals
    levels, prior, weights = panel.factors[0], solution.prior, solution.weights
    mass, noise = levels.sums(weights), solution.equations.noise
    leverage, psi = weights / (mass + TINY)[levels.codes], solution.taper * residuals
    used = prior * (weights > 0)
    slope = max(used @ solution.slope / (used.sum() + TINY), LEAST_SLOPE)
    pooled = used @ np.square(psi / noise) / (used @ (1 - leverage) + TINY) / slope**2
    own = np.square(prior * psi) * (1 + leverage) + np.square(weights * leverage * noise) * pooled
    slopes = np.maximum(levels.sums(prior * solution.slope), LEAST_SLOPE * mass)
    is_lost = mass < 1e-100
    misfit = levels.sums(np.square(residuals * is_lost[levels.codes])) / np.maximum(levels.sizes, 1)
    variance = np.where(
        is_lost, pooled + misfit, levels.sums(own) / np.maximum(slopes, 1e-100) ** 2
    )
    df = 1 / (levels.sums(np.square(leverage * (1 - leverage**2))) + 1 / panel.residual_df)
    return variance * (solution.fit.scale > 0), df, leverage


def _feature_means(prepared: Prepared, block: Block, solution: Solution) -> Floats:
    """Shape (n_levels, n_features), in the user's units. A level with no weight gets 0."""
    levels, weights = prepared.factors[0], prepared.is_singleton.astype(np.float64)
    weights[prepared.rows] = solution.weights
    share = weights / (levels.sums(weights) + TINY)[levels.codes]
    return np.asarray(levels.dummies(share).T @ block.X)


def _joint_df(own_df: Floats, spare: float) -> float:
    """The Wishart law's, by the rule of `inference.covariance`."""
    rank = len(own_df) - 1
    return float(np.clip(rank * (rank + 1) / (2 * np.sum(1 / own_df)), rank, spare + rank - 1))


def _r_squared(solution: Solution) -> float:
    y, weights = solution.equations.panel.y, solution.taper
    total = weights @ np.square(y - weights @ y / weights.sum())
    return float(1 - weights @ np.square(solution.fit.residuals) / total) if total else np.nan
