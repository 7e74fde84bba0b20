"""A start that bad features cannot spoil, from two runs of the default estimator's search.

The first runs on differences between the rows of a unit, which need no knowledge of which rows are
bad. But they double the bad share and the noise's variance. So its fit only says which rows to
trust, and the second runs on deviations from the means of those. The scheme is our own.
"""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.order_statistics import quantile
from steadfit.core.progress import Progress
from steadfit.core.solving import bisquare
from steadfit.core.solving.reweighting import Iterate
from steadfit.effects.panel import Panel
from steadfit.effects.search import contrasts
from steadfit.effects.search.polish import with_robust_effects
from steadfit.robust.sample import Model, take_survey
from steadfit.robust.search.long_tails import search_in_both_units
from steadfit.robust.search.steps import Caution


@dataclass(frozen=True)
class Start:
    """A ``fit`` with rough effects, and the equations that the search chose, as in `Regression`."""

    fit: Iterate
    floor: float
    cutoff: float
    leverage_weight: Floats


@dataclass(frozen=True)
class Search:
    """The ``efficient`` start, and a ``cautious`` one, which ``is_forced`` if it had no cause.

    ``tied_share`` is the share of the differences in which the response does not change.
    """

    efficient: Start
    cautious: Start | None
    is_forced: bool
    tied_share: float


def search_for_start(
    panel: Panel, bulk: Floats, caution: Caution, seed: int, progress: Progress
) -> Search:
    """``bulk`` weights keep wild cells out of the first estimate of the other effects."""
    pairs = contrasts.neighbours(panel.factors[0], np.random.default_rng(seed))
    steps, is_tied = contrasts.is_steplike(panel, pairs), np.equal(*panel.y[pairs])
    central = contrasts.centrality(panel, bulk, steps)
    rows = contrasts.differences(panel, pairs, central, steps)
    middle = replace(rows, weight=rows.weight * central[pairs].min(axis=0))
    rough = with_robust_effects(panel, _search(panel, middle, "never", seed, progress)[0][0].fit)
    tied_share = float(rows.weight @ is_tied / rows.weight.sum())
    misfit = np.abs(np.subtract(*rough.residuals[pairs])) / np.hypot(*panel.deviation[pairs])
    floor = _tie_floor(misfit, is_tied, rows.weight)

    far = rough.residuals / (bisquare.EFFICIENT_CUTOFF * max(rough.scale, floor) * panel.deviation)
    trust = central * bisquare.weights(far) + contrasts.LEAST_TRUST * bulk / (1 + np.square(far))
    rows = contrasts.deviations(panel, trust, steps)
    # The residuals of a coarse response follow the features whether or not rows are corrupt.
    # Otherwise the cautious start goes the whole way, and `robust_solution` decides.
    if caution == "auto":
        caution = "never" if floor else "always"
    (*cautious, efficient), is_forced = _search(panel, rows, caution, seed, progress, floor)
    return Search(efficient, cautious[0] if cautious else None, is_forced, tied_share)


def _search(
    panel: Panel,
    rows: contrasts.Contrasts,
    caution: Caution,
    seed: int,
    progress: Progress,
    least: float = 0.0,
) -> tuple[list[Start], bool]:
    """A start for each of a `Choice`'s solutions, with a scale of ``least`` or more."""
    X = rows.X if rows.X.shape[1] else np.ones((len(rows.y), 1))  # The search needs some column.
    model = Model(np.eye(X.shape[1], dtype=np.intp), False, 1e-15)
    source = ArrayBlocks(X, rows.y, rows.weight, width=X.shape[1] + 1, progress=progress)
    survey = take_survey(source, model, seed)
    survey, choice = search_in_both_units(survey, model, caution, seed, progress)
    standardizer, starts = survey.basis.standardizer, []
    for solution in choice.solutions:
        slopes = standardizer.polynomial(solution.coef).in_raw_units()[1][: panel.rank]
        fit = panel.at(slopes, [one[:, -1] - one[:, :-1] @ slopes for one in rows.effects], 0.0)
        floor = max(choice.floor * standardizer.y_unit, least, panel.rounding(fit))
        fit = fit._replace(scale=max(solution.scale * standardizer.y_unit, floor))
        weight, equations = np.ones(len(panel.y)), solution.equations
        if equations.screens is not None:
            weight *= equations.leverage_weight(standardizer.columns(X))
        starts.append(Start(fit, floor, equations.cutoff, weight))
    return starts, choice.is_forced


def _tie_floor(misfit: Floats, is_tied: Mask, weight: Floats) -> float:
    """For a response that often stays as it was, such as a count or a yes or no.

    A flat fit through the ties looks tight, so the floor is a quantile of the other pairs' misfit.
    As in `robust.ties`, it grows with their share from a quarter, up to the median.
    """
    share = weight @ is_tied / weight.sum()
    if share <= 0.25 or is_tied.all():
        return 0.0
    return quantile(misfit[~is_tied], weight[~is_tied], min(2 * share - 0.5, 0.5))
