"""What it costs to be refused past each limit on size, and to be served at ten times a usual size.

Usage: limits.py [refusals | growth] [WORDS ...]. For a short run, WORDS keep the cases whose names
hold any of them. Each case runs in a process of its own with one BLAS thread. It needs Linux, which
enforces the memory cap.
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path

# As the command does under a limit on addresses. It must be set before Arrow is loaded.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tools import print_table

import steadfit
from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.files.writing import write_table

CAP = 2 * 10**9
REASONS = ("limit", "Only binary", "identifier", "up to 1,024", "to 2,500", "sheet holds")
REASONS += ("At most", "at most", "to 200 models")


def arrays(n_rows, n_features):
    """A linear model with one response in twenty far out."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, :5].sum(axis=1) + rng.normal(size=n_rows) + 30 * (rng.random(n_rows) < 0.05)


def table(n_rows, n_features=2, n_levels=3):
    X, y = arrays(n_rows, n_features)
    g, h = np.random.default_rng(1).choice([f"c{k}" for k in range(n_levels)], size=(2, n_rows))
    return pd.DataFrame(X).add_prefix("x").assign(y=y, g=g, h=h)


def summed(template, count):
    return " + ".join(map(template.format, range(count)))


# Each of these makes the input, and returns the call that is measured.


def fitting(kind, n_rows, n_features, **options):
    X, y = arrays(n_rows, n_features)
    if "Classifier" in kind or "Logistic" in kind:
        y = y > 0
    if options.get("family") == "poisson":
        y = np.random.default_rng(1).poisson(np.exp(X[:, 0] / 2)) + 100 * (y > 15)
    return partial(getattr(steadfit, kind)(**options).fit, X, y)


def classes(count):
    return partial(steadfit.ShrinkageClassifier().fit, arrays(count, 2)[0], np.arange(count))


def tails(n_rows, n_features, **options):
    return partial(steadfit.hypercontractivity, *arrays(n_rows, n_features), **options)


def certifying(n_rows):
    X, y = arrays(n_rows, 10)
    model = steadfit.RobustRegressor().fit(X[:1_000], y[:1_000])
    return partial(steadfit.certify, model, X, y, contamination=0.1)


def formula(terms, *shape, **options):
    return partial(steadfit.fit, f"y ~ {terms}", table(*shape), **options)


def panel(n_rows, n_features=2):
    """Ten rows to a firm, and a hundred years."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(np.column_stack(arrays(n_rows, n_features)))
    rows = rows.add_prefix("x").rename(columns={f"x{n_features}": "y"})
    return rows.assign(firm=np.arange(n_rows) // 10, year=rng.integers(100, size=n_rows))


def on_panel(terms, *shape, **options):
    return partial(steadfit.fit, f"y ~ {terms}", panel(*shape), **options)


def many_cells(n_rows, n_features):
    """Made without a copy, for which there is no room."""
    cells = np.random.default_rng(0).random((n_features + 1, n_rows))
    rows = pd.DataFrame(cells.T, columns=[*(f"x{at}" for at in range(n_features)), "y"], copy=False)
    rows["firm"] = np.arange(n_rows) % 1_000
    return partial(steadfit.fit, f"y ~ {summed('x{}', n_features)} | firm", rows)


def each(n_groups, group_rows):
    rows = table(n_groups * group_rows).assign(g=np.arange(n_groups).repeat(group_rows))
    return partial(steadfit.fit_each, "y ~ x0 + x1", rows, by="g")


def removing(n_rows, n_features):
    return partial(steadfit.stability, *arrays(n_rows, n_features))


def checking(n_rows):
    rows = table(n_rows, 10)
    return partial(steadfit.fit("y ~ .", rows[:1_000]).check, rows)


def comparing(n_models):
    return partial(steadfit.compare, [formula("x0", 100)()] * n_models)


def saved(n_features):
    rows = table(4 * n_features, n_features)
    steadfit.fit("y ~ .", rows, contamination=0).save("model.json")
    return partial(steadfit.load, "model.json")


def saved_with(factors):
    load, path = saved(10), Path("model.json")
    document = json.loads(path.read_text())
    document["encoding"]["factors"] += factors
    path.write_text(json.dumps(document))
    return load


def spline(n_knots):
    argument = {"type": "column", "name": "x0"}
    return {"type": "natural_spline", "argument": argument, "knots": [*range(n_knots)], "first": 0}


def nested(depth):
    call = {"type": "column", "name": "x0"}
    for _ in range(depth):
        call = {"type": "call", "function": "abs", "arguments": [call]}
    return call


def long_file(n_bytes):
    with open("model.json", "wb") as stream:
        stream.truncate(n_bytes)
    return partial(steadfit.load, "model.json")


def workbook(n_rows):
    return partial(write_table, table(n_rows), Path("rows.xlsx"), Progress())


REFUSALS = {
    "`RobustRegressor`, 1,000 x 50,000": lambda: fitting("RobustRegressor", 1_000, 50_000),
    "`RobustRegressor`, degree 10^9": lambda: fitting("RobustRegressor", 1_000, 20, degree=10**9),
    "classifier, 1,000 x 50,000": lambda: fitting("RobustPolynomialClassifier", 1_000, 50_000),
    "classifier, 100,000 x 100": lambda: fitting("RobustPolynomialClassifier", 100_000, 100),
    "`hypercontractivity`, 1,000 x 50,000": lambda: tails(1_000, 50_000),
    "`SoSRegressor`, 1,000 x 50,000": lambda: fitting("SoSRegressor", 1_000, 50_000),
    "`RobustGLM`, 1,000 x 50,000": lambda: fitting("RobustGLM", 1_000, 50_000, family="poisson"),
    "`fit`, 100 x 50,000": lambda: formula(".", 100, 50_000),
    "`stability`, 5,000 x 1,000": lambda: removing(5_000, 1_000),
    "`stability`, 3,000,000 x 20": lambda: removing(3_000_000, 20),
    "`stability`, 400 ranges on 50,000 rows": lambda: removing(50_000, 399),
    "9 absorbed effects": lambda: on_panel(f"x9 | {summed('x{}', 9)}", 100_000, 10),
    "absorbed effects, 1,000 features": lambda: on_panel(
        f"{summed('x{}', 1_000)} | firm", 10_000, 1_000
    ),
    "absorbed effects, 1,000,000 x 100": lambda: many_cells(1_000_000, 100),
    "`fit_each`, 500,000 groups": lambda: each(500_000, 4),
    "`compare`, 100,000 models": lambda: comparing(100_000),
    "1,000,000 classes": lambda: classes(1_000_000),
    "10^12 candidates": lambda: fitting("ShrinkageRegressorCV", 100, 5, alpha=range(10**12)),
    "10^6 workers": lambda: fitting("ShrinkageRegressorCV", 100, 5, n_jobs=10**6),
    "formula of 10 MB": lambda: formula(summed("x{}", 1_000_000), 100),
    "formula of 10,000 operators": lambda: formula(summed("x{}", 10_000), 100, 10_000),
    "formula of 2^40 products": lambda: formula(summed("x{}", 40).replace("+", "*"), 100, 40),
    "formula with a power of 10^9": lambda: formula("(x0 + x1)**1000000000", 100),
    "formula crossing 40 factors": lambda: formula(summed("x{}", 40).replace("+", ":"), 100, 40),
    "formula of 45,000 interactions": lambda: formula("(. - g - h)**2", 100, 300),
    "formula 30,000 operations deep": lambda: formula(f"I({'+'.join(['x0'] * 30_000)})", 100),
    "formula of 160,000 dummies": lambda: formula("g * h", 200_000, 2, 400),
    "formula of 200,000 categories": lambda: formula("C(x0)", 200_000),
    "formula listing 10^9 categories": lambda: formula("C(g, levels=range(10**9))", 100),
    "formula with `df` of 10^9": lambda: formula("bs(x0, df=10**9)", 200_000),
    "formula of 20 wide splines": lambda: formula(summed("bs(x{}, df=2000)", 20), 200_000, 20),
    "formula of 20 high powers": lambda: formula(summed("poly(x{}, 2000)", 20), 200_000, 20),
    "formula of 2 crossed splines": lambda: formula("cr(x0, df=2000):cr(x1, df=2000)", 200_000),
    "saved model of 10 GB": lambda: long_file(10**10),
    "saved model, 1,000,000 knots": lambda: saved_with([spline(1_000_000)]),
    "saved model, 1,000 wide splines": lambda: saved_with([spline(2_000)] * 1_000),
    "saved model, 300 calls deep": lambda: saved_with([nested(300)]),
    "workbook of 2,000,000 rows": lambda: workbook(2_000_000),
}
# A name, the usual size, the power of the size that the arithmetic grows with, and the job.
GROWTH = [
    ("`RobustRegressor`, n x 10", 200_000, 1, lambda n: fitting("RobustRegressor", n, 10)),
    ("`RobustRegressor`, 10,000 x n", 20, 2, lambda n: fitting("RobustRegressor", 10_000, n)),
    ("`SoSRegressor`, n x 2", 200, 1, lambda n: fitting("SoSRegressor", n, 2)),
    (
        "`RobustPolynomialClassifier`, n x 5",
        20_000,
        1,
        lambda n: fitting("RobustPolynomialClassifier", n, 5),
    ),
    ("`hypercontractivity`, n x 5", 10_000, 1, lambda n: tails(n, 5)),
    ("`certify`, n x 10", 200_000, 1, certifying),
    ("`Shrinker`, n x 20", 100_000, 1, lambda n: fitting("Shrinker", n, 20)),
    ("`ShrinkageRegressor`, n x 20", 100_000, 1, lambda n: fitting("ShrinkageRegressor", n, 20)),
    (
        "`ShrinkageRegressor(0.5)`, 500 x n",
        5_000,
        1,
        lambda n: fitting("ShrinkageRegressor", 500, n, alpha=0.5),
    ),
    ("`ShrinkageClassifier`, n x 20", 50_000, 1, lambda n: fitting("ShrinkageClassifier", n, 20)),
    ("`ShrinkageRegressorCV`, n x 20", 2_000, 1, lambda n: fitting("ShrinkageRegressorCV", n, 20)),
    ("`fit`, n rows of 12 columns", 100_000, 1, lambda n: formula(".", n, 10)),
    ("`fit`, 5,000 rows in n categories", 20, 2, lambda n: formula("x0 + g", 5_000, 2, n)),
    (
        "`fit` by shrinkage, 100 rows of n named terms",
        290,
        1,
        lambda n: formula(summed("x{}", n), 100, n, method="shrinkage", alpha=1.0),
    ),
    (
        "`RobustGLM` for counts, n x 10",
        50_000,
        1,
        lambda n: fitting("RobustGLM", n, 10, family="poisson"),
    ),
    (
        "`RobustLogisticRegression`, n x 10",
        50_000,
        1,
        lambda n: fitting("RobustLogisticRegression", n, 10),
    ),
    ("`RobustLassoCV`, n x 50", 2_000, 1, lambda n: fitting("RobustLassoCV", n, 50)),
    ("`RobustLassoCV`, 200 x n", 1_000, 1, lambda n: fitting("RobustLassoCV", 200, n)),
    ("`stability`, n x 5", 20_000, 1, lambda n: removing(n, 5)),
    ("`fit` with clusters, n rows", 100_000, 1, lambda n: on_panel("x0 + x1", n, cluster="firm")),
    (
        "`fit` with absorbed effects, n rows",
        50_000,
        1,
        lambda n: on_panel("x0 + x1 | firm + year", n),
    ),
    ("`check`, n rows of 12 columns", 100_000, 1, checking),
    ("`fit_each`, n groups of 50 rows", 30, 1, lambda n: each(n, 50)),
    ("`load`, n terms", 50, 2, saved),
]


def refusal(name):
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    call, began = REFUSALS[name](), time.process_time()
    try:
        call()
        outcome = "ACCEPTED"
    except InputError as error:
        is_for_size = any(words in str(error) for words in REASONS)
        outcome = "refused" if is_for_size else f"REFUSED FOR ANOTHER REASON: {error}"
    except MemoryError:
        outcome = "OUT OF MEMORY"
    return outcome, time.process_time() - began


def cost(place, factor):
    """A small run comes first, so that loading modules and compiled code is not counted."""
    _, usual, _, job = GROWTH[place]
    job(usual // 10)()
    call, began = job(usual * factor), time.process_time()
    call()
    return (time.process_time() - began,)


def _measured(work):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        return *work(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def apart(work, *arguments):
    """The results of ``work`` in a new process, and then that process's peak gigabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_measured, partial(work, *arguments)).result()


def refusal_row(name):
    outcome, seconds, peak = apart(refusal, name)
    return [name, outcome, f"{seconds:.2f}", f"{peak:.2f}"]


def growth_row(place):
    name, usual, power, _ = GROWTH[place]
    (small, low), (large, high) = apart(cost, place, 1), apart(cost, place, 10)
    times = [f"{small:.2f}, {large:.2f}", f"{large / small:.1f}", str(10**power)]
    return [name, f"{usual:,}", *times, f"{low:.2f}, {high:.2f}"]


def main():
    part, words = "".join(sys.argv[1:2]), sys.argv[2:] or [""]

    def is_wanted(name):
        return any(word in name for word in words)

    if part != "growth":
        rows = (refusal_row(name) for name in REFUSALS if is_wanted(name))
        header = ["input", "outcome", "CPU seconds", "peak GB"]
        print_table(f"Past the limits, within {CAP / 1e9:g} GB of address space", header, rows)
    if part != "refusals":
        rows = (growth_row(place) for place, case in enumerate(GROWTH) if is_wanted(case[0]))
        header = ["job", "n", "CPU seconds", "ratio", "ratio of the work", "peak GB"]
        print_table("At n and at 10 n", header, rows)


if __name__ == "__main__":
    main()
