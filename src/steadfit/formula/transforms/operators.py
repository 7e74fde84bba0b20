"""What an operator of a formula means, which depends on whether its operands are Boolean, whole
numbers or categories. A saved `Call` knows only floats and names, so this is settled at the fit."""

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.files import dates
from steadfit.files.columns import is_categorical
from steadfit.formula.cell_types import is_boolean, is_whole
from steadfit.formula.expressions import (
    OF_DATES,
    Call,
    Column,
    Constant,
    Expression,
    columns_in,
    vector,
)
from steadfit.formula.observed import Observed

LOGICAL = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}
_EQUALITIES = ("equal", "not_equal")
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
_KEEPING_TYPE = ("abs", "multiply", "minimum", "maximum")


class NeedsCode(Exception):
    """The syntax needs something that a saved model cannot hold."""


def call(function: str, operands: tuple[Expression, ...], observed: Observed, name: str) -> Call:
    """The call that has pandas' value. ``name`` is that of the factor, for messages."""
    table = observed.table
    if any(_is_date(one, table) for one in operands):
        operands = tuple(_in_days(one, name) for one in operands)
    elif function in OF_DATES:
        raise InputError(f"Cannot evaluate {name}: {function} takes a column of dates.")
    if function in _EQUALITIES:
        return Call(function, _comparable(operands, table))
    if function in LOGICAL:
        return _on_bits(function, operands, table, name)
    if function in (*_ORDERINGS, "add", "where"):
        values = operands[1:] if function == "where" else operands
        n_text = sum(_is_text(one, table) for one in values)
        if n_text == len(values) or (n_text and function != "add"):
            raise NeedsCode
    return Call(function, operands)


def as_logic(expression: Expression, observed: Observed) -> Expression:
    """If ``&``, ``|`` and ``~`` meet only columns of 0 and 1, then those stand for Booleans."""
    if not isinstance(expression, Call):
        return expression
    arguments = tuple(as_logic(one, observed) for one in expression.arguments)
    if expression.function not in LOGICAL:
        return Call(expression.function, arguments)
    if all(_is_indicator(one, observed) for one in arguments):
        return Call(LOGICAL[expression.function], arguments)
    return expression


def _comparable(operands: tuple[Expression, ...], table: pd.DataFrame) -> tuple[Expression, ...]:
    """Categories are compared by name, with one another or with a constant."""
    if not any(_is_text(one, table) for one in operands):
        return tuple(
            Call("logical_and", (one, Constant(1.0)))
            if isinstance(one, Column) and _is_boolean(one, table)
            else one
            for one in operands
        )
    folded = tuple(
        Constant(float(one.evaluate(table)))
        if isinstance(one, Call) and not columns_in(one)
        else one
        for one in operands
    )
    if any(isinstance(one, Constant) for one in folded):
        return folded
    if not all(_is_text(one, table) for one in folded):
        raise NeedsCode
    return folded


def _on_bits(
    function: str, operands: tuple[Expression, ...], table: pd.DataFrame, name: str
) -> Call:
    are_boolean = [_is_boolean(one, table) for one in operands]
    for operand, is_logical in zip(operands, are_boolean, strict=True):
        x = np.empty(0) if is_logical else vector(operand, table)
        if len(strays := x[np.isfinite(x) & ~is_whole(x)]):
            raise InputError(
                f"Cannot evaluate {name}: &, | and ~ take Booleans, or whole numbers below 2**53, "
                f"and got {strays[0]:g}. Put each comparison in brackets: (a > 0) & (b > 0)."
            )
    # pandas makes a Boolean of `integer | Boolean`.
    is_logic = any(are_boolean) if function == "bitwise_or" else all(are_boolean)
    return Call(LOGICAL[function] if is_logic else function, operands)


def _is_boolean(expression: Expression, table: pd.DataFrame) -> bool:
    match expression:
        case Column(name):
            return is_boolean(table[name])
        case Call("bitwise_and", arguments):
            return any(_is_boolean(one, table) for one in arguments)
        case Call("where", (_, first, second)):
            return _is_boolean(first, table) and _is_boolean(second, table)
        case Call(function, arguments) if function in _KEEPING_TYPE:
            return all(_is_boolean(one, table) for one in arguments)
        case Call(function):
            return function in (*_EQUALITIES, *_ORDERINGS, *LOGICAL.values())
    return False


def _is_date(expression: Expression, table: pd.DataFrame) -> bool:
    """A date that is moved by some days is still one."""
    match expression:
        case Column(name):
            return dates.is_date(table[name])
        case Call("add" | "subtract" | "minimum" | "maximum", arguments):
            n_dates = sum(_is_date(one, table) for one in arguments)
            return n_dates == 1 or (n_dates == 2 and expression.function.startswith("m"))
    return False


def _in_days(operand: Expression, name: str) -> Expression:
    if not (isinstance(operand, Constant) and isinstance(operand.value, str)):
        return operand
    date, *others = dates.readings(pd.Series([operand.value]), None).values()
    if date.hasnans or not all(map(date.equals, others)):
        raise InputError(f"Cannot evaluate {name}: write {operand.value!r} as year-month-day.")
    return Constant(float(dates.as_days(date)[0]))


def _is_text(expression: Expression, table: pd.DataFrame) -> bool:
    if isinstance(expression, Column):
        return is_categorical(column := table[expression.name]) and not is_boolean(column)
    return isinstance(expression, Constant) and isinstance(expression.value, str)


def _is_indicator(expression: Expression, observed: Observed) -> bool:
    if _is_boolean(expression, observed.table):
        return True
    if not columns_in(expression):
        return False
    rows = observed.numbers(expression)
    return rows.low >= 0 and rows.high <= 1
