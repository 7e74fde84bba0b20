"""A model as the user states it: a response, terms, offsets and absorbed effects."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from steadfit.core.errors import InputError, backticked
from steadfit.files.source import Source


@dataclass(frozen=True)
class Factor:
    """A Python expression. ``columns`` says which column each of its stand-in names is."""

    name: str
    syntax: ast.expr = field(compare=False)
    columns: Mapping[str, str] = field(compare=False)

    @classmethod
    def of_column(cls, name: str) -> "Factor":
        return cls(name, ast.Name("_column0_"), {"_column0_": name})

    @property
    def is_column(self) -> bool:
        return isinstance(self.syntax, ast.Name) and self.syntax.id in self.columns

    @property
    def spelt(self) -> str:
        """As a formula must have it."""
        return backticked(self.name) if self.is_column else self.name

    @property
    def declared_category(self) -> str | None:
        """The column, if this is ``C(column, ...)``."""
        match self.syntax:
            case ast.Call(ast.Name("C"), [ast.Name(stand_in), *_]):
                return self.columns.get(stand_in)
        return None


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    """Each term is a product of factors. ``optional`` columns were not asked for by name.

    ``context`` holds the caller's variables, which Python expressions may use. With ``trials``, the
    target is the share of them that succeeded. Each ``absorbed`` effect crosses some factors.
    """

    text: str | None
    target: Factor
    terms: tuple[Term, ...]
    has_intercept: bool = True
    optional: frozenset[str] = frozenset()
    context: Mapping[str, Any] = field(default_factory=dict)
    offsets: tuple[Factor, ...] = ()
    trials: Factor | None = None
    absorbed: tuple[Term, ...] = ()

    @cached_property
    def factors(self) -> list[Factor]:
        """The target, and then each different factor but for columns that are only absorbed."""
        in_terms = (one for term in self.terms for one in term)
        others = [*self.offsets, *filter(None, [self.trials]), *self.computed_effects]
        return list(dict.fromkeys([self.target, *in_terms, *others]))

    @property
    def computed_effects(self) -> list[Factor]:
        """The absorbed factors that are expressions, such as ``year(day)``."""
        return [one for effect in self.absorbed for one in effect if not one.is_column]

    @property
    def absorbed_columns(self) -> list[str]:
        """Those whose own cells are an effect's levels."""
        return [one.name for effect in self.absorbed for one in effect if one.is_column]

    @property
    def spans_constant(self) -> bool:
        return self.has_intercept or bool(self.absorbed)

    @property
    def written(self) -> str:
        """Its text, or what a target and features amount to. That is shown, and never parsed."""
        if self.text is not None:
            return self.text
        target, *features = (factor.spelt for factor in self.factors)
        return f"{target} ~ {' + '.join(features)}"


def from_columns(
    source: Source, target: str, features: Sequence[str] | None, reserved: Sequence[str] = ()
) -> Formula:
    """``target`` on the ``features``, or on all columns but the ``reserved``. No name is parsed."""
    target = source.require(target)
    names = [source.require(name) for name in features or ()]
    if target in names:
        raise InputError(f"{target!r} is the target, so it cannot also be one of the --features.")
    others = [] if features else [name for name in source.names if name not in (target, *reserved)]
    terms = tuple((Factor.of_column(name),) for name in dict.fromkeys(names or others))
    return Formula(None, Factor.of_column(target), terms, optional=frozenset(others))
