"""Confining the coefficients of groups so small that the budget could drop them whole.

Such a coefficient can go to infinity at a finite loss, and then no proof has a margin to spend. But
moving it helps every row of its group unless their residuals have both signs, so at some optimum
they do. There the square of their mean is at most their sum of squares about it.
"""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import EPSILON, Floats
from steadfit.sos.relaxation.trimmed import TrimmedProblem


def confinement(
    problem: TrimmedProblem, rows: Floats, row_error: Floats, axes: Floats
) -> Floats | None:
    """A form in ``u`` that is not negative at ``l = 0`` or at some optimum; None if not needed.

    Row i's residual is ``rows[i] @ u``, and the coefficients are ``u @ axes``.
    """
    groups = list(_rare_groups(problem))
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


def _rare_groups(problem: TrimmedProblem) -> Iterator[tuple[Floats, Floats]]:
    """Directions of the coefficients that move few rows, each with how far it moves every row."""
    columns, budget = problem.rows.columns, 1 - problem.kept_share + 1e-9
    for direction, column in zip(np.eye(len(columns)), columns, strict=True):
        if problem.share @ (column != 0) <= budget:
            yield direction, column
    # The baseline category has no column of its own.
    is_high, is_low = (columns == end(columns, axis=1, keepdims=True) for end in (np.max, np.min))
    is_bit = (is_high | is_low).all(axis=1)
    dummies = is_high[is_bit & ~is_low.all(axis=1)]
    baseline = 1.0 - dummies.sum(axis=0)
    is_partition = len(dummies) > 1 and baseline.min() == 0 and is_low.all(axis=1).any()
    if is_partition and 0 < problem.share @ baseline <= budget:
        direction = np.zeros(len(columns))
        direction[is_bit] = np.linalg.lstsq(columns[is_bit].T, baseline)[0]
        yield direction, baseline
