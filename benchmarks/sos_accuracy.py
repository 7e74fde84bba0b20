"""How tight the proofs are: lower bounds against enumeration, certificates, and the classifier."""

import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import problems
from sklearn.linear_model import LinearRegression
from tools import print_table

import steadfit
from steadfit import simulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from trimmed_optimum import best_absolute, best_squared

CLUSTERS = {"far (leverage 10, shift 50)": (10, 50), "close (leverage 3, shift 3)": (3, 3)}
CONCEPTS = {
    "majority": lambda X: np.sign(X[:, :3].sum(axis=1)),
    "parity": lambda X: X[:, :3].prod(axis=1),
}


def bound_rows(rng, count=200):
    for loss, (name, (leverage, shift)) in product(["squared", "absolute"], CLUSTERS.items()):
        results = []
        for _ in range(count if loss == "squared" else count // 4):
            clean = problems.clean(rng.integers(20, 31), rng.integers(1, 3), rng)
            X, y, _ = simulate.leverage_cluster(
                clean.X, clean.y, leverage=leverage, shift=shift, random_state=rng
            )
            optimum = (best_squared if loss == "squared" else best_absolute)(X, y, 0.1)[0]
            model = steadfit.SoSRegressor(loss=loss).fit(X, y)
            stopped = steadfit.SoSRegressor(loss=loss, time_limit=rng.uniform(0.02, 0.1)).fit(X, y)
            is_unsafe = max(model.lower_bound_, stopped.lower_bound_) > optimum
            results.append([is_unsafe, model.gap_, model.objective_ / optimum - 1])
        unsafe, gaps, excess = np.transpose(results)
        shares = np.mean(gaps < 0.01), np.median(gaps), np.mean(excess < 0.01)
        yield [loss, name, f"{unsafe.sum():.0f} of {len(gaps)}", *(f"{s:.1%}" for s in shares)]


def certificate_rows(rng):
    for n, (name, (leverage, shift)) in product([200, 2000], CLUSTERS.items()):
        ratios = []
        for _ in range(50):
            clean = problems.clean(n, 3, rng)
            X, y, _ = simulate.leverage_cluster(
                clean.X, clean.y, 0.05, leverage=leverage, shift=shift, random_state=rng
            )
            model = steadfit.RobustRegressor().fit(X, y)
            bound = steadfit.certify(model, X, y, contamination=0.05, kurtosis=3.5).error_bound
            ratios.append(bound / np.mean((clean.y - model.predict(clean.X)) ** 2))
        proved = [ratio for ratio in ratios if np.isfinite(ratio)]
        spread = (f"{ratio:.2f}" for ratio in np.quantile(proved, [0, 0.5, 1]))
        yield [f"{n:,}", name, str(len(ratios) - len(proved)), *spread]


def nasty_sample(concept, attack, bits, rng, n=4000):
    """Wrong labels on 5% of the rows, in or around the subcube where the first ``bits`` are 1."""
    X = rng.choice([-1.0, 1.0], (n, 10))
    rows = np.argsort(-X[:, :bits] @ 0.5 ** np.arange(bits), kind="stable")[: n // 20]
    if attack == "random rows moved into it":
        rows = np.arange(n // 20)
    if attack != "its rows flipped":
        X[rows, :bits] = 1
    y = concept(X)
    y[rows] *= -1
    return X, y


def classifier_rows(rng):
    cube = np.array(list(product([-1.0, 1.0], repeat=10)))
    attacks = ["its rows flipped", "random rows moved into it", "its neighbours moved into it"]
    for (name, concept), attack in product(CONCEPTS.items(), attacks):
        samples = [nasty_sample(concept, attack, bits, rng) for bits in [3, 4, 5, 6, 8] * 4]
        cells = []
        for estimator in (None, LinearRegression()):
            model = steadfit.RobustPolynomialClassifier(0.05, degree=3, estimator=estimator)
            worst = max(1 - model.fit(X, y).score(cube, concept(cube)) for X, y in samples)
            cells.append(f"{worst:.1%}")
        yield [name, attack, *cells]


def main():
    warnings.simplefilter("ignore")
    first, second, third = np.random.default_rng(0).spawn(3)
    header = ["loss", "cluster", "bound above the optimum", "gap under 1%", "median gap"]
    header.append("fit within 1% of the optimum")
    print_table("Samples of 20 to 30 rows, against enumeration", header, bound_rows(first))
    header = ["rows", "cluster", "kurtosis refuted", "least", "median", "greatest"]
    print_table("certify's bound over the true error, 50 draws", header, certificate_rows(second))
    header = ["concept of 3 bits", "attack on a subcube", "steadfit", "least squares"]
    print_table("The classifier's worst clean error, 20 draws", header, classifier_rows(third))


if __name__ == "__main__":
    main()
