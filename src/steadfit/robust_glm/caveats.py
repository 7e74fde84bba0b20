"""What the user should be told about a generalised linear fit."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit.core.arrays import Floats
from steadfit.core.errors import CautionWarning, MisfitWarning, SteadfitWarning, counted, listed
from steadfit.core.order_statistics import is_two_valued
from steadfit.robust.caveats import ROWS_PER_COEFFICIENT
from steadfit.robust_glm.fit import GLMFit
from steadfit.robust_glm.search.regions import Region

# The usual rule of thumb for logistic regression, applied to an outcome with under this share.
CASES_PER_COEFFICIENT, RARE_SHARE = 10, 0.05
# An outcome with under this share is very rare, however many cases there are.
VERY_RARE_SHARE = 0.005
# With more of the rows flagged than this, the law itself is in doubt.
MANY_OUTLIERS, MANY_ZEROS = 0.2, 0.05


def caveats(fit: GLMFit, terms: Sequence[str], *, is_forced: bool) -> Iterator[Warning]:
    """Warnings for ``fit``, whose columns have the names ``terms``.

    Caution that ``is_forced`` was asked for, and needs no warning.
    """
    survey, basis = fit.survey, fit.survey.basis
    names = np.array(["Intercept"] * basis.standardizer.fit_intercept + list(map(repr, terms)))
    rank = len(basis.whitener)
    n_coefficients = len(names) if rank >= fit.sample.n_distinct else rank
    if (
        survey.drawn.n_rows < ROWS_PER_COEFFICIENT * n_coefficients
        and fit.kind != "maximum likelihood"
    ):
        yield SteadfitWarning(
            f"With only {counted(survey.drawn.n_rows, 'row')} for "
            f"{counted(len(terms), 'feature')}, little robustness is possible: "
            "a fit can pass through bad rows as easily as good ones."
        )
    if not basis.kept.all():
        yield SteadfitWarning(
            f"Redundant columns: {listed(names[~basis.kept].tolist(), most=20)}. Each is "
            "constant or a linear combination of earlier columns, and has the coefficient 0."
        )
    yield from _separation(fit, names.tolist())
    yield from _rare_outcome(fit)
    yield from _discounted_rows(fit, names.tolist(), is_forced)
    if fit.is_overdispersed:
        instead = " family='negative_binomial' would be more precise." * (
            fit.judge.family == "poisson"
        )
        yield MisfitWarning(
            f"The response is overdispersed: its variance is {fit.dispersion:.3g} times what "
            f"family={fit.judge.family!r} assumes. Standard errors and outlier flags allow for "
            f"that.{instead}"
        )
    if fit.overrun > 1:
        yield SteadfitWarning(
            "More rows look corrupt than contamination allows, and those left in have moved the "
            f"fit by {fit.overrun:.3g} deviations. Raise contamination, or use 'auto'."
        )
    if not fit.converged and not fit.is_separated:
        yield ConvergenceWarning(
            "The fit did not converge. The coefficients are those of the last step."
        )


def _leading(fit: GLMFit, direction: Floats, names: Sequence[str]) -> list[str]:
    """The columns that make up most of a ``direction`` on the standardised ones."""
    sample = fit.sample
    weight = sample.rows.weight * sample.scoring.bulk
    mean = sample.columns @ weight / weight.sum() * fit.survey.basis.standardizer.fit_intercept
    size = np.abs(direction) * np.sqrt(np.square(sample.columns - mean[:, None]) @ weight)
    return [names[place] for place in np.argsort(-size) if size[place] >= 0.3 * size.max()]


def _along(fit: GLMFit, region: Region, names: Sequence[str]) -> str:
    return listed(_leading(fit, region.direction @ fit.survey.basis.whitener, names), most=3)


def _separation(fit: GLMFit, names: Sequence[str]) -> Iterator[Warning]:
    if fit.separation is None:
        return
    columns = _leading(fit, fit.separation, names)
    culprit = listed(columns) if len(columns) == 1 else f"a combination of {listed(columns)}"
    outcome = "the outcome" if fit.judge.family == "binomial" else "a count of 0"
    yield SteadfitWarning(
        f"Separation: {culprit} predicts {outcome} perfectly in some or all of the rows that were "
        "kept, so the likelihood has no maximum. A weak penalty keeps the fit finite, but the size "
        "of such a coefficient, and its standard error, mean nothing. Merge or drop the column."
    )


def _rare_outcome(fit: GLMFit) -> Iterator[Warning]:
    sample, share = fit.sample, min(fit.sample.success, 1 - fit.sample.success)
    rows, drawn = sample.rows, fit.survey.drawn
    trials = (rows.weight * rows.trials).sum() / rows.weight.sum()
    cases = share * trials * max(drawn.total_weight, drawn.n_rows)
    is_few = cases < CASES_PER_COEFFICIENT * len(rows.design) and share < RARE_SHARE
    if not is_few and not (share < VERY_RARE_SHARE and sample.is_binary):
        return
    kind = "One class is" if fit.judge.family == "binomial" else "Counts above 0 are"
    few = " Its coefficients rest on few cases, and their intervals are rough." * is_few
    yield SteadfitWarning(
        f"{kind} very rare: {counted(round(cases), 'case')}, or {share:.2%}. A true case is then "
        f"about as surprising as a false one, so the fit has little defence against those.{few}"
    )


def _discounted_rows(fit: GLMFit, names: Sequence[str], is_forced: bool) -> Iterator[Warning]:
    if fit.kind not in ("efficient", "cautious"):
        return
    sample, rows = fit.sample, fit.sample.rows
    share, rejected = rows.weight / rows.weight.sum(), fit.solution.weights(rows) < 0.5
    if fit.kind == "cautious" and not is_forced:
        screened = 1 - (share * fit.screens.weight(sample.columns)).sum()
        where = "whose features are far from the rest"
        if fit.screens.regions:
            where = f"which lie together along {_along(fit, fit.screens.regions[0], names)}"
        yield CautionWarning(
            f"The fit discounted {100 * screened:.2g}% of the rows, {where}. Their responses do "
            "not follow the model that the other rows do. If they are real, the model lacks a term "
            "there, and caution='never' keeps them."
        )
    if spared := fit.screens.spared:
        yield MisfitWarning(
            f"The model misses a bend along {_along(fit, spared.region, names)}. The rows that "
            f"disagree were kept, and move the fit by {spared.move:.2g} deviations. Try a square "
            "or a spline there. If those rows may be wrong, compare caution='always'."
        )
    if share @ rejected > MANY_OUTLIERS:
        yield MisfitWarning(
            f"{share @ rejected:.0%} of the rows got little or no weight. If they are real, "
            f"family={fit.judge.family!r} does not suit the response, and the fit describes only "
            "the other rows. For the mean of them all, use contamination=0."
        )
    elif (
        fit.judge.family != "binomial"
        and (zeros := share @ (rejected & (rows.y == 0))) > MANY_ZEROS
    ):
        yield MisfitWarning(
            f"{zeros:.0%} of the rows are zeros that the model cannot explain, and got little or "
            "no weight. If they are real, the counts are zero-inflated, and the fit describes the "
            "other rows. For the mean of them all, use contamination=0."
        )
    places = np.flatnonzero(fit.survey.grouping & is_two_valued(sample.columns))
    members = sample.columns[places] != 0  # The rarer value: the median is the other.
    if (is_lost := members @ (share * (2 * rejected - 1)) >= -1e-12).any():
        yield SteadfitWarning(
            "Half or more of the rows were rejected as outliers in the rarer category of: "
            f"{listed([names[place] for place in places[is_lost]])}. Its coefficient rests on few "
            "rows, and may be wrong."
        )
