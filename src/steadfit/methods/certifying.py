"""A certificate for any method's fit of a table."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, Mapped
from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.methods.fitted import Fit
from steadfit.model.curve import Curve
from steadfit.sos.certificate import Certificate, certify, certify_blocks


class _Given:
    """A regressor whose one feature is its prediction."""

    def predict(self, X: Floats) -> Floats:
        return X[:, 0]


def certificate_of(fit: Fit, **assumed: Any) -> Certificate:
    """``assumed`` holds the contamination, and any of `certify`'s kurtosis and loss."""
    design = fit.design
    if fit.curve.link == "logit":
        raise InputError("A certificate bounds a regression's error, and this fit is of classes.")
    if not design.parts.is_held:
        blocks = design.blocks(len(fit.curve.polynomial.coef) + 1, Progress())
        return certify_blocks(Mapped(blocks, partial(_predicted, fit.curve)), **assumed)
    rows = design.whole
    fitted = fit.curve.evaluate(rows.X, fit.predictor.shift(rows.cells.table, rows.offset))
    return certify(_Given(), fitted[:, None], rows.y, sample_weight=rows.weight, **assumed)


def with_certificate(fit: Fit, **assumed: Any) -> Fit:
    """The ``fit`` with a certificate among its details. A figure that is not finite is None."""
    certificate = certificate_of(fit, **assumed)
    figures = {
        name: getattr(certificate, name) for name in ("error_bound", "floor", "least_kurtosis")
    }
    described = {name: value if value < np.inf else None for name, value in figures.items()} | {
        "is_refuted": certificate.is_refuted,
        "contamination": certificate.contamination,
        "kurtosis": certificate.kurtosis,
        "loss": certificate.loss,
        "assumptions": list(certificate.assumptions),
        "statement": str(certificate),
    }
    return fit.adding([], certificate=described)


def _predicted(curve: Curve, block: Block) -> Block:
    return replace(block, X=curve.evaluate(block.X, block.offset)[:, None])
