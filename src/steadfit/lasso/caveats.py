"""Warnings about a sparse fit that is usable, but means less than it seems to."""

from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit.core.errors import SteadfitWarning, TiesWarning, listed
from steadfit.glm.solver import Status
from steadfit.lasso.fit import SparseFit
from steadfit.shrinkage.sample import Sample

# With more of the weight set aside than this, the search is past what it was measured to survive.
_MANY_REJECTED = 0.3


def caveats(
    sample: Sample, fit: SparseFit, names: list[str], *, l1_ratio: float
) -> Iterator[Warning]:
    yield from _redundant_columns(sample, fit, names, l1_ratio)
    coef, rejected = fit.coefs[fit.chosen], float(sample.weight @ (fit.trust < 0.5))
    if not coef.any() and fit.scale == 0:
        value = fit.intercepts[fit.chosen]
        yield TiesWarning(
            f"{1 - rejected:.0%} of the responses are {value:g}, so the fit is that constant and "
            "no column is used."
            + " To model the others too, use ShrinkageRegressorCV, or fit them separately."
            * (rejected > 0)
        )
        return
    if not coef.any():
        constant = "the robust mean of y" if fit.intercepts[fit.chosen] else "0"
        yield SteadfitWarning(
            f"No column helps to predict held-out rows, so every coefficient is 0 and the fit is "
            f"{constant}."
        )
    if rejected > _MANY_REJECTED:
        yield SteadfitWarning(
            f"The fit set aside {rejected:.0%} of the rows, and describes only the rest. With so "
            "many, it may have kept the wrong ones: look at the rows whose weight is 0."
        )
    if fit.status is not Status.CONVERGED:
        yield ConvergenceWarning(
            "The solver did not converge at the chosen penalty. Drop nearly dependent columns, "
            "or lower l1_ratio."
        )


def _redundant_columns(
    sample: Sample, fit: SparseFit, names: list[str], l1_ratio: float
) -> Iterator[Warning]:
    constant: list[str] = []
    rejected: list[str] = []
    for column in np.flatnonzero(fit.is_flat):
        cells = sample.X[sample.rows, column]
        (constant if cells.min() == cells.max() else rejected).append(names[column])
    if constant:
        yield SteadfitWarning(f"Constant columns have the coefficient 0: {listed(constant)}.")
    if rejected:
        yield SteadfitWarning(
            "Some columns vary only in rows that were set aside as outliers, and so have the "
            f"coefficient 0: {listed(rejected)}. Those rows may be a real group."
        )
    if len(copies := np.flatnonzero(fit.originals != np.arange(len(names)))):
        pairs = [f"{names[copy]} (of {names[fit.originals[copy]]})" for copy in copies]
        outcome = "have the coefficient 0" if l1_ratio == 1 else "share its effect"
        yield SteadfitWarning(
            f"Columns that duplicate an earlier one, up to units, {outcome}: {listed(pairs)}."
        )
