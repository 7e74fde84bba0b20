"""Samples with unit noise whose best linear fit is known."""

from dataclasses import replace
from itertools import product

import numpy as np
from tools import Problem

from steadfit import simulate

# Each law has mean 0 and variance 1, and no correlation with the features.
NOISES = {
    "normal": lambda rng, Z: rng.normal(size=len(Z)),
    "t3": lambda rng, Z: rng.standard_t(3, len(Z)) / np.sqrt(3),
    "skewed": lambda rng, Z: rng.exponential(size=len(Z)) - 1,
    "heteroscedastic": lambda rng, Z: rng.normal(size=len(Z)) * np.sqrt(0.2 + 0.8 * Z[:, 0] ** 2),
    "curved": lambda rng, Z: 0.8 * rng.normal(size=len(Z)) + 0.6 * (Z[:, 0] ** 2 - 1) / np.sqrt(2),
}
FEATURES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "t4": lambda rng, n, d: rng.standard_t(4, (n, d)),
    "lognormal": lambda rng, n, d: rng.lognormal(size=(n, d)),
    "half dummies": lambda rng, n, d: np.hstack(
        [rng.normal(size=(n, d - d // 2)), rng.random((n, d // 2)) < 0.3]
    ),
}


def clean(n, d, rng, *, features="normal", noise="normal"):
    Z = FEATURES[features](rng, n, d)
    truth = rng.normal() + Z @ rng.normal(size=d)
    # Continuous columns are mixed, so that no estimator can lean on the coordinates.
    X = Z if features == "half dummies" else Z @ rng.normal(size=(d, d)) + 10
    return Problem(X, truth + NOISES[noise](rng, Z), X, truth)


def attacked(problem, attack, share, rng, **options):
    X, y, _ = attack(problem.X, problem.y, share, random_state=rng, **options)
    return replace(problem, X=X, y=y)


def clusters(n, d, share, rng, features="normal"):
    """Tight, wide, mirrored and adaptive clusters, from next to the bulk to far from it."""
    shapes = [
        (simulate.leverage_cluster, {"width": 0.1}),
        (simulate.leverage_cluster, {"width": 0.7}),
        (simulate.leverage_cluster, {"width": 0.3, "mirrored": True}),
        (simulate.adaptive_adversary, {"width": 0.2}),
    ]
    return [
        attacked(
            clean(n, d, rng, features=features),
            attack,
            share,
            rng,
            leverage=leverage,
            shift=shift,
            **options,
        )
        for (attack, options), leverage, shift in product(
            shapes, [1.5, 2.5, 4, 12], [2.5, 4, 7, 40]
        )
    ]


def second_plane(n, d, share, rng):
    """Ordinary features, and almost noise-free responses on a plane that crosses the true one."""
    problem, bad = clean(n, d, rng), slice(int(share * n))
    tilt = problem.X[:, 0] - problem.X[:, 0].mean()
    problem.y[bad] = (problem.truth + 2.5 * tilt / tilt.std() + 0.05 * rng.normal(size=n))[bad]
    return problem


def captured_column(n, d, share, rng):
    """A mostly-zero column in which far bad rows outnumber the honest nonzero ones."""
    problem, bad = clean(n, d, rng), slice(int(share * n))
    sparse = rng.lognormal(size=n) * (rng.random(n) < share / 2)
    clean_X = np.column_stack([problem.X, sparse])
    X, y = clean_X.copy(), problem.y + sparse
    X[bad, -1], y[bad] = 10 + rng.normal(size=n)[bad], problem.y[bad] - 40
    return Problem(X, y, clean_X, problem.truth + sparse)
