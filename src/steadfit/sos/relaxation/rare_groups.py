"""Confining the coefficients of groups so small that the budget could drop them whole.

Such a coefficient can go to infinity at a finite loss, and then no proof has a margin to spend. But
moving it helps every row of its group unless their residuals have both signs, so at some optimum
they do. There the square of their mean is at most their sum of squares about it.
"""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import EPSILON, Floats, Mask
from steadfit.core.order_statistics import is_two_valued
from steadfit.sos.relaxation.trimmed import TrimmedProblem


def confinement(
    problem: TrimmedProblem, rows: Floats, row_error: Floats, axes: Floats
) -> Floats | None:
    """A form in ``u`` that is not negative at ``l = 0`` or at some optimum; None if not needed.

    Row i's residual is ``rows[i] @ u``, and the coefficients are ``u @ axes``.
    """
    groups = list(rare_groups(problem, 1 - problem.kept_share + 1e-9))
    if not groups:
        return None
    total = np.zeros((len(axes), len(axes)))
    for _, values in groups:
        members = values != 0
        scaled, error = rows[members] / values[members, None], row_error[members] / values[members]
        mean, length = scaled.mean(axis=0), 2 * np.linalg.norm(scaled, axis=1).max()
        slip = 2 * np.abs(error).max() + 4 * len(scaled) * EPSILON * length
        form = (scaled - mean).T @ (scaled - mean) - np.outer(mean, mean)
        form += (len(scaled) + 1) * slip * (2 * length + slip) * np.eye(len(axes))
        total += form / np.abs(form).max()
    total[0, 0] = max(total[0, 0], 0) + 0.01
    # The proof needs the allowed fits to be connected. They are if the form curves down along the
    # groups' own directions, which can fail where groups overlap.
    moves = np.linalg.solve(axes[1:].T, np.array([direction for direction, _ in groups]).T)
    moves = np.linalg.qr(moves)[0]
    if np.linalg.eigvalsh(moves.T @ total[1:, 1:] @ moves)[-1] > -1e-10:
        return None
    return total / np.abs(total).max()


def rare_groups(problem: TrimmedProblem, share: float) -> Iterator[tuple[Floats, Floats]]:
    """Directions of the coefficients that move at most this ``share``, and each row's move."""
    columns = problem.rows.columns
    for direction, column in zip(np.eye(len(columns)), columns, strict=True):
        if problem.share @ (column != 0) <= share:
            yield direction, column
    # A factor's baseline category has no column of its own.
    is_bit, is_high = is_two_valued(columns), columns > columns.min(axis=1, keepdims=True)
    is_constant = ~is_high.any(axis=1)
    for baseline in _baselines(is_high[is_bit & ~is_constant]) if is_constant.any() else ():
        if 0 < problem.share @ baseline <= share:
            direction = np.zeros(len(columns))
            direction[is_bit] = np.linalg.lstsq(columns[is_bit].T, baseline)[0]
            yield direction, baseline


def _baselines(dummies: Mask) -> Iterator[Floats]:
    """For each run of several ``dummies`` that share no row: 1 on the rows in none of them."""
    runs: list[list[Mask]] = []
    for dummy in dummies:
        if not runs or any((dummy & other).any() for other in runs[-1]):
            runs.append([])
        runs[-1].append(dummy)
    return (1.0 - np.sum(run, axis=0) for run in runs if len(run) > 1)
