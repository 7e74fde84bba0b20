"""Giving a formula's Python code each column as the user's table has it.

A clean column holds floats or the names of categories. Code that tests a Boolean, looks up an
integer or compares ordered categories needs the values back, and alike in every table and part.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.files.columns import is_categorical, level_name, sorted_levels
from steadfit.files.source import tidy_name

# Floats hold every whole number below this.
EXACT_INTEGERS = 2.0**53
BOOLEANS = {"False": False, "True": True}

_INT64 = (-EXACT_INTEGERS, EXACT_INTEGERS)
_LOOKUPS = ("isin", "map", "replace", "eq", "ne")


@dataclass(frozen=True)
class CellType:
    """``values`` has the cell behind each category's name, unless that is the name itself.

    ``categories`` names those of a pandas categorical, in order.
    """

    is_integer: bool = False
    is_boolean: bool = False
    values: Mapping[str, Any] = field(default_factory=dict)
    categories: tuple[str, ...] | None = None
    is_ordered: bool = False

    @classmethod
    def of(cls, raw: pd.Series, clean: pd.Series) -> "CellType":
        if not is_categorical(clean):
            return cls(is_integer=pd.api.types.infer_dtype(raw) == "integer")
        own = (raw.cat.categories if is_categorical(raw) else raw.dropna().unique()).tolist()
        cells = {level_name(one): tidy_name(one) if isinstance(one, str) else one for one in own}
        values = {name: one for name, one in cells.items() if not _is_name(one, name)}
        if not is_categorical(raw):
            return cls(False, is_boolean(clean), values)
        return cls(False, is_boolean(clean), values, tuple(cells), bool(raw.cat.ordered))

    def plus(self, other: "CellType") -> "CellType":
        """Of two parts of one column."""
        is_alike = self.categories == other.categories
        names = {*(self.categories or ()), *(other.categories or ())}
        return CellType(
            self.is_integer and other.is_integer,
            self.is_boolean and other.is_boolean,
            {**other.values, **self.values},
            self.categories if is_alike else tuple(sorted_levels(names)),
            self.is_ordered and is_alike,
        )

    def restored(self, clean: pd.Series) -> pd.Series:
        if clean.dtype.kind == "f":
            return clean.clip(*_INT64).astype(np.int64) if self.is_integer else clean
        if clean.dtype.kind in "mM":
            return clean
        codes, names = pd.factorize(clean)
        if self.categories is None:
            cells: Any = self._cells(list(names), clean.name).take(codes)
        else:
            every = list(dict.fromkeys([*self.categories, *names]))
            if self.is_ordered and (new := every[len(self.categories) :]):
                raise InputError(
                    f"Column {clean.name!r} has the category {new[0]!r}, which has no place in "
                    "the order that the fit saw."
                )
            places = pd.Index(every, dtype=object).get_indexer(pd.Index(list(names), dtype=object))
            levels = self._cells(every, clean.name)
            cells = pd.Categorical.from_codes(places[codes], levels, ordered=self.is_ordered)
        return pd.Series(cells, clean.index, name=clean.name)

    def _cells(self, names: list[str], column: object) -> pd.Index:
        if self.is_boolean:
            known = BOOLEANS | {"0": False, "1": True}
            if strays := [name for name in names if name not in known]:
                raise InputError(f"Column {column!r} must be True or False, but has {strays[0]!r}.")
            return pd.Index([known[name] for name in names], dtype=bool)
        cells = [self.values.get(name, name) for name in names]
        if self.values and all(isinstance(one, Real) for one in self.values.values()):
            cells = [value_of(one) if isinstance(one, str) else one for one in cells]
        return pd.Index(cells, tupleize_cols=False)


def value_of(name: str) -> float | str:
    """The number or Boolean that a category's name spells, or else the name."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(name)
    return BOOLEANS.get(name, name)


def is_boolean(clean: pd.Series) -> bool:
    return is_categorical(clean) and set(clean.cat.categories) <= BOOLEANS.keys()


def is_whole(values: Any) -> Any:
    return (values == np.round(values)) & (np.abs(values) < EXACT_INTEGERS)


def as_used(
    own: CellType, clean: pd.Series, stand_in: str, syntax: ast.expr, context: Mapping[str, Any]
) -> CellType:
    """The type for the place where ``syntax`` has this column's ``stand_in``.

    Any column of categories answers to ``.str`` and ``.cat``, and is looked up by a category's
    name: a file does not say whether its codes are 1 or "1".
    """
    if not is_categorical(clean):
        return own
    plain = replace(own, categories=None) if own.is_boolean else own
    for node in ast.walk(syntax):
        match node:
            case ast.Attribute(ast.Name(name), "str") if name == stand_in:
                text = {key: one for key, one in own.values.items() if isinstance(one, str)}
                return CellType(values=text)
            case ast.Attribute(ast.Name(name), "cat") if name == stand_in:
                return replace(own, categories=own.categories or tuple(clean.cat.categories))
    keys = {level_name(key): key for key in _keys(stand_in, syntax, context)}
    if own.is_boolean and not any(isinstance(key, str) for key in keys.values()):
        return plain
    return replace(plain, is_boolean=False, values={**own.values, **keys})


def choices(
    types: Mapping[str, CellType], clean: Mapping[str, pd.Series], syntax: ast.expr
) -> list[Mapping[str, CellType]]:
    """The ways to give code its columns, to be tried in order until it runs.

    Integers overflow without a word, so they are first given as floats. Text is last given as a
    pandas categorical, for a function that asks for its codes.
    """
    ways = [types]
    if any(one.is_integer for one in types.values()) and not _makes_text(syntax):
        ways.insert(0, {key: replace(one, is_integer=False) for key, one in types.items()})
    coded = {
        key: replace(one, categories=tuple(clean[key].cat.categories))
        for key, one in types.items()
        if is_categorical(clean[key]) and not (one.categories or one.is_boolean)
    }
    return ways + [{**choice, **coded} for choice in ways if coded]


def _makes_text(syntax: ast.expr) -> bool:
    """Whether the code may write a number as text, where 1 and 1.0 differ."""
    words = {"str", "repr", "format", "string", "U"}
    return any(
        isinstance(node, ast.JoinedStr)
        or any(getattr(node, key, None) in words for key in ("id", "attr"))
        or (isinstance(node, ast.Constant) and node.value in words)
        for node in ast.walk(syntax)
    )


def _keys(stand_in: str, syntax: ast.expr, context: Mapping[str, Any]) -> Iterator[Any]:
    """The constants that the column is tested against, or looked up among."""
    for node in ast.walk(syntax):
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                pairs = [(left, right), (right, left)]
            case ast.Call(ast.Attribute(owner, method), [first, *_]) if method in _LOOKUPS:
                pairs = [(owner, first)]
            case ast.Call(ast.Attribute(ast.Name("np"), "isin"), [first, second, *_]):
                pairs = [(first, second)]
            case _:
                continue
        for column, other in pairs:
            if isinstance(column, ast.Name) and column.id == stand_in:
                value = _constant(other, context)
                items = value if isinstance(value, list | tuple | set | dict | range) else [value]
                yield from (item for item in items if isinstance(item, str | Real))


def _constant(node: ast.expr, context: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return context.get(node.id)
    with suppress(TypeError, ValueError):
        return ast.literal_eval(node)
    return None


def _is_name(cell: object, name: str) -> bool:
    return isinstance(cell, str) and cell == name
