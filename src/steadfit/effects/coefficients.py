"""Slopes and effects in the user's units, with the singletons put back and a normalisation."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import Block
from steadfit.core.solving.reweighting import Iterate
from steadfit.effects.levels import summed
from steadfit.effects.preparation import Prepared


@dataclass(frozen=True)
class Coefficients:
    """``slopes`` and each effect's value at each level. What was not estimated is NaN.

    The first effect carries the constant. Each later one is 0 at its first level, within each
    group of levels that rows connect to the first effect's.
    """

    slopes: Floats
    effects: list[Floats]

    def as_dummies(self) -> Floats:
        """With one effect: an intercept, the slopes, and each later level less the first."""
        (effect,) = self.effects
        return np.concatenate([effect[:1], self.slopes, effect[1:] - effect[0]])

    def predict(self, X: Floats, levels: Indices) -> Floats:
        parts = (effect[codes] for effect, codes in zip(self.effects, levels.T, strict=True))
        return sum(parts, X @ np.where(np.isnan(self.slopes), 0, self.slopes))


def to_raw_slopes(prepared: Prepared) -> Floats:
    """Shape (rank, n_features): the panel's slopes times this are the user's."""
    standardizer = prepared.standardizer
    return np.diag(standardizer.y_unit / standardizer.monomials.unit)[prepared.kept]


def in_user_units(prepared: Prepared, block: Block, fit: Iterate) -> Coefficients:
    standardizer, factors = prepared.standardizer, prepared.factors
    slopes, effects = prepared.panel.parts(fit)
    slopes = slopes @ to_raw_slopes(prepared)
    effects = [effect * standardizer.y_unit for effect in effects]
    # A later singleton's effect is known before an earlier one needs it.
    for place, rows in prepared.peeled[::-1]:
        some = block.take(rows)
        left = some.y - standardizer.y_center - (some.X - standardizer.monomials.center) @ slopes
        left -= summed(tuple(factor.take(rows) for factor in factors), effects)
        effects[place][factors[place].codes[rows]] += left - _offset(some)
    effects = [effects[place] for place in prepared.order.argsort()]
    effects[0] += standardizer.y_center - standardizer.monomials.center @ slopes
    return Coefficients(np.where(prepared.kept, slopes, np.nan), _normalized(prepared, effects))


def _offset(block: Block) -> Floats | float:
    return 0.0 if block.offset is None else block.offset


def _normalized(prepared: Prepared, effects: list[Floats]) -> list[Floats]:
    for factor, effect in zip(prepared.weighted_factors, effects, strict=True):
        effect[factor.sizes == 0] = np.nan
    for effect, (of_first, own) in zip(effects[1:], prepared.groups, strict=True):
        groups, firsts = np.unique(own, return_index=True)
        shift = effect[firsts[groups >= 0]]
        effect -= shift[own]
        effects[0] += shift[of_first]
    return effects
