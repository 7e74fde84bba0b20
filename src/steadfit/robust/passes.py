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
    gram: Floats
    gradient: Floats
    slope_ratio: Floats
    scale_equation: Floats

    def plus(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.gram + other.gram,
            self.gradient + other.gradient,
            self.slope_ratio + other.slope_ratio,
            self.scale_equation + other.scale_equation,
        )


def solve_on_all_rows(
    source: RowBlocks,
    solution: Solution,
    *,
    scale_range: tuple[float, float],
    free_share: float,
    row_weight: float,
) -> tuple[Solution, bool]:
    """Newton's method on the equations of `bisquare.Regression`; and whether it converged.

    Each pass returns a p x p matrix and a few vectors. ``row_weight`` is the mean weight of a row.
    """
    for count in range(1, MAX_PASSES + 1):
        sums = source.summarize(
            f"All rows, pass {count}",
            partial(_block_sums, solution=solution, free_share=free_share),
            _Sums.plus,
        )
        root = inverse_root(sums.gram)
        slope, level = sums.slope_ratio
        # Above 1/2, the scaled step converges even where a few rows decide a coefficient.
        standardized_step = root @ sums.gradient / max(slope / (level + TINY), 0.6)
        size = np.square(standardized_step / solution.scale).sum() / row_weight
        scale = bisquare.improved_scale(solution.scale, sums.scale_equation)
        solution = replace(
            solution,
            coef=solution.coef + standardized_step @ root @ solution.basis.whitener,
            scale=float(np.clip(scale, *scale_range)),
        )
        if size <= LAST_STEP**2 * len(root):
            return solution, True
    return solution, False


def _block_sums(block: Block, solution: Solution, free_share: float) -> _Sums:
    rows, scale = solution.basis.standardizer.rows(block), solution.scale
    residuals = rows.residuals(solution.coef)
    design = solution.basis.whitener @ rows.columns
    weight = block.weight
    if solution.screens is not None:
        weight = weight * trust(design, solution.screens)
    t = residuals / (solution.cutoff * scale)
    root = np.sqrt(weight) * bisquare.taper(t)
    design *= root
    counted = weight * bisquare.within_reach(residuals, scale)
    return _Sums(
        design @ design.T,
        design @ (root * residuals),
        bisquare.slope_ratio(t, weight),
        bisquare.scale_equation(residuals, counted, scale, free_share * weight.sum()),
    )
