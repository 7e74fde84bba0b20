"""What a fitted formula computes from a table's columns, with all that it learnt as plain numbers.

Every class but `PythonCode` is data that a saved model holds and that this file alone interprets.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core import notices
from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.errors import InputError, SteadfitWarning, listed
from steadfit.files import dates
from steadfit.files.columns import is_categorical, level_name
from steadfit.formula import library
from steadfit.formula.cell_types import CellType, is_whole


def _bitwise(function: np.ufunc, *operands: Any) -> Floats:
    """NaN where an operand is not a whole number."""
    values = np.array(np.broadcast_arrays(*operands), dtype=np.float64)
    is_valid = is_whole(values).all(axis=0)
    return np.where(is_valid, function(*np.where(is_valid, values, 0).astype(np.int64)), np.nan)


_UNARY = (
    "abs sqrt cbrt square exp exp2 expm1 log log2 log10 log1p sin cos tan arctan sinh cosh tanh "
    "arcsinh floor ceil sign negative logical_not"
)
_BINARY = (
    "add subtract multiply divide floor_divide mod power minimum maximum less less_equal greater "
    "greater_equal logical_and logical_or"
)
OF_DATES = {"year": dates.year, "month": dates.month, "weekday": dates.weekday}
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    **{name: (getattr(np, name), 2) for name in _BINARY.split()},
    **{name: (function, 1) for name, function in OF_DATES.items()},
    "bitwise_and": (partial(_bitwise, np.bitwise_and), 2),
    "bitwise_or": (partial(_bitwise, np.bitwise_or), 2),
    "invert": (partial(_bitwise, np.invert), 1),
    "equal": (operator.eq, 2),
    "not_equal": (operator.ne, 2),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
"""All that a saved formula can call, with the number of arguments. No entry may be removed."""

MIDNIGHT = " 00:00:00"
EXTRAPOLATIONS = ("warn", "extend", "clip", "zero", "na", "raise")


@dataclass(frozen=True)
class Column:
    name: str

    def evaluate(self, table: pd.DataFrame) -> Any:
        if dates.is_date(column := table[self.name]):
            return dates.as_days(column)
        return column.array if is_categorical(column) else column.to_numpy()


@dataclass(frozen=True)
class Constant:
    value: float | str

    def evaluate(self, table: pd.DataFrame) -> Any:
        return self.value


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Expression", ...]

    def evaluate(self, table: pd.DataFrame) -> Any:
        values = [self._operand(argument, table) for argument in self.arguments]
        if self.function not in ("equal", "not_equal"):
            values = [
                numbers(one, value) for one, value in zip(self.arguments, values, strict=True)
            ]
        elif all(isinstance(value, pd.Categorical) for value in values):
            values = [np.asarray(value, dtype=object) for value in values]
        elif any(isinstance(value, pd.Categorical) for value in values):
            values = [level_name(value) if np.isscalar(value) else value for value in values]
        with np.errstate(all="ignore"):  # Rows that are not finite are dropped, and reported.
            return np.asarray(FUNCTIONS[self.function][0](*values), dtype=np.float64)

    def _operand(self, argument: "Expression", table: pd.DataFrame) -> Any:
        """A calendar, and a date that the formula spells out, go by the column's own clock."""
        is_local = self.function in OF_DATES or any(
            isinstance(one, Constant) for one in self.arguments
        )
        if is_local and isinstance(argument, Column) and dates.is_date(table[argument.name]):
            return dates.as_days(table[argument.name], by_clock=True)
        return argument.evaluate(table)


@dataclass(frozen=True)
class Powers:
    """``p_1(x), ..., p_d(x)``, where ``p_0 = 1 / norms[0]`` and the others follow by

    ``norms[k + 1] p_(k+1) = (x - shifts[k]) p_k - couplings[k] p_(k-1)``.
    """

    argument: "Expression"
    shifts: Floats
    couplings: Floats
    norms: Floats

    def evaluate(self, table: pd.DataFrame) -> Floats:
        x = vector(self.argument, table)
        values = [np.zeros(len(x)), np.full(len(x), 1 / self.norms[0])]
        for shift, coupling, norm in zip(self.shifts, self.couplings, self.norms[1:], strict=True):
            values.append(((x - shift) * values[-1] - coupling * values[-2]) / norm)
        return np.array(values[2:])


@dataclass(frozen=True)
class Spline:
    """The B-splines of a ``degree`` on all of the ``knots``, from the ``first`` one on."""

    argument: "Expression"
    knots: Floats
    degree: int
    first: int
    extrapolation: str

    def evaluate(self, table: pd.DataFrame) -> Floats:
        from scipy.interpolate import BSpline

        x, low, high = vector(self.argument, table), self.knots[0], self.knots[-1]
        is_outside = (x < low) | (x > high)
        if is_outside.any() and self.extrapolation in ("warn", "raise"):
            problem = (
                f"{described(self.argument)} is {x[is_outside][0]:g}, outside the range "
                f"{low:g} to {high:g} on which its spline was fitted"
            )
            if self.extrapolation == "raise":
                raise InputError(f"{problem}.")
            notices.warn(SteadfitWarning(f"{problem}. Its end pieces were extended."), stacklevel=2)
        x = x.clip(low, high) if self.extrapolation == "clip" else x
        basis = np.eye(len(self.knots) - self.degree - 1)[:, self.first :]
        # Copies, because SciPy refuses the unaligned arrays that a Dask worker can receive.
        values = BSpline(self.knots.copy(), basis, self.degree)(x.copy())
        if self.extrapolation in ("zero", "na"):
            values[is_outside] = 0 if self.extrapolation == "zero" else np.nan
        return values.T


@dataclass(frozen=True)
class NaturalSpline:
    """For each knot from the ``first`` on, the natural cubic spline that is 1 at it alone.

    With a ``mixing``, each output is instead the combination of those that one of its rows gives.
    """

    argument: "Expression"
    knots: Floats
    first: int
    mixing: Floats | None = None

    def evaluate(self, table: pd.DataFrame) -> Floats:
        from scipy.interpolate import CubicSpline

        x = vector(self.argument, table)
        at_knots = np.eye(len(self.knots))[:, self.first :]
        at_knots = at_knots if self.mixing is None else at_knots @ self.mixing.T
        spline = CubicSpline(self.knots, at_knots, bc_type="natural")
        inside = x.clip(self.knots[0], self.knots[-1])
        values = spline(inside) + (x - inside)[:, None] * spline(inside, 1)
        # At a knot, the other splines are 0 but for rounding, which would pass for their spread.
        return np.where(np.abs(values) < 1e-14, 0, values).T


@dataclass(frozen=True)
class Categories:
    """Output j is ``coding[j, i]`` on the rows whose category is ``levels[i]``."""

    argument: "Expression"
    levels: tuple[str, ...]
    coding: Floats

    def evaluate(self, table: pd.DataFrame) -> Floats:
        padded = np.column_stack([self.coding, np.full(len(self.coding), np.nan)])
        return padded[:, self.places(table)]

    def places(self, table: pd.DataFrame) -> Indices:
        """Each row's place in ``levels``, or -1 if its cell is missing."""
        codes, names, places = self._looked_up(table)
        if unseen := [repr(name) for name, at in zip(names, places, strict=True) if at is None]:
            raise InputError(
                f"{described(self.argument)} has the categor{'ies' if unseen[1:] else 'y'} "
                f"{listed(unseen)}, which the fit never saw. It knows "
                f"{listed([repr(level) for level in self.levels])}."
            )
        return np.array([*places, -1], dtype=np.intp)[codes]

    def is_unseen(self, table: pd.DataFrame) -> Mask:
        codes, _, places = self._looked_up(table)
        return np.array([*(place is None for place in places), False])[codes]

    def _looked_up(self, table: pd.DataFrame) -> tuple[Indices, list[str], list[int | None]]:
        codes, values = pd.factorize(pd.Series(self.argument.evaluate(table)))
        names = [level_name(value) for value in values]
        return (
            codes,
            names,
            [self._places.get(one, self._places.get(_loose_key(one))) for one in names],
        )

    @cached_property
    def _places(self) -> dict[str | float, int | None]:
        """By name, and by value if only one level has it: 007 may be read as 7, and a day
        as its midnight."""
        places: dict[str | float, int | None] = {}
        for place, level in enumerate(self.levels):
            places[_loose_key(level)] = None if _loose_key(level) in places else place
        return places | {level: place for place, level in enumerate(self.levels)}


@dataclass(frozen=True)
class PythonCode:
    """Any other expression. formulaic runs it, so it cannot be saved.

    ``columns`` and ``types`` are by stand-in name. ``is_rowwise`` is False if its value on a row
    depends on the other rows, as a mean does.
    """

    name: str
    code: str
    columns: Mapping[str, str]
    types: Mapping[str, CellType]
    variables: Mapping[str, Any]
    state: dict[str, Any]
    is_rowwise: bool = True

    def run(self, table: pd.DataFrame) -> Any:
        columns = {key: self.types[key].restored(table[name]) for key, name in self.columns.items()}
        functions = {name: function for name, (function, _) in FUNCTIONS.items()}
        functions |= {name: partial(_of_dates, function) for name, function in OF_DATES.items()}
        names = {**functions, **library.transforms(), **self.variables, **columns}
        try:
            with np.errstate(all="ignore"):
                return library.run(self.code, names, self.state)
        except Exception as error:  # The user's own code may raise anything.
            raise InputError(
                f"Cannot evaluate {self.name}: {type(error).__name__}: {error}"
            ) from error

    def evaluate(self, table: pd.DataFrame) -> Any:
        values = self.run(table)
        values = getattr(values, "__wrapped__", values)
        values = pd.DataFrame(values) if isinstance(values, dict) else values
        if np.ndim(values) not in (1, 2) or len(values) != len(table):
            raise InputError(f"{self.name} must give one value for each row.")
        # Code that is given integers has no value at a fraction.
        integers = [name for key, name in self.columns.items() if self.types[key].is_integer]
        is_valid = np.all([is_whole(table[name].to_numpy()) for name in integers], axis=0)
        if np.ndim(values) == 2:
            return np.where(is_valid, np.asarray(values, dtype=np.float64).T, np.nan)
        column = pd.Series(values).infer_objects()
        column = pd.Series(dates.as_days(column)) if column.dtype.kind == "m" else column
        if column.dtype.kind in "biuf":
            return np.where(is_valid, column.to_numpy(np.float64, na_value=np.nan), np.nan)
        return pd.Categorical(column if is_valid.all() else column.where(is_valid))


Expression = Column | Constant | Call | Powers | Spline | NaturalSpline | Categories | PythonCode


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from walk(argument)
    elif isinstance(expression, Powers | Spline | NaturalSpline | Categories):
        yield from walk(expression.argument)


def is_rowwise(expression: Expression) -> bool:
    return all(part.is_rowwise for part in walk(expression) if isinstance(part, PythonCode))


def columns_in(expression: Expression) -> list[str]:
    names = []
    for part in walk(expression):
        if isinstance(part, Column):
            names.append(part.name)
        elif isinstance(part, PythonCode):
            names += part.columns.values()
    return list(dict.fromkeys(names))


def n_outputs(expression: Expression) -> int:
    """Of anything that can be saved."""
    match expression:
        case Powers(_, shifts):
            return len(shifts)
        case Spline(_, knots, degree, first):
            return len(knots) - degree - 1 - first
        case NaturalSpline(_, knots, first, mixing):
            return len(knots) - first if mixing is None else len(mixing)
        case Categories(_, _, coding):
            return len(coding)
    return 1


def described(expression: Expression) -> str:
    names = listed([repr(name) for name in columns_in(expression)])
    return f"Column {names}" if isinstance(expression, Column) else f"The expression in {names}"


def numbers(expression: Expression, values: Any) -> Floats:
    if isinstance(values, str):
        raise InputError(f"The formula does arithmetic on the text {values!r}.")
    if isinstance(values, pd.Categorical) and set(values.categories) <= {"False", "True"}:
        return np.asarray(values == "True", dtype=np.float64)
    if isinstance(values, pd.Categorical) or np.asarray(values).dtype.kind != "f":
        raise InputError(f"{described(expression)} is not numeric, but the formula needs numbers.")
    return values


def vector(expression: Expression, table: pd.DataFrame) -> Floats:
    """One number for each row."""
    values = numbers(expression, expression.evaluate(table))
    if np.ndim(values) > 1:
        raise InputError(f"{described(expression)} gives several columns where one is needed.")
    return np.broadcast_to(values, len(table))


def outputs(expression: Expression, table: pd.DataFrame) -> Floats:
    """Values of shape (n_outputs, n_rows)."""
    with np.errstate(all="ignore"):
        values = numbers(expression, expression.evaluate(table))
    return values if np.ndim(values) == 2 else np.broadcast_to(values, (1, len(table)))


def _of_dates(function: Callable[[Floats], Floats], column: pd.Series) -> pd.Series:
    """Python code has dates as pandas does, and not as days."""
    if column.dtype.kind != "M":
        raise TypeError(f"{function.__name__} needs dates")
    return pd.Series(function(dates.as_days(column, by_clock=True)), column.index)


def _loose_key(name: str) -> str | float:
    try:
        return float(name)
    except ValueError:
        return name.removesuffix(MIDNIGHT)
