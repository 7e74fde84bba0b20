"""Samples from a generalised linear model whose coefficients are known."""

import numpy as np
from scipy.special import expit

FAMILIES = ["binomial", "poisson", "gamma", "negative_binomial"]
SHAPE = 4.0


def responses(family, eta, rng):
    if family == "binomial":
        return 1.0 * (rng.random(len(eta)) < expit(eta))
    mean = np.exp(eta) * (1 if family == "poisson" else rng.gamma(SHAPE, 1 / SHAPE, len(eta)))
    return mean if family == "gamma" else 1.0 * rng.poisson(mean)


def sample(family, n_rows=1000, n_features=4, seed=0):
    """Features, responses, and the intercept and slopes. Only the first slope is not 0."""
    rng = np.random.default_rng(seed)
    X, truth = rng.normal(size=(n_rows, n_features)), np.zeros(n_features + 1)
    truth[:2] = (-0.3, 1.5) if family == "binomial" else (2.0, 0.6)
    return X, responses(family, truth[0] + X @ truth[1:], rng), truth


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def distance(model, other):
    return np.linalg.norm(coefficients(model) - coefficients(other))
