"""With shrinkage off, the fits are other libraries' fits, and meet the optimality conditions."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from shrinkage_samples import KINDS, model, parameters, response, sample, truth
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
)

STRICT = {"tol": 1e-12, "max_iter": 100_000}


def peer(kind, alpha, l1_ratio, total_weight):
    if kind == "poisson":
        return PoissonRegressor(alpha=alpha, solver="newton-cholesky", **STRICT)
    if kind == "gaussian":
        return ElasticNet(alpha, l1_ratio=l1_ratio, **STRICT) if alpha else LinearRegression()
    solver = "saga" if alpha * l1_ratio else "newton-cholesky"
    C = 1 / (alpha * total_weight) if alpha else 1e300
    mix = {"l1_ratio": l1_ratio}
    if LogisticRegression().l1_ratio is None:  # Before 1.8, scikit-learn needs the penalty's name.
        mix = mix | {"penalty": "elasticnet"} if l1_ratio else {}
    return LogisticRegression(C=C, solver=solver, random_state=0, **mix, **STRICT)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "alpha", "l1_ratio", "d"),
    [
        ("gaussian", 0, 1, 8),
        ("gaussian", 0.1, 1, 8),
        ("gaussian", 0.1, 1, 300),
        ("gaussian", 0.1, 0.4, 300),
        ("logistic", 0, 0, 8),
        ("logistic", 0.02, 0, 300),
        ("logistic", 0.02, 1, 8),
        ("logistic", 0.02, 0.4, 8),
        ("poisson", 0, 0, 8),
        ("poisson", 0.3, 0, 300),
    ],
)
def test_it_matches_scikit_learn(kind, alpha, l1_ratio, d, is_weighted, fit_intercept):
    X, y = sample(kind, 150, d)
    X = X * np.linspace(0.5, 2, d) + 0.5
    weight = np.random.default_rng(1).uniform(0.5, 2, 150) if is_weighted else np.ones(150)
    ours = model(kind, shrunk=False, alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    theirs = peer(kind, alpha, l1_ratio, weight.sum()).set_params(fit_intercept=fit_intercept)
    expected = parameters(theirs.fit(X, y, sample_weight=weight))
    assert_allclose(parameters(ours.fit(X, y, sample_weight=weight)), expected, rtol=0, atol=1e-7)


def slopes(kind, fitted, y, eta):
    if kind == "exact":
        recorded = 0.1 + 0.8 * expit(eta)
        return (recorded - y) / (recorded * (1 - recorded)) * 0.8 * expit(eta) * expit(-eta)
    if kind == "huber":
        return (eta - y).clip(-fitted.huber_threshold_, fitted.huber_threshold_)
    if kind == "weighted":
        return expit(eta) - (y - 0.1) / 0.8
    return {"gaussian": np.positive, "poisson": np.exp, "logistic": expit}[kind](eta) - y


def violation(kind, fitted, X, y):
    coef, l1 = fitted.coef_, fitted.alpha * fitted.l1_ratio
    pulls = slopes(kind, fitted, y, X @ coef + fitted.intercept_)
    gradient = X.T @ pulls / len(y) + (fitted.alpha - l1) * coef
    gaps = np.where(coef, np.abs(gradient + l1 * np.sign(coef)), np.abs(gradient) - l1)
    return max(gaps.max(), abs(pulls.mean()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n", "d", "correlation", "alpha", "l1_ratio"),
    [
        (1000, 6, 0.0, 0.0, 1.0),
        (400, 30, 0.99, 1e-3, 0.9),
        (120, 400, 0.0, 0.05, 1.0),
        (120, 400, 0.8, 0.01, 0.1),
        (120, 400, 0.0, 0.1, 0.0),
    ],
)
def test_the_optimality_conditions_hold(kind, container, n, d, correlation, alpha, l1_ratio):
    rng = np.random.default_rng(2)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.5)
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    y = response(kind, X @ truth(d), rng)
    fitted = model(kind, shrunk=False, alpha=alpha, l1_ratio=l1_ratio).fit(container(X), y)
    assert fitted.coef_.any()
    assert violation(kind, fitted, X, y) < 1e-8


@pytest.mark.filterwarnings("ignore:Shrinkage has made the coefficients")
@pytest.mark.parametrize("kind", KINDS)
def test_a_path_is_its_separate_fits_in_the_order_given(kind):
    X, y = sample(kind, 400, 12, degrees=5)
    alphas = [0.01, 0.0, *np.geomspace(1, 0.02, 8)]
    coefs, intercepts = model(kind).path(X, y, alphas)
    separate = [parameters(model(kind, alpha=alpha).fit(X, y)) for alpha in alphas]
    assert_allclose(np.column_stack([coefs, intercepts]), separate, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_refit_is_the_unpenalised_fit_of_the_support(kind):
    X, y = sample(kind, 600, 30)
    support = model(kind, shrunk=False, alpha=0.05).fit(X, y).coef_ != 0
    refit = model(kind, shrunk=False, alpha=0.05, refit_support=True).fit(X, y)
    assert 0 < support.sum() < 30
    assert not refit.coef_[~support].any()
    pulls = slopes(kind, refit, y, X @ refit.coef_ + refit.intercept_)
    assert_allclose(pulls @ X[:, support] / 600, 0, atol=1e-8)


def test_sparse_input_is_never_made_dense():
    rng = np.random.default_rng(0)
    X = sparse.random_array((5000, 5000), density=1e-3, format="csr", random_state=0)
    y = X @ rng.normal(size=5000) + rng.normal(size=5000)
    fitted = model("gaussian", alpha=3e-4).fit(X[:50], y[:50])  # Loads the compiled loops.
    tracemalloc.start()
    fitted.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.count_nonzero(fitted.coef_) > 500
    assert peak < 5000 * 5000 * 8 / 20


def test_stopping_early_draws_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        model("logistic", max_iter=1).fit(*sample("logistic"))
