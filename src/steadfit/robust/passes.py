"""The passes over all rows that finish a fit found on the sample."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.basis import Basis, Rows
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.linear_algebra import inverse_root
from steadfit.robust import bisquare
from steadfit.robust.cautious import Screen, trust

MAX_PASSES = 25
# Passes stop after a step of less than this many standard errors for the typical coefficient.
# What such a step leaves is about a tenth of it.
LAST_STEP = 0.5
# Before this pass the Hessian is taken for a multiple of the Gram matrix, at half the cost. That
# holds unless the noise varies with the features, and then two passes are not enough.
FIRST_EXACT_PASS = 3
# A slope is the Hessian over the Gram matrix, in some direction. A step that assumes over 1/2
# converges even where a few rows decide a coefficient. Exact steps assume less, unless they
# overshoot.
SAFE_SLOPE = 0.6
LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Solution:
    """A fit, with all that is needed to weigh any row under it.

    ``coef`` applies to the standardised columns. ``screens`` is None for the efficient fit, which
    trusts all features alike.
    """

    basis: Basis
    coef: Floats
    scale: float
    cutoff: float
    screens: tuple[Screen, ...] | None

    def trust(self, rows: Rows) -> Floats:
        if self.screens is None:
            return np.ones(len(rows.y))
        return trust(self.basis.whitener @ rows.columns, self.screens)

    def weigh(self, rows: Rows) -> Floats:
        t = rows.residuals(self.coef) / (self.cutoff * self.scale)
        return self.trust(rows) * bisquare.weights(t)


@dataclass(frozen=True)
class _Sums:
    """``gradient_by_scale`` is the gradient's slope in log s, which matters under skewed noise."""

    gram: Floats
    hessian: Floats
    gradient: Floats
    gradient_by_scale: Floats
    slope_ratio: Floats
    scale_equation: Floats

    def plus(self, other: "_Sums") -> "_Sums":
        return _Sums(*map(np.add, vars(self).values(), vars(other).values()))


def solve_on_all_rows(
    source: RowBlocks,
    solution: Solution,
    *,
    scale_range: tuple[float, float],
    df_share: float,
    row_weight: float,
) -> tuple[Solution, bool]:
    """Newton's method on the equations of `bisquare.Regression`; and whether it converged.

    ``row_weight`` is the mean weight of a row.
    """
    least_slope, last_size = LEAST_SLOPE, np.inf
    for count in range(1, MAX_PASSES + 1):
        is_exact = count >= FIRST_EXACT_PASS
        sums = source.summarize(
            f"All rows, pass {count}",
            partial(_block_sums, solution=solution, df_share=df_share, is_exact=is_exact),
            _Sums.plus,
        )
        scale = bisquare.improved_scale(solution.scale, sums.scale_equation)
        scale = float(np.clip(scale, *scale_range))
        root = inverse_root(sums.gram)
        gradient = root @ (sums.gradient + np.log(scale / solution.scale) * sums.gradient_by_scale)
        if is_exact and gradient @ gradient > last_size:
            least_slope = min(2 * least_slope, SAFE_SLOPE)
        step = _newton_step(sums, root, gradient, least_slope)
        last_size = gradient @ gradient
        size = np.square(step / solution.scale).sum() / row_weight
        coef = solution.coef + step @ root @ solution.basis.whitener
        solution = replace(solution, coef=coef, scale=scale)
        if size <= LAST_STEP**2 * len(root):
            return solution, True
    return solution, False


def _newton_step(sums: _Sums, root: Floats, gradient: Floats, least_slope: float) -> Floats:
    """In the coordinates of ``root``, in which the weighted Gram matrix is the identity."""
    if not sums.hessian.size:
        slope, level = sums.slope_ratio
        return gradient / max(slope / (level + TINY), SAFE_SLOPE)
    slopes, axes = np.linalg.eigh(root @ sums.hessian @ root.T)
    return axes @ (gradient @ axes / np.maximum(slopes, least_slope))


def _block_sums(block: Block, solution: Solution, df_share: float, is_exact: bool) -> _Sums:
    rows, scale = solution.basis.standardizer.rows(block), solution.scale
    residuals = rows.residuals(solution.coef)
    design = solution.basis.whitener @ rows.columns
    weight = block.weight
    if solution.screens is not None:
        weight = weight * trust(design, solution.screens)
    root_weight, taper = np.sqrt(weight), bisquare.taper(residuals / (solution.cutoff * scale))
    hessian = (design * (weight * bisquare.slopes(taper))) @ design.T if is_exact else np.empty(0)
    design *= root_weight * taper
    pull = root_weight * residuals
    counted = weight * bisquare.within_reach(residuals, scale)
    return _Sums(
        design @ design.T,
        hessian,
        design @ (pull * taper),
        design @ (pull * (4 - 4 * taper)),
        bisquare.slope_ratio(taper, weight),
        bisquare.scale_equation(residuals, counted, scale, df_share * weight.sum()),
    )
