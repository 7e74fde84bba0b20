"""What the user should be told about a fit."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit.core.arrays import Mask
from steadfit.core.errors import SteadfitWarning, TiesWarning, listed
from steadfit.robust import passes, ties
from steadfit.robust.fit import RobustFit

ROWS_PER_COEFFICIENT = 3


def caveats(fit: RobustFit, terms: Sequence[str]) -> Iterator[Warning]:
    """Warnings for ``fit``, whose monomials have the names ``terms``."""
    survey = fit.survey
    fit_intercept = survey.basis.standardizer.fit_intercept
    names = np.array(["Intercept"] * fit_intercept + [repr(term) for term in terms])
    # With so few rows, the columns past the rank are redundant only for want of rows.
    n_coefficients = (
        len(names) if survey.sample.rank >= len(survey.sample.y) else survey.sample.rank
    )
    if survey.drawn.n_rows < ROWS_PER_COEFFICIENT * n_coefficients:
        yield SteadfitWarning(
            f"With only {_counted(survey.drawn.n_rows, 'row')} for "
            f"{_counted(len(terms), 'feature')}, little robustness is possible: "
            "a fit can pass through bad rows as easily as good ones."
        )
    if not survey.basis.kept.all():
        yield SteadfitWarning(
            f"Redundant columns: {listed(names[~survey.basis.kept].tolist(), most=20)}. Each is "
            "constant or a linear combination of earlier columns, and has the coefficient 0."
        )
    outlier = fit.is_outlier(survey.rows)
    yield from _ties(fit, outlier)
    if groups := _rejected_groups(fit, outlier, names.tolist()):
        yield SteadfitWarning(
            f"Half or more of the rows were rejected as outliers in: {listed(groups)}. "
            "The coefficient of such a category rests on few rows, and may be wrong."
        )
    if fit.overrun > 1:
        yield SteadfitWarning(
            "More rows look corrupt than contamination allows, and those left in have moved the "
            f"fit by {fit.overrun:.3g} noise scales. Raise contamination, or use 'auto'."
        )
    if not fit.converged:
        yield ConvergenceWarning(
            f"The fit did not converge in {passes.MAX_PASSES} passes over the data. "
            "The coefficients are those of the last pass."
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _ties(fit: RobustFit, outlier: Mask) -> Iterator[Warning]:
    sample = fit.survey.sample
    share = ties.modal_share(sample)
    tied = f"Over half of y ({share:.0%} of the rows) is one value. " if share > 0.5 else ""
    if fit.scale == 0:
        percent = int(100 * (sample.weight @ ~outlier) / sample.weight.sum() + 1e-9)
        yield TiesWarning(
            f"{tied}Exact fit: {percent}% of the rows lie exactly on the fitted function, "
            "so the scale is 0 and any other row is marked as an outlier."
        )
    elif tied:
        yield TiesWarning(
            f"{tied}The ties were not taken for an exact fit: the fit uses the other rows too, and "
            "the scale reflects how far they lie."
        )


def _rejected_groups(fit: RobustFit, outlier: Mask, names: Sequence[str]) -> list[str]:
    survey, weight = fit.survey, fit.survey.sample.weight
    groups, dummies = {}, []
    for index in np.flatnonzero(survey.grouping).tolist():
        column = survey.columns[index]
        is_high = column == column.max()
        if (is_high | (column == column.min())).all():
            groups[names[index]], groups[f"not {names[index]}"] = is_high, ~is_high
            dummies.append(is_high)
        else:
            groups[names[index]] = column != 0
    if len(dummies) > 1:
        groups["the baseline category"] = ~np.any(dummies, axis=0)
    return [
        name
        for name, rows in groups.items()
        if rows.any() and 2 * (weight @ (rows & outlier)) >= weight @ rows
    ]
