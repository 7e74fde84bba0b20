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

from steadfit import RobustRegressor

PYTHON_TOOLS = {
    "steadfit": RobustRegressor,
    "steadfit, 1%": lambda: RobustRegressor(0.01),
    "least squares": LinearRegression,
    "Huber": HuberRegressor,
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
    if tool in R_TOOLS:
        fits = run_r("peers.R", problems, tool)
    else:
        fits = [_fit(tool, one) for one in problems]
    errors = [problem.error(fit[1:]) for problem, fit in zip(problems, fits, strict=True)]
    return np.array(errors), np.array([fit[0] for fit in fits])


def _fit(tool, problem):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        began = time.perf_counter()
        model = PYTHON_TOOLS[tool]().fit(problem.X, problem.y)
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
