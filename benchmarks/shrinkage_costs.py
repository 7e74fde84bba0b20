"""The cross-validated fit's time beside GridSearchCV's, and the memory that fits allocate."""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from shrinkage_paper import FLIP_PROBABILITY, HEAVY, flipped_sample, linear_sample
from sklearn.model_selection import GridSearchCV
from tools import print_table

from steadfit import (
    ShrinkageClassifier,
    ShrinkageClassifierCV,
    ShrinkageRegressor,
    ShrinkageRegressorCV,
    Shrinker,
)

TUNING = ["alpha", "norm", "feature_threshold", "response_threshold"]


def seconds(model, X, y):
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def race(searched, stated, X, y):
    """GridSearchCV gets the very candidates that the CV estimator tried, and the same folds."""
    ours = min(seconds(searched, X, y) for _ in range(2))
    names = [name for name in TUNING if name in stated.get_params()]
    candidates = pd.DataFrame(searched.cv_results_)[names].to_dict("records")
    grid = [{name: [value] for name, value in one.items()} for one in candidates]
    theirs = seconds(GridSearchCV(stated, grid, error_score="raise"), X, y)
    return [f"{len(grid)}", f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"]


def search_rows():
    small_grid = {"feature_threshold": [1.5, 3, None], "response_threshold": [1.5, 3, None]}
    regressor = ShrinkageRegressorCV(np.geomspace(1, 0.03, 10), **small_grid)
    X, y, _ = linear_sample(**HEAVY, n=500, seed=0)
    yield ["linear, 500 x 1,000, a stated grid", *race(regressor, ShrinkageRegressor(), X, y)]
    flips = {"flip_probability": FLIP_PROBABILITY}
    X, y, _ = flipped_sample("t2.1", 2000, 0, np.repeat([0.5, -0.5], 5))
    cells = race(ShrinkageClassifierCV(**flips), ShrinkageClassifier(**flips), X, y)
    yield ["logistic, 2,000 x 10, the default grid", *cells]


def peak_bytes(model, X, y):
    model.fit(X[:100, :5], y[:100])  # Loads the compiled loops.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memory_rows():
    rng = np.random.default_rng(0)
    dense_shapes = [(500, 1000, 1), (4000, 500, 1), (50_000, 20, 1), (50_000, 5, 1)]
    sparse_shapes = [(10_000, 20_000, 2e-3), (10_000, 20_000, 6e-3), (2_000, 200_000, 1e-3)]
    for n, d, density in [*dense_shapes, *sparse_shapes]:
        if density == 1:
            X = rng.standard_t(4.1, (n, d))
            name, size = f"{n:,} x {d:,}", X.nbytes
        else:
            X = sparse.random_array((n, d), density=density, format="csr", random_state=0)
            name = f"{n:,} x {d:,}, {X.nnz:,} non-zeros"
            size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
        eta = X @ (np.arange(d) < 5) / np.sqrt(density)
        y, labels = eta + rng.standard_t(2.1, n), eta + rng.logistic(size=n) > 0
        alpha, features = 0.05 * np.sqrt(density), {"feature_threshold": [2, None]}
        fits = [
            (Shrinker(), y),
            (ShrinkageRegressor(alpha), y),
            (ShrinkageClassifier(alpha), labels),
            (ShrinkageRegressorCV(**features, response_threshold=[2, None]), y),
            (ShrinkageClassifierCV(**features), labels),
        ]
        yield [name, *(f"{peak_bytes(model, X, target) / size:.2f}" for model, target in fits)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cost", choices=["search", "memory"])
    warnings.simplefilter("ignore")
    if parser.parse_args().cost == "search":
        header = ["problem", "candidates", "CV estimator", "GridSearchCV", "times as fast"]
        print_table("Seconds", header, search_rows())
    else:
        header = ["X", "Shrinker", "regressor", "classifier", "regressor, CV", "classifier, CV"]
        print_table("Peak allocation over the size of X", header, memory_rows())


if __name__ == "__main__":
    main()
