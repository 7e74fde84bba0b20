"""Which rare levels get a constant of their own, and which rows shrink. Any choice is sound."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.solving.linear_algebra import gram, inverse_root


def find_factors(X: Floats) -> list[Indices]:
    """Each row's level in each set of indicator columns that never overlap.

    Level 0 has the rows that no column of the set marks. Columns of -1, 0 and 1 count, because
    sum coding makes them.
    """
    factors: list[Indices] = []
    for column in X.T:
        marked = column == 1
        if marked.any() and not marked.all() and (marked | (column == 0) | (column == -1)).all():
            level = next((old for old in factors[::-1] if not old[marked].any()), None)
            if level is None:
                factors.append(level := np.zeros(len(X), np.intp))
            level[marked] = level.max() + 1
    return factors


@dataclass(frozen=True)
class Levels:
    """A factor as one contrast sees it."""

    level: Indices
    count: Indices
    effect: Floats
    """How far the contrast moves when a level's responses all rise by 1."""
    is_involved: Mask

    @classmethod
    def of(cls, level: Indices, a: Floats, root: Floats) -> "Levels":
        effect = np.bincount(level, a * root).astype(np.float64)
        noise = 1e-7 * np.sqrt(np.bincount(level, root * root))
        return cls(level, np.bincount(level), effect, np.abs(effect) > noise)

    def needed(self, k: int) -> list[Indices]:
        """The rows of each level that the contrast involves and that ``k`` rows could empty."""
        fragile = np.flatnonzero(self.is_involved & (self.count <= k))
        return [np.flatnonzero(self.level == one) for one in fragile]

    def rare(self, limit: float) -> Indices:
        """A code for each level of at most ``limit`` rows, and 0 for the others.

        A constant for an involved level would hide the contrast. If their effects cancel, as in a
        difference of two levels, they can share one.
        """
        code, count = np.arange(1, len(self.count) + 1), self.count.astype(float)
        if self.is_involved.any():
            cancels = abs(self.effect.sum()) < 1e-6 * np.abs(self.effect).sum()
            code[self.is_involved] = code[self.is_involved][0]
            count[self.is_involved] = count[self.is_involved].sum() if cancels else np.inf
        return np.where((count > 0) & (count <= limit), code, 0)


def crossed(factors: list[Indices], codes: list[Indices], n_rows: int) -> Indices:
    """A label for each combination of rare levels, and -1 for rows that are in none."""
    # An extra first row, in no rare level, keeps 0 for those.
    label = np.zeros(n_rows + 1, np.intp)
    for level, code in zip(factors, codes, strict=True):
        if code.any():
            label = pd.factorize(label * (code.max() + 1) + np.append(0, code[level]))[0]
    return label[1:] - 1


def capping_weights(Z: Floats, cap: float) -> Floats:
    """Weights of at most 1 under which few rows of orthonormal ``Z`` have leverage over ``cap``.

    Rows that have a direction to themselves keep their leverage however they shrink, and get 0.
    """
    weight = np.ones(len(Z))
    for _ in range(20):
        whitened = Z @ inverse_root(gram(Z.T, weight), cutoff=1e-10).T
        leverage = np.minimum(weight * np.einsum("ij,ij->i", whitened, whitened), 1)
        if leverage.max() < 1.1 * cap:
            break
        # This would bring a row to the cap if the others stayed as they are.
        weight *= np.minimum(cap * (1 - leverage) / ((1 - cap) * leverage + TINY), 1)
        weight[weight < 1e-3] = 0
    return weight
