"""Sum of squares, with its gap and its certificate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.core.validation import check_clip
from steadfit.sos.certificate import Certificate, certify
from steadfit.sos.estimator import SoSRegressor
from steadfit.tables.design import Design
from steadfit.tables.methods import outcome
from steadfit.tables.predictor import Curve


def fit(design: Design, options: Mapping[str, Any]) -> outcome.Outcome:
    outcome.require_numeric_response(design)
    model = SoSRegressor(fit_intercept=design.encoding.has_intercept)
    options = outcome.checked_options("sos", options, [*model.get_params(), "kurtosis"])
    assumed = {"kurtosis": options.pop("kurtosis")} if "kurtosis" in options else {}
    X = outcome.named_features(design)
    model.set_params(**options).fit(X, design.y, design.weight)
    certificate = certify(
        model,
        X,
        design.y,
        contamination=model.contamination,
        loss=model.loss,
        sample_weight=design.weight,
        **assumed,
    )
    is_bounded = np.isfinite(model.norm_bound_)
    among = f" with standardised coefficients no longer than {model.norm_bound_:.4g}" * int(
        is_bounded
    )
    gap = (
        f"Gap: {model.gap_:.2%}. Without the worst {100 * model.contamination:.4g}% of the rows, the "
        f"{model.loss} loss is {model.objective_:.6g}. It is proved that no fit{among} has less "
        f"than {model.lower_bound_:.6g}."
    )
    details = {
        "objective": float(model.objective_),
        "lower_bound": float(model.lower_bound_),
        "gap": float(model.gap_),
        "norm_bound": float(model.norm_bound_) if is_bounded else None,
        "certificate": described(certificate),
    }
    return outcome.Outcome(
        model,
        "Sum-of-squares fit",
        Curve(model._polynomial, "identity", check_clip(model.clip)),
        model.scale_,
        model.weights_,
        model.outlier_mask_,
        outcome.residual_rule(model.scale_),
        details,
        [gap, *str(certificate).splitlines()],
    )


def described(certificate: Certificate) -> dict[str, Any]:
    """As JSON values. The bound is None if there is none."""
    return {
        "error_bound": certificate.error_bound if certificate.error_bound < np.inf else None,
        "contamination": certificate.contamination,
        "kurtosis": certificate.kurtosis,
        "loss": certificate.loss,
        "assumptions": list(certificate.assumptions),
    }
