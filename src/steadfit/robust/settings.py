"""The default estimator's arguments, and the fit that they ask for.

This needs no scikit-learn, which takes longer to import than a small table takes to fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

from steadfit.core import notices, validation
from steadfit.core.arrays import DOUBLE_PRECISION, Floats, Indices, Mask
from steadfit.core.blocks import RowBlocks
from steadfit.core.polynomial import monomial_names, monomial_powers
from steadfit.core.progress import Progress
from steadfit.core.sampling import Draw
from steadfit.robust.caveats import caveats
from steadfit.robust.fit import RobustFit, fit_robust
from steadfit.robust.mending import fit_mended
from steadfit.robust.sample import Model, sample_size
from steadfit.robust.search.steps import Caution
from steadfit.robust.weights import WeightType, read_weights


@dataclass(frozen=True)
class Settings:
    """As the user gave them to `RobustRegressor`. They are checked when they are used."""

    contamination: Any = "auto"
    caution: Any = "auto"
    cells: Any = False
    degree: Any = 1
    clip: Any = None
    fit_intercept: Any = True
    random_state: Any = 0
    verbose: Any = False

    def powers(self, n_features: int) -> Indices:
        return monomial_powers(n_features, validation.check_degree(self.degree))

    def fit(
        self,
        source: RowBlocks,
        names: Sequence[str],
        powers: Indices,
        precision: Floats | float = DOUBLE_PRECISION,
        *,
        drawn: Draw | None = None,
        unchecked: Mask | bool = False,
        weight_type: WeightType | None = None,
    ) -> RobustFit:
        """``cells`` leaves the ``unchecked`` columns alone. Weights of no type are frequencies."""
        if weight_type is not None:
            validation.check_choice("weight_type", weight_type, get_args(WeightType))
        validation.check_clip(self.clip)
        has_cells = validation.check_flag("cells", self.cells)
        has_intercept = validation.check_flag("fit_intercept", self.fit_intercept)
        seed = validation.check_seed(self.random_state)
        method = partial(
            partial(fit_mended, unchecked=unchecked) if has_cells else partial(fit_robust),
            contamination=validation.check_contamination(self.contamination),
            caution=validation.check_choice("caution", self.caution, get_args(Caution)),
            seed=seed,
            progress=Progress(validation.check_verbose(self.verbose)),
        )
        size = sample_size(len(powers))
        reading, counted, drawn = read_weights(source, weight_type, drawn, size=size, seed=seed)
        model = Model(powers, has_intercept, precision)
        fit = replace(method(counted, model, drawn=drawn), reading=reading)
        for caveat in caveats(fit, monomial_names(powers, names), source):
            notices.warn(caveat, stacklevel=3)
        return fit
