"""A start that bad features cannot spoil, from differences between the rows of a unit.

One bad cell moves its unit's mean, and so every demeaned row of the unit. It is in only two of the
differences between neighbouring rows, and those are free of the unit's effect. So the default
estimator's search runs on them, once the other effects are out of the way.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.core import bisquare
from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.order_statistics import quantile
from steadfit.core.progress import Progress
from steadfit.core.reweighting import Iterate, absolute_weights, reweight
from steadfit.effects.levels import Factor, summed
from steadfit.effects.panel import Panel
from steadfit.effects.projection import ROUGH
from steadfit.robust.sample import Model, take_survey
from steadfit.robust.search.long_tails import search_in_both_units
from steadfit.robust.search.steps import Caution

HUBER_CUTOFF, HUBER_STEPS = 1.345, 3


@dataclass(frozen=True)
class Start:
    """A ``fit``, and the equations that the search chose: as in `Regression`.

    ``tied_share`` is the share of the differences in which the response does not change.
    """

    fit: Iterate
    floor: float
    cutoff: float
    leverage_weight: Floats
    is_cautious: bool
    is_forced: bool
    tied_share: float


def robust_start(
    panel: Panel, bulk: Floats, caution: Caution, seed: int, progress: Progress
) -> Start:
    """``bulk`` weights keep wild cells out of the first estimate of the other effects."""
    pairs = neighbours(panel.factors[0], np.random.default_rng(seed))
    if len(panel.factors) > 1:
        rough = _search(panel, pairs, bulk, "never", seed, progress).fit
        # No row gets 0, lest a level be left out and its effect stay in the differences.
        far = rough.residuals / (bisquare.EFFICIENT_CUTOFF * rough.scale * panel.deviation)
        bulk = bisquare.weights(far) + 1e-6 * bulk / (1 + np.square(far))
    return _search(panel, pairs, bulk, caution, seed, progress)


def neighbours(factor: Factor, rng: np.random.Generator) -> Indices:
    """Shape (2, n_pairs): each unit's rows in a random ring, so that each is in two pairs.

    A unit of two rows gives one pair.
    """
    rows, sizes = factor.grouped(rng.permutation(len(factor.codes))), factor.sizes
    following, lasts = np.roll(rows, -1), sizes.cumsum() - 1
    following[lasts[sizes > 0]] = rows[(lasts - sizes + 1)[sizes > 0]]
    return np.delete([rows, following], lasts[sizes == 2], axis=1)


def _search(
    panel: Panel, pairs: Indices, trust: Floats, caution: Caution, seed: int, progress: Progress
) -> Start:
    differences, effects = _differences(panel, pairs, trust)
    X, y = differences[:, :-1], differences[:, -1]
    weight = panel.importance[pairs].min(axis=0)
    model = Model(np.eye(X.shape[1], dtype=np.intp), False, 1e-15)
    source = ArrayBlocks(X, y, weight, width=X.shape[1] + 1, progress=progress)
    survey = take_survey(source, model, seed)
    survey, choice = search_in_both_units(survey, model, caution, seed, progress)
    solution, standardizer = choice.solutions[0], survey.basis.standardizer
    coef = standardizer.polynomial(solution.coef).in_raw_units()[1]
    slopes = coef[: panel.rank]

    # A bad row spoils both of its pairs, and a good row seldom has two bad neighbours.
    leverage_weight = np.ones(len(panel.y))
    if choice.caution:
        leverage_weight[:] = 0
        for rows in pairs:
            of_pairs = solution.equations.leverage_weight(standardizer.columns(X))
            np.maximum.at(leverage_weight, rows, of_pairs)
    is_tied = np.equal(*panel.y[pairs])
    misfit = np.abs(y - X @ coef)
    floor = max(choice.floor * standardizer.y_unit, _tie_floor(misfit, is_tied, weight))
    scale = max(solution.scale * standardizer.y_unit, floor)
    fit = panel.at(slopes, [one[:, -1] - one[:, :-1] @ slopes for one in effects], scale)
    return Start(
        _with_robust_effects(panel, fit),
        floor,
        solution.equations.cutoff,
        leverage_weight,
        bool(choice.caution),
        choice.is_forced,
        float(weight @ is_tied / weight.sum()),
    )


def _differences(panel: Panel, pairs: Indices, trust: Floats) -> tuple[Floats, list[Floats]]:
    """Of the features, of some controls and of the response; and the effects of ``[X, y]``.

    The controls are the other effects' parts of ``[X, y]``. Subtracting those would do as well for
    least squares, but would blur the zeros by which the search knows a dummy.
    """
    table = np.column_stack([panel.X, panel.y])
    effects = panel.dummies.fit(table, panel.weight * trust, ROUGH)
    if len(effects) > 1:
        table = np.column_stack([panel.X, summed(panel.factors[1:], effects[1:]), panel.y])
    differences = table.take(pairs[0], axis=0) - table.take(pairs[1], axis=0)
    if not panel.rank:  # The search needs some column.
        differences = np.column_stack([np.ones(pairs.shape[1]), differences])
    return differences / np.hypot(*panel.deviation[pairs])[:, None], effects


def _tie_floor(misfit: Floats, is_tied: Mask, weight: Floats) -> float:
    """For a response that often stays as it was, such as a count or a yes or no.

    A flat fit through the ties looks tight, so the floor is a quantile of the other pairs' misfit.
    As in `robust.ties`, it grows with their share from a quarter, up to the median.
    """
    share = weight @ is_tied / weight.sum()
    if share <= 0.25 or is_tied.all():
        return 0.0
    return quantile(misfit[~is_tied], weight[~is_tied], min(2 * share - 0.5, 0.5))


def _with_robust_effects(panel: Panel, fit: Iterate) -> Iterate:
    """Tukey's median polish. It can stall where levels are linked, so Huber's steps go between."""
    if len(panel.factors) > 1:

        def weigh(fit: Iterate) -> Floats:
            residuals = fit.residuals / panel.deviation
            return absolute_weights(residuals, HUBER_CUTOFF * fit.scale) / panel.deviation**2

        step = panel.step_in_effects
        fit = reweight(_centred_on_medians(panel, fit), weigh, step, max_steps=HUBER_STEPS)
    return _centred_on_medians(panel, fit)


def _centred_on_medians(panel: Panel, fit: Iterate) -> Iterate:
    slopes, effects = panel.parts(fit)
    effects[0] += panel.factors[0].medians(fit.residuals)
    return panel.at(slopes, effects, fit.scale)
