"""Fits on shrunk data along a path of penalties, in the user's units."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.glm.matrices import linear_predictor
from steadfit.glm.penalty import Penalty
from steadfit.glm.quadratic import StoredQuadratic
from steadfit.glm.solver import Solver, Status, whole_quadratic
from steadfit.shrinkage.operators import Norm
from steadfit.shrinkage.responses import Objective, Response

# A penalty weight this large holds its coefficient at zero, and its products do not overflow.
_HEAVIEST = 1e100


@dataclass(frozen=True)
class Options:
    """What is the same for every candidate."""

    l1_ratio: float
    fit_intercept: bool
    refit_support: bool
    tol: float
    max_iter: int
    standardize: bool


@dataclass(frozen=True)
class Fit:
    """One fit. If ``status`` is ``RUNAWAY``, it is the fit with the rescuing ridge."""

    coef: Floats
    intercept: float
    status: Status
    n_steps: int


class Fitter:
    """Holds one shrunk design, and fits any clipped response and any penalty on it."""

    def __init__(self, response: Response, options: Options, norm: Norm, threshold: float) -> None:
        self.response, self.options = response, options
        units = response.sample.deviations if options.standardize else 1.0
        self.design, self.is_shrunk = response.sample.design(
            norm, threshold, fit_intercept=options.fit_intercept
        )
        self.spreads = self.design.unit / units
        """Each column's deviation, in the units in which the penalty weighs its coefficient."""
        self._whole: StoredQuadratic | None = None

    def clipped(self, response_threshold: float) -> Floats:
        return self.response.clipped(response_threshold, self.design)

    def objective(self, response_threshold: float) -> Objective:
        y = self.clipped(response_threshold)
        return self.response.objective(y, fit_intercept=self.options.fit_intercept)

    def path(self, response_threshold: float, alphas: Sequence[float]) -> Iterator[Fit]:
        """The fit at each of the descending ``alphas``, solved to the tolerance of the options."""
        fits = self._solutions(response_threshold, alphas, is_rough=False)
        if self._moves_intercept(response_threshold):
            return map(itemgetter(0), self._with_predictors(fits, recenter=True))
        return fits

    def trials(
        self, response_threshold: float, alphas: Sequence[float]
    ) -> Iterator[tuple[Fit, Floats]]:
        """Fits just close enough to compare, each with ``X @ coef`` on all of ``X``."""
        fits = self._solutions(response_threshold, alphas, is_rough=True)
        return self._with_predictors(fits, recenter=self._moves_intercept(response_threshold))

    def changes_the_data(self, response_threshold: float) -> bool:
        y = self.response.sample.y
        return bool(self.is_shrunk.any() or (self.clipped(response_threshold) != y).any())

    def _moves_intercept(self, response_threshold: float) -> bool:
        has_intercept = self.options.fit_intercept and not self.response.is_one_sided
        return has_intercept and self.changes_the_data(response_threshold)

    def _with_predictors(self, fits: Iterable[Fit], recenter: bool) -> Iterator[tuple[Fit, Floats]]:
        """Predict for several fits in one pass over ``X``, and estimate their intercepts anew."""
        sample, fits = self.response.sample, iter(fits)
        batch_size = int(np.clip(sample.X.size // (16 * sum(sample.X.shape)), 1, 32))
        while batch := list(islice(fits, batch_size)):
            etas = linear_predictor(sample.X, np.column_stack([fit.coef for fit in batch]))
            for fit, slopes_part in zip(batch, etas.T, strict=True):
                if recenter:
                    shift = self.response.intercept_shift(sample.own(slopes_part, fit.intercept))
                    fit = replace(fit, intercept=fit.intercept + shift)
                yield fit, slopes_part
            del etas, slopes_part  # Before the next are made.

    def _solutions(
        self, response_threshold: float, alphas: Sequence[float], *, is_rough: bool
    ) -> Iterator[Fit]:
        design, options = self.design, self.options
        objective = self.objective(response_threshold)
        if objective.loss.is_quadratic and self._whole is None:
            self._whole = whole_quadratic(design, len(alphas))
        descent = _Descent(Solver(design, objective.loss, whole=self._whole), objective, options)
        unpenalised = Penalty.uniform(design.n_columns)
        support: Indices | None = None
        for alpha in alphas:
            fit = descent.solve(self._penalty(objective, alpha), alpha, is_rough=is_rough)
            if options.refit_support and alpha > 0:
                if support is None or not np.array_equal(support, np.flatnonzero(fit.coef)):
                    support = np.flatnonzero(fit.coef)
                    solver = Solver(design, objective.loss, columns=support)
                    refit = _Descent(solver, objective, options).solve(
                        unpenalised, 0.0, is_rough=is_rough
                    )
                # A support that was chosen by an unfinished or rescued fit inherits its caveat.
                fit = refit if fit.status is Status.CONVERGED else replace(refit, status=fit.status)
            coef = fit.coef * objective.eta_unit / design.unit
            intercept = objective.shift + objective.eta_unit * fit.intercept - coef @ design.offset
            yield Fit(coef, float(intercept), fit.status, fit.n_steps)

    def _penalty(self, objective: Objective, alpha: float) -> Penalty:
        """Unless it standardises, ``alpha`` means what it does in scikit-learn's ElasticNet."""
        ratio, unit = self.options.l1_ratio, self.spreads
        with np.errstate(over="ignore"):
            l1 = alpha * ratio / objective.slope_unit / unit
            l2 = alpha * (1 - ratio) * (objective.eta_unit / objective.slope_unit) / unit / unit
        return Penalty(np.minimum(l1, _HEAVIEST), np.minimum(l2, _HEAVIEST))


class _Descent:
    """A solver that is given ever weaker penalties, and is rescued once it runs away."""

    def __init__(self, solver: Solver, objective: Objective, options: Options) -> None:
        self._solver, self._options = solver, options
        self._rescue_ridge, self._is_rescued = objective.rescue_ridge, False
        self._recent: list[tuple[float, Fit]] = []

    def solve(self, penalty: Penalty, alpha: float, *, is_rough: bool) -> Fit:
        solver, steps_before = self._solver, self._solver.n_steps
        if not penalty.l1.any() and not penalty.l2.any() and solver.coef.any():
            solver.restart()  # If there are many minima, the one reached from zero is the shortest.
        start = solver.coef.copy(), solver.intercept
        if len(self._recent) == 2 and alpha > 0 and not self._is_rescued:
            self._follow_the_path(penalty, alpha)
        status = Status.RUNAWAY if self._is_rescued else self._approach(penalty, is_rough)
        if status is Status.RUNAWAY:
            if not self._is_rescued:
                solver.restart(*start)
            self._is_rescued = True
            self._approach(penalty.with_ridge(self._rescue_ridge), is_rough)
        fit = Fit(solver.coef.copy(), solver.intercept, status, solver.n_steps - steps_before)
        self._recent = [*self._recent[-1:], (alpha, fit)]
        return fit

    def _follow_the_path(self, penalty: Penalty, alpha: float) -> None:
        """Between changes of support the lasso is linear in alpha, and the other fits nearly so."""
        (far, older), (near, newer) = self._recent
        if 0 < near - alpha < 3 * (far - near):
            reach = (near - alpha) / (far - near)
            changes = reach * (newer.coef - older.coef), reach * (newer.intercept - older.intercept)
            self._solver.extrapolate(*changes, penalty)

    def _approach(self, penalty: Penalty, is_rough: bool) -> Status:
        """Solve, by way of heavier penalties if a leap would let in far too many columns."""
        solver, options = self._solver, self._options
        design = solver.design
        lightest = float(penalty.l1[design.varying].min(initial=np.inf)) / solver.slope_unit
        if lightest > 0 and 3 * design.n_columns > design.n_rows:
            leap = min(float((np.abs(solver.gradient) / (penalty.l1 + 1e-200)).max()), 1e9)
            for halvings in range(int(np.log2(max(leap, 1))) - 1, 0, -1):
                heavier = Penalty(penalty.l1 * 2**halvings, penalty.l2)
                tol = max(options.tol, min(0.02 * lightest * 2**halvings, 0.01))
                if solver.solve(heavier, tol, options.max_iter) is Status.RUNAWAY:
                    return Status.RUNAWAY
        tol = max(options.tol, np.clip(2e-3 * lightest, 1e-8, 1e-4)) if is_rough else options.tol
        return solver.solve(penalty, tol, options.max_iter)
