"""What tables and the command line cost beyond the estimator, as ratios in one run."""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from tools import print_table

import steadfit


def sample(n_rows, n_features):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_features))
    y = X.sum(axis=1) + rng.normal(size=n_rows) + 20 * (rng.random(n_rows) < 0.05)
    return X, y, pd.DataFrame(X).add_prefix("x").assign(y=y)


def medians(repeats, *jobs):
    """The jobs take turns, so that a change in the machine's speed falls on all."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat, place in np.ndindex(seconds.shape):
        began = time.perf_counter()
        jobs[place]()
        seconds[repeat, place] = time.perf_counter() - began
    return np.median(seconds, axis=0)


def one_fit():
    X, y, table = sample(200, 5)
    formula = "y ~ x0 + x1 + x2 + x3 + x4"
    arrays, fit, printed = medians(
        41,
        lambda: steadfit.RobustRegressor().fit(X, y),
        lambda: steadfit.fit(formula, table),
        lambda: str(steadfit.fit(formula, table).summary()),
    )
    yield "`fit`, 200 x 5", fit, "the estimator", arrays
    yield "the same, with its summary", printed, "the estimator", arrays


def groups():
    X, y, table = sample(100_000, 5)
    table["group"], parts = table.index // 100, np.arange(100_000).reshape(-1, 100)
    arrays, each = medians(
        5,
        lambda: [steadfit.RobustRegressor().fit(X[rows], y[rows]) for rows in parts],
        lambda: steadfit.fit_each("y ~ .", table, by="group").coefficients,
    )
    yield "`fit_each`, 1,000 groups of 100 x 5", each, "the estimator's 1,000 fits", arrays


def levels():
    table = sample(20_000, 5)[2].assign(level=np.arange(20_000) % 1000)
    table["y"] += np.sin(table["level"])
    dummies, absorbed = medians(
        3,
        lambda: steadfit.fit("y ~ . - level + C(level)", table).coefficients,
        lambda: steadfit.fit("y ~ . | level", table).coefficients,
    )
    yield "20,000 rows in 1,000 levels, as `C(level)`", dummies, "absorbing them", absorbed


def command():
    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        sample(200, 5)[2].to_csv(path := Path(folder) / "table.csv", index=False)
        imports, fit, helped = medians(
            9,
            python("-c", "import pandas, scipy.special"),
            python("-m", "steadfit", "fit", path, "--target", "y"),
            python("-m", "steadfit", "--help"),
        )
    yield "`steadfit fit`, 200 x 5", fit, "importing pandas and scipy.special", imports
    yield "`steadfit --help`", helped, "the same", imports


if __name__ == "__main__":
    warnings.simplefilter("ignore", steadfit.SteadfitWarning)
    parts = {part.__name__: part for part in (one_fit, groups, levels, command)}
    print_table(
        "Time beyond the estimator",
        ["job", "seconds", "against", "ratio"],
        (
            [job, f"{ours:.3g}", peer, f"{ours / theirs:.2f}"]
            for name in sys.argv[1:] or parts
            for job, ours, peer, theirs in parts[name]()
        ),
    )
