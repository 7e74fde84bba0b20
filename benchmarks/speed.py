"""Time and memory of one fit with 10% far outliers, beside the peers. Run it on an idle machine."""

import argparse
import tracemalloc

import numpy as np
import problems
from tools import R_TOOLS, available_tools, print_table, run

from steadfit import RobustRegressor, simulate

SIZES = [(1_000, 5), (10_000, 20), (100_000, 20), (100_000, 50), (1_000_000, 20)]


def extra_memory(problem):
    """The peak of what a fit allocates, as a multiple of the size of X."""
    tracemalloc.start()
    RobustRegressor().fit(problem.X, problem.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / problem.X.nbytes


def rows(tools, most_rows):
    rng = np.random.default_rng(0)
    for n, d in SIZES:
        clean = problems.clean(n, d, rng)
        problem = problems.attacked(clean, simulate.leverage_cluster, 0.1, rng, shift=50)
        cells = []
        for tool in tools:
            is_slow = tool in [*R_TOOLS, "Huber"]
            if is_slow and n > most_rows:
                cells.append("not run")
                continue
            errors, seconds = run(tool, [problem] * (1 if is_slow and n > 10_000 else 5))
            cells.append(f"{seconds.min():.3g} ({errors[0]:.2g})")
        yield [f"{n:,} x {d}", *cells, f"{extra_memory(problem):.2g}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--most-rows",
        type=int,
        default=100_000,
        help="skip the slow peers on more rows than this; they take minutes on a million",
    )
    tools = available_tools()
    header = ["size", *tools, "steadfit's memory / X"]
    print_table("Seconds (error)", header, rows(tools, parser.parse_args().most_rows))


if __name__ == "__main__":
    main()
