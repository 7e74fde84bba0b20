"""Sum of squares, with its gap and its certificate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.core.blocks import less_offset
from steadfit.core.validation import check_clip
from steadfit.design.matrix import Design
from steadfit.methods.certifying import with_certificate
from steadfit.methods.fitted import Fit, scaled_rule
from steadfit.methods.held import held_fit, named_features
from steadfit.methods.options import checked_options, progress_of
from steadfit.methods.responses import require_measurements
from steadfit.model.curve import Curve
from steadfit.sos.estimator import SoSRegressor


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    require_measurements(design)
    model, rows = SoSRegressor(fit_intercept=design.encoding.has_intercept), design.whole
    options = checked_options(__name__, options, [*model.get_params(), "kurtosis"])
    assumed = {"kurtosis": options.pop("kurtosis")} if "kurtosis" in options else {}
    model.set_params(**options).fit(named_features(design), less_offset(rows).y, rows.weight)
    fitted = held_fit(
        design,
        model,
        "Sum-of-squares fit",
        Curve(model._polynomial, "identity", check_clip(model.clip)),
        scaled_rule(design, model.scale_),
        progress_of(options),
        weight=model.weights_,
        is_outlier=model.outlier_mask_,
    ).adding(
        [_gap_in_words(model)],
        objective=float(model.objective_),
        lower_bound=float(model.lower_bound_),
        gap=float(model.gap_),
        norm_bound=float(model.norm_bound_) if np.isfinite(model.norm_bound_) else None,
    )
    return with_certificate(fitted, contamination=model.contamination, loss=model.loss, **assumed)


def _gap_in_words(model: SoSRegressor) -> str:
    if not model.lower_bound_ and model.objective_:
        return (
            f"The trimmed {model.loss} loss is {model.objective_:.6g}. No lower bound was proved."
        )
    among = ""
    if np.isfinite(model.norm_bound_):
        among = f" with standardised coefficients no longer than {model.norm_bound_:.4g}"
    return (
        f"Gap: {model.gap_:.2%}. Without the worst {100 * model.contamination:.4g}% of the rows, "
        f"the {model.loss} loss is {model.objective_:.6g}. It is proved that no fit{among} has "
        f"less than {model.lower_bound_:.6g}."
    )
