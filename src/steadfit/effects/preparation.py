"""From a block of rows to a `Panel`: no singletons, standardised, and no feature that is lost."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import Block
from steadfit.core.errors import InputError
from steadfit.core.sampling import thin
from steadfit.core.solving.basis import Basis, Standardizer, bulk_weight
from steadfit.effects.levels import Factor, Factors, components, peel_singletons
from steadfit.effects.panel import Panel
from steadfit.effects.projection import Dummies
from steadfit.robust.sample import SAMPLE_ROWS

MAX_EFFECTS, MAX_FEATURES, MAX_CELLS = 8, 500, 100_000_000
# What the projection may leave of a standardised column that the effects span.
PROJECTION_ERROR = 1e-9


@dataclass(frozen=True)
class Prepared:
    """The ``panel`` holds the block's ``rows`` and its ``kept`` features.

    ``factors`` are for all of the block's rows, and ``order`` gives their columns in its levels.
    ``peeled`` is as in `peel_singletons`, and ``bulk`` as in `bulk_weight`.
    """

    panel: Panel
    rows: Indices
    factors: Factors
    order: Indices
    peeled: list[tuple[int, Indices]]
    standardizer: Standardizer
    kept: Mask
    is_absorbed: Mask
    bulk: Floats

    @cached_property
    def is_singleton(self) -> Mask:
        is_peeled = np.zeros(len(self.factors[0].codes), dtype=bool)
        for _, rows in self.peeled:
            is_peeled[rows] = True
        return is_peeled

    @cached_property
    def weighted_factors(self) -> Factors:
        """In the user's order, on the rows that have weight."""
        has_weight = self.is_singleton.copy()
        has_weight[self.rows] = True
        return tuple(self.factors[place].take(has_weight) for place in self.order.argsort())

    @cached_property
    def groups(self) -> list[list[Indices]]:
        """The `components` of the user's first effect with each later one."""
        first, *others = self.weighted_factors
        return [components((first, other))[1] for other in others]


def check_size(n_rows: int, n_features: int, n_effects: int) -> None:
    if n_effects > MAX_EFFECTS:
        raise InputError(f"At most {MAX_EFFECTS} effects can be absorbed, got {n_effects:,}.")
    if n_features > MAX_FEATURES:
        raise InputError(
            f"A fit with absorbed effects takes at most {MAX_FEATURES} features, got "
            f"{n_features:,}. Move a category with many levels after the '|'."
        )
    if n_rows * (n_features + n_effects + 1) > MAX_CELLS:
        raise InputError(
            f"A fit with absorbed effects holds all rows in memory, and takes at most "
            f"{MAX_CELLS:,} cells; this has {n_rows:,} rows of {n_features + n_effects + 1:,} "
            "columns. Use fewer features, or a sample of the units."
        )


def prepare(block: Block, weight_type: str, precision: Floats | float, seed: int) -> Prepared:
    """``precision`` is the features' relative rounding error."""
    if block.levels is None or not block.levels.size or block.levels.min() < 0:
        raise InputError("Each row needs a level of each absorbed effect, numbered from 0.")
    check_size(len(block.y), block.X.shape[1], block.levels.shape[1])
    given = [Factor(codes.astype(np.intp), int(codes.max()) + 1) for codes in block.levels.T]
    order = np.argsort([-factor.n_filled for factor in given], kind="stable")
    factors = tuple(given[place] for place in order)
    is_left, peeled = peel_singletons(factors, block.weight > 0)
    if not is_left.any():
        raise InputError(
            "Every row is alone in its level of an absorbed effect, so the effects fit all rows "
            "exactly and nothing else can be estimated. Absorb a column whose values repeat."
        )
    # With each unit's rows together, the passes run along memory.
    rows = factors[0].grouped(np.arange(len(is_left)))
    rows = rows[is_left[rows]]
    used, fitted = block.take(rows), tuple(factor.take(rows) for factor in factors)
    weight, ones = used.weight / used.weight.mean(), np.ones(len(rows))
    deviation = weight**-0.5 if weight_type == "precision" else ones
    sample = thin(weight * deviation**2, SAMPLE_ROWS, np.random.default_rng(seed))

    X = np.asarray(used.X, dtype=np.float64)
    some = Block(X[sample[0]], used.y[sample[0]], sample[1])
    standardizer = Standardizer.learn(some, np.eye(X.shape[1], dtype=np.intp), fit_intercept=True)
    y = standardizer.response(used.y if used.offset is None else used.y - used.offset)
    columns = standardizer.columns(X)[1:]
    bulk = bulk_weight(np.vstack([columns, y]))
    rounding = standardizer.rounding(precision)[1:] + PROJECTION_ERROR
    dummies = Dummies(fitted)
    kept, is_absorbed, whitener = _identified(
        dummies, standardizer, columns, weight * bulk, rounding
    )
    X = np.ascontiguousarray(columns[kept].T)
    y_error = 1e-11 + 1e-15 * abs(standardizer.y_center / standardizer.y_unit)
    errors = np.append(y_error, standardizer.rounding(1e-15)[1:][kept])
    panel = Panel(dummies, X, whitener, y, weight, deviation, errors)
    return Prepared(panel, rows, factors, order, peeled, standardizer, kept, is_absorbed, bulk)


def _identified(
    dummies: Dummies, standardizer: Standardizer, columns: Floats, weight: Floats, rounding: Floats
) -> tuple[Mask, Mask, Floats]:
    """Which columns to keep, which the effects absorb by themselves, and the kept's whitener."""
    if not len(columns):
        return np.zeros(0, dtype=bool), np.zeros(0, dtype=bool), np.eye(0)
    within = dummies.project(np.ascontiguousarray(columns.T), weight)[0].T
    is_absorbed = np.sqrt(np.square(within) @ weight / weight.sum()) <= 4 * rounding
    centred = replace(standardizer.monomials, center=np.zeros(len(columns)))
    plain = replace(standardizer, monomials=centred, fit_intercept=False)
    basis = Basis.learn(plain, within * ~is_absorbed[:, None], weight, precision=rounding)
    return basis.kept, is_absorbed, basis.whitener[:, basis.kept]
