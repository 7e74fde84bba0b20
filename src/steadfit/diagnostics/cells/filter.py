"""Finds wrong cells among the features, and mends them so that the rest of the row can be used."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.order_statistics import quantile, spread
from steadfit.diagnostics.cells.evidence import Fitted, Witness, cost, prior
from steadfit.diagnostics.cells.features import FEWEST_ROWS_PER_COLUMN, FeatureModel
from steadfit.diagnostics.cells.spikes import (
    Spike,
    are_indicators,
    cells_of,
    companions,
    distinct_rows,
    find_spikes,
    is_remote,
)

__all__ = ["CellFilter", "Fitted"]

FEWEST_ROWS = 20
# The first fit keeps the suspects that are less surprising than this. If it left them all out, it
# would side against honest far cells just because it had not seen them.
PLAINLY_WRONG = 10.0


@dataclass(frozen=True)
class CellFilter:
    """Judges each row by itself. With no ``witness``, it marks nothing.

    A cell that holds a code is wrong. Other cells that are far out, in their column or given
    their row, are wrong if the response is much likelier with them imputed. Imputation uses the
    row's other features, and never its response.
    """

    witness: Witness | None = None

    @classmethod
    def learn(
        cls, sample: Block, fit: Callable[[Block], Fitted], unchecked: Mask | bool = False
    ) -> "CellFilter":
        """``fit`` is a robust regression that accepts zero weights. It is called at most twice.

        No cell is marked in the ``unchecked`` columns, such as those of a spline's basis.
        """
        sample = distinct_rows(sample)
        X, y, weight = sample.X, sample.y, sample.weight
        if not 0 < FEWEST_ROWS_PER_COLUMN * X.shape[1] <= len(y) or len(y) < FEWEST_ROWS:
            return cls()
        least_scale = 2e-6 * spread(y / 2 - quantile(y, weight) / 2, weight)

        def witness_of(features: FeatureModel, mended: Floats, factor: Floats) -> Witness:
            rows = Block(mended, y, weight * factor)
            fitted, (_, inverse) = fit(rows), features.margins.scatter(rows)
            scale = max(fitted.scale, least_scale)
            return Witness(features, fitted, scale, features.margins, inverse / factor.sum())

        unchecked = are_indicators(sample) | unchecked
        spikes = find_spikes(sample, unchecked)
        features = FeatureModel.learn(sample, spikes, [], unchecked)
        if vouched := [spike for spike in spikes if not _may_be_code(spike, features, sample)]:
            suspects = [spike for spike in spikes if spike not in vouched]
            features = FeatureModel.learn(sample, suspects, vouched, unchecked)
        coded, missing, filled, surprise = features.suspects(X)
        plain = coded | (surprise > PLAINLY_WRONG)
        plain &= ~features.derived | features.margins.outside(X)
        factor = np.where((plain & features.derived).any(axis=1), 0.0, 1.0)
        first = witness_of(features, np.where(plain, features.margins.values(filled), X), factor)

        codes = [one for one in features.codes if first.is_code(one, sample, missing, filled)]
        if len(codes) < len(features.codes):
            honest = [spike for spike in spikes if spike not in codes]
            features = FeatureModel.learn(sample, codes, honest, unchecked)
        derived = features.derived.copy()
        for code in codes:  # It may have spoiled cells that look ordinary, as in max(x - knot, 0).
            marked = cells_of(codes, X[X[:, code.column] == code.value]).all(axis=0)
            derived[code.column] |= (companions(code, X) & ~marked).any()
        features = replace(features, derived=derived)
        first = replace(first, features=features)
        _, mended, factor = cls(first).inspect(X, y)
        second = witness_of(features, mended, factor)

        def loss(witness: Witness) -> float:
            residuals = replace(witness, scale=second.scale).residuals(mended, y)
            return float((weight * factor) @ cost(residuals, 1.0))

        # The second search may lose an honest far group that the first had found.
        return cls(min(second, replace(second, fitted=first.fitted, scale=first.scale), key=loss))

    def inspect(self, X: Floats, y: Floats) -> tuple[Mask, Floats, Floats]:
        """The wrong cells, ``X`` with suggested values in them, and a factor for each row's weight.

        The factor is ``1 / (1 + v)``, where imputing adds ``v`` times the residuals' variance. It
        is 0 if a wrong cell is in a derived column, whose relations an imputation would break.
        """
        wrong, mended, factor = np.zeros(X.shape, dtype=bool), X.astype(float), np.ones(len(X))
        if (witness := self.witness) is None:
            return wrong, mended, factor
        coded, missing, filled, surprise = witness.features.suspects(X)
        if not (rows := missing.any(axis=1)).any():
            return wrong, mended, factor
        X, y = mended[rows], y[rows]
        coded, missing, filled, surprise = coded[rows], missing[rows], filled[rows], surprise[rows]

        # A row's suspects stand or fall together, as x and its square must.
        imputed = np.where(missing, witness.features.margins.values(filled), X)
        kept = np.where(coded, imputed, X)
        all_noise, code_noise = witness.noise(filled, missing), witness.noise(filled, coded)
        odds = prior((surprise * ~coded).max(axis=1))
        odds += cost(witness.residuals(kept, y), 1 + code_noise + witness.leverage(kept, imputed))
        odds -= cost(witness.residuals(imputed, y), 1 + all_noise)
        wrong[rows] = np.where(odds[:, None] > 0, missing, coded)
        mended[rows] = np.where(wrong[rows], imputed, X)
        factor[rows] = 1 / (1 + np.where(odds > 0, all_noise, code_noise))
        return wrong, mended, factor * ~(wrong & witness.features.derived).any(axis=1)


def _may_be_code(spike: Spike, features: FeatureModel, sample: Block) -> bool:
    """A code that other columns follow would cost its rows all weight, so it must be plain."""
    if spike.is_level:
        return False
    column, others = sample.X[:, spike.column], companions(spike, sample.X)
    others[spike.column] = False
    is_followed = features.derived[spike.column] or others.any()
    return not is_followed or is_remote(spike.value, column, sample.weight)
