"""Iteratively reweighted least squares: one loop, with the weights and the linear step left open.

An M-estimate solves ``sum_i w(r_i / s) r_i z_i = 0``, which is weighted least squares if the
weights are held (Maronna, Martin, Yohai and Salibian-Barrera, *Robust Statistics*, chapter 4).
The loop never sees the design. So its step may be dense, be penalised, absorb fixed effects, or
regress a generalised linear model's working response, with the working weights among the weights.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.solving.linear_algebra import Design, regress


class Iterate(NamedTuple):
    """A fit on the way to a solution. `reweight` fills in the fields after ``scale``.

    ``weights`` are those of the step that led here. ``residuals`` are of whichever kind the weight
    function and the step agree on.
    """

    coef: Floats
    residuals: Floats
    scale: float = 1.0
    weights: Floats = np.empty(0)
    n_steps: int = 0
    converged: bool = False


Step = Callable[[Iterate, Floats], Iterate]
"""From a fit and each row's weight, the next fit: its coefficients, residuals and scale."""


def reweight(
    start: Iterate,
    weigh: Callable[[Iterate], Floats],
    step: Step,
    *,
    max_steps: int,
    rescale: Callable[[Floats, float], float] | None = None,
    is_settled: Callable[[Iterate, Iterate], bool] | None = None,
) -> Iterate:
    """Weigh the rows and take a step, until ``is_settled(before, after)`` or for ``max_steps``.

    ``rescale(residuals, scale)`` improves the scale before each weighing.
    """
    fit = Iterate(*start[:4])
    for count in range(1, max_steps + 1):
        before = fit
        if rescale is not None:
            fit = Iterate(fit.coef, fit.residuals, rescale(fit.residuals, fit.scale), *fit[3:])
        weights = weigh(fit)
        moved = step(fit, weights)
        fit = Iterate(moved.coef, moved.residuals, moved.scale, weights, count)
        if is_settled is not None and is_settled(before, fit):
            return Iterate(*fit[:5], converged=True)
    return fit


def dense_step(design: Design, y: Floats) -> Step:
    """Weighted least squares of ``y`` on a ``design`` of shape (n_columns, n_rows).

    It regresses the residuals, so what the weighted rows do not identify stays as it was, and a
    step that is only approximate is mended by the next.
    """

    def step(fit: Iterate, weights: Floats) -> Iterate:
        coef = fit.coef + regress(design, fit.residuals, weights)
        return Iterate(coef, y - coef @ design, fit.scale)

    return step


def from_zero(
    design: Design, y: Floats, weigh: Callable[[Iterate], Floats], n_steps: int
) -> Iterate:
    """A fixed number of dense steps from coefficients of 0, as suits a ``y`` of residuals."""
    start = Iterate(np.zeros(len(design)), y)
    return reweight(start, weigh, dense_step(design, y), max_steps=n_steps)


def moved_less_than(tolerance: float) -> Callable[[Iterate, Iterate], bool]:
    """A stop test for a whitened design: ``|change of coef| + |change of s| < tolerance * s``."""

    def is_settled(before: Iterate, after: Iterate) -> bool:
        change = after.coef - before.coef
        distance = math.sqrt(change.dot(change)) + abs(after.scale - before.scale)
        return bool(distance < tolerance * after.scale)

    return is_settled


def absolute_weights(residuals: Floats, smoothing: float) -> Floats:
    """Huber's ``min(1, smoothing / |r|)``. A small ``smoothing`` gives least absolute values."""
    return smoothing / np.maximum(np.abs(residuals), smoothing)


def scheduled(
    design: Design, y: Floats, weight: Floats, schedule: Sequence[tuple[float, float]]
) -> Iterate:
    """`from_zero`, with ``absolute_weights ** power`` for each ``(power, smoothing)`` in turn."""

    def weigh(fit: Iterate) -> Floats:
        power, smoothing = schedule[fit.n_steps]
        return weight * absolute_weights(fit.residuals, smoothing) ** power

    return from_zero(design, y, weigh, len(schedule))
