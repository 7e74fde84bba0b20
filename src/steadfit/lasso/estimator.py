"""The scikit-learn shell of the sparse fit."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats
from steadfit.core.progress import Progress
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.core.solving.reweighting import absolute_weights
from steadfit.glm.matrices import linear_predictor
from steadfit.glm.scales import standard_scores
from steadfit.lasso.caveats import caveats
from steadfit.lasso.fit import SparseFit, dealt_folds, fit_sparse
from steadfit.lasso.scores import Scores
from steadfit.shrinkage.arguments import check_l1_ratio
from steadfit.shrinkage.sample import Sample
from steadfit.shrinkage.tuning.folds import folds_of, splits_of


class RobustLassoCV(RegressorMixin, BaseEstimator):
    """A sparse linear fit that resists corrupted rows, also with more features than rows.

    A robust fit on a few selected columns decides which rows to trust. On those rows it minimises
    the mean of Huber's loss plus ``alpha * (l1_ratio * sum(penalty_factor_ * |coef|) +
    (1 - l1_ratio) * ||sd(X) * coef||^2 / (2 sd(y)))``, so units do not matter. Cross-validation
    chooses ``alpha``, and between the plain and the adaptive lasso [1]_. Its accuracy is measured,
    not proved.

    Parameters
    ----------
    l1_ratio : float in [0, 1], default=1.0
        1 is the lasso, and 0 is ridge regression.
    cv : int, splitter or iterable of (train, test) indices, default=5
        A number of folds deals the rows at random. Each fold selects its own columns, but the rows
        to trust are chosen once.
    fit_intercept : bool, default=True
        Fit a constant term, which is not penalised.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the folds and the sampling of rows. An integer makes the fit repeatable.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        In the units of ``X`` and ``y``.
    intercept_ : float
        The constant term; 0 without ``fit_intercept``.
    scale_ : float
        A robust estimate of the noise's standard deviation; 0 for an exact fit.
    weights_ : ndarray of shape (n_samples,)
        Each row's weight in the final fit, from 0 to 1, before ``sample_weight``.
    outlier_mask_ : ndarray of shape (n_samples,)
        True where the residual exceeds ``2.5 * scale_``.
    alpha_ : float
        The chosen penalty, in the units of ``y``.
    is_adaptive_ : bool
        Whether the adaptive lasso was chosen.
    penalty_factor_ : ndarray of shape (n_features,)
        Each column's standard deviation on the trusted rows. The adaptive lasso divides it by the
        plain lasso's standardised coefficient. It is infinite for a column that cannot enter.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties that were tried, in descending order.
    coef_path_, intercept_path_ : ndarray of shape (n_alphas, n_features), and (n_alphas,)
        The fits on all trusted rows along ``alphas_``.
    cv_loss_, cv_loss_se_ : ndarray of shape (n_alphas,)
        The mean loss of held-out trusted rows, and its standard error.
    loss_path_ : ndarray of shape (n_alphas, n_folds)
        The same loss in each fold.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` has column names.

    References
    ----------
    .. [1] Zou (2006), "The adaptive lasso and its oracle properties", JASA.

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import RobustLassoCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 300))
    >>> y = 3 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=100) / 10
    >>> X[:15, 0] += 20
    >>> model = RobustLassoCV().fit(X, y)
    >>> model.coef_[:3].round(), bool(model.outlier_mask_[:15].all())
    (array([ 3., -2.,  0.]), True)
    """

    def __init__(
        self,
        *,
        l1_ratio: float = 1.0,
        cv: Any = 5,
        fit_intercept: bool = True,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit ``y`` on a dense ``X``. Weights are repeat counts, and ``groups`` goes to ``cv``."""
        l1_ratio, seed = check_l1_ratio(self.l1_ratio), validation.check_seed(self.random_state)
        has_intercept = validation.check_flag("fit_intercept", self.fit_intercept)
        progress = Progress(validation.check_verbose(self.verbose))
        features = validation.check_features(self, X, reset=True)
        response = validation.check_response(y, len(features))
        weight = validation.check_sample_weight(sample_weight, len(features))
        sample = Sample.of(features, response, weight)
        folds = folds_of(sample, splits_of(self.cv, features, response, groups, has_classes=False))
        scores = Scores.of(sample, fit_intercept=has_intercept)
        if validation.is_whole(self.cv) or self.cv is None:
            folds = dealt_folds(scores, len(folds), seed)
        fit = fit_sparse(scores, folds, l1_ratio=l1_ratio, seed=seed, progress=progress)
        self._describe(fit, sample, response)
        for caveat in caveats(sample, fit, validation.feature_names(self), l1_ratio=l1_ratio):
            notices.warn(caveat, stacklevel=2)
        return self

    def _describe(self, fit: SparseFit, sample: Sample, y: Floats) -> None:
        self.alphas_, self.coef_path_, self.intercept_path_ = fit.alphas, fit.coefs, fit.intercepts
        self.alpha_, self.coef_ = float(fit.alphas[fit.chosen]), fit.coefs[fit.chosen] + 0.0
        self.intercept_ = float(fit.intercepts[fit.chosen])
        self.cv_loss_, self.cv_loss_se_ = fit.losses, fit.standard_errors
        self.loss_path_, self.scale_ = fit.fold_losses, fit.scale
        self.is_adaptive_, self.penalty_factor_ = fit.is_adaptive, fit.factors
        fitted = linear_predictor(sample.X, self.coef_) + self.intercept_
        residuals = standard_scores(y, fitted, 1.0)
        self.outlier_mask_ = np.abs(residuals) > OUTLIER_CUTOFF * max(fit.scale, fit.rounding)
        trust = 1.0 - self.outlier_mask_  # For the rows of no weight, which the pilot did not see.
        trust[sample.rows] = fit.trust
        self.weights_ = trust * absolute_weights(residuals, fit.bend)

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted value at each row of ``X``."""
        check_is_fitted(self, "coef_")
        features = validation.check_features(self, X, reset=False)
        return linear_predictor(features, self.coef_) + self.intercept_
