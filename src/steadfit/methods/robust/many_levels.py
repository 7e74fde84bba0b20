"""A category of very many levels, absorbed for the fit and then reported as its dummies.

Standard errors from the dummies themselves would cost the square of their number for each row.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.design.matrix import Design
from steadfit.effects.fit import AbsorbedFit, fit_absorbed
from steadfit.effects.preparation import MAX_FEATURES
from steadfit.formula.expressions import Categories
from steadfit.inference.sandwich import Inference
from steadfit.methods.fitted import Baseline, Fit, scaled_rule
from steadfit.methods.held import HeldJudge, held_flagged
from steadfit.methods.options import progress_of
from steadfit.methods.robust import panel
from steadfit.methods.wording import OWN_SCALES, warn
from steadfit.model.curve import Curve
from steadfit.model.predictor import Predictor
from steadfit.model.terms import term_members

FEWEST_ROWS_A_LEVEL = 5


def fit(design: Design, options: Mapping[str, Any], term: str) -> Fit | None:
    """None unless the model is an intercept, the plain dummies of ``term``, and a few others."""
    rows, encoding = design.whole, design.encoding
    members = term_members(encoding)
    own, parts = members[term], encoding.features[members[term][0]].parts
    category, others = encoding.factors[parts[0][0]], np.setdiff1d(range(rows.X.shape[1]), own)
    if not (
        set(options) <= {*panel.OPTIONS, "verbose"}
        and options.get("contamination", "auto") == "auto"
        and design.encoder.plan.weights is None
        and encoding.has_intercept
        and len(parts) == 1
        and isinstance(category, Categories)
        and np.array_equal(category.coding, np.eye(len(own) + 1)[1:])
        and len(others) <= MAX_FEATURES
        and len(rows.y) >= FEWEST_ROWS_A_LEVEL * len(own)
    ):
        return None
    codes = category.places(rows.cells.table)
    if not np.bincount(codes, minlength=len(own) + 1).all():
        return None
    terms = [name for name in members if name != term]
    fitted = fit_absorbed(
        replace(rows.block, X=rows.X[:, others], levels=codes[:, None]),
        [encoding.names[place] for place in others],
        [term],
        groups=[others.searchsorted(members[name]).tolist() for name in terms],
        progress=progress_of(options),
        each_level=True,
        **{name: options[name] for name in panel.OPTIONS if name in options},
    )
    if fitted.inference is None or np.isnan(fitted.coefficients.slopes).any():
        return None  # Only the dummies can say which of the redundant columns to leave out.
    warn(*fitted.warnings)

    order = np.append(0, np.append(others, own).argsort() + 1)
    tests = dict(zip([*terms, term], fitted.inference.tests, strict=True))
    inference = replace(_in_order(fitted.inference, order), tests=[tests[name] for name in members])
    curve = replace(
        _curve(fitted.coefficients.as_dummies()[order]), uncertainty=inference.uncertainty
    )
    usual = Predictor(encoding, _curve(fitted.least_squares.as_dummies()[order]))
    judge = HeldJudge(rows.cells.order, panel.verdicts(rows, fitted))
    rule = scaled_rule(design, fitted.scale)
    return Fit(
        design,
        partial(_estimator, options, encoding.names, curve, fitted),
        "Robust fit",
        Predictor(encoding, curve),
        fitted.scale,
        rule,
        OWN_SCALES if fitted.scale else rule.rule,
        judge,
        held_flagged(design, judge),
        Baseline("least_squares", usual, fitted.least_squares_rmse),
        {"fit_kind": fitted.kind},
        [f"With so many levels, {term} was fitted as an absorbed effect."],
        inference,
    )


def _curve(coefficients: Floats) -> Curve:
    return Curve.linear(coefficients[0], coefficients[1:])


def _in_order(inference: Inference, order: Indices) -> Inference:
    uncertainty = inference.uncertainty
    return replace(
        inference,
        std_error=inference.std_error[order],
        df=inference.df[order],
        covariance=inference.covariance[np.ix_(order, order)],
        uncertainty=replace(
            uncertainty, root=uncertainty.root[:, order], thin_root=uncertainty.thin_root[:, order]
        ),
    )


def _estimator(
    options: Mapping[str, Any], names: list[str], curve: Curve, fitted: AbsorbedFit
) -> Any:
    from steadfit.robust.estimator import RobustRegressor

    model = RobustRegressor(**options)
    powers = model._expect_columns(names)
    model._set_results(
        curve.polynomial, powers, fitted.scale, fitted.kind, fitted.weight, fitted.is_outlier
    )
    return model
