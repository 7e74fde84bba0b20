"""Reading a saved model. Nothing in the file is run, and all of it is checked before use."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.core.polynomial import MAX_TERMS, Monomials, Polynomial, monomial_powers
from steadfit.diagnostics.noise import NoiseShape, NoiseTerm
from steadfit.glm.families import LINKS
from steadfit.inference.intervals import NoiseLaw, Uncertainty, column_lengths
from steadfit.model.curve import Curve
from steadfit.model.effects import Effect, level_index
from steadfit.model.predictor import Predictor
from steadfit.model.relations import NullVector, Relations
from steadfit.results.models import SavedModel
from steadfit.results.saved import checks, encodings, valid
from steadfit.results.saved.saving import FORMAT, FORMAT_VERSION
from steadfit.results.summary import Summary

# A model of 2,500 terms takes about 200 MB, nearly all of it for the standard errors.
MOST_BYTES = 500_000_000
MOST_NOISE_TERMS = 7

_WORD_COLUMNS = ("label", "kind", "suspect")


def load(path: str | os.PathLike[str], show: Callable[[Summary], object]) -> SavedModel:
    """``show`` is tried on the summary, so that a damaged table fails now and not when shown."""
    document = _document(Path(path))
    with _checking(path, "curve"):
        document = document if "checks" in document else _migrated(document)
    with _checking(path, "encoding"):
        encoding = encodings.encoding(document["encoding"])
    with _checking(path, "curve"):
        curve = _curve(document["curve"], len(encoding.features))
    with _checking(path, "relations"):
        relations = _relations(document["relations"], curve.polynomial)
    with _checking(path, "effects"):
        effects = tuple(
            _effect(one, encoding.inputs) for one in valid.typed(document["effects"], list)
        )
        encoding = replace(
            encoding,
            absorbed=tuple(effect.columns for effect in effects),
            computed_effects={name: one for own in effects for name, one in own.computed.items()},
        )
    with _checking(path, "null_vector"):
        null_vector = _null_vector(document["null_vector"], len(encoding.features), effects)
    with _checking(path, "precision_column"):
        precision = valid.text_or_none(document["precision_column"])
    with _checking(path, "findings"):
        summary = _summary(document["findings"])
        show(summary)
    with _checking(path, "curve"):
        _check_std_errors(curve, summary.coefficients)
    predictor = Predictor(encoding, curve, relations, effects, precision, null_vector)
    with _checking(path, "checks"):
        checker = checks.checker(document["checks"], predictor, summary.scale)
    return SavedModel(predictor, summary, checker)


def _migrated(document: Any) -> Any:
    """State what an earlier release assumed."""
    if (uncertainty := document["curve"]["uncertainty"]) is not None:
        if document["format_version"] == 1:
            uncertainty |= {"noise_terms": [], "noise_least_factor": 0}
        uncertainty.setdefault("typical_precision", None)
    absent = dict.fromkeys(("relations", "null_vector", "precision_column", "checks"))
    return absent | {"effects": []} | document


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


def _curve(saved: Any, n_features: int) -> Curve:
    center, unit = (
        valid.array(saved["center"], n_features),
        valid.array(saved["unit"], n_features, positive=True),
    )
    monomials, n_terms = Monomials.linear(center, unit), n_features
    if saved["monomials"] is not None:
        powers = monomial_powers(n_features, len(saved["monomials"][-1]))
        expected = [np.repeat(np.arange(n_features), row).tolist() for row in powers]
        valid.require(saved["monomials"] == expected, "the list of monomials")
        monomials, n_terms = Monomials(powers, center, unit), len(powers)
    intercept, coef = (
        float(valid.array(saved["intercept"])),
        valid.array(saved["coefficients"], n_terms),
    )
    low, high = map(valid.number, saved["clip"])
    valid.require(low < high, "clip")
    return Curve(
        Polynomial(monomials, intercept, coef),
        valid.choice(saved["link"], LINKS),
        (low, high),
        None if saved["uncertainty"] is None else _uncertainty(saved["uncertainty"], n_terms),
    )


def _relations(saved: Any, polynomial: Polynomial) -> Relations | None:
    if saved is None:
        return None
    n_features, width = len(polynomial.monomials.center), len(polynomial.coef) + 1
    valid.require(len(saved["combinations"]) <= width <= MAX_TERMS + 1, "the number of relations")
    monomials = replace(
        polynomial.monomials,
        center=valid.array(saved["center"], n_features),
        unit=valid.array(saved["unit"], n_features, positive=True),
    )
    combinations = valid.from_nonzero(saved["combinations"], width)
    return Relations(monomials, combinations, valid.array(saved["tolerances"], len(combinations)))


def _null_vector(saved: Any, n_features: int, effects: tuple[Effect, ...]) -> NullVector | None:
    if saved is None:
        return None
    pairs = zip(saved["effects"], effects, strict=True)
    return NullVector(
        valid.array(saved["slopes"], n_features),
        tuple(valid.array(own, len(effect.values)) for own, effect in pairs),
        float(valid.array(saved["tolerance"], positive=True)),
    )


def _uncertainty(saved: Any, n_terms: int) -> Uncertainty:
    for key, length in saved.get("lengths", {}).items():
        if len(saved[key]) != valid.typed(length, int):
            raise InputError(f"{key} has {len(saved[key])} entries, and was saved with {length}")
    valid.require(0 < len(saved["covariance_root"]) <= n_terms + 1, "the length of covariance_root")
    size = len(saved["noise_quantiles"])
    noise = NoiseLaw(
        valid.array(saved["noise_probabilities"], max(size, 1), positive=True),
        valid.array(saved["noise_quantiles"], size),
        float(valid.array(saved["noise_scale"])),
        float(valid.array(saved["noise_df"], positive=True)),
    )
    root = valid.array(saved["covariance_root"], len(saved["covariance_root"]), n_terms + 1)
    thin = [valid.array(row, n_terms + 1) for row in saved.get("thin_root", [])]
    thin_root = np.reshape(thin, (-1, n_terms + 1))
    valid.require(len(saved["noise_terms"]) <= MOST_NOISE_TERMS, "the noise's shape")
    terms = tuple(_noise_term(term, n_terms) for term in saved["noise_terms"])
    shape = NoiseShape(terms, float(valid.array(saved["noise_least_factor"])))
    df, typical = float(valid.array(saved["df"], positive=True)), saved["typical_precision"]
    if typical is None:
        return Uncertainty(root, thin_root, df, noise, shape)
    origins = tuple(valid.array(saved["noise_origins"], len(terms)))
    typical = float(valid.array(typical, positive=True))
    return Uncertainty(root, thin_root, df, noise, shape, typical, origins)


def _effect(saved: Any, inputs: Mapping[str, str]) -> Effect:
    computed = {
        name: encodings.one_column(one, inputs) for name, one in saved.get("computed", {}).items()
    }
    columns = tuple(valid.choice(name, {*inputs, *computed}) for name in saved["columns"])
    levels = [[valid.typed(level, str) for level in own] for own in saved["levels"]]
    values = valid.array([0 if one is None else one for one in saved["values"]], len(levels[0]))
    values[[one is None for one in saved["values"]]] = np.nan
    index = level_index(levels, columns)
    valid.require(index.is_unique, "a list of levels")
    return Effect(
        columns,
        pd.Series(values, index, name=":".join(columns)),
        valid.array(saved["counts"], len(index), positive=True),
        computed,
    )


def _check_std_errors(curve: Curve, coefficients: pd.DataFrame) -> None:
    """The summary's standard errors follow from ``covariance_root``, so each checks the other."""
    if curve.uncertainty is None:
        valid.require("std_error" not in coefficients, "an uncertainty of null")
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
    knots = valid.array(saved["knots"], max(len(saved["knots"]), 1))
    valid.require((np.diff(knots) >= 0).all(), "the noise's knots")
    logs = valid.array(saved["logs"], len(knots))
    valid.require((np.abs(logs) < 100).all(), "the noise's shape")
    return NoiseTerm(valid.array(saved["direction"], n_terms), knots, logs)


def _summary(saved: Any) -> Summary:
    words = ("method", "title", "formula", "target", "flag_rule")
    figures = ("scale", "r_squared", "least_squares_rmse")
    values: dict[str, Any] = {key: valid.typed(saved[key], str) for key in words}
    values |= {key: valid.typed(saved[key], int) for key in ("n_rows", "n_dropped", "n_flagged")}
    values |= {key: None if saved[key] is None else valid.number(saved[key]) for key in figures}
    values |= {key: _table(saved[key]) for key in ("coefficients", "tests", "worst")}
    values |= {
        key: [valid.typed(text, str) for text in saved[key]] for key in ("remarks", "warnings")
    }
    label_column = valid.text_or_none(saved["label_column"])
    return Summary(**values, label_column=label_column, details=valid.typed(saved["details"], dict))


def _table(saved: Any) -> pd.DataFrame:
    def column(name: str, cells: list[Any]) -> list[Any]:
        if name in _WORD_COLUMNS:
            return cells
        return [
            np.nan if cell is None else float(cell) if isinstance(cell, str) else cell
            for cell in cells
        ]

    columns = {name: column(name, cells) for name, cells in saved["columns"].items()}
    return pd.DataFrame(columns, [valid.typed(label, str) for label in saved["index"]])
