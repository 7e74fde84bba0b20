"""A robust generalised linear model as a function of row blocks."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.polynomial import Polynomial
from steadfit.core.progress import Progress
from steadfit.core.sampling import Draw
from steadfit.robust.sample import Model, Survey
from steadfit.robust.search.steps import Caution
from steadfit.robust_glm.equations import RIDGE, Rows, Solution, Sums
from steadfit.robust_glm.finish.budget import Trimming, trim_to_budget
from steadfit.robust_glm.finish.likelihood import maximize_on_all_rows, separating_direction
from steadfit.robust_glm.finish.passes import solve_on_all_rows
from steadfit.robust_glm.judge import Judge
from steadfit.robust_glm.sample import Sample, take_sample
from steadfit.robust_glm.search.screens import Screens
from steadfit.robust_glm.search.steps import search

# On the sample, the last step is this share of the search's.
LAST_STEP, MAX_STEPS = 0.05, 60
# Pearson's ratio must be this much over 1, beyond chance, to be worth a word.
NOTABLE_OVERDISPERSION = 0.2


@dataclass(frozen=True)
class GLMFit:
    """A finished fit, and how it came about.

    ``kind`` is "efficient", "cautious", "trimmed" or "maximum likelihood". ``separation`` is a
    direction on the standardised columns along which the likelihood has no maximum. ``overrun``
    is how many deviations a stated contamination held the fit from the one without a budget.
    """

    sample: Sample
    solution: Solution
    kind: str
    pearson: float
    dispersion_z: float
    converged: bool
    screens: Screens
    trimming: Trimming | None = None
    separation: Floats | None = None
    overrun: float = 0.0

    @property
    def survey(self) -> Survey:
        return self.sample.survey

    @property
    def judge(self) -> Judge:
        return self.solution.judge

    @property
    def coef(self) -> Floats:
        """On the standardised columns."""
        return self.solution.coef @ self.survey.basis.whitener

    @property
    def polynomial(self) -> Polynomial:
        return self.survey.basis.standardizer.polynomial(self.coef)

    @property
    def is_separated(self) -> bool:
        return self.separation is not None

    @property
    def dispersion(self) -> float:
        if self.judge.family == "negative_binomial":
            return float(np.round(self.judge.law.dispersion, 13))
        return 1.0 if self.sample.is_binary else self.pearson

    @property
    def is_overdispersed(self) -> bool:
        if self.judge.family not in ("poisson", "binomial"):
            return False
        # Pearson's ratio is noisy where the means are small, and the law's dispersion is not.
        is_clear = self.dispersion_z > 3
        return is_clear and self.dispersion > 1 + NOTABLE_OVERDISPERSION

    @property
    def without_rows(self) -> "GLMFit":
        return replace(self, sample=self.sample.without_rows)

    def rows(self, block: Block) -> Rows:
        """On the standardised columns, with the weight that the screens and any budget leave."""
        rows = self.sample.standardized(block)
        kept = (
            self.screens.weight(rows.design) if self.trimming is None else self.trimming.keeps(rows)
        )
        return replace(rows, weight=kept * np.ones(len(rows.y)))

    def verdicts(self, block: Block) -> Floats:
        """Shape (2, n_rows): each row's weight, and 1 if it is an outlier."""
        basis, eta = self.survey.basis, self.sample.linear_predictor(block, self.solution.coef)
        weights, flags = self.judge.verdicts(block.y, eta, block.trials)
        kept = self.screens.at(block, basis) if self.trimming is None else self.rows(block).weight
        return np.array([kept * weights, flags])


def fit_glm(
    source: RowBlocks,
    model: Model,
    family: str,
    *,
    contamination: float | None,
    caution: Caution,
    seed: int,
    progress: Progress,
    drawn: Draw | None = None,
) -> GLMFit:
    """Sample the rows, search the sample, finish on all rows, and hold the fit to any budget."""
    sample = take_sample(source, model, family, seed, drawn)
    survey, removable = sample.survey, sample.survey.drawn.removable(contamination)
    if removable == 0 or len(survey.basis.whitener) >= sample.n_distinct:
        return _likeliest(source, sample, None)

    with progress.stage("Searching the sample"):
        solution, screens = search(sample, caution)
    fit, total = _finished(source, sample, solution, screens, seed)
    rows = sample.rows.screened(screens.weight(sample.columns))
    # A screen drops good rows along with the bad ones.
    screened = 1 - rows.weight.sum() / sample.rows.weight.sum()
    if max(total.lost[0] / total.lost[1], screened / 3) * survey.drawn.total_weight <= removable:
        return fit
    trimming = trim_to_budget(source, sample, fit.solution, screens, removable)
    trimmed = _likeliest(source, sample, trimming)
    objection = sample.objection(fit.solution, trimmed.solution, screens.weight(sample.columns))
    return replace(trimmed, overrun=float(np.sqrt(objection / rows.weight.sum())))


def _finished(
    source: RowBlocks, sample: Sample, solution: Solution, screens: Screens, seed: int
) -> tuple[GLMFit, Sums]:
    """Solve the family's own equations on all rows."""
    scoring, screen = sample.scoring, screens.weight(sample.columns)
    solution = replace(solution, follows_family=sample.family in ("poisson", "binomial"))
    is_complete = sample.survey.drawn.is_complete
    tolerance = sample.tolerance * (LAST_STEP if is_complete else 1)
    solution, total, converged = scoring.solve(solution, screen, tolerance, MAX_STEPS)
    if not is_complete:
        solution, total, converged = solve_on_all_rows(source, sample, solution, screens, seed + 3)
    weight = sample.rows.weight * screen * solution.weights(sample.rows)
    separation = _separation(sample, solution, total.hessian, weight)
    if is_complete and separation is None and _feels_the_ridge(sample, total.hessian):
        free, its_total, is_solved = scoring.without_ridge.solve(
            solution, screen, tolerance / 10, MAX_STEPS
        )
        # Steeper slopes must not reject the last rows that kept the classes from separating.
        if is_solved and (weight * (1 - free.weights(sample.rows))).sum() < 0.5:
            solution, total, converged = free, its_total, True
    kind = "cautious" if screens.is_cautious else "efficient"
    pearson, z = sample.per_df(*total.pearson), _in_errors(solution, total.dispersion[1])
    return GLMFit(sample, solution, kind, pearson, z, converged, screens, None, separation), total


def maximum_likelihood(source: RowBlocks, fit: GLMFit) -> GLMFit:
    """To set beside ``fit``, and accurate to a small part of a standard error."""
    if fit.kind == "maximum likelihood":
        return fit
    return _likeliest(source, fit.sample, None, is_rough=not fit.survey.drawn.is_complete)


def _likeliest(
    source: RowBlocks, sample: Sample, trimming: Trimming | None, *, is_rough: bool = False
) -> GLMFit:
    """The ridge stays only if the likelihood has no maximum, or to save a rough fit's passes."""
    solution, total, converged = maximize_on_all_rows(
        source, sample, trimming, tolerance=0.3 if is_rough else 0.1
    )
    weight = sample.rows.weight
    if trimming is not None:
        weight = weight * trimming.keeps(replace(sample.rows, design=sample.columns))
    separation = _separation(sample, solution, total.hessian, weight)
    if separation is None and not is_rough:
        solution, total, converged = maximize_on_all_rows(source, sample, trimming, solution)
    return GLMFit(
        sample,
        solution,
        "maximum likelihood" if trimming is None else "trimmed",
        sample.per_df(*total.pearson),
        _in_errors(solution, total.dispersion[2]),
        converged,
        Screens(sample.survey.basis.whitener),
        trimming,
        separation,
    )


def _in_errors(solution: Solution, information: float) -> float:
    return float(solution.judge.law.dispersion * np.sqrt(information))


def _feels_the_ridge(sample: Sample, hessian: Floats) -> bool:
    if sample.family == "gamma" or not np.isfinite(hessian).all():
        return False
    return bool(np.linalg.eigvalsh(hessian)[0] < 100 * RIDGE)


def _separation(
    sample: Sample, solution: Solution, hessian: Floats, weight: Floats
) -> Floats | None:
    """Only a direction that the ridge does much to hold can be one."""
    if not _feels_the_ridge(sample, hessian):
        return None
    direction = separating_direction(sample.scoring, solution, weight)
    return None if direction is None else direction @ sample.survey.basis.whitener
