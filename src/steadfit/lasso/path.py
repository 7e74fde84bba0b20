"""The elastic net's path under Huber's loss, and its cross-validation."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.glm.design import Design
from steadfit.glm.losses import Huber, huber
from steadfit.glm.penalty import Penalty
from steadfit.glm.solver import Solver, Status
from steadfit.shrinkage.tuning.folds import Fold

# Each penalty over the one before. The adaptive path spans the square of the plain one's range.
_STEP, _ADAPTIVE_STEP = 0.8, 0.6
_FEWEST_ALPHAS, _MOST_ALPHAS = 10, 80
# The path ends this many penalties after its lowest loss.
_PATIENCE = 4
MOST_STEPS = 200


@dataclass(frozen=True)
class Problem:
    """The trusted rows, with a ``target`` in units of Huber's bend.

    Only ``columns`` may enter. ``spread`` is the target's deviation, which makes the two penalties
    comparable in any units. The rows are worth ``n_rows`` independent ones.
    """

    design: Design
    columns: Indices
    target: Floats
    spread: float
    n_rows: float
    l1_ratio: float


@dataclass(frozen=True)
class Curve:
    """A cross-validation: ``losses[k, i]`` is row i's mean held-out loss at ``alphas[k]``.

    ``shares`` weighs the rows. ``fold_coefs`` are the folds' fits at the lowest mean loss.
    """

    alphas: Floats
    losses: Floats
    shares: Floats
    n_rows: float
    fold_losses: Floats
    fold_coefs: list[Floats]

    @property
    def means(self) -> Floats:
        return self.losses @ self.shares

    @property
    def lowest(self) -> int:
        return _first_lowest(self.means)

    def misses(self, place: int) -> Floats:
        """The size of residual that has each row's loss, or NaN if it was never scored."""
        losses = np.where(self.shares > 0, self.losses[place], np.nan)
        return np.where(losses < 0.5, np.sqrt(2 * losses), losses + 0.5)

    def standard_errors(self, baseline: Floats | float = 0.0) -> Floats:
        """Of each mean loss, or of its difference from the rows' ``baseline`` losses."""
        gaps = self.losses - baseline
        gaps -= (gaps @ self.shares)[:, None]
        return np.sqrt(np.square(gaps) @ self.shares / self.n_rows)

    def heaviest_within(self, n_errors: float) -> int:
        """The first penalty that loses to the best by at most so many paired standard errors."""
        best = self.losses[self.lowest]
        gaps = self.means - self.means[self.lowest]
        return int(np.argmax(gaps <= n_errors * self.standard_errors(best)))


class Descent:
    """Fits of some rows at ever lighter penalties.

    With a ``guide``, it is the adaptive lasso (Zou 2006): only the guide's columns may enter, and
    each one's l1 penalty is divided by the size of the guide's standardised coefficient.
    """

    def __init__(self, problem: Problem, weight: Floats, guide: Floats | None = None) -> None:
        design = copy(problem.design)  # It shares the matrix, whose scaling is that of all rows.
        design.weight = weight / weight.sum()
        columns, self.factors = problem.columns, np.ones(design.n_columns)
        if guide is not None:
            columns = np.flatnonzero(np.abs(guide) > 1e-9 * problem.spread)
            self.factors[columns] = problem.spread / np.abs(guide[columns])
        self._problem, self.columns = problem, columns
        self.solver = Solver(design, Huber(problem.target), columns=columns)

    def heaviest(self) -> float:
        """Where the first column enters. Ridge regression starts as if it had a little l1."""
        slopes = np.abs(self.solver.gradient) / self.factors
        return float(slopes.max() / max(self._problem.l1_ratio, 1e-3))

    def solve(self, alpha: float, *, is_rough: bool = True) -> Status:
        ratio, spread = self._problem.l1_ratio, self._problem.spread
        ridge = np.full(len(self.factors), alpha * (1 - ratio) / spread)
        tol = float(np.clip(0.01 * alpha * ratio, 1e-10, 1e-3)) if is_rough else 1e-11
        return self.solver.solve(Penalty(alpha * ratio * self.factors, ridge), tol, MOST_STEPS)


def cross_validate(
    problem: Problem, whole: Descent, folds: Sequence[Fold], guides: Sequence[Floats] | None = None
) -> Curve:
    """Descend in all folds together. Each selects its own columns, by its own guide if any."""
    weight = problem.design.weight
    parts = [
        Descent(problem, weight * fold.training, guides[place] if guides else None)
        for place, fold in enumerate(folds)
    ]
    is_held_out = np.array([fold.held_out for fold in folds])
    scored, times = is_held_out * weight, is_held_out.sum(axis=0)
    shares = weight * times / (weight @ times)
    # Only a wild cell can miss by more than the response's range, and it should not decide alone.
    cap = np.ptp(problem.target) + 1
    top = max(1.01 * max(one.heaviest() for one in (whole, *parts)), 1e-12)
    alphas = top * (_ADAPTIVE_STEP if guides else _STEP) ** np.arange(_MOST_ALPHAS)
    losses, fold_losses, means, fold_coefs = [], [], [], []
    for place, alpha in enumerate(alphas):
        for part in parts:
            part.solve(alpha)
        size = np.abs(problem.target - [part.solver.eta for part in parts]).clip(max=cap)
        loss = huber(size)
        losses.append((loss * is_held_out).sum(axis=0) / np.maximum(times, 1))
        fold_losses.append(np.vecdot(loss, scored) / scored.sum(axis=1))
        means.append(losses[-1] @ shares)
        if (lowest := _first_lowest(np.array(means))) == place:
            fold_coefs = [part.solver.coef.copy() for part in parts]
        if place >= max(lowest + _PATIENCE, _FEWEST_ALPHAS):
            break
    n_rows = problem.n_rows * (weight @ (times > 0))
    return Curve(
        alphas[: place + 1], np.array(losses), shares, n_rows, np.array(fold_losses), fold_coefs
    )


@dataclass(frozen=True)
class Path:
    """The fits on all rows along a ``curve``. The one at ``chosen`` is solved in full."""

    curve: Curve
    chosen: int
    coefs: Floats
    intercepts: Floats
    factors: Floats
    status: Status


def follow(whole: Descent, curve: Curve, chosen: int) -> Path:
    coefs, intercepts = np.empty((len(curve.alphas), len(whole.factors))), []
    statuses = []
    for place, alpha in enumerate(curve.alphas):
        statuses.append(whole.solve(alpha, is_rough=place != chosen))
        coefs[place] = whole.solver.coef
        intercepts.append(whole.solver.intercept)
    factors = np.full(len(whole.factors), np.inf)
    factors[whole.columns] = whole.factors[whole.columns]
    return Path(curve, chosen, coefs, np.array(intercepts), factors, statuses[chosen])


def _first_lowest(means: Floats) -> int:
    """Gains of under a millionth, or near rounding error, do not count."""
    return int(np.argmax(means <= means.min() * (1 + 1e-6) + 1e-16))
