"""Reading a saved model. Nothing in the file is run, and all of it is checked before use."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError
from steadfit.core.polynomial import MAX_TERMS, Monomials, Polynomial, monomial_powers
from steadfit.diagnostics.noise import NoiseShape, NoiseTerm
from steadfit.formula import expressions, formula_size
from steadfit.formula.encoding import Crossing, Encoding, Feature
from steadfit.formula.expressions import Expression
from steadfit.inference.intervals import NoiseLaw, Uncertainty, column_lengths
from steadfit.methods.predictor import INVERSE_LINKS, Curve, Predictor
from steadfit.methods.relations import Relations
from steadfit.results.saving import FORMAT, FORMAT_VERSION
from steadfit.results.summary import Findings

# A model of 2,500 terms takes about 200 MB, nearly all of it for the standard errors.
MOST_BYTES = 500_000_000
# center and scale can each put two calls in the place of one.
MOST_DEPTH = 2 * formula_size.MOST_DEPTH
MOST_KNOTS = 4 * MAX_TERMS
MOST_NOISE_TERMS = 7

# What version 1 assumes, and version 2 states.
EQUAL_NOISE = {"noise_terms": [], "noise_least_factor": 0}

_WORD_COLUMNS = ("label", "kind", "suspect")


def load(
    path: str | os.PathLike[str], show: Callable[[Findings], object]
) -> tuple[Predictor, Findings]:
    """``show`` is tried on the findings, so that a damaged table fails now and not when shown."""
    document = _document(Path(path))
    with _checking(path, "encoding"):
        encoding = _encoding(document["encoding"])
    with _checking(path, "curve"):
        if document["format_version"] == 1 and document["curve"]["uncertainty"] is not None:
            document["curve"]["uncertainty"] |= EQUAL_NOISE
        curve = _curve(document["curve"], len(encoding.features))
    with _checking(path, "relations"):
        relations = _relations(document.get("relations"), curve.polynomial)
    with _checking(path, "findings"):
        findings = _findings(document["findings"])
        show(findings)
    with _checking(path, "curve"):
        _check_std_errors(curve, findings.coefficients)
    return Predictor(encoding, curve, relations), findings


@contextmanager
def _checking(path: str | os.PathLike[str], part: str) -> Iterator[None]:
    """Python's own words for a value of the wrong shape would mean nothing to the user."""
    try:
        yield
        return
    except InputError as error:
        cause = str(error).rstrip(".")
    except KeyError as error:
        cause = f"it lacks {error}"
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        cause = "a value has the wrong type or length"
    raise InputError(f"The model in {path} is damaged, in {part!r}: {cause}. Save it again.")


def _content(path: Path) -> bytearray:
    """A pipe does not say how long it is, so what is read is counted too."""
    content, size = bytearray(), path.stat().st_size
    with path.open("rb") as stream:
        while size <= MOST_BYTES and (piece := stream.read(2**20)):
            content += piece
            size = max(size, len(content))
    if size > MOST_BYTES:
        raise InputError(
            f"{path} is not a steadfit model: it is over the limit of {MOST_BYTES / 1e6:g} MB."
        )
    return content


def _document(path: Path) -> Any:
    content = _content(path)
    foreign = InputError(f"{path} is not a steadfit model. Make one with save, or with --save.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() not in content[:200] and len(content) > 40:
            raise foreign from None
        raise InputError(
            f"{path} is not a whole steadfit model: it is truncated or damaged ({error})."
        ) from None
    except MemoryError:
        raise InputError(f"There is not enough memory to read the model in {path}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise InputError(f"The model in {path} is damaged: it has no valid format_version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} was saved by a newer steadfit, in format version {version}. This release "
            f"reads up to version {FORMAT_VERSION}: upgrade steadfit."
        )
    return document


def _encoding(saved: Any) -> Encoding:
    inputs = {name: _choice(kind, ("number", "category")) for name, kind in saved["inputs"].items()}
    factors = tuple(_factors(saved["factors"]))
    for factor in factors:
        for name in expressions.columns_in(factor):
            _choice(name, inputs)
    widths = [expressions.n_outputs(factor) for factor in factors]
    features = tuple(
        Feature(
            _typed(feature["name"], str),
            _typed(feature["term"], str),
            tuple(
                (_place(factor, len(factors)), _place(output, widths[factor]))
                for factor, output in feature["parts"]
            ),
        )
        for feature in saved["features"]
    )
    missing = tuple(_typed(mark, str) for mark in _typed(saved["missing"], list))
    crossings = tuple(_crossing(crossing, factors) for crossing in saved.get("crossings", []))
    has_intercept = _typed(saved["has_intercept"], bool)
    return Encoding(inputs, factors, features, has_intercept, missing, crossings)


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
    places = tuple(_place(place, len(factors)) for place in saved["factors"])
    _require(len(places) > 0, "a crossing")
    sizes = [len(_typed(factors[place], expressions.Categories).levels) for place in places]
    unseen = tuple(tuple(starmap(_place, zip(one, sizes, strict=True))) for one in saved["unseen"])
    return Crossing(places, unseen)


def _expression(saved: Any, depth: int = 0) -> Expression:
    match saved["type"]:
        case "column":
            return expressions.Column(_typed(saved["name"], str))
        case "text":
            return expressions.Constant(_typed(saved["value"], str))
        case "number":
            return expressions.Constant(_number(saved["value"]))
        case "call":
            if (function := _typed(saved["function"], str)) not in expressions.FUNCTIONS:
                raise InputError(f"a saved formula may not call {function[:40]!r}")
            _require(len(saved["arguments"]) == expressions.FUNCTIONS[function][1], "a call")
            if depth >= MOST_DEPTH:
                raise InputError(f"its calls are nested deeper than the limit, {MOST_DEPTH}")
            arguments = tuple(_argument(argument, depth + 1) for argument in saved["arguments"])
            return expressions.Call(function, arguments)
        case "powers":
            degree = _place(len(saved["shifts"]) - 1, MAX_TERMS) + 1
            shifts, couplings = (_array(saved[key], degree) for key in ("shifts", "couplings"))
            norms = _array(saved["norms"], degree + 1, positive=True)
            return expressions.Powers(_argument(saved["argument"]), shifts, couplings, norms)
        case "b_spline":
            knots = _knots(saved["knots"])
            return expressions.Spline(
                _argument(saved["argument"]),
                knots,
                _place(saved["degree"], len(knots) // 2),
                _place(saved["first"], 2),
                _choice(saved["extrapolation"], expressions.EXTRAPOLATIONS),
            )
        case "natural_spline":
            knots = _knots(saved["knots"])
            _require((np.diff(knots) > 0).all(), "a spline's knots")
            first, mixing = _place(saved["first"], 2), saved.get("mixing")
            if mixing is not None:
                mixing = _array(mixing, len(mixing), len(knots) - first)
            return expressions.NaturalSpline(_argument(saved["argument"]), knots, first, mixing)
        case "categories":
            levels = tuple(_typed(level, str) for level in saved["levels"])
            _require(max(len(levels), len(saved["coding"])) <= MAX_TERMS + 1, "a list of levels")
            coding = _from_nonzero(saved["coding"], len(levels))
            return expressions.Categories(_argument(saved["argument"]), levels, coding)
    raise InputError(f"{str(saved['type'])[:40]!r} is not a kind of expression")


def _argument(saved: Any, depth: int = 0) -> Expression:
    _choice(saved["type"], ("column", "text", "number", "call"))
    return _expression(saved, depth)


def _curve(saved: Any, n_features: int) -> Curve:
    center, unit = (
        _array(saved["center"], n_features),
        _array(saved["unit"], n_features, positive=True),
    )
    monomials, n_terms = Monomials.linear(center, unit), n_features
    if saved["monomials"] is not None:
        powers = monomial_powers(n_features, len(saved["monomials"][-1]))
        expected = [np.repeat(np.arange(n_features), row).tolist() for row in powers]
        _require(saved["monomials"] == expected, "the list of monomials")
        monomials, n_terms = Monomials(powers, center, unit), len(powers)
    intercept, coef = float(_array(saved["intercept"])), _array(saved["coefficients"], n_terms)
    low, high = map(_number, saved["clip"])
    _require(low < high, "clip")
    return Curve(
        Polynomial(monomials, intercept, coef),
        _choice(saved["link"], INVERSE_LINKS),
        (low, high),
        None if saved["uncertainty"] is None else _uncertainty(saved["uncertainty"], n_terms),
    )


def _relations(saved: Any, polynomial: Polynomial) -> Relations | None:
    if saved is None:
        return None
    n_features, width = len(polynomial.monomials.center), len(polynomial.coef) + 1
    _require(len(saved["combinations"]) <= width <= MAX_TERMS + 1, "the number of relations")
    monomials = replace(
        polynomial.monomials,
        center=_array(saved["center"], n_features),
        unit=_array(saved["unit"], n_features, positive=True),
    )
    combinations = _from_nonzero(saved["combinations"], width)
    return Relations(monomials, combinations, _array(saved["tolerances"], len(combinations)))


def _uncertainty(saved: Any, n_terms: int) -> Uncertainty:
    for key, length in saved.get("lengths", {}).items():
        if len(saved[key]) != _typed(length, int):
            raise InputError(f"{key} has {len(saved[key])} entries, and was saved with {length}")
    _require(0 < len(saved["covariance_root"]) <= n_terms + 1, "the length of covariance_root")
    size = len(saved["noise_quantiles"])
    noise = NoiseLaw(
        _array(saved["noise_probabilities"], max(size, 1), positive=True),
        _array(saved["noise_quantiles"], size),
        float(_array(saved["noise_scale"])),
        float(_array(saved["noise_df"], positive=True)),
    )
    root = _array(saved["covariance_root"], len(saved["covariance_root"]), n_terms + 1)
    thin = [_array(row, n_terms + 1) for row in saved.get("thin_root", [])]
    thin_root = np.reshape(thin, (-1, n_terms + 1))
    _require(len(saved["noise_terms"]) <= MOST_NOISE_TERMS, "the noise's shape")
    terms = tuple(_noise_term(term, n_terms) for term in saved["noise_terms"])
    shape = NoiseShape(terms, float(_array(saved["noise_least_factor"])))
    return Uncertainty(root, thin_root, float(_array(saved["df"], positive=True)), noise, shape)


def _check_std_errors(curve: Curve, coefficients: pd.DataFrame) -> None:
    """The summary's standard errors follow from ``covariance_root``, so each checks the other."""
    if curve.uncertainty is None:
        return
    stated = coefficients["std_error"].to_numpy(np.float64)
    root = curve.uncertainty.root
    with np.errstate(all="ignore"):
        expansion = curve.polynomial.monomials.expansion()[:, -len(stated) :]
        implied = column_lengths(root @ expansion)
        # Far from the origin, a raw coefficient is a small difference of large terms.
        rounding = 1e-9 * column_lengths(root) @ np.abs(expansion)
        is_off = np.abs(implied - stated) > 1e-6 * stated + rounding
    if is_off.any():
        raise InputError("covariance_root does not give the coefficients' standard errors")


def _noise_term(saved: Any, n_terms: int) -> NoiseTerm:
    knots = _array(saved["knots"], max(len(saved["knots"]), 1))
    _require((np.diff(knots) >= 0).all(), "the noise's knots")
    logs = _array(saved["logs"], len(knots))
    _require((np.abs(logs) < 100).all(), "the noise's shape")
    return NoiseTerm(_array(saved["direction"], n_terms), knots, logs)


def _findings(saved: Any) -> Findings:
    words = ("method", "title", "formula", "target", "flag_rule")
    figures = ("scale", "r_squared", "least_squares_rmse")
    values: dict[str, Any] = {key: _typed(saved[key], str) for key in words}
    values |= {key: _typed(saved[key], int) for key in ("n_rows", "n_dropped", "n_flagged")}
    values |= {key: None if saved[key] is None else _number(saved[key]) for key in figures}
    values |= {key: _table(saved[key]) for key in ("coefficients", "tests", "worst")}
    values |= {key: [_typed(text, str) for text in saved[key]] for key in ("remarks", "warnings")}
    label_column = None if saved["label_column"] is None else _typed(saved["label_column"], str)
    return Findings(**values, label_column=label_column, details=_typed(saved["details"], dict))


def _table(saved: Any) -> pd.DataFrame:
    def column(name: str, cells: list[Any]) -> list[Any]:
        if name in _WORD_COLUMNS:
            return cells
        return [
            np.nan if cell is None else float(cell) if isinstance(cell, str) else cell
            for cell in cells
        ]

    columns = {name: column(name, cells) for name, cells in saved["columns"].items()}
    return pd.DataFrame(columns, [_typed(label, str) for label in saved["index"]])


def _knots(saved: Any) -> Floats:
    if len(saved) > MOST_KNOTS:
        raise InputError(f"a spline has more knots than the limit, {MOST_KNOTS:,}")
    knots = _array(saved, len(saved))
    _require(len(knots) >= 2 and knots[0] < knots[-1], "a spline's knots")
    _require((np.diff(knots) >= 0).all(), "a spline's knots")
    return knots


def _from_nonzero(saved: Any, width: int) -> Floats:
    matrix = np.zeros((len(saved), width))
    for row, nonzero in zip(matrix, saved, strict=True):
        for place, value in nonzero:
            row[_place(place, width)] = _array(value)
    return matrix


def _array(saved: Any, *shape: int, positive: bool = False) -> Floats:
    # Left to choose the type, NumPy would give every cell the size of the longest text among them.
    cells = np.array(saved, dtype=object)
    is_numbers = cells.shape == shape and set(map(type, cells.flat)) <= {int, float}
    _require(is_numbers, "a list of numbers")
    array = cells.astype(np.float64)
    _require(np.isfinite(array).all() and (not positive or (array > 0).all()), "a number")
    return array


def _number(saved: Any) -> float:
    return float(saved if saved in ("inf", "-inf") else _array(saved))


def _place(saved: Any, count: int) -> int:
    _require(0 <= _typed(saved, int) < count, f"the position {saved}")
    return saved


def _choice(saved: Any, allowed: Any) -> str:
    _require(_typed(saved, str) in allowed, f"the name {saved[:40]!r}")
    return saved


def _typed(saved: Any, kind: type) -> Any:
    _require(type(saved) is kind, f"the value {repr(saved)[:40]}")
    return saved


def _require(condition: Any, subject: str) -> None:
    if not condition:
        raise InputError(f"{subject} is not valid")
