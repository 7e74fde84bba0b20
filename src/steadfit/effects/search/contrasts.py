"""Rows that are free of the effects, so that the default estimator's search can run on them.

Plain demeaning will not do: one bad cell moves its unit's mean, and so every row of the unit.
Both kinds of contrast take the other effects from a projection under some ``trust`` in each row.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.order_statistics import NORMAL_MAD
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.effects.levels import Factor, summed
from steadfit.effects.panel import LEAST_SPREAD, Panel
from steadfit.effects.projection import ROUGH, Dummies
from steadfit.robust.search.cautious import leverage_weight

CENTRAL_DEVIATIONS = 2.0
# No row gets 0, lest a level be left out and its effect stay in the contrasts.
LEAST_TRUST = 1e-6


@dataclass(frozen=True)
class Contrasts:
    """A regression with equal noise, whose first columns of ``X`` have the panel's slopes.

    ``effects`` are those of the panel's ``[X, y]``.
    """

    X: Floats
    y: Floats
    weight: Floats
    effects: list[Floats]


def neighbours(factor: Factor, rng: np.random.Generator) -> Indices:
    """Shape (2, n_pairs): each unit's rows in a random ring, so that each is in two pairs.

    A unit of two rows gives one pair.
    """
    rows, sizes = factor.grouped(rng.permutation(len(factor.codes))), factor.sizes
    following, lasts = np.roll(rows, -1), sizes.cumsum() - 1
    following[lasts[sizes > 0]] = rows[(lasts - sizes + 1)[sizes > 0]]
    return np.delete([rows, following], lasts[sizes == 2], axis=1)


def is_steplike(panel: Panel, pairs: Indices) -> Mask:
    """Whether each feature stays the same in at least a third of the ``pairs``, as a dummy does."""
    return np.array([3 * np.equal(*column[pairs]).mean() >= 1 for column in panel.X.T], dtype=bool)


def differences(panel: Panel, pairs: Indices, trust: Floats, steps: Mask) -> Contrasts:
    """A bad row spoils two of them, whatever the ``trust``."""
    table, effects = _without_other_effects(panel, trust, steps)
    table = table.take(pairs[0], axis=0) - table.take(pairs[1], axis=0)
    table /= np.hypot(*panel.deviation[pairs])[:, None]
    return Contrasts(table[:, :-1], table[:, -1], panel.importance[pairs].min(axis=0), effects)


def deviations(panel: Panel, trust: Floats, steps: Mask) -> Contrasts:
    """From the mean of a unit's trusted rows. A bad row that is not trusted spoils only itself."""
    table, effects = _without_other_effects(panel, trust, steps)
    units, weights = panel.factors[0], panel.weight * trust
    left = Dummies((units,)).project(table, weights)[0]
    left[np.abs(left) <= 1e-13 * np.abs(table)] = 0
    spread = panel.residual_spread(weights)
    left /= (np.maximum(spread, LEAST_SPREAD) * panel.deviation)[:, None]
    weight = panel.importance * (spread > LEAST_SPREAD)
    # The two rows of a couple say the same thing, so the less trusted speaks for both.
    first, second = units.couples
    weight[np.where(weights[first] > weights[second], first, second)] = 0
    return Contrasts(left[:, :-1], left[:, -1], weight, effects)


def centrality(panel: Panel, bulk: Floats, steps: Mask) -> Floats:
    """A weight that is small for a row whose features lie far from what its levels suggest.

    Medians find those that are far in one feature, and a covariance without them finds the rest.
    """
    X, units = panel.X[:, ~steps], panel.factors[0]
    if not X.shape[1]:
        return bulk
    weight = bulk
    for column in panel.dummies.project(X, panel.weight * bulk, ROUGH)[0].T:
        size = np.abs(column - units.middles(column).mean(axis=0)[units.codes]) / panel.deviation
        # The middle row of an odd number says nothing about the spread.
        reach = CENTRAL_DEVIATIONS / NORMAL_MAD * np.median(size[size > 0]) if size.any() else 1.0
        weight = np.minimum(weight, (reach / np.maximum(size, reach)) ** 4)
    weight = np.maximum(weight, LEAST_TRUST * bulk)
    within = panel.dummies.project(X, panel.weight * weight, ROUGH)[0].T / panel.deviation
    share = panel.importance * weight
    if not len(whitener := inverse_root(gram(within, share / share.sum()))):
        return weight
    return np.minimum(weight, np.maximum(leverage_weight(whitener @ within, ()), LEAST_TRUST))


def _without_other_effects(panel: Panel, trust: Floats, steps: Mask) -> tuple[Floats, list[Floats]]:
    """The features, some controls and the response; and the effects of ``[X, y]``.

    Subtracting the other effects from a dummy would blur the zeros by which the search knows it.
    So for the ``steps``, those parts become controls instead.
    """
    table = np.column_stack([panel.X, panel.y])
    effects = panel.dummies.fit(table, panel.weight * trust, ROUGH)
    if len(effects) == 1:
        return table, effects
    others, is_left = summed(panel.factors[1:], effects[1:]), np.append(steps, False)
    table -= others * ~is_left
    return np.hstack([table[:, :-1], others[:, is_left], table[:, -1:]]), effects
