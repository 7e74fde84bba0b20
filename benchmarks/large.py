"""Fits of Parquet files that are not held in memory. Keep the machine idle.

The files go into a temporary folder: about 95 bytes for each row. With no PART, all but "ratio" are
run. For a short run: large.py ratio --rows 10000000.
"""

import argparse
import shutil
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, partial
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
FILE_ROWS, STUDY_FILE_ROWS = 500_000, 100_000


def table(n_rows, n_bad, rng, leverage=10, shift=30):
    """Normal features and noise. The first rows are moved out along one direction."""
    X = rng.normal(size=(n_rows, len(FEATURES)))
    X[:n_bad] = X[:n_bad] / 10 + leverage / np.sqrt(len(FEATURES))
    y = TRUTH[0] + X @ TRUTH[1:] + rng.normal(size=n_rows)
    y[:n_bad] += shift
    return pd.DataFrame(X, columns=FEATURES).assign(y=y)


def study_table(n_rows, n_bad, rng):
    """With 10,000 firms, dates as text, and counts of claims over some years."""
    rows, years = table(n_rows, n_bad, rng)[["x0", "x1", "y"]], rng.uniform(1, 3, n_rows)
    firms, days = np.arange(10_000).astype(str), pd.date_range("2020-01-01", periods=1_000)
    return rows.assign(
        firm=np.char.add("F", firms)[rng.integers(len(firms), size=n_rows)],
        day=days.strftime("%Y-%m-%d")[rng.integers(len(days), size=n_rows)],
        years=years,
        claims=rng.poisson(years * np.exp(rows["x0"] / 2)),
    )


def write_files(folder, n_rows, rng, make=table, file_rows=FILE_ROWS):
    """The bad tenth of the rows fills the first files."""

    def write(start, own):
        n_bad = np.clip(n_rows // 10 - start, 0, file_rows)
        make(file_rows, n_bad, own).to_parquet(folder / f"{start:012}.parquet")

    folder.mkdir()
    starts = range(0, n_rows, file_rows)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, starts, rng.spawn(len(starts))))
    return folder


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


def run(*arguments):
    result = CliRunner().invoke(main_command, [*map(str, arguments), "--stream"])
    assert result.exit_code == 0, result.stderr


def command(folder):
    run("fit", folder, "--target", "y")


def study(formula, folder, **options):
    with warnings.catch_warnings(action="ignore"):
        steadfit.fit(formula, dd.read_parquet(folder), **options).summary()


def checking(folder):
    first = min(folder.iterdir()) if folder.is_dir() else folder
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        model, verdicts = Path(scratch, "model.json"), Path(scratch, "verdicts.parquet")
        steadfit.fit("y ~ x0 + x1", pd.read_parquet(first)).save(model)
        run("check", model, folder, "--output", verdicts)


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


def apart(job, folder, n_workers=0):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, job, folder, n_workers).result()


def cost_rows(folders, jobs):
    for n_rows, folder in folders.items():
        reference = None
        for name, (job, n_workers) in jobs.items():
            seconds, memory, passes, coef = apart(job, folder, n_workers)
            reference = reference or seconds
            error = (
                "" if coef is None else f"{np.abs(coef - TRUTH).max() / standard_error(n_rows):.1f}"
            )
            cells = f"{seconds:.1f}", f"{seconds / reference:.1f}", f"{memory:.2f}", str(passes)
            yield [f"{n_rows:,}", name, *cells, error]


def memory_rows(folders):
    for name, job in STUDIES.items():
        runs = [apart(job, folder) for folder in folders]
        seconds, memory, passes = ([run[place] for run in runs] for place in range(3))
        styles = [(memory, "{:.2f}"), (seconds, "{:.1f}"), (passes, "{}")]
        yield [name, *(", ".join(map(style.format, values)) for values, style in styles)]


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
STUDIES = {
    "plain": partial(study, "y ~ x0 + x1"),
    "cluster": partial(study, "y ~ x0 + x1", cluster="firm"),
    "hac": partial(study, "y ~ x0 + x1", hac="auto"),
    "offset and dates": partial(study, "y ~ x0 + day + offset(x1)"),
    "poisson": partial(study, "claims ~ x0 + x1 + offset(log(years))", family="poisson"),
    "steadfit check": checking,
}
PARTS = ["layouts", "traffic", "costs", "memory", "ratio"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--rows", type=int, default=50_000_000, help="a multiple of 5,000,000")
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    if not set(parts := chosen.parts or PARTS[:-1]) <= set(PARTS):
        parser.error(f"The parts are {', '.join(PARTS)}.")
    first, second, third = np.random.default_rng(chosen.seed).spawn(3)
    if "layouts" in parts:
        header = ["cluster's leverage, shift", "fit", "largest difference, in standard errors"]
        print_table("Nine layouts of 1,000,000 rows, against memory", header, order_rows(first))
    with tempfile.TemporaryDirectory() as scratch:
        if shutil.disk_usage(scratch).free < 130 * chosen.rows:
            sys.exit(f"{scratch} lacks the {130 * chosen.rows / 1e9:.1f} GB for the files.")

        @cache
        def files(n_rows):
            return write_files(Path(scratch, str(n_rows)), n_rows, second)

        small, large = chosen.rows // 10, chosen.rows
        if "traffic" in parts:
            header = ["pass", "kB out", "kB back"]
            print_table("For each partition", header, traffic_rows(files(small)))
        title = "Ten features, with 10% bad leverage"
        header = ["rows", "job", "seconds", "ratio", "peak GB", "passes", "error"]
        if "costs" in parts:
            print_table(title, header, cost_rows({n: files(n) for n in (small, large)}, JOBS))
        if "ratio" in parts:
            jobs = {name: JOBS[name] for name in ("one pass for X'X", "steadfit.fit")}
            print_table(title, header, cost_rows({large: files(large)}, jobs))
        if "memory" in parts:
            counts = [large // 50, large // 5]
            folders = [
                write_files(Path(scratch, f"study {n}"), n, third, study_table, STUDY_FILE_ROWS)
                for n in counts
            ]
            title = f"Studies of {counts[0]:,} and of {counts[1]:,} rows"
            print_table(title, ["job", "peak GB", "seconds", "passes"], memory_rows(folders))


if __name__ == "__main__":
    main()
