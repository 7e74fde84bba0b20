"""The scikit-learn shells for a real response and for counts."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from steadfit.core import validation
from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError
from steadfit.glm.families import LOG, Gaussian, Poisson
from steadfit.glm.matrices import Matrix
from steadfit.glm.scales import standard_scores
from steadfit.shrinkage.base import Problem, SearchedModel, ShrinkageModel, StatedModel
from steadfit.shrinkage.fitting import Fitter, Options
from steadfit.shrinkage.responses import GaussianResponse, PoissonResponse, Response
from steadfit.shrinkage.sample import Sample
from steadfit.shrinkage.tuning.settings import Setting


class _Regressor(RegressorMixin, ShrinkageModel):
    family: str
    loss: str

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        """The mean response at each row of ``X``. No ``offset`` means one of 0."""
        eta = self._linear_predictor(X, offset)
        return LOG.inverse(eta) if self._has_log_link else eta

    def _problem(
        self, X: Matrix, y: Any, weight: Floats, offset: Floats | None, options: Options
    ) -> Problem:
        family = validation.check_choice("family", self.family, ("gaussian", "poisson"))
        loss = validation.check_choice("loss", self.loss, ("likelihood", "huber"))
        is_poisson, is_huber = family == "poisson", loss == "huber"
        if is_poisson and is_huber:
            raise InputError(
                "loss='huber' needs family='gaussian'. For wild counts, use response_threshold."
            )
        values = validation.check_response(y, len(weight))
        (Poisson if is_poisson else Gaussian)().check(values)
        response_of: Callable[[Sample], Response] = (
            PoissonResponse if is_poisson else partial(GaussianResponse, is_huber=is_huber)
        )
        if offset is not None and not is_poisson:
            values, offset = standard_scores(values, offset, 1.0), None
        return Problem(values, response_of(Sample.of(X, values, weight, offset)), response_of)

    def _describe(self, problem: Problem, fitter: Fitter, setting: Setting) -> None:
        response = problem.response
        self._has_log_link = response.family.link is LOG
        self.response_threshold_ = setting.response_threshold
        self.response_bounds_ = response.bounds(setting.response_threshold)
        is_clipped = fitter.clipped(setting.response_threshold) != response.sample.y
        self.clipped_mask_ = problem.on_all_rows(is_clipped)
        self.huber_threshold_ = None
        if isinstance(response, GaussianResponse) and self.loss == "huber":
            self.huber_threshold_ = response.huber_threshold

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family == "poisson"
        return tags


class ShrinkageRegressor(_Regressor, StatedModel):
    """Linear or Poisson regression on shrunk features and a clipped response, for heavy tails.

    It minimises the mean loss on the shrunk data, (5) in [1]_, plus scikit-learn's elastic net,
    ``alpha * (l1_ratio * ||coef||_1 + (1 - l1_ratio) * ||coef||_2^2 / 2)``. It then estimates the
    intercept again from the raw data, and it predicts from raw features.

    Shrinking trades bias for variance. ``ShrinkageRegressorCV`` finds how much of it pays.

    Parameters
    ----------
    alpha : float, default=0.0
        Weighs the coefficients, in the units of ``X`` and ``y``, against the mean loss.
    family : {"gaussian", "poisson"}, default="gaussian"
        "poisson" has a log link.
    loss : {"likelihood", "huber"}, default="likelihood"
        Huber's loss, for the Gaussian family, bends at 1.345 robust deviations of the noise.
    refit_support : bool, default=False
        Fit the features that the penalty kept again, with no penalty.
    l1_ratio : float in [0, 1], default=1.0
        1 is the lasso, and 0 is ridge regression.
    standardize : bool, default=False
        Penalise each coefficient times its column's standard deviation, so that the units of ``X``
        do not matter. For that deviation, cells are clipped at 4 robust ones.
    norm : {"auto", "l4", "elementwise", None}, default="auto"
        As in ``Shrinker``. "auto" is elementwise under an l1 penalty, and l4 otherwise. None
        leaves the features as they are.
    feature_threshold : "auto", float or None, default="auto"
        As ``Shrinker``'s threshold: in robust standard deviations from each column's median.
    response_threshold : "auto", float or None, default="auto"
        Clip ``y``, or ``log(1 + y)`` for counts, at this many robust standard deviations from its
        median. "auto" is the paper's rate, and None clips nothing. A count is spared within as
        many deviations of what a pilot fit expects in its row.
    fit_intercept : bool, default=True
        Fit a constant term, which is not penalised.
    tol : float, default=1e-10
        The largest violation of the optimality conditions that is accepted, for standardised
        columns and relative to the size of the residuals without any feature.
    max_iter : int, default=500
        The most Newton steps for one penalty.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        In the units of ``X`` and ``y``. A constant column has 0, unless there is no intercept.
    intercept_ : float
        The constant term, in the units of ``y`` or of its logarithm; 0 without ``fit_intercept``.
    alpha_, norm_, feature_threshold_, response_threshold_
        The values that were used. A threshold that is off is infinity.
    response_bounds_ : (float, float)
        The interval to which ``y`` was clipped, in its own units and after a Gaussian offset.
        Counts that the pilot fit expects may stay outside it.
    huber_threshold_ : float or None
        Where Huber's loss bends, in the units of ``y``.
    shrunk_mask_, clipped_mask_ : ndarray of shape (n_samples,)
        True for the rows whose features were shrunk, and whose response was clipped.
    n_iter_ : int
        The number of Newton steps, and at least 1.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` has column names.

    References
    ----------
    .. [1] Zhu and Zhou (2021), "Taming heavy-tailed features by shrinkage", AISTATS.

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import ShrinkageRegressor
    >>> x = np.linspace(-1, 1, 1001)
    >>> y = 2 * x
    >>> y[500] = 1e9
    >>> model = ShrinkageRegressor().fit(x[:, None], y)
    >>> model.coef_.round(1), np.flatnonzero(model.clipped_mask_)
    (array([2.]), array([500]))
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        family: Literal["gaussian", "poisson"] = "gaussian",
        loss: Literal["likelihood", "huber"] = "likelihood",
        refit_support: bool = False,
        l1_ratio: float = 1.0,
        standardize: bool = False,
        norm: Literal["auto", "l4", "elementwise"] | None = "auto",
        feature_threshold: float | Literal["auto"] | None = "auto",
        response_threshold: float | Literal["auto"] | None = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 500,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.family = family
        self.loss = loss
        self.refit_support = refit_support
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.norm = norm
        self.feature_threshold = feature_threshold
        self.response_threshold = response_threshold
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose


class ShrinkageRegressorCV(_Regressor, SearchedModel):
    """``ShrinkageRegressor`` with both thresholds and the penalty chosen by cross-validation.

    Candidates are scored on raw features and unclipped responses, by Huber's loss of the residual,
    or of the deviance residual for counts. The loss is capped, so that no one row decides.

    Parameters
    ----------
    alpha, feature_threshold, response_threshold : "auto", a value or a list, default="auto"
        "auto" searches a grid that is scaled to the data, a list gives the candidates, and one
        value is kept. The automatic grids include no shrinkage, and ``alpha=0`` if there are more
        rows than features.
    cv : int, splitter or iterable of (train, test) indices, default=5
        As in scikit-learn. A number of folds cuts the rows into runs, but shuffles a sorted table.
    n_jobs : int, optional
        The number of workers; -1 is one for each core. They are threads if ``X`` is large.
    family, loss, refit_support, l1_ratio, standardize, norm, fit_intercept, tol, max_iter, verbose
        As in ``ShrinkageRegressor``.

    Attributes
    ----------
    coef_, intercept_, alpha_, norm_, feature_threshold_, response_threshold_
        These and the other results of ``ShrinkageRegressor``, for the best candidate on all rows.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties that were tried, in descending order.
    coef_path_, intercept_path_ : ndarray of shape (n_alphas, n_features), and (n_alphas,)
        The fits on all rows along ``alphas_``, at the chosen thresholds. If ``X`` is sparse,
        ``coef_path_`` is a ``csr_array``.
    loss_path_ : ndarray of shape (n_alphas, n_folds)
        Their validation losses. Lower is better.
    cv_results_ : dict of ndarray
        Every candidate, for ``pandas.DataFrame``: its "alpha", "norm", "feature_threshold",
        "response_threshold", "mean_loss", and "split0_loss" and so on. "unbounded" is True if it
        had no minimum in some fold; such a candidate is chosen only if there is no other.
    """

    def __init__(
        self,
        alpha: ArrayLike | Literal["auto"] = "auto",
        *,
        family: Literal["gaussian", "poisson"] = "gaussian",
        loss: Literal["likelihood", "huber"] = "likelihood",
        refit_support: bool = False,
        l1_ratio: float = 1.0,
        standardize: bool = False,
        norm: Literal["auto", "l4", "elementwise"] | None = "auto",
        feature_threshold: ArrayLike | Literal["auto"] | None = "auto",
        response_threshold: ArrayLike | Literal["auto"] | None = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 500,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.family = family
        self.loss = loss
        self.refit_support = refit_support
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.norm = norm
        self.feature_threshold = feature_threshold
        self.response_threshold = response_threshold
        self.cv = cv
        self.n_jobs = n_jobs
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
