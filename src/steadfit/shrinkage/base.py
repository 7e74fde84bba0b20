"""What the four shrinkage estimators share: one fit, a path of fits, and the search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats, Mask
from steadfit.core.progress import Progress
from steadfit.glm.matrices import Matrix, compact
from steadfit.glm.prediction import predict_link
from steadfit.glm.solver import Status
from steadfit.shrinkage import arguments
from steadfit.shrinkage.caveats import caveats, rests_on_the_penalty
from steadfit.shrinkage.fitting import Fit, Fitter, Options
from steadfit.shrinkage.harm import held_back_by_units, needless_moves
from steadfit.shrinkage.path import fit_path
from steadfit.shrinkage.responses import Response
from steadfit.shrinkage.sample import Sample
from steadfit.shrinkage.tuning.folds import are_unlike, splits_of, usable_folds
from steadfit.shrinkage.tuning.search import Search, search
from steadfit.shrinkage.tuning.settings import Request, Setting


@dataclass(frozen=True)
class Problem:
    """Checked data. ``y`` and ``offset`` have all rows, also those that the sample leaves out."""

    y: Floats
    response: Response
    response_of: Callable[[Sample], Response]
    warnings: Sequence[Warning] = ()
    offset: Floats | None = None

    def on_all_rows(self, mask: Mask) -> Mask:
        whole = np.zeros(len(self.y), dtype=bool)
        whole[self.response.sample.rows] = mask
        return whole


class ShrinkageModel(BaseEstimator, ABC):
    """A linear predictor that is fitted on shrunk data and applied to raw features."""

    norm: str | None
    verbose: bool
    standardize: bool = False  # For a pickle from a release that lacks the argument.

    @abstractmethod
    def _problem(
        self, X: Matrix, y: Any, weight: Floats, offset: Floats | None, options: Options
    ) -> Problem:
        """Check the response, and the arguments that describe it."""

    @abstractmethod
    def _describe(self, problem: Problem, fitter: Fitter, setting: Setting) -> None:
        """Set the results that belong to the kind of response."""

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, options: Options
    ) -> Problem:
        features = validation.check_dense_or_sparse_features(self, X, reset=True)
        weight = compact(validation.check_sample_weight(sample_weight, features.shape[0]))
        offset = None if offset is None else validation.check_vector("offset", offset, len(weight))
        return self._problem(features, y, weight, offset, options)

    def _fit_at(
        self, problem: Problem, options: Options, setting: Setting, *, chose_alpha: bool = False
    ) -> tuple[Fit | None, list[Warning]]:
        """Set the results. Return the fit if it is still to be checked for harm, and warnings."""
        with Progress(validation.check_verbose(self.verbose)).stage("Fitting"):
            fitter = Fitter(problem.response, options, setting.norm, setting.feature_threshold)
            (fit,) = fitter.path(setting.response_threshold, [setting.alpha])
        self.coef_, self.intercept_, self.n_iter_ = fit.coef, fit.intercept, max(fit.n_steps, 1)
        self.alpha_, self.feature_threshold_ = setting.alpha, setting.feature_threshold
        self.norm_ = None if self.norm is None else setting.norm
        self.shrunk_mask_ = problem.on_all_rows(fitter.is_shrunk)
        self._describe(problem, fitter, setting)
        names = validation.feature_names(self)
        warnings = list(caveats(fitter, setting, fit, {fit.status}, names))
        may_harm = not warnings and fitter.changes_the_data(setting.response_threshold)
        if chose_alpha and setting.alpha > 0 and not options.standardize:
            warnings += held_back_by_units(fitter, fit, names)
        return fit if may_harm else None, [*problem.warnings, *warnings]

    def _linear_predictor(self, X: Any, offset: Any) -> Floats:
        check_is_fitted(self, "coef_")
        features = validation.check_dense_or_sparse_features(self, X, reset=False)
        return predict_link(features, self.coef_, self.intercept_, offset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class StatedModel(ShrinkageModel):
    """An estimator whose penalty and thresholds are stated, or follow the paper's rates."""

    alpha: float

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit ``y`` (n_samples,) on a dense or sparse ``X``. Weights are repeat counts.

        The ``offset`` is added to the linear predictor, and is neither shrunk nor penalised.
        """
        options = arguments.check_options(self)
        request = arguments.check_request(self, options, several=False)
        problem = self._checked(X, y, sample_weight, offset, options)
        setting = request.setting(problem.response.sample, float(self.alpha))
        fit, warnings = self._fit_at(problem, options, setting)
        names = validation.feature_names(self)
        if fit and (harm := needless_moves(problem.response, options, setting, fit, names)):
            if request.states_a_threshold:
                warnings.append(harm)
            else:
                warnings = self._fit_at(problem, options, setting.unshrunk)[1]
        for caveat in warnings:
            notices.warn(caveat, stacklevel=2)
        return self

    def path(
        self,
        X: ArrayLike,
        y: ArrayLike,
        alphas: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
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
        problem = model._checked(X, y, sample_weight, offset, options)
        order = np.argsort(-values, kind="stable")
        settings = request.settings(problem.response.sample, values[order].tolist())
        names = validation.feature_names(model)
        path = fit_path(problem.response, options, settings, names)
        if (fit := path.unchecked) and (
            harm := needless_moves(problem.response, options, settings[-1], fit, names)
        ):
            path.warnings.append(harm)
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
        offset: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, then fit all rows. Weights are repeat counts, and ``groups`` goes to ``cv``.

        The ``offset`` is added to the linear predictor, and is neither shrunk nor penalised.
        """
        options = arguments.check_options(self)
        request = arguments.check_request(self, options, several=True)
        problem = self._checked(X, y, sample_weight, offset, options)
        searched = self._search(problem, options, request, groups)
        best = searched.best
        fit, warnings = self._fit_at(problem, options, best, chose_alpha=request.alphas is None)
        names = validation.feature_names(self)
        # Under a penalty, the search has found that the one bias offsets the other.
        if fit and best.alpha == 0:
            warnings += filter(None, [needless_moves(problem.response, options, best, fit, names)])
        for caveat in warnings:
            notices.warn(caveat, stacklevel=2)
        self._describe_path(problem.response, options, searched)
        return self

    def _search(self, problem: Problem, options: Options, request: Request, groups: Any) -> Search:
        sample, has_classes = problem.response.sample, is_classifier(self)
        n_jobs = arguments.check_jobs(self.n_jobs)
        splits = partial(splits_of, X=sample.X, y=problem.y, groups=groups, has_classes=has_classes)
        with notices.ignoring("The least populated class"):  # It need not be in every fold.
            folds = usable_folds(sample, splits(self.cv), needs_both_classes=has_classes)
            if validation.is_whole(self.cv) and are_unlike(sample, folds):
                shuffled = (StratifiedKFold if has_classes else KFold)(
                    self.cv, shuffle=True, random_state=0
                )
                folds = usable_folds(sample, splits(shuffled), needs_both_classes=has_classes)
        return search(
            problem.response,
            problem.response_of,
            folds,
            options,
            request,
            n_jobs=n_jobs,
            progress=Progress(validation.check_verbose(self.verbose)),
        )

    def _describe_path(self, response: Response, options: Options, searched: Search) -> None:
        self.cv_results_ = searched.table()
        self.alphas_ = np.array([setting.alpha for setting in searched.path])
        self.loss_path_ = np.array([searched.losses[setting] for setting in searched.path])
        names = validation.feature_names(self)
        with Progress(validation.check_verbose(self.verbose)).stage("Fitting the path"):
            path = fit_path(response, options, searched.path, names)
        best = searched.path.index(searched.best)
        # A warm start may end elsewhere than the fit did, if the loss has several minima.
        path.put(best, self.coef_, self.intercept_)
        self.coef_path_, self.intercept_path_ = path.stacked(range(len(searched.path)))
        if searched.best.alpha > 0 and path.statuses[best] is Status.CONVERGED:
            for caveat in rests_on_the_penalty(
                response, searched.path[-1], path.statuses[-1], names
            ):
                notices.warn(caveat, stacklevel=3)
