"""Shrinkage for a measurement, a count or two classes, with its support and chosen values."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, listed
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.core.solving.bisquare import median_scale
from steadfit.design.matrix import Design
from steadfit.files.columns import level_name
from steadfit.glm.families import Binomial, Gaussian, Poisson
from steadfit.methods.fitted import Fit, scaled_rule
from steadfit.methods.held import held_fit, named_features, support
from steadfit.methods.options import checked_options, progress_of, without
from steadfit.methods.responses import check_response
from steadfit.methods.wording import log_odds_remark, support_remark
from steadfit.model.curve import Curve
from steadfit.model.residuals import Deviance, ResidualRule, Scaled
from steadfit.shrinkage.classifier import ShrinkageClassifier, ShrinkageClassifierCV
from steadfit.shrinkage.regressor import ShrinkageRegressor, ShrinkageRegressorCV

FAMILIES = {family.name: family for family in (Gaussian(), Poisson(), Binomial())}
TITLES = {"gaussian": "Shrinkage", "poisson": "Poisson shrinkage", "binomial": "Logistic shrinkage"}
FOLDS = 5
_CLASS_OPTIONS = ("flip_probability", "likelihood")


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    """Cross-validation chooses the penalty and thresholds, unless ``alpha`` is one number."""
    family, options = _family(design, options), without(options, "family")
    is_stated = isinstance(options.get("alpha"), Real) and not {"cv", "n_jobs"} & set(options)
    if family == "binomial":
        model: Any = ShrinkageClassifier() if is_stated else ShrinkageClassifierCV()
        design = _with_two_classes(design)
        if isinstance(flips := options.get("flip_probability"), Mapping):
            options["flip_probability"] = _in_order(flips, design.response.classes or ())
    else:
        model = (ShrinkageRegressor if is_stated else ShrinkageRegressorCV)()
        options["family"] = family
        check_response(design, FAMILIES[family])
    if isinstance(options.get("alpha", "auto"), str):  # A stated penalty keeps its meaning.
        options.setdefault("standardize", True)
    accepted, rows = [*model.get_params(), "family"], design.whole
    options = checked_options(__name__, options, accepted, f" for the family {family!r}")
    model.set_params(fit_intercept=design.encoding.has_intercept, **options)
    if not is_stated and model.cv == FOLDS:
        _check_folds(rows.y, has_classes=family == "binomial")
    model.fit(named_features(design), rows.y, rows.weight, offset=rows.offset)

    curve = Curve.linear(model.intercept_, model.coef_, FAMILIES[family].link.name)
    known: dict[str, Any] = {"columns": {"shrunk": model.shrunk_mask_}}
    if family == "binomial":
        known["columns"]["mislabel_probability"] = model.mislabel_probability_
        if model.flip_probability_.any():
            known["is_outlier"] = model.mislabel_probability_ > 0.5
    else:
        known["columns"]["clipped"] = model.clipped_mask_
    rule, progress = _rule(design, curve, family), progress_of(options)
    fitted = held_fit(design, model, f"{TITLES[family]} fit", curve, rule, progress, **known)
    if "is_outlier" in known:
        fitted = replace(fitted, flag_rule="whose label is more likely wrong than right")
    details = _details(model, design, family, design.response.classes)
    return fitted.adding(_remarks(model, details, is_stated), **details)


def _family(design: Design, options: Mapping[str, Any]) -> str:
    has_classes = design.response.classes is not None or any(
        name in options for name in _CLASS_OPTIONS
    )
    family = options.get("family", "binomial" if has_classes else "gaussian")
    if not isinstance(family, str) or family not in FAMILIES:
        raise InputError(f"family must be one of {listed(list(FAMILIES))}; got {family!r}.")
    return family


def _check_folds(y: Floats, *, has_classes: bool) -> None:
    if (max(y.sum(), (1 - y).sum()) if has_classes else len(y)) < FOLDS:
        raise InputError(
            f"There are too few rows to cross-validate in {FOLDS} folds. State the penalty, alpha."
        )


def _with_two_classes(design: Design) -> Design:
    """Any two values are classes, and the later one is 1."""
    values, codes = np.unique(design.whole.y, return_inverse=True)
    known = design.response.classes
    names = [level_name(value) if known is None else known[int(value)] for value in values[:8]]
    if design.response.trials is not None:
        raise InputError(f"Only the default method takes {design.target}. Give each trial a row.")
    if len(values) != 2:
        raise InputError(
            f"The target {design.target!r} must be numeric or have two classes, and the family "
            f"'binomial' needs two. It has {len(values):,}: {listed(list(map(repr, names)))}."
        )
    encoder = replace(design.encoder, response=replace(design.response, classes=tuple(names)))
    recoded = design.map(lambda rows: replace(rows, y=codes.astype(np.float64)))
    return replace(recoded, encoder=encoder)


def _in_order(flips: Mapping[Any, float], classes: tuple[str, ...]) -> list[float]:
    by_name = {level_name(label): value for label, value in flips.items()}
    if set(by_name) != set(classes):
        raise InputError(f"flip_probability must have one value for each of {classes}.")
    return [by_name[name] for name in classes]


def _details(
    model: Any, design: Design, family: str, classes: tuple[str, ...] | None
) -> dict[str, Any]:
    def threshold(name: str) -> float | None:
        value = getattr(model, name, np.inf)
        return float(value) if np.isfinite(value) else None

    return {
        "family": family,
        "support": support(design, model.coef_),
        "alpha": float(model.alpha_),
        "norm": model.norm_,
        "feature_threshold": threshold("feature_threshold_"),
        "response_threshold": threshold("response_threshold_"),
        "classes": classes and list(classes),
        "flip_probability": classes and model.flip_probability_.tolist(),
    }


def _remarks(model: Any, details: Mapping[str, Any], is_stated: bool) -> list[str]:
    def threshold(name: str, rows: Any, verb: str) -> str:
        if (value := details[f"{name}_threshold"]) is None:
            return f"no {name} threshold"
        return f"{name} threshold {value:.4g} ({rows.sum():,} rows {verb})"

    values = [
        f"penalty alpha {model.alpha_:.4g}",
        threshold("feature", model.shrunk_mask_, "shrunk"),
    ]
    if details["classes"] is None:
        values.append(threshold("response", model.clipped_mask_, "clipped"))
    remarks = [
        support_remark(model.coef_),
        f"{'Used' if is_stated else 'Chosen by cross-validation'}: {', '.join(values)}.",
    ]
    if details["family"] == "poisson":
        remarks.append("The coefficients are for the logarithm of the mean count.")
    if details["classes"] is not None:
        (first, second), flips = details["classes"], details["flip_probability"]
        remarks += [
            log_odds_remark(details["classes"]),
            f"Flip probability: {flips[0]:.3g} for a true {first!r}, "
            f"and {flips[1]:.3g} for a true {second!r}.",
        ]
    return remarks


def _rule(design: Design, curve: Curve, family: str) -> ResidualRule:
    """Residuals over their normalised median size. For counts, they are deviance residuals."""
    rows = design.whole
    eta = curve.linear_predictor(rows.X, rows.offset)
    if family == "binomial":
        return Deviance(family)
    if family == "poisson":
        size = np.abs(Deviance(family).residuals(rows.y, eta))
        return Deviance(family, max(quantile(size, rows.weight) / NORMAL_MAD, 1))
    df_share = (1 + np.count_nonzero(curve.polynomial.coef)) / rows.weight.clip(1).sum()
    scale = median_scale(rows.y - eta, rows.weight, min(df_share, 0.95))
    exact = scaled_rule(design, 0)
    return Scaled(scale, 0.0) if scale > exact.rounding else exact
