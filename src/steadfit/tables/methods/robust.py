"""The default estimator, with standard errors."""

from collections.abc import Mapping
from typing import Any

from steadfit.core.progress import Progress
from steadfit.core.validation import check_clip
from steadfit.robust.estimator import RobustRegressor
from steadfit.robust.inference import infer
from steadfit.tables.design import Design
from steadfit.tables.methods import outcome
from steadfit.tables.predictor import Curve

_KIND_REMARKS = {
    "cautious": "Rows close to the bulk were pulling the fit, so their region got little weight.",
    "trimmed": "This is least squares without the worst rows that contamination lets it drop.",
    "least squares": "This is least squares: no row could be set aside.",
}


def fit(design: Design, options: Mapping[str, Any]) -> outcome.Outcome:
    outcome.require_numeric_response(design)
    model = RobustRegressor(fit_intercept=design.encoding.has_intercept)
    model.set_params(**outcome.checked_options("robust", options, model.get_params()))
    fitted = model._fit(outcome.named_features(design), design.y, design.weight)
    inference = infer(
        outcome.row_blocks(design, len(model.powers_), Progress(bool(model.verbose))),
        fitted,
        list(outcome.term_members(design, model.powers_).values()),
        are_counts=design.weights_are_counts,
    )
    remarks = [_KIND_REMARKS[fitted.kind]] if fitted.kind in _KIND_REMARKS else []
    if inference is None:
        remarks.append("There are too few rows for standard errors.")
    elif design.weights_column is not None:
        remarks.append(
            f"The weights in {design.weights_column!r} are whole numbers, so standard errors take "
            f"them for counts: {design.weight.sum():,.0f} observations."
            if design.weights_are_counts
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
        found=fitted.found,
    )
