"""Sum-of-squares regression as a function of arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import ArrayBlocks, Block
from steadfit.core.order_statistics import unique_rows
from steadfit.core.progress import Progress
from steadfit.core.solving.basis import Rows, bulk_weight
from steadfit.core.solving.linear_algebra import gram, inverse_root, regress
from steadfit.core.solving.trimming import are_counts, replaceable_weight
from steadfit.core.threads import one_blas_thread
from steadfit.robust import ties
from steadfit.robust.fit import RobustFit, fit_robust, scale_at
from steadfit.robust.sample import Model, Survey, take_survey
from steadfit.sos.hierarchy import Outcome, Settings, minimize
from steadfit.sos.moments import Moments
from steadfit.sos.relaxation.trimmed import TrimmedProblem

Predictor = Callable[[Floats], Floats]

# A default norm bound is the pilot's norm, plus this many of its standard errors, times this.
NORM_STANDARD_ERRORS, NORM_MARGIN = 3.0, 1.02


@dataclass(frozen=True)
class Request(Settings):
    """The estimator's checked arguments. With no ``pilot``, the default estimator is used."""

    contamination: float
    is_absolute: bool
    norm_bound: float | None
    pilot: Callable[[], Predictor] | None


@dataclass(frozen=True)
class SoSFit:
    """``plane`` is the fit itself, and ``outcome`` its pseudo-distribution, both standardised."""

    plane: RobustFit
    problem: TrimmedProblem
    outcome: Outcome
    weights: Floats

    @property
    def coef(self) -> Floats:
        return self.plane.coef[self.plane.survey.basis.kept]

    @property
    def gap(self) -> float:
        return self.outcome.gap(self.problem)

    def in_raw_units(self, loss: float) -> float:
        with np.errstate(over="ignore"):
            unit = np.float64(self.plane.survey.basis.standardizer.y_unit)
            return float(loss * unit * unit ** (self.problem.power - 1))

    def raw_moments(self) -> Moments:
        """The map from standardised to raw coefficients is affine, so it carries points over."""
        survey, moments = self.plane.survey, self.outcome.moments
        standardizer, rank = survey.basis.standardizer, len(self.coef)
        origin = standardizer.polynomial(_with_zeros(survey, np.zeros(rank)))
        linear = replace(standardizer, y_center=0.0)
        steps = [linear.polynomial(_with_zeros(survey, step)) for step in np.eye(rank)]
        axes = np.array([np.append(*one.in_raw_units()) for one in (origin, *steps)])
        points = np.column_stack([moments.points[:, 0], moments.points @ axes])
        return replace(moments, points=points)


def fit_sos(data: Block, model: Model, request: Request) -> SoSFit:
    """Standardise, find a pilot, and solve about it."""
    width = len(model.powers) + model.fit_intercept
    source = ArrayBlocks(data.X, data.y, data.weight, width=width, progress=Progress())
    survey = take_survey(source, model, seed=0)
    everything = survey.basis.standardizer.rows(data)
    problem, where = _trimmed_problem(survey, everything, data.weight, request)

    with request.progress.stage("Finding a pilot fit"):
        if request.pilot is None:
            pilot = fit_robust(source, model, contamination=None, seed=0, progress=Progress())
            start = _projected(survey, pilot.polynomial.evaluate)
        else:
            start = _projected(survey, request.pilot())
        if request.is_absolute and request.norm_bound is None and len(start):
            problem = replace(problem, radius=_default_radius(problem, start, data.weight.sum()))

    # The solvers share out small matrices among their own threads.
    with one_blas_thread():
        outcome = minimize(problem, start, request, partial(_is_exact, survey, problem))
    coef = _with_zeros(survey, problem.allowed(outcome.moments.mean))
    plane = RobustFit(survey, coef, scale_at(survey, coef), "trimmed")
    # A row of weight 0 is not in the program, and is kept if a row that fits as badly is.
    misfit = np.abs(everything.residuals(coef))
    weights = np.where(data.weight > 0, outcome.kept[where], 0.0)
    weights[(data.weight == 0) & (misfit <= misfit[weights > 0.5].max(initial=0))] = 1
    return SoSFit(plane, problem, outcome, weights)


def _trimmed_problem(
    survey: Survey, rows: Rows, weight: Floats, request: Request
) -> tuple[TrimmedProblem, Indices]:
    """The problem on the distinct rows, in an order of their own, and where each row went."""
    basis, is_used = survey.basis, weight > 0
    table = np.vstack([rows.columns[basis.kept], rows.y]).compress(is_used, axis=1)
    where = np.zeros(len(weight), np.intp)
    # Sorting by one key is much faster than by every column. Rows that share it only by chance
    # can at worst keep duplicates apart, which changes no loss.
    key = np.zeros((1, table.shape[1]))
    for index, cells in enumerate(table):
        key += np.sqrt(index + np.pi) * cells / (1 + np.abs(cells) / 1e3)
    firsts, where[is_used] = unique_rows(table, key)
    distinct, total = table.take(firsts, axis=1) + 0.0, weight.sum()  # No negative zeros.
    dropped = replaceable_weight(request.contamination, total, is_counted=are_counts(weight))
    problem = TrimmedProblem(
        Rows(distinct[:-1], distinct[-1]),
        share=np.bincount(where, weight) / total,
        kept_share=1 - dropped / total,
        is_absolute=request.is_absolute,
        radius=np.inf if request.norm_bound is None else request.norm_bound,
        whitener=basis.whitener[:, basis.kept],
    )
    return problem, where


def _projected(survey: Survey, predict: Predictor) -> Floats:
    """The standardised coefficients that come nearest to ``predict`` on the bulk of the rows."""
    basis, rows = survey.basis, survey.drawn.rows
    columns = basis.standardizer.columns(rows.X)
    with np.errstate(over="ignore", invalid="ignore"):
        fitted = basis.standardizer.response(np.nan_to_num(np.ravel(predict(rows.X))))
    weight = rows.weight * bulk_weight(columns[basis.kept]) ** 2
    if not len(basis.whitener):
        return np.zeros(0)
    return regress(basis.whitener @ columns, fitted, weight) @ basis.whitener[:, basis.kept]


def _default_radius(problem: TrimmedProblem, start: Floats, n_rows: float) -> float:
    """A little over the pilot's norm: the relaxation loosens quickly as the bound grows."""
    pilot = problem.concentrate(start)
    weight = problem.kept(pilot) * bulk_weight(problem.rows.columns)
    deviation = 2 * problem.loss(pilot) / problem.kept_share  # Generous, for a median's variance.
    spread = inverse_root(gram(problem.design, weight)) @ problem.whitener
    norm = float(np.linalg.norm(pilot))
    variance = np.square(spread @ pilot).sum() / norm**2 if norm else np.square(spread).sum()
    error = deviation * np.sqrt(variance / max(n_rows, len(problem.share)))
    return float(NORM_MARGIN * (norm + NORM_STANDARD_ERRORS * error)) or 1.0


def _is_exact(survey: Survey, problem: TrimmedProblem, coef: Floats) -> bool:
    """Whether every kept row's residual is rounding error."""
    misfit = np.abs(problem.rows.residuals(coef)) / (1 + np.abs(problem.rows.y))
    noise = ties.rounding_noise(survey, _with_zeros(survey, coef))
    return bool((misfit[problem.kept(coef) > 0] <= noise).all())


def _with_zeros(survey: Survey, coef: Floats) -> Floats:
    """Coefficients for all columns, from those of the ones that are not redundant."""
    full = np.zeros(len(survey.basis.kept))
    full[survey.basis.kept] = coef
    return full
