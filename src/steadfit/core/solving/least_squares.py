"""Least squares on row blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.solving.basis import Basis, Rows
from steadfit.core.solving.linear_algebra import block_triangle, cholesky_triangle, stacked_triangle
from steadfit.core.solving.quick_designs import LevelDesign, compact


def least_squares(
    source: RowBlocks, basis: Basis, keep: Callable[[Rows], Floats] | None = None
) -> Floats:
    """Coefficients on the standardised columns, with rows further weighted by ``keep``."""
    return solve(source.summarize("Least squares", *triangle_pass(basis, keep)), basis)[0]


def triangle_pass(
    basis: Basis, keep: Callable[[Rows], Floats] | None = None
) -> tuple[Callable[[Block], Floats], Callable[[Floats, Floats], Floats]]:
    """A summary and its merge, which give the triangle of the QR factorisation of ``[X, y]``."""
    return partial(_block_triangle, basis=basis, keep=keep), stacked_triangle


def solve(triangle: Floats, basis: Basis) -> tuple[Floats, float]:
    """The coefficients, and the length of the weighted residuals, both in standardised units."""
    norms = np.linalg.norm(triangle[:, :-1], axis=0) + TINY
    scaled, coef = triangle[:, :-1] / norms, np.zeros(len(basis.kept))
    solution = np.linalg.lstsq(scaled, triangle[:, -1], rcond=1e-14)[0]
    coef[basis.kept] = solution / norms
    return coef, float(np.linalg.norm(triangle[:, -1] - scaled @ solution))


def _block_triangle(block: Block, basis: Basis, keep: Callable[[Rows], Floats] | None) -> Floats:
    rows = basis.standardizer.rows(block)
    weight = block.weight if keep is None else block.weight * keep(rows)
    table = np.vstack([rows.columns if basis.kept.all() else rows.columns[basis.kept], rows.y])
    return weighted_triangle(table, weight)


def weighted_triangle(columns: Floats, weight: Floats) -> Floats:
    """The `block_triangle` of rows times the roots of their weights. It overwrites ``columns``."""
    if isinstance(levels := compact(columns), LevelDesign):
        triangle = cholesky_triangle(levels.gram(weight))
        if triangle is not None:
            return triangle
    columns *= np.sqrt(weight)
    return block_triangle(columns)
