"""The steps that methods share."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core import notices
from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block
from steadfit.core.errors import InputError, SteadfitWarning, backticked, listed
from steadfit.core.order_statistics import quantile
from steadfit.core.polynomial import Monomials, monomial_names
from steadfit.core.progress import Progress
from steadfit.design.batches import Batch
from steadfit.design.matrix import Design
from steadfit.formula.encoding import Encoding
from steadfit.glm.families import Family
from steadfit.inference.sandwich import Inference
from steadfit.inference.scores import ErrorModel
from steadfit.methods.baseline import least_squares_and_relations
from steadfit.methods.fitted import Fit, Flagged, HeldJudge, Verdicts, given
from steadfit.model.curve import Curve
from steadfit.model.predictor import Predictor
from steadfit.model.residuals import ResidualRule, Scaled, impossible
from steadfit.robust_glm.advice import suggest_family

OWN_SCALES = "more than 2.5 of their own scales from the fit"
ERROR_OPTIONS = ("cluster", "hac", "weight_type")
# Residuals below this share of a typical response are rounding.
ROUNDING = 1e-9


def checked_options(
    method: str, options: Mapping[str, Any], accepted: Collection[str], where: str = ""
) -> dict[str, Any]:
    accepted = sorted(set(accepted) - {"fit_intercept"})
    if "fit_intercept" in options:
        raise InputError("The formula says whether there is an intercept: 'y ~ 0 + x' has none.")
    if unknown := [name for name in options if name not in accepted]:
        raise InputError(
            f"The method {method!r} has no option {unknown[0]!r}{where}. "
            f"It has {listed(accepted, 20)}."
        )
    return dict(options)


def without(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def progress_of(options: Mapping[str, Any]) -> Progress:
    return Progress(bool(options.get("verbose")))


def require_measurements(design: Design) -> None:
    advice = f" Use {design.option('family', 'binomial')} with the default method"
    if design.response.trials is not None:
        raise InputError(f"{design.target} counts successes and failures.{advice}.")
    if (classes := design.response.classes) is not None:
        advice = f"{advice} for two classes, or the method 'shrinkage'." * (len(classes) == 2)
        raise InputError(
            f"The target {design.target!r} must be numeric, but it holds text.{advice}"
        )


def check_response(design: Design, family: Family) -> None:
    """Refuse the first of the rows in memory that the ``family`` does not allow."""
    if family.name != "binomial" and (design.response.classes or design.response.trials):
        holds = "holds text" if design.response.classes else "counts successes and failures"
        raise InputError(
            f"The family {family.name!r} needs numbers, but {design.target!r} {holds}."
        )
    if design.parts.is_held:
        within_range(design.target, family, design.is_file, design.whole)


def within_range(target: str, family: Family, is_file: bool, batch: Batch) -> Batch:
    if len(rows := np.flatnonzero(impossible(family, batch.y, batch.trials))):
        value, (label,) = batch.y[rows[0]], batch.cells.labels[rows[:1]].tolist()
        if batch.trials is not None and batch.trials[rows[0]] < 0:
            value = batch.trials[rows[0]]
        kind = "negative" if value < 0 else "zero" if value == 0 else "too large"
        advice = f" Write cbind(successes, failures), or I({backticked(target)} == {value:g})."
        is_code = family.name == "binomial" and kind == "too large" and batch.trials is None
        raise InputError(
            f"The family {family.name!r} needs {family.needs}, but {target!r} is {kind} in "
            f"{'data ' * is_file}row {label!r}: {value:g}.{advice * is_code}"
        )
    return batch


def error_model(design: Design, options: Mapping[str, Any]) -> ErrorModel:
    """Weights of no stated type draw a warning that says how they were read."""
    column, totals, stated = design.encoder.plan.weights, design.totals, options.get("weight_type")
    errors = ErrorModel(
        design.encoder.cluster, options.get("hac"), stated, totals.weights_are_whole
    )
    if column is None and stated is not None:
        raise InputError("weight_type says what the weights mean, and no column of them is named.")
    if column is not None and stated is None:
        taken = (
            f"are whole numbers, so they were taken to count repeats: {totals.weight:,.0f} "
            "observations"
            if totals.weights_are_whole
            else "are not all whole numbers, so standard errors take them for survey weights: each "
            "row is one observation"
        )
        warn(
            f"The weights in {column!r} {taken}. Say what they mean, with "
            f"{design.option('weight_type', 'frequency')}, 'survey', or 'precision' for inverse "
            "variances."
        )
    return errors


def with_advice(result: Fit) -> Fit:
    """A line through two values can be useless, so that draws a warning, and the rest a remark."""
    design = result.design
    rows, weight = design.sample
    shift = rows.offset
    if result.predictor.effects:
        shift = result.predictor.shift(rows.cells.table, shift)
    advice = suggest_family(rows.y, weight, result.curve.evaluate(rows.X, shift))
    if advice is None:
        return result
    text = f"{design.target!r} {advice.reason}. Try {design.option('family', advice.family)}."
    if advice.family != "binomial":
        return result.adding([text], family_to_try=advice.family)
    if not np.isin(rows.y, (0, 1)).all():
        text += f" Write the response as I({backticked(design.target)} == {rows.y.max():g})."
    warn(text)
    return result.adding([], family_to_try=advice.family)


def kind_remarks(kind: str, usual: str = "least squares") -> list[str]:
    if kind == "trimmed":
        return [f"This is {usual} without the worst rows that contamination lets it drop."]
    return [f"This is {usual}: no row could be set aside."] * (kind == usual)


def inference_remarks(inference: Inference | None) -> list[str]:
    return ["There are too few rows for standard errors."] if inference is None else []


def support_remark(coef: Floats) -> str:
    return f"Support: {np.count_nonzero(coef):,} of {len(coef):,} coefficients are not 0."


def warn(*texts: str) -> None:
    for text in texts:
        notices.warn(SteadfitWarning(text), stacklevel=2)


def without_cells(batch: Block) -> Block:
    assert isinstance(batch, Batch)
    return batch.block


def named_features(design: Design) -> pd.DataFrame:
    """So that an estimator's warnings can name columns."""
    return pd.DataFrame(design.whole.X, columns=design.encoding.names, copy=False)


def coefficient_names(encoding: Encoding, monomials: Monomials) -> list[str]:
    """Without the intercept."""
    return (
        encoding.names if monomials.is_linear else monomial_names(monomials.powers, encoding.names)
    )


def term_members(encoding: Encoding, monomials: Monomials) -> dict[str, list[int]]:
    """The monomials that each term appears in. With none of them, the fit would not use it."""
    members: dict[str, list[int]] = {}
    for place, feature in enumerate(encoding.features):
        members.setdefault(feature.term, []).append(place)
    if monomials.is_linear:
        return members
    return {
        term: np.flatnonzero(monomials.powers[:, own].any(axis=1)).tolist()
        for term, own in members.items()
    }


def scaled_rule(design: Design, scale: float) -> Scaled:
    if scale:
        return Scaled(float(scale), 0.0)
    rows, weight = design.sample
    return Scaled(0.0, ROUNDING * quantile(np.abs(rows.y), weight))


def held_fit(
    design: Design,
    estimator: Any,
    title: str,
    curve: Curve,
    rule: ResidualRule,
    progress: Progress,
    **known: Any,
) -> Fit:
    """For an estimator that took the whole table. ``known`` are the `Verdicts` that it gave."""
    whole = design.whole
    eta = curve.linear_predictor(whole.X, whole.offset)
    is_outlier = known.pop("is_outlier") if "is_outlier" in known else rule.flags(whole.y, eta)
    std_residual: Floats = rule.residuals(whole.y, eta)
    if isinstance(rule, Scaled):
        std_residual = rule.standardized(whole.y - eta, is_outlier)
    verdicts = Verdicts(curve.mean(eta), std_residual, np.ones(len(eta)), is_outlier)
    judge = HeldJudge(whole.cells.order, replace(verdicts, **known))
    baseline, relations = least_squares_and_relations(design, curve, progress)
    return Fit(
        design,
        given(estimator),
        title,
        Predictor(design.encoding, curve, relations),
        rule.scale if isinstance(rule, Scaled) else None,
        rule,
        rule.rule,
        judge,
        held_flagged(design, judge),
        baseline,
        {},
        [],
    )


def held_flagged(design: Design, judge: HeldJudge) -> Flagged:
    return Flagged.riding(design.blocks(1, Progress(), with_cells=True), judge).result("Worst rows")
