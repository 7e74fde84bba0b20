"""The command line on a large CSV file, against reading it with pandas and fitting the arrays.

Usage: files.py [ROWS]. Each program runs in a process of its own, so both pay for their imports.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from tools import print_table

from steadfit import simulate

N_FEATURES, REPEATS = 20, 9
BY_HAND = """
import sys, pandas, steadfit
table = pandas.read_csv(sys.argv[1])
steadfit.RobustRegressor().fit(table.drop(columns="y").to_numpy(), table["y"].to_numpy())
"""


def write_table(path, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_FEATURES))
    X, y, _ = simulate.leverage_cluster(X, X.sum(axis=1) + rng.normal(size=n_rows), width=1)
    names = [*(f"x{place}" for place in range(N_FEATURES)), "y"]
    pd.DataFrame(np.column_stack([X, y]).round(6), columns=names).to_csv(path, index=False)


def measured(arguments):
    """The seconds and the peak gigabytes of a Python process."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - began, usage.ru_maxrss * unit / 1e9


def main():
    n_rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        # A process's peak memory starts from its parent's, so this one must stay small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_table, path, n_rows).result()
        command = ["-m", "steadfit", "fit", path, "--target", "y"]
        programs = {
            "pandas, then RobustRegressor": ["-c", BY_HAND, path],
            "steadfit fit": command,
            "steadfit fit --report": [*command, "--report", Path(folder) / "report.html"],
        }
        runs = np.array([list(map(measured, programs.values())) for _ in range(REPEATS)])
    seconds, memory = np.median(runs, axis=0).T
    rows = [
        [name, f"{own:.1f}", f"{own / seconds[0]:.2f}", f"{peak:.2f}"]
        for name, own, peak in zip(programs, seconds, memory, strict=True)
    ]
    title = f"{n_rows:,} x {N_FEATURES}, 10% bad leverage; medians of {REPEATS} runs"
    print_table(title, ["program", "seconds", "ratio", "peak GB"], rows)


if __name__ == "__main__":
    main()
