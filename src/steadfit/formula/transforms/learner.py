"""From the syntax of a factor to its expression."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, listed
from steadfit.core.order_statistics import quantile, spread
from steadfit.core.polynomial import MAX_TERMS
from steadfit.files.columns import level_name
from steadfit.formula import cell_types, library
from steadfit.formula.expressions import (
    EXTRAPOLATIONS,
    FUNCTIONS,
    Call,
    Categories,
    Column,
    Constant,
    Expression,
    NaturalSpline,
    Powers,
    PythonCode,
    Spline,
    described,
    outputs,
)
from steadfit.formula.observed import Distribution, Observed
from steadfit.formula.terms import Factor
from steadfit.formula.transforms import natural_splines, operators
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
# A mean this many spreads from the median would round away half of the other rows' digits.
FARTHEST_MEAN = 1e8


@dataclass(frozen=True)
class Block:
    """An expression, and a name for each of its outputs."""

    expression: Expression
    names: Sequence[str]


@dataclass(frozen=True)
class Learnt:
    """A factor's ``full`` block. One whose outputs sum to 1 has a ``reduced`` block too."""

    full: Block
    reduced: Block | None = None


@dataclass(frozen=True)
class Treatment:
    """The usual dummies, against the ``baseline`` or else the first level."""

    baseline: str | None = None


@dataclass(frozen=True)
class Grouping:
    """A categorical factor. Its dummies are made only once their number is known to be sane."""

    name: str
    argument: Expression
    levels: tuple[str, ...]
    contrasts: Any

    def coded(self) -> Learnt:
        # A lone level keeps its dummy, so that the fit reports the column as redundant.
        return Learnt(self._block(reduced=False), self._block(reduced=len(self.levels) > 1))

    def _block(self, *, reduced: bool) -> Block:
        levels = list(self.levels)
        if isinstance(self.contrasts, Treatment):  # The common case need not wait for formulaic.
            baseline = self.contrasts.baseline or levels[0]
            is_kept = [not reduced or level != baseline for level in levels]
            names = [f"{self.name}[{'T.' * reduced}{one}]" for one in compress(levels, is_kept)]
            return Block(
                Categories(self.argument, self.levels, np.eye(len(levels))[is_kept]), names
            )
        try:
            matrix = self.contrasts.get_coding_matrix(levels, reduced_rank=reduced)
        except ValueError as error:
            raise InputError(f"Cannot code {self.name}: {error}") from None
        template = self.contrasts.get_factor_format(levels, reduced_rank=reduced)
        names = [template.format(name=self.name, field=field) for field in matrix.columns]
        coding = np.ascontiguousarray(matrix.to_numpy(np.float64).T)
        return Block(Categories(self.argument, self.levels, coding), names)


class Learner:
    def __init__(self, factor: Factor, observed: Observed, context: Mapping[str, Any]) -> None:
        self._factor, self._observed, self._context = factor, observed, context
        self._table = observed.table

    def learn(self) -> Learnt | Grouping:
        if self._factor.is_column:
            (name,) = self._factor.columns.values()
            if self._observed.kinds[name] == "number":
                return Learnt(Block(Column(name), [self._factor.name]))
        bases: dict[str, Callable[..., Learnt | Grouping]] = {
            "C": self._categories,
            "poly": self._poly,
            "bs": self._bs,
            "cr": self._cr,
            "ns": self._ns,
        }
        match self._factor.syntax:
            case ast.Call(ast.Name(name), [first, *_]) as call if name in bases:
                is_formulaics = name == "cr" and any(one.arg in _CR_CODE for one in call.keywords)
                if not (self._is_callers(name) or is_formulaics):
                    return self._apply(bases[name], self._expression(first), call)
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
        return operators.as_logic(self._listed(syntax), self._observed)

    def _listed(self, node: ast.expr) -> Expression:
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
                return self._listed(argument)
            case ast.Call(ast.Name("center"), [argument], []):
                return self._scale(self._saved(argument), scale=False)
            case ast.Call(ast.Name("scale"), [argument, *_]):
                return self._apply(self._scale, self._saved(argument), node)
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
        operands = tuple(map(self._listed, arguments))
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

    def _finite(self, argument: Expression) -> Distribution:
        rows = self._observed.numbers(argument)
        if not len(rows.values):
            raise InputError(f"{self._factor.name} has no finite value in any row.")
        return rows

    def _moderate(self, argument: Expression) -> tuple[Floats, Floats]:
        """Values and counts, unless one is so wild that the mean and variance are useless."""
        rows = self._finite(argument)
        x, counts = rows.values, rows.counts
        middle = quantile(x, counts)
        farthest = max(rows.low, rows.high, key=lambda end: abs(end / 2 - middle / 2))
        if not abs(farthest - middle) / counts.sum() < FARTHEST_MEAN * spread(x - middle, counts):
            raise InputError(
                f"{described(argument)} has the value {farthest:g}, so far "
                f"out that {self._factor.name} would lose the digits of all other rows. Use the "
                "column as it is, with degree for a polynomial, or correct that cell."
            )
        return x, counts

    def _scale(
        self, argument: Expression, center: Any = True, scale: Any = True, ddof: float = 1
    ) -> Expression:
        x, counts = self._moderate(argument)
        shift = float(np.average(x, weights=counts) if center is True else center)
        centered = Call("subtract", (argument, Constant(shift)))
        if scale is False:
            return centered
        deviation = np.sqrt(counts @ np.square(x - shift) / max(counts.sum() - ddof, 1))
        return Call(
            "divide", (centered, Constant(float(deviation if scale is True else scale) or 1))
        )

    def _poly(self, argument: Expression, degree: int = 1, raw: bool = False) -> Learnt:
        """Stieltjes's recurrence for the polynomials that are orthonormal on the data."""
        degree = self._count("degree", degree, least=1)
        shifts, couplings, norms = np.zeros(degree), np.zeros(degree), np.ones(degree + 1)
        if not raw:
            x, counts = self._moderate(argument)
            if degree >= (n_values := len(np.unique(x))):
                raise ValueError(f"the degree must be below the number of values, {n_values}")
            norms[0] = np.sqrt(counts.sum())
            previous, current = np.zeros(len(x)), np.sqrt(counts) / norms[0]
            for k in range(degree):
                shifts[k], couplings[k] = (x * current) @ current, norms[k] * (k > 0)
                following = (x - shifts[k]) * current - couplings[k] * previous
                norms[k + 1] = np.linalg.norm(following)
                previous, current = current, following / norms[k + 1]
        powers = Powers(argument, shifts, couplings, norms)
        return Learnt(self._numbered(powers, range(1, degree + 1)))

    def _bs(
        self,
        argument: Expression,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        extrapolation: str = "warn",
    ) -> Learnt:
        degree, x = self._count("degree", degree, least=0), self._finite(argument)
        if extrapolation not in EXTRAPOLATIONS:
            raise ValueError(f"extrapolation must be one of {listed(EXTRAPOLATIONS)}")
        least = degree + bool(include_intercept)
        n_inner = None if df is None else self._count("df", df, least=max(least, 1)) - least
        ends = _knots(x, n_inner, knots, lower_bound, upper_bound)
        padded = np.pad(ends, degree, mode="edge")

        def block(first: int) -> Block:
            spline = Spline(argument, padded, degree, first, extrapolation)
            return self._numbered(spline, range(first, len(ends) + degree - 1))

        return Learnt(block(0), block(1)) if include_intercept else Learnt(block(1))

    def _cr(
        self,
        argument: Expression,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> Learnt:
        """Each of the ``constraints`` takes away a column, so for a ``df`` it adds a knot."""
        if df is None and knots is None:
            raise ValueError("it needs df or knots")
        if (is_centered := isinstance(constraints, str)) and constraints != "center":
            raise ValueError("constraints must be 'center' or a matrix")
        n_lost = 0 if constraints is None else len(np.atleast_2d(constraints))
        least, x = 1 if n_lost else 2, self._finite(argument)
        n_inner = None if df is None else self._count("df", df, least=least) - 2 + n_lost
        ends = _different(_knots(x.distinct(), n_inner, knots, lower_bound, upper_bound))
        if n_lost:
            rows = natural_splines.centering(ends, x) if is_centered else constraints
            rows = np.atleast_2d(np.asarray(rows, dtype=np.float64))
            if rows.shape[1:] != ends.shape or n_lost >= len(ends) or not np.isfinite(rows).all():
                raise ValueError(f"constraints needs {len(ends)} columns, and fewer rows than that")
            return Learnt(self._mixed(argument, ends, natural_splines.null_space(rows)))
        full, reduced = (
            self._numbered(NaturalSpline(argument, ends, first), range(first + 1, len(ends) + 1))
            for first in (0, 1)
        )
        return Learnt(full, reduced)

    def _ns(
        self,
        argument: Expression,
        df: int | None = None,
        knots: Any = None,
        intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> Learnt:
        """Unlike `_cr`, it counts tied rows for its knots, and no constant among its ``df``."""
        least = 1 + bool(intercept)
        n_inner = None if df is None else self._count("df", df, least=least) - least
        ends = _different(_knots(self._finite(argument), n_inner, knots, lower_bound, upper_bound))

        def block(has_constant: bool) -> Block:
            mixing = natural_splines.from_b_splines(ends, intercept=has_constant)
            return self._mixed(argument, ends, mixing)

        return Learnt(block(True), block(False)) if intercept else Learnt(block(False))

    def _mixed(self, argument: Expression, knots: Floats, mixing: Floats) -> Block:
        return self._numbered(NaturalSpline(argument, knots, 0, mixing), range(1, len(mixing) + 1))

    def _categories(
        self, argument: Expression, contrasts: Any = None, *, levels: Any = None
    ) -> Grouping:
        seen = self._observed.levels(argument)
        ordered = seen if levels is None else _listed_levels(levels, seen)
        if unlisted := [repr(level) for level in sorted(set(seen) - set(ordered))]:
            raise ValueError(f"levels lacks {listed(unlisted)}")
        if contrasts is None:
            baseline = self._weighted_baseline(argument, ordered) if levels is None else []
            coding = Treatment(*baseline)
        else:
            coding = _stated_contrasts(contrasts, ordered)
        return Grouping(self._factor.name, argument, tuple(dict.fromkeys(ordered)), coding)

    def _weighted_baseline(self, argument: Expression, levels: Sequence[str]) -> list[str]:
        """The first level that has weight, if some row has none: any other is no baseline."""
        if self._observed.weights is None:
            return []
        factor = Categories(argument, tuple(levels), np.empty((0, len(levels))))
        seen = sorted(place for (place,) in self._observed.combinations([factor]) if place >= 0)
        return [levels[place] for place in seen[:1]]

    def _numbered(self, expression: Expression, numbers: range) -> Block:
        return Block(expression, [f"{self._factor.name}[{number}]" for number in numbers])

    def _count(self, name: str, value: Any, *, least: int) -> int:
        if not isinstance(value, Integral) or not least <= int(value) <= MAX_TERMS:
            raise ValueError(f"{name} must be a whole number from {least} to {MAX_TERMS:,}")
        return int(value)


def _stated_contrasts(contrasts: Any, levels: Sequence[str]) -> Any:
    kinds = library.contrasts()
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    if not isinstance(contrasts, kinds.Contrasts):
        contrasts = kinds.CustomContrasts(contrasts)
    if isinstance(contrasts, kinds.CustomContrasts):
        coding = np.asarray(contrasts.contrasts, dtype=np.float64)
        if coding.ndim != 2 or not np.isfinite(coding).all():
            raise ValueError("contrasts must be a matrix of numbers, or such as contr.sum")
    is_treatment = isinstance(contrasts, kinds.TreatmentContrasts)
    if is_treatment and contrasts.base is not kinds.TreatmentContrasts().base:
        return type(contrasts)(base=_level(contrasts.base, levels))
    return contrasts


def _level(value: Any, levels: Collection[str]) -> str:
    """The one of the ``levels`` that the user means by ``value``.

    A comparison's levels are named 0 and 1, and True equals 1, as 7 equals a file's code 007.
    """
    if (name := level_name(value)) in levels:
        return name
    wanted = cell_types.value_of(name)
    equal = [level for level in levels if cell_types.value_of(level) == wanted]
    return equal[0] if len(equal) == 1 else name


def _listed_levels(levels: Any, seen: Collection[str]) -> list[str]:
    most = MAX_TERMS + 1  # The first has no dummy.
    if len(names := list(islice(levels, most + 1))) > most:
        raise ValueError(f"levels lists more categories than the limit, {most:,}")
    known = set(seen)
    return [_level(name, known) for name in names]


def _knots(x: Distribution, n_inner: int | None, inner: Any, low: Any, high: Any) -> Floats:
    """The ends, and between them the ``inner`` knots or ``n_inner`` quantiles of ``x``."""
    if n_inner is not None and inner is not None:
        raise ValueError("give df or knots, not both")
    low, high = float(x.low if low is None else low), float(x.high if high is None else high)
    if inner is None:
        x, shares = x.within(low, high), np.linspace(0, 1, (n_inner or 0) + 2)[1:-1]
        inner = x.quantiles(shares) if len(x.values) else []
    inner = np.sort(np.ravel(inner).astype(np.float64))
    if not (low < high and ((low < inner) & (inner < high)).all()):
        raise ValueError(
            f"the knots must lie strictly between {low:g} and {high:g}. If many rows tie, "
            "lower df or give knots"
        )
    return np.array([low, *inner, high])


def _different(knots: Floats) -> Floats:
    if len(ties := knots[1:][np.diff(knots) == 0]):
        raise ValueError(f"two knots are at {ties[0]:g}. If many rows tie, lower df or give knots")
    return knots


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


def is_finite(learnt: Learnt | Grouping, table: pd.DataFrame) -> Any:
    """Whether the factor has a value in each row."""
    if isinstance(learnt, Grouping):
        return pd.notna(learnt.argument.evaluate(table))
    return np.isfinite(outputs(learnt.full.expression, table)).all(axis=0)
