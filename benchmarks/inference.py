"""How often the default method's 95% intervals and tests are right, beside R's lmrob.

Usage: inference.py [--draws N] [--rows N ...] [--cases NAME ...] [--without-r]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from tools import Problem, available_tools, print_table, run_r

import steadfit

TRUTH = np.array([1.0, 2.0, -1.0, 0.5, 0.0])
NAMES = ["a", "b", "c", "d"]
# The last column has no effect, nor has a category that the joint test adds.
FORMULA = f"y ~ {' + '.join(NAMES)}"
NEW_ROWS = 200


def clean(rng, n, features=None, noise=None):
    X = rng.normal(size=(n, len(NAMES))) if features is None else features
    return X, TRUTH[0] + X @ TRUTH[1:] + (rng.normal(size=n) if noise is None else noise(X))


def far_leverage(rng, X, y):
    return steadfit.simulate.leverage_cluster(X, y, 0.1, shift=30, width=1, random_state=rng)[:2]


def far_responses(rng, X, y):
    return steadfit.simulate.response_outliers(X, y, 0.1, shift=30, random_state=rng)[:2]


def heteroscedastic(rng, n):
    return clean(rng, n, noise=lambda X: np.exp(X[:, 0] / 2) * rng.normal(size=n))


# How clean rows are drawn, and how the training rows are then corrupted.
CASES = {
    "clean": (clean, None),
    "heteroscedastic": (heteroscedastic, None),
    "t3 noise": (lambda rng, n: clean(rng, n, noise=lambda _: rng.standard_t(3, n)), None),
    "10% far bad leverage": (clean, far_leverage),
    "10% far responses": (clean, far_responses),
    "lognormal features": (lambda rng, n: clean(rng, n, rng.lognormal(size=(n, len(NAMES)))), None),
}


def one_draw(rng, n, draw, corrupt):
    """The sample, its standard errors, and whether each kind of interval or test was right."""
    X, y = draw(rng, n)
    X, y = (X, y) if corrupt is None else corrupt(rng, X, y)
    table = pd.DataFrame(X, columns=NAMES).assign(y=y, group=np.resize(list("pqrs"), n))
    result = steadfit.fit(FORMULA, table)
    found = result.coefficients
    new_X, new_y = draw(rng, NEW_ROWS)
    new, mean = pd.DataFrame(new_X, columns=NAMES), TRUTH[0] + new_X @ TRUTH[1:]

    def covered(truth, interval):
        return (interval["lower"] <= truth) & (truth <= interval["upper"])

    return Problem(X, y, new_X, mean), {
        "std_error": found["std_error"].to_numpy(),
        "coefficients": covered(TRUTH, found).to_numpy(),
        "mean": covered(mean, result.predict(new, "confidence")).mean(),
        "new row": covered(new_y, result.predict(new, "prediction")).mean(),
        "joint test": steadfit.fit(f"{FORMULA} + group", table).tests["p_value"]["group"] > 0.05,
    }


def as_range(covered):
    rates = 100 * np.mean(covered, axis=0)
    return f"{rates.min():.1f} to {rates.max():.1f}"


def row(name, n, n_draws, has_r):
    rng = np.random.default_rng(0)
    samples, draws = zip(*(one_draw(rng, n, *CASES[name]) for _ in range(n_draws)), strict=True)
    ours = {key: np.array([draw[key] for draw in draws]) for key in draws[0]}
    cells = [name, f"{n:,}", as_range(ours["coefficients"])]
    cells += [f"{100 * ours[key].mean():.1f}" for key in ("mean", "new row", "joint test")]
    if not has_r:
        return [*cells, "-", "-"]
    estimates, errors = np.hsplit(np.array(run_r("intervals.R", samples)), 2)
    covered = np.abs(estimates - TRUTH) <= stdtrit(n - len(TRUTH), 0.975) * errors
    covered = covered[np.isfinite(errors).all(axis=1)]  # It gives none if it did not converge.
    ratio = ours["std_error"] / errors
    low, high = np.nanquantile(ratio, [0.01, 0.99])
    theirs = f"{as_range(covered)}, of {len(covered):,}"
    return [*cells, theirs, f"{np.nanmedian(ratio):.2f} ({low:.2f} to {high:.2f})"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--without-r", action="store_true")
    given = parser.parse_args()
    has_r = not given.without_r and "lmrob" in available_tools()
    warnings.simplefilter("ignore", steadfit.SteadfitWarning)
    header = ["case", "rows", "coefficients", "fitted mean", "new row", "joint test"]
    header += ["lmrob's coefficients", "standard error over lmrob's"]
    rows = (row(name, n, given.draws, has_r) for name in given.cases for n in given.rows)
    print_table(f"Coverage in percent, over {given.draws:,} draws", header, rows)


if __name__ == "__main__":
    main()
