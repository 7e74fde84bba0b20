"""The loops that BLAS cannot do. Importing this module loads Numba, so it is done on first use.

A matrix arrives as ``(values, rows, starts)``, the arrays of the compressed sparse column format,
with ``rows`` None if it is dense. Numba compiles a separate version for that case.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from steadfit.core.arrays import Floats, Indices

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function) -> Function:
    # Sums may be reordered, so that they vectorise. Infinities keep their meaning.
    options: dict[str, Any] = {
        "nogil": True,
        "fastmath": {"reassoc", "contract", "nsz"},
        "error_model": "numpy",
    }
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # There is no folder to write the cache to.
        return cast(Function, numba.njit(**options)(function))


@_compiled
def _dot(values: Floats, rows: Any, starts: Indices, column: int, vector: Floats) -> float:
    entries = values[starts[column] : starts[column + 1]]
    total = 0.0
    if rows is None:
        for i in range(len(entries)):
            total += entries[i] * vector[i]
    else:
        places = rows[starts[column] : starts[column + 1]]
        for i in range(len(entries)):
            total += entries[i] * vector[places[i]]
    return total


@_compiled
def _add(
    values: Floats, rows: Any, starts: Indices, column: int, factor: float, weight: Any, to: Floats
) -> None:
    """Add ``factor`` times a column, with its rows weighted unless ``weight`` is None."""
    entries = values[starts[column] : starts[column + 1]]
    if rows is None:
        for i in range(len(entries)):
            to[i] += factor * entries[i] * (1.0 if weight is None else weight[i])
    else:
        places = rows[starts[column] : starts[column + 1]]
        for i in range(len(entries)):
            to[places[i]] += factor * entries[i] * (1.0 if weight is None else weight[places[i]])


@_compiled
def _four_columns(
    values: Floats, starts: Indices, columns: Indices
) -> tuple[Floats, Floats, Floats, Floats]:
    """The first four of the dense ``columns``, each followed by the rest of the matrix."""
    a, b, c, d = starts[columns[0]], starts[columns[1]], starts[columns[2]], starts[columns[3]]
    return values[a:], values[b:], values[c:], values[d:]


@_compiled
def correlate(
    values: Floats, rows: Any, starts: Indices, columns: Indices, vector: Floats
) -> Floats:
    """``Z[:, columns].T @ vector``.

    Dense columns go four at a time, to read ``vector`` less often and keep more loads in flight.
    """
    products, done = np.empty(len(columns)), 0
    while rows is None and done + 4 <= len(columns):
        a, b, c, d = _four_columns(values, starts, columns[done:])
        first = second = third = fourth = 0.0
        for i in range(len(vector)):
            first += a[i] * vector[i]
            second += b[i] * vector[i]
            third += c[i] * vector[i]
            fourth += d[i] * vector[i]
        products[done], products[done + 1] = first, second
        products[done + 2], products[done + 3] = third, fourth
        done += 4
    for k in range(done, len(columns)):
        products[k] = _dot(values, rows, starts, columns[k], vector)
    return products


@_compiled
def combine(
    values: Floats, rows: Any, starts: Indices, columns: Indices, coef: Floats, n_rows: int
) -> Floats:
    """``Z[:, columns] @ coef``, which reads no column whose coefficient is zero."""
    total, used = np.zeros(n_rows), np.flatnonzero(coef)
    columns, coef, done = columns[used], coef[used], 0
    while rows is None and done + 4 <= len(columns):
        a, b, c, d = _four_columns(values, starts, columns[done:])
        first, second, third, fourth = coef[done], coef[done + 1], coef[done + 2], coef[done + 3]
        for i in range(n_rows):
            total[i] += first * a[i] + second * b[i] + third * c[i] + fourth * d[i]
        done += 4
    for k in range(done, len(columns)):
        _add(values, rows, starts, columns[k], coef[k], None, total)
    return total


@_compiled
def moments(
    values: Floats, rows: Any, starts: Indices, columns: Indices, weight: Floats
) -> tuple[Floats, Floats]:
    """The weighted sum, and the weighted sum of squares, of each of the ``columns``."""
    sums, squares = np.empty(len(columns)), np.empty(len(columns))
    for k in range(len(columns)):
        start = starts[columns[k]]
        entries = values[start : starts[columns[k] + 1]]
        first = second = 0.0
        for i in range(len(entries)):
            weighted = entries[i] * (weight[i] if rows is None else weight[rows[start + i]])
            first += weighted
            second += weighted * entries[i]
        sums[k], squares[k] = first, second
    return sums, squares


@_compiled
def _coordinate_minimum(coef: float, slope: float, curvature: float, l1: float, l2: float) -> float:
    """Where ``slope (b - coef) + curvature (b - coef)^2 / 2 + l1 |b| + l2 b^2 / 2`` is least."""
    pull = curvature * coef - slope
    return 0.0 if abs(pull) <= l1 else (pull - np.copysign(l1, pull)) / (curvature + l2)


@_compiled
def _is_done(change: float, previous: float, tolerance: float, is_patient: bool) -> bool:
    """Sweeps end when they converge, or when they slow down and a linear solve would do better."""
    return change <= tolerance or (change > 0.6 * previous and not is_patient)


@_compiled
def sweep_gram(
    hessian: Floats,
    coef: Floats,
    gradient: Floats,
    l1: Floats,
    l2: Floats,
    tolerance: float,
    patience: int,
) -> None:
    """Coordinate descent with a stored Hessian. It updates ``coef`` and ``gradient``."""
    previous = np.inf
    for sweep in range(patience + 100):
        change = 0.0
        for k in range(len(coef)):
            line = hessian[k]
            best = _coordinate_minimum(coef[k], gradient[k], line[k], l1[k], l2[k])
            step, coef[k] = best - coef[k], best
            if step != 0:
                change = max(change, abs(step) * line[k])
                for other in range(len(coef)):
                    gradient[other] += step * line[other]
        if _is_done(change, previous, tolerance, sweep < patience):
            return
        previous = change


@_compiled
def sweep_columns(
    values: Floats,
    rows: Any,
    starts: Indices,
    columns: Indices,
    weight: Floats,
    shift: Floats,
    diagonal: Floats,
    coef: Floats,
    gradient: Floats,
    l1: Floats,
    l2: Floats,
    tolerance: float,
    patience: int,
) -> None:
    """The same for the Hessian ``Z' diag(weight) Z - shift shift'``, which is never formed."""
    moved, shifted, previous = np.zeros(len(weight)), 0.0, np.inf
    in_play = np.flatnonzero((coef != 0) | (np.abs(gradient) > l1))
    for sweep in range(patience + 100):
        change = 0.0
        for k in in_play:
            slope = gradient[k] + _dot(values, rows, starts, columns[k], moved) - shift[k] * shifted
            best = _coordinate_minimum(coef[k], slope, diagonal[k], l1[k], l2[k])
            step, coef[k] = best - coef[k], best
            if step != 0:
                change = max(change, abs(step) * diagonal[k])
                _add(values, rows, starts, columns[k], step, weight, moved)
                shifted += step * shift[k]
        if _is_done(change, previous, tolerance, sweep < patience):
            break
        previous = change
    for j in range(len(columns)):
        gradient[j] += _dot(values, rows, starts, columns[j], moved) - shift[j] * shifted


@_compiled
def penalty_change(coef: Floats, step: Floats, l1: Floats, l2: Floats) -> float:
    """How much the elastic net grows when ``step`` is added to ``coef``."""
    total = 0.0
    for k in range(len(coef)):
        moved = coef[k] + step[k]
        growth = np.sign(moved) * step[k] if moved * coef[k] > 0 else abs(moved) - abs(coef[k])
        total += l1[k] * growth + l2[k] * step[k] * (coef[k] + moved) / 2
    return total


@_compiled
def violations(coef: Floats, gradient: Floats, l1: Floats, l2: Floats) -> Floats:
    """For each coordinate, the distance from zero to the subdifferential of the objective."""
    distances = np.empty(len(coef))
    for k in range(len(coef)):
        if coef[k] == 0:
            distances[k] = max(abs(gradient[k]) - l1[k], 0.0)
        else:
            distances[k] = abs(gradient[k] + l2[k] * coef[k] + np.copysign(l1[k], coef[k]))
    return distances
