"""How tight `steadfit.stability`'s ranges are, and what they cost.

python benchmarks/stability.py [real] [simulated] [growth] [replaced]
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
import statsmodels.api as sm
from tools import print_table

import steadfit

SHARES = (0.001, 0.01, 0.05)
# The response, the coefficient whose sign is tested, and the columns taken as categories.
REAL = {
    "randhie": ("mdvis", "lncoins", []),
    "fair": ("affairs", "rate_marriage", ["occupation", "occupation_husb"]),
    "anes96": ("PID", "selfLR", ["educ", "income"]),
    "grunfeld": ("invest", "value", ["firm"]),
}


def real_table(name):
    """X, y, the columns that are numbers, and the one whose sign is tested."""
    target, tested, categories = REAL[name]
    data = getattr(sm.datasets, name).load_pandas().data
    X = pd.get_dummies(data.drop(columns=target), columns=categories, drop_first=True, dtype=float)
    return X, data[target], [column for column in X if column in data], tested


def simulated_table(kind, n_rows, n_coefficients):
    """Every coefficient is 0.1. The categories' shares go as 1 / rank^2."""
    rng = np.random.default_rng(0)
    n_numbers = n_coefficients - (39 if kind == "categories" else 1)
    size = (n_rows, n_numbers + 1)
    draws = rng.standard_t(3, size) if kind == "t3" else rng.normal(size=size)
    X, noise = np.exp(draws[:, 1:]) if kind == "lognormal" else draws[:, 1:], draws[:, 0]
    for n_levels in (30, 10) if kind == "categories" else ():
        shares = 1 / np.arange(1, n_levels + 1) ** 2
        level = rng.choice(n_levels, n_rows, p=shares / shares.sum())
        X = np.column_stack([X, level[:, None] == np.arange(1, n_levels)])
    numbers = [f"x{j}" for j in range(n_numbers)] if kind == "categories" else None
    return X, (1 + X.sum(axis=1)) / 10 + noise, numbers, "x0"


def timed(X, y, **options):
    """The result, its median of proved over attained width, and the CPU seconds."""
    began = time.process_time()
    result = steadfit.stability(X, y, **options)
    ratios = (result.upper - result.lower) / (result.attained_upper - result.attained_lower)
    return result, np.median(ratios), time.process_time() - began


def measured(name, X, y, numbers, tested):
    runs = [timed(X, y, remove=share, contrast=numbers) for share in SHARES]
    began = time.process_time()
    sign = runs[1][0].sign(tested)
    return [
        f"{name}, {len(X):,} x {X.shape[1] + 1}",
        *(f"{ratio:.3f}" if ratio < np.inf else "not proved" for _, ratio, _ in runs),
        " / ".join(f"{seconds:.1f}" for *_, seconds in runs),
        f"{sign.safe:,} / {len(sign.rows):,}",
        f"{time.process_time() - began:.1f}",
    ]


def print_ratios(rows):
    header = ["data", *(f"{share:.1%}" for share in SHARES), "seconds", "safe / changed", "seconds"]
    print_table("Median of proved over attained width, and one sign", header, rows)


def real():
    print_ratios(measured(name, *real_table(name)) for name in REAL)


def simulated():
    kinds = [("normal", 20), ("t3", 20), ("lognormal", 20), ("categories", 50)]
    print_ratios(measured(kind, *simulated_table(kind, 100_000, d)) for kind, d in kinds)


def growth():
    def line(n_rows, n_coefficients):
        _, ratio, seconds = timed(*simulated_table("normal", n_rows, n_coefficients)[:2])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
        size = f"{n_rows:,} x {n_coefficients}"
        return [size, f"{ratio:.3f}", f"{seconds:.1f}", f"{gigabytes:.2f}"]

    sizes = [(100_000, 20), (100_000, 50), (1_000_000, 20)]
    header = ["normal data", "ratio", "seconds", "peak GB so far"]
    print_table("Every coefficient, with 1% removed", header, (line(*size) for size in sizes))


def replaced():
    X, y, *_ = simulated_table("normal", 100_000, 20)
    X, y, is_bad = steadfit.simulate.leverage_cluster(X, y, 0.05, leverage=10, shift=50)
    truth = np.linalg.lstsq(np.column_stack([X, np.ones(len(y))])[~is_bad], y[~is_bad])[0]

    def line(share):
        result = steadfit.stability(X, y, remove=share, fence=6)
        holds = ((result.lower <= truth) & (truth <= result.upper)).all()
        half = np.median(result.upper - result.lower) / 2
        return [f"{share:.0%}", "refuted" if result.fence.is_refuted else f"{half:.3f}", str(holds)]

    header = ["stated", "median half-width", "holds the untouched rows' fit"]
    title = "5% of 100,000 x 20 replaced by a far cluster, with a fence of 6"
    print_table(title, header, map(line, (0.04, 0.06, 0.1)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, real, simulated, replaced)}
    for name in sys.argv[1:] or parts:
        parts[name]()
