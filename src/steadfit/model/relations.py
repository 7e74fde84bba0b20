"""Which new rows a fit can estimate, when some of its columns or effects were redundant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask, runs
from steadfit.core.blocks import block_rows
from steadfit.core.polynomial import Monomials
from steadfit.core.solving.basis import Basis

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
    def of(cls, basis: Basis, X: Floats) -> "Relations | None":
        """``X`` holds fitted rows, which show how closely each relation is kept."""
        if not len(basis.relations):
            return None
        standardizer = basis.standardizer
        slopes = basis.relations[:, standardizer.fit_intercept :] / standardizer.term_unit
        level = basis.relations[:, 0] * standardizer.fit_intercept
        combinations = np.column_stack([level - slopes @ standardizer.term_center, slopes])
        rounding = np.abs(basis.relations) @ (10 * basis.rounding + 1e-10)
        peak = np.abs(combinations).max(axis=1, keepdims=True)
        combinations[np.abs(combinations) < 1e-13 * peak] = 0
        relations = cls(standardizer.monomials, combinations, rounding * np.maximum(peak[:, 0], 1))
        gaps = [
            np.fmax.reduce(relations._gaps(X[rows]), axis=1) for rows in relations._blocks(len(X))
        ]
        return replace(
            relations, tolerances=np.fmax.reduce([relations.tolerances, *(4 * np.array(gaps))])
        )

    def broken(self, X: Floats) -> tuple[Mask, Mask]:
        """The rows of ``X`` that break a relation, and the features that those relations tie."""
        rows, is_broken = np.zeros(len(X), dtype=bool), np.zeros(len(self.tolerances), dtype=bool)
        for block in self._blocks(len(X)):
            breaks = self._gaps(X[block]) > self.tolerances[:, None]
            rows[block] = breaks.any(axis=0)
            is_broken |= breaks.any(axis=1)
        size = np.abs(self.combinations[is_broken, 1:])
        terms = (size > SLACK * size.max(axis=1, keepdims=True)).any(axis=0)
        return rows, terms if self.monomials.is_linear else self.monomials.powers[terms].any(axis=0)

    def _blocks(self, n_rows: int) -> list[slice]:
        return list(runs(n_rows, block_rows(self.combinations.shape[1])))

    def _gaps(self, X: Floats) -> Floats:
        """How far each relation is from 0 beyond the slack, over the row's largest term."""
        with np.errstate(over="ignore", invalid="ignore"):
            u = np.vstack([np.ones(len(X)), self.monomials.evaluate(X)])
            u /= np.abs(u).max(axis=0)
            return np.abs(self.combinations @ u) - SLACK * (np.abs(self.combinations) @ np.abs(u))


@dataclass(frozen=True)
class NullVector:
    """``slopes`` and absorbed ``effects`` whose sum is 0 on every fitted row, within ``tolerance``.

    Adding it to the fit changes no fitted value, so a row at which it is not 0 is not estimable.
    There can be as many `Relations` as levels, but one that is drawn at random from their span is
    almost surely broken by a row that breaks any.
    """

    slopes: Floats
    effects: tuple[Floats, ...]
    tolerance: float

    @classmethod
    def of(
        cls, slopes: Floats, effects: Sequence[Floats], X: Floats, places: Sequence[Indices]
    ) -> "NullVector":
        """The fitted rows have the features ``X``, and their levels in these ``places``."""
        vector = cls(slopes, tuple(effects), SLACK)
        return replace(vector, tolerance=SLACK + 4 * vector._gaps(X, places).max(initial=0))

    def broken(self, X: Floats, places: Sequence[Indices]) -> Mask:
        return self._gaps(X, places) > self.tolerance

    def _gaps(self, X: Floats, places: Sequence[Indices]) -> Floats:
        X, slopes = X[:, self.slopes != 0], self.slopes[self.slopes != 0]
        parts = (effect[own] for effect, own in zip(self.effects, places, strict=True))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.nan_to_num(
                np.abs(sum(parts, X @ slopes)) - SLACK * np.abs(X) @ np.abs(slopes)
            )
