"""A certificate for any method's fit of a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.core.errors import InputError
from steadfit.design.matrix import Design
from steadfit.methods.fitted import Outcome, named_features
from steadfit.sos.certificate import Certificate, certify


def certificate_of(design: Design, outcome: Outcome, **assumed: Any) -> Certificate:
    """``assumed`` holds the contamination, and any of `certify`'s kurtosis and loss."""
    if outcome.curve.link == "logit":
        raise InputError("A certificate bounds a regression's error, and this fit is of classes.")
    X = named_features(design)
    return certify(outcome.estimator, X, design.y, sample_weight=design.weight, **assumed)


def with_certificate(outcome: Outcome, certificate: Certificate) -> Outcome:
    """The ``outcome`` with a certificate among its details. Its bound is None if there is none."""
    described = {
        "error_bound": certificate.error_bound if certificate.error_bound < np.inf else None,
        "contamination": certificate.contamination,
        "kurtosis": certificate.kurtosis,
        "loss": certificate.loss,
        "assumptions": list(certificate.assumptions),
        "statement": str(certificate),
    }
    return replace(outcome, details=outcome.details | {"certificate": described})
