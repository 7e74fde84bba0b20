"""The scikit-learn shell of the default estimator."""

from dataclasses import fields
from functools import partial
from typing import Any, Literal, Self

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import ArrayBlocks, RowBlocks
from steadfit.core.dask.alignment import Aligned, example_row
from steadfit.core.dask.blocks import DaskBlocks
from steadfit.core.dask.predictions import lazy_predictions, r_squared
from steadfit.core.polynomial import Polynomial
from steadfit.core.progress import Progress
from steadfit.robust.explanation import Explanation, Vocabulary
from steadfit.robust.fit import RobustFit
from steadfit.robust.mending import wrong_cells
from steadfit.robust.search.steps import Caution
from steadfit.robust.settings import Settings


class RobustRegressor(RegressorMixin, BaseEstimator):
    """Linear or polynomial regression that resists corrupted rows, in ``X`` and ``y`` alike.

    It finds the bulk of the rows, and fits them twice: efficiently, with Tukey's bisquare, and
    cautiously, discounting the regions of ``X`` in which the residuals look different. It moves
    towards the cautious fit only as far as the data shows a second population of rows, and then it
    warns. Its accuracy is measured, not proved.

    Parameters
    ----------
    contamination : "auto" or float in [0, 0.5), default="auto"
        An upper bound on the share of corrupted rows. 0 is least squares, and a small share stays
        near it even if the noise is skewed. "auto" assumes no bound.
    caution : {"auto", "never", "always"}, default="auto"
        "never" gives the efficient fit, and "always" the cautious one, whatever the evidence.
    cells : bool, default=False
        Also look for single wrong cells in ``X``, such as -999 or a slipped decimal. Each is
        replaced by a value that the rest of its row suggests, and the row is kept.
    degree : int, default=1
        Fit all monomials up to this degree. docs/limits.md gives the most that there may be.
    clip : float or (low, high), optional
        Truncate predictions to ``[-clip, clip]`` or to ``[low, high]``. The fit is unchanged.
    fit_intercept : bool, default=True
        Fit a constant term. If False, the fit passes through the origin.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the sampling of rows. An integer makes the fit repeatable.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        In the units of ``X`` and ``y``. A redundant column has 0.
    intercept_ : float
        The constant term, in the units of ``y``; 0 without ``fit_intercept``.
    powers_ : ndarray of shape (n_terms, n_features)
        ``coef_[k]`` multiplies ``prod(x ** powers_[k])``.
    scale_ : float
        A robust estimate of the noise's standard deviation; 0 for an exact fit.
    weights_ : ndarray of shape (n_samples,)
        Each row's weight in the final fit, from 0 to 1, before ``sample_weight``.
    outlier_mask_ : ndarray of shape (n_samples,)
        True where the residual exceeds ``2.5 * scale_`` or, if the noise is unequal, 2.5 times the
        row's own scale.
    cell_mask_ : ndarray of shape (n_samples, n_features)
        Only with ``cells``. True where a cell was replaced.
    fit_kind_ : {"efficient", "cautious", "trimmed", "least squares"}
        Which fit was returned. "cautious" means that rows close to the bulk were pulling the
        efficient one, and "trimmed" that ``contamination`` limited how many could be removed.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import RobustRegressor
    >>> x = np.arange(20.0)
    >>> y = 2 * x + np.sin(x) / 10
    >>> x[:3] = 100
    >>> model = RobustRegressor().fit(x[:, None], y)
    >>> model.coef_.round(1), np.flatnonzero(model.outlier_mask_)
    (array([2.]), array([0, 1, 2]))
    """

    # For a pickle from a release that lacks these arguments.
    caution: Caution = "auto"
    cells: bool = False

    def __init__(
        self,
        contamination: float | Literal["auto"] = "auto",
        *,
        caution: Caution = "auto",
        cells: bool = False,
        degree: int = 1,
        clip: float | tuple[float, float] | None = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.contamination = contamination
        self.caution = caution
        self.cells = cells
        self.degree = degree
        self.clip = clip
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit ``y`` (n_samples,) on ``X`` (n_samples, n_features). Weights are repeat counts.

        ``X`` may be a Dask array or data frame. The results for each row are then Dask arrays.
        """
        like = example_row(X) if validation.is_dask(X) else X
        features = validation.check_features(self, like, reset=True)
        settings, names = self._settings(), validation.feature_names(self)
        powers = settings.powers(len(names))
        width, progress = len(powers) + 1, Progress(validation.check_verbose(self.verbose))
        source: RowBlocks
        if validation.is_dask(X):
            source = DaskBlocks.of(
                Aligned.with_response(X, y, sample_weight, progress), width=width
            )
        else:
            response = validation.check_response(y, len(features))
            weight = validation.check_sample_weight(sample_weight, len(features))
            source = ArrayBlocks(features, response, weight, width=width, progress=progress)
        fit = settings.fit(source, names, powers, validation.precision(like, features))
        self._adopt(fit, powers, source)

        sample = fit.survey.drawn.rows
        n_terms = dict.fromkeys(names, int(self.powers_.max()))
        # One level among hundreds is no column to speak of. Features are the first of the terms.
        is_level = fit.survey.is_level[int(self.fit_intercept) :]
        columns = {name: sample.X[:, j] for j, name in enumerate(names) if not is_level[j]}
        words = Vocabulary(columns, names, n_terms=n_terms)
        for finding in Explanation(fit, sample, words).warnings():
            notices.warn(finding, stacklevel=2)
        return self

    def _settings(self) -> Settings:
        return Settings(**{one.name: getattr(self, one.name) for one in fields(Settings)})

    def _expect_columns(self, names: list[str]) -> Indices:
        """Prepare to `_adopt` a fit on features of these ``names``, and give the monomials."""
        validation.check_features(self, pd.DataFrame(0.0, [0], names), reset=True)
        return self._settings().powers(len(names))

    def _adopt(self, fit: RobustFit, powers: Indices, source: RowBlocks) -> None:
        """Take the results. The ``fit`` holds sampled rows, so the estimator does not keep it."""
        verdicts = source.per_row("Marking outliers", fit.without_rows.judge, 2)
        scale = fit.scale * fit.survey.basis.standardizer.y_unit
        self._set_results(
            fit.polynomial, powers, scale, fit.kind, verdicts[0].copy(), verdicts[1] > 0
        )
        self.__dict__.pop("cell_mask_", None)
        if fit.cells is not None:
            wrong = partial(wrong_cells, fit.cells)
            self.cell_mask_ = source.per_row("Marking cells", wrong, self.n_features_in_).T > 0

    def _set_results(
        self,
        polynomial: Polynomial,
        powers: Indices,
        scale: float,
        kind: str,
        weights: Floats,
        is_outlier: Mask,
    ) -> None:
        self._polynomial, self.powers_ = polynomial, powers
        self.intercept_, self.coef_ = polynomial.in_raw_units()
        self.scale_, self.fit_kind_ = float(scale), kind
        self.weights_, self.outlier_mask_ = weights, is_outlier

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function at each row of ``X``, truncated by ``clip``. Lazy if ``X`` is."""
        check_is_fitted(self, "coef_")
        if validation.is_dask(X):
            validation.check_features(self, example_row(X), reset=False)
            return lazy_predictions(self, X)
        features = validation.check_features(self, X, reset=False)
        return self._polynomial.predict(features).clip(*validation.check_clip(self.clip))

    def __getstate__(self) -> dict[str, Any]:
        """Lazy results are left out: they hold the recipe for the training data, or the data."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not validation.is_dask(value)}

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The ordinary R^2 of the predictions, which outliers in ``y`` lower."""
        if validation.is_dask(X):
            return r_squared(self, X, y, sample_weight)
        validation.refuse_dask("y", y)
        return super().score(X, y, sample_weight)
