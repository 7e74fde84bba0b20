"""Figures 2 and 3 of Zhu and Zhou (2021), and the comparison with scikit-learn's LassoCV.

The error is the Euclidean distance from the true coefficients. Features are independent and not
rescaled. Every fit has an intercept, and all tuning is by five-fold cross-validation.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit
from shrinkage_draws import argument_parser, collect, plot_errors, print_errors
from sklearn.linear_model import LassoCV

from steadfit import ShrinkageClassifier, ShrinkageClassifierCV, ShrinkageRegressorCV

DEGREES_OF_FREEDOM = {"t2.1": 2.1, "t4.1": 4.1, "Gaussian": None}
FLIP_PROBABILITY, NOISE_DEVIATION = 0.1, 5.0


def draw(rng, tails, size):
    degrees = DEGREES_OF_FREEDOM[tails]
    return rng.standard_t(degrees, size) if degrees else rng.normal(size=size)


def linear_sample(features, noise, n, seed, d=1000):
    rng, degrees = np.random.default_rng(seed), DEGREES_OF_FREEDOM[noise]
    X, truth = draw(rng, features, (n, d)), 1.0 * (np.arange(d) < 5)
    scale = NOISE_DEVIATION * (np.sqrt(1 - 2 / degrees) if degrees else 1)
    return X, X @ truth + scale * draw(rng, noise, n), truth


def flipped_sample(features, n, seed, truth):
    rng = np.random.default_rng(seed)
    X = draw(rng, features, (n, len(truth)))
    classes = rng.random(n) < expit(X @ truth)
    return X, classes ^ (rng.random(n) < FLIP_PROBABILITY), truth


def errors(models, X, y, truth):
    return {name: np.linalg.norm(model.fit(X, y).coef_ - truth) for name, model in models.items()}


def against_lasso_cv(**case):
    return errors({"LassoCV": LassoCV(), "shrunk": ShrinkageRegressorCV()}, *linear_sample(**case))


def linear(**case):
    raw = ShrinkageRegressorCV(norm=None, response_threshold=None)
    return errors({"raw": raw, "shrunk": ShrinkageRegressorCV()}, *linear_sample(**case))


def logistic(alpha, **case):
    """The paper has no penalty here, so ``alpha=0`` is its experiment. "auto" is our default."""
    searched = partial(ShrinkageClassifierCV, alpha, flip_probability=FLIP_PROBABILITY)
    models = {
        "raw": ShrinkageClassifier(flip_probability=FLIP_PROBABILITY, norm=None),
        "shrunk": searched(),
        "exact": searched(likelihood="exact"),
    }
    return errors(models, *flipped_sample(**case, truth=np.repeat([0.5, -0.5], 5)))


def sparse_logistic(**case):
    models = {
        "raw": ShrinkageClassifierCV(flip_probability=FLIP_PROBABILITY, norm=None),
        "shrunk": ShrinkageClassifierCV(flip_probability=FLIP_PROBABILITY),
    }
    return errors(models, *flipped_sample(**case, truth=np.pad([1.0, 1.0, -1.0], (0, 97))))


def grid(**values):
    return [dict(zip(values, case, strict=True)) for case in product(*values.values())]


TAILS = list(DEGREES_OF_FREEDOM)
HEAVY, LIGHT = {"features": "t4.1", "noise": "t2.1"}, {"features": "Gaussian", "noise": "Gaussian"}
# Each has its measurement, its cases apart from the size, its sizes, and its number of draws.
EXPERIMENTS = {
    "lasso": (against_lasso_cv, [HEAVY, LIGHT], [500], 30),
    "flips": (partial(logistic, "auto"), grid(features=["t2.1"]), [2000], 60),
    "figure2": (linear, grid(features=TAILS[1:], noise=TAILS), [100, 200, 500, 1000], 5),
    "figure3-left": (partial(logistic, 0.0), grid(features=TAILS), [100, 500, 2000, 10000], 30),
    "figure3-right": (sparse_logistic, grid(features=TAILS), [50, 200, 500, 2000], 8),
}


def main():
    parser = argument_parser(__doc__, draws=None)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--sizes", nargs="+", type=int, help="the numbers of rows")
    options = parser.parse_args()
    measure, kinds, sizes, draws = EXPERIMENTS[options.experiment]
    sizes, draws = options.sizes or sizes, options.draws or draws
    cases = [{**kind, "n": n} for kind in kinds for n in sizes]
    table = collect(measure, cases, draws, options.record)
    methods = list(table.columns.drop([*cases[0], "seed"]))
    title = f"{options.experiment}: coefficient error (standard error) over {draws} draws"
    print_errors(title, table, list(cases[0]), methods)
    if len(sizes) > 1:
        image = f"shrinkage-{options.experiment}.png"
        plot_errors(image, table, list(kinds[0]), "n", methods, "coefficient error")


if __name__ == "__main__":
    main()
