"""Time and memory to a verified 1% gap, beside SCS on the same program. Keep the machine idle."""

import argparse
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import problems
from tools import print_table

from steadfit import SoSRegressor, simulate

SIZES = ["200x3", "1000x5", "10000x3", "500x8"]
RUNS = {
    "default": {},
    "order 4 only": {"lowest_order": 4},
    "order 4 only, SCS": {"lowest_order": 4, "solver": "scs"},
}


def measure(n, d, present, options):
    rng = np.random.default_rng(0)
    clean = problems.clean(n, d - 1, rng)
    problem = problems.attacked(clean, simulate.leverage_cluster, present, rng, shift=50)
    warnings.simplefilter("ignore")
    began = time.perf_counter()
    model = SoSRegressor(tol=0.01, time_limit=180, **options).fit(problem.X, problem.y)
    seconds = time.perf_counter() - began
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{seconds:.1f} s, {memory:.1f} GB, order {model.moments_.order}, gap {model.gap_:.1%}"


def rows(sizes, present, runs):
    for size in sizes:
        n, d = map(int, size.split("x"))
        # A process for each fit, so that the peak memory is that fit's.
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            cells = [pool.submit(measure, n, d, present, run).result() for run in runs]
        yield [f"{n:,} x {d}", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES, help="rows x coefficients, as 200x3")
    parser.add_argument("--present", type=float, default=0.1, help="the share really corrupted")
    parser.add_argument("--loss", default="squared")
    parser.add_argument("--default-only", action="store_true")
    chosen = parser.parse_args()
    names = list(RUNS)[: 1 if chosen.default_only else None]
    runs = [RUNS[name] | {"loss": chosen.loss} for name in names]
    title = f"contamination=0.1, with {chosen.present:.0%} of the rows in a far cluster"
    print_table(title, ["rows x coefficients", *names], rows(chosen.sizes, chosen.present, runs))


if __name__ == "__main__":
    main()
