"""Proximal Newton steps on a working set of columns."""

from enum import Enum, auto

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.glm.design import Design
from steadfit.glm.losses import Loss
from steadfit.glm.matrices import row_blocks
from steadfit.glm.objective import MeanLoss
from steadfit.glm.penalty import Penalty
from steadfit.glm.quadratic import ImplicitQuadratic, Quadratic, StoredQuadratic

# A Hessian of this many columns costs about as much as one pass over those columns.
_COLUMNS_PER_PASS = 40
_SPARE_COLUMNS = 20
_ROUNDING = 1e-15


class Status(Enum):
    CONVERGED = auto()
    RUNAWAY = auto()
    """The objective has no minimum: it keeps falling as the coefficients grow."""
    UNFINISHED = auto()


def whole_quadratic(design: Design, n_solves: int) -> StoredQuadratic | None:
    """The squared loss's Hessian on all columns, if it is cheaper than passes over the rows."""
    columns = design.varying
    if len(columns) > 2 * _COLUMNS_PER_PASS * n_solves or not _can_store(design, columns):
        return None
    return StoredQuadratic(design, columns, design.weight)


class Solver:
    """Minimises ``sum_i weight_i loss_i(intercept + z_i'coef) + penalty(coef)``.

    Each step minimises the penalty plus a quadratic model of the loss, over a working set: the
    nonzero coefficients and those nearest to entering. A line search follows (Lee, Sun and
    Saunders 2014, "Proximal Newton-type methods for minimizing composite functions"). It stops
    when no coefficient, in the set or out of it, violates its optimality condition by more than
    the tolerance. Each call of ``solve`` starts from the last answer and the last Hessian.

    Only the coefficients of ``columns`` may be nonzero. ``whole`` is from ``whole_quadratic``.
    """

    def __init__(
        self,
        design: Design,
        loss: Loss,
        *,
        columns: Indices | None = None,
        whole: StoredQuadratic | None = None,
    ) -> None:
        self.design, self.loss, self.n_steps = design, loss, 0
        self._columns = design.varying if columns is None else columns
        self._whole, self._intercept_slope = whole, 0.0
        self._mean, self._slopes = MeanLoss(loss, design.weight), np.empty(design.n_rows)
        self.restart()
        self.slope_unit = self._mean.slope_size(self.eta) or 1.0
        """The size of the rows' slopes before any column is used. Tolerances are relative to it."""
        # If a constant fits all but exactly, those slopes are themselves near the rounding of eta.
        curvature = abs(float(self._mean.curvatures(self.eta).sum()))
        self._least_tolerance = _ROUNDING * abs(self.intercept) * curvature

    def restart(self, coef: Floats | None = None, intercept: float = 0.0) -> None:
        """Move to the given point, or to the best constant."""
        design = self.design
        if coef is None:
            coef = np.zeros(design.n_columns)
            intercept = self.loss.best_constant(design.weight) if design.fit_intercept else 0.0
        self.coef, self.intercept = coef.copy(), intercept
        self.gradient = np.zeros(design.n_columns)
        self._model: Quadratic | None = self._whole
        self._outside, self._stale_steps = self._columns[:0], 0
        self._recompute()

    def extrapolate(self, coef_change: Floats, intercept_change: float, penalty: Penalty) -> None:
        """Move by a guess at the next solution, if it lowers the objective. No sign may change."""
        model = self._model
        if model is None or self._is_behind:
            return
        columns = model.columns
        start = self.coef[columns]
        step = coef_change[columns]
        step = np.where((start + step) * start > 0, step, -start)
        change = self.design.combine(columns, step)
        change += intercept_change
        value = self._mean.value(self.eta, change)
        if value + penalty.on(columns).change(start, step) < self._value:
            self._move(columns, step, intercept_change, change, value)

    def solve(self, penalty: Penalty, tol: float, max_steps: int) -> Status:
        tolerance = max(tol * self.slope_unit, self._least_tolerance)
        if self._whole is not None and penalty.l1.any():
            return self._solve_without_rows(self._whole, penalty, tolerance)
        if self._is_behind:
            self._recompute()
        may_run_away = self.loss.can_run_away and not penalty.l2.any()
        # Under separation the gradient vanishes while the steps do not, so both are watched.
        must_settle = may_run_away and not penalty.l1.any() and len(self._columns) > 0
        movement, unsettled_steps, previous = np.inf, 0, np.inf
        for step in range(max_steps + 1):
            if not self.loss.can_run_away and (step == 0 or not self.loss.is_quadratic):
                # A narrow Huber loss magnifies the rounding of eta.
                size = float(np.abs(self.eta).sum()) / len(self.eta)
                tolerance = max(tol * self.slope_unit, _ROUNDING * size)
            residual = self._residual(penalty, tolerance)
            if residual <= tolerance:
                if not must_settle or movement < 1e-3:
                    return Status.CONVERGED
                if (unsettled_steps := unsettled_steps + 1) > 3:
                    return Status.RUNAWAY
            if step == max_steps:
                break
            self._stale_steps += step > 0
            model = self._update_model(penalty, tolerance, must_settle or residual > previous / 2)
            # Far from the answer, the model is too rough to deserve an exact solution.
            precision = (
                tolerance / 2 if self.loss.is_quadratic else max(tolerance / 2, residual / 50)
            )
            change = self._step(model, penalty, min(precision, residual / 2))
            if change is None:
                if self._stale_steps == 0:
                    break
                self._model = None
                continue
            previous = residual
            if must_settle:
                movement = _largest_relative(change, self.eta)
            del change  # Before the next is made.
            if may_run_away and self._falls_for_ever(penalty):
                return Status.RUNAWAY
        if self._residual(penalty, tolerance) <= tolerance:
            return Status.CONVERGED
        is_saturated = may_run_away and self._mean.least_curvature(self.eta) < 1e-13
        return Status.RUNAWAY if is_saturated and step < max_steps else Status.UNFINISHED

    def _solve_without_rows(self, model: Quadratic, penalty: Penalty, tolerance: float) -> Status:
        """With the whole of a constant Hessian at hand, the model is the objective."""
        columns, penalty = model.columns, penalty.on(model.columns)
        gradient = self.gradient[columns] - model.means * self._intercept_slope
        coef = model.minimize(self.coef[columns], gradient, penalty, tolerance)
        self.intercept -= self._intercept_slope + float(model.means @ (coef - self.coef[columns]))
        self.coef[columns], self.gradient[columns], self._intercept_slope = coef, gradient, 0.0
        self._is_behind, self.n_steps = True, self.n_steps + 1
        is_optimal = penalty.violations(coef, gradient).max(initial=0) <= tolerance
        return Status.CONVERGED if is_optimal else Status.UNFINISHED

    def _recompute(self) -> None:
        """Bring ``eta`` and the whole gradient up to date with the coefficients."""
        self.eta = self.design.combine(self._columns, self.coef[self._columns])
        self.eta += self.intercept
        self._value = self._mean.value(self.eta)
        self._differentiate(self._columns)
        self._is_behind, self._knows_outside = False, True

    def _differentiate(self, columns: Indices) -> None:
        self._mean.gradient(self.eta, out=self._slopes)
        self._intercept_slope = float(self._slopes.sum()) if self.design.fit_intercept else 0.0
        self.gradient[columns] = self.design.correlate(columns, self._slopes)

    def _residual(self, penalty: Penalty, tolerance: float) -> float:
        """The largest violation. The other columns are read only once the working set has none."""
        self._violations = penalty.violations(self.coef, self.gradient)
        if not self._knows_outside:
            self._violations[self._outside] = 0
        residual = max(float(self._violations.max()), abs(self._intercept_slope))
        if self._knows_outside or residual > tolerance:
            return residual
        self._read_outside()
        return self._residual(penalty, tolerance)

    def _read_outside(self) -> None:
        if not self._knows_outside:
            self.gradient[self._outside] = self.design.correlate(self._outside, self._slopes)
            self._knows_outside = True

    def _update_model(self, penalty: Penalty, tolerance: float, is_slow: bool) -> Quadratic:
        """Keep the model, renew its curvatures, or choose a new working set."""
        model = self._model
        if model is None or self._violations[self._outside].max(initial=0) > tolerance:
            columns = self._working_set(penalty)
        elif not penalty.l1.any() and len(self._outside):
            columns = self._columns
        else:
            columns = model.columns
            is_costly = isinstance(model, StoredQuadratic)
            # An old Hessian serves until its extra steps have cost as much as a new one would.
            patience = len(columns) // (3 * _COLUMNS_PER_PASS) if is_costly else 0
            if self.loss.is_quadratic or (
                self._stale_steps <= patience and not is_slow and patience
            ):
                return model
        self._model = model = None  # Free the old Hessian before making another.
        self._model, self._stale_steps = self._quadratic(columns, penalty), 0
        is_outside = np.zeros(self.design.n_columns, dtype=bool)
        is_outside[self._columns], is_outside[columns] = True, False
        self._outside = np.flatnonzero(is_outside)
        return self._model

    def _working_set(self, penalty: Penalty) -> Indices:
        self._read_outside()
        columns = self._columns
        is_used = self.coef[columns] != 0
        size = 3 * np.count_nonzero(is_used) // 2 + _SPARE_COLUMNS
        nearness = np.abs(self.gradient[columns]) / (penalty.l1[columns] + 1e-200)
        size = max(size, min(np.count_nonzero(nearness > 1), 2 * size))
        if 1.2 * size >= len(columns) or not penalty.l1.any():
            return columns
        nearness[is_used] = np.inf
        return columns[np.sort(np.argpartition(-nearness, size)[:size])]

    def _quadratic(self, columns: Indices, penalty: Penalty) -> Quadratic:
        design = self.design
        can_store = _can_store(design, columns)
        if not self.loss.is_quadratic and penalty.l1.any():  # It would not be reused for long.
            can_store &= len(columns) ** 2 < max(design.stored_entries(columns) / 4, 2_500)
        if can_store and not self.loss.is_convex:
            # Near a minimum the sum is convex although some rows are not, and Newton is quick.
            weight = self._mean.curvatures(self.eta)
            if weight.min() < 0 < weight.sum():
                model = StoredQuadratic(design, columns, weight)
                if model.is_convex(penalty.l2[columns]):
                    return model
        weight = self._mean.curvatures(self.eta, positive=True)
        return (StoredQuadratic if can_store else ImplicitQuadratic)(design, columns, weight)

    def _step(self, model: Quadratic, penalty: Penalty, precision: float) -> Floats | None:
        """Go to the model's minimum, or part of the way. Return the change in ``eta``, if any."""
        design, columns = self.design, model.columns
        start, penalty = self.coef[columns], penalty.on(columns)
        gradient = self.gradient[columns] - model.means * self._intercept_slope
        step = model.minimize(start, gradient, penalty, precision) - start
        lift = -self._intercept_slope / model.total - float(model.means @ step)
        change = design.combine(columns, step)
        change += lift
        promise = min(float(self._slopes @ change) + penalty.change(start, step), 0)
        length = 1.0
        if not self.loss.is_quadratic:  # Where the loss is nearly flat, the model is no guide.
            length = min(1.0, (10 + 2 * _peak(self.eta)) / (_peak(change) + 1e-100))
            change *= length
        rounding = 1e-14 * (abs(self._value) + self.slope_unit * (1 + abs(self.intercept)))
        for _ in range(40):
            value = self._mean.value(self.eta, change)
            gain = self._value - value - penalty.change(start, length * step)
            if gain >= -1e-4 * length * promise - rounding:
                break
            length /= 2
            change /= 2
        else:
            return None
        self._move(columns, length * step, length * lift, change, value)
        self.n_steps += 1
        return change

    def _move(
        self, columns: Indices, step: Floats, lift: float, change: Floats, value: float
    ) -> None:
        self.coef[columns] += step
        self.intercept += lift
        self.eta += change
        self._value = value
        self._differentiate(columns)
        self._knows_outside = len(self._outside) == 0

    def _falls_for_ever(self, penalty: Penalty) -> bool:
        """Whether multiples of this very fit prove that there is no minimum."""
        slope = self._mean.final_slope(self.eta)
        return slope <= 0 and slope + penalty.value(self.coef) <= 0 and bool(self.coef.any())


def _can_store(design: Design, columns: Indices) -> bool:
    """Whether the Hessian and two working copies of it take less memory than the design."""
    return len(columns) ** 2 <= max(len(design.arrays[0]) / 4, 200**2)


def _peak(values: Floats) -> float:
    return float(max(values.max(), -values.min()))


def _largest_relative(change: Floats, eta: Floats) -> float:
    return max(_peak(change[rows] / (1 + np.abs(eta[rows]))) for rows in row_blocks(len(eta)))
