"""What the features say of their own cells, before the response is asked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import Block
from steadfit.diagnostics.cells.joint import FAR_IN_COLUMN, Joint
from steadfit.diagnostics.cells.margins import Margins
from steadfit.diagnostics.cells.spikes import REMOTE, Spike, cells_of

FEWEST_ROWS_PER_COLUMN = 3
DERIVED_INFLATION = 50


@dataclass(frozen=True)
class FeatureModel:
    """A cell in the ``codes`` is a suspect. One in an ``honest`` spike or ``unchecked`` is not.

    The other columns all but determine a ``derived`` one, as in a spline basis. A normal model
    does not describe such a relation, so those cells are suspects only far outside their range.
    """

    margins: Margins
    joint: Joint
    derived: Mask
    unchecked: Mask
    codes: Sequence[Spike]
    honest: Sequence[Spike]

    @classmethod
    def learn(
        cls, sample: Block, codes: Sequence[Spike], honest: Sequence[Spike], unchecked: Mask
    ) -> "FeatureModel":
        X = sample.X
        coded, exempt = cells_of(codes, X), cells_of(honest, X) | unchecked
        margins = Margins.learn(sample, coded, exempt)
        outside = margins.outside(X)
        derived = _derived(margins, sample.take(np.count_nonzero(outside, axis=1) == 0))
        exempt |= derived & ~margins.outside(X, REMOTE)
        joint = Joint.learn(margins.scores(X), sample.weight, coded, exempt, margins.varied)
        return cls(margins, joint, derived, unchecked, codes, honest)

    def suspects(self, X: Floats) -> tuple[Mask, Mask, Floats, Floats]:
        """The coded cells, all suspects, the scores with those imputed, and each one's surprise."""
        scores, coded = self.margins.scores(X), cells_of(self.codes, X)
        outside = self.margins.outside(X, REMOTE)
        exempt = cells_of(self.honest, X) | self.unchecked | (self.derived & ~outside)
        # Beside a wrong derived cell the others may look ordinary, but they are no evidence.
        is_far = self.derived & outside & (np.abs(scores) > FAR_IN_COLUMN) & ~exempt
        unusable = self.derived & is_far.any(axis=1, keepdims=True)
        missing, filled = self.joint.suspects(scores, coded | unusable, exempt)
        missing &= coded | ~exempt
        return coded, missing, filled, self.joint.surprise(scores, filled)


def _derived(margins: Margins, ordinary: Block) -> Mask:
    """Columns with a large variance inflation factor, ``C_jj inv(C)_jj``.

    It is not robust, on purpose: a slip in a source column keeps the relations among the columns
    computed from it, while a slip in one of several correlated measurements breaks them.
    """
    if len(ordinary.y) < FEWEST_ROWS_PER_COLUMN * len(margins.unit):
        return np.zeros(len(margins.unit), dtype=bool)
    covariance, inverse = margins.scatter(ordinary)
    return covariance.diagonal() * inverse.diagonal() > DERIVED_INFLATION
