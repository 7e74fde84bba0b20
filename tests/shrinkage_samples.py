"""Seeded samples with known coefficients, for the tests of the shrinkage estimators."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from steadfit import (
    ShrinkageClassifier,
    ShrinkageClassifierCV,
    ShrinkageRegressor,
    ShrinkageRegressorCV,
)

KINDS = ["gaussian", "huber", "poisson", "logistic", "weighted", "exact"]


def model(kind, *, searched=False, shrunk=True, **options):
    """The estimator for one of ``KINDS``."""
    is_regressor = kind in KINDS[:3]
    if not shrunk:
        options |= {"norm": None, "response_threshold": None} if is_regressor else {"norm": None}
    options |= {
        "huber": {"loss": "huber"},
        "poisson": {"family": "poisson"},
        "weighted": {"flip_probability": 0.1},
        "exact": {"flip_probability": 0.1, "likelihood": "exact"},
    }.get(kind, {})
    if is_regressor:
        return (ShrinkageRegressorCV if searched else ShrinkageRegressor)(**options)
    return (ShrinkageClassifierCV if searched else ShrinkageClassifier)(**options)


def truth(d):
    return np.pad([0.8, -0.6, 0.4], (0, d))[:d]


def response(kind, eta, rng):
    if kind in ("gaussian", "huber"):
        return eta + rng.normal(size=len(eta))
    if kind == "poisson":
        return 1.0 * rng.poisson(np.exp(eta.clip(max=6)))
    return flipped(rng.random(len(eta)) < expit(eta), 0 if kind == "logistic" else 0.1, rng)


def flipped(classes, flips, rng):
    first, second = np.resize(flips, 2)
    return 1.0 * (classes ^ (rng.random(len(classes)) < np.where(classes, second, first)))


def sample(kind, n=300, d=5, *, seed=0, degrees=None, density=1.0):
    """Normal or Student features, and a response from ``truth(d)`` with the intercept 0.3."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(degrees, (n, d)) if degrees else rng.normal(size=(n, d))
    X *= rng.random((n, d)) < density
    return X, response(kind, X @ truth(d) + 0.3, rng)


def parameters(fitted):
    return np.append(fitted.coef_, fitted.intercept_)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix
