"""The default method with absorbed fixed effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.blocks import Block
from steadfit.core.order_statistics import spread
from steadfit.design.matrix import Design
from steadfit.effects.coefficients import Coefficients
from steadfit.effects.fit import AbsorbedFit, fit_absorbed
from steadfit.methods import DEFAULT_METHOD
from steadfit.methods.fitted import Baseline, Fit, Verdicts, given, scaled_rule
from steadfit.methods.held import HeldJudge, held_flagged
from steadfit.methods.options import ERROR_OPTIONS, checked_options, error_model, progress_of
from steadfit.methods.wording import OWN_SCALES, inference_remarks, kind_remarks, warn
from steadfit.model.curve import Curve
from steadfit.model.effects import Effect, number_levels
from steadfit.model.predictor import Predictor
from steadfit.model.relations import SLACK, NullVector
from steadfit.model.terms import term_members

OPTIONS = ("contamination", "caution", "random_state")


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    accepted = [*OPTIONS, *ERROR_OPTIONS, "verbose"]
    checked_options(DEFAULT_METHOD, options, accepted, " with absorbed effects")
    rows, encoding, errors = design.whole, design.encoding, error_model(design, options)
    computed = encoding.computed_effects
    codes, levels = zip(
        *(number_levels(rows.cells.table, one, computed) for one in encoding.absorbed), strict=True
    )
    names = [":".join(columns) for columns in encoding.absorbed]
    precision = design.encoder.plan.weights if errors.weight_type == "precision" else None
    # As in a fit without effects, the scale is that of a row of the median precision.
    typical = float(np.median(rows.weight[rows.weight > 0])) if precision else 1.0
    block = replace(rows.block, weight=rows.weight / typical, levels=np.column_stack(codes))
    fitted = fit_absorbed(
        block,
        encoding.names,
        names,
        errors=errors,
        groups=list(term_members(encoding).values()),
        progress=progress_of(options),
        **{name: options[name] for name in OPTIONS if name in options},
    )
    warn(*fitted.warnings)

    def predictor(coefficients: Coefficients) -> Predictor:
        effects = (
            Effect(
                columns,
                pd.Series(values, index, name=":".join(columns)),
                np.bincount(own).astype(np.float64),
                {name: computed[name] for name in columns if name in computed},
            )
            for columns, values, index, own in zip(
                encoding.absorbed, coefficients.effects, levels, codes, strict=True
            )
        )
        curve = Curve.linear(0, np.nan_to_num(coefficients.slopes))
        return Predictor(encoding, curve, effects=tuple(effects))

    own, inference = predictor(fitted.coefficients), fitted.inference
    curve = own.curve
    if inference is not None:
        uncertainty = replace(
            inference.uncertainty, typical_precision=typical if precision else None
        )
        curve = replace(curve, uncertainty=uncertainty)
    marked = replace(verdicts(rows, fitted), columns={"singleton": fitted.is_singleton})
    judge, rule = HeldJudge(rows.cells.order, marked), scaled_rule(design, fitted.scale)
    remarks = kind_remarks(fitted.kind)
    return Fit(
        design,
        given(None),
        "Robust fixed-effects fit",
        replace(own, curve=curve, precision=precision, null_vector=_null_vector(block, fitted)),
        fitted.scale,
        rule,
        OWN_SCALES if fitted.scale else rule.rule,
        judge,
        held_flagged(design, judge),
        Baseline("least_squares", predictor(fitted.least_squares), fitted.least_squares_rmse),
        {
            "fit_kind": fitted.kind,
            "effects": dict(zip(names, map(len, levels), strict=True)),
            "n_singletons": fitted.n_singletons,
            "absorbed_features": fitted.absorbed,
        },
        remarks + fitted.remarks + inference_remarks(inference) * bool(encoding.features),
        inference,
    )


def verdicts(rows: Block, fitted: AbsorbedFit) -> Verdicts:
    return Verdicts(
        rows.y - fitted.residuals, fitted.std_residual, fitted.weight, fitted.is_outlier
    )


def _null_vector(block: Block, fitted: AbsorbedFit) -> NullVector | None:
    """Random coefficients, less those that least squares finds for the response that they give.

    With every slope estimated, one effect or two connected ones determine every row.
    """
    own, rng = fitted.coefficients, np.random.default_rng(0)
    is_kept = ~np.isnan(own.slopes)
    if is_kept.all() and fitted.n_components == 1 and len(own.effects) <= 2:
        return None
    rows = block.take(np.flatnonzero(block.weight))
    assert rows.levels is not None
    slopes, ones = np.zeros(len(is_kept)), np.ones(len(rows.y))
    for place in np.flatnonzero(~is_kept):
        column = rows.X[:, place]
        slopes[place] = rng.uniform(1, 2) / (spread(column - np.median(column), ones) or 1)
    drawn = Coefficients(slopes, [rng.normal(size=len(effect)) for effect in own.effects])
    probe = Block(rows.X[:, is_kept], drawn.predict(rows.X, rows.levels), ones, levels=rows.levels)
    names = [""] * probe.X.shape[1], [""] * len(own.effects)
    found = fit_absorbed(probe, *names, contamination=0).coefficients
    is_tied = np.abs(found.slopes) * np.abs(probe.X).max(axis=0) > SLACK / 1000
    slopes[is_kept] = np.where(is_tied, -found.slopes, 0)
    effects = [
        np.nan_to_num(whole - np.pad(part, (0, len(whole) - len(part))))
        for whole, part in zip(drawn.effects, found.effects, strict=True)
    ]
    return NullVector.of(slopes, effects, rows.X, list(rows.levels.T))
