"""Two classes under nasty noise, by thresholding a robust polynomial regression."""

from inspect import signature
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats, Mask
from steadfit.core.errors import InputError, MisfitWarning, TiesWarning
from steadfit.core.order_statistics import is_two_valued, quantile, spread, value_weights
from steadfit.core.polynomial import (
    Monomials,
    check_feature_count,
    monomial_names,
    multilinear_powers,
)
from steadfit.core.solving.basis import LARGEST
from steadfit.core.solving.linear_algebra import whitening
from steadfit.robust.estimator import RobustRegressor

# Scores that agree to this many decimals differ by rounding, and no threshold goes between them.
SCORE_DECIMALS = 6
CONCENTRATION_STEPS = 5


class RobustPolynomialClassifier(ClassifierMixin, BaseEstimator):
    """Fit a polynomial to the labels, coded -1 and 1, and compare it with a threshold.

    This is Corollary 1.4 of [1]_, for rows replaced by an adversary in features and label alike.
    The corollary's guarantee covers only ``estimator=SoSRegressor()``, which suits a few bits.
    With the default regressor the accuracy is measured, not proved.

    Parameters
    ----------
    contamination : float in [0, 0.5), default=0.1
        An upper bound on the share of corrupted rows.
    degree : int, default=2
        A feature with two values appears at most once in a monomial.
        docs/limits.md gives the most monomials.
    estimator : regressor, optional
        A clone of it is fitted to the monomials; the default is `RobustRegressor`. It is given
        ``contamination``, ``fit_intercept`` and ``verbose`` where it has them at their defaults.
        A `RobustRegressor` is also fitted without the ``contamination`` share of rows that lie
        farthest out, and the fit with fewer training errors is kept.
    fit_intercept : bool, default=True
        Give the polynomial a constant term. ``threshold_`` is fitted either way.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    estimator_ : regressor
        Fitted to the monomials of the standardised features. Two-valued ones become -1 and 1.
    powers_ : ndarray of shape (n_terms, n_features)
        The monomial in each of ``estimator_``'s columns.
    threshold_ : float
        The one with the fewest training errors. Scores above it get ``classes_[1]``.
    classes_ : ndarray of shape (2,)
        The two labels, sorted.
    n_features_in_, feature_names_in_
        As in `RobustRegressor`.

    References
    ----------
    .. [1] Klivans, Kothari and Meka (2018), "Efficient algorithms for outlier-robust regression".

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import RobustPolynomialClassifier
    >>> bits = np.random.default_rng(0).integers(2, size=(400, 4))
    >>> parity = bits[:, 0] ^ bits[:, 1]
    >>> noisy = np.where(np.arange(400) < 20, 1 - parity, parity)
    >>> RobustPolynomialClassifier(0.05).fit(bits, noisy).score(bits, parity)
    1.0
    """

    def __init__(
        self,
        contamination: float = 0.1,
        *,
        degree: int = 2,
        estimator: Any = None,
        fit_intercept: bool = True,
        verbose: bool = False,
    ) -> None:
        self.contamination = contamination
        self.degree = degree
        self.estimator = estimator
        self.fit_intercept = fit_intercept
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit two-valued ``y`` on ``X`` (n_samples, n_features). Weights are repeat counts."""
        regressor, degree = self._regressor(), validation.check_degree(self.degree)
        features = validation.check_features(self, X, reset=True)
        check_feature_count(features.shape[1], degree)
        weight = validation.check_sample_weight(sample_weight, len(features))
        classes, is_second = validation.check_two_classes(y, weight)
        if sample_weight is not None and not has_fit_parameter(regressor, "sample_weight"):
            raise InputError(f"{type(regressor).__name__} does not take sample_weight.")

        self._monomials, is_bit = _monomials(features[weight > 0], weight[weight > 0], degree)
        self.powers_ = self._monomials.powers
        terms, labels = self._terms(features), 2 * is_second - 1

        def attempt(**weights: Floats) -> tuple[float, float, Any]:
            with notices.holding() as held:
                fitted = clone(regressor).fit(terms, labels, **weights)
            for warning in held:  # Labels always tie, and are a step and not a line.
                if not isinstance(warning, TiesWarning | MisfitWarning):
                    notices.warn(warning, stacklevel=3)
            scores = fitted.predict(terms)
            return *_best_threshold(scores[weight > 0], (labels * weight)[weight > 0]), fitted

        attempts = [attempt() if sample_weight is None else attempt(sample_weight=weight)]
        if isinstance(regressor, RobustRegressor) and not is_bit.all() and self.contamination:
            # Labels are so noisy that a fit bent to far rows has ordinary residuals. Its
            # training errors give it away.
            is_near = _is_near(
                terms.to_numpy().T[: len(is_bit)][~is_bit], weight, self.contamination
            )
            attempts.append(attempt(sample_weight=weight * is_near))
        _, self.threshold_, self.estimator_ = min(attempts, key=lambda one: one[0])
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The polynomial less ``threshold_``: positive for ``classes_[1]``."""
        check_is_fitted(self, "classes_")
        features = validation.check_features(self, X, reset=False)
        return self.estimator_.predict(self._terms(features)) - self.threshold_

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of each row of ``X``."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _regressor(self) -> Any:
        shared = {
            "contamination": validation.check_stated_contamination(self.contamination),
            "fit_intercept": validation.check_flag("fit_intercept", self.fit_intercept),
            "verbose": validation.check_verbose(self.verbose),
        }
        given = RobustRegressor() if self.estimator is None else self.estimator
        if not (isinstance(given, BaseEstimator) and is_regressor(given)):
            raise InputError(f"estimator must be a regressor or None, got {given!r}.")
        arguments = signature(type(given)).parameters
        unset = (n for n in shared if n in arguments and getattr(given, n) == arguments[n].default)
        return clone(given).set_params(**{name: shared[name] for name in unset})

    def _terms(self, features: NDArray[Any]) -> pd.DataFrame:
        """The monomials, named so that the regressor's warnings speak of the user's columns."""
        with np.errstate(over="ignore", invalid="ignore"):  # NaN is only 0 times an overflow.
            values = np.nan_to_num(self._monomials.evaluate(features), copy=False)
        names = monomial_names(self.powers_, validation.feature_names(self))
        values = values.clip(-LARGEST, LARGEST, out=values).T
        return pd.DataFrame(values, columns=names if len(set(names)) == len(names) else None)


def _monomials(X: NDArray[Any], weight: Floats, degree: int) -> tuple[Monomials, Mask]:
    """The monomials of the standardised columns, and which columns have two values."""
    columns = X.T.astype(np.float64)
    low, high = columns.min(axis=1), columns.max(axis=1)
    is_bit = is_two_valued(columns)
    powers = multilinear_powers(is_bit, degree)
    center = np.where(is_bit, low / 2 + high / 2, [quantile(column, weight) for column in columns])
    unit = [spread(size, weight) for size in np.abs(columns - center[:, None])]
    return Monomials(powers, center, np.array(unit)), is_bit


def _is_near(columns: Floats, weight: Floats, share: float) -> Mask:
    """All but the ``share`` of the rows that are farthest out, by the others' covariance."""
    distance = np.square(columns).sum(axis=0)
    for _ in range(CONCENTRATION_STEPS):
        transform, mean = whitening(
            columns, weight * (distance <= quantile(distance, weight, 1 - share))
        )
        distance = np.square(transform @ (columns - mean[:, None])).sum(axis=0)
    return distance <= quantile(distance, weight, 1 - share) * (1 + 1e-9)


def _best_threshold(scores: Floats, signed_weight: Floats) -> tuple[float, float]:
    """The least share of errors, and its cut: 0 if that will do, or else the nearest to 0."""
    levels, gains = value_weights(scores.clip(-1e9, 1e9).round(SCORE_DECIMALS), signed_weight)
    # Raising the cut past a row loses its weight if its label is 1, and gains it if -1.
    errors = np.append(0, gains.cumsum())
    errors = (errors - signed_weight.clip(max=0).sum()) / np.abs(signed_weight).sum()
    best = np.flatnonzero(errors <= errors.min() + 1e-12)
    below, above = np.append(levels[0] - 2, levels)[best], np.append(levels, levels[-1] + 2)[best]
    cuts = np.where((below < 0) & (above > 0), 0.0, (below + above) / 2)
    return round(float(errors.min()), 12), float(cuts[np.abs(cuts).argmin()])
