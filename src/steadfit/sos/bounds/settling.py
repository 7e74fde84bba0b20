"""Proving that every optimum keeps some rows and drops others, which tightens the next bound.

An optimum has no more loss than the centre, so it lies in the ellipsoid where a minorant is below
that loss. There each residual has a range, and so has the cutoff between kept and dropped rows.
"""

import time
from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from steadfit.core.arrays import Floats
from steadfit.core.progress import Progress
from steadfit.core.solving.basis import Rows, bulk_weight
from steadfit.core.solving.linear_algebra import regress
from steadfit.sos.bounds.closed_form import Minorant, minorants
from steadfit.sos.bounds.exact_rank import may_exceed_rank
from steadfit.sos.relaxation.frame import Frame, Settled
from steadfit.sos.relaxation.rare_groups import rare_groups
from steadfit.sos.relaxation.trimmed import TrimmedProblem, kept_weights

MOST_ROUNDS = 12
# Another round is worth its cost if this much of the doubtful or the droppable weight is left.
WORTHWHILE = 0.9
# Categories are tried as rare up to each of these times the share that may be dropped.
RARE = (1.2, 3.0)


def closed_form_bound(
    frame: Frame, tol: float, deadline: float, progress: Progress
) -> tuple[float, Settled]:
    """A bound on the trimmed squared loss, and the rows that every optimum keeps or drops."""
    problem, center = frame.problem, frame.axes[0]
    with progress.stage("Order 2, in closed form"):
        bound, settled = _by_settling(frame, tol, deadline)
        # A rival could drop a rare category whole, and then nothing holds its coefficient.
        for times in RARE:
            easier = None
            if bound < (1 - tol) * problem.loss(center) and time.monotonic() < deadline:
                easier = _without_rare_groups(problem, times * (1 - problem.kept_share))
            if easier is not None:
                kept = problem.kept(center) * bulk_weight(easier.design)
                start = easier.concentrate(
                    regress(easier.design, center @ problem.rows.columns, kept)
                )
                if easier.loss(start) > max(bound, 1e-3 * problem.loss(center)):
                    bound = max(bound, _by_settling(Frame.around(easier, start), tol, deadline)[0])
    return bound, settled


def _without_rare_groups(problem: TrimmedProblem, share: float) -> TrimmedProblem | None:
    """A problem with no more loss: rows in groups up to this ``share`` cost nothing in it.

    The columns that only those rows need are left out. None if that changes nothing, or if a
    column is nearly but not exactly redundant on the other rows.
    """
    is_common = ~np.any([values != 0 for _, values in rare_groups(problem, share)], axis=0)
    if is_common.all() or not is_common.any():
        return None
    columns, y = problem.rows.columns * is_common, problem.rows.y * is_common
    triangle, pivots = qr((columns * bulk_weight(columns)).T, mode="r", pivoting=True)
    rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > 1e-7 * abs(triangle[0, 0])))
    powers = np.eye(len(columns), dtype=np.intp)
    if not rank or may_exceed_rank(rank, columns.T, None, powers, has_intercept=False):
        return None
    rows = Rows(columns[pivots[:rank]], y)
    return replace(problem, rows=rows, radius=np.inf, whitener=np.eye(rank))


def _by_settling(frame: Frame, tol: float, deadline: float) -> tuple[float, Settled]:
    """Bound the loss, settle rows, and repeat on the others while that narrows the gap."""
    problem, ranges = frame.problem, _Ranges(frame)
    bound, settled = 0.0, Settled.none(problem)
    for _ in range(MOST_ROUNDS):
        if time.monotonic() > deadline:
            break
        smallest = None
        for minorant in minorants(frame.relaxation(2, settled)):
            bound = max(bound, minorant.least)
            if bound >= (1 - tol) * ranges.loss or time.monotonic() > deadline:
                return frame.in_problem_units(bound), settled
            smallest = min(smallest or minorant, minorant, key=ranges.radius)
        if smallest is None:
            break
        before, settled = settled, ranges.narrowed(smallest)
        if (settled.open_weights(problem) >= WORTHWHILE * before.open_weights(problem)).all():
            break
    return frame.in_problem_units(bound), settled


class _Ranges:
    """At every optimum, each residual's size is from ``low`` to ``high``."""

    def __init__(self, frame: Frame) -> None:
        self.frame, (self.rows, self.error) = frame, frame.rows
        self.low, self.high = np.zeros(len(self.rows)), np.full(len(self.rows), np.inf)
        sizes, problem = np.abs(self.rows[:, 0]) + self.error, frame.problem
        self.loss = kept_weights(sizes, problem.share, problem.kept_share) @ sizes**2 * (1 + 1e-9)

    def radius(self, minorant: Minorant) -> float:
        """The root mean square of the ellipsoid's half-axes."""
        return float(np.sqrt((self.loss - minorant.least) * np.square(minorant.axes).sum()))

    def narrowed(self, minorant: Minorant) -> Settled:
        problem, slack = self.frame.problem, np.sqrt(self.loss - minorant.least)
        middle = np.abs(self.rows @ np.append(1, minorant.center))
        reach = slack * np.linalg.norm(self.rows[:, 1:] @ minorant.axes.T, axis=1) * (1 + 1e-6)
        reach += 2 * self.error * (1 + np.linalg.norm(minorant.center) + self.radius(minorant))
        is_capped, is_turned = self.frame.capped
        self.low = np.maximum(self.low, np.where(is_turned, 0, middle - reach))
        self.high = np.minimum(self.high, np.where(is_capped, np.inf, middle + reach))

        def cutoff(sizes: Floats) -> float:
            return float(sizes[kept_weights(sizes, problem.share, problem.kept_share) > 0].max())

        return Settled(kept=self.high < cutoff(self.low), dropped=self.low > cutoff(self.high))
