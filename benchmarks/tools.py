"""steadfit and its peers behind one interface, and a Markdown table for their results."""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.preprocessing import StandardScaler

from steadfit import RobustRegressor


class ScaledHuber:
    """`HuberRegressor` on standardised data: in a real table's units it may not converge."""

    def fit(self, X, y):
        scaler = StandardScaler().fit(X)
        model = HuberRegressor(max_iter=1000).fit(scaler.transform(X), (y - y.mean()) / y.std())
        self.coef_ = y.std() * model.coef_ / scaler.scale_
        self.intercept_ = y.mean() + y.std() * model.intercept_ - scaler.mean_ @ self.coef_
        return self


PYTHON_TOOLS = {
    "steadfit": RobustRegressor,
    "steadfit, 1%": lambda: RobustRegressor(0.01),
    "steadfit, cells": lambda: RobustRegressor(cells=True),
    "least squares": LinearRegression,
    "Huber": HuberRegressor,
    "Huber, scaled": ScaledHuber,
}
R_TOOLS = ["lmrob", "ltsReg"]


@dataclass(frozen=True)
class Problem:
    """A sample to fit, and the best linear function's values ``truth`` at the ``clean_X``."""

    X: np.ndarray
    y: np.ndarray
    clean_X: np.ndarray
    truth: np.ndarray
    noise: float = 1.0

    def error(self, coef):
        """Root mean square distance from the truth, in noise deviations; NaN if the fit failed."""
        miss = coef[0] + self.clean_X @ coef[1:] - self.truth
        return float(np.sqrt(np.mean(miss**2)) / self.noise)


def available_tools():
    has_r = shutil.which("Rscript") and not subprocess.call(
        ["Rscript", "-e", "library(robustbase)"], stderr=subprocess.DEVNULL
    )
    if not has_r:
        print("Skipping lmrob and ltsReg, which need R's robustbase package.", file=sys.stderr)
    return ["steadfit", "least squares", "Huber", *(R_TOOLS if has_r else [])]


def run(tool, problems):
    """Arrays of the error and of the seconds that ``tool`` takes on each problem."""
    fits = fit_all(tool, problems)
    errors = [problem.error(fit[1:]) for problem, fit in zip(problems, fits, strict=True)]
    return np.array(errors), np.array([fit[0] for fit in fits])


def fit_all(tool, problems):
    """For each problem, the seconds, the intercept and the slopes. A refused fit's are NaN."""
    if tool in PYTHON_TOOLS:
        return [_fit(tool, one) for one in problems]
    return run_r("peers.R", problems, tool)


def fit_quietly(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def _fit(tool, problem):
    began = time.perf_counter()
    try:
        model = fit_quietly(PYTHON_TOOLS[tool](), problem.X, problem.y)
    except ValueError:
        return np.full(2 + problem.X.shape[1], np.nan)
    return np.array([time.perf_counter() - began, model.intercept_, *model.coef_])


def run_r(script, problems, *arguments):
    """The line of numbers that an R ``script`` prints for each problem."""
    with tempfile.TemporaryDirectory() as folder:
        for number, problem in enumerate(problems):
            values = np.concatenate([[len(problem.y)], problem.y, problem.X.ravel(order="F")])
            values.tofile(Path(folder) / f"{number:06}")
        command = ["Rscript", Path(__file__).with_name(script), *arguments, folder]
        printed = subprocess.check_output(command, text=True)
    return [np.array(line.split(), dtype=float) for line in printed.splitlines()]


def print_table(title, header, rows):
    """Print each row as soon as it is ready."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
