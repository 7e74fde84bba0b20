"""Which rows share a level: singletons, connected components and degrees of freedom.

The count of degrees of freedom is exact for one effect or two, and for more it is the usual
pairwise bound, which may count a few too many.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from steadfit.core.arrays import Floats, Indices, Mask

# Each round is a pass over the rows. Singletons left after so many are still fitted exactly.
MAX_PEELS = 100


@dataclass(frozen=True)
class Factor:
    """One effect: each row's level, numbered from 0 and below ``n_levels``. Some may be empty."""

    codes: Indices
    n_levels: int

    def take(self, rows: Indices | Mask) -> "Factor":
        return Factor(self.codes[rows], self.n_levels)

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes, minlength=self.n_levels)

    @property
    def n_filled(self) -> int:
        return int(np.count_nonzero(self.sizes))

    def sums(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.codes, values, self.n_levels).astype(np.float64, copy=False)

    def dummies(self, weight: Floats) -> csr_array:
        """The sparse matrix (n_rows, n_levels) with each row's ``weight`` at its level."""
        n_rows = len(self.codes)
        return csr_array((weight, self.codes, np.arange(n_rows + 1)), (n_rows, self.n_levels))

    def grouped(self, order: Indices) -> Indices:
        """The rows level by level, and within a level as they come in ``order``."""
        keys = self.codes[order] * len(order) + np.arange(len(order))
        return order[np.sort(keys) % len(order)]

    def middles(self, values: Floats) -> Floats:
        """Shape (2, n_levels): each level's low and high median, or 0 if it is empty."""
        rows, firsts = self.grouped(values.argsort()), self.sizes.cumsum() - self.sizes
        places = firsts + np.array([(self.sizes - 1) // 2, self.sizes // 2])
        return np.where(self.sizes > 0, values[rows.take(places, mode="clip")], 0.0)

    @cached_property
    def couples(self) -> Indices:
        """Shape (2, n_couples): the rows of the levels that have exactly two."""
        rows = np.flatnonzero(self.sizes[self.codes] == 2)
        return rows[self.codes[rows].argsort(kind="stable")].reshape(-1, 2).T

    def is_nested_in(self, keys: Indices) -> bool:
        """Whether the rows of each level all have one key."""
        of_level = np.zeros(self.n_levels, dtype=keys.dtype)
        of_level[self.codes] = keys
        return bool((of_level[self.codes] == keys).all())


Factors = tuple[Factor, ...]


def peel_singletons(factors: Factors, is_used: Mask) -> tuple[Mask, list[tuple[int, Indices]]]:
    """The rows that are left, and those removed in turn, each with the effect they were alone in.

    Removing a singleton can leave another row alone in its level of another effect.
    """
    is_left = is_used.copy()
    peeled: list[tuple[int, Indices]] = []
    for _ in range(MAX_PEELS):
        n_before = len(peeled)
        for place, factor in enumerate(factors):
            rows = np.flatnonzero(is_left & (factor.sums(is_left) == 1)[factor.codes])
            if len(rows):
                is_left[rows] = False
                peeled.append((place, rows))
        if len(peeled) == n_before:
            break
    return is_left, peeled


def components(factors: Factors) -> tuple[int, list[Indices]]:
    """How many groups of levels the rows connect, and each level's group; -1 if it is empty."""
    firsts = np.cumsum([0, *(factor.n_levels for factor in factors)])
    nodes = np.array([one.codes + first for one, first in zip(factors, firsts, strict=False)])
    edges = nodes[:-1].ravel(), nodes[1:].ravel()
    graph = coo_array((np.ones(len(edges[0]), dtype=bool), edges), (firsts[-1], firsts[-1]))
    labels = connected_components(graph, directed=False)[1]
    is_filled = np.concatenate([factor.sizes for factor in factors]) > 0
    distinct, numbers = np.unique(labels[is_filled], return_inverse=True)
    groups = np.full(len(labels), -1)
    groups[is_filled] = numbers
    return len(distinct), np.split(groups, firsts[1:-1])


def degrees_of_freedom(factors: Factors) -> Indices:
    """What each effect adds to those before it: its levels, less one for each component."""
    redundant = np.zeros(len(factors), dtype=np.intp)
    for earlier, later in combinations(range(len(factors)), 2):
        redundant[later] = max(redundant[later], components((factors[earlier], factors[later]))[0])
    return np.array([factor.n_filled for factor in factors]) - redundant


def summed(factors: Factors, effects: list[Floats]) -> Floats:
    """Each row's sum of ``effects``, which have levels along their first axis."""
    total = effects[0].take(factors[0].codes, axis=0)
    for factor, effect in zip(factors[1:], effects[1:], strict=True):
        total += effect.take(factor.codes, axis=0)
    return total
