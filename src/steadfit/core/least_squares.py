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
    """Coefficients on the standardised columns, with rows further weighted by ``keep``.

    One pass: each block returns the triangle of its QR factorisation.
    """
    triangle = source.summarize(
        "Least squares",
        partial(_block_triangle, basis=basis, keep=keep),
        lambda first, second: qr_triangle(np.vstack([first, second])),
    )
    norms = np.linalg.norm(triangle[:, :-1], axis=0) + TINY
    coef = np.zeros(len(basis.kept))
    solution = np.linalg.lstsq(triangle[:, :-1] / norms, triangle[:, -1], rcond=1e-14)[0]
    coef[basis.kept] = solution / norms
    return coef


def _block_triangle(block: Block, basis: Basis, keep: Callable[[Rows], Floats] | None) -> Floats:
    rows = basis.standardizer.rows(block)
    weight = block.weight if keep is None else block.weight * keep(rows)
    table = np.vstack([rows.columns[basis.kept], rows.y])
    table *= np.sqrt(weight)
    return block_triangle(table)
