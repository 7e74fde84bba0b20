"""The quadratic model of the loss on a working set of columns, and its penalised minimum."""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np
from scipy.linalg import solve_triangular

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.solving.linear_algebra import inverse_root
from steadfit.glm.design import Design, compiled
from steadfit.glm.penalty import Penalty

_MOST_ROUNDS = 200
# Centring by subtraction leaves rounding error of about this share of a diagonal entry.
_ROUNDING = 1e-15


class Quadratic(ABC):
    """The Hessian ``H = Z' diag(weight) Z`` of ``columns``, with the intercept minimised out.

    That centres each column at its weighted mean, without touching a sparse one.
    """

    def __init__(self, design: Design, columns: Indices, weight: Floats) -> None:
        self.columns, self.total = columns, float(weight.sum())
        sums, squares = design.moments(columns, weight)
        self.means = sums / self.total if design.fit_intercept else np.zeros(len(columns))
        self._shift = self.means * np.sqrt(self.total)
        self._diagonal = np.maximum(squares - np.square(self._shift), _ROUNDING * squares + TINY)

    @abstractmethod
    def times(self, step: Floats) -> Floats:
        """``H @ step``."""

    @abstractmethod
    def _sweep(self, coef: Floats, gradient: Floats, penalty: Penalty, tolerance: float) -> None:
        """Some cycles of coordinate descent, which update ``coef`` and ``gradient``."""

    @abstractmethod
    def _solve(self, free: Indices, right: Floats, penalty: Penalty, tolerance: float) -> Floats:
        """The ``x`` with ``(H + diag(l2))[free, free] @ x = right``."""

    def minimize(
        self, start: Floats, gradient: Floats, penalty: Penalty, tolerance: float
    ) -> Floats:
        """Minimise ``gradient'(b - start) + (b - start)' H (b - start) / 2 + penalty(b)``.

        Coordinate descent finds the signs, but crawls if the columns are correlated. So whenever
        it slows down, a linear solve jumps to the minimum for the signs that it has found.
        ``gradient`` is overwritten with that of the quadratic at the answer.
        """
        coef = start.copy()
        if not penalty.l1.any():
            step = self._solve(
                np.arange(len(coef)), -gradient - penalty.l2 * coef, penalty, tolerance
            )
            gradient += self.times(step)
            return coef + step
        for _ in range(_MOST_ROUNDS):
            self._sweep(coef, gradient, penalty, tolerance / 2)
            violations = penalty.violations(coef, gradient)
            if violations.max() <= tolerance:
                break
            if violations[coef != 0].max(initial=0) > tolerance:
                self._jump(coef, gradient, penalty, tolerance / 2)
        return coef

    def _jump(self, coef: Floats, gradient: Floats, penalty: Penalty, tolerance: float) -> None:
        """Go towards the minimum with the present signs. A coefficient that reaches zero stops."""
        free, signs = np.flatnonzero(coef), np.sign(coef)
        direction = np.zeros(len(coef))
        downhill = -(gradient + penalty.l1 * signs + penalty.l2 * coef)
        direction[free] = self._solve(free, downhill[free], penalty, tolerance)
        crosses = (coef + direction) * signs < 0
        first_zero = np.min(-coef[crosses] / direction[crosses], initial=1.0)
        for length in [*(trial for trial in (1, 0.5, 0.2) if trial > first_zero), first_zero]:
            is_stopped = (coef + length * direction) * signs <= 1e-14 * np.abs(coef)
            step = np.where(is_stopped, -coef, length * direction)
            bend = self.times(step)
            if (gradient + bend / 2) @ step + penalty.change(coef, step) < 0:
                coef += step
                gradient += bend
                return


class StoredQuadratic(Quadratic):
    """Holds the Hessian, so that no step on it needs a pass over the rows."""

    def __init__(self, design: Design, columns: Indices, weight: Floats) -> None:
        super().__init__(design, columns, weight)
        self._hessian = design.gram(columns, weight)
        self._hessian -= np.outer(self._shift, self._shift)
        np.fill_diagonal(self._hessian, self._diagonal)

    def is_convex(self, ridge: Floats) -> bool:
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(self._hessian + np.diag(ridge))
            return bool(self._diagonal.min(initial=1) > 1e-12 * self.total)
        return False

    def times(self, step: Floats) -> Floats:
        return self._hessian @ step

    def _sweep(self, coef: Floats, gradient: Floats, penalty: Penalty, tolerance: float) -> None:
        patience = 20 + np.count_nonzero(coef) // 20  # About the cost of a factorisation.
        compiled().sweep_gram(
            self._hessian, coef, gradient, penalty.l1, penalty.l2, tolerance, patience
        )

    def _solve(self, free: Indices, right: Floats, penalty: Penalty, tolerance: float) -> Floats:
        if not len(free):  # SciPy 1.13 cannot solve an empty system.
            return right
        unit = np.sqrt(self._diagonal[free] + penalty.l2[free])
        system = self._hessian[np.ix_(free, free)]
        system /= unit
        system /= unit[:, None]
        # Under an l1 penalty, dependent columns are to be left by a long step that zeroes one.
        has_l1 = penalty.l1.any()
        np.fill_diagonal(system, 1 + 1e-12 * has_l1)
        with suppress(np.linalg.LinAlgError):
            lower = np.linalg.cholesky(system)
            if has_l1 or lower.diagonal().min(initial=1) > 1e-5:
                half = solve_triangular(lower, right / unit, lower=True, check_finite=False)
                return solve_triangular(lower.T, half, check_finite=False) / unit
        root = inverse_root(system, cutoff=1e-14)
        return root.T @ (root @ (right / unit)) / unit


class ImplicitQuadratic(Quadratic):
    """Applies the Hessian through the columns, for a working set too large to square."""

    def __init__(self, design: Design, columns: Indices, weight: Floats) -> None:
        super().__init__(design, columns, weight)
        self._design, self._weight = design, weight

    def times(self, step: Floats) -> Floats:
        return self._times(self.columns, self._shift, step)

    def _times(self, columns: Indices, shift: Floats, step: Floats) -> Floats:
        moved = self._design.combine(columns, step)
        moved *= self._weight
        return self._design.correlate(columns, moved) - shift * (shift @ step)

    def _sweep(self, coef: Floats, gradient: Floats, penalty: Penalty, tolerance: float) -> None:
        hessian = *self._design.arrays, self.columns, self._weight, self._shift, self._diagonal
        compiled().sweep_columns(*hessian, coef, gradient, penalty.l1, penalty.l2, tolerance, 4)

    def _solve(self, free: Indices, right: Floats, penalty: Penalty, tolerance: float) -> Floats:
        """Conjugate gradients. SciPy's cannot stop on the largest entry, or at a flat direction."""
        columns, shift, ridge = self.columns[free], self._shift[free], penalty.l2[free]
        diagonal = self._diagonal[free] + ridge
        has_l1 = penalty.l1.any()
        if has_l1:  # The signs may yet change, so an exact answer would be wasted.
            tolerance = max(tolerance, 0.02 * np.abs(right).max())
        solution, residual = np.zeros(len(free)), right.copy()
        direction = residual / diagonal
        energy = residual @ direction
        for _ in range(100 if has_l1 else 1000):
            bend = self._times(columns, shift, direction) + ridge * direction
            curvature, flat = direction @ bend, 1e-13 * (diagonal * direction) @ direction
            if curvature <= flat:
                return solution + direction * (has_l1 * energy / (flat + TINY))
            solution += energy / curvature * direction
            residual -= energy / curvature * bend
            if np.abs(residual).max() <= tolerance:
                break
            scaled = residual / diagonal
            energy, previous = residual @ scaled, energy
            direction = scaled + energy / previous * direction
        return solution
