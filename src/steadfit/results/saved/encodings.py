"""Reading the formula of a saved model."""

from collections.abc import Iterator, Mapping
from itertools import starmap
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError
from steadfit.core.polynomial import MAX_TERMS
from steadfit.files.dates import ORDERS
from steadfit.formula import expressions, formula_size
from steadfit.formula.encoding import Crossing, Encoding, Feature
from steadfit.formula.expressions import Expression
from steadfit.results.saved import valid

# center and scale can each put two calls in the place of one.
MOST_DEPTH = 2 * formula_size.MOST_DEPTH
MOST_KNOTS = 4 * MAX_TERMS


def encoding(saved: Any) -> Encoding:
    inputs, factors = kinds(saved["inputs"]), tuple(_factors(saved["factors"]))
    for factor in factors:
        _check_columns(factor, inputs)
    widths = [expressions.n_outputs(factor) for factor in factors]
    features = tuple(
        Feature(
            valid.typed(feature["name"], str),
            valid.typed(feature["term"], str),
            tuple(
                (valid.place(factor, len(factors)), valid.place(output, widths[factor]))
                for factor, output in feature["parts"]
            ),
        )
        for feature in saved["features"]
    )
    missing = tuple(valid.typed(mark, str) for mark in valid.typed(saved["missing"], list))
    crossings = tuple(_crossing(crossing, factors) for crossing in saved.get("crossings", []))
    has_intercept = valid.typed(saved["has_intercept"], bool)
    offset, orders = saved.get("offset"), saved.get("date_orders", {})
    return Encoding(
        inputs,
        factors,
        features,
        has_intercept,
        missing,
        crossings,
        None if offset is None else one_column(offset, inputs),
        date_orders={name: valid.choice(order, ORDERS) for name, order in orders.items()},
    )


def kinds(saved: Any) -> dict[str, str]:
    return {
        name: valid.choice(kind, ("number", "category", "date")) for name, kind in saved.items()
    }


def one_column(saved: Any, inputs: Mapping[str, str]) -> Expression:
    expression = _expression(saved)
    valid.require(expressions.n_outputs(expression) == 1, "an expression's width")
    _check_columns(expression, inputs)
    return expression


def _check_columns(expression: Expression, inputs: Mapping[str, str]) -> None:
    for name in expressions.columns_in(expression):
        valid.choice(name, inputs)


def _factors(saved: Any) -> Iterator[Expression]:
    """A few bytes can stand for a large matrix, so stop at more outputs than any fit has."""
    added = 0
    for factor in map(_expression, saved):
        width = expressions.n_outputs(factor)
        added += max(width - 1, 0)
        if width > MAX_TERMS + 1 or added > 2 * MAX_TERMS:
            raise InputError(f"its terms add more columns than the limit, {MAX_TERMS:,}")
        yield factor


def _crossing(saved: Any, factors: tuple[Expression, ...]) -> Crossing:
    places = tuple(valid.place(place, len(factors)) for place in saved["factors"])
    valid.require(len(places) > 0, "a crossing")
    sizes = [len(valid.typed(factors[place], expressions.Categories).levels) for place in places]
    unseen = tuple(
        tuple(starmap(valid.place, zip(one, sizes, strict=True))) for one in saved["unseen"]
    )
    return Crossing(places, unseen)


def _expression(saved: Any, depth: int = 0) -> Expression:
    match saved["type"]:
        case "column":
            return expressions.Column(valid.typed(saved["name"], str))
        case "text":
            return expressions.Constant(valid.typed(saved["value"], str))
        case "number":
            return expressions.Constant(valid.number(saved["value"]))
        case "call":
            if (function := valid.typed(saved["function"], str)) not in expressions.FUNCTIONS:
                raise InputError(f"a saved formula may not call {function[:40]!r}")
            valid.require(len(saved["arguments"]) == expressions.FUNCTIONS[function][1], "a call")
            if depth >= MOST_DEPTH:
                raise InputError(f"its calls are nested deeper than the limit, {MOST_DEPTH}")
            arguments = tuple(_argument(one, depth + 1) for one in saved["arguments"])
            return expressions.Call(function, arguments)
        case "powers":
            degree = valid.place(len(saved["shifts"]) - 1, MAX_TERMS) + 1
            shifts, couplings = (valid.array(saved[key], degree) for key in ("shifts", "couplings"))
            norms = valid.array(saved["norms"], degree + 1, positive=True)
            return expressions.Powers(_argument(saved["argument"]), shifts, couplings, norms)
        case "b_spline":
            knots = _knots(saved["knots"])
            return expressions.Spline(
                _argument(saved["argument"]),
                knots,
                valid.place(saved["degree"], len(knots) // 2),
                valid.place(saved["first"], 2),
                valid.choice(saved["extrapolation"], expressions.EXTRAPOLATIONS),
            )
        case "natural_spline":
            knots = _knots(saved["knots"])
            valid.require((np.diff(knots) > 0).all(), "a spline's knots")
            first, mixing = valid.place(saved["first"], 2), saved.get("mixing")
            if mixing is not None:
                mixing = valid.array(mixing, len(mixing), len(knots) - first)
            return expressions.NaturalSpline(_argument(saved["argument"]), knots, first, mixing)
        case "categories":
            levels = tuple(valid.typed(level, str) for level in saved["levels"])
            valid.require(
                max(len(levels), len(saved["coding"])) <= MAX_TERMS + 1, "a list of levels"
            )
            coding = valid.from_nonzero(saved["coding"], len(levels))
            return expressions.Categories(_argument(saved["argument"]), levels, coding)
    raise InputError(f"{str(saved['type'])[:40]!r} is not a kind of expression")


def _argument(saved: Any, depth: int = 0) -> Expression:
    valid.choice(saved["type"], ("column", "text", "number", "call"))
    return _expression(saved, depth)


def _knots(saved: Any) -> Floats:
    if len(saved) > MOST_KNOTS:
        raise InputError(f"a spline has more knots than the limit, {MOST_KNOTS:,}")
    knots = valid.array(saved, len(saved))
    valid.require(len(knots) >= 2 and knots[0] < knots[-1], "a spline's knots")
    valid.require((np.diff(knots) >= 0).all(), "a spline's knots")
    return knots
