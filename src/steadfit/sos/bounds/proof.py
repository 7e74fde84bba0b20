"""From a solver's approximate multipliers to inequalities that hold.

Nothing here relies on the solver having converged. Each Gram matrix is shifted until it is
positive semidefinite, whatever the identities then miss is bounded by a multiple of
``|u| ** order``, and that is paid for out of the smallest eigenvalue of one last Gram matrix.
The arithmetic is floating point, with an allowance for rounding in each sum.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from steadfit.core.arrays import EPSILON, TINY, Floats
from steadfit.sos.relaxation.constraints import Relaxation
from steadfit.sos.relaxation.forms import Forms, monomials
from steadfit.sos.relaxation.program import Cone, Iterate, Program, RowPart
from steadfit.sos.solvers.interior_point import interior_point
from steadfit.sos.solvers.stacks import split


def _least_ratio(
    space: Forms, cones: Sequence[Cone], top: Floats, bottom: Floats, rounding: Floats
) -> float:
    """The greatest ``t`` found for which ``top - t * bottom`` is proved positive, or ``-inf``.

    The proof is a sum of squares in the ``cones``, of which the first is the moment matrix. Both
    forms are given at the nodes, to within ``rounding[0]`` and ``rounding[1]``.
    """
    top_size, bottom_size = np.abs(top).max() + TINY, np.abs(bottom).max() + TINY
    top, bottom, rounding = top / top_size, bottom / bottom_size, rounding / [top_size, bottom_size]
    program = Program(top, list(cones), bottom[None], np.ones(1), space.inverse.T)
    for point in sorted(interior_point(program), key=lambda point: -point.prices[0]):
        (ratio,), rest = point.prices, top - point.prices * bottom
        error = rounding[0] + abs(ratio) * rounding[1] + 4 * EPSILON * (1 + abs(ratio))
        for values, allowance in _sums_of_squares(cones[1:], point.grams[1:]):
            rest, error = rest - values[0], error + allowance[0]
        gram = point.grams[0]
        error += _allowance(cones[0], gram)[0]
        missed = space.ceiling(rest - cones[0].values(gram)[0], error)
        if _least_eigenvalue(gram)[0] > missed:
            return float(ratio * top_size / bottom_size)
    return -np.inf


def proved_lower_bound(relaxation: Relaxation, point: Iterate) -> float:
    """A number below the trimmed loss ``T`` of every allowed fit, or 0 if none can be proved.

    The rows' multipliers show that ``mu T >= F`` for two polynomials ``mu`` and ``F``. If
    ``F - t mu`` is positive on the allowed fits, so is ``mu (T - t)``. Then neither factor changes
    sign, and ``mu > 0`` at one fit gives ``T > t`` at all of them.
    """
    space, part = relaxation.forms, relaxation.program.rows
    assert part is not None
    mu = -point.prices[part.n_summed : part.n_equations]
    if not (mu[0] > 0 and np.isfinite(point.prices).all()):  # mu[0] is its value at l = 0.
        return 0.0
    mu_size = float(np.linalg.norm(mu))
    missed = part.priced(point.prices)
    error = (len(mu) + 8) * EPSILON * (mu_size * part.loss.max(axis=1) + np.abs(missed).max(axis=1))
    dropped = np.zeros_like(missed)
    squares = _sums_of_squares(part.cones, _rebalanced(space, part, missed, point.row_grams))
    for cone, (values, allowance) in zip(part.cones, squares, strict=True):
        missed += values if cone.on == "kept" else -values
        dropped += values * (cone.on == "dropped")
        error += allowance
    length, slip = np.linalg.norm(relaxation.rows, axis=1), relaxation.row_error
    fine = space.ceiling(missed[:, : part.n_summed], error)
    if relaxation.is_absolute:
        fine += relaxation.test_forms.ceiling(missed[:, part.n_summed :], error) * length
        fine += mu_size * slip
    else:
        fine += mu_size * slip * (2 * length + slip)

    level = relaxation.kept_share * point.prices[: part.n_summed]
    losses = dropped[:, : part.n_summed] + fine[:, None]
    mu_values = monomials(space.nodes, space.degree - 2) @ mu
    floor = level - part.share @ losses + mu_values * relaxation.fixed_loss(space.nodes)
    cones = relaxation.fit_cones(with_region=True)
    is_allowed = np.all([cone.multiplier > 0 for cone in cones], axis=0)
    if (floor[is_allowed] <= 0).any():  # F must be positive, and the last program is costly.
        return 0.0
    magnitude = (np.abs(level) + part.share @ np.abs(losses)).max()
    rounding = [part.share @ error + (len(fine) + 2) * EPSILON * magnitude]
    side = len(relaxation.fixed_form)
    rounding[0] += (len(mu) + side**2) * EPSILON * mu_size * np.linalg.norm(relaxation.fixed_form)
    rounding.append((len(mu) + 8) * EPSILON * mu_size)
    weight = space.nodes[:, 0] ** 2 * mu_values
    return max(_least_ratio(space, cones, floor, weight, np.array(rounding)), 0.0)


def _rebalanced(
    space: Forms, part: RowPart, priced: Floats, grams: Sequence[Floats]
) -> list[Floats]:
    """The rows' Gram matrices, changed so that their identities miss next to nothing.

    What a row misses goes into its kept moment cone. The negative part of the result is added to
    the dropped one as well, and only that part lowers the bound.
    """
    missed = priced + sum(
        cone.values(gram) * (1 if cone.on == "kept" else -1)
        for cone, gram in zip(part.cones, grams, strict=True)
    )
    kept, dropped = part.moment_cones
    # Bombieri's scaling makes these weights give the least Gram matrix with the missed values.
    weights = np.zeros_like(missed)
    weights[:, : part.n_summed] = missed[:, : part.n_summed] @ space.inverse.T @ space.inverse
    changed = list(grams)
    changed[kept], negative = split(grams[kept] - part.cones[kept].matrices(weights))
    changed[dropped] = grams[dropped] + negative
    return changed


def _sums_of_squares(
    cones: Sequence[Cone], grams: Sequence[Floats]
) -> Iterator[tuple[Floats, Floats]]:
    """For each cone, the values of true sums of squares near ``grams``, and their rounding."""
    for cone, gram in zip(cones, grams, strict=True):
        shift = np.maximum(-_least_eigenvalue(gram), 0)
        gram = gram + shift[:, None, None] * np.eye(cone.side)
        yield cone.values(gram), _allowance(cone, gram)


def _least_eigenvalue(grams: Floats) -> Floats:
    """A lower bound for each matrix, allowing for the eigenvalue routine's own error."""
    values = np.linalg.eigvalsh(grams)
    return values[:, 0] - 8 * grams.shape[-1] * EPSILON * np.abs(values).max(axis=1)


def _allowance(cone: Cone, grams: Floats) -> Floats:
    """The rounding error of `Cone.values`: a sum of side^2 terms, on a basis of length 1."""
    largest = np.abs(cone.multiplier).max(axis=-1)
    return (cone.side**2 + 20) * EPSILON * largest * np.linalg.norm(grams, axis=(1, 2))
