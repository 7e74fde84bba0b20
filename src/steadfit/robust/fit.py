"""The default estimator as a function of row blocks. docs/algorithm.md explains each step."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.order_statistics import quantile
from steadfit.core.polynomial import Polynomial
from steadfit.core.progress import Progress
from steadfit.core.sampling import Draw
from steadfit.core.solving import bisquare
from steadfit.core.solving.basis import Rows
from steadfit.core.solving.least_squares import least_squares
from steadfit.diagnostics.cells.filter import CellFilter
from steadfit.diagnostics.noise import NoiseShape
from steadfit.robust import ties
from steadfit.robust.finish.budget import trim_to_budget
from steadfit.robust.finish.coarse import exact_within_budget
from steadfit.robust.finish.passes import solve_on_all_rows
from steadfit.robust.finish.precise import with_precisions
from steadfit.robust.sample import Model, Survey, take_survey
from steadfit.robust.search.equations import Equations, Solution
from steadfit.robust.search.long_tails import search_in_both_units
from steadfit.robust.search.steps import Caution
from steadfit.robust.search.unequal_noise import learn_noise
from steadfit.robust.weights import Reading

# A row is judged by no less than this share of the scale, however quiet its neighbours are.
QUIETEST = 1 / 3


def _all_ones(rows: Rows) -> Floats:
    return np.ones(len(rows.y))


@dataclass(frozen=True)
class RobustFit:
    """A finished fit in standardised units, and how it came about.

    ``kind`` is "efficient", "cautious", "trimmed" or "least squares". ``robustness`` gives the
    weight that rows of equal noise had in it. ``overrun`` is how many scales a stated contamination
    held the fit away from the one that assumes no budget. A cautious fit has the ``efficient`` one
    beside it, and ``is_forced`` is as in `Choice`. With ``cells``, rows are mended before they are
    judged. Blocks come with the user's weights, and ``reading`` says what they mean. If they are
    precisions, ``scale`` is that of a row with the median one.
    """

    survey: Survey
    coef: Floats
    scale: float
    kind: str
    robustness: Callable[[Rows], Floats] = field(default=_all_ones, repr=False)
    converged: bool = True
    overrun: float = 0.0
    noise: NoiseShape = field(default_factory=NoiseShape)
    is_forced: bool = False
    efficient: Solution | None = None
    cells: CellFilter | None = None
    reading: Reading = field(default_factory=Reading)

    @property
    def polynomial(self) -> Polynomial:
        return self.survey.basis.standardizer.polynomial(self.coef)

    @cached_property
    def without_rows(self) -> "RobustFit":
        return replace(self, survey=self.survey.without_rows)

    @property
    def without_caution(self) -> "RobustFit":
        if (other := self.efficient) is None:
            return self
        return RobustFit(
            self.survey,
            other.coef,
            other.scale,
            "efficient",
            other.weigh,
            noise=other.equations.noise,
            cells=self.cells,
            reading=self.reading,
        )

    def mended(self, block: Block) -> tuple[Block, Floats | float]:
        """The rows as they were fitted, and the precision that mending left them.

        A row that could not be mended stays as it is, and has none.
        """
        if self.cells is None:
            return block, 1.0
        _, X, precision = self.cells.inspect(block.X, block.y)
        return replace(block, X=np.where(precision[:, None] > 0, X, block.X)), precision

    def rows(self, block: Block) -> tuple[Rows, Floats | float]:
        """The same, standardised."""
        block, precision = self.mended(block)
        return self.survey.basis.standardizer.observed(self.reading.counts(block)), precision

    def weigh(self, rows: Rows) -> Floats:
        """The weight that the rows had in the fit, before the user's."""
        return self.robustness(rows.equalized)

    def noise_factor(self, rows: Rows, precision: Floats | float = 1.0) -> Floats:
        """Each row's noise over the ``scale``. A suggested value adds its own error.

        It is infinite for a precision weight of 0, so such a row is never an outlier.
        """
        factor = np.maximum(self.noise.factor(rows.equalized.columns), QUIETEST)
        if rows.root_precision is not None:
            with np.errstate(divide="ignore"):
                factor /= rows.root_precision
        return factor / np.sqrt(np.where(precision, precision, 1))

    def misfit(self, rows: Rows, precision: Floats | float = 1.0) -> Floats:
        """The residuals, as they would be if every row's noise were the ``scale``."""
        return rows.residuals(self.coef) / self.noise_factor(rows, precision)

    def is_outlier(self, rows: Rows, precision: Floats | float = 1.0) -> Mask:
        """Whether the rows lie beyond the cutoff, and beyond what rounding explains."""
        size = np.abs(rows.residuals(self.coef))
        cutoff = bisquare.OUTLIER_CUTOFF * self.scale
        is_far = size / self.noise_factor(rows, precision) > cutoff
        return is_far & ~ties.is_rounding(self.survey, self.coef, size, rows.y)

    def judge(self, block: Block) -> Floats:
        """Shape (2, n_rows): each row's weight, and 1 if it is an outlier."""
        rows, precision = self.rows(block)
        return np.array([self.weigh(rows) * precision, self.is_outlier(rows, precision)])


def fit_robust(
    source: RowBlocks,
    model: Model,
    *,
    contamination: float | None,
    caution: Caution = "auto",
    seed: int,
    progress: Progress,
    drawn: Draw | None = None,
) -> RobustFit:
    """Survey the rows, search the sample, finish on all rows, and hold the fit to any budget."""
    survey = take_survey(source, model, seed, drawn)
    removable = survey.drawn.removable(contamination)
    if removable == 0 or not 0 < survey.sample.rank < len(survey.sample.y):
        coef = least_squares(source, survey.basis)
        fit = RobustFit(survey, coef, scale_at(survey, coef), "least squares")
        return _with_own_noise(fit)

    survey, choice = search_in_both_units(survey, model, caution, seed, progress)
    if choice.caution and _can_draw_by_content(survey.drawn):
        # A cautious fit takes its weights from the sample, which should not depend on the order.
        again = take_survey(source, model, seed, by_content=True)
        if _can_draw_by_content(again.drawn):
            survey, choice = search_in_both_units(again, model, caution, seed, progress)
    choice = with_precisions(survey, choice)
    if contamination is not None:
        exact = exact_within_budget(source, survey, choice, removable)
        if exact is not None:
            weigh = partial(_ones_if_exact, survey.without_rows, exact)
            return RobustFit(survey, exact, 0.0, "trimmed", weigh)
    (solution, *others), converged = solve_on_all_rows(source, survey, choice)
    if contamination is not None and (held := trim_to_budget(source, survey, solution, removable)):
        coef, trimming = held
        moved = quantile(np.abs((coef - solution.coef) @ survey.columns), survey.sample.weight)
        scale, overrun = scale_at(survey, coef), moved / solution.scale
        fit = RobustFit(survey, coef, scale, "trimmed", trimming.keeps, converged, overrun)
        return _with_own_noise(fit)
    return RobustFit(
        survey,
        solution.coef,
        0.0 if ties.leaves_no_noise(survey, solution.coef, solution.scale) else solution.scale,
        "cautious" if others else "efficient",
        solution.weigh,
        converged,
        noise=solution.equations.noise,
        is_forced=choice.is_forced,
        efficient=others[0] if others else None,
    )


def _can_draw_by_content(drawn: Draw) -> bool:
    return not drawn.is_complete and not drawn.has_copies


def _with_own_noise(fit: RobustFit) -> RobustFit:
    """For a least-squares fit, whose equations have no use for the noise's shape."""
    survey, floor = fit.survey, ties.grid_floor(fit.survey)
    if fit.scale <= floor:
        return fit
    solution = Solution(Equations(survey.basis), fit.coef, fit.scale)
    return replace(fit, noise=learn_noise(survey, solution, floor))


def _ones_if_exact(survey: Survey, coef: Floats, rows: Rows) -> Floats:
    return ties.is_exact(survey, coef, rows).astype(np.float64)


def scale_at(survey: Survey, coef: Floats) -> float:
    """The robust scale of the sample's residuals from a fit that has no scale of its own."""
    sample = survey.sample
    residuals = survey.rows.residuals(coef)
    scale = bisquare.median_scale(residuals, sample.capped_weight, sample.df_share)
    return scale if scale > ties.rounding_noise(survey, coef) else 0.0
