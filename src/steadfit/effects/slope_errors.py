"""Standard errors of the slopes, from the scores of the features within the effects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.blocks import ArrayBlocks, Block
from steadfit.core.progress import Progress
from steadfit.effects.coefficients import to_raw_slopes
from steadfit.effects.finish.solution import Solution
from steadfit.effects.levels import degrees_of_freedom
from steadfit.effects.panel import Panel
from steadfit.effects.preparation import Prepared
from steadfit.inference.covariance import LEAST_SLOPE
from steadfit.inference.sandwich import Inference, infer_from_scores
from steadfit.inference.scores import ErrorModel, Estimate, Scores


def infer_slopes(
    prepared: Prepared,
    block: Block,
    solution: Solution,
    groups: Sequence[Sequence[int]],
    errors: ErrorModel,
    progress: Progress,
) -> Inference | None:
    """Singletons are left out, as in fixest: they would count as rows and clusters for nothing."""
    panel, fit = prepared.panel, solution.fit
    if not panel.rank:
        return None
    within = panel.dummies.project(panel.X, solution.weights)[0]
    slope = solution.slope * _kept_by_effects(panel, solution, within)
    # A precision's root multiplies the residuals, which here have the scale at a mean precision.
    given = panel.weight if errors.reading == "precision" else block.weight[prepared.rows]
    # Lags count the rows of the table. So a row that is left out keeps its place, with no weight.
    order, weight = np.zeros(len(block.y), dtype=np.intp), np.zeros(len(block.y))
    order[prepared.rows], weight[prepared.rows] = np.arange(len(given)), given

    def scorer(some: Block) -> Scores:
        at = order[some.first_row : some.first_row + len(some.y)]
        residuals, taper = fit.residuals[at], solution.taper[at]
        return Scores(
            within[at].T,
            residuals,
            taper * residuals,
            slope[at],
            taper,
            solution.prior[at],
            solution.equations.noise[at],
            some.y - residuals,
        )

    source = ArrayBlocks(
        np.empty((len(order), 0)),
        panel.y[order],
        weight,
        width=panel.rank + 1,
        progress=progress,
        clusters=block.clusters,
    )
    estimate = Estimate(
        panel.parts(fit)[0],
        np.column_stack([np.zeros(panel.rank), to_raw_slopes(prepared)]),
        np.append(False, prepared.kept),
        np.ones(panel.rank, dtype=bool),
        fit.scale,
        prepared.standardizer.y_unit,
        is_least_squares=solution.kind == "least squares",
        mean_weight=float(given.mean()),
    )
    keys = block.clusters[prepared.rows] if errors.cluster and block.clusters is not None else None
    absorbed, nested = _costs(panel, solution.taper > 0, keys)
    errors = replace(errors, absorbed=absorbed, nested=nested)
    return infer_from_scores(source, scorer, estimate, groups, errors)


def _kept_by_effects(panel: Panel, solution: Solution, within: Floats) -> float:
    """The share of ``sum psi' z^2`` that is left if units are centred under psi' and not psi / r.

    That is the derivative of the scores once the effects have followed the slopes. It is 1 for
    least squares, and about 0.95 with three rows for each unit.
    """
    units, slope = panel.factors[0], panel.weight * solution.prior * solution.slope
    mass = np.maximum(units.sums(slope), LEAST_SLOPE * units.sums(solution.weights)) + TINY
    lost = (1 / mass) @ np.square(units.dummies(slope).T @ within)
    whole = np.einsum("i,ij,ij->j", slope, within, within)
    return float(1 - np.median(lost / np.maximum(whole, 2 * lost + TINY)))


def _costs(panel: Panel, is_used: Mask, clusters: Indices | None) -> tuple[int, int]:
    """The effects' degrees of freedom, and how many of them are nested in the ``clusters``."""
    emptied = [
        np.count_nonzero((one.sums(is_used) == 0) & (one.sizes > 0)) for one in panel.factors
    ]
    absorbed = max(int(panel.effect_df.sum() - sum(emptied)), 1)
    if clusters is None:
        return absorbed, 0
    crossed = tuple(one for one in panel.factors if not any(map(one.is_nested_in, clusters.T)))
    if len(crossed) == len(panel.factors):
        return absorbed, 0
    return absorbed, max(absorbed - max(int(degrees_of_freedom(crossed).sum()), 1), 0)
