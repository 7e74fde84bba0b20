"""Coordinates in which a regression is well conditioned, whatever the user's units.

A design is held transposed, (n_columns, n_rows), so that weighting rows runs along memory.
There are two sets of coordinates. *Standardised* columns are centred on their medians and divided
by their spreads. *Whitened* columns are combinations of those that are orthonormal on the bulk of
the rows. In both, the intercept comes first if there is one.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.core.arrays import DOUBLE_PRECISION, Floats, Indices, Mask, transposed
from steadfit.core.blocks import Block
from steadfit.core.order_statistics import (
    NONZERO_SHARE,
    quantile,
    quantiles,
    spreads,
    value_weights,
)
from steadfit.core.polynomial import Monomials, Polynomial
from steadfit.core.solving.linear_algebra import WIDE, inverse_cholesky, qr_triangle
from steadfit.core.solving.quick_designs import LevelDesign, compact, gram_of

# Standardised values are capped here, so that their fourth powers are finite.
LARGEST = 1e60
# A row is in the bulk if none of its cells is more spreads than this from its column's median.
BULK_RADIUS = 6.0
FAR_RADIUS = 100.0
# A Gram matrix whose condition number is below this leaves at least 7 digits of 16.
WELL_CONDITIONED = 1e9


@dataclass(frozen=True)
class Rows:
    """Standardised ``columns`` (n_columns, n_rows) and responses ``y``.

    If there is a ``root_precision``, each row's noise is the common scale divided by it.
    """

    columns: Floats
    y: Floats
    root_precision: Floats | None = None

    def residuals(self, coef: Floats) -> Floats:
        return self.y - coef @ self.columns

    def take(self, rows: Indices) -> "Rows":
        root = None if self.root_precision is None else self.root_precision[rows]
        return Rows(self.columns.take(rows, axis=1), self.y[rows], root)

    @property
    def equalized(self) -> "Rows":
        """Each row times its ``root_precision``, so that all have the same noise."""
        if (root := self.root_precision) is None:
            return self
        return Rows(*((part * root).clip(-LARGEST, LARGEST) for part in (self.columns, self.y)))


@dataclass(frozen=True)
class Standardizer:
    """Maps rows to standardised columns and responses, and coefficients back.

    A precision is measured against the ``typical_precision``, so that its units do not matter.
    """

    monomials: Monomials
    term_center: Floats
    term_unit: Floats
    y_center: float
    y_unit: float
    fit_intercept: bool
    typical_precision: float = 1.0

    @classmethod
    def learn(
        cls, rows: Block, powers: Indices, *, fit_intercept: bool, wide: bool = False
    ) -> "Standardizer":
        """If ``wide``, the unit of a column with a `long_tail` is taken from that tail."""
        typical, relative = 1.0, None
        if rows.precision is not None:
            typical = quantile(rows.precision, rows.weight)
            relative = _root_ratio(rows.precision, typical) ** 2
        measure = partial(
            _center_and_unit, weight=rows.weight, precision=relative, centered=fit_intercept
        )
        monomials = Monomials(powers, *measure(rows.X.T, wide=wide))
        (y_center,), (y_unit,) = measure(rows.y[None])
        zeros, ones = np.zeros(len(powers)), np.ones(len(powers))
        first = cls(monomials, zeros, ones, float(y_center), float(y_unit), fit_intercept, typical)
        if monomials.is_linear:
            return first
        terms, rounding = first.columns(rows.X), first.rounding(DOUBLE_PRECISION)
        center, unit = measure(terms[fit_intercept:], wide=wide, rounding=rounding[fit_intercept:])
        return replace(first, term_center=center, term_unit=unit)

    def columns(self, X: Floats) -> Floats:
        columns = np.empty((self.fit_intercept + len(self.term_unit), len(X)))
        columns[: self.fit_intercept] = 1
        with np.errstate(over="ignore", invalid="ignore"):
            terms = self.monomials.evaluate(X, out=columns[self.fit_intercept :])
            if not self.monomials.is_linear:  # NaN arises only from 0 times an overflow.
                np.nan_to_num(terms, copy=False)
                terms -= self.term_center[:, None]
                terms /= self.term_unit[:, None]
            if not np.vdot(terms, terms) < LARGEST**2:  # Quicker than clipping for nothing.
                terms.clip(-LARGEST, LARGEST, out=terms)
        return columns

    def response(self, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((y - self.y_center) / self.y_unit).clip(-LARGEST, LARGEST)

    def observed(self, block: Block) -> Rows:
        root = None
        if block.precision is not None:
            root = _root_ratio(block.precision, self.typical_precision)
        return Rows(self.columns(block.X), self.response(block.y), root)

    def rows(self, block: Block) -> Rows:
        """The rows as they are fitted: the `observed` ones, with equal noise."""
        return self.observed(block).equalized

    def rounding(self, precision: Floats | float) -> Floats:
        """Rounding error of each column, if the features have the relative ``precision``."""
        offsets = np.abs(self.monomials.center / self.monomials.unit)
        inherited = self.monomials.powers @ np.minimum(precision * (1 + offsets), 1)
        return np.concatenate([[0.0] * self.fit_intercept, inherited])

    @cached_property
    def own_rounding(self) -> Floats:
        """The `rounding` that arithmetic in doubles adds, whatever the features had."""
        return self.rounding(1e-15)

    def polynomial(self, coef: Floats) -> Polynomial:
        """The user's function, from coefficients on the standardised columns."""
        slopes = coef[self.fit_intercept :] * self.y_unit / self.term_unit
        level = self.y_center + self.y_unit * coef[0] if self.fit_intercept else 0.0
        return Polynomial(self.monomials, float(level - slopes @ self.term_center), slopes)

    def to_polynomial(self) -> Floats:
        """How `polynomial`'s intercept and coefficients move: by ``step @ matrix``."""
        slopes = self.y_unit / self.term_unit
        matrix = np.diag(np.append(self.y_unit, slopes))
        matrix[1:, 0] = -slopes * self.term_center
        return matrix[1 - self.fit_intercept :]


@dataclass(frozen=True)
class Basis:
    """A standardiser, and the whitening of the columns that are not redundant.

    ``whitener`` is (rank, n_columns), with zeros for redundant columns. Each row of ``relations``
    is a combination of columns that vanishes, one for each redundant column.
    """

    standardizer: Standardizer
    rounding: Floats
    kept: Mask
    whitener: Floats
    relations: Floats

    @classmethod
    def learn(
        cls,
        standardizer: Standardizer,
        columns: Floats,
        weight: Floats,
        *,
        precision: Floats | float,
    ) -> "Basis":
        """Whiten on the bulk of the rows, as judged without the redundant columns."""
        bulk = bulk_weight(columns)
        basis = cls._orthonormal(standardizer, columns, weight * bulk, precision)
        if basis.kept.all() or np.array_equal(bulk, bulk := bulk_weight(columns[basis.kept])):
            return basis
        return cls._orthonormal(standardizer, columns, weight * bulk, precision)

    @classmethod
    def _orthonormal(
        cls, standardizer: Standardizer, columns: Floats, weight: Floats, precision: Floats | float
    ) -> "Basis":
        """Gram-Schmidt from the left, so that of two equal columns the first is kept.

        A column is redundant if what remains of it is no more than the rounding error that it
        and the columns before it carry.
        """
        if (basis := cls._by_cholesky(standardizer, columns, weight, precision)) is not None:
            return basis
        triangle = qr_triangle((columns * np.sqrt(weight / weight.sum())).T).T
        rounding = standardizer.rounding(precision) + 1e-12 * np.linalg.norm(triangle, axis=1)
        orthonormal = np.zeros_like(triangle)
        whitener = np.zeros((len(columns), len(columns)))
        kept, relations, rank = np.zeros(len(columns), dtype=bool), [], 0
        for column, rest in enumerate(triangle):
            overlap = np.zeros(rank)
            for _ in range(2):  # The second sweep restores what cancellation lost.
                sweep = orthonormal[:rank] @ rest
                rest, overlap = rest - sweep @ orthonormal[:rank], overlap + sweep
            combination = -overlap @ whitener[:rank]
            combination[column] = 1
            length = np.linalg.norm(rest)
            if length <= 4 * np.linalg.norm(combination * rounding):
                relations.append(combination)
                continue
            orthonormal[rank], whitener[rank] = rest / length, combination / length
            kept[column], rank = True, rank + 1
        vanishing = np.reshape(relations, (-1, len(columns)))
        return cls(standardizer, rounding, kept, whitener[:rank], vanishing)

    @classmethod
    def _by_cholesky(
        cls, standardizer: Standardizer, columns: Floats, weight: Floats, precision: Floats | float
    ) -> "Basis | None":
        """The same from the Gram matrix, if no column but an empty one is nearly redundant."""
        moments = gram_of(compact(columns), weight / weight.sum())
        lengths = np.sqrt(moments.diagonal())
        units = lengths + (lengths == 0)
        root = inverse_cholesky(moments / units / units[:, None], 1 / WELL_CONDITIONED)
        if root is None:
            return None
        whitener, kept = root / units, lengths > 0
        rounding = standardizer.rounding(precision) + 1e-12 * lengths
        if 4 * np.linalg.norm(whitener * rounding) >= 1:
            return None
        return cls(standardizer, rounding, kept, whitener, np.eye(len(kept))[~kept])

    @cached_property
    def is_well_conditioned(self) -> bool:
        """Whether sums of products of the columns may be whitened afterwards."""
        return bool(np.vdot(self.whitener, self.whitener) < WELL_CONDITIONED)

    def whiten(self, columns: Floats) -> Floats | LevelDesign:
        if isinstance(levels := compact(columns), LevelDesign):
            return replace(levels, whitener=self.whitener)
        return self.whitener @ columns

    def breaks_a_relation(self, columns: Floats) -> Mask:
        """Rows on which a column taken for redundant is not."""
        if not len(self.relations):
            return np.zeros(columns.shape[1], dtype=bool)
        tolerance = np.abs(self.relations) @ (10 * self.rounding + 1e-10)
        allowed = np.outer(tolerance, np.abs(columns).max(axis=0, initial=1))
        return np.count_nonzero(np.abs(self.relations @ columns) > allowed, axis=0) > 0


def bulk_weight(columns: Floats) -> Floats:
    """``min(1, BULK_RADIUS / max_j |x_j|) ** 2``, which bounds a row's share of a covariance."""
    high, low = columns.max(axis=0, initial=BULK_RADIUS), columns.min(axis=0, initial=0)
    return np.square(BULK_RADIUS / np.maximum(high, -low))


def long_tail(size: Floats) -> float:
    """A typical value of the ``size``s past `FAR_RADIUS`, if they are varied; otherwise 0.

    A code for a missing value is not varied. A lognormal feature or a narrow bump function is.
    """
    far = np.unique(size[size > FAR_RADIUS])
    return float(far[int(0.9 * len(far))]) if len(far) >= 5 and far[-1] > 2 * far[0] else 0.0


def _root_ratio(precision: Floats, typical: float) -> Floats:
    return np.minimum(np.sqrt(precision) / np.sqrt(typical), LARGEST)


def _precise_center(precision: Floats, column: Floats, weight: Floats) -> float:
    """A centre for a column that will be multiplied by the root of the ``precision``.

    Only ties at the centre survive that, so a common value comes first. Otherwise it is among the
    precise rows, which would else be far out. The cap keeps a few of them from deciding it.
    """
    values, mass = value_weights(column, weight)
    if 4 * mass.max() > mass.sum():
        return float(values[mass.argmax()])
    return quantile(column, weight * np.minimum(precision, quantile(precision, weight, 0.75)))


def _center_and_unit(
    columns: Floats,
    weight: Floats,
    *,
    precision: Floats | None,
    centered: bool,
    wide: bool = False,
    rounding: Floats | float = 1e-15,
) -> tuple[Floats, Floats]:
    """Medians and spreads. Values within a relative ``rounding`` of the median tie with it."""
    size, center = transposed(columns.T), np.zeros(len(columns))
    if len(size) > WIDE and precision is None and not wide:
        # A dummy's median is 0, and its spread comes from its few other rows.
        unit, is_dense = np.ones(len(size)), np.ones(len(size), dtype=bool)
        for place, rows in enumerate((column != 0).nonzero()[0] for column in size):
            if 0 < len(rows) < len(weight) / 8 and weight[rows].sum() < weight.sum() / 4:
                unit[place] = quantile(np.abs(size[place, rows]), weight[rows], NONZERO_SHARE)
                is_dense[place] = False
        if not is_dense.all():
            rounding = np.broadcast_to(rounding, len(size))[is_dense]
            center[is_dense], unit[is_dense] = _center_and_unit(
                size[is_dense], weight, precision=None, centered=centered, rounding=rounding
            )
            return center, unit
    if centered and precision is not None:
        center[:] = [_precise_center(precision, column, weight) for column in size]
    elif centered:
        center[:] = quantiles(size, weight)
    with np.errstate(over="ignore"):
        np.abs(np.subtract(size, center[:, None], out=size), out=size)
        size[size <= np.abs(rounding * center)[:, None]] = 0
        if precision is not None:
            size *= np.sqrt(precision)
        unit = spreads(size, weight)
        if wide:
            tails = np.array([long_tail(row) for row in size / unit[:, None]])
            unit = np.minimum(unit * np.maximum(tails / BULK_RADIUS, 1), size.max(axis=1) + unit)
    return center, unit
