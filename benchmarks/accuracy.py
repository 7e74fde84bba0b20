"""Error under attack and on clean samples, beside the peers."""

import argparse

import numpy as np
import problems
from tools import available_tools, print_table, run

from steadfit import simulate

CLUSTER_SETTINGS = [
    (2000, 5, 0.05, "normal"),
    (2000, 5, 0.1, "normal"),
    (2000, 5, 0.2, "normal"),
    (4000, 30, 0.1, "normal"),
    (2000, 5, 0.1, "t4"),
    (2000, 6, 0.1, "half dummies"),
    (300, 5, 0.1, "normal"),
]
CLEAN_SETTINGS = [("normal", noise) for noise in problems.NOISES] + [("lognormal", "normal")]


def cluster_rows(tools, rng):
    for n, d, share, features in CLUSTER_SETTINGS:
        attacks = problems.clusters(n, d, share, rng, features)
        errors = [run(tool, attacks)[0] for tool in tools]
        cells = [f"{np.nanmax(error):.2f} / {np.nanmean(error):.2f}" for error in errors]
        yield [f"{n:,} x {d} {features}, {share:.0%}", *cells]


def hard_rows(tools, rng):
    def attack(method, n, share, d=5, **options):
        return lambda: problems.attacked(problems.clean(n, d, rng), method, share, rng, **options)

    cluster = simulate.leverage_cluster
    makers = {
        "45% at leverage 20, shift 100": attack(cluster, 2000, 0.45, leverage=20, shift=100),
        "20% wide, at leverage 1, shift 3": attack(
            cluster, 2000, 0.2, leverage=1, shift=3, width=1
        ),
        "20% of responses shifted by 3": attack(simulate.response_outliers, 2000, 0.2, shift=3),
        "20% adaptive, far": attack(simulate.adaptive_adversary, 2000, 0.2, shift=40),
        "20% on a second plane": lambda: problems.second_plane(2000, 5, 0.2, rng),
        "10% at leverage 3, shift 3, 100 rows": attack(cluster, 100, 0.1, leverage=3, shift=3),
        "10% capture a mostly-zero column": lambda: problems.captured_column(2000, 5, 0.1, rng),
        "20% at leverage 1.2, shift 2.2, 3,000 x 25": attack(
            cluster, 3000, 0.2, d=25, leverage=1.2, shift=2.2, width=0.05
        ),
    }
    for name, make in makers.items():
        attacks = [make() for _ in range(20)]
        yield [name, *(f"{np.nanmean(run(tool, attacks)[0]):.2f}" for tool in tools)]


def clean_rows(tools, rng):
    for n in (100, 2000):
        for features, noise in CLEAN_SETTINGS:
            draws = [problems.clean(n, 5, rng, features=features, noise=noise) for _ in range(200)]
            cells = [f"{np.sqrt(np.nanmean(run(tool, draws)[0] ** 2)):.3f}" for tool in tools]
            yield [f"{n:,}", features, noise, *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    first, second, third = np.random.default_rng(parser.parse_args().seed).spawn(3)
    tools = available_tools()
    title = "Worst / mean error over 64 cluster attacks"
    print_table(title, ["sample, corrupted share", *tools], cluster_rows(tools, first))
    print_table("Mean error over 20 draws", ["attack", *tools], hard_rows(tools, second))
    tools.insert(1, "steadfit, 1%")
    title = "Root mean square error over 200 clean draws with 5 features"
    print_table(title, ["rows", "features", "noise", *tools], clean_rows(tools, third))


if __name__ == "__main__":
    main()
