"""A bound in closed form, and then relaxations of rising order, until one proves a fit optimal.

If a bound is tight, the point mass on its fit is optimal at every higher order too, so the
costlier programs need not be solved. They leave out the rows that the closed form has settled.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.errors import SolverError
from steadfit.core.progress import Progress
from steadfit.sos.bounds.proof import proved_lower_bound
from steadfit.sos.bounds.settling import closed_form_bound
from steadfit.sos.moments import Moments
from steadfit.sos.relaxation.constraints import Relaxation
from steadfit.sos.relaxation.frame import Frame, Settled
from steadfit.sos.relaxation.program import Iterate, Solver
from steadfit.sos.relaxation.trimmed import TrimmedProblem
from steadfit.sos.size import Size

LOOSE_GAP = 0.01
"""A larger gap draws a warning."""
# Past this gap, the first moments say little about where the optimum is.
COLLAPSED_GAP = 0.5
# A fit with this much less loss than the centre's shows that the coordinates were poor.
OFF_CENTRE = 0.5
MAX_RECENTRINGS = 3
# A solver that ends with a larger error than this has stalled.
SOLVED = 1e-3
# A relaxation has collapsed if a point this nearly feasible has this little of the centre's loss.
COLLAPSED = 1e-4
# Unless the user asks for it, a program is not begun if it would take more seconds than this.
SHORT_WAIT, LONG_WAIT = 15.0, 120.0

Status = Literal["solved", "exact", "time limit", "stalled", "too large"]


@dataclass(frozen=True)
class Settings:
    """``deadline`` is on `time.monotonic`'s clock. If ``is_patient``, only memory is a limit."""

    orders: range
    solver: str
    is_patient: bool
    tol: float
    deadline: float
    progress: Progress

    def solver_for(
        self, problem: TrimmedProblem, settled: Settled, order: int, gap: float
    ) -> Solver | None:
        """None if the program is too large, given the ``gap`` that it might close."""
        n_rows, has_ball = int(settled.doubtful.sum()), problem.radius < np.inf
        size = Size(n_rows, len(problem.whitener), order, problem.is_absolute, has_ball)
        # On a large problem, the program of order 2 adds little to the closed form.
        gains_little = gap <= LOOSE_GAP or (order == 2 and not problem.is_absolute)
        if size.seconds > (SHORT_WAIT if gains_little else LONG_WAIT) and not self.is_patient:
            return None
        # The first program follows the closed form, and each later one a lower order.
        return size.solver(self.solver, is_loose=order == 2 or order > self.orders[0])


@dataclass(frozen=True)
class Outcome:
    """A pseudo-distribution, each row's ``E[w_i]`` in it, and a proved ``bound`` on the loss."""

    moments: Moments
    kept: Floats
    bound: float
    status: Status

    @classmethod
    def point_mass(
        cls, problem: TrimmedProblem, coef: Floats, order: int, bound: float, status: Status
    ) -> "Outcome":
        moments = Moments(order, np.ones(1), np.append(1, coef)[None])
        return cls(moments, problem.kept(coef) / problem.share, bound, status)

    def loss(self, problem: TrimmedProblem) -> float:
        return problem.loss(problem.allowed(self.moments.mean))

    def gap(self, problem: TrimmedProblem) -> float:
        if self.status == "exact":
            return 0.0
        return max(1 - self.bound / (self.loss(problem) + TINY), 0.0)


def minimize(
    problem: TrimmedProblem, start: Floats, settings: Settings, is_exact: Callable[[Floats], bool]
) -> Outcome:
    """The relaxation's solution, unless a point mass serves better: see `_choose`."""
    best, bound, order = problem.concentrate(start), 0.0, settings.orders[0]
    if not len(best) and not is_exact(best):  # With no coefficient, there is one fit.
        return Outcome.point_mass(problem, best, order, problem.loss(best), "solved")
    solved, recentrings, is_off_centre, settled = None, 0, True, Settled.none(problem)
    status: Status = "solved"
    while not is_exact(best):
        frame, centre_loss = Frame.around(problem, best), problem.loss(best)
        is_wanted = settings.orders[0] == 2 or not settings.solver_for(problem, settled, order, 1)
        if is_off_centre and is_wanted and not problem.is_absolute:
            proved, settled = closed_form_bound(
                frame, settings.tol, settings.deadline, settings.progress
            )
            if (bound := max(bound, proved)) >= (1 - settings.tol) * centre_loss:
                status = "solved"
                break
        solver = settings.solver_for(problem, settled, order, 1 - bound / centre_loss)
        latest = solver and _solve(frame, settled, order, solver, settings)
        if latest is None:
            status = "time limit" if time.monotonic() > settings.deadline else "too large"
            break
        solved, bound, status = latest, max(bound, latest.bound), latest.status
        best = min([best, *map(problem.concentrate, _roundings(solved.moments))], key=problem.loss)
        is_tight = bound >= (1 - settings.tol) * problem.loss(best)
        is_off_centre = problem.loss(best) < OFF_CENTRE * centre_loss
        if is_off_centre and recentrings < MAX_RECENTRINGS:
            recentrings += 1
        elif is_tight or order == settings.orders[-1] or status == "time limit":
            break
        else:
            order += 2
    if is_exact(best):
        return Outcome.point_mass(problem, best, settings.orders[-1], 0.0, "exact")
    if solved is None:
        order = order if status == "time limit" else 2  # That of the closed form.
        return Outcome.point_mass(problem, best, order, bound, status)
    rounded = Outcome.point_mass(problem, best, solved.moments.order, bound, status)
    return _choose(problem, replace(solved, bound=bound, status=status), rounded, settings.tol)


def _choose(problem: TrimmedProblem, solved: Outcome, rounded: Outcome, tol: float) -> Outcome:
    """The ``solved`` pseudo-distribution, or the point mass on the best fit that was seen.

    The point mass is taken if it meets the bound and the mean does not, as when two fits tie; or
    if the mean is of no use, because the solver was stopped or the relaxation collapsed. With no
    row to drop the problem is convex, and the point mass is the solution without solver error.
    """
    if problem.kept_share == 1 and rounded.gap(problem) <= solved.gap(problem):
        return rounded
    for gap in sorted([tol, LOOSE_GAP]):
        for outcome in (solved, rounded):
            if outcome.gap(problem) <= gap:
                return outcome
    return solved if solved.status == "solved" and rounded.gap(problem) < COLLAPSED_GAP else rounded


def _roundings(moments: Moments) -> list[Floats]:
    """The mean, and the two ends of the direction in which the distribution is widest."""
    variances, directions = np.linalg.eigh(moments.covariance)
    reach = np.sqrt(max(variances[-1], 0)) * directions[:, -1]
    return [moments.mean + side * reach for side in (0, 1, -1)]


def _solve(
    frame: Frame, settled: Settled, order: int, solver: Solver, settings: Settings
) -> Outcome | None:
    """Solve one relaxation and verify its multipliers. None if there was no time for a step."""
    if time.monotonic() > settings.deadline:
        return None
    relaxation = frame.relaxation(order, settled)
    outcome_at = partial(_outcome, frame, settled, relaxation)
    steps = solver(relaxation.program, settings.deadline)
    closest, bound = None, 0.0
    for point in settings.progress.converging(steps, f"Order {order}", lambda point: point.error):
        if closest is None or point.error < closest.error:
            closest = point
        if max(point.infeasibility, abs(point.value)) < COLLAPSED:
            return outcome_at(point, bound, "solved")
        if point.is_worth_verifying:
            bound = max(bound, proved_lower_bound(relaxation, point))
            outcome = outcome_at(point, bound, "solved")
            unproved = max(2 * abs(bound / _root(point.value, order) - 1), point.error / 10)
            if min(outcome.gap(frame.problem), unproved) <= settings.tol:
                return outcome
    is_late = time.monotonic() > settings.deadline
    if closest is None:
        if is_late:
            return None
        raise SolverError(
            f"The solver could not take a step on the relaxation of order {order}. Try "
            "another solver or order, or use RobustRegressor with certify."
        )
    if not closest.is_worth_verifying:
        bound = max(bound, proved_lower_bound(relaxation, closest))
    status: Status = "time limit" if is_late else "solved" if closest.error < SOLVED else "stalled"
    # Errors say little far from a solution, and two solvers' errors are not comparable.
    ends = [closest] if status == "solved" else [closest, point]
    outcomes = (outcome_at(end, bound, status) for end in ends)
    return min(outcomes, key=lambda outcome: outcome.loss(frame.problem))


def _outcome(
    frame: Frame,
    settled: Settled,
    relaxation: Relaxation,
    point: Iterate,
    bound: float,
    status: Status,
) -> Outcome:
    nodes, rows = relaxation.forms.nodes, relaxation.program.rows
    assert rows is not None
    mass = nodes[:, 0] ** relaxation.order
    weights = (rows.marginal @ point.shared)[: len(nodes)]
    total = max(float(weights @ mass), 1e-3)  # It is 1 once the solver is feasible.
    points = np.column_stack([nodes[:, 0], nodes @ frame.axes])
    kept = settled.kept.astype(np.float64)
    kept[settled.doubtful] = (point.own[:, : len(nodes)] @ mass / total).clip(0, 1)
    moments = Moments(relaxation.order, weights / total, points)
    return Outcome(moments, kept, frame.in_problem_units(bound), status)


def _root(value: float, order: int) -> float:
    """From ``E[s ** (order / 2)]`` to the units of ``s``."""
    return max(value, 1e-30) ** (2 / order)
