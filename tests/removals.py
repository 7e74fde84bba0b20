"""Small awkward regressions, and what every removal of their rows does to a contrast."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import combinations

import numpy as np

import steadfit

KINDS = [
    *("normal", "heavy", "ties", "rare", "crossed", "sum coded", "weighted", "outlier"),
    *("origin", "exact", "typo", "near", "scales", "far origin"),
]


@dataclass(frozen=True)
class Case:
    """``X`` holds its own intercept. ``low[j]`` and ``high[j]`` are over at most ``j`` removals."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    contrast: np.ndarray
    k: int
    low: list
    high: list

    def audit(self):
        return steadfit.stability(
            self.X,
            self.y,
            remove=self.k,
            fit_intercept=False,
            contrast=self.contrast,
            sample_weight=self.weight,
        )

    def is_contradicted(self, result):
        return float(result.lower[0]) > self.low[-1] or float(result.upper[0]) < self.high[-1]

    def without(self, rows):
        """The contrast in exact arithmetic, or None if the other rows do not determine it."""
        kept = np.delete(np.arange(len(self.y)), rows)
        columns = [_whole(column[kept]) for column in (*self.X.T, self.y)]
        table, units = np.array([c for c, _ in columns]), [unit for _, unit in columns]
        system = (table[:-1] * _whole(self.weight[kept])[0]) @ table.T
        last = [Fraction(c) / unit for c, unit in zip(self.contrast, units, strict=False)]
        system = np.vstack([system, [*last, 0]])
        for j in range(len(system) - 1):
            if system[j, j]:
                system[j + 1 :] -= np.outer(system[j + 1 :, j] / Fraction(system[j, j]), system[j])
        return None if system[-1, :-1].any() else -system[-1, -1] * units[-1]


def _whole(values):
    """Integers, and the unit in which they are these values."""
    ratios = [value.as_integer_ratio() for value in values.tolist()]
    common = max(below for _, below in ratios)
    return np.array([above * common // below for above, below in ratios], object), Fraction(
        1, common
    )


@cache
def case(seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    k = int(rng.choice([1, 2, 3], p=[0.3, 0.45, 0.25]))
    n = int(rng.integers(10, (50, 30, 17)[k - 1]))
    X, y = _table(rng, kind, n)
    while (
        np.linalg.matrix_rank(X / (np.abs(X).max(axis=0) + 1e-300)) < X.shape[1]
        or X.shape[1] > n - k
    ):
        X, y = _table(rng, kind, n)
    d = X.shape[1]
    weight = 2.0 ** rng.integers(-3, 4, n) * 3 if kind == "weighted" else np.ones(n)
    contrast = np.eye(d)[rng.integers(d)] if seed % 3 else rng.choice([-1.0, 1, 2], d)

    # The product with `mix` is exact, so the tame columns show which subsets are the extreme ones.
    mix = np.eye(d)
    if kind == "near":
        mix[0, 1], mix[1, 1] = 1, 2.0 ** -rng.integers(10, 28)
    if kind == "far origin":
        mix[-1, 0] = 2.0 ** rng.integers(10, 30)
    if kind == "scales":
        mix, y = np.diag(2.0 ** rng.choice([-400, 0, 400], d)), y * 2.0 ** rng.choice([-400, 400])
    one = Case(X @ mix, y, weight, contrast, k, [], [])
    low = high = one.without([])
    for size in range(k + 1):
        subsets = np.array(list(combinations(range(n), size)), int)
        values = _values(X, y, weight, contrast @ np.linalg.inv(mix), subsets)
        if np.isnan(values).any():
            low, high = -np.inf, np.inf
        elif size:
            low = min(low, one.without(subsets[values.argmin()]))
            high = max(high, one.without(subsets[values.argmax()]))
        one.low.append(low)
        one.high.append(high)
    return one


def _table(rng, kind, n):
    d = int(rng.integers(1, 4))
    X, noise = rng.normal(size=(n, d)), rng.normal(size=n)
    if kind == "heavy":
        X, noise = rng.standard_t(2, (n, d)), rng.standard_t(1.5, n)
    if kind == "ties":
        X, noise = rng.integers(0, 3, (n, d)) * 1.0, rng.integers(-1, 2, n) * 1.0
    if kind in ("near", "far origin"):
        X = np.round(64 * X) / 64
    if kind == "outlier":
        X[0], noise[:2] = 10 * X[0], 100
    if kind == "typo":
        X[0, 0] = 10.0 ** rng.integers(2, 16)
    if kind == "exact":
        noise *= 10.0 ** -rng.integers(6, 20)
    for _ in range({"rare": 1, "sum coded": 1, "weighted": 1, "crossed": 2}.get(kind, 0)):
        level = rng.choice(3, (n, 1), p=[0.6, 0.28, 0.12])
        X = np.hstack([X, 1.0 * (level == [1, 2]) - (kind == "sum coded") * (level == 0)])
    X = X if kind == "origin" else np.column_stack([X, np.ones(n)])
    return X, X.clip(-99, 99) @ rng.integers(-1, 2, X.shape[1]) + noise


def _values(X, y, weight, contrast, subsets):
    """The contrast without each subset, or NaN where it is undetermined."""
    root = np.tile(np.sqrt(weight), (len(subsets), 1))
    np.put_along_axis(root, subsets, 0, axis=1)
    kept = root[:, :, None] * X
    unit = np.abs(kept).max(axis=1, keepdims=True) + ~kept.any(axis=1, keepdims=True)
    kept, aim = kept / unit, contrast / unit
    aim /= (size := np.abs(aim).max(axis=2, keepdims=True))
    response_weights = aim @ np.linalg.pinv(kept, 1e-11)
    is_missed = np.abs(response_weights @ kept - aim).max(axis=(1, 2)) > 1e-9
    return np.where(is_missed, np.nan, ((size * response_weights)[:, 0] * root) @ y)
