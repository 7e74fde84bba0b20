"""Other fits of the same design, to show beside the chosen one."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import Block
from steadfit.core.least_squares import least_squares
from steadfit.core.polynomial import MAX_TERMS, monomial_powers
from steadfit.core.progress import Progress
from steadfit.robust.estimator import RobustRegressor
from steadfit.robust.intervals import column_lengths
from steadfit.robust.sample import Model, survey
from steadfit.tables.design import Design
from steadfit.tables.methods.outcome import Outcome, coefficient_names, row_blocks
from steadfit.tables.predictor import Curve

SHARES = (0.0, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.49)
# With more terms than this, a fit takes seconds, so the path has fewer stops.
MANY_TERMS, FEW_SHARES = 100, (0.0, 0.05, 0.2, 0.49)


@dataclass(frozen=True)
class LeastSquares:
    curve: Curve
    rmse: float


def fit_least_squares(design: Design, outcome: Outcome, progress: Progress) -> LeastSquares | None:
    """None for counts and classes, and for a penalised fit with more terms than rows."""
    monomials, n_terms = outcome.curve.polynomial.monomials, len(outcome.curve.polynomial.coef)
    source, found = row_blocks(design, n_terms, progress), outcome.found
    if found is None:
        if outcome.curve.link != "identity" or n_terms > min(MAX_TERMS, len(design.y) - 1):
            return None
        powers = monomial_powers(n_terms, 1) if monomials.is_linear else monomials.powers
        found = survey(source, Model(powers, design.encoding.has_intercept, 1e-14), seed=0)
    polynomial = found.basis.standardizer.polynomial(least_squares(source, found.basis))

    def length(block: Block) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            misfit = (block.y - polynomial.evaluate(block.X)) * np.sqrt(block.weight)
            return float(column_lengths(misfit[:, None])[0])

    total = source.summarize("Least squares' residuals", length, np.hypot)
    return LeastSquares(Curve(polynomial), float(total / np.sqrt(design.weight.sum())))


def contamination_path(
    design: Design, outcome: Outcome, rows: Indices, weight: Floats
) -> pd.DataFrame:
    """The default estimator's coefficients on the sampled ``rows``, for each stated share."""
    names = coefficient_names(design, outcome)
    degree = getattr(outcome.estimator, "degree", 1)
    model = RobustRegressor(degree=degree, fit_intercept=design.encoding.has_intercept)
    X, y, path = design.X[rows], design.y[rows], {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A share that is too small is the point of the picture.
        for share in SHARES if len(names) <= MANY_TERMS else FEW_SHARES:
            path[share] = model.set_params(contamination=share).fit(X, y, weight).coef_
    return pd.DataFrame(path, index=names).T
