"""Least squares as more of the flagged rows are set aside, from none to all of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.blocks import Block, less_offset
from steadfit.core.polynomial import Polynomial
from steadfit.core.progress import Progress
from steadfit.core.solving.basis import LARGEST
from steadfit.core.solving.linear_algebra import block_triangle, qr_triangle
from steadfit.design.batches import Batch
from steadfit.methods.fitted import Fit, Judge
from steadfit.model.terms import coefficient_names
from steadfit.robust.sample import SAMPLE_ROWS

# Shares of the flagged rows. The first few matter most.
STOPS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# With more terms than this, each stop takes a while.
MANY_TERMS, FEW_STOPS = 200, (0.1, 0.5)
# A column counts as dependent if this share of its length is all that the earlier ones leave.
DEPENDENT = 1e-11


@dataclass(frozen=True)
class _Layers:
    """Rows in layers by their misfit, with those that fit first. ``used`` are the columns of the
    ``usual`` fit that are not redundant, and then the response."""

    judge: Judge
    edges: Floats
    usual: Polynomial
    used: Mask

    def summary(self, batch: Block) -> tuple[list[Floats], Indices]:
        """Each layer's triangle, as in a QR factorisation, and its count of rows."""
        assert isinstance(batch, Batch)
        table, weight = np.ones((len(self.used), len(batch.y))), batch.weight
        with np.errstate(over="ignore", invalid="ignore"):
            self.usual.monomials.evaluate(batch.X, out=table[1:-1])
            table[-1] = less_offset(batch.block).y - self.usual.intercept
        table = table if self.used.all() else table[self.used]
        if not np.vdot(table, table) < LARGEST**2:
            table = np.nan_to_num(table).clip(-LARGEST, LARGEST)
        table *= np.sqrt(weight)
        misfit = self.judge.misfit(batch) * (weight > 0)
        flagged = np.flatnonzero(misfit)
        layers, far = self.edges.searchsorted(misfit[flagged]), table[:, flagged]
        table[:, flagged] = 0
        parts = [table, *(far[:, layers == layer] for layer in range(len(self.edges) + 1))]
        triangles = [block_triangle(part) if part.size else part.T for part in parts]
        return triangles, np.bincount(layers, minlength=len(self.edges) + 1)


def contamination_path(fit: Fit, rows: Batch, is_outlier: Mask) -> pd.DataFrame:
    """The slopes, with a row for each share of all rows that is set aside, worst first.

    One pass over all rows gives it, so it starts at the table's own least squares. A coefficient
    that the remaining rows do not determine is NaN. The ``rows`` in memory choose the shares.
    """
    design = fit.design
    assert fit.baseline is not None
    usual = fit.baseline.predictor.curve.polynomial
    path = {0.0: usual.in_raw_units()[1]}
    used = np.concatenate([[design.encoding.has_intercept], usual.coef != 0, [True]])
    if fit.flagged.count and used[:-1].any():
        layers = _Layers(fit.judge, _edges(fit.judge, rows, is_outlier, len(used)), usual, used)
        blocks = design.blocks(len(used), Progress(), with_cells=True)
        (triangle, *others), counts = blocks.summarize("Setting rows aside", layers.summary, _both)
        for other, n_aside in zip(others, counts[::-1].cumsum()[::-1], strict=True):
            if n_aside and len(other):
                coef = np.zeros(len(used) - 1)
                coef[used[:-1]] = _solved(triangle)
                slopes = replace(usual, coef=coef[1:]).in_raw_units()[1]
                path[n_aside / design.totals.n_weighted] = slopes
                triangle = qr_triangle(np.vstack([triangle, other]))
    names = coefficient_names(design.encoding, usual.monomials)
    return pd.DataFrame(list(path.values()), list(path), names).sort_index()


def _edges(judge: Judge, rows: Batch, is_outlier: Mask, n_terms: int) -> Floats:
    """Misfits that part the flagged rows, halfway between two so that rounding moves no row."""
    if not len(flagged := np.flatnonzero(is_outlier)):
        return np.empty(0)
    if len(flagged) > SAMPLE_ROWS:
        flagged = np.sort(np.random.default_rng(0).choice(flagged, SAMPLE_ROWS, replace=False))
    misfit = judge.misfit(rows.take(flagged))
    misfit = np.sort(misfit[misfit > 0].clip(max=LARGEST))[::-1]
    stops = np.array(STOPS if n_terms <= MANY_TERMS else FEW_STOPS)
    counts = np.unique(np.ceil(stops * len(misfit)).astype(np.intp))
    counts = counts[counts < len(misfit)]
    return np.unique((misfit[counts] + misfit[counts - 1]) / 2)


def _both(
    first: tuple[list[Floats], Indices], second: tuple[list[Floats], Indices]
) -> tuple[list[Floats], Indices]:
    stacks = (np.vstack(pair) for pair in zip(first[0], second[0], strict=True))
    # A short stack waits, since a factorisation costs more to start than to extend.
    triangles = [qr_triangle(one) if len(one) > 4 * one.shape[1] else one for one in stacks]
    return triangles, first[1] + second[1]


def _solved(triangle: Floats) -> Floats:
    """The coefficients of the last column on the others."""
    X, y = triangle[:, :-1], triangle[:, -1]
    lengths = np.linalg.norm(X, axis=0) + ~X.any(axis=0)
    left, sizes, right = np.linalg.svd(X / lengths, full_matrices=False)
    is_real = sizes > DEPENDENT
    coef = (y @ left[:, is_real] / sizes[is_real]) @ right[is_real] / lengths
    return np.where(np.square(right[is_real]).sum(axis=0) > 1 - 1e-9, coef, np.nan)
