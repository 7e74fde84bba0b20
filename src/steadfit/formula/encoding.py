"""The columns that are fitted: products of factors' outputs, the same for any table."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import product, starmap
from math import prod
from typing import cast

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Mask
from steadfit.core.errors import InputError, backticked, listed
from steadfit.core.polynomial import MAX_TERMS
from steadfit.formula import library
from steadfit.formula.expressions import (
    OF_DATES,
    Call,
    Categories,
    Column,
    Expression,
    PythonCode,
    columns_in,
    outputs,
    vector,
    walk,
)
from steadfit.formula.observed import Observed
from steadfit.formula.terms import Factor, Formula
from steadfit.formula.transforms.learnt import Block, Grouping, Learnt


@dataclass(frozen=True)
class Feature:
    """The product of its ``parts``: each is a factor's place, and the place of one output."""

    name: str
    term: str
    parts: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Crossing:
    """The places of the categorical ``factors`` of one term, and the combinations of the places of
    their levels that no row of positive weight has."""

    factors: tuple[int, ...]
    unseen: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Encoding:
    """``inputs`` says how each column is read: as a "number", a "category" or a "date".

    New rows may share the user's marks for a ``missing`` value, and their ``date_orders``. The
    ``offset`` has the coefficient 1. Each ``absorbed`` effect has a level for each combination of
    some names. Each is a column's, or that of one of the ``computed_effects``.
    """

    inputs: Mapping[str, str]
    factors: tuple[Expression, ...]
    features: tuple[Feature, ...]
    has_intercept: bool
    missing: tuple[str, ...] = ()
    crossings: tuple[Crossing, ...] = ()
    offset: Expression | None = None
    absorbed: tuple[tuple[str, ...], ...] = ()
    date_orders: Mapping[str, str] = field(default_factory=dict)
    computed_effects: Mapping[str, Expression] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def numeric_inputs(self) -> list[str]:
        """The columns that some factor uses as numbers. A date is one, except to Python code."""
        numeric = (one for one in self.factors if not isinstance(one, Categories))
        names = dict.fromkeys(name for factor in numeric for name in columns_in(factor))
        coded = {name for code in self._code for name in code.columns.values()}
        return [
            name
            for name in names
            if self.inputs[name] == "number" or (self.inputs[name] == "date" and name not in coded)
        ]

    @property
    def trends(self) -> list[str]:
        """The dates that some factor counts in days."""

        def counted(one: Expression) -> list[str]:
            if isinstance(one, Call):
                inner = () if one.function in OF_DATES else one.arguments
                return [name for argument in inner for name in counted(argument)]
            return [] if isinstance(one, Categories | PythonCode) else columns_in(one)

        names = dict.fromkeys(name for factor in self.factors for name in counted(factor))
        return [name for name in names if self.inputs[name] == "date"]

    @cached_property
    def sources(self) -> list[list[str]]:
        """The columns that each feature is computed from."""
        names = [columns_in(factor) for factor in self.factors]
        return [
            list(dict.fromkeys(name for factor, _ in feature.parts for name in names[factor]))
            for feature in self.features
        ]

    @property
    def effect_as_term(self) -> str:
        """What to write among the terms, in place of the first absorbed factor."""
        name = self.absorbed[0][0]
        return f"C({name if name in self.computed_effects else backticked(name)})"

    @property
    def expressions(self) -> list[Expression]:
        """All that the right side of the formula computes."""
        return [*self.factors, *filter(None, [self.offset]), *self.computed_effects.values()]

    @property
    def not_rowwise(self) -> list[str]:
        """The expressions that give another value when a row is evaluated among other rows."""
        return [code.name for code in self._code if not code.is_rowwise]

    @cached_property
    def _code(self) -> list[PythonCode]:
        parts = (part for one in self.expressions for part in walk(one))
        return [part for part in parts if isinstance(part, PythonCode)]

    @cached_property
    def is_plain(self) -> bool:
        """Whether the features are just columns of numbers."""
        is_numbers = all(self.inputs.get(name) == "number" for name in self.names)
        return is_numbers and self.factors == tuple(map(Column, self.names))

    def offsets(self, table: pd.DataFrame) -> Floats | None:
        return None if self.offset is None else np.array(vector(self.offset, table))

    def matrix(self, table: pd.DataFrame) -> Floats:
        """Shape (n_rows, n_features), for a table of clean ``inputs`` that lacks no value."""
        if self.is_plain:
            # The features are the columns themselves, which pandas can often give without a copy.
            return table[self.names].to_numpy(np.float64)
        values = [outputs(factor, table) for factor in self.factors]
        matrix = np.empty((len(self.features), len(table)))
        for column, feature in zip(matrix, self.features, strict=True):
            first, *others = [values[factor][output] for factor, output in feature.parts] or [1.0]
            column[:] = first
            with np.errstate(over="ignore", invalid="ignore"):
                for other in others:
                    column *= other
        return matrix.T

    def unseen_combinations(self, table: pd.DataFrame) -> tuple[Mask, list[str]]:
        """The rows with known categories that no fitted row combines, and those in words."""
        rows, unseen = np.zeros(len(table), dtype=bool), []
        for crossing in self.crossings:
            factors = [cast(Categories, self.factors[place]) for place in crossing.factors]
            cells = pd.MultiIndex.from_arrays([factor.places(table) for factor in factors])
            rows |= (is_unseen := cells.isin(crossing.unseen))
            for places in sorted(cells[is_unseen].unique()):
                names = (
                    f"{listed(columns_in(factor))}={factor.levels[place]!r}"
                    for factor, place in zip(factors, places, strict=True)
                )
                unseen.append(" with ".join(names))
        return rows, list(dict.fromkeys(unseen))


def encode(
    formula: Formula, learnt: Mapping[Factor, Learnt | Grouping], observed: Observed
) -> Encoding:
    """``learnt`` has the factors of the terms, the offsets and the computed effects."""
    offsets = [one_column(factor, learnt[factor]) for factor in formula.offsets]
    in_terms = dict.fromkeys(factor for term in formula.terms for factor in term)
    encoding = _of_terms(formula, {factor: learnt[factor] for factor in in_terms}, observed)
    effects = {
        key.name: own.expression
        if isinstance(own := learnt[key], Grouping)
        else one_column(key, own)
        for key in formula.computed_effects
    }
    names = [name for one in (*offsets, *effects.values()) for name in columns_in(one)]
    inputs = {name: observed.kinds[name] for name in (*names, *formula.absorbed_columns)}
    return replace(
        encoding,
        inputs={**encoding.inputs, **inputs},
        offset=reduce(lambda *pair: Call("add", pair), offsets) if offsets else None,
        absorbed=tuple(tuple(one.name for one in effect) for effect in formula.absorbed),
        computed_effects=effects,
    )


def one_column(factor: Factor, learnt: Learnt | Grouping) -> Expression:
    if isinstance(learnt, Grouping) or len(learnt.full.names) != 1:
        raise InputError(f"{factor.name} must be one column of numbers.")
    return learnt.expression


def _of_terms(
    formula: Formula, learnt: Mapping[Factor, Learnt | Grouping], observed: Observed
) -> Encoding:
    """A model of the intercept alone has it as its one feature."""
    if not formula.terms and formula.absorbed:
        return Encoding({}, (), (), has_intercept=False)
    if not formula.terms:
        return Encoding({}, (), (Feature("Intercept", "Intercept", ()),), has_intercept=False)
    _check_width(sum(len(one.levels) - 1 for one in _groupings(learnt)), learnt)
    coded = {key: one.coded() if isinstance(one, Grouping) else one for key, one in learnt.items()}
    products = _full_rank_products(formula, coded)
    width = sum(prod(len(block.names) for block in blocks) for _, blocks in products)
    # A table may be as wide as it likes, for a penalised fit. It is the expansion that is limited.
    _check_width(width - len(formula.terms), learnt, len(formula.terms))

    distinct = list({id(block): block for _, blocks in products for block in blocks}.values())
    place = {id(block): number for number, block in enumerate(distinct)}
    features = []
    for term, blocks in products:
        # The first factor varies fastest, as in R and formulaic.
        for backwards in product(*(range(len(block.names)) for block in reversed(blocks))):
            chosen = list(zip(blocks, reversed(backwards), strict=True))
            name = ":".join(block.names[output] for block, output in chosen)
            parts = tuple((place[id(block)], output) for block, output in chosen)
            features.append(Feature(name, term, parts))
    counts = Counter(["Intercept", *(feature.name for feature in features)])
    if clashes := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"Two coefficients would be called {clashes[0]!r}. Rename that column.")
    factors = tuple(block.expression for block in distinct)
    inputs = {name: observed.kinds[name] for factor in factors for name in columns_in(factor)}
    crossings = _crossings(factors, features, observed)
    has_intercept = formula.has_intercept and not formula.absorbed
    return Encoding(inputs, factors, tuple(features), has_intercept, crossings=crossings)


def _crossings(
    factors: Sequence[Expression], features: Sequence[Feature], observed: Observed
) -> tuple[Crossing, ...]:
    """The interactions of categories that have an empty cell, and levels that have no weight."""
    groupings = {place: one for place, one in enumerate(factors) if isinstance(one, Categories)}
    crossed = (tuple(place for place, _ in one.parts if place in groupings) for one in features)
    crossings, least = [], 2 if observed.weights is None else 1
    for places in dict.fromkeys(places for places in crossed if len(places) >= least):
        seen = observed.combinations([groupings[place] for place in places])
        cells = product(*(range(len(groupings[place].levels)) for place in places))
        if unseen := tuple(cell for cell in cells if cell not in seen):
            crossings.append(Crossing(places, unseen))
    return tuple(crossings)


def _full_rank_products(
    formula: Formula, coded: Mapping[Factor, Learnt]
) -> list[tuple[str, Sequence[Block]]]:
    """Each term's products of blocks, with a category left out wherever it would be redundant."""
    names = [":".join(factor.name for factor in term) for term in formula.terms]
    if all(len(term) == 1 for term in formula.terms):
        singles = [coded[factor] for (factor,) in formula.terms]
        blocks = [one.reduced or one.full for one in singles]
        if not formula.spans_constant:  # Then the first category stands in for the intercept.
            for place in [place for place, one in enumerate(singles) if one.reduced][:1]:
                blocks[place] = singles[place].full
        return [(name, [block]) for name, block in zip(names, blocks, strict=True)]
    alias = {factor: f"f{place}" for place, factor in enumerate(coded)}
    by_alias = {alias[factor]: one for factor, one in coded.items()}
    structure = library.full_rank(
        [[alias[factor] for factor in term] for term in formula.terms],
        {key: one.reduced is not None for key, one in by_alias.items()},
        formula.spans_constant,
    )

    def block(key: str, is_reduced: bool) -> Block:
        return (by_alias[key].reduced if is_reduced else None) or by_alias[key].full

    return [
        (name, list(starmap(block, parts)))
        for name, term in zip(names, structure, strict=True)
        for parts in term
    ]


def least_added(term: Iterable[Learnt | Grouping]) -> int:
    """The fewest columns that a term's splines and powers add, whatever its categories do."""
    blocks = [one.reduced or one.full for one in term if isinstance(one, Learnt)]
    return max(prod(len(block.names) for block in blocks) - 1, 0)


def check_least_added(added: int) -> None:
    """`encode` has the exact count, but by then each basis has been evaluated on every row."""
    if added > MAX_TERMS:
        raise InputError(
            f"The splines and powers add at least {added:,} columns, and the limit is "
            f"{MAX_TERMS:,}. Use fewer terms, or a lower df or degree."
        )


def _groupings(learnt: Mapping[Factor, Learnt | Grouping]) -> list[Grouping]:
    return [one for one in learnt.values() if isinstance(one, Grouping)]


def _check_width(added: int, learnt: Mapping[Factor, Learnt | Grouping], own: int = 0) -> None:
    if added <= MAX_TERMS:
        return
    advice = "Use fewer terms."
    if groupings := _groupings(learnt):
        widest = max(groupings, key=lambda one: len(one.levels))
        advice = f"{widest.name!r} has {len(widest.levels):,} categories: leave it out."
    raise InputError(
        f"The features make {own + added:,} columns, and the limit is {MAX_TERMS:,}. {advice}"
    )
