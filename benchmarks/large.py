"""Fits of Parquet files that are not held in memory. Keep the machine idle.

The files go into a temporary folder: 88 bytes for each row.
"""

import argparse
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from click.testing import CliRunner
from distributed import Client
from threadpoolctl import threadpool_limits
from tools import print_table

import steadfit
from steadfit.cli.main import main as main_command
from steadfit.core.dask.partitions import DaskPartitions

FEATURES = [f"x{column}" for column in range(10)]
TRUTH = np.linspace(-1, 2, 11)
FILE_ROWS = 500_000


def table(n_rows, n_bad, rng, leverage=10, shift=30):
    """Normal features and noise. The first rows are moved out along one direction."""
    X = rng.normal(size=(n_rows, len(FEATURES)))
    X[:n_bad] = X[:n_bad] / 10 + leverage / np.sqrt(len(FEATURES))
    y = TRUTH[0] + X @ TRUTH[1:] + rng.normal(size=n_rows)
    y[:n_bad] += shift
    return pd.DataFrame(X, columns=FEATURES).assign(y=y)


def write_files(folder, n_rows, rng):
    """The bad tenth of the rows fills the first files."""
    folder.mkdir()
    for start in range(0, n_rows, FILE_ROWS):
        n_bad = np.clip(n_rows // 10 - start, 0, FILE_ROWS)
        table(FILE_ROWS, n_bad, rng).to_parquet(folder / f"{start:012}.parquet")


def standard_error(n_rows):
    """That of least squares on the clean rows."""
    return 1 / np.sqrt(0.9 * n_rows)


def gram(folder):
    def product(part):
        values = part.to_numpy()
        return pd.DataFrame(values.T @ values)

    with threadpool_limits(1):
        dd.read_parquet(folder).map_partitions(product).sum().compute()


def estimator(folder):
    return coefficients(dd.read_parquet(folder))


def analysis(folder):
    return steadfit.fit("y ~ .", dd.read_parquet(folder)).coefficients["estimate"].to_numpy()


def command(folder):
    result = CliRunner().invoke(main_command, ["fit", str(folder), "--target", "y", "--stream"])
    assert result.exit_code == 0, result.stderr


def coefficients(rows):
    model = steadfit.RobustRegressor().fit(rows[FEATURES], rows["y"])
    return np.append(model.intercept_, model.coef_)


@contextmanager
def watching_memory(peaks):
    """The resident memory of this process and its workers together."""
    done, process = threading.Event(), psutil.Process()
    family = [process, *process.children(recursive=True)]

    def watch():
        while not done.wait(0.02):
            peaks.append(sum(member.memory_info().rss for member in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def measure(job, folder, n_workers):
    local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    cluster = Client(n_workers=n_workers, **local) if n_workers else nullcontext()
    counting = mock.patch.object(DaskPartitions, "summarize", autospec=True)
    original, peaks = DaskPartitions.summarize, []
    with cluster, counting as passes:
        passes.side_effect = original
        job(max(folder.iterdir()))
        passes.reset_mock()  # That small run has paid for the imports.
        with watching_memory(peaks):
            began = time.perf_counter()
            coef = job(folder)
            seconds = time.perf_counter() - began
    return seconds, max(peaks) / 1e9, passes.call_count or 1, coef


def cost_rows(folders, jobs):
    for n_rows, folder in folders.items():
        reference = None
        for name, (job, n_workers) in jobs.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, memory, passes, coef = pool.submit(
                    measure, job, folder, n_workers
                ).result()
            reference = reference or seconds
            error = (
                "" if coef is None else f"{np.abs(coef - TRUTH).max() / standard_error(n_rows):.1f}"
            )
            cells = f"{seconds:.1f}", f"{seconds / reference:.1f}", f"{memory:.2f}", str(passes)
            yield [f"{n_rows:,}", name, *cells, error]


def order_rows(rng, n_rows=1_000_000):
    for leverage, shift in [(10, 30), (10, 10), (3, 3)]:
        rows = table(n_rows, n_rows // 10, rng, leverage, shift)
        shuffled = rows.sample(frac=1, random_state=rng)
        kind = steadfit.RobustRegressor().fit(shuffled[FEATURES], shuffled["y"]).fit_kind_
        expected, gaps = coefficients(shuffled), []
        for order in (shuffled, rows, rows.sort_values("y")):
            for count in (1, 7, 100):
                parts = dd.from_pandas(order.reset_index(drop=True), count)
                gaps.append(np.abs(coefficients(parts) - expected).max() / standard_error(n_rows))
        yield [f"{leverage}, {shift}", kind, f"{max(gaps):.2f}"]


def traffic_rows(folder):
    """What goes out with each task of a pass, and what one partition's task gives back."""
    original, rows = DaskPartitions.summarize, []

    def weighed(partitions, label, summary, merge):
        last = DaskPartitions(
            partitions.parts[-1:], ["the last"], partitions.progress, partitions.prepare
        )
        out, back = (partitions.prepare, summary), original(last, label, summary, merge)
        rows.append([label, *(f"{len(cloudpickle.dumps(one)) / 1e3:,.0f}" for one in (out, back))])
        return original(partitions, label, summary, merge)

    with mock.patch.object(DaskPartitions, "summarize", weighed):
        for job in (estimator, analysis):
            job(folder)
    return rows


JOBS = {
    "one pass for X'X": (gram, 0),
    "RobustRegressor": (estimator, 0),
    "steadfit.fit": (analysis, 0),
    "steadfit fit FOLDER": (command, 0),
    "RobustRegressor, one worker": (estimator, 1),
    "RobustRegressor, two workers": (estimator, 2),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000, help="a multiple of 5,000,000")
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    first, second = np.random.default_rng(chosen.seed).spawn(2)
    header = ["cluster's leverage, shift", "fit", "largest difference, in standard errors"]
    print_table("Nine layouts of 1,000,000 rows, against memory", header, order_rows(first))
    with tempfile.TemporaryDirectory() as scratch:
        if shutil.disk_usage(scratch).free < 130 * chosen.rows:
            sys.exit(f"{scratch} lacks the {130 * chosen.rows / 1e9:.1f} GB for the files.")
        folders = {count: Path(scratch, str(count)) for count in (chosen.rows // 10, chosen.rows)}
        for count, folder in folders.items():
            write_files(folder, count, second)
        header = ["pass", "kB out", "kB back"]
        print_table("For each partition", header, traffic_rows(folders[chosen.rows // 10]))
        header = ["rows", "job", "seconds", "ratio", "peak GB", "passes", "error"]
        print_table("Ten features, with 10% bad leverage", header, cost_rows(folders, JOBS))


if __name__ == "__main__":
    main()
