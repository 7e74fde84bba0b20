"""Gaps at sizes that no program reaches, and gaps and certificates on real tables."""

import time
import warnings

import numpy as np
import pandas as pd
import problems
import statsmodels.api as sm
from threadpoolctl import threadpool_limits
from tools import print_table

from steadfit import RobustRegressor, SoSRegressor, certify, simulate

# The share in a cluster, its leverage and shift, and the share that is stated.
CLUSTERS = [
    (0.05, 10, 50, 0.05),
    (0.05, 10, 50, 0.06),
    (0.10, 10, 50, 0.10),
    (0.05, 10, 50, 0.10),
    (0.00, 10, 50, 0.10),
    (0.05, 3, 3, 0.05),
]
TARGETS = {
    "fair": "affairs",
    "randhie": "mdvis",
    "grunfeld": "invest",
    "ccard": "AVGEXP",
    "engel": "foodexp",
    "anes96": "PID",
    "stackloss": "STACKLOSS",
    "statecrime": "murder",
}
LARGE_TABLES = {"fair": ["occupation", "occupation_husb"], "randhie": [], "anes96": ["educ"]}


def timed_gap(contamination, X, y):
    began = time.process_time()
    gap = SoSRegressor(contamination).fit(X, y).gap_
    return f"{gap:.2%}, {time.process_time() - began:.1f} s"


def simulated_rows():
    for share, leverage, shift, stated in CLUSTERS:
        rng = np.random.default_rng(0)
        clean = problems.clean(100_000, 19, rng)
        X, y, _ = simulate.leverage_cluster(
            clean.X, clean.y, share, leverage=leverage, shift=shift, random_state=rng
        )
        yield [f"{share:.0%}", f"{leverage}, {shift}", f"{stated:.0%}", timed_gap(stated, X, y)]


def growth_rows():
    for n in (100_000, 1_000_000):
        clean = problems.clean(n, 19, np.random.default_rng(0))
        X, y, _ = simulate.leverage_cluster(clean.X, clean.y, 0.05, shift=50)
        yield [f"{n:,}", timed_gap(0.06, X, y)]


def table(name, factors=()):
    rows = getattr(sm.datasets, name).load_pandas().data.select_dtypes("number")
    X = pd.get_dummies(rows.drop(columns=TARGETS[name]), columns=list(factors), drop_first=True)
    return X, rows[TARGETS[name]]


def real_rows():
    for name, factors in LARGE_TABLES.items():
        X, y = table(name, factors)
        yield [name, f"{len(y):,} x {X.shape[1] + 1}", *(timed_gap(c, X, y) for c in (0.01, 0.05))]


def certificate_rows():
    for name in TARGETS:
        X, y = table(name)
        model, cells = RobustRegressor().fit(X, y), []
        squares = np.sort(np.square(y - model.predict(X)))
        for share in (0, 0.01, 0.05, 0.1):
            certificate = certify(model, X, y, contamination=share)
            floor = squares[: len(y) - int(share * len(y))].sum() / len(y)
            ratio = (
                "refuted" if certificate.is_refuted else f"{certificate.error_bound / floor:.2f}"
            )
            cells.append(f"{ratio} ({certificate.least_kurtosis:.1f})")
        yield [name, *cells]


def main():
    warnings.simplefilter("ignore")
    header = ["in a cluster", "leverage, shift", "stated", "gap, CPU time"]
    print_table("100,000 x 20, normal features", header, simulated_rows())
    print_table("20 coefficients, 5% far and 6% stated", ["rows", "gap, CPU time"], growth_rows())
    header = ["table", "rows x coefficients", "1% stated", "5% stated"]
    print_table("Real tables: gap and CPU time", header, real_rows())
    title = "certify's bound over the least possible error (and the least possible kurtosis)"
    print_table(title, ["table", "0%", "1%", "5%", "10%"], certificate_rows())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
