"""Shrinkage for a measurement, a count or two classes, with its support and chosen values."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import log_expit, xlogy

from steadfit.core.arrays import Floats
from steadfit.core.bisquare import OUTLIER_CUTOFF, median_scale
from steadfit.core.errors import InputError, listed
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.core.polynomial import Monomials, Polynomial
from steadfit.design.matrix import Design
from steadfit.files.columns import level_name
from steadfit.methods import fitted as outcome
from steadfit.methods.predictor import Curve
from steadfit.shrinkage.classifier import ShrinkageClassifier, ShrinkageClassifierCV
from steadfit.shrinkage.regressor import ShrinkageRegressor, ShrinkageRegressorCV

LINKS = {"gaussian": "identity", "poisson": "log", "binomial": "logit"}
FOLDS = 5
_CLASS_OPTIONS = ("flip_probability", "likelihood")


def fit(design: Design, options: Mapping[str, Any]) -> outcome.Outcome:
    """Cross-validation chooses the penalty and thresholds, unless ``alpha`` is one number."""
    family = _family(design, options)
    options = {name: value for name, value in options.items() if name != "family"}
    is_stated = isinstance(options.get("alpha"), Real) and not {"cv", "n_jobs"} & set(options)
    if family == "binomial":
        model: Any = ShrinkageClassifier() if is_stated else ShrinkageClassifierCV()
        classes, y = _two_classes(design)
        if isinstance(flips := options.get("flip_probability"), Mapping):
            options["flip_probability"] = _in_order(flips, classes)
    else:
        model = (ShrinkageRegressor if is_stated else ShrinkageRegressorCV)().set_params(
            family=family
        )
        classes, y = None, _measurements(design, family)
    options = outcome.checked_options("shrinkage", options, [*model.get_params(), "family"], family)
    model.set_params(fit_intercept=design.encoding.has_intercept, **options)
    if not is_stated and model.cv == FOLDS:
        _check_folds(y, has_classes=classes is not None)
    model.fit(outcome.named_features(design), y, design.weight)

    width = len(model.coef_)
    monomials = Monomials.linear(np.zeros(width), np.ones(width))
    curve = Curve(Polynomial(monomials, float(model.intercept_), model.coef_), LINKS[family])
    details = _details(model, design, family, classes)
    fitted = outcome.Outcome(
        model,
        {"gaussian": "Shrinkage fit", "poisson": "Poisson shrinkage fit"}.get(
            family, "Logistic shrinkage fit"
        ),
        curve,
        None,
        np.ones(len(y)),
        np.zeros(len(y), dtype=bool),
        "",
        details,
        _remarks(model, details, is_stated),
        extra_columns={"shrunk": model.shrunk_mask_},
    )
    if classes is not None:
        return _with_mislabelled_rows(
            fitted, replace(curve, link="identity").evaluate(design.X)[0], y
        )
    fitted.extra_columns["clipped"] = model.clipped_mask_
    return _with_far_rows(fitted, design)


def _family(design: Design, options: Mapping[str, Any]) -> str:
    has_classes = design.classes is not None or any(name in options for name in _CLASS_OPTIONS)
    family = options.get("family", "binomial" if has_classes else "gaussian")
    if not isinstance(family, str) or family not in LINKS:
        raise InputError(f"family must be one of {listed(list(LINKS))}; got {family!r}.")
    return family


def _check_folds(y: Floats, *, has_classes: bool) -> None:
    if (max(y.sum(), (1 - y).sum()) if has_classes else len(y)) < FOLDS:
        raise InputError(
            f"There are too few rows to cross-validate in {FOLDS} folds. State the penalty, alpha."
        )


def _measurements(design: Design, family: str) -> Floats:
    if design.classes is not None:
        raise InputError(f"The family {family!r} needs numbers, but {design.target!r} holds text.")
    if family == "poisson" and design.y.min() < 0:
        row = design.index.tolist()[design.y.argmin()]
        raise InputError(
            f"The family 'poisson' needs counts, but {design.target!r} is negative in row {row!r}."
        )
    return design.y


def _two_classes(design: Design) -> tuple[tuple[str, ...], Floats]:
    values, codes = np.unique(design.y, return_inverse=True)
    names = [
        level_name(value) if design.classes is None else design.classes[int(value)]
        for value in values[:8]
    ]
    if len(values) != 2:
        raise InputError(
            f"The target {design.target!r} must be numeric or have two classes, and the family "
            f"'binomial' needs two. It has {len(values):,}: {listed(list(map(repr, names)))}."
        )
    return tuple(names), codes.astype(np.float64)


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
        "support": [design.encoding.names[place] for place in np.flatnonzero(model.coef_)],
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
    support = details["support"]
    remarks = [
        f"Support: {len(support):,} of {len(model.coef_):,} coefficients are not 0.",
        f"{'Used' if is_stated else 'Chosen by cross-validation'}: {', '.join(values)}.",
    ]
    if details["family"] == "poisson":
        remarks.append("The coefficients are for the logarithm of the mean count.")
    if details["classes"] is not None:
        (first, second), flips = details["classes"], details["flip_probability"]
        remarks += [
            f"The coefficients are for the log-odds of {second!r} against {first!r}, and a fitted "
            f"value is the probability of {second!r}.",
            f"Flip probability: {flips[0]:.3g} for a true {first!r}, "
            f"and {flips[1]:.3g} for a true {second!r}.",
        ]
    return remarks


def _with_far_rows(fitted: outcome.Outcome, design: Design) -> outcome.Outcome:
    """Residuals over their normalised median size. For counts, they are deviance residuals."""
    y, mean = design.y, fitted.curve.evaluate(design.X)[0]
    if fitted.curve.link == "log":
        with np.errstate(all="ignore"):
            deviance = np.nan_to_num(2 * (xlogy(y, y) - xlogy(y, mean) - y + mean), nan=np.inf)
        residual = np.sign(y - mean) * np.sqrt(np.maximum(deviance, 0))
        residual /= max(quantile(np.abs(residual), design.weight) / NORMAL_MAD, 1)
        rule = f"with a standardised deviance residual beyond {OUTLIER_CUTOFF}"
        return replace(
            fitted,
            std_residual=residual,
            is_outlier=np.abs(residual) > OUTLIER_CUTOFF,
            flag_rule=rule,
        )
    free_share = min(
        (1 + np.count_nonzero(fitted.estimator.coef_)) / design.weight.clip(1).sum(), 0.95
    )
    rounding = 1e-9 * quantile(np.abs(y), design.weight)
    scale = median_scale(y - mean, design.weight, free_share)
    scale = scale if scale > rounding else 0.0
    is_outlier = np.abs(y - mean) > OUTLIER_CUTOFF * max(scale, rounding)
    return replace(
        fitted, scale=scale, is_outlier=is_outlier, flag_rule=outcome.residual_rule(scale)
    )


def _with_mislabelled_rows(fitted: outcome.Outcome, log_odds: Floats, y: Floats) -> outcome.Outcome:
    sign, mislabelled = 2 * y - 1, fitted.estimator.mislabel_probability_
    residual = sign * np.sqrt(-2 * log_expit(sign * log_odds))
    is_outlier, rule = mislabelled > 0.5, "whose label is more likely wrong than right"
    if not fitted.estimator.flip_probability_.any():
        is_outlier = np.abs(residual) > OUTLIER_CUTOFF
        rule = f"with a deviance residual beyond {OUTLIER_CUTOFF}"
    columns = fitted.extra_columns | {"mislabel_probability": mislabelled}
    return replace(
        fitted,
        std_residual=residual,
        is_outlier=is_outlier,
        flag_rule=rule,
        extra_columns=columns,
        response=y,
    )
