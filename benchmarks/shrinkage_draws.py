"""Monte Carlo draws that can be stopped and resumed, their standard errors, and their plots."""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from tools import print_table
from tqdm import tqdm

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def argument_parser(description, draws):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--draws", type=int, default=draws, help="samples for each case")
    parser.add_argument("--record", type=Path, help="keep results in this file, and resume from it")
    return parser


def collect(measure, cases, draws, record):
    """One row for each case and seed, with the results of ``measure(**case, seed=seed)``."""
    warnings.simplefilter("ignore")  # Small samples often have no unpenalised fit.
    lines = record.read_text().splitlines() if record and record.exists() else []
    known = {str(arguments): results for arguments, results in map(json.loads, lines)}
    rows = []
    for arguments in tqdm([{**case, "seed": seed} for seed in range(draws) for case in cases]):
        results = known.get(str(arguments))
        if results is None:
            results = measure(**arguments)
            if record:
                with record.open("a") as file:
                    print(json.dumps([arguments, results]), file=file)
        rows.append(arguments | results)
    return pd.DataFrame(rows)


def ratio_of_means(top, bottom):
    """The ratio for paired draws, and its standard error by the delta method."""
    ratio = top.mean() / bottom.mean()
    return ratio, (top - ratio * bottom).sem() / bottom.mean()


def print_errors(title, table, keys, methods):
    """Each method's mean (standard error), and its ratio to that of the first method."""

    def cells(draws):
        pairs = [(draws[method].mean(), draws[method].sem()) for method in methods]
        pairs += [ratio_of_means(draws[method], draws[methods[0]]) for method in methods[1:]]
        return [f"{mean:.2f} ({error:.2f})" for mean, error in pairs]

    header = [*keys, *methods, *(f"{method} / {methods[0]}" for method in methods[1:])]
    groups = table.groupby(keys, sort=False)
    print_table(title, header, ([*map(str, key), *cells(draws)] for key, draws in groups))


def plot_errors(name, table, panels, across, methods, label, *, is_log=True):
    """Means with bars of one standard error. ``panels`` names the grid's rows and columns."""
    from matplotlib.figure import Figure

    groups = table.groupby(panels, sort=False) if panels else [((), table)]
    n_columns = table[panels[-1]].nunique() if panels else 1
    n_rows = len(groups) // n_columns
    figure = Figure(figsize=(2 + 2.8 * n_columns, 0.6 + 2.7 * n_rows), layout="constrained")
    grid = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False)
    for axes, (key, draws) in zip(grid.flat, groups, strict=True):
        places = np.unique(draws[across])
        for method, marker in zip(methods, "os^", strict=False):
            errors = draws.groupby(across)[method]
            style = {"marker": marker, "markersize": 4, "capsize": 2, "label": method}
            axes.errorbar(places, errors.mean(), errors.sem(), **style)
        if is_log:
            axes.loglog()
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            low, high = axes.get_ylim()
            digits = [1, 2, 5] if high > 10 * low else [1, 1.5, 2, 3, 5, 7]
            ticks = np.outer(10.0 ** np.arange(-2, 3), digits).ravel()
            axes.set_yticks(ticks[(ticks >= low) & (ticks <= high)])
        axes.set_xticks(places, [f"{place:g}" for place in places])
        axes.set_title(", ".join(map("{} {}".format, key, panels)), fontsize=10)
        axes.grid(alpha=0.3)
    figure.supxlabel(across, fontsize=10)
    figure.supylabel(label, fontsize=10)
    grid[0, 0].legend()
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / name, dpi=90)
