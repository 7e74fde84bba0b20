"""The default estimator with absorbed fixed effects, as one function on a block of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, get_args

import numpy as np

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.errors import SteadfitWarning
from steadfit.core.progress import Progress
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.core.solving.reweighting import Iterate
from steadfit.core.solving.trimming import are_counts, replaceable_weight
from steadfit.effects import caveats
from steadfit.effects.coefficients import Coefficients, in_user_units
from steadfit.effects.finish.solution import (
    Solution,
    held_to_budget,
    plain_solution,
    robust_solution,
)
from steadfit.effects.level_errors import check_category, infer_levels
from steadfit.effects.preparation import Prepared, prepare
from steadfit.effects.search.start import Search, search_for_start
from steadfit.effects.slope_errors import infer_slopes
from steadfit.inference.intervals import column_lengths
from steadfit.inference.sandwich import Inference
from steadfit.inference.scores import ErrorModel
from steadfit.robust.search.steps import Caution


@dataclass(frozen=True)
class AbsorbedFit:
    """A finished fit in the user's units, with least squares beside it.

    ``kind`` is as in `RobustFit`. A ``std_residual`` allows for the share of its row's noise that
    the effects took up. ``absorbed`` names the features that the effects leave nothing of, and
    ``n_components`` counts the groups of levels that no row connects. The caller raises the
    ``warnings``, which include those of the ``inference``.
    """

    coefficients: Coefficients
    least_squares: Coefficients
    least_squares_rmse: float
    kind: str
    scale: float
    residuals: Floats
    std_residual: Floats
    weight: Floats
    is_outlier: Mask
    is_singleton: Mask
    absorbed: list[str]
    n_components: int
    inference: Inference | None
    remarks: list[str]
    warnings: list[Warning]

    @property
    def n_singletons(self) -> int:
        return int(self.is_singleton.sum())


def fit_absorbed(
    block: Block,
    feature_names: Sequence[str],
    effect_names: Sequence[str],
    *,
    contamination: float | str = "auto",
    caution: str = "auto",
    random_state: Any = 0,
    errors: ErrorModel = ErrorModel(),  # noqa: B008
    groups: Sequence[Sequence[int]] = (),
    precision: Floats | float = 1e-14,
    progress: Progress = Progress(),  # noqa: B008
    each_level: bool = False,
) -> AbsorbedFit:
    """Fit ``y = offset + X b + sum_k effect_k[levels_k] + noise``. ``X`` has no intercept.

    Each of the ``groups`` of features gets a joint test. ``precision`` is their rounding error.
    With ``each_level``, the inference is that of `infer_levels`.
    """
    if each_level:
        check_category(block, errors)
    share = validation.check_contamination(contamination)
    how = validation.check_choice("caution", caution, get_args(Caution))
    seed = validation.check_seed(random_state)
    with notices.holding() as held:
        with progress.stage("Absorbing the effects"):
            prepared = prepare(block, errors.reading, precision, seed)
            panel = prepared.panel
            plain = panel.least_squares(panel.weight)
        if share is not None:
            counts = block.weight[prepared.rows] if errors.reading == "frequency" else None
            total = len(panel.y) if counts is None else counts.sum()
            is_counted = counts is None or are_counts(counts)
            share = replaceable_weight(share, total, is_counted=is_counted) / total
        search, solution = _solution(prepared, plain, share, how, seed, progress)
        solution = _without_rounding(prepared, solution)
        inference = infer_slopes(prepared, block, solution, groups, errors, progress)

    coefficients = in_user_units(prepared, block, solution.fit)
    if each_level:
        inference = infer_levels(prepared, block, solution, coefficients, inference)
    unit = prepared.standardizer.y_unit
    # The panel's scale is that at the mean precision.
    mean_weight = block.weight[prepared.rows].mean() if errors.reading == "precision" else 1.0
    scale = float(solution.fit.scale * unit * np.sqrt(mean_weight))
    residuals, std_residual, weight = _by_row(prepared, block, coefficients, solution)
    is_outlier = np.abs(std_residual) > OUTLIER_CUTOFF
    names = feature_names, effect_names
    warnings = [
        *caveats.design_caveats(prepared, *names),
        *caveats.fit_caveats(prepared, search, solution, is_outlier[prepared.rows], names),
        *{str(warning): warning for warning in held}.values(),
        *map(SteadfitWarning, inference.warnings if inference else []),
    ]
    root_share = np.sqrt(block.weight[prepared.rows] / block.weight.sum())
    return AbsorbedFit(
        coefficients,
        in_user_units(prepared, block, plain),
        float(column_lengths((root_share * plain.residuals)[:, None])[0] * unit),
        solution.kind,
        scale,
        residuals,
        std_residual,
        weight,
        is_outlier,
        prepared.is_singleton,
        list(compress(feature_names, prepared.is_absorbed)),
        max((int(of_first.max()) + 1 for of_first, _ in prepared.groups), default=1),
        inference,
        list(caveats.remarks(prepared, solution, effect_names)),
        warnings,
    )


def _solution(
    prepared: Prepared,
    plain: Iterate,
    share: float | None,
    caution: Caution,
    seed: int,
    progress: Progress,
) -> tuple[Search | None, Solution]:
    """``share`` of the weight may be set aside, or any if it is None."""
    panel = prepared.panel
    if share == 0 or panel.residual_df < 1:
        return None, plain_solution(panel, plain, "least squares", panel.rounding(plain))
    search = search_for_start(panel, prepared.bulk, caution, seed, progress)
    with progress.stage("Fitting the slopes and the effects"):
        solution = robust_solution(panel, search, caution)
        return search, solution if share is None else held_to_budget(panel, solution, share)


def _without_rounding(prepared: Prepared, solution: Solution) -> Solution:
    """A scale that arithmetic explains is 0, and so is such a misfit."""
    rounding = 2 * prepared.panel.rounding(solution.fit)
    if solution.fit.scale > rounding:
        return solution
    is_exact = np.abs(solution.misfit) <= 10 * rounding * (1 + np.abs(prepared.panel.y))
    return replace(
        solution, fit=solution.fit._replace(scale=0.0), misfit=solution.misfit * ~is_exact
    )


def _by_row(
    prepared: Prepared, block: Block, coefficients: Coefficients, solution: Solution
) -> tuple[Floats, Floats, Floats]:
    """Residuals, standardised residuals and weights. A row with no weight is judged as new."""
    assert block.levels is not None
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        residuals = block.y - coefficients.predict(block.X, block.levels)
        residuals -= 0 if block.offset is None else block.offset
        residuals[prepared.is_singleton] = 0
        misfit = residuals / prepared.standardizer.y_unit
        misfit[np.abs(misfit) <= 20 * prepared.panel.rounding(solution.fit)] = 0
        misfit[prepared.rows] = solution.misfit
        std_residual = np.where(misfit == 0, 0.0, misfit / solution.fit.scale)
    weight = prepared.is_singleton.astype(np.float64)
    weight[prepared.rows] = solution.prior * solution.taper
    return residuals, std_residual, weight
