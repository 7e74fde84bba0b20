"""What the four shrinkage estimators share: one fit, a path of fits, and the search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats, Mask
from steadfit.core.progress import Progress
from steadfit.glm.matrices import Matrix, linear_predictor
from steadfit.glm.solver import Status
from steadfit.shrinkage import arguments
from steadfit.shrinkage.caveats import caveats, rests_on_the_penalty
from steadfit.shrinkage.fitting import Fitter, Options
from steadfit.shrinkage.path import fit_path
from steadfit.shrinkage.responses import Response
from steadfit.shrinkage.sample import Sample
from steadfit.shrinkage.tuning.folds import splits_of, usable_folds
from steadfit.shrinkage.tuning.search import Search, search
from steadfit.shrinkage.tuning.settings import Request, Setting


@dataclass(frozen=True)
class Problem:
    """Checked data. ``y`` has all rows, also those of no weight that the sample leaves out."""

    y: Floats
    response: Response
    response_of: Callable[[Sample], Response]
    warnings: Sequence[Warning] = ()

    def on_all_rows(self, mask: Mask) -> Mask:
        whole = np.zeros(len(self.y), dtype=bool)
        whole[self.response.sample.rows] = mask
        return whole


class ShrinkageModel(BaseEstimator, ABC):
    """A linear predictor that is fitted on shrunk data and applied to raw features."""

    norm: str | None
    verbose: bool

    @abstractmethod
    def _problem(self, X: Matrix, y: Any, weight: Floats, options: Options) -> Problem:
        """Check the response, and the arguments that describe it."""

    @abstractmethod
    def _describe(self, problem: Problem, setting: Setting) -> None:
        """Set the results that belong to the kind of response."""

    def _checked(self, X: Any, y: Any, sample_weight: Any, options: Options) -> Problem:
        features = validation.check_dense_or_sparse_features(self, X, reset=True)
        weight = validation.check_sample_weight(sample_weight, features.shape[0])
        return self._problem(features, y, weight, options)

    def _fit_at(self, problem: Problem, options: Options, setting: Setting) -> None:
        with Progress(validation.check_verbose(self.verbose)).stage("Fitting"):
            fitter = Fitter(problem.response, options, setting.norm, setting.feature_threshold)
            (fit,) = fitter.path(setting.response_threshold, [setting.alpha])
        self.coef_, self.intercept_, self.n_iter_ = fit.coef, fit.intercept, max(fit.n_steps, 1)
        self.alpha_, self.feature_threshold_ = setting.alpha, setting.feature_threshold
        self.norm_ = None if self.norm is None else setting.norm
        self.shrunk_mask_ = problem.on_all_rows(fitter.is_shrunk)
        self._describe(problem, setting)
        names = validation.feature_names(self)
        for caveat in (*problem.warnings, *caveats(fitter, setting, fit, {fit.status}, names)):
            notices.warn(caveat, stacklevel=3)

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        features = validation.check_dense_or_sparse_features(self, X, reset=False)
        return linear_predictor(features, self.coef_) + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class StatedModel(ShrinkageModel):
    """An estimator whose penalty and thresholds are stated, or follow the paper's rates."""

    alpha: float

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit ``y`` (n_samples,) on a dense or sparse ``X``. Weights are repeat counts."""
        options = arguments.check_options(self)
        request = arguments.check_request(self, options, several=False)
        problem = self._checked(X, y, sample_weight, options)
        self._fit_at(problem, options, request.setting(problem.response.sample, float(self.alpha)))
        return self

    def path(
        self, X: ArrayLike, y: ArrayLike, alphas: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Matrix, Floats]:
        """Fit at each of ``alphas``, with warm starts. The estimator itself is left as it is.

        Returns the coefficients, of shape (n_alphas, n_features), and the intercepts, of shape
        (n_alphas,), in the order of ``alphas``. The coefficients are a ``csr_array`` if ``X`` is
        sparse.
        """
        options = arguments.check_options(self)
        request = arguments.check_request(self, options, several=False)
        values = np.array(arguments.check_alphas("alphas", alphas, several=True))
        model = clone(self)
        problem = model._checked(X, y, sample_weight, options)
        order = np.argsort(-values, kind="stable")
        settings = request.settings(problem.response.sample, values[order].tolist())
        path = fit_path(problem.response, options, settings, validation.feature_names(model))
        for caveat in (*problem.warnings, *path.warnings):
            notices.warn(caveat, stacklevel=2)
        return path.stacked(order.argsort())


class SearchedModel(ShrinkageModel):
    """An estimator that chooses its penalty and thresholds by cross-validation."""

    cv: Any
    n_jobs: int | None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, then fit all rows. Weights are repeat counts, and ``groups`` goes to ``cv``."""
        options = arguments.check_options(self)
        request = arguments.check_request(self, options, several=True)
        problem = self._checked(X, y, sample_weight, options)
        found = self._search(problem, options, request, groups)
        self._fit_at(problem, options, found.best)
        self._describe_path(problem.response, options, found)
        return self

    def _search(self, problem: Problem, options: Options, request: Request, groups: Any) -> Search:
        sample, has_classes = problem.response.sample, is_classifier(self)
        n_jobs = arguments.check_jobs(self.n_jobs)
        splits = splits_of(self.cv, sample.X, problem.y, groups, has_classes=has_classes)
        with notices.ignoring("The least populated class"):  # It need not be in every fold.
            folds = usable_folds(sample, splits, needs_both_classes=has_classes)
        return search(
            problem.response,
            problem.response_of,
            folds,
            options,
            request,
            n_jobs=n_jobs,
            progress=Progress(validation.check_verbose(self.verbose)),
        )

    def _describe_path(self, response: Response, options: Options, found: Search) -> None:
        self.cv_results_ = found.table()
        self.alphas_ = np.array([setting.alpha for setting in found.path])
        self.loss_path_ = np.array([found.losses[setting] for setting in found.path])
        with Progress(validation.check_verbose(self.verbose)).stage("Fitting the path"):
            path = fit_path(response, options, found.path, validation.feature_names(self))
        best = found.path.index(found.best)
        # A warm start may end elsewhere than the fit did, if the loss has several minima.
        path.put(best, self.coef_, self.intercept_)
        self.coef_path_, self.intercept_path_ = path.stacked(range(len(found.path)))
        if found.best.alpha > 0 and path.statuses[best] is Status.CONVERGED:
            for caveat in rests_on_the_penalty(response, found.path[-1], path.statuses[-1]):
                notices.warn(caveat, stacklevel=3)
