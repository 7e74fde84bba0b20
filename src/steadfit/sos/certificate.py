"""A bound on any fitted regressor's error on the uncorrupted sample."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from steadfit.core import validation
from steadfit.core.arrays import Floats
from steadfit.core.blocks import RowBlocks
from steadfit.core.dask.predictions import predicted_blocks
from steadfit.core.errors import InputError
from steadfit.robust.finish.budget import removable_weight
from steadfit.sos.bounds.misfits import Misfits, binned_misfits

LOSSES = ("squared", "absolute")


@dataclass(frozen=True)
class Certificate:
    """The fit's mean ``loss`` on the uncorrupted sample is at most ``error_bound``.

    That holds if the `assumptions` do. The bound is ``inf`` if none follows from them. It was
    reached by setting aside the ``trimmed_share`` of the rows that fit worst.
    """

    error_bound: float
    contamination: float
    kurtosis: float
    loss: str
    trimmed_share: float

    @property
    def assumptions(self) -> tuple[str, str]:
        return (
            f"At most {100 * self.contamination:.4g}% of the rows were corrupted, in any way.",
            f"On the uncorrupted sample, this fit's residuals have kurtosis at most "
            f"{self.kurtosis:g}: their mean fourth power is at most that many times the square "
            "of their mean square. Normal noise has 3.",
        )

    def __str__(self) -> str:
        subject = f"the fit's mean {self.loss} error on the uncorrupted sample"
        if self.error_bound < np.inf:
            root = f" (root mean square {_rounded_up(np.sqrt(self.error_bound))})"
            claim = f"Certified: {subject} is at most {_rounded_up(self.error_bound)}"
            claim += root * (self.loss == "squared") + "."
        elif (product := self.contamination * self.kurtosis) >= 1:
            claim = (
                f"There is no bound on {subject}: contamination times kurtosis is {product:.3g}, "
                "and must be below 1. The corrupted rows could hide all of the error."
            )
        else:
            claim = f"There is no bound on {subject}: too many of its errors are not finite."
        listed = "".join(f"\n  - {assumption}" for assumption in self.assumptions)
        return f"{claim}\nAssumptions, which the data cannot confirm:{listed}"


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
        Its ``error_bound``, which is ``inf`` if none follows, and the ``assumptions`` it rests on.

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
    total, is_absolute = rows.weight.sum(), assumed.loss == "absolute"
    corrupted = removable_weight(assumed.contamination, total, rows.n_rows) / total
    bound, trimmed = _best_bound(rows.size, rows.weight, corrupted, assumed.kurtosis, is_absolute)
    return replace(assumed, error_bound=bound, trimmed_share=trimmed)


def _best_bound(
    misfit: Floats, weight: Floats, corrupted: float, kurtosis: float, is_absolute: bool
) -> tuple[float, float]:
    order = misfit.argsort()
    misfit, share = misfit[order], weight[order] / weight.sum()
    trimmed = np.append(share[:0:-1].cumsum()[::-1], 0)
    missed = corrupted + trimmed
    # With no row missed, the error is known whatever the kurtosis.
    usable = (missed < 1 / kurtosis) | (missed == 0)
    if not usable.any():
        return np.inf, 0.0
    trimmed, missed = trimmed[usable], missed[usable]
    carried = missed + np.sqrt(missed * (1 - missed) * min(kurtosis - 1, 1e300))
    # In units of the least cut, so that squares neither vanish nor overflow for want of scale.
    sizes = misfit[usable]
    unit = sizes[(sizes > 0) & (sizes < np.inf)].min(initial=np.finfo(np.float64).max)
    with np.errstate(over="ignore", divide="ignore"):
        squares = (share * (misfit / unit) ** 2).cumsum()[usable] / np.maximum(1 - carried, 1e-300)
        bounds = squares * unit * unit
        if is_absolute and squares.min() < np.inf:
            slack = np.sqrt(missed * carried * squares.min()) * unit
            bounds = (share * misfit).cumsum()[usable] + slack
    return float(bounds.min() * (1 + 1e-12)), float(trimmed[bounds.argmin()])


def _rounded_up(bound: float) -> str:
    """Four digits, and never less than the bound."""
    nearest = float(f"{bound:.4g}")
    if nearest < bound:
        nearest += 10 ** (np.floor(np.log10(bound)) - 3)
    return f"{nearest:.4g}"
