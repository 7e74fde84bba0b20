"""How often the default method's 95% intervals and tests are right, beside R's lmrob.

Usage: inference.py [--parts independent dependent agreement] [--draws N] [--rows N ...]
                    [--cases NAME ...] [--without-r]

"dependent" is the coverage with clusters, weights and series. "agreement" sets least squares
beside statsmodels, and beside pyfixest if that is installed.
"""

import argparse
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.signal import lfilter
from scipy.special import stdtrit
from tools import Problem, available_tools, print_table, run_r

import steadfit
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.progress import Progress
from steadfit.inference.hypotheses import confidence_limits, wald_test
from steadfit.inference.sandwich import infer
from steadfit.inference.scores import ErrorModel
from steadfit.robust.settings import Settings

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
    coefficients = result.coefficients
    new_X, new_y = draw(rng, NEW_ROWS)
    new, mean = pd.DataFrame(new_X, columns=NAMES), TRUTH[0] + new_X @ TRUTH[1:]

    def covered(truth, interval):
        return (interval["lower"] <= truth) & (truth <= interval["upper"])

    return Problem(X, y, new_X, mean), {
        "std_error": coefficients["std_error"].to_numpy(),
        "coefficients": covered(TRUTH, coefficients).to_numpy(),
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


def in_clusters(rng, sizes):
    """A cluster has half of the variance of the noise and of a, none of b's, and all of c's."""
    firm = np.repeat(np.arange(len(sizes)), sizes)
    own, shared = rng.normal(size=(3, len(firm))), rng.normal(size=(3, len(sizes)))[:, firm]
    X = np.column_stack([own[0] + shared[0], own[1], shared[1]])
    return X, own[2] + shared[2], np.sqrt(2), {"clusters": firm[:, None]}


def with_weights(rng, weight_type):
    """400 lognormal weights, which are correlated with a."""
    X = rng.normal(size=(400, 3))
    weight = np.exp(0.6 * X[:, 0] + 0.8 * rng.normal(size=400))
    deviation = weight**-0.5 if weight_type == "precision" else 1
    options = {"weight": weight, "weight_type": weight_type}
    return X, deviation * rng.normal(size=400), deviation, options


def in_series(rng):
    series = lfilter([np.sqrt(1 - 0.7**2)], [1, -0.7], rng.normal(size=(4, 600)))[:, 100:]
    return series[:3].T.copy(), series[3], 1, {"hac": "auto"}


# Each gives three features, the noise, its deviation, and the options of `study`.
STUDIES = {
    "40 clusters of 10": partial(in_clusters, sizes=[10] * 40),
    "15 clusters of 4 to 60": partial(in_clusters, sizes=range(4, 61, 4)),
    "survey weights": partial(with_weights, weight_type="survey"),
    "precision weights": partial(with_weights, weight_type="precision"),
    "500 rows of AR(0.7)": in_series,
}


def study(X, y, contamination="auto", weight=None, clusters=None, weight_type=None, hac=None):
    """The estimate, its inference and the flags. Arrays save the time of reading a table."""
    weight = np.ones(len(y)) if weight is None else weight
    source = ArrayBlocks(X, y, weight, width=4, progress=Progress(), clusters=clusters)
    settings = Settings(contamination)
    fit = settings.fit(source, NAMES[:3], settings.powers(3), weight_type=weight_type)
    ways = () if clusters is None else ("firm", "year")[: clusters.shape[1]]
    inference = infer(source, fit, (), errors=ErrorModel(ways, hac))
    is_flagged = source.per_row("Marking outliers", fit.judge, 2)[1] > 0
    return np.append(*fit.polynomial.in_raw_units()), inference, is_flagged


def dependent_row(name, n_draws):
    rng, truth, covered, accepted, flagged = np.random.default_rng(0), TRUTH[:4], [], [], []
    for _ in range(n_draws):
        X, noise, deviation, options = STUDIES[name](rng)
        lot = rng.random(len(X))
        y = truth[0] + X @ truth[1:] + noise + 30 * deviation * (lot < 0.05)
        X[lot < 0.025, 0] -= 10
        estimate, inference, is_flagged = study(X, y, **options)
        lower, upper = confidence_limits(estimate, inference.std_error, inference.df, 0.95)
        covered.append((lower <= truth) & (truth <= upper))
        model = ["Intercept", *NAMES[:3]], estimate, inference.covariance, inference.df
        accepted.append(wald_test("a=2, b=-1, c=.5", *model, inference.pooled_df).p_value > 0.05)
        flagged.append(is_flagged[lot >= 0.05].mean())
    rates = [*np.mean(covered, axis=0), np.mean(accepted), np.mean(flagged)]
    return [name, *(f"{100 * rate:.1f}" for rate in rates)]


def agreement_rows():
    """The largest relative gaps, in the coefficients and in the standard errors."""
    rng = np.random.default_rng(0)
    X, noise, _, options = in_clusters(rng, range(12, 61, 2))
    firm, year, weight = options["clusters"], np.arange(len(X)) % 12, rng.lognormal(size=len(X))
    y = X.sum(axis=1) + noise + rng.normal(size=12)[year]
    table = pd.DataFrame(X, columns=NAMES[:3]).assign(y=y, firm=firm, year=year, w=weight)
    table["time"] = table.index
    by_firm = ("cluster", {"groups": table.firm}), {"vcov": {"CRV1": "firm"}}
    lags = {"vcov": "NW", "vcov_kwargs": {"lag": 5, "time_id": "time"}}
    # Our options, statsmodels' and pyfixest's. statsmodels corrects each of two ways by itself.
    kinds = {
        "clusters": ({"clusters": firm}, *by_firm),
        "two ways": ({"clusters": np.c_[firm, year]}, None, {"vcov": {"CRV1": "firm + year"}}),
        "5 lags": ({"hac": 5}, ("HAC", {"maxlags": 5}), lags),
    }
    for weight_type in ("precision", "survey"):
        ours = {"weight": weight, "weight_type": weight_type}
        kinds[weight_type] = ours, ("HC2", None), {"vcov": "HC2"}
        kinds[f"{weight_type}, clusters"] = ours | {"clusters": firm}, *by_firm
    for name, (ours, theirs, fixest) in kinds.items():
        estimate, inference, _ = study(X, y, 0, **ours)
        answers = [None, None]
        if theirs:
            peer = sm.WLS(y, sm.add_constant(X), ours.get("weight", 1.0)).fit("pinv", *theirs)
            answers[0] = peer.params, peer.bse
        if find_spec("pyfixest"):
            answers[1] = pyfixest_answer(table, "w" if "weight" in ours else None, fixest)
        own = np.array([estimate, inference.std_error])
        gaps = [None if one is None else np.abs(own / one - 1).max(axis=1) for one in answers]
        yield [name, *("-" if gap is None else f"{gap[0]:.0e}, {gap[1]:.0e}" for gap in gaps)]


def pyfixest_answer(table, weights, options):
    """It is asked to add no small-sample factor to HC2 or to Newey and West's errors."""
    import pyfixest

    is_clustered = isinstance(options["vcov"], dict)
    factors = pyfixest.ssc(k_adj=is_clustered, G_adj=is_clustered)
    peer = pyfixest.feols("y ~ a + b + c", table, weights=weights, ssc=factors, **options)
    return peer.coef(), peer.se()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["independent", "dependent", "agreement"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--without-r", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", steadfit.SteadfitWarning)
    if "agreement" in given.parts:
        title = "Largest relative gaps in least squares' coefficients, and in their errors"
        print_table(title, ["errors", "statsmodels", "pyfixest"], agreement_rows())
    if "dependent" in given.parts:
        header = ["case", "intercept", *NAMES[:3], "joint test", "clean rows flagged"]
        rows = (dependent_row(name, given.draws) for name in STUDIES)
        print_table(
            f"Coverage in percent with 5% far rows, over {given.draws:,} draws", header, rows
        )
    if "independent" not in given.parts:
        return
    has_r = not given.without_r and "lmrob" in available_tools()
    header = ["case", "rows", "coefficients", "fitted mean", "new row", "joint test"]
    header += ["lmrob's coefficients", "standard error over lmrob's"]
    rows = (row(name, n, given.draws, has_r) for name in given.cases for n in given.rows)
    print_table(f"Coverage in percent, over {given.draws:,} draws", header, rows)


if __name__ == "__main__":
    main()
