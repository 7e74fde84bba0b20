"""From the syntax of a factor to its expression."""

import ast
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.formula import cell_types
from steadfit.formula.expressions import FUNCTIONS, Call, Column, Constant, Expression, PythonCode
from steadfit.formula.observed import Observed
from steadfit.formula.terms import Factor
from steadfit.formula.transforms import operators
from steadfit.formula.transforms.bases import Bases
from steadfit.formula.transforms.categories import grouping
from steadfit.formula.transforms.learnt import Block, Grouping, Learnt
from steadfit.formula.transforms.operators import NeedsCode

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.USub: "negative",
    ast.Invert: "invert",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
# With one of these arguments, formulaic's own cr is run.
_CR_CODE = ("cyclic", "extrapolation")


class Learner:
    """What a saved model can hold becomes plain expressions, and the rest `PythonCode`."""

    def __init__(self, factor: Factor, observed: Observed, context: Mapping[str, Any]) -> None:
        self._factor, self._observed, self._context = factor, observed, context
        self._table, self._bases = observed.table, Bases(factor.name, observed)
        self._categories = partial(grouping, factor.name, observed)

    def learn(self) -> Learnt | Grouping:
        if self._factor.is_column:
            (name,) = self._factor.columns.values()
            if self._observed.kinds[name] == "number":
                return Learnt(Block(Column(name), [self._factor.name]))
        transforms: dict[str, Callable[..., Learnt | Grouping]] = {
            "C": self._categories,
            "poly": self._bases.poly,
            "bs": self._bases.bs,
            "cr": self._bases.cr,
            "ns": self._bases.ns,
        }
        match self._factor.syntax:
            case ast.Call(ast.Name(name), [first, *_]) as call if name in transforms:
                is_formulaics = name == "cr" and any(one.arg in _CR_CODE for one in call.keywords)
                if not (self._is_callers(name) or is_formulaics):
                    return self._apply(transforms[name], self._expression(first), call)
        expression, name = self._expression(self._factor.syntax), self._factor.name
        values = expression.evaluate(self._table)
        is_season = isinstance(expression, Call) and expression.function in ("month", "weekday")
        if isinstance(values, pd.Categorical) or (is_season and not name.startswith("I(")):
            return self._categories(expression)
        if np.ndim(values) < 2:
            return Learnt(Block(expression, [name]))
        return Learnt(Block(expression, [f"{name}[{place}]" for place in range(len(values))]))

    def _expression(self, syntax: ast.expr) -> Expression:
        try:
            return self._saved(syntax)
        except NeedsCode:
            code = self._code(syntax)
            return replace(code, is_rowwise=_is_rowwise(code, self._table))

    def _saved(self, syntax: ast.expr) -> Expression:
        return operators.as_logic(self._translated(syntax), self._observed)

    def _translated(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name(name) if name in self._factor.columns:
                return Column(self._factor.columns[name])
            case ast.Constant(int(value) | float(value)):
                return Constant(float(value))
            case ast.Constant(str(text)):
                return Constant(text)
            case ast.Name(name) if isinstance(self._context.get(name), Real):
                return Constant(float(self._context[name]))
            case ast.Attribute(ast.Name("np"), "pi" | "e" as name):
                return Constant(getattr(np, name))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return self._call(_OPERATORS.get(type(operator)), [left, right])
            case ast.UnaryOp(operator, operand):
                return self._call(_OPERATORS.get(type(operator)), [operand])
            case ast.Call(ast.Name(name)) if self._is_callers(name):
                raise NeedsCode
            case ast.Call(ast.Name("I"), [argument], []):
                return self._translated(argument)
            case ast.Call(ast.Name("center"), [argument], []):
                return self._bases.scale(self._saved(argument), scale=False)
            case ast.Call(ast.Name("scale"), [argument, *_]):
                return self._apply(self._bases.scale, self._saved(argument), node)
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, []):
                return self._call(name, arguments)
        raise NeedsCode

    def _is_callers(self, name: str) -> bool:
        """Whether the caller has put a function of their own in place of the transform ``name``.

        ``from math import log`` is not that: it means the same, and cannot take a column.
        """
        function = self._context.get(name)
        if isinstance(function, np.ufunc):
            return function is not getattr(np, name, None)
        return inspect.isfunction(function) and not str(function.__module__).startswith("formulaic")

    def _call(self, function: str | None, arguments: list[ast.expr]) -> Call:
        if function not in FUNCTIONS:
            raise NeedsCode
        if (wanted := FUNCTIONS[function][1]) != len(arguments):
            # NumPy would take one more argument for the place to write its result.
            if len(arguments) > wanted:
                raise InputError(
                    f"Cannot evaluate {self._factor.name}: {function} takes {wanted} "
                    f"argument{'s' * (wanted > 1)}."
                    + " For another base, use log10 or log2."
                    * (function == "log")
                )
            raise NeedsCode
        operands = tuple(map(self._translated, arguments))
        return operators.call(function, operands, self._observed, self._factor.name)

    def _code(self, syntax: ast.expr) -> PythonCode:
        names = {node.id for node in ast.walk(syntax) if isinstance(node, ast.Name)}
        columns = {key: name for key, name in self._factor.columns.items() if key in names}
        variables = {name: self._context[name] for name in names if name in self._context}
        types = {
            key: cell_types.as_used(
                self._observed.cell_type(name), self._table[name], key, syntax, self._context
            )
            for key, name in columns.items()
        }
        clean = {key: self._table[name] for key, name in columns.items()}
        code = PythonCode(self._factor.name, ast.unparse(syntax), columns, types, variables, {})
        choices = cell_types.choices(types, clean, syntax)
        for choice in choices if len(choices) > 1 else ():
            with suppress(InputError):
                replace(code, types=choice, state={}).run(self._table)
                return replace(code, types=choice)
        return code

    def _apply(self, transform: Callable[..., Any], argument: Expression, call: ast.Call) -> Any:
        """The other arguments are run once, now, and only what follows from them is kept."""
        options = [self._code(node).run(self._table) for node in call.args[1:]]
        named = {str(one.arg): self._code(one.value).run(self._table) for one in call.keywords}
        try:
            inspect.signature(transform).bind(argument, *options, **named)
            return transform(argument, *options, **named)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot evaluate {self._factor.name}: {error}.") from None


def _is_rowwise(code: PythonCode, table: pd.DataFrame) -> bool:
    whole = code.evaluate(table)
    for rows in (slice(-1, None), slice(0, len(table) // 2 + 1)):
        try:
            part = code.evaluate(table.iloc[rows].reset_index(drop=True))
        except InputError:
            return False
        if isinstance(whole, pd.Categorical):
            is_same = list(map(str, whole[rows])) == list(map(str, part))
        else:
            is_same = np.allclose(whole[..., rows], part, rtol=1e-12, atol=0, equal_nan=True)
        if not is_same:
            return False
    return True
