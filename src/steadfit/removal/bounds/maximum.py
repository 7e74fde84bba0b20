"""Step 4: bounds on ``max sum_S (f_i + 2 v_i.W) - |W|^2``, over ``W`` and sets of ``k`` rows."""

import numpy as np

from steadfit.core.arrays import EPSILON, TINY, Floats
from steadfit.removal.bounds.grams import top

MOST_PAIRED_ROWS = 400
WIDENINGS = 1 + np.geomspace(1e-3, 3, 30)


def by_pairs(mu: Floats, v: Floats, k: int) -> float:
    """The best ``W`` gives ``sum_i (mu_i + sum_j v_i.v_j)`` over S. Let each i pick its own j."""
    products = v @ v.T
    own = products.diagonal().copy()
    np.fill_diagonal(products, 0)
    rounding = 4 * (k + v.shape[1]) * k * EPSILON * own.sum()
    return float(top(mu + own + top(products, k - 1), k) + rounding)


class Parabolas:
    """Puts the parabola ``(x + s)^2 / 4s`` over each row's hinge ``x+``, where ``x = mu + 2 v.W``.

    Any positive widths ``s`` give a bound. The best are ``sqrt(E x^2)`` for a ``W`` that is random,
    with mean ``centre`` and covariance ``blur @ blur.T``, and each call moves those towards the
    worst case. So tuning can loosen a bound, but cannot falsify it.
    """

    def __init__(self) -> None:
        self.centre, self.blur = np.zeros(0), np.zeros((0, 0))

    def bound(self, mu: Floats, v: Floats, k: int) -> tuple[float, float]:
        """A bound on ``max sum x+ - |W|^2``, and how far to raise the threshold next time."""
        n, d = v.shape
        typical = np.abs(mu).mean() + np.square(v).sum() / n + TINY**0.25
        if not len(self.centre):
            self.centre = v[mu > 0].sum(axis=0)
            self.blur = np.eye(d) * 0.1 * typical / (np.linalg.norm(v) / n**0.5 + TINY**0.25)
        x = mu + 2 * v @ self.centre
        variance = 4 * np.square(v @ self.blur).sum(axis=1) + (1e-6 * typical) ** 2
        s = np.sqrt(x * x + variance)
        scaled = v / np.sqrt(s)[:, None]
        curvature, axes = np.linalg.eigh(scaled.T @ scaled)
        bound = _summit(mu, v, s, curvature, axes)

        rise = _threshold(x, variance, k)
        x -= rise
        self.centre = (1 + x / np.sqrt(x * x + variance)) / 2 @ v
        self.blur = (axes * np.clip(curvature / 0.9, 0.5, 2) ** 1.5) @ (axes.T @ self.blur)
        return bound, rise


def _summit(mu: Floats, v: Floats, s: Floats, curvature: Floats, axes: Floats) -> float:
    """``sum (mu + s)^2 / 4s + b' A^-1 b``, for the best multiple of ``s`` that makes A positive.

    ``A = I - sum v v' / s``, whose sum has the given eigenvalues and vectors, and
    ``b = sum v (mu + s) / 2s``.
    """
    slip = 8 * (len(mu) + v.shape[1]) * (v.shape[1] + 1) * EPSILON
    curvature = curvature + slip * np.abs(curvature).sum()
    least = curvature[-1] * (1 + 1e-4)
    times = np.append(max(least, 1), max(least, 0.5) * WIDENINGS)
    b = np.outer(1 / times, (mu / s) @ v @ axes / 2) + v.sum(axis=0) @ axes / 2
    quadratic = (b * b / (1 - curvature / times[:, None])).sum(axis=1)
    positive = (mu @ (mu / s) / times + s.sum() * times) / 4 + quadratic
    return float(positive.min() * (1 + slip) + mu.sum() / 2)


def _threshold(x: Floats, variance: Floats, k: int) -> float:
    """Newton's steps to the shift at which the smoothed hinges count ``k`` rows."""
    ranks = [max(len(x) - count, 0) for count in (k + k // 4 + 1, 3 * k // 4 or 1)]
    low, high = np.partition(x, ranks)[ranks]
    shift = 0.0
    for _ in range(3):
        s = np.sqrt((x - shift) ** 2 + variance)
        excess = (1 + (x - shift) / s).sum() - 2 * k
        shift = min(max(shift + excess / (variance / s / s / s).sum(), min(low, 0)), max(high, 0))
    return shift
