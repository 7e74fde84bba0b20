"""The robust lasso, with its support and the penalty that cross-validation chose."""

from collections.abc import Mapping
from typing import Any

from steadfit.core.blocks import less_offset
from steadfit.design.matrix import Design
from steadfit.lasso.estimator import RobustLassoCV
from steadfit.methods.fitted import Fit, scaled_rule
from steadfit.methods.held import held_fit, named_features, support
from steadfit.methods.options import checked_options, progress_of
from steadfit.methods.responses import require_measurements, with_advice
from steadfit.methods.wording import support_remark
from steadfit.model.curve import Curve


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    require_measurements(design)
    model, rows = RobustLassoCV(fit_intercept=design.encoding.has_intercept), design.whole
    model.set_params(**checked_options(__name__, options, model.get_params()))
    model.fit(named_features(design), less_offset(rows).y, rows.weight)
    kind = "the adaptive lasso" if model.is_adaptive_ else "the plain lasso"
    fitted = held_fit(
        design,
        model,
        "Robust lasso fit",
        Curve.linear(model.intercept_, model.coef_),
        scaled_rule(design, model.scale_),
        progress_of(options),
        weight=model.weights_,
        is_outlier=model.outlier_mask_,
    ).adding(
        [
            support_remark(model.coef_),
            f"Chosen by cross-validation: {kind}, with the penalty alpha {model.alpha_:.4g}.",
        ],
        support=support(design, model.coef_),
        alpha=float(model.alpha_),
    )
    return with_advice(fitted)
