"""A bound on any fitted regressor's error on the uncorrupted sample."""

from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from steadfit.core import validation
from steadfit.core.blocks import RowBlocks
from steadfit.core.dask.predictions import predicted_blocks
from steadfit.core.errors import InputError
from steadfit.core.rounding import rounded
from steadfit.core.solving.trimming import replaceable_weight
from steadfit.sos.bounds import clean_error
from steadfit.sos.bounds.misfits import Misfits, binned_misfits

LOSSES = ("squared", "absolute")
# A kurtosis this close to the least possible is not refuted: the two may differ by rounding alone.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Certificate:
    """The fit's mean ``loss`` on the uncorrupted sample is at most ``error_bound``.

    That holds if the `assumptions` do. The bound is ``inf`` if none follows from them, or if the
    data refutes them. It was reached by setting aside the ``trimmed_share`` of the rows that fit
    worst. Whichever rows were corrupted, and whatever the kurtosis, the mean loss is at least
    ``floor``, and the kurtosis at least ``least_kurtosis``.
    """

    error_bound: float
    contamination: float
    kurtosis: float
    loss: str
    trimmed_share: float
    floor: float = 0.0
    least_kurtosis: float = 1.0

    @property
    def is_refuted(self) -> bool:
        """Whether no uncorrupted sample meets both assumptions."""
        return self.kurtosis < self.least_kurtosis * (1 - ROUNDING)

    @property
    def assumptions(self) -> tuple[str, str]:
        return (
            f"At most {100 * self.contamination:.4g}% of the rows were corrupted, in any way.",
            f"On the uncorrupted sample, this fit's residuals have kurtosis at most "
            f"{self.kurtosis:g}: their mean fourth power is at most that many times the square "
            "of their mean square. Normal noise has 3.",
        )

    def __str__(self) -> str:
        status = "which cannot both hold" if self.is_refuted else "which the data cannot confirm"
        listed = "".join(f"\n  - {assumption}" for assumption in self.assumptions)
        return f"{self._claim()}{self._least()}\nAssumptions, {status}:{listed}"

    def _claim(self) -> str:
        subject = f"the fit's mean {self.loss} error on the uncorrupted sample"
        if self.error_bound < np.inf:
            root = f" (root mean square {rounded(np.sqrt(self.error_bound), 4, ROUND_CEILING)})"
            claim = f"Certified: {subject} is at most {rounded(self.error_bound, 4, ROUND_CEILING)}"
            return claim + root * (self.loss == "squared") + "."
        if self.is_refuted and self.least_kurtosis < np.inf:
            return (
                f"There is no bound on {subject}: a kurtosis of {self.kurtosis:g} is impossible "
                "for this data. State a larger kurtosis or contamination."
            )
        if (product := self.contamination * self.kurtosis) >= 1:
            return (
                f"There is no bound on {subject}: contamination times kurtosis is {product:.3g}, "
                "and must be below 1. The corrupted rows could hide all of the error."
            )
        return f"There is no bound on {subject}: too many of its errors are not finite."

    def _least(self) -> str:
        if self.floor == np.inf:
            return ""
        # Rounded up, the kurtosis is one that `certify` accepts.
        kurtosis = rounded(self.least_kurtosis * (1 - ROUNDING / 2), 4, ROUND_CEILING)
        return (
            f"\nWhichever rows were corrupted, that error is at least "
            f"{rounded(self.floor, 4, ROUND_FLOOR)}, and the least possible "
            f"kurtosis is {kurtosis}."
        )


def certify(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    contamination: float,
    kurtosis: float = 4.0,
    loss: Literal["squared", "absolute"] = "squared",
    sample_weight: ArrayLike | None = None,
) -> Certificate:
    """Bound the error that a fitted ``model`` has on the rows as they were before corruption.

    Let ``t(q)`` be the mean loss with the worst share ``q`` of the rows counted as 0. The others
    miss at most ``p = contamination + q`` of the uncorrupted sample, which carries at most
    ``m(p) = p + sqrt(p (1 - p) (kurtosis - 1))`` of its squared error. So the mean squared error
    is at most ``B = t(q) / (1 - m(p))``, and the mean absolute error at most
    ``t(q) + sqrt(p m(p) B)``, each for the best ``q`` with ``p * kurtosis < 1``. These are
    Lemmas 3.2 and 3.1 of [1]_, with explicit constants.

    The data cannot confirm the assumptions, but it can refute them. If no way of repairing that
    share of the rows leaves residuals of that kurtosis, there is no bound.

    Parameters
    ----------
    model : fitted regressor
        Anything with ``predict``. It may have been fitted to these rows or to others.
    X, y : the rows as observed
        They may be Dask arrays or data frames, which are read once.
    contamination : float in [0, 0.5)
        Assumed upper bound on the share of corrupted rows.
    kurtosis : float, at least 1, default=4
        Assumed upper bound on ``mean(r^4) / mean(r^2)^2`` for the model's residuals ``r`` on the
        uncorrupted sample. Do not estimate it from the rows that fit well: that is circular.
    loss : {"squared", "absolute"}, default="squared"
        Whether to bound the mean squared or the mean absolute error.
    sample_weight : array of shape (n_samples,), optional
        Repeat counts. Shares of the rows are then shares of their weight.

    Returns
    -------
    Certificate
        Its ``error_bound``, which is ``inf`` if none follows, and the ``assumptions`` it rests on;
        the least possible error, ``floor``; and the ``least_kurtosis`` that the data allows.

    References
    ----------
    .. [1] Klivans, Kothari and Meka (2018), "Efficient algorithms for outlier-robust regression".
    """
    assumed = _assumed(contamination, kurtosis, loss)
    if not hasattr(model, "predict") or (hasattr(model, "get_params") and is_classifier(model)):
        raise InputError(f"certify needs a fitted regressor, got {type(model).__name__}.")
    if validation.is_dask(X):
        return _proved(assumed, binned_misfits(predicted_blocks(model, X, y, sample_weight)))
    fitted = validation.check_predictions(model.predict(X))
    response = validation.check_response(y, len(fitted))
    weight = validation.check_sample_weight(sample_weight, len(fitted))
    return _proved(assumed, Misfits.of(response, fitted, weight))


def certify_blocks(
    predictions: RowBlocks, *, contamination: float, kurtosis: float = 4.0, loss: str = "squared"
) -> Certificate:
    """As `certify`, in one pass over blocks whose one feature is the prediction."""
    return _proved(_assumed(contamination, kurtosis, loss), binned_misfits(predictions))


def _assumed(contamination: object, kurtosis: object, loss: object) -> Certificate:
    """The checked assumptions, with no bound yet."""
    share = validation.check_stated_contamination(contamination)
    if not (bound := validation.as_number(kurtosis)) >= 1:
        raise InputError(f"kurtosis must be at least 1 (normal noise has 3), got {kurtosis!r}.")
    return Certificate(np.inf, share, bound, validation.check_choice("loss", loss, LOSSES), 0.0)


def _proved(assumed: Certificate, rows: Misfits) -> Certificate:
    power = 1 if assumed.loss == "absolute" else 2
    removable = replaceable_weight(assumed.contamination, rows.total, is_counted=rows.is_counted)
    tested = replace(
        assumed,
        floor=clean_error.floor(rows, removable, power),
        least_kurtosis=clean_error.least_kurtosis(rows, removable),
    )
    if tested.is_refuted:
        return tested
    bound, trimmed = clean_error.error_bound(rows, removable, assumed.kurtosis, power)
    return replace(tested, error_bound=max(bound, tested.floor), trimmed_share=trimmed)
