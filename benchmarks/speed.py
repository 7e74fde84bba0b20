"""Time and memory of one fit with 10% far outliers, beside the peers. Run it on an idle machine."""

import argparse
import tracemalloc

import numpy as np
import problems
from tools import R_TOOLS, Problem, available_tools, print_table, run

from steadfit import RobustRegressor, simulate

SIZES = [(100, 5), (1_000, 5), (10_000, 20), (100_000, 20), (100_000, 50), (1_000_000, 20)]


def extra_memory(problem):
    """The peak of what a fit allocates, as a multiple of the size of X."""
    tracemalloc.start()
    RobustRegressor().fit(problem.X, problem.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / problem.X.nbytes


def with_far_cluster(n, d, rng):
    return problems.attacked(
        problems.clean(n, d, rng), simulate.leverage_cluster, 0.1, rng, shift=50
    )


def with_levels(n, n_levels, rng):
    """Two numbers and a category's dummies. The outliers are in the response alone."""
    X = np.zeros((n, n_levels + 2))
    X[:, :2], X[np.arange(n), 2 + rng.integers(n_levels, size=n)] = rng.normal(size=(n, 2)), 1
    X = np.ascontiguousarray(X[:, :-1])
    truth = X @ rng.normal(size=n_levels + 1)
    return Problem(X, truth + rng.normal(size=n) + 50 * (rng.random(n) < 0.1), X, truth)


def timed(tool, problem, repeats):
    """The least seconds, and a cell that shows them with the error."""
    errors, seconds = run(tool, [problem] * repeats)
    return seconds.min(), f"{seconds.min():.3g} ({errors[0]:.2g})"


def long_rows(tools, most_rows):
    rng = np.random.default_rng(0)
    for n, d in SIZES:
        problem, seconds, cells = with_far_cluster(n, d, rng), {}, dict.fromkeys(tools, "not run")
        for tool in tools:
            is_slow = tool in [*R_TOOLS, "Huber"]
            if not is_slow or n <= most_rows:
                repeats = 20 if n <= 1_000 else 1 if is_slow and n > 10_000 else 5
                seconds[tool], cells[tool] = timed(tool, problem, repeats)
        peer = min((seconds[tool] for tool in R_TOOLS if tool in seconds), default=np.nan)
        ratios = peer / seconds["steadfit"], seconds["steadfit"] / seconds["least squares"]
        figures = (f"{one:.3g}".replace("nan", "") for one in (*ratios, extra_memory(problem)))
        yield [f"{n:,} x {d}", *cells.values(), *figures]


def wide_rows():
    rng = np.random.default_rng(0)
    for name, make, size in [
        ("10,000 x 1,000", with_far_cluster, (10_000, 1_000)),
        ("20,000 rows in 1,000 categories", with_levels, (20_000, 1_000)),
    ]:
        problem = make(*size, rng)
        yield [name, *(timed(tool, problem, 1)[1] for tool in ("steadfit", "least squares"))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--most-rows",
        type=int,
        default=100_000,
        help="skip the slow peers on more rows than this; they take minutes on a million",
    )
    parser.add_argument("--only", choices=["long", "wide"], help="print one of the two tables")
    chosen = parser.parse_args()
    if chosen.only != "wide":
        tools = available_tools()
        ratios = ["faster of R's / steadfit", "steadfit / least squares", "steadfit's memory / X"]
        print_table(
            "Seconds (error)", ["size", *tools, *ratios], long_rows(tools, chosen.most_rows)
        )
    if chosen.only != "long":
        print_table("Wide tables", ["size", "steadfit", "least squares"], wide_rows())


if __name__ == "__main__":
    main()
