"""The default estimator as a function of row blocks. docs/algorithm.md explains each step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.least_squares import least_squares
from steadfit.core.order_statistics import quantile
from steadfit.core.polynomial import Polynomial
from steadfit.core.progress import Progress
from steadfit.robust import bisquare, ties
from steadfit.robust.bisquare import Fit, Regression
from steadfit.robust.budget import OUTLIER_CUTOFF, removable_weight, trim_to_budget
from steadfit.robust.cautious import Screen, cautious_fit
from steadfit.robust.choice import is_pulled
from steadfit.robust.passes import Solution, solve_on_all_rows
from steadfit.robust.sample import Survey, survey
from steadfit.robust.start import robust_start


@dataclass(frozen=True)
class RobustFit:
    """A finished fit in standardised units, and how it came about.

    ``kind`` is "efficient", "cautious", "trimmed" or "least squares". ``weigh`` gives the weight
    that a block's rows had in it. ``overrun`` is how many scales a stated contamination held the
    fit away from the one that assumes no budget.
    """

    found: Survey
    coef: Floats
    scale: float
    kind: str
    weigh: Callable[[Block], Floats] = field(repr=False)
    converged: bool = True
    overrun: float = 0.0

    @property
    def polynomial(self) -> Polynomial:
        return self.found.basis.standardizer.polynomial(self.coef)

    def is_outlier(self, columns: Floats, y: Floats) -> Floats:
        """Whether standardised rows lie beyond the cutoff, and beyond what rounding explains."""
        rounding = ties.rounding_noise(self.found, self.coef) * (1 + np.abs(y))
        return np.abs(y - self.coef @ columns) > np.maximum(OUTLIER_CUTOFF * self.scale, rounding)

    def judge(self, block: Block) -> Floats:
        """Shape (2, n_rows): each row's weight, and 1 if it is an outlier."""
        standardizer = self.found.basis.standardizer
        outlier = self.is_outlier(standardizer.columns(block.X), standardizer.response(block.y))
        return np.array([self.weigh(block), outlier])


def fit_robust(
    source: RowBlocks,
    powers: Indices,
    *,
    contamination: float | None,
    fit_intercept: bool,
    precision: float,
    seed: int,
    progress: Progress,
) -> RobustFit:
    """Fit the monomials ``powers``. ``precision`` is the relative rounding error of the input."""
    found = survey(source, powers, fit_intercept=fit_intercept, precision=precision, seed=seed)
    removable = np.inf if contamination is None else removable_weight(contamination, found)
    if removable == 0 or not 0 < found.sample.rank < len(found.sample.y):
        coef = least_squares(source, found.basis)
        return RobustFit(found, coef, _scale_at(found, coef), "least squares", _all_ones)

    regression, fit, screens = _search(found, seed, progress)
    solution, converged = solve_on_all_rows(
        source,
        Solution(found.basis, fit.coef @ found.basis.whitener, fit.scale, regression.cutoff, screens),
        floor=regression.floor,
        free_share=regression.free_share,
        row_weight=found.total_weight / found.n_rows,
    )
    if contamination is not None and (held := trim_to_budget(source, found, solution, removable)):
        coef, trimming = held
        moved = quantile(np.abs((coef - solution.coef) @ found.columns), found.sample.weight)
        scale, overrun = _scale_at(found, coef), moved / solution.scale
        return RobustFit(found, coef, scale, "trimmed", trimming.keeps, converged, overrun)
    scale = 0.0 if ties.leaves_no_noise(found, solution.coef, solution.scale) else solution.scale
    kind = "efficient" if screens is None else "cautious"
    return RobustFit(found, solution.coef, scale, kind, partial(_weigh, solution), converged)


def _search(
    found: Survey, seed: int, progress: Progress
) -> tuple[Regression, Fit, tuple[Screen, ...] | None]:
    """Choose the equations on the sample, and solve them there."""
    sample = found.sample
    with progress.stage(f"Finding a start on {len(sample.y):,} rows"):
        floor = max(ties.rounding_noise(found), ties.grid_floor(found))
        start = robust_start(found, floor, seed)
    coef = start.coef @ found.basis.whitener
    floor = max(floor, noise := ties.rounding_noise(found, coef))
    if (exact := ties.exact_rows(found, coef)) is not None:
        floor = max(floor, ties.tie_floor(found, coef, exact))
        if floor == noise:
            return Regression(sample, floor), Fit(start.coef, floor), None

    with progress.stage("Looking for rows that pull the fit"):
        # With nearly half of the rows far out, the start's scale is up to 6 times too large.
        regression, fit, screens = _refine(found, start, max(floor, start.scale / 6))
        if quantile(np.abs(sample.residuals(fit.coef)), sample.weight) > 3 * fit.scale:
            # The scale shrank onto a tight minority. The start's own scale reaches a majority.
            return _refine(found, start, max(floor, start.scale))
        return regression, fit, screens


def _refine(
    found: Survey, start: Fit, floor: float
) -> tuple[Regression, Fit, tuple[Screen, ...] | None]:
    """The efficient fit, or the cautious one if bad rows have pulled it."""
    regression = Regression(found.sample, floor)
    cautious = cautious_fit(found.sample, regression.rescaled(start), floor)
    efficient = regression.solve(cautious.fit, tolerance=1e-4, max_steps=100)
    fit_intercept = found.basis.standardizer.fit_intercept
    if not is_pulled(regression, efficient, cautious, fit_intercept=fit_intercept):
        return regression, efficient, None
    fit = cautious.regression.solve(cautious.fit, tolerance=1e-4, max_steps=100)
    return cautious.regression, fit, cautious.screens


def _scale_at(found: Survey, coef: Floats) -> float:
    """The robust scale of the sample's residuals from a least-squares fit."""
    sample = found.sample
    residuals = sample.y - coef @ found.columns
    scale = bisquare.median_scale(residuals, sample.weight, sample.free_share)
    return scale if scale > ties.rounding_noise(found, coef) else 0.0


def _weigh(solution: Solution, block: Block) -> Floats:
    residuals, trust = solution.residuals_and_trust(block)
    return trust * bisquare.weights(residuals / (solution.cutoff * solution.scale))


def _all_ones(block: Block) -> Floats:
    return np.ones(len(block.y))
