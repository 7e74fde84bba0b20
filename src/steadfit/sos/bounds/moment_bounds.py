"""Proved upper bounds on ``mean <x, v>^order`` over unit vectors ``v``, for whitened rows ``x``.

With ``m`` the scaled monomials of degree ``order / 2``, that mean is ``m(v)' M m(v)`` for the
flattened moment ``M = mean m(x) m(x)'``, and ``m(v)`` has length 1. Each bound is a sum-of-squares
proof, so each can stand for the constant in the regression's guarantee.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize_scalar

from steadfit.core.arrays import EPSILON, Floats
from steadfit.core.solving.linear_algebra import gram
from steadfit.sos.bounds.carried import flattened_moment
from steadfit.sos.relaxation.forms import form_count, monomials, symmetrizer
from steadfit.sos.solvers.stacks import split

MOST_PROGRAM_SIDE, MOST_SPECTRAL_SIDE = 330, 2_600
# A step costs the cube of the side. The program gets this much work, within these many steps.
PROGRAM_WORK, PROGRAM_STEPS = 2e9, (300, 2_000)
STIFFNESS, OVER_RELAXATION = 30.0, 1.6
MAX_SPECTRAL_ROUNDS = 12


def best_bound(rows: Floats, order: int, direction: Floats) -> tuple[float, str]:
    """The least bound that is affordable, and its method. ``direction`` nearly attains the mean."""
    n_rows, n_columns = rows.shape
    lengths = np.square(rows).sum(axis=1)
    # The rounding error of a moment matrix, or of its eigenvalue, is relative to its trace.
    side = form_count(n_columns, order // 2)
    rounding = (n_rows + 10 * min(side, MOST_SPECTRAL_SIDE) + 10 * n_columns) * EPSILON
    rounding *= float(np.mean(lengths ** (order // 2)))
    weighted = gram(rows.T, lengths ** (order // 2 - 1) / n_rows)
    bounds = {"leverage": float(np.linalg.eigvalsh(weighted)[-1])}
    if side <= MOST_SPECTRAL_SIDE:
        moment = flattened_moment(rows, order) / n_rows
        bounds["spectral"] = _spectral_bound(moment, direction, order, bounds["leverage"])
        if side <= MOST_PROGRAM_SIDE:
            bounds["program"] = _program_bound(moment, direction, order)
    method = min(bounds, key=bounds.__getitem__)
    return bounds[method] + rounding, method


def _program_bound(moment: Floats, direction: Floats, order: int) -> float:
    """The least ``K`` with ``K |v|^order - m(v)' M m(v)`` a sum of squares, by ADMM.

    Every iterate is a Gram matrix of that form for some ``K``, so ``K`` less its smallest
    eigenvalue is a bound whether or not the method has converged.
    """
    side, at = len(moment), monomials(direction[None], order // 2)[0]
    attained, symmetrized = at @ moment @ at, symmetrizer(len(direction), order)
    moment, sphere = moment / attained, symmetrized(np.eye(side))
    positive, push, best = np.zeros_like(moment), np.zeros_like(moment), np.inf
    for step in range(1, int(np.clip(PROGRAM_WORK / side**3, *PROGRAM_STEPS)) + 1):
        aim = positive + push
        part = symmetrized(aim) + moment
        level = (np.vdot(sphere, part) - side / STIFFNESS) / np.vdot(sphere, sphere)
        matrix = aim - part + level * sphere
        (positive,), (push,) = split(
            (positive - push + OVER_RELAXATION * (matrix - positive))[None]
        )
        if step % 10 == 0:
            rounding = 100 * side * EPSILON * (np.linalg.norm(aim) + np.linalg.norm(matrix))
            best = min(best, level - np.linalg.eigvalsh(matrix)[0] + rounding)
            if best < 1 + 1e-8:
                break
    return float(best * attained)


def _spectral_bound(moment: Floats, direction: Floats, order: int, most: float) -> float:
    """The least ``c + top eigenvalue of (M - c S)``, where ``m(v)' S m(v) = |v|^order``.

    That is convex in ``c``. Each round minimises it on the eigenvectors found so far.
    """
    side = len(moment)
    sphere = symmetrizer(len(direction), order)(np.eye(side))
    vectors, best = monomials(direction[None], order // 2).T, np.inf
    shift = float(vectors[:, 0] @ moment @ vectors[:, 0])
    for _ in range(MAX_SPECTRAL_ROUNDS):
        values, top = eigh(moment - shift * sphere, subset_by_index=[max(side - 8, 0), side - 1])
        best = min(best, shift + values[-1] + 10 * side * EPSILON * shift * len(direction))
        vectors = np.linalg.qr(np.hstack([vectors, top, sphere @ top[:, -1:]]))[0]
        least = minimize_scalar(
            lambda c, M, S: c + np.linalg.eigvalsh(M - c * S)[-1],
            args=(vectors.T @ moment @ vectors, vectors.T @ sphere @ vectors),
            bounds=(0, most),
            options={"xatol": 1e-9},
        )
        shift = least.x
        if least.fun > best * (1 - 1e-6):
            break
    return float(best)
