"""CPU seconds for a 100-value l1 path, beside glmnet, skglm and scikit-learn, at equal optimality.

Optimality is measured here, the same way for all: the largest violation of the optimality
conditions anywhere on the path, over the largest penalty. Each tool is timed at the loosest of its
tolerances, in steps of half a decade, that reaches the goal. Run it on an idle machine, with
OMP_NUM_THREADS=1. skglm and R's glmnet are skipped if they are not installed.
"""

import argparse
import importlib.util
import shutil
import signal
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, lasso_path
from tools import print_table

from steadfit import ShrinkageClassifier, ShrinkageRegressor

# The paths stop here, over the largest penalty. These are glmnet's for wide data, and
# scikit-learn's for tall.
WIDE_END, TALL_END = 1e-2, 1e-3


def problem(family, n, d, correlation):
    rng = np.random.default_rng(0)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    eta = X[:, :20] @ rng.normal(size=20) / 2
    y = eta + rng.normal(size=n) if family == "gaussian" else 1.0 * (rng.random(n) < expit(eta))
    top = np.abs(X.T @ (y - y.mean())).max() / n
    return X, y, top * np.geomspace(1, WIDE_END if n < d else TALL_END, 100)


def violation(family, X, y, alphas, coefs, intercepts):
    eta = X @ coefs.T + intercepts
    slopes = (eta if family == "gaussian" else expit(eta)) - y[:, None]
    gradient, penalty = slopes.T @ X / len(y), alphas[:, None]
    gaps = np.where(coefs, np.abs(gradient + penalty * np.sign(coefs)), np.abs(gradient) - penalty)
    return max(gaps.max(), np.abs(slopes.mean(axis=0)).max()) / alphas[0]


def steadfit_path(family, X, y, alphas, tol):
    if family == "gaussian":
        return ShrinkageRegressor(norm=None, response_threshold=None, tol=tol).path(X, y, alphas)
    return ShrinkageClassifier(norm=None, tol=tol).path(X, y, alphas)


def scikit_learn_path(family, X, y, alphas, tol, precompute=False, solver="saga"):
    if family == "gaussian":
        means = X.mean(axis=0)
        centred = np.subtract(X, means, order="C" if precompute else "F")
        options = {"alphas": alphas, "tol": tol, "precompute": precompute, "max_iter": 100_000}
        coefs = lasso_path(centred, y - y.mean(), copy_X=False, **options)[1].T
        return coefs, y.mean() - coefs @ means
    # liblinear has no warm starts, and penalises the intercept unless its column is large.
    options = {"tol": tol, "max_iter": 10_000, "warm_start": True, "intercept_scaling": 1e4}
    model = LogisticRegression(l1_ratio=1, solver=solver, **options)
    return _refitted(model, X, y, "C", 1 / (len(y) * alphas))


def skglm_path(family, X, y, alphas, tol):
    from skglm import Lasso, SparseLogisticRegression

    X = np.asfortranarray(X)
    if family == "gaussian":
        coefs = Lasso(tol=tol, max_iter=500).path(X, y, alphas, return_n_iter=False)[1]
        return coefs[:-1].T, coefs[-1]
    model = SparseLogisticRegression(tol=tol, max_iter=500, warm_start=True)
    return _refitted(model, X, y, "alpha", alphas)


def _refitted(model, X, y, name, values):
    fits = [
        np.append(model.set_params(**{name: value}).fit(X, y).coef_, model.intercept_)
        for value in values
    ]
    return np.array(fits)[:, :-1], np.array(fits)[:, -1]


def _give_up(*_):
    raise TimeoutError


def timed(path, family, X, y, alphas, tol, repeats, patience=600):
    seconds = np.inf
    signal.signal(signal.SIGALRM, _give_up)
    for _ in range(repeats):
        began = time.process_time()
        signal.setitimer(signal.ITIMER_REAL, patience)
        try:
            fits = path(family, X, y, alphas, tol)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        seconds = min(seconds, time.process_time() - began)
    return seconds, *fits


def timed_glmnet(family, X, y, alphas, tol, repeats, patience=None, kind="naive"):
    """Its threshold is on a squared change, so it gets ``tol`` squared. It is not cut short."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X.T, "y": y, "alphas": alphas}.items():
            values.tofile(Path(folder) / name)
        script = Path(__file__).with_name("shrinkage_glmnet.R")
        subprocess.check_call(["Rscript", script, folder, family, str(tol**2), str(repeats), kind])
        result = np.fromfile(Path(folder) / "result")
    fits = result[1:].reshape(len(alphas), -1)
    return result[0], fits[:, 1:], fits[:, 0]


def tools(family):
    """Each tool's ways to solve the path. The quickest way counts."""
    found = {"steadfit": [partial(timed, steadfit_path)]}
    if shutil.which("Rscript") and not subprocess.call(
        ["Rscript", "-e", "library(glmnet)"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ):
        kinds = ["naive", "covariance"] if family == "gaussian" else ["naive"]
        found["glmnet"] = [partial(timed_glmnet, kind=kind) for kind in kinds]
    if importlib.util.find_spec("skglm"):
        found["skglm"] = [partial(timed, skglm_path)]
    ways = [{}, {"precompute": True} if family == "gaussian" else {"solver": "liblinear"}]
    found["scikit-learn"] = [partial(timed, partial(scikit_learn_path, **way)) for way in ways]
    return found


def seconds_to_goal(run, family, X, y, alphas, goal, patience):
    """The seconds, and whether the goal was reached. If not, they are a lower bound."""
    run(family, X[:200, :50].copy(), y[:200], alphas[:20], 1e-3, 1)  # Compiles, if it must.
    for tol in goal * 10 ** np.arange(1, -6, -0.5):
        try:
            seconds, coefs, intercepts = run(family, X, y, alphas, tol, 1, patience)
        except TimeoutError:
            return patience, False
        if violation(family, X, y, alphas, coefs, intercepts) <= goal:
            if seconds < min(3, patience):
                repeats = 7 if seconds < 0.3 else 2
                seconds = min(seconds, run(family, X, y, alphas, tol, repeats)[0])
            return seconds, True
        if seconds > patience:
            break
    return seconds, False


def rows(family, size, options):
    X, y, alphas = problem(family, *map(int, size.split("x")), options.correlation)
    ours = None
    for name, ways in tools(family).items():
        if name != "steadfit" and options.peers and name not in options.peers:
            continue
        patience = 600 if ours is None else 2 * ours + 1
        seconds, is_reached = min(
            seconds_to_goal(way, family, X, y, alphas, options.goal, patience) for way in ways
        )
        ours = ours or seconds
        more, less = ("", "") if is_reached else ("over ", "under ")
        yield [name, f"{more}{seconds:.3g}", f"{less}{ours / seconds:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=["gaussian", "binomial"])
    parser.add_argument("--sizes", nargs="+", default=["500x1000", "10000x1000"])
    parser.add_argument("--peers", nargs="+", help="time only these beside steadfit")
    parser.add_argument("--goal", type=float, default=1e-4, help="the optimality to reach")
    parser.add_argument("--correlation", type=float, default=0.0, help="between all columns")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for family in options.families:
        for size in options.sizes:
            header = ["tool", "seconds", "steadfit / tool"]
            print_table(f"{family}, {size}", header, rows(family, size, options))


if __name__ == "__main__":
    main()
