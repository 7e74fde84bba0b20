"""Codes for missing values that have flattened a slope of a finished fit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.order_statistics import ascending, is_two_valued, lower_quantiles, value_weights
from steadfit.core.solving import bisquare
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.diagnostics.cells.spikes import distinct_rows, is_remote, near_values, stands_apart

# A code has this share of its column's far rows. A block in other units has many values.
LEAST_OF_FAR = 0.2
# The slope must lose this share of itself, and so many standard errors.
LEAST_LOSS, LEAST_ERRORS = 0.3, 1.0
# A slope within this many standard errors of 0 may have had nothing to lose.
REAL = 2.5


@dataclass(frozen=True)
class Code:
    """A ``value`` in a ``column`` of X, and the ``share`` of the weight that has it."""

    column: int
    value: float
    share: float


def missing_codes(sample: Block, residuals: Floats, scale: float) -> list[Code]:
    """Repeated values that stand apart from their columns and have flattened those slopes.

    With the fit's bisquare weights held fixed, each slope is compared with the slope after the
    suspects are given indicator columns of their own. The thresholds are our own.
    """
    if not scale > 0:
        return []
    if not (counted := sample.weight > 0).all():
        sample, residuals = sample.take(counted), residuals[counted]
    if not (far_cells := list(_far_cells(sample))):
        return []
    size = np.minimum(np.abs(residuals) / bisquare.EFFICIENT_CUTOFF, scale) / scale
    weight = sample.weight * bisquare.weights(size)
    codes, indicators, filled, stray = [], [], sample.X.copy(), np.zeros(len(weight), dtype=bool)
    for column, median, far in far_cells:
        values, mass = value_weights(sample.X[far, column], sample.weight[far])
        for value in values[mass > LEAST_OF_FAR * mass.sum()]:
            rows = sample.X[:, column] == value
            if weight @ rows > 0 and len(distinct_rows(sample.take(rows)).y) > 1:
                share = float(sample.weight @ rows / sample.weight.sum())
                codes.append(Code(column, float(value), share))
                indicators.append(rows)
                filled[rows, column], far[rows] = median, False
        stray |= far
    # Other far cells would flatten both slopes alike, and hide the code.
    weighed = (weight > 0) & ~stray
    if not codes or not weighed.any():
        return []
    y, weight = sample.y[weighed], weight[weighed]
    with np.errstate(over="ignore", invalid="ignore"):  # A slope that overflows names no code.
        before, _ = _slopes(sample.X[weighed], y, weight)
        after, errors = _slopes(np.column_stack([filled, *indicators])[weighed], y, weight)
        loss = (after[: len(before)] - before) * np.sign(after[: len(before)])
        least = np.maximum(LEAST_LOSS * np.abs(after), LEAST_ERRORS * scale * errors)
        is_real = np.abs(after) > REAL * scale * errors
    # A column's square shares its code, and may have no slope of its own.
    real = [rows for code, rows in zip(codes, indicators, strict=True) if is_real[code.column]]
    return [
        code
        for code, rows in zip(codes, indicators, strict=True)
        if loss[code.column] > least[code.column] and any((rows == one).all() for one in real)
    ]


def is_code_like(value: float, column: Floats, weight: Floats) -> bool:
    """Whether it stands apart, and is remote or is written as codes are: 0, -1, 99 or 9998."""
    if column.min() == 0 and column.max() == 1:  # A share, or a dummy with some cells imputed.
        return False
    is_usual_code = re.fullmatch(r"-?(9[9.]*[789]?|77+|88+)", f"{value:.12g}")
    near = near_values(column, weight)
    return value not in near and bool(
        is_usual_code or value <= 0 < near[0] or is_remote(value, column, weight)
    )


def _far_cells(sample: Block) -> Iterator[tuple[int, float, Mask]]:
    """Each column in which a value stands apart: its number, its median and those rows."""
    for number in np.flatnonzero(~is_two_valued(sample.X.T)).tolist():
        column = sample.X[:, number]
        ordered, weight = ascending(column, sample.weight)
        median = float(lower_quantiles(ordered, weight.cumsum(), 0.5))
        values = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
        if (apart := stands_apart(values, median)).any():
            near = values[~apart]
            yield number, median, (column < near[0]) | (column > near[-1])


def _slopes(X: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Weighted least squares with an intercept: slopes, and their errors if the noise is 1."""
    share = weight / weight.sum()
    unit = np.abs(X).max(axis=0) + TINY  # Squares of a code such as 1e300 would overflow.
    design = (X / unit - share @ (X / unit)).T
    length = np.sqrt(np.square(design) @ share) + 1e-12
    design /= length[:, None]
    root = inverse_root(gram(design, weight))
    slopes = root.T @ (root @ (design @ (weight * (y - share @ y))))
    return slopes / length / unit, np.linalg.norm(root, axis=0) / length / unit
