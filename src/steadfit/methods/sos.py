"""Sum of squares, with its gap and its certificate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.core.validation import check_clip
from steadfit.design.matrix import Design
from steadfit.methods import fitted as outcome
from steadfit.methods.certifying import certificate_of, with_certificate
from steadfit.methods.predictor import Curve
from steadfit.sos.estimator import SoSRegressor


def fit(design: Design, options: Mapping[str, Any]) -> outcome.Outcome:
    outcome.require_numeric_response(design)
    model = SoSRegressor(fit_intercept=design.encoding.has_intercept)
    options = outcome.checked_options("sos", options, [*model.get_params(), "kurtosis"])
    assumed = {"kurtosis": options.pop("kurtosis")} if "kurtosis" in options else {}
    model.set_params(**options).fit(outcome.named_features(design), design.y, design.weight)
    details = {
        "objective": float(model.objective_),
        "lower_bound": float(model.lower_bound_),
        "gap": float(model.gap_),
        "norm_bound": float(model.norm_bound_) if np.isfinite(model.norm_bound_) else None,
    }
    fitted = outcome.Outcome(
        model,
        "Sum-of-squares fit",
        Curve(model._polynomial, "identity", check_clip(model.clip)),
        model.scale_,
        model.weights_,
        model.outlier_mask_,
        outcome.residual_rule(model.scale_),
        details,
        [_gap_in_words(model)],
    )
    assumed |= {"contamination": model.contamination, "loss": model.loss}
    return with_certificate(fitted, certificate_of(design, fitted, **assumed))


def _gap_in_words(model: SoSRegressor) -> str:
    among = ""
    if np.isfinite(model.norm_bound_):
        among = f" with standardised coefficients no longer than {model.norm_bound_:.4g}"
    return (
        f"Gap: {model.gap_:.2%}. Without the worst {100 * model.contamination:.4g}% of the rows, "
        f"the {model.loss} loss is {model.objective_:.6g}. It is proved that no fit{among} has "
        f"less than {model.lower_bound_:.6g}."
    )
