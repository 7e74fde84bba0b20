"""Draw the README's picture: steadfit beside its peers, with a cluster of bad rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import problems
from matplotlib.figure import Figure
from PIL import Image
from tools import PYTHON_TOOLS, R_TOOLS, available_tools, fit_quietly, print_table, run, run_r

from steadfit import simulate

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "under-attack.png"
ROWS, SHARE, LEVERAGE, DRAWS = 2000, 0.1, 3, 10
SHIFTS = [1, 1.5, 2, 3, 4, 5, 6, 8, 12, 20, 40]
SHOWN_SHIFT = 3
STYLES = {
    "steadfit": {"color": "#0072b2", "linewidth": 2.6, "zorder": 3},
    "least squares": {"color": "#555555", "linewidth": 1.4},
    "Huber": {"color": "#e69f00", "linewidth": 1.4},
    "lmrob": {"color": "#009e73", "linewidth": 1.4},
    "ltsReg": {"color": "#cc79a7", "linewidth": 1.4},
}


def coefficients(tool, problem):
    """The intercept, then the slopes."""
    if tool in R_TOOLS:
        return run_r("peers.R", [problem], tool)[0][1:]
    model = fit_quietly(PYTHON_TOOLS[tool](), problem.X, problem.y)
    return np.array([model.intercept_, *model.coef_])


def draw_one_sample(axes, tools, rng):
    """Less the true line, which is then flat at 0."""
    clean = problems.clean(ROWS, 1, rng)
    X, y, bad = simulate.leverage_cluster(
        clean.X, clean.y, SHARE, leverage=LEVERAGE, shift=SHOWN_SHIFT, random_state=rng
    )
    truth = np.polynomial.Polynomial.fit(clean.X[:, 0], clean.truth, 1)
    x, middle, spread = X[:, 0], clean.X.mean(), clean.X.std()
    axes.scatter((x - middle) / spread, y - truth(x), s=4, c=np.where(bad, "#c1272d", "#c8c8c8"))
    ends = np.array([-3.5, 3.5])
    for tool in tools:
        fit = np.polynomial.Polynomial(coefficients(tool, replace(clean, X=X, y=y)))
        axes.plot(ends, fit(middle + spread * ends) - truth(middle + spread * ends), **STYLES[tool])
    axes.axhline(0, color="black", linestyle=":", linewidth=1, zorder=4)
    axes.set(
        title=f"One feature: {SHARE:.0%} of the rows (red) are wrong",
        xlabel="feature, in deviations",
        ylabel="response less the true line",
    )


def mean_errors(tools, rng):
    """For each tool, the mean error at each shift."""
    attacks = [
        problems.attacked(
            problems.clean(ROWS, 5, rng),
            simulate.leverage_cluster,
            SHARE,
            rng,
            leverage=LEVERAGE,
            shift=shift,
        )
        for shift in SHIFTS
        for _ in range(DRAWS)
    ]
    return {tool: np.nanmean(run(tool, attacks)[0].reshape(-1, DRAWS), axis=1) for tool in tools}


def draw_errors(axes, errors):
    for tool, error in errors.items():
        axes.loglog(SHIFTS, error, label=tool, **STYLES[tool])
    for axis, ticks in ((axes.xaxis, [1, 2, 5, 10, 20, 40]), (axes.yaxis, [0.1, 0.3, 1, 3])):
        axis.set_ticks(ticks, labels=map(str, ticks))
    axes.minorticks_off()
    axes.legend(frameon=False)
    axes.set(
        title="Five features: the same attack, from near to far",
        xlabel="wrong rows' distance from the plane, in noise deviations",
        ylabel="error, in noise deviations",
    )


def main():
    tools, (first, second) = available_tools(), np.random.default_rng(0).spawn(2)
    errors = mean_errors(tools, second)
    rows = ([tool, *(f"{value:.2f}" for value in error)] for tool, error in errors.items())
    print_table(f"Mean error over {DRAWS} draws, by shift", ["tool", *map(str, SHIFTS)], rows)

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_one_sample(left, tools, first)
    draw_errors(right, errors)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, dpi=110)
    # A palette makes the file smaller.
    Image.open(PICTURE).convert("RGB").quantize(256).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
