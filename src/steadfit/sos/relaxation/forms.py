"""Homogeneous polynomials, each held as its values at a fixed set of nodes.

A pseudo-expectation is then a signed weight on each node, and multiplying by a polynomial is
elementwise. That turns the solver's Hessians into matrix products.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.linalg.lapack import dpstrf
from scipy.special import factorial

from steadfit.core.arrays import Floats, Indices, runs
from steadfit.core.solving.linear_algebra import unit_rows


def form_count(n_variables: int, degree: int) -> int:
    """The number of monomials of exactly this degree."""
    return comb(n_variables + degree - 1, degree)


def monomials(points: Floats, degree: int) -> Floats:
    """All monomials of this degree at each point, shape (n_points, n_monomials).

    Each is scaled by the root of its multinomial coefficient, so a row has length
    ``|point| ** degree``. The first is the first variable's power.
    """
    return np.ascontiguousarray(monomials_of_columns(points.T, degree).T)


def monomials_of_columns(columns: Floats, degree: int) -> Floats:
    """The transpose of the points' `monomials`, which is faster to build."""
    factors, scale = _listing(len(columns), degree)
    columns, values = np.ascontiguousarray(columns), np.empty((len(scale), columns.shape[1]))
    step = max(2**15 // (columns.shape[1] + 1), 1)  # So many monomials stay in the cache.
    for run in runs(len(scale), step):
        part = values[run]
        part[:] = scale[run, None]
        for factor in factors[run].T:
            part *= columns[factor]
    return values


def symmetrizer(n_variables: int, order: int) -> Callable[[Floats], Floats]:
    """Maps a matrix ``G`` to the least one with the same form ``m(v)' G m(v)``, of this ``order``.

    That is an orthogonal projection: it averages the entries that belong to one monomial.
    """
    factors, scale = _listing(n_variables, order // 2)
    small = factors.astype(np.int16)
    both = np.sort(np.concatenate(np.broadcast_arrays(small[:, None], small), axis=2), axis=2)
    keys = np.ravel_multi_index(tuple(both.reshape(-1, order).T), (n_variables,) * order)
    monomial, weight = np.unique(keys, return_inverse=True)[1], np.outer(scale, scale).ravel()
    weight /= np.sqrt(np.bincount(monomial, weight**2))[monomial]

    def symmetrized(matrix: Floats) -> Floats:
        coefficients = np.bincount(monomial, weight * matrix.ravel())
        return (weight * coefficients[monomial]).reshape(matrix.shape)

    return symmetrized


@lru_cache(maxsize=16)
def _listing(n_variables: int, degree: int) -> tuple[Indices, Floats]:
    """Each monomial's factors, and the root of its multinomial coefficient."""
    factors = np.array(list(combinations_with_replacement(range(n_variables), degree)), np.intp)
    powers = (factors[:, :, None] == np.arange(n_variables)).sum(axis=1)
    return factors, np.sqrt(factorial(degree) / factorial(powers).prod(axis=1))


@dataclass(frozen=True)
class Forms:
    """The forms of one ``degree``, and unit vectors ``nodes`` whose values determine them."""

    degree: int
    nodes: Floats

    @cached_property
    def basis(self) -> Floats:
        """Maps a form's coefficients to its values; its transpose maps weights to moments."""
        return monomials(self.nodes, self.degree)

    @cached_property
    def inverse(self) -> Floats:
        return np.linalg.inv(self.basis).astype(np.float64)

    def interpolation(self, points: Floats) -> Floats:
        """Maps a form's values at the nodes to its values at ``points``."""
        return monomials(points, self.degree) @ self.inverse

    def ceiling(self, values: Floats, rounding: Floats | float) -> Floats:
        """``c`` such that ``|f(u)| <= c |u| ** degree`` everywhere, by Cauchy-Schwarz.

        The last axis of ``values`` gives ``f`` at the nodes, each to within ``rounding``.
        """
        amplification = np.linalg.norm(self.inverse) * np.sqrt(len(self.nodes))
        length = np.linalg.norm(values @ self.inverse.T, axis=-1)
        return (1 + 1e-6) * (length + amplification * rounding)


@lru_cache(maxsize=8)
def forms(n_variables: int, degree: int) -> Forms:
    """Nodes that interpolate stably: the greediest choice among random directions."""
    count = form_count(n_variables, degree)
    rng = np.random.default_rng(0)
    candidates = unit_rows(rng.normal(size=(2 * count + 300, n_variables)))
    pivots = dpstrf((candidates @ candidates.T) ** degree)[1]
    return Forms(degree, candidates[pivots[:count] - 1])
