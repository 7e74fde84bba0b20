"""The default method with absorbed fixed effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.blocks import Block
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
    fitted = fit_absorbed(
        replace(rows.block, weight=rows.weight / typical, levels=np.column_stack(codes)),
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
        replace(own, curve=curve, precision=precision),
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
