"""The passes over all rows that finish a fit found on the sample."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core import bisquare
from steadfit.core.arrays import TINY, Floats
from steadfit.core.basis import Rows
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.linear_algebra import inverse_root
from steadfit.robust.sample import Survey
from steadfit.robust.search.equations import Solution
from steadfit.robust.search.steps import Choice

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
class _Sums:
    """``gradient_by_scale`` is the gradient's slope in log s, which matters under skewed noise."""

    gram: Floats
    hessian: Floats
    gradient: Floats
    gradient_by_scale: Floats
    slope_ratio: Floats
    noise: Floats

    def plus(self, other: "_Sums") -> "_Sums":
        return _Sums(*map(np.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class _Newton:
    """Newton's method on one solution's equations. ``size`` is that of the last gradient."""

    solution: Solution
    df_share: float
    scale_range: tuple[float, float]
    least_slope: float = LEAST_SLOPE
    size: float = np.inf
    converged: bool = False

    def stepped(self, sums: _Sums, row_weight: float) -> "_Newton":
        """``row_weight`` is the mean weight of a row."""
        old, least_slope = self.solution, self.least_slope
        scale = bisquare.improved_noise_scale(old.scale, sums.noise)
        scale = float(np.clip(scale, *self.scale_range))
        root = inverse_root(sums.gram)
        gradient = root @ (sums.gradient + np.log(scale / old.scale) * sums.gradient_by_scale)
        if sums.hessian.size and gradient @ gradient > self.size:
            least_slope = min(2 * least_slope, SAFE_SLOPE)
        step = _newton_step(sums, root, gradient, least_slope)
        coef = old.coef + step @ root @ old.equations.basis.whitener
        return replace(
            self,
            solution=Solution(old.equations, coef, scale),
            least_slope=least_slope,
            size=gradient @ gradient,
            converged=np.square(step / old.scale).sum() / row_weight <= LAST_STEP**2 * len(root),
        )


def solve_on_all_rows(
    source: RowBlocks, survey: Survey, choice: Choice
) -> tuple[list[Solution], bool]:
    """Each of the sample's solutions, in the same passes; and whether the first converged."""
    drawn = survey.drawn
    # A pass cannot tell copies of a row from others, so with many the sample's scale stands.
    keeps_scale = drawn.is_complete or survey.sample.duplicate_share > 0.01
    states = [
        _Newton(
            one,
            one.equations.on_sample(survey, choice.floor).df_share,
            (one.scale, one.scale) if keeps_scale else (choice.floor, np.inf),
        )
        for one in choice.solutions
    ]
    for count in range(1, MAX_PASSES + 1):
        if not (moving := [place for place, one in enumerate(states) if not one.converged]):
            break
        summary = partial(_all_sums, [states[place] for place in moving], count >= FIRST_EXACT_PASS)
        sums = source.summarize(f"All rows, pass {count}", summary, _added)
        for place, own in zip(moving, sums, strict=True):
            states[place] = states[place].stepped(own, drawn.total_weight / drawn.n_rows)
    return [one.solution for one in states], states[0].converged


def _newton_step(sums: _Sums, root: Floats, gradient: Floats, least_slope: float) -> Floats:
    """In the coordinates of ``root``, in which the weighted Gram matrix is the identity."""
    if not sums.hessian.size:
        slope, level = sums.slope_ratio
        return gradient / max(slope / (level + TINY), SAFE_SLOPE)
    slopes, axes = np.linalg.eigh(root @ sums.hessian @ root.T)
    return axes @ (gradient @ axes / np.maximum(slopes, least_slope))


def _all_sums(states: list[_Newton], is_exact: bool, block: Block) -> list[_Sums]:
    rows = states[0].solution.equations.basis.standardizer.rows(block)
    return [_sums(rows, block.weight, state, is_exact) for state in states]


def _added(first: list[_Sums], second: list[_Sums]) -> list[_Sums]:
    return list(map(_Sums.plus, first, second))


def _sums(rows: Rows, weight: Floats, state: _Newton, is_exact: bool) -> _Sums:
    equations, scale = state.solution.equations, state.solution.scale
    stretch = equations.stretch(rows.columns)
    residuals = rows.residuals(state.solution.coef) / stretch
    weight = weight * equations.leverage_weight(rows.columns)
    root_weight, taper = np.sqrt(weight), bisquare.taper(residuals / (equations.cutoff * scale))
    design, hessian = equations.basis.whitener @ rows.columns, np.empty(0)
    if is_exact:
        hessian = (design * (weight * bisquare.slopes(taper) / stretch**2)) @ design.T
    design *= root_weight * taper / stretch
    weighted = root_weight * residuals
    return _Sums(
        design @ design.T,
        hessian,
        design @ (weighted * taper),
        design @ (weighted * (4 - 4 * taper)),
        bisquare.slope_ratio(taper, weight),
        bisquare.noise_sums(residuals, weight, scale, state.df_share),
    )
