"""The scikit-learn shells of the robust generalised linear models."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import RowBlocks
from steadfit.core.dask.alignment import Aligned, example_row
from steadfit.core.dask.predictions import r_squared
from steadfit.core.polynomial import monomial_powers
from steadfit.core.progress import Progress
from steadfit.core.sampling import Draw
from steadfit.glm.families import Family
from steadfit.glm.prediction import LogOddsMixin, predict_link
from steadfit.robust.sample import Model
from steadfit.robust.search.steps import Caution
from steadfit.robust_glm.caveats import caveats
from steadfit.robust_glm.fit import GLMFit, fit_glm
from steadfit.robust_glm.inputs import row_blocks
from steadfit.robust_glm.laws import FAMILIES


class _RobustGLMBase(BaseEstimator):
    family: str
    contamination: float | Literal["auto"]
    caution: Caution
    fit_intercept: bool
    random_state: Any
    verbose: bool

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> GLMFit:
        """Also return what inference needs. It holds sampled rows, so the estimator keeps none."""
        like = example_row(X) if validation.is_dask(X) else X
        features = validation.check_features(self, like, reset=True)
        source = row_blocks(
            X if validation.is_dask(X) else features,
            {"y": y, "sample_weight": sample_weight, "offset": offset, "trials": trials},
            self._family().name,
            Progress(validation.check_verbose(self.verbose)),
        )
        return self._fit_blocks(source, validation.precision(like, features))

    def _family(self) -> Family:
        return FAMILIES[validation.check_choice("family", self.family, tuple(FAMILIES))]

    def _expect_columns(self, names: list[str]) -> Indices:
        """Prepare for `_fit_blocks` on features of these ``names``, and give the monomials."""
        validation.check_features(self, pd.DataFrame(0.0, [0], names), reset=True)
        return monomial_powers(self.n_features_in_, 1)

    def _fit_blocks(
        self, source: RowBlocks, precision: Floats | float, drawn: Draw | None = None
    ) -> GLMFit:
        fit_intercept = validation.check_flag("fit_intercept", self.fit_intercept)
        fit = fit_glm(
            source,
            Model(monomial_powers(self.n_features_in_, 1), fit_intercept, precision),
            self._family().name,
            contamination=validation.check_contamination(self.contamination),
            caution=validation.check_choice("caution", self.caution, get_args(Caution)),
            seed=validation.check_seed(self.random_state),
            progress=Progress(validation.check_verbose(self.verbose)),
            drawn=drawn,
        )
        verdicts = source.per_row("Marking outliers", fit.without_rows.verdicts, 2)
        self.intercept_, self.coef_ = fit.polynomial.in_raw_units()
        self.dispersion_, self.fit_kind_ = fit.dispersion, fit.kind
        self.weights_, self.outlier_mask_ = verdicts[0].copy(), verdicts[1] > 0
        for caveat in caveats(
            fit, validation.feature_names(self), is_forced=self.caution == "always"
        ):
            notices.warn(caveat, stacklevel=4)
        return fit

    def _linear_predictor(self, X: ArrayLike, offset: ArrayLike | None) -> Floats:
        check_is_fitted(self, "coef_")
        features = validation.check_features(self, X, reset=False)
        return predict_link(features, self.coef_, self.intercept_, offset)

    def __getstate__(self) -> dict[str, Any]:
        """Lazy results are left out: they hold the recipe for the training data, or the data."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not validation.is_dask(value)}


class RobustGLM(RegressorMixin, _RobustGLMBase):
    """A generalised linear model that resists corrupted rows, in ``X`` and ``y`` alike.

    It is maximum likelihood with weights that fade for responses far in the tail of their fitted
    law, corrected so that it still estimates the mean. It also discounts regions of ``X`` whose
    rows look like a second population, and then it warns. Its accuracy is measured, not proved.

    Parameters
    ----------
    family : {"binomial", "poisson", "gamma", "negative_binomial"}, default="binomial"
        The binomial has the logit link, and the others the log link.
    contamination : "auto" or float in [0, 0.5), default="auto"
        An upper bound on the share of corrupted rows. 0 is maximum likelihood, and a small share
        stays near it. "auto" assumes no bound.
    caution : {"auto", "never", "always"}, default="auto"
        "never" discounts no region near the bulk of ``X``. "always" discounts the most suspect
        one, and all far rows, whatever the evidence.
    fit_intercept : bool, default=True
        Fit a constant term in the linear predictor.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the sampling of rows. An integer makes the fit repeatable.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        On the scale of the link, in the units of ``X``. A redundant column has 0.
    intercept_ : float
        The constant term; 0 without ``fit_intercept``.
    dispersion_ : float
        For the negative binomial, the alpha of ``variance = mean + alpha * mean ** 2``. Otherwise
        the variance over the family's variance function, by Pearson's statistic on the rows that
        kept their weight: 1 / shape for the gamma, and over 1 for overdispersed counts. It is 1
        for zeros and ones.
    weights_ : ndarray of shape (n_samples,)
        Each row's weight in the final fit, from 0 to 1, before ``sample_weight``.
    outlier_mask_ : ndarray of shape (n_samples,)
        True where the quantile residual is beyond 2.75, allowing for any overdispersion.
    fit_kind_ : {"efficient", "cautious", "trimmed", "maximum likelihood"}
        Which fit was returned. "cautious" means that a region was discounted, and "trimmed" that
        ``contamination`` limited how many rows could be removed.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import RobustGLM
    >>> x = np.linspace(0, 3, 40)
    >>> y = np.exp(1 + x).round()
    >>> y[5] = 99999
    >>> model = RobustGLM("poisson").fit(x[:, None], y)
    >>> model.coef_.round(1), np.flatnonzero(model.outlier_mask_)
    (array([1.]), array([5]))
    """

    def __init__(
        self,
        family: str = "binomial",
        *,
        contamination: float | Literal["auto"] = "auto",
        caution: Caution = "auto",
        fit_intercept: bool = True,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.family = family
        self.contamination = contamination
        self.caution = caution
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Fit ``y`` (n_samples,) on ``X`` (n_samples, n_features). Weights are repeat counts.

        The ``offset`` is added to the linear predictor. With ``trials``, a binomial ``y`` is the
        number of successes in them. ``X`` may be a Dask array or data frame, and the results for
        each row are then Dask arrays.
        """
        self._fit(X, y, sample_weight, offset, trials)
        return self

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        """The mean at each row of ``X``: for the binomial, a probability. Lazy if ``X`` is."""
        if not validation.is_dask(X):
            return self._family().mean(self._linear_predictor(X, offset))
        self._linear_predictor(example_row(X), None)
        rows = Aligned.of(X, {} if offset is None else {"offset": offset}, Progress())
        means = partial(_means, self._family(), self.intercept_, self.coef_)
        return rows.partitions.lazy_array(means, [(length,) for length in rows.lengths])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The ordinary R^2 of the predictions without an offset, which outliers in ``y`` lower."""
        if validation.is_dask(X):
            return r_squared(self, X, y, sample_weight)
        validation.refuse_dask("y", y)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class RobustLogisticRegression(LogOddsMixin, _RobustGLMBase):
    """Logistic regression for two classes that resists wrong labels and corrupted features.

    It is `RobustGLM` with the binomial family, as a classifier. It has no penalty to tune.

    Parameters
    ----------
    contamination : "auto" or float in [0, 0.5), default="auto"
        An upper bound on the share of corrupted rows. 0 is maximum likelihood.
    caution : {"auto", "never", "always"}, default="auto"
        As in `RobustGLM`.
    fit_intercept : bool, default=True
        Fit a constant term in the log odds.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the sampling of rows. An integer makes the fit repeatable.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, in order. The coefficients give the log odds of the second.
    coef_ : ndarray of shape (n_features,)
        In the units of ``X``. A redundant column has 0.
    intercept_ : float
        The constant term; 0 without ``fit_intercept``.
    dispersion_ : float
        Always 1.
    weights_ : ndarray of shape (n_samples,)
        Each row's weight in the final fit, from 0 to 1, before ``sample_weight``.
    outlier_mask_ : ndarray of shape (n_samples,)
        True where the label has a probability under 0.6%, or less for a rare class.
    fit_kind_ : {"efficient", "cautious", "trimmed", "maximum likelihood"}
        As in `RobustGLM`.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import RobustLogisticRegression
    >>> x = np.linspace(-3, 3, 60)
    >>> labels = np.where(x + np.sin(7 * x) > 0, "yes", "no")
    >>> x[0] = 999
    >>> model = RobustLogisticRegression().fit(x[:, None], labels)
    >>> model.predict([[-2], [2]]).tolist(), np.flatnonzero(model.outlier_mask_)
    (['no', 'yes'], array([0]))
    """

    family = "binomial"

    def __init__(
        self,
        *,
        contamination: float | Literal["auto"] = "auto",
        caution: Caution = "auto",
        fit_intercept: bool = True,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.contamination = contamination
        self.caution = caution
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit labels ``y`` (n_samples,) on ``X`` (n_samples, n_features).

        Weights are repeat counts, and the ``offset`` is added to the log odds.
        """
        n_rows = len(validation.check_features(self, X, reset=True))
        weight = validation.check_sample_weight(sample_weight, n_rows)
        classes, is_second = validation.check_two_classes(y, weight)
        self._fit(X, is_second, weight, offset)
        self.classes_ = classes
        return self


def _means(family: Family, intercept: float, coef: Floats, part: Sequence[Any], _: int) -> Floats:
    X, offset, *_rest = *part, None
    if not len(X):
        return np.empty(0)
    features = validation.check_features(BaseEstimator(), X, reset=True)
    return family.mean(predict_link(features, coef, intercept, offset))
