"""The default estimator as a function of row blocks. docs/algorithm.md explains each step."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.basis import Rows
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.least_squares import least_squares
from steadfit.core.order_statistics import quantile
from steadfit.core.polynomial import Polynomial
from steadfit.core.progress import Progress
from steadfit.core.sampling import Draw
from steadfit.robust import bisquare, ties
from steadfit.robust.budget import OUTLIER_CUTOFF, removable_weight, trim_to_budget
from steadfit.robust.coarse import exact_within_budget
from steadfit.robust.long_tails import search_in_both_units
from steadfit.robust.passes import Solution, solve_on_all_rows
from steadfit.robust.sample import Model, Survey, take_survey

# Rows are sampled by their cells only in a table this many times as long as the sample. In a
# shorter one, a second search would double the cost, and exact invariance to units matters more.
LONG_TABLE = 20


def _all_ones(rows: Rows) -> Floats:
    return np.ones(len(rows.y))


@dataclass(frozen=True)
class RobustFit:
    """A finished fit in standardised units, and how it came about.

    ``kind`` is "efficient", "cautious", "trimmed" or "least squares". ``weigh`` gives the weight
    that a block's rows had in it. ``overrun`` is how many scales a stated contamination held the
    fit away from the one that assumes no budget.
    """

    survey: Survey
    coef: Floats
    scale: float
    kind: str
    weigh: Callable[[Rows], Floats] = field(default=_all_ones, repr=False)
    converged: bool = True
    overrun: float = 0.0

    @property
    def polynomial(self) -> Polynomial:
        return self.survey.basis.standardizer.polynomial(self.coef)

    @property
    def without_rows(self) -> "RobustFit":
        return replace(self, survey=self.survey.without_rows)

    def is_outlier(self, rows: Rows) -> Mask:
        """Whether the rows lie beyond the cutoff, and beyond what rounding explains."""
        is_far = np.abs(rows.residuals(self.coef)) > OUTLIER_CUTOFF * self.scale
        return is_far & ~ties.is_exact(self.survey, self.coef, rows)

    def judge(self, block: Block) -> Floats:
        """Shape (2, n_rows): each row's weight, and 1 if it is an outlier."""
        rows = self.survey.basis.standardizer.rows(block)
        return np.array([self.weigh(rows), self.is_outlier(rows)])


def fit_robust(
    source: RowBlocks,
    model: Model,
    *,
    contamination: float | None,
    seed: int,
    progress: Progress,
    drawn: Draw | None = None,
) -> RobustFit:
    """Survey the rows, search the sample, finish on all rows, and hold the fit to any budget."""
    survey = take_survey(source, model, seed, drawn)
    removable = np.inf
    if contamination is not None:
        removable = removable_weight(contamination, survey.drawn.total_weight, survey.drawn.n_rows)
    if removable == 0 or not 0 < survey.sample.rank < len(survey.sample.y):
        coef = least_squares(source, survey.basis)
        return RobustFit(survey, coef, scale_at(survey, coef), "least squares")

    survey, choice = search_in_both_units(survey, model, seed, progress)
    if choice.screens is not None and _can_draw_by_content(survey.drawn):
        # A cautious fit takes its weights from the sample, which should not depend on the layout.
        again = take_survey(source, model, seed, by_content=True)
        if _can_draw_by_content(again.drawn):
            survey, choice = search_in_both_units(again, model, seed, progress)
    if contamination is not None:
        exact = exact_within_budget(source, survey, choice.fit.scale, removable)
        if exact is not None:
            weigh = partial(_ones_if_exact, survey.without_rows, exact)
            return RobustFit(survey, exact, 0.0, "trimmed", weigh)
    regression, coef = choice.regression, choice.fit.coef @ survey.basis.whitener
    # A pass cannot tell copies of a row from others, so with a pile the sample's scale stands.
    keeps_scale = survey.drawn.is_complete or survey.sample.duplicate_share > 0.01
    solution, converged = solve_on_all_rows(
        source,
        Solution(survey.basis, coef, choice.fit.scale, regression.cutoff, choice.screens),
        scale_range=(choice.fit.scale,) * 2 if keeps_scale else (regression.floor, np.inf),
        df_share=regression.df_share,
        row_weight=survey.drawn.total_weight / survey.drawn.n_rows,
    )
    if contamination is not None and (held := trim_to_budget(source, survey, solution, removable)):
        coef, trimming = held
        moved = quantile(np.abs((coef - solution.coef) @ survey.columns), survey.sample.weight)
        scale, overrun = scale_at(survey, coef), moved / solution.scale
        return RobustFit(survey, coef, scale, "trimmed", trimming.keeps, converged, overrun)
    scale = 0.0 if ties.leaves_no_noise(survey, solution.coef, solution.scale) else solution.scale
    kind = "efficient" if solution.screens is None else "cautious"
    return RobustFit(survey, solution.coef, scale, kind, solution.weigh, converged)


def _can_draw_by_content(drawn: Draw) -> bool:
    return drawn.n_rows > LONG_TABLE * len(drawn.rows.y) and not drawn.has_copies


def _ones_if_exact(survey: Survey, coef: Floats, rows: Rows) -> Floats:
    return ties.is_exact(survey, coef, rows).astype(np.float64)


def scale_at(survey: Survey, coef: Floats) -> float:
    """The robust scale of the sample's residuals from a fit that has no scale of its own."""
    sample = survey.sample
    residuals = survey.rows.residuals(coef)
    scale = bisquare.median_scale(residuals, sample.capped_weight, sample.df_share)
    return scale if scale > ties.rounding_noise(survey, coef) else 0.0
