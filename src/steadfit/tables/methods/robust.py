"""The default estimator, with standard errors."""

from collections.abc import Mapping
from typing import Any

from steadfit.core.blocks import RowBlocks
from steadfit.core.progress import Progress
from steadfit.core.validation import check_clip
from steadfit.inference.sandwich import infer
from steadfit.robust.estimator import RobustRegressor
from steadfit.robust.fit import RobustFit
from steadfit.tables.design import Design
from steadfit.tables.methods import outcome
from steadfit.tables.predictor import Curve

_KIND_REMARKS = {
    "cautious": "Rows close to the bulk were pulling the fit, so their region got little weight.",
    "trimmed": "This is least squares without the worst rows that contamination lets it drop.",
    "least squares": "This is least squares: no row could be set aside.",
}


def fit(design: Design, options: Mapping[str, Any]) -> outcome.Outcome:
    model = configured(design, options)
    fitted = model._fit(outcome.named_features(design), design.y, design.weight)
    source = outcome.row_blocks(design, len(model.powers_), Progress(bool(model.verbose)))
    return outcome_of(design, model, fitted, source)


def configured(design: Design, options: Mapping[str, Any]) -> RobustRegressor:
    outcome.require_numeric_response(design)
    model = RobustRegressor(fit_intercept=design.encoding.has_intercept)
    return model.set_params(**outcome.checked_options("robust", options, model.get_params()))


def outcome_of(
    design: Design, model: RobustRegressor, fitted: RobustFit, source: RowBlocks
) -> outcome.Outcome:
    """Two passes over the ``source`` give the standard errors."""
    totals, terms = design.totals, list(outcome.term_members(design, model.powers_).values())
    inference = infer(source, fitted.without_rows, terms, are_counts=totals.weights_are_counts)
    remarks = [_KIND_REMARKS[fitted.kind]] if fitted.kind in _KIND_REMARKS else []
    if inference is None:
        remarks.append("There are too few rows for standard errors.")
    elif design.weights_column is not None:
        remarks.append(
            f"The weights in {design.weights_column!r} are whole numbers, so standard errors take "
            f"them for counts: {totals.weight:,.0f} observations."
            if totals.weights_are_counts
            else f"The weights in {design.weights_column!r} are not all whole numbers, so standard "
            "errors take them as relative: each row is one observation."
        )
    uncertainty = None if inference is None else inference.uncertainty
    return outcome.Outcome(
        model,
        "Robust fit",
        Curve(fitted.polynomial, "identity", check_clip(model.clip), uncertainty),
        model.scale_,
        model.weights_,
        model.outlier_mask_,
        outcome.residual_rule(model.scale_),
        {"fit_kind": fitted.kind},
        remarks,
        inference=inference,
        survey=fitted.survey,
    )
