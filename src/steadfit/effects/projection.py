"""Weighted least squares on the dummies of any number of effects, without a dense matrix of them.

With ``D`` the first effect's dummies and ``F`` the others', ``D'WD`` is diagonal. Eliminating it
leaves the Schur complement ``F'WF - F'WD (D'WD)^-1 D'WF``, which conjugate gradients solve with
its diagonal as the preconditioner. The effect with the most levels should come first.
"""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, cg

from steadfit.core import notices
from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.effects.levels import Factors, summed

# Tolerances for the normal equations: over the length of a column, and over their starting error.
EXACT, ROUGH, STEP = (1e-13, 0.0), (1e-6, 0.0), (1e-9, 1e-2)
MAX_ITERATIONS = 10_000
# Just enough to keep rounding error from making the complement indefinite.
RIDGE = 1e-14

Tolerance = tuple[float, float]


@dataclass(frozen=True)
class _Crossing:
    """The filled cells of two effects' table, as a sparse matrix has them, and each row's cell."""

    cells: Indices
    pattern: csr_array

    @classmethod
    def of(cls, down: Indices, across: Indices, shape: tuple[int, int]) -> "_Crossing":
        keys, cells = np.unique(down * shape[1] + across, return_inverse=True)
        return cls(cells, csr_array((np.ones(len(keys)), np.divmod(keys, shape[1])), shape))

    def table(self, weight: Floats) -> csr_array:
        sums, pattern = np.bincount(self.cells, weight), self.pattern
        return csr_array((sums, pattern.indices, pattern.indptr), pattern.shape)


@dataclass(frozen=True)
class Dummies:
    """Those of the ``factors``. It keeps what does not change with the weights."""

    factors: Factors

    def project(
        self, table: Floats, weight: Floats, tolerance: Tolerance = EXACT
    ) -> tuple[Floats, list[Floats]]:
        """What the effects leave of the ``table``, and their `fit`."""
        effects = self.fit(table, weight, tolerance)
        left = summed(self.factors, effects)
        return np.subtract(table, left, out=left), effects

    def fit(self, table: Floats, weight: Floats, tolerance: Tolerance = EXACT) -> list[Floats]:
        """Each effect (n_levels, n_columns) for a ``table`` (n_rows, n_columns).

        A level with no weight gets 0.
        """
        first, *others = self.factors
        mass = first.sums(weight)[:, None] + TINY
        by_unit = first.dummies(weight).T
        means = by_unit @ table / mass
        if not others:
            return [means]

        left = means.take(first.codes, axis=0)
        np.subtract(table, left, out=left)
        lengths = np.sqrt(np.einsum("i,ij,ij->j", weight, left, left)) + TINY
        with_first, among = ([one.table(weight) for one in part] for part in self._crossings)
        cross = reduce(operator.add, with_first)
        own = diags_array(np.concatenate([factor.sums(weight) for factor in others]), format="csr")
        own = reduce(operator.add, [one + one.T for one in among], own)
        right = np.vstack([factor.dummies(weight).T @ left for factor in others])
        # The complement is singular, and rounding error in the means would leave no solution.
        right -= cross.T @ (by_unit @ left / mass)
        rest = _solve_schur(own, cross, mass, right / lengths, tolerance) * lengths
        return [means - cross @ rest / mass, *np.split(rest, self._firsts[1:-1])]

    @cached_property
    def _firsts(self) -> Indices:
        """Where each of the other effects starts among their levels, and where the last ends."""
        return np.cumsum([0, *(factor.n_levels for factor in self.factors[1:])])

    @cached_property
    def _crossings(self) -> tuple[list[_Crossing], list[_Crossing]]:
        """The parts of ``D'F``, and those of ``F'F`` above its diagonal."""
        (first, *others), width = self.factors, int(self._firsts[-1])
        places = [factor.codes + at for factor, at in zip(others, self._firsts, strict=False)]
        return (
            [_Crossing.of(first.codes, one, (first.n_levels, width)) for one in places],
            [_Crossing.of(one, later, (width, width)) for one, later in combinations(places, 2)],
        )


def _solve_schur(
    own: csr_array, cross: csr_array, mass: Floats, right: Floats, tolerance: Tolerance
) -> Floats:
    """The columns of ``right`` share one run, as a block-diagonal system."""
    back = cross.T
    diagonal = own.diagonal()[:, None] - back.power(2) @ (1 / mass)
    # A level that the first effect spans has only rounding error there.
    unit = (diagonal > 1e-10 * own.diagonal()[:, None]) / np.sqrt(np.abs(diagonal) + TINY)

    own = own + diags_array(RIDGE * own.diagonal())

    def schur(vector: Floats) -> Floats:
        values = unit * vector.reshape(right.shape)
        return np.ravel(unit * (own @ values - back @ (cross @ values / mass)))

    solution, failed = cg(
        LinearOperator((right.size, right.size), schur, dtype=np.float64),
        np.ravel(unit * right),
        atol=tolerance[0],
        rtol=tolerance[1],
        maxiter=MAX_ITERATIONS,
    )
    if failed:
        message = (
            f"The effects were not found in {MAX_ITERATIONS:,} iterations, because few rows "
            "connect their levels. The fit may be inaccurate."
        )
        from sklearn.exceptions import ConvergenceWarning

        notices.warn(ConvergenceWarning(message), stacklevel=2)
    return np.asarray(unit * solution.reshape(right.shape))
