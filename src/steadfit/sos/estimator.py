"""The scikit-learn shell of sum-of-squares regression."""

import time
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_regressor
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from steadfit.core import notices, validation
from steadfit.core.arrays import Floats
from steadfit.core.blocks import ArrayBlocks, Block
from steadfit.core.errors import InputError
from steadfit.core.polynomial import monomial_names, monomial_powers
from steadfit.core.progress import Progress
from steadfit.robust.caveats import caveats
from steadfit.robust.sample import Model
from steadfit.sos.caveats import proof_caveats
from steadfit.sos.certificate import LOSSES
from steadfit.sos.fit import Predictor, Request, fit_sos
from steadfit.sos.size import SOLVERS

ORDERS = (2, 4, 6)


class SoSRegressor(RegressorMixin, BaseEstimator):
    """Trimmed regression through a sum-of-squares relaxation, with a proof of how good the fit is.

    It minimises the trimmed loss: the ``n - floor(contamination * n)`` smallest losses, summed,
    over n. The coefficients are the first moments of a pseudo-distribution that solves a
    semidefinite relaxation: Algorithm 5.2 of [1]_ for squared loss, and 5.11 for absolute loss.
    For squared loss, a bound in closed form comes first, at any size. The programs run only while
    the gap is open, on the rows that it leaves in doubt; they suit up to about 10 coefficients.

    Parameters
    ----------
    contamination : float in [0, 0.5), default=0.1
        An upper bound on the share of corrupted rows. That many are always set aside.
    loss : {"squared", "absolute"}, default="squared"
        A row's loss: the square of its residual, or its size. Absolute loss always has a
        ``norm_bound``, and takes longer.
    order : {2, 4, 6}, default=4
        The degree of the relaxation. Order 2 is cheap and gives a valid ``lower_bound_``, but
        carries no guarantee of the fit's error.
    degree : int, default=1
        Fit all monomials up to this degree (Theorem A.3).
    norm_bound : float, optional
        The greatest length of the standardised coefficients, intercept included: those of ``y``
        on the columns, each less its median and over its median absolute deviation. The default
        is none for squared loss, and a little over a pilot fit's length for absolute loss.
    clip : float or (low, high), optional
        Truncate predictions to ``[-clip, clip]`` or to ``[low, high]``. The fit is unchanged.
    time_limit : float, optional
        After this many seconds, verify what has been found, warn, and return the best fit.
        Without one, a program that would take minutes is not begun, unless ``lowest_order`` or
        ``solver`` asks for it.
    tol : float, default=1e-3
        The gap that is small enough.
    lowest_order : {2, 4, 6}, default=2
        Orders are tried from this one up. If one proves its fit optimal to within ``tol``, that
        fit solves the higher relaxations too, and they are skipped.
    solver : {"auto", "interior-point", "admm", "scs"}, default="auto"
        "auto" takes the interior-point method. With squared loss and a ``lowest_order`` above 2,
        it tries ADMM first on a large program.
    pilot : regressor, optional
        A clone of it is fitted to centre the program. The default is `RobustRegressor`'s fit.
    fit_intercept : bool, default=True
        Fit a constant term. If False, the fit passes through the origin.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    coef_, intercept_, powers_, scale_, outlier_mask_, n_features_in_, feature_names_in_
        As in `RobustRegressor`.
    weights_ : ndarray of shape (n_samples,)
        Each row's pseudo-probability of being kept.
    objective_ : float
        The fit's trimmed loss, before ``clip``.
    lower_bound_ : float
        No fit within ``norm_bound_``, with redundant columns at 0, has less trimmed loss. It comes
        from a dual solution that has been verified, and is 0, with a warning, if none could be.
    gap_ : float
        ``1 - lower_bound_ / objective_``, and 0 for an exact fit.
    norm_bound_ : float
        The bound that was used; ``inf`` for none.
    coef_norm_ : float
        The length of the fit's standardised coefficients.
    moments_ : Moments
        The pseudo-distribution. Its ``order`` is the one that was solved.

    References
    ----------
    .. [1] Klivans, Kothari and Meka (2018), "Efficient algorithms for outlier-robust regression".

    Examples
    --------
    >>> import numpy as np
    >>> from steadfit import SoSRegressor
    >>> x = np.arange(30.0)
    >>> y = 2 * x + np.sin(x)
    >>> x[:3] = 100
    >>> model = SoSRegressor(0.1).fit(x[:, None], y)
    >>> model.coef_.round(1), bool(model.gap_ < 1e-3)
    (array([2.]), True)
    """

    def __init__(
        self,
        contamination: float = 0.1,
        *,
        loss: Literal["squared", "absolute"] = "squared",
        order: int = 4,
        degree: int = 1,
        norm_bound: float | None = None,
        clip: float | tuple[float, float] | None = None,
        time_limit: float | None = None,
        tol: float = 1e-3,
        lowest_order: int = 2,
        solver: str = "auto",
        pilot: Any = None,
        fit_intercept: bool = True,
        verbose: bool = False,
    ) -> None:
        self.contamination = contamination
        self.loss = loss
        self.order = order
        self.degree = degree
        self.norm_bound = norm_bound
        self.clip = clip
        self.time_limit = time_limit
        self.tol = tol
        self.lowest_order = lowest_order
        self.solver = solver
        self.pilot = pilot
        self.fit_intercept = fit_intercept
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit ``y`` (n_samples,) on ``X`` (n_samples, n_features). Weights are repeat counts."""
        began = time.monotonic()
        degree = validation.check_degree(self.degree)
        fit_intercept = validation.check_flag("fit_intercept", self.fit_intercept)
        validation.check_clip(self.clip)
        features = validation.check_features(self, X, reset=True)
        powers = monomial_powers(features.shape[1], degree)
        data = Block(
            np.asarray(features, dtype=np.float64),
            validation.check_response(y, len(features)),
            validation.check_sample_weight(sample_weight, len(features)),
        )
        request = self._request(data, began)
        fit = fit_sos(
            data, Model(powers, fit_intercept, validation.precision(X, features)), request
        )

        plane, standardizer = fit.plane, fit.plane.survey.basis.standardizer
        self._polynomial = plane.polynomial
        self.intercept_, self.coef_ = self._polynomial.in_raw_units()
        self.powers_ = powers
        self.scale_ = float(plane.scale * standardizer.y_unit)
        self.weights_, self.outlier_mask_ = fit.weights, plane.is_outlier(standardizer.rows(data))
        self.objective_ = fit.in_raw_units(fit.problem.loss(fit.coef))
        self.lower_bound_, self.gap_ = fit.in_raw_units(fit.outcome.bound), fit.gap
        self.norm_bound_, self.coef_norm_ = fit.problem.radius, float(np.linalg.norm(fit.coef))
        self.moments_ = fit.raw_moments()
        terms = monomial_names(powers, validation.feature_names(self))
        rows = ArrayBlocks(data.X, data.y, data.weight, width=len(terms) + 1, progress=Progress())
        for caveat in (*caveats(plane, terms, rows), *proof_caveats(fit, request)):
            notices.warn(caveat, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function at each row of ``X``, truncated by ``clip``."""
        check_is_fitted(self, "coef_")
        features = validation.check_features(self, X, reset=False)
        return self._polynomial.predict(features).clip(*validation.check_clip(self.clip))

    def _request(self, data: Block, began: float) -> Request:
        order = validation.check_order("order", self.order, ORDERS)
        lowest = validation.check_order("lowest_order", self.lowest_order, ORDERS)
        is_absolute = validation.check_choice("loss", self.loss, LOSSES) == "absolute"
        solver = validation.check_choice("solver", self.solver, ("auto", *SOLVERS))
        if is_absolute and solver == "admm":
            raise InputError("solver='admm' is for squared loss only. Use solver='auto'.")
        is_usable = isinstance(self.pilot, BaseEstimator) and is_regressor(self.pilot)
        if self.pilot is not None and not is_usable:
            raise InputError(f"pilot must be a regressor or None, got {self.pilot!r}.")
        return Request(
            contamination=validation.check_stated_contamination(self.contamination),
            is_absolute=is_absolute,
            orders=range(min(lowest, order), order + 1, 2),
            norm_bound=_check_positive("norm_bound", self.norm_bound),
            solver=solver,
            is_patient=self.time_limit is not None or min(lowest, order) > 2 or solver != "auto",
            tol=validation.check_tolerance(self.tol),
            deadline=began + (_check_positive("time_limit", self.time_limit) or np.inf),
            pilot=None if self.pilot is None else lambda: self._fitted_pilot(data),
            progress=Progress(validation.check_verbose(self.verbose)),
        )

    def _fitted_pilot(self, data: Block) -> Predictor:
        """It sees the user's column names, since a pipeline may select by them."""
        names = getattr(self, "feature_names_in_", None)

        def named(X: Floats) -> Floats | pd.DataFrame:
            return X if names is None else pd.DataFrame(X, columns=names)

        takes_weights = has_fit_parameter(self.pilot, "sample_weight")
        weights = {"sample_weight": data.weight} if takes_weights else {}
        pilot = clone(self.pilot).fit(named(data.X), data.y, **weights)
        return lambda X: pilot.predict(named(X))


def _check_positive(name: str, value: object) -> float | None:
    if value is None:
        return None
    if (number := validation.as_number(value)) > 0:
        return number
    raise InputError(f"{name} must be a positive number or None, got {value!r}.")
