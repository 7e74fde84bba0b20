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
)
from steadfit.methods.predictor import Curve, Predictor
from steadfit.methods.relations import Relations
from steadfit.results.summary import Findings

FORMAT = "steadfit model"
FORMAT_VERSION = 2


def save(predictor: Predictor, findings: Findings, path: str | os.PathLike[str]) -> None:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "steadfit_version": __version__,
        "encoding": describe_encoding(predictor.encoding),
        "curve": _curve(predictor.curve),
        "relations": predictor.relations and _relations(predictor.relations),
        "findings": _findings(findings),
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
    }


def _findings(findings: Findings) -> dict[str, Any]:
    """Keys are written out, so that renaming a field cannot change the format."""
    return {
        "method": findings.method,
        "title": findings.title,
        "formula": findings.formula,
        "target": findings.target,
        "n_rows": findings.n_rows,
        "n_dropped": findings.n_dropped,
        "n_flagged": findings.n_flagged,
        "flag_rule": findings.flag_rule,
        "scale": findings.scale,
        "r_squared": findings.r_squared,
        "least_squares_rmse": findings.least_squares_rmse,
        "coefficients": findings.coefficients,
        "tests": findings.tests,
        "worst": findings.worst,
        "label_column": findings.label_column,
        "details": findings.details,
        "remarks": findings.remarks,
        "warnings": findings.warnings,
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
