"""Fits with stated errors, on arrays, and samples whose rows depend on each other."""

from types import SimpleNamespace

import numpy as np
from scipy.signal import lfilter

from steadfit.core import notices
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.progress import Progress
from steadfit.inference.sandwich import infer
from steadfit.inference.scores import ErrorModel
from steadfit.robust.settings import Settings


def fitted(X, y, weight=None, clusters=None, weight_type=None, **options):
    """The answers under the estimator's names, the fit and the row blocks."""
    keys = None if clusters is None else np.reshape(clusters, (len(y), -1))
    weight = np.ones(len(y)) if weight is None else weight
    source = ArrayBlocks(X, y, weight, width=X.shape[1] + 1, progress=Progress(), clusters=keys)
    settings, names = Settings(**options), [f"x{at}" for at in range(X.shape[1])]
    with notices.holding():
        fit = settings.fit(source, names, settings.powers(len(names)), weight_type=weight_type)
    intercept, coef = fit.polynomial.in_raw_units()
    weights, flags = source.per_row("Marking outliers", fit.judge, 2)
    scale = fit.scale * fit.survey.basis.standardizer.y_unit
    model = SimpleNamespace(
        intercept_=intercept, coef_=coef, scale_=scale, weights_=weights, outlier_mask_=flags > 0
    )
    return model, fit, source


def study(X, y, weight=None, clusters=None, groups=(), contamination="auto", **errors):
    """The estimate, with the intercept first, and its inference."""
    weight_type = errors.get("weight_type")
    model, fit, source = fitted(X, y, weight, clusters, weight_type, contamination=contamination)
    names = () if clusters is None else ("firm", "year")[: np.size(clusters) // len(y)]
    inference = infer(source, fit.without_rows, groups, errors=ErrorModel(names, **errors))
    return np.append(model.intercept_, model.coef_), inference


def panel(sizes, seed=0):
    """Half of the variance of the noise and of the first feature is the cluster's."""
    rng = np.random.default_rng(seed)
    firm = np.repeat(np.arange(len(sizes)), sizes)
    x, z, noise = rng.normal(size=(3, len(firm)))
    shared = rng.normal(size=(2, len(sizes)))[:, firm]
    X = np.column_stack([x + shared[0], z])
    return X, 1 + X @ [2, -1] + noise + shared[1], firm


def autoregression(n, rho=0.7, seed=0):
    x, noise = lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=(2, n + 50)))[:, 50:]
    return x[:, None], 1 + 2 * x + noise
