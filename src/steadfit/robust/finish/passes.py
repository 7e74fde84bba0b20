"""The passes over all rows that finish a fit found on the sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.solving import bisquare
from steadfit.core.solving.basis import Basis, Rows, Standardizer
from steadfit.core.solving.linear_algebra import WIDE, inverse_cholesky, inverse_root
from steadfit.core.solving.quick_designs import compact, gram_of
from steadfit.robust.sample import Survey
from steadfit.robust.search.equations import Solution
from steadfit.robust.search.steps import Choice

MAX_PASSES = 25
# Passes stop after a step of less than this many standard errors for the typical coefficient.
# What such a step leaves is about a tenth of it.
LAST_STEP = 0.5
# They also stop if the last two steps shrank so fast that the next would be under this.
LAST_ERROR = 0.025
# Before this pass the Hessian is taken for a multiple of the Gram matrix, at half the cost. That
# holds unless the noise varies with the features, and then two passes are not enough. The weights
# hardly change in between, so the second pass keeps the first one's Gram matrix.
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
    """Newton's method on one solution's equations. ``size`` is that of the last gradient.

    ``root`` is an `inverse_root` of the last Gram matrix, and ``step`` the last step's length.
    """

    solution: Solution
    df_share: float
    scale_range: tuple[float, float]
    least_slope: float = LEAST_SLOPE
    size: float = np.inf
    root: Floats | None = None
    step: float = 0.0
    converged: bool = False

    def stepped(self, sums: _Sums, row_weight: float) -> "_Newton":
        """``row_weight`` is the mean weight of a row."""
        old, least_slope = self.solution, self.least_slope
        scale = bisquare.improved_noise_scale(old.scale, sums.noise)
        scale = min(max(scale, self.scale_range[0]), self.scale_range[1])
        basis, root = old.equations.basis, self.root
        if root is None or sums.gram.size:
            root = _whitened_root(basis, sums.gram)
        gradient = root @ (sums.gradient + np.log(scale / old.scale) * sums.gradient_by_scale)
        if sums.hessian.size and gradient @ gradient > self.size:
            least_slope = min(2 * least_slope, SAFE_SLOPE)
        step = _newton_step(sums, root, gradient, least_slope)
        change = step @ root if basis.is_well_conditioned else step @ root @ basis.whitener
        errors = np.sqrt(np.square(step / old.scale).sum() / (row_weight * max(len(root), 1)))
        return replace(
            self,
            solution=Solution(old.equations, old.coef + change, scale),
            least_slope=least_slope,
            size=gradient @ gradient,
            root=root,
            step=errors,
            converged=errors <= LAST_STEP or errors**2 <= LAST_ERROR * self.step,
        )


def _whitened_root(basis: Basis, gram: Floats) -> Floats:
    """An `inverse_root` on the columns that are kept, for sums in the coordinates of `_sums`."""
    if not basis.is_well_conditioned:
        return inverse_root(gram)
    if len(gram) > WIDE:  # Cholesky's factor, if it is found, needs no whitening.
        root = inverse_cholesky(gram * np.outer(basis.kept, basis.kept), 1e-13)
        if root is not None:
            return root
    return inverse_root(basis.whitener @ gram @ basis.whitener.T) @ basis.whitener


def solve_on_all_rows(
    source: RowBlocks, survey: Survey, choice: Choice
) -> tuple[list[Solution], bool]:
    """Each of the sample's solutions, in the same passes; and whether the first converged."""
    drawn, sample = survey.drawn, survey.sample
    # A pass cannot tell copies of a row from others, so with many the sample's scale stands.
    keeps_scale = drawn.is_complete or sample.duplicate_share > 0.01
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
        # The roots stay here: a pass is sent with each of its tasks.
        summary = partial(_all_sums, [replace(states[place], root=None) for place in moving], count)
        if drawn.is_complete:  # The sample is all of the rows, and is already standardised.
            sums = summary(survey.rows, sample.weight * (drawn.total_weight / sample.weight.sum()))
        else:
            on_block = partial(_on_block, survey.basis.standardizer, summary)
            sums = source.summarize(f"All rows, pass {count}", on_block, _added)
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


def _on_block(
    standardizer: Standardizer, summary: Callable[[Rows, Floats], list[_Sums]], block: Block
) -> list[_Sums]:
    return summary(standardizer.rows(block), block.weight)


def _all_sums(states: list[_Newton], count: int, rows: Rows, weight: Floats) -> list[_Sums]:
    return [_sums(rows, weight, state, count) for state in states]


def _added(first: list[_Sums], second: list[_Sums]) -> list[_Sums]:
    return list(map(_Sums.plus, first, second))


def _sums(rows: Rows, weight: Floats, state: _Newton, count: int) -> _Sums:
    """In pass ``count``. They are whitened later if they can be: once, and not for each row."""
    equations, scale = state.solution.equations, state.solution.scale
    basis, stretch = equations.basis, equations.stretch(rows.columns)
    design = compact(rows.columns) if basis.is_well_conditioned else basis.whitener @ rows.columns
    residuals = rows.residuals(state.solution.coef)
    if equations.screens is not None:
        weight = weight * equations.leverage_weight(rows.columns)
    taper = bisquare.taper(residuals / (equations.cutoff * scale * stretch))
    tapered, gram, hessian = weight * taper, np.empty(0), np.empty(0)
    if equations.stretch_power:
        tapered /= stretch**2
    if count == 1 or count >= FIRST_EXACT_PASS:
        gram = gram_of(design, tapered * taper)
    if count >= FIRST_EXACT_PASS:
        # This is psi', and a symmetric product is half the work of one with signs in it.
        hessian = 5 * gram - 4 * gram_of(design, tapered)
    tapered *= residuals
    gradient = design @ (tapered * taper)
    return _Sums(
        gram,
        hessian,
        gradient,
        4 * (design @ tapered - gradient),
        bisquare.slope_ratio(taper, weight),
        bisquare.noise_sums(residuals, weight, scale * stretch, state.df_share),
    )
