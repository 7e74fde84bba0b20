"""Fits with stated errors, on arrays, and samples whose rows depend on each other."""

import numpy as np
from scipy.signal import lfilter

from steadfit import RobustRegressor
from steadfit.core import notices
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.progress import Progress
from steadfit.inference.sandwich import infer
from steadfit.inference.scores import ErrorModel


def fitted(X, y, weight=None, clusters=None, weight_type=None, **options):
    """The estimator, its fit and the row blocks."""
    keys = None if clusters is None else np.reshape(clusters, (len(y), -1))
    weight = np.ones(len(y)) if weight is None else weight
    source = ArrayBlocks(X, y, weight, width=X.shape[1] + 1, progress=Progress(), clusters=keys)
    model = RobustRegressor(**options)
    powers = model._expect_columns([f"x{at}" for at in range(X.shape[1])])
    with notices.holding():
        fit = model._fit_blocks(source, powers, 1e-16, None, False, weight_type=weight_type)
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
