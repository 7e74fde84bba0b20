"""The command line on a large CSV file, against reading it with pandas and fitting the arrays.

Each program runs in a process of its own, so all pay for their imports. For a short run: files.py
--repeats 1. To compare with another version, put its source first in PYTHONPATH.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import Table, csv
from tools import print_table

from steadfit import simulate

N_FEATURES = 20
BY_HAND = """
import sys, pandas, steadfit
table = pandas.read_csv(sys.argv[1])
steadfit.RobustRegressor().fit(table.drop(columns="y").to_numpy(), table["y"].to_numpy())
"""
FRAME = """
import sys, pandas, steadfit
str(steadfit.fit("y ~ .", pandas.read_pickle(sys.argv[1])).summary())
"""


def write_table(path, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_FEATURES))
    X, y, _ = simulate.leverage_cluster(X, X.sum(axis=1) + rng.normal(size=n_rows), width=1)
    names = [*(f"x{place}" for place in range(N_FEATURES)), "y"]
    table = pd.DataFrame(np.column_stack([X, y]).round(6), columns=names)
    table.to_pickle(path.with_suffix(".pickle"))
    table.to_parquet(path.with_suffix(".parquet"))
    with path.open("wb") as stream:  # Arrow writes it many times faster than pandas.
        stream.write(",".join(names).encode() + b"\n")
        csv.write_csv(Table.from_pandas(table), stream, csv.WriteOptions(include_header=False))


def measured(arguments):
    """The seconds, the CPU seconds and the peak gigabytes of a Python process."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - began
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    chosen = parser.parse_args()
    n_rows, repeats = chosen.rows, chosen.repeats
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        # A process's peak memory starts from its parent's, so this one must stay small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_table, path, n_rows).result()
        command = ["-m", "steadfit", "fit", "--target", "y"]
        programs = {
            "pandas, then RobustRegressor": ["-c", BY_HAND, path],
            "steadfit fit": [*command, path],
            "steadfit fit --report": [*command, path, "--report", Path(folder) / "report.html"],
            "steadfit fit, on Parquet": [*command, path.with_suffix(".parquet")],
            "steadfit.fit, on a pickled frame": ["-c", FRAME, path.with_suffix(".pickle")],
        }
        runs = np.array([list(map(measured, programs.values())) for _ in range(repeats)])
    seconds, cpu, memory = np.median(runs, axis=0).T
    rows = [
        [name, f"{own:.1f}", f"{own / seconds[0]:.2f}", f"{busy:.1f}", f"{peak:.2f}"]
        for name, own, busy, peak in zip(programs, seconds, cpu, memory, strict=True)
    ]
    title = f"{n_rows:,} x {N_FEATURES}, 10% bad leverage; medians of {repeats} runs"
    print_table(title, ["program", "seconds", "ratio", "CPU seconds", "peak GB"], rows)


if __name__ == "__main__":
    main()
