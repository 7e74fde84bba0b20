"""Which new rows a fit can estimate, when some of its columns were redundant."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.basis import Basis
from steadfit.core.blocks import block_rows
from steadfit.core.polynomial import Monomials

# New rows may have been rounded more coarsely than the fitted ones.
SLACK = 1e-6


@dataclass(frozen=True)
class Relations:
    """``combinations @ [1, monomials]`` is 0 on every fitted row, to within ``tolerances``.

    A row's mean is estimable just if the row is in the span of the fitted rows, which is to say
    that it keeps all of these relations. For any other row, the prediction depends on which of
    the redundant columns was left out.
    """

    monomials: Monomials
    combinations: Floats
    tolerances: Floats

    @classmethod
    def of(cls, basis: Basis) -> "Relations | None":
        if not len(basis.relations):
            return None
        standardizer = basis.standardizer
        slopes = basis.relations[:, standardizer.fit_intercept :] / standardizer.term_unit
        level = basis.relations[:, 0] * standardizer.fit_intercept
        combinations = np.column_stack([level - slopes @ standardizer.term_center, slopes])
        rounding = np.abs(basis.relations) @ (10 * basis.rounding + 1e-10)
        peak = np.abs(combinations).max(axis=1, keepdims=True)
        combinations[np.abs(combinations) < 1e-13 * peak] = 0
        return cls(standardizer.monomials, combinations, rounding * np.maximum(peak[:, 0], 1))

    def broken(self, X: Floats) -> tuple[Mask, Mask]:
        """The rows of ``X`` that break a relation, and the features that those relations tie."""
        step = block_rows(self.combinations.shape[1])
        rows, is_broken = np.zeros(len(X), dtype=bool), np.zeros(len(self.tolerances), dtype=bool)
        for start in range(0, len(X), step):
            breaks = self._breaks(X[start : start + step])
            rows[start : start + step] = breaks.any(axis=0)
            is_broken |= breaks.any(axis=1)
        size = np.abs(self.combinations[is_broken, 1:])
        terms = (size > SLACK * size.max(axis=1, keepdims=True)).any(axis=0)
        return rows, terms if self.monomials.is_linear else self.monomials.powers[terms].any(axis=0)

    def _breaks(self, X: Floats) -> Mask:
        with np.errstate(over="ignore", invalid="ignore"):
            u = np.vstack([np.ones(len(X)), self.monomials.evaluate(X)])
            allowed = np.outer(self.tolerances, np.abs(u).max(axis=0))
            allowed += SLACK * np.abs(self.combinations) @ np.abs(u)
            return np.abs(self.combinations @ u) > allowed
