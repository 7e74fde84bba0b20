"""Least squares on row blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.basis import Basis, Rows
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.linear_algebra import block_triangle, qr_triangle


def least_squares(
    source: RowBlocks, basis: Basis, keep: Callable[[Rows], Floats] | None = None
) -> Floats:
    """Coefficients on the standardised columns, with rows further weighted by ``keep``."""
    return solve(source.summarize("Least squares", *triangle_pass(basis, keep)), basis)[0]


def triangle_pass(
    basis: Basis, keep: Callable[[Rows], Floats] | None = None
) -> tuple[Callable[[Block], Floats], Callable[[Floats, Floats], Floats]]:
    """A summary and its merge, which give the triangle of the QR factorisation of ``[X, y]``."""
    return partial(_block_triangle, basis=basis, keep=keep), _stacked


def solve(triangle: Floats, basis: Basis) -> tuple[Floats, float]:
    """The coefficients, and the length of the weighted residuals, both in standardised units."""
    norms = np.linalg.norm(triangle[:, :-1], axis=0) + TINY
    scaled, coef = triangle[:, :-1] / norms, np.zeros(len(basis.kept))
    solution = np.linalg.lstsq(scaled, triangle[:, -1], rcond=1e-14)[0]
    coef[basis.kept] = solution / norms
    return coef, float(np.linalg.norm(triangle[:, -1] - scaled @ solution))


def _stacked(first: Floats, second: Floats) -> Floats:
    return qr_triangle(np.vstack([first, second]))


def _block_triangle(block: Block, basis: Basis, keep: Callable[[Rows], Floats] | None) -> Floats:
    rows = basis.standardizer.rows(block)
    weight = block.weight if keep is None else block.weight * keep(rows)
    table = np.vstack([rows.columns[basis.kept], rows.y])
    table *= np.sqrt(weight)
    return block_triangle(table)
