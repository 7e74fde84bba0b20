"""The best trimmed losses by brute force, and samples on which to compare them."""

import warnings
from itertools import combinations

import numpy as np
from samples import plane

from steadfit import SoSRegressor, SteadfitWarning, simulate


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def trimmed_loss(residuals, contamination, power=2):
    n = residuals.shape[-1]
    return np.sort(np.abs(residuals) ** power)[..., : n - int(contamination * n)].sum(axis=-1) / n


def best_squared(X, y, contamination):
    """Least squares on every subset: the least trimmed loss, and its coefficients."""
    Z, n = with_ones(X), len(y)
    kept = np.array(list(combinations(range(n), n - int(contamination * n))))
    coefs = np.linalg.solve(Z[kept].mT @ Z[kept], Z[kept].mT @ y[kept][..., None])[..., 0]
    return _best(coefs, Z, y, contamination, 2)


def best_absolute(X, y, contamination):
    """Some best fit passes through as many rows as it has coefficients, so try all of those."""
    Z = with_ones(X)
    through = np.array(list(combinations(range(len(y)), Z.shape[1])))
    return _best(np.linalg.solve(Z[through], y[through][..., None])[..., 0], Z, y, contamination, 1)


def _best(coefs, Z, y, contamination, power):
    losses = trimmed_loss(y - coefs @ Z.T, contamination, power)
    return losses.min(), coefs[losses.argmin()]


def standardized(X, y):
    """The rows in the units that ``norm_bound`` is documented to use."""
    table = np.column_stack([X, y])
    table = table - np.median(table, axis=0)
    unit = np.median(np.abs(table), axis=0)
    return (table / unit)[:, :-1], (table / unit)[:, -1], unit[-1]


def clustered(n=30, d=2, *, seed=0, contamination=0.1, leverage=10, shift=50):
    X, y, _ = plane(n, d, seed=seed)
    options = {"leverage": leverage, "shift": shift, "random_state": seed}
    return simulate.leverage_cluster(X, y, contamination, **options)


def fit_sos(X, y, sample_weight=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SteadfitWarning)
        return SoSRegressor(**options).fit(X, y, sample_weight)
