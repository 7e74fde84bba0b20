"""Forms of a design on which the many steps of a robust fit cost less than `regress` does.

A step's cost is the weighted Gram matrix. With few columns, their products are worth keeping. A
category's dummies make most of it diagonal. In a large dense design, it is better not formed.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.solving.linear_algebra import (
    WIDE,
    Design,
    QuickDesign,
    gram,
    inverse_root,
    regress,
    rough_gram,
    solve_if_well_posed,
    squared_lengths,
)

# Products are kept of up to this many columns, if they take no more cells than fit in a cache.
NARROW, MOST_PRODUCTS = 12, 250_000
LARGE_CELLS = 150_000
# About as many conjugate gradients as cost what the Gram matrix does.
LEAST_ITERATIONS, ITERATIONS_PER_COLUMN = 8, 0.05
# They stop when the gradient is under these shares of the first one, and of the residuals' size.
GRADIENT_SHARE, RESIDUAL_SHARE = 0.1, 0.01


def quickest(design: Design) -> Design:
    """The form that suits an array's shape. A large one's columns should be nearly orthonormal."""
    if not isinstance(design, np.ndarray):
        return design
    if 0 < len(design) <= NARROW and design.size * (len(design) + 1) / 2 <= MOST_PRODUCTS:
        return NarrowDesign(design)
    is_large = len(design) > WIDE or (len(design) > NARROW and design.size > LARGE_CELLS)
    return LargeDesign(design) if is_large else design


def compact(columns: Floats) -> "Floats | LevelDesign":
    """A `LevelDesign` if the ``columns`` include the dummies of a category with many levels."""
    if len(columns) <= WIDE or np.count_nonzero(columns[:, :1]) > len(columns) - WIDE:
        return columns
    is_nonzero, numbers = columns != 0, np.arange(len(columns))
    is_dense = 2 * np.array([np.count_nonzero(line) for line in is_nonzero]) > columns.shape[1]
    is_nonzero[is_dense] = False
    places, rows = np.divmod(np.flatnonzero(is_nonzero), columns.shape[1])
    places, rows = places[order := rows.argsort(kind="stable")], rows[order]
    # Find the longest run of columns in which no row has two nonzero cells.
    clash, is_second = np.where(is_dense, numbers, -1), rows[1:] == rows[:-1]
    np.maximum.at(clash, places[1:][is_second], places[:-1][is_second])
    clash = np.maximum.accumulate(clash)
    last = (numbers - clash).argmax()
    is_level = (clash[last] < numbers) & (numbers <= last)
    if is_level.sum() <= WIDE:
        return columns
    places, rows = places[is_level[places]], rows[is_level[places]]
    level, value = np.zeros(columns.shape[1], dtype=np.intp), np.zeros(columns.shape[1])
    level[rows], value[rows] = places - clash[last] - 1, columns[places, rows]
    return LevelDesign(columns[~is_level], level, value, is_level)


def gram_of(design: "Floats | LevelDesign", weight: Floats) -> Floats:
    """`gram`, of what `compact` returns."""
    return design.gram(weight) if isinstance(design, LevelDesign) else gram(design, weight)


def rewhitened(design: Design, weight: Floats) -> "tuple[Floats | LevelDesign, Floats]":
    """``root @ design``, whose Gram matrix under ``weight`` is the identity, and that ``root``."""
    if not isinstance(design, LevelDesign):
        root = inverse_root(gram(matrix := np.asarray(design), weight))
        return root.dot(matrix), root
    root = inverse_root(design.gram(weight))
    white = replace(design, whitener=root, unwhitener=None)
    return white, root if design.unwhitener is None else root @ design.unwhitener


def leverages(design: Design, weight: Floats, rows: Indices) -> Floats:
    """``z' G^+ z`` for some ``rows``, with G the Gram matrix under ``weight``."""
    if isinstance(design, LevelDesign):
        root = inverse_root(design.gram(weight))
        return squared_lengths(replace(design.take(rows), whitener=root))
    matrix = np.asarray(design)
    return squared_lengths(inverse_root(gram(matrix, weight)) @ matrix.take(rows, axis=1))


@dataclass(frozen=True)
class _DenseDesign(QuickDesign):
    matrix: Floats

    def __len__(self) -> int:
        return len(self.matrix)

    def __rmatmul__(self, coef: Floats) -> Floats:
        return coef.dot(self.matrix)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self.matrix

    def take(self, rows: Indices, axis: int = 1) -> Design:
        return quickest(self.matrix.take(rows, axis))

    def extended(self, terms: Floats) -> Design:
        return np.concatenate([self.matrix, terms])


class NarrowDesign(_DenseDesign):
    """Holds the product of each pair of columns, so that a Gram matrix is their weighted sum."""

    def regress(self, target: Floats, weight: Floats) -> Floats:
        products, places = self._products
        normal = products.dot(weight).take(places)
        coef = solve_if_well_posed(normal, self.matrix.dot(weight * target))
        return regress(self.matrix, target, weight) if coef is None else coef

    @cached_property
    def _products(self) -> tuple[Floats, Indices]:
        first, second, places = _pairs(len(self.matrix))
        products = self.matrix.take(first, axis=0)
        products *= self.matrix.take(second, axis=0)
        products[places.diagonal()] += 1e-12  # The ridge of `regress`.
        return products, places


@cache
def _pairs(size: int) -> tuple[Indices, Indices, Indices]:
    """The two columns of each pair, and the pair for each cell of a symmetric matrix."""
    first, second = np.triu_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    return first, second, places


@dataclass(frozen=True)
class LevelDesign(QuickDesign):
    """Columns, of which those that ``is_level`` marks have no nonzero row in common.

    A row has the ``value`` in the marked column of its ``level``, and the ``others`` are dense.
    The marked block of the Gram matrix is diagonal, so a step costs little more than one on the
    others. With a ``whitener``, the design is ``whitener @ columns``, and to `regress` on it
    takes its inverse, the ``unwhitener``.
    """

    others: Floats
    level: Indices
    value: Floats
    is_level: Mask
    whitener: Floats | None = None
    unwhitener: Floats | None = None

    def __len__(self) -> int:
        return len(self.is_level if self.whitener is None else self.whitener)

    def __rmatmul__(self, coef: Floats) -> Floats:
        coef = coef if self.whitener is None else coef @ self.whitener
        fitted = coef[..., self.is_level].take(self.level, axis=-1)
        fitted *= self.value
        fitted += coef[..., ~self.is_level] @ self.others
        return fitted

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self._whitener @ replace(self, whitener=None)

    def __matmul__(self, values: Floats) -> Floats:
        """For a vector with an entry for each row."""
        sums = np.empty(len(self.is_level))
        sums[self.is_level], sums[~self.is_level] = self._by_level(values), self.others @ values
        return sums if self.whitener is None else self.whitener @ sums

    def squared_lengths(self) -> Floats:
        of_levels, of_others = (self._whitener[:, one] for one in (self.is_level, ~self.is_level))
        crossed = 2 * (of_others.T @ of_levels).take(self.level, axis=1) * self.value
        others = ((crossed + of_others.T @ of_others @ self.others) * self.others).sum(axis=0)
        return others + squared_lengths(of_levels)[self.level] * self.value**2

    def gram(self, weight: Floats) -> Floats:
        """Of the columns, before any whitening."""
        levels, others = self.is_level.nonzero()[0], (~self.is_level).nonzero()[0]
        weighted, matrix = self.others * weight, np.zeros((len(self.is_level),) * 2)
        matrix[levels, levels] = self._by_level(weight * self.value)
        for place, column in zip(others, weighted, strict=True):
            matrix[place, levels] = matrix[levels, place] = self._by_level(column)
        matrix[np.ix_(others, others)] = weighted @ self.others.T
        return matrix

    def whitened_gram(self, weight: Floats) -> Floats:
        """Of the design. As in `gram`, weights may be negative."""
        whitener, matrix, others = self._whitener, self.gram(weight), ~self.is_level
        half = whitener * matrix.diagonal() + whitener[:, others] @ matrix[others]
        half[:, others] = whitener @ matrix[:, others]
        return half @ whitener.T

    def regress(self, target: Floats, weight: Floats) -> Floats:
        """Take each level's own fit out of the others and the target, as Frisch and Waugh do."""
        table = np.vstack([self.others, target])
        size = self._by_level(weight * self.value) + 1e-12 * weight.sum() + TINY
        means = np.array([self._by_level(weight * column) for column in table]) / size
        table -= means.take(self.level, axis=1) * self.value
        slopes = regress(table[:-1], table[-1], weight) if len(self.others) else np.empty(0)
        coef = np.empty(len(self))
        coef[~self.is_level], coef[self.is_level] = slopes, means[-1] - slopes @ means[:-1]
        return coef if self.unwhitener is None else coef @ self.unwhitener

    def take(self, rows: Indices, axis: int = 1) -> "LevelDesign":
        others = self.others.take(rows, axis)
        return replace(self, others=others, level=self.level[rows], value=self.value[rows])

    def extended(self, terms: Floats) -> "LevelDesign":
        is_level = np.append(self.is_level, np.zeros(len(terms), dtype=bool))
        return LevelDesign(np.vstack([self.others, terms]), self.level, self.value, is_level)

    @property
    def _whitener(self) -> Floats:
        return np.eye(len(self)) if self.whitener is None else self.whitener

    def _by_level(self, values: Floats) -> Floats:
        n_levels = len(self.is_level) - len(self.others)
        return np.bincount(self.level, values * self.value, n_levels).astype(np.float64)


@dataclass(frozen=True)
class LargeDesign(_DenseDesign):
    """A dense design on which a step is taken by conjugate gradients, in single precision.

    The step is approximate, but the first gradient is exact, so reweighting has the same fixed
    points. Columns that are not ``whitened`` are preconditioned by the first step's Gram matrix.
    """

    whitened: bool = True
    _roots: list[Floats] = field(default_factory=list, init=False)

    def regress(self, target: Floats, weight: Floats) -> Floats:
        share = weight / (weight.sum() + TINY)
        if not self.whitened and not self._roots:
            normal = rough_gram(self.matrix, share)
            self._roots.append(inverse_root(normal + np.diag(1e-5 * normal.diagonal())))
        with np.errstate(all="ignore"):  # What overflows does not converge.
            coef = self._conjugate_gradients(target, share)
        return regress(self.matrix, target, weight) if coef is None else coef

    def extended(self, terms: Floats) -> Design:
        matrix = np.concatenate([self.matrix, terms])
        return LargeDesign(matrix, whitened=False) if len(self) > WIDE else matrix

    @cached_property
    def _single(self) -> tuple[Floats, Floats]:
        """Each row over its length, which no cell can make overflow, and the squared lengths."""
        squares = squared_lengths(self.matrix) + TINY
        units = np.empty_like(self.matrix, np.float32)
        return np.divide(self.matrix, np.sqrt(squares), out=units), squares

    def _conjugate_gradients(self, target: Floats, share: Floats) -> Floats | None:
        """Hestenes and Stiefel's, with the target scaled to a mean square of 1."""
        units, squares = self._single
        size = np.sqrt(share @ np.square(target)) + TINY
        gradient, weight = self.matrix @ (share * target) / size, (share * squares).astype("f4")
        coef, direction = np.zeros((2, len(self)))
        unexplained, first, last = 1.0, 0.0, np.inf
        for _ in range(int(LEAST_ITERATIONS + ITERATIONS_PER_COLUMN * len(self))):
            descent = gradient if self.whitened else self._roots[0] @ gradient @ self._roots[0]
            steepness = float(gradient @ descent)
            first = first or steepness
            if steepness <= min(GRADIENT_SHARE**2 * first, RESIDUAL_SHARE**2 * unexplained):
                return coef * size
            direction, last = descent + np.divide(steepness, last) * direction, steepness
            curved = units @ (weight * (direction.astype("f4") @ units))
            length = float(steepness / (direction @ curved))
            coef, gradient = coef + length * direction, gradient - length * curved
            unexplained -= length * steepness
        return None
