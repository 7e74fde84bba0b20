"""The default estimator's coefficients as the stated contamination grows."""

import pandas as pd

from steadfit.core import notices
from steadfit.core.blocks import less_offset
from steadfit.methods.fitted import Fit
from steadfit.methods.steps import coefficient_names
from steadfit.robust.estimator import RobustRegressor

SHARES = (0.0, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.49)
# With more terms than this, a fit takes seconds, so the path has fewer stops.
MANY_TERMS, FEW_SHARES = 100, (0.0, 0.05, 0.2, 0.49)


def contamination_path(fit: Fit) -> pd.DataFrame:
    """On the design's sample, with a row for each share."""
    (rows, weight), encoding = fit.design.sample, fit.design.encoding
    names = coefficient_names(encoding, fit.curve.polynomial.monomials)
    given = fit.estimator.get_params()
    shared = {name: given[name] for name in ("degree", "caution", "cells") if name in given}
    model, path = RobustRegressor(fit_intercept=encoding.has_intercept, **shared), {}
    with notices.holding():  # A share that is too small is the point of the picture.
        for share in SHARES if len(names) <= MANY_TERMS else FEW_SHARES:
            model.set_params(contamination=share).fit(rows.X, less_offset(rows).y, weight)
            path[share] = model.coef_
    return pd.DataFrame(path, index=names).T
