"""Coordinates about a good fit, in which a relaxation is well conditioned.

The relaxation's value is the same in any coordinates, so a poor centre costs only accuracy.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import EPSILON, Floats, Mask
from steadfit.core.solving.basis import LARGEST, bulk_weight
from steadfit.core.solving.linear_algebra import gram, qr_triangle
from steadfit.sos.relaxation.constraints import Relaxation, lowered
from steadfit.sos.relaxation.rare_groups import confinement
from steadfit.sos.relaxation.trimmed import TrimmedProblem

# Rows are shortened to at most this length and this residual, unless kept rows come near them.
# That only lowers their loss, so a lower bound stays one.
LONGEST_ROW, LARGEST_RESIDUAL = 100.0, 15.0
# A kept row further out than this many spreads has no more say in the axes than one at it.
FURTHEST_SAY = 1e4


@dataclass(frozen=True)
class Settled:
    """The rows that every optimum has ``kept``, and ``dropped``. The others are doubtful."""

    kept: Mask
    dropped: Mask

    @classmethod
    def none(cls, problem: TrimmedProblem) -> "Settled":
        return cls(*np.zeros((2, len(problem.share)), dtype=bool))

    @property
    def doubtful(self) -> Mask:
        return ~(self.kept | self.dropped)

    def open_weights(self, problem: TrimmedProblem) -> Floats:
        """The doubtful rows' share of all, and the share that is still to be dropped."""
        droppable = 1 - problem.kept_share - problem.share @ self.dropped
        return np.array([problem.share @ self.doubtful, max(droppable, 0)])


@dataclass(frozen=True)
class Frame:
    """The coefficients are ``u @ axes`` for ``u = (1, l)``, and residuals are in this ``unit``."""

    problem: TrimmedProblem
    axes: Floats
    unit: float

    @classmethod
    def around(cls, problem: TrimmedProblem, center: Floats) -> "Frame":
        """Make the loss at ``center`` about 1, and the kept rows' features orthonormal."""
        unit = (problem.loss(center) / problem.kept_share) ** (1 / problem.power)
        columns = problem.rows.columns
        say = (FURTHEST_SAY / np.abs(columns).max(axis=0, initial=FURTHEST_SAY)) ** 2
        # The dropped rows count a little, for any direction that the kept ones do not span.
        weight = problem.kept(center) * say + 1e-3 * problem.share * bulk_weight(columns)
        triangle = qr_triangle((problem.design * np.sqrt(weight)).T)
        whitener = np.linalg.solve(triangle.T, problem.whitener)
        return cls(problem, np.vstack([center, unit * whitener]), unit)

    def in_problem_units(self, loss: float) -> float:
        return loss * self.unit**self.problem.power

    @cached_property
    def rows(self) -> tuple[Floats, Floats]:
        """Row i's residual is ``rows[i] @ u``. With them, the length of each one's error."""
        columns, y = self.problem.rows.columns, self.problem.rows.y
        rows = -(self.axes @ columns).T / self.unit
        rows[:, 0] += y / self.unit
        magnitude = np.linalg.norm(np.abs(self.axes) @ np.abs(columns), axis=0) + np.abs(y)
        return rows, (len(columns) + 16) * EPSILON * magnitude / self.unit

    @cached_property
    def capped(self) -> tuple[Mask, Mask]:
        """The rows with a huge cell that standardising capped, and those that this turned.

        It turns a row's direction only if it has two of them.
        """
        cells = np.abs(np.vstack([self.problem.rows.columns, self.problem.rows.y]))
        is_capped = cells.max(axis=0) >= LARGEST
        return is_capped, is_capped & ((cells > 1e-20 * LARGEST).sum(axis=0) > 1)

    def relaxation(self, order: int, settled: Settled) -> Relaxation:
        """That of the doubtful rows. Those that are surely kept add a fixed quadratic loss."""
        problem, (rows, error), doubtful = self.problem, self.rows, settled.doubtful
        is_kept = problem.kept(self.axes[0]) > 0
        shortening = np.minimum(
            _shortening(np.linalg.norm(rows, axis=1), LONGEST_ROW, is_kept),
            _shortening(np.abs(rows[:, 0]), LARGEST_RESIDUAL, is_kept),
        )
        shortening[self.capped[1]] = 0
        # The shares must sum to 1, so the rows shrink by as much as those grow.
        total = problem.share[doubtful].sum()
        shortening = shortening[doubtful] * np.sqrt(total * (1 - 1e-12))
        kept_share = problem.kept_share * (1 - 1e-12) - problem.share[settled.kept].sum()
        ball = self._ball()
        return Relaxation(
            rows=rows[doubtful] * shortening[:, None],
            row_error=error[doubtful] * shortening,
            share=problem.share[doubtful] / total,
            # With every row kept, the program would have no interior for a solver to move in.
            kept_share=min(max(kept_share / total, 0), 1 - 1e-7),
            fixed_form=self._fixed_form(settled.kept),
            order=order,
            is_absolute=problem.is_absolute,
            ball=ball,
            region=confinement(problem, rows, error, self.axes) if ball is None else None,
        )

    def _fixed_form(self, kept: Mask) -> Floats:
        """The loss of the ``kept`` rows as a form in ``u``, lowered to cover its rounding."""
        (rows, error), share = self.rows, self.problem.share[kept]
        form = gram(rows[kept].T, share)
        rounding = (len(share) + 10 * len(form)) * EPSILON * form.trace()
        return lowered(form, share, error[kept], rounding)

    def _ball(self) -> Floats | None:
        """``radius^2 - |coefficients|^2`` as a form in ``u``, raised to cover its rounding."""
        if self.problem.radius == np.inf:
            return None
        unit = max(self.problem.radius, 1.0)  # A huge radius has no square.
        axes, radius = self.axes / unit, self.problem.radius / unit
        ball = -axes @ axes.T
        ball[0, 0] += radius**2
        lengths = np.square(axes).sum(axis=1)
        lengths[0] += radius**2
        ball += np.diag(16 * len(ball) ** 2 * EPSILON * lengths)
        return ball / np.abs(ball).max()


def _shortening(sizes: Floats, limit: float, is_kept: Mask) -> Floats:
    """Factors that bring ``sizes`` within the ``limit``, or within three times the kept ones."""
    limit = min(max(limit, 3 * sizes[is_kept].max(initial=0)), FURTHEST_SAY)
    return limit / np.maximum(sizes, limit)
