"""Other fits of the same design, to show beside the chosen one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.core import least_squares, notices
from steadfit.core.arrays import Floats, Indices
from steadfit.core.basis import Basis
from steadfit.core.polynomial import MAX_TERMS, monomial_powers
from steadfit.core.progress import Progress
from steadfit.design.matrix import Design
from steadfit.methods.fitted import Outcome, coefficient_names, row_blocks
from steadfit.methods.predictor import Curve
from steadfit.robust.estimator import RobustRegressor
from steadfit.robust.sample import Model, take_survey

SHARES = (0.0, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.49)
# With more terms than this, a fit takes seconds, so the path has fewer stops.
MANY_TERMS, FEW_SHARES = 100, (0.0, 0.05, 0.2, 0.49)


@dataclass(frozen=True)
class LeastSquares:
    curve: Curve
    rmse: float

    @classmethod
    def of(cls, triangle: Floats, basis: Basis, total_weight: float) -> "LeastSquares":
        coef, length = least_squares.solve(triangle, basis)
        rmse = length / np.sqrt(total_weight) * basis.standardizer.y_unit
        return cls(Curve(basis.standardizer.polynomial(coef)), float(rmse))


def fit_least_squares(design: Design, outcome: Outcome, progress: Progress) -> LeastSquares | None:
    """None for counts and classes, and for a penalised fit with more terms than rows."""
    monomials, n_terms = outcome.curve.polynomial.monomials, len(outcome.curve.polynomial.coef)
    source = row_blocks(design, n_terms, progress)
    if outcome.fit is not None:
        survey = outcome.fit.survey
    else:
        if outcome.curve.link != "identity" or n_terms > min(MAX_TERMS, len(design.y) - 1):
            return None
        powers = monomial_powers(n_terms, 1) if monomials.is_linear else monomials.powers
        survey = take_survey(source, Model(powers, design.encoding.has_intercept, 1e-14), seed=0)
    triangle = source.summarize("Least squares", *least_squares.triangle_pass(survey.basis))
    return LeastSquares.of(triangle, survey.basis, design.totals.weight)


def contamination_path(
    design: Design, outcome: Outcome, rows: Indices, weight: Floats
) -> pd.DataFrame:
    """The default estimator's coefficients on the sampled ``rows``, for each stated share."""
    names = coefficient_names(design, outcome)
    given = outcome.estimator.get_params()
    shared = {name: given[name] for name in ("degree", "caution", "cells") if name in given}
    model = RobustRegressor(fit_intercept=design.encoding.has_intercept, **shared)
    X, y, path = design.X[rows], design.y[rows], {}
    with notices.holding():  # A share that is too small is the point of the picture.
        for share in SHARES if len(names) <= MANY_TERMS else FEW_SHARES:
            path[share] = model.set_params(contamination=share).fit(X, y, weight).coef_
    return pd.DataFrame(path, index=names).T
