"""The scikit-learn shells for two classes whose labels may be flipped."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from steadfit.core import validation
from steadfit.core.arrays import Floats
from steadfit.core.errors import SteadfitWarning
from steadfit.core.progress import Progress
from steadfit.glm.losses import FlippedLogistic
from steadfit.glm.matrices import Matrix, in_blocks, linear_predictor
from steadfit.glm.prediction import LogOddsMixin
from steadfit.shrinkage.arguments import check_flips
from steadfit.shrinkage.base import Problem, SearchedModel, ShrinkageModel, StatedModel
from steadfit.shrinkage.caveats import rare_class
from steadfit.shrinkage.fitting import Fitter, Options
from steadfit.shrinkage.pilots.flips import VAGUE, estimate_flips
from steadfit.shrinkage.responses import BinomialResponse
from steadfit.shrinkage.sample import Sample
from steadfit.shrinkage.tuning.settings import Setting

FlipProbability = float | Sequence[float] | Mapping[Any, float] | Literal["auto"]


class _Classifier(LogOddsMixin, ShrinkageModel):
    flip_probability: FlipProbability
    likelihood: str

    def _problem(
        self, X: Matrix, y: Any, weight: Floats, offset: Floats | None, options: Options
    ) -> Problem:
        likelihood = validation.check_choice("likelihood", self.likelihood, ("weighted", "exact"))
        self.classes_, labels = validation.check_two_classes(y, weight)
        sample, warnings = Sample.of(X, labels, weight, offset), list[Warning]()
        flips = check_flips(self.flip_probability, self.classes_)
        if flips is None:
            progress = Progress(validation.check_verbose(self.verbose))
            with progress.stage("Estimating the flip probability"):
                estimate = estimate_flips(sample, fit_intercept=options.fit_intercept)
            flips = estimate.flips
            if estimate.is_vague:
                warnings.append(
                    SteadfitWarning(
                        f"flip_probability='auto' gave {flips}, but values {VAGUE} away fit about "
                        "as well: too few rows are of a near-certain class. The size of the "
                        "coefficients depends on it, so state it if you can."
                    )
                )
        self.flip_probability_ = np.array(flips)
        response_of = partial(BinomialResponse, flips=flips, is_exact=likelihood == "exact")
        response = response_of(sample)
        if not response.is_one_sided:  # That has a warning of its own.
            warnings += rare_class(sample)
        return Problem(labels, response, response_of, warnings, offset)

    def _describe(self, problem: Problem, fitter: Fitter, setting: Setting) -> None:
        """By Bayes's rule, ``P(other class | x) P(flip) / P(this label | x)``."""
        products, y = linear_predictor(problem.response.sample.X, self.coef_), problem.y
        first, second = self.flip_probability_

        def chances(rows: slice) -> Floats:
            eta = products[rows] + self.intercept_
            if problem.offset is not None:
                eta += problem.offset[rows]
            flipped = np.where(y[rows] > 0, first * expit(-eta), second * expit(eta))
            return flipped / FlippedLogistic(y[rows], (first, second)).likelihoods(eta)

        self.mislabel_probability_ = in_blocks(lambda rows: chances(rows).clip(max=1), len(y))


class ShrinkageClassifier(_Classifier, StatedModel):
    """Logistic regression for heavy-tailed features and labels that are flipped at random.

    A row of the first class is recorded as the second with probability ``p0``, and the reverse
    with ``p1``, whatever its features. The coefficients and predictions are those of the true
    class, before any flip. The fit is on shrunk features, with the penalty of
    ``ShrinkageRegressor``, and it predicts from raw ones.

    Parameters
    ----------
    alpha : float, default=0.0
        Weighs the coefficients against the mean loss. It is ``1 / (C * n_samples)`` for
        scikit-learn's ``LogisticRegression``.
    flip_probability : float, (p0, p1), dict, Series or "auto", default=0.0
        One number for both classes, or one for each true class: in the order of ``classes_``, or
        by label. The two must sum to less than 1. "auto" estimates them by maximum likelihood,
        which needs rows whose class is nearly certain.
    likelihood : {"weighted", "exact"}, default="weighted"
        "weighted" is (10) in [1]_: the logistic loss of ``(z - p0) / (1 - p0 - p1)`` for a label
        ``z``. It is convex, but may have no minimum. "exact" is the likelihood of
        ``P(z = 1) = p0 + (1 - p0 - p1) sigmoid(x'coef)``. It is more efficient, but not convex.
    refit_support, l1_ratio, standardize, norm, feature_threshold
        As in ``ShrinkageRegressor``.
    fit_intercept, tol, max_iter, verbose
        As in ``ShrinkageRegressor``.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The two labels, sorted.
    coef_ : ndarray of shape (n_features,)
        Of the log-odds of ``classes_[1]``, in the units of ``X``.
    intercept_ : float
        The constant term of those log-odds; 0 without ``fit_intercept``.
    flip_probability_ : ndarray of shape (2,)
        ``(p0, p1)``, as stated or estimated.
    mislabel_probability_ : ndarray of shape (n_samples,)
        The probability that each training row's label is wrong, given its features and its label.
    alpha_, norm_, feature_threshold_, shrunk_mask_, n_iter_, n_features_in_, feature_names_in_
        As in ``ShrinkageRegressor``.

    References
    ----------
    .. [1] Zhu and Zhou (2021), "Taming heavy-tailed features by shrinkage", AISTATS.

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import ShrinkageClassifier
    >>> x = np.linspace(-3, 3, 40)
    >>> y = np.where(x + np.sin(9 * x) > 0, "yes", "no")
    >>> y[0] = "yes"
    >>> model = ShrinkageClassifier(flip_probability=0.02).fit(x[:, None], y)
    >>> model.predict([[-3.0]]).tolist(), np.flatnonzero(model.mislabel_probability_ > 0.5)
    (['no'], array([0]))
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        flip_probability: FlipProbability = 0.0,
        likelihood: Literal["weighted", "exact"] = "weighted",
        refit_support: bool = False,
        l1_ratio: float = 1.0,
        standardize: bool = False,
        norm: Literal["auto", "l4", "elementwise"] | None = "auto",
        feature_threshold: float | Literal["auto"] | None = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 500,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.flip_probability = flip_probability
        self.likelihood = likelihood
        self.refit_support = refit_support
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.norm = norm
        self.feature_threshold = feature_threshold
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose


class ShrinkageClassifierCV(_Classifier, SearchedModel):
    """``ShrinkageClassifier`` with the threshold and the penalty chosen by cross-validation.

    Candidates are scored on raw features, by the exact likelihood of the recorded labels.

    Parameters
    ----------
    alpha, feature_threshold, cv, n_jobs
        As in ``ShrinkageRegressorCV``. A number of folds is stratified by label.
    flip_probability, likelihood
        As in ``ShrinkageClassifier``. An "auto" flip probability is estimated once, on all rows.
    refit_support, l1_ratio, standardize, norm, fit_intercept, tol, max_iter, verbose
        As in ``ShrinkageRegressor``.

    Attributes
    ----------
    classes_, coef_, intercept_, flip_probability_, mislabel_probability_
        These and the other results of ``ShrinkageClassifier``, for the best candidate on all rows.
    alphas_, coef_path_, intercept_path_, loss_path_, cv_results_
        As in ``ShrinkageRegressorCV``.
    """

    def __init__(
        self,
        alpha: ArrayLike | Literal["auto"] = "auto",
        *,
        flip_probability: FlipProbability = 0.0,
        likelihood: Literal["weighted", "exact"] = "weighted",
        refit_support: bool = False,
        l1_ratio: float = 1.0,
        standardize: bool = False,
        norm: Literal["auto", "l4", "elementwise"] | None = "auto",
        feature_threshold: ArrayLike | Literal["auto"] | None = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 500,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.flip_probability = flip_probability
        self.likelihood = likelihood
        self.refit_support = refit_support
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.norm = norm
        self.feature_threshold = feature_threshold
        self.cv = cv
        self.n_jobs = n_jobs
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
