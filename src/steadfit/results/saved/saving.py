"""Writing a model as JSON. docs/saved-models.md defines the format, and `loading` reads it."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError
from steadfit.core.version import __version__
from steadfit.files.writing import replacing
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import (
    Call,
    Categories,
    Column,
    Constant,
    Expression,
    NaturalSpline,
    Powers,
    PythonCode,
    Spline,
    walk,
)
from steadfit.model.checking import Checker
from steadfit.model.curve import Curve
from steadfit.model.effects import Effect
from steadfit.model.relations import NullVector, Relations
from steadfit.model.residuals import Deviance, Scaled
from steadfit.results.models import FittedModel, SavedModel
from steadfit.results.summary import Summary

FORMAT = "steadfit model"
FORMAT_VERSION = 2


def save(model: FittedModel | SavedModel, path: str | os.PathLike[str]) -> None:
    predictor = model.predictor
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "steadfit_version": __version__,
        "encoding": describe_encoding(predictor.encoding),
        "curve": _curve(predictor.curve),
        "relations": predictor.relations and _relations(predictor.relations),
        "effects": [_effect(effect) for effect in predictor.effects],
        "null_vector": predictor.null_vector and _null_vector(predictor.null_vector),
        "precision_column": predictor.precision,
        "checks": model.checker and _checks(model.checker),
        "findings": _summary(model.summary),
    }
    text = json.dumps(as_json_value(document), indent=1, allow_nan=False)
    with replacing(path) as stream:
        stream.write(f"{text}\n".encode())


def describe_encoding(encoding: Encoding) -> dict[str, Any]:
    """Raises an `InputError` if the formula needs code to be run."""
    return {
        "inputs": encoding.inputs,
        "factors": [_expression(factor) for factor in encoding.factors],
        "features": [
            {"name": feature.name, "term": feature.term, "parts": feature.parts}
            for feature in encoding.features
        ],
        "has_intercept": encoding.has_intercept,
        "missing": encoding.missing,
        "crossings": [{"factors": one.factors, "unseen": one.unseen} for one in encoding.crossings],
        "offset": encoding.offset and _expression(encoding.offset),
        "date_orders": encoding.date_orders,
    }


def _effect(effect: Effect) -> dict[str, Any]:
    index = effect.values.index
    return {
        "columns": effect.columns,
        "computed": {name: _expression(one) for name, one in effect.computed.items()},
        "levels": [index.get_level_values(place).tolist() for place in range(index.nlevels)],
        "values": effect.values.to_numpy(),
        "counts": effect.counts,
    }


def _checks(checker: Checker) -> dict[str, Any] | None:
    """None if the response needs code to be run, which must not stop the rest being saved."""
    response, inspector, scatter = checker.response, checker.inspector, checker.inspector.scatter
    if any(isinstance(part, PythonCode) for part in walk(response.expression)):
        return None
    return {
        "response": {
            "name": response.name,
            "column": response.column,
            "inputs": response.inputs,
            "expression": _expression(response.expression),
            "classes": response.classes,
            "trials": response.trials and _expression(response.trials),
            "quantiles": checker.quantiles,
        },
        "rule": _rule(checker.rule),
        "label_column": checker.label,
        "measures": [
            {"expression": _expression(measure), "quantiles": inspector.quantiles[name]}
            for name, measure in inspector.measures.items()
        ],
        "scatter": {
            "center": scatter.center,
            "unit": scatter.unit,
            "varied": scatter.varied,
            "mean": scatter.mean,
            "whitener": scatter.whitener,
        },
    }


def _rule(rule: Any) -> dict[str, Any]:
    match rule:
        case Scaled(scale, rounding):
            return {"type": "scaled", "scale": scale, "rounding": rounding}
        case Deviance(family, spread):
            return {"type": "deviance", "family": family, "spread": spread}
    return {"type": "quantile", "law": rule.to_dict()}


def _summary(summary: Summary) -> dict[str, Any]:
    """Keys are written out, so that renaming a field cannot change the format."""
    return {
        "method": summary.method,
        "title": summary.title,
        "formula": summary.formula,
        "target": summary.target,
        "n_rows": summary.n_rows,
        "n_dropped": summary.n_dropped,
        "n_flagged": summary.n_flagged,
        "flag_rule": summary.flag_rule,
        "scale": summary.scale,
        "r_squared": summary.r_squared,
        "least_squares_rmse": summary.least_squares_rmse,
        "coefficients": summary.coefficients,
        "tests": summary.tests,
        "worst": summary.worst,
        "label_column": summary.label_column,
        "details": summary.details,
        "remarks": summary.remarks,
        "warnings": summary.warnings,
    }


def _expression(expression: Expression) -> dict[str, Any]:
    match expression:
        case Column(name):
            return {"type": "column", "name": name}
        case Constant(str(text)):
            return {"type": "text", "value": text}
        case Constant(value):
            return {"type": "number", "value": value}
        case Call(function, arguments):
            inner = [_expression(argument) for argument in arguments]
            return {"type": "call", "function": function, "arguments": inner}
        case Powers(_, shifts, couplings, norms):
            own: dict[str, Any] = {
                "type": "powers",
                "shifts": shifts,
                "couplings": couplings,
                "norms": norms,
            }
        case Spline(_, knots, degree, first, extrapolation):
            own = {"type": "b_spline", "knots": knots, "degree": degree, "first": first}
            own["extrapolation"] = extrapolation
        case NaturalSpline(_, knots, first, mixing):
            own = {"type": "natural_spline", "knots": knots, "first": first, "mixing": mixing}
        case Categories(_, levels, coding):
            own = {"type": "categories", "levels": levels, "coding": _nonzero(coding)}
        case PythonCode(name):
            raise InputError(
                f"This model cannot be saved: {name} needs Python code to be run, and a saved "
                "model never runs code. It may use arithmetic, comparisons, C, I, center, scale, "
                "poly, bs, cr, ns, and common functions such as log, exp and sqrt. Compute that "
                "term as a column first."
            )
    return own | {"argument": _expression(expression.argument)}


def _curve(curve: Curve) -> dict[str, Any]:
    monomials, uncertainty = curve.polynomial.monomials, curve.uncertainty
    powers = None
    if not monomials.is_linear:  # Each monomial as the features that it multiplies.
        powers = [np.repeat(np.arange(len(row)), row) for row in monomials.powers]
    return {
        "center": monomials.center,
        "unit": monomials.unit,
        "monomials": powers,
        "intercept": curve.polynomial.intercept,
        "coefficients": curve.polynomial.coef,
        "link": curve.link,
        "clip": curve.clip,
        "uncertainty": uncertainty
        and {
            "covariance_root": uncertainty.root,
            "thin_root": uncertainty.thin_root,
            "df": uncertainty.df,
            "noise_probabilities": uncertainty.noise.probabilities,
            "noise_quantiles": uncertainty.noise.quantiles,
            "noise_scale": uncertainty.noise.scale,
            "noise_df": uncertainty.noise.df,
            "noise_terms": [
                {"direction": term.direction, "knots": term.knots, "logs": term.logs}
                for term in uncertainty.shape.terms
            ],
            "noise_least_factor": uncertainty.shape.least,
            "typical_precision": uncertainty.typical_precision,
            "noise_origins": uncertainty.shape_origins,
            "lengths": {
                "covariance_root": len(uncertainty.root),
                "thin_root": len(uncertainty.thin_root),
                "noise_terms": len(uncertainty.shape.terms),
            },
        },
    }


def _relations(relations: Relations) -> dict[str, Any]:
    return {
        "center": relations.monomials.center,
        "unit": relations.monomials.unit,
        "combinations": _nonzero(relations.combinations),
        "tolerances": relations.tolerances,
    }


def _null_vector(vector: NullVector) -> dict[str, Any]:
    return {"slopes": vector.slopes, "effects": vector.effects, "tolerance": vector.tolerance}


def _nonzero(matrix: Floats) -> list[list[list[Any]]]:
    return [[[place, row[place]] for place in np.flatnonzero(row)] for row in matrix]


def as_json_value(value: Any) -> Any:
    """As strict JSON has it: NaN is null, and an infinity is the text "inf" or "-inf"."""
    if isinstance(value, pd.DataFrame):
        columns = {name: column.tolist() for name, column in value.items()}
        return as_json_value({"index": value.index.tolist(), "columns": columns})
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else as_json_value(value.tolist())
    if isinstance(value, Mapping):
        return {key: as_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_value(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    return value
