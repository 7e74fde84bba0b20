"""The fits on all rows along a path of penalties, kept as sparsely as the features are."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from scipy import sparse

from steadfit.core.arrays import Floats
from steadfit.glm.matrices import Matrix
from steadfit.glm.solver import Status
from steadfit.shrinkage.caveats import caveats
from steadfit.shrinkage.fitting import Fit, Fitter, Options
from steadfit.shrinkage.responses import Response
from steadfit.shrinkage.tuning.settings import Setting


class Path:
    """Fits by their place in the path. Dense lines could outweigh a wide, sparse ``X`` by far."""

    def __init__(self, *, is_sparse: bool) -> None:
        self.statuses: list[Status] = []
        self.warnings: list[Warning] = []
        self.unchecked: Fit | None = None
        """The last fit, if its data was changed and no warning says what that did."""
        self._is_sparse = is_sparse
        self._fits: dict[int, tuple[Matrix, float]] = {}

    def put(self, place: int, coef: Floats, intercept: float) -> None:
        self._fits[place] = sparse.csr_array(coef[None]) if self._is_sparse else coef, intercept

    def stacked(self, places: Iterable[int]) -> tuple[Matrix, Floats]:
        """The coefficients, one line for each of ``places``, and the intercepts."""
        lines, intercepts = zip(*(self._fits[place] for place in places), strict=True)
        return (sparse.vstack if self._is_sparse else np.vstack)(lines), np.array(intercepts)


def fit_path(
    response: Response, options: Options, settings: list[Setting], names: list[str]
) -> Path:
    """The fits at ``settings``, whose penalties descend, and the warnings about them."""
    path = Path(is_sparse=sparse.issparse(response.sample.X))
    for _, group in groupby(settings, key=lambda setting: setting.norm):
        *_, last = stretch = list(group)
        fitter = Fitter(response, options, last.norm, last.feature_threshold)
        for fit in fitter.path(last.response_threshold, [one.alpha for one in stretch]):
            path.put(len(path.statuses), fit.coef, fit.intercept)
            path.statuses.append(fit.status)
        path.warnings += caveats(fitter, last, fit, set(path.statuses[-len(stretch) :]), names)
        may_harm = not path.warnings and fitter.changes_the_data(last.response_threshold)
        path.unchecked = fit if may_harm else None
        del fitter  # Before the next design is made.
    return path
