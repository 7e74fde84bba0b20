"""Seeded samples, and ways of judging a fit, that several test files use."""

import warnings

import numpy as np

from steadfit import RobustRegressor, SteadfitWarning


def plane(n=300, d=3, *, seed=0, noise=1.0):
    """Normal features, a noisy linear response, and its mean."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    mean = 1.5 + X @ np.resize([2.0, -1.0, 0.5], d)
    return X, mean + noise * rng.normal(size=n), mean


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def fit_quietly(X, y, sample_weight=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SteadfitWarning)
        return RobustRegressor(**options).fit(X, y, sample_weight)
