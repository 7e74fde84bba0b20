"""The default method with absorbed fixed effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core import notices
from steadfit.core.blocks import Block
from steadfit.design.matrix import Design
from steadfit.effects.coefficients import Coefficients
from steadfit.effects.fit import AbsorbedFit, fit_absorbed
from steadfit.methods import steps
from steadfit.methods.fitted import Baseline, Fit, HeldJudge, Verdicts, given
from steadfit.model.curve import Curve
from steadfit.model.effects import Effect, number_levels
from steadfit.model.predictor import Predictor

OPTIONS = ("contamination", "caution", "random_state")


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    accepted = [*OPTIONS, *steps.ERROR_OPTIONS, "verbose"]
    steps.checked_options("robust", options, accepted, " with absorbed effects")
    rows, encoding, errors = design.whole, design.encoding, steps.error_model(design, options)
    computed = encoding.computed_effects
    codes, levels = zip(
        *(number_levels(rows.cells.table, one, computed) for one in encoding.absorbed), strict=True
    )
    names = [":".join(columns) for columns in encoding.absorbed]
    linear = Curve.linear(0, np.zeros(len(encoding.features))).polynomial.monomials
    precision = design.encoder.plan.weights if errors.weight_type == "precision" else None
    # As in a fit without effects, the scale is that of a row of the median precision.
    typical = float(np.median(rows.weight[rows.weight > 0])) if precision else 1.0
    fitted = fit_absorbed(
        replace(rows.block, weight=rows.weight / typical, levels=np.column_stack(codes)),
        encoding.names,
        names,
        errors=errors,
        groups=list(steps.term_members(encoding, linear).values()),
        progress=steps.progress_of(options),
        **{name: options[name] for name in OPTIONS if name in options},
    )
    for warning in fitted.warnings:
        notices.warn(warning, stacklevel=2)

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
    judge, rule = HeldJudge(rows.cells.order, marked), steps.scaled_rule(design, fitted.scale)
    remarks = steps.kind_remarks(fitted.kind)
    return Fit(
        design,
        given(None),
        "Robust fixed-effects fit",
        replace(own, curve=curve, precision=precision),
        fitted.scale,
        rule,
        steps.OWN_SCALES if fitted.scale else rule.rule,
        judge,
        steps.held_flagged(design, judge),
        Baseline("least_squares", predictor(fitted.least_squares), fitted.least_squares_rmse),
        {
            "fit_kind": fitted.kind,
            "effects": dict(zip(names, map(len, levels), strict=True)),
            "n_singletons": fitted.n_singletons,
            "absorbed_features": fitted.absorbed,
        },
        remarks + fitted.remarks + steps.inference_remarks(inference) * bool(encoding.features),
        inference,
    )


def verdicts(rows: Block, fitted: AbsorbedFit) -> Verdicts:
    return Verdicts(
        rows.y - fitted.residuals, fitted.std_residual, fitted.weight, fitted.is_outlier
    )
