"""Tables with so many columns that the search takes its steps in another way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import fit_quietly, plane, rms
from sklearn.linear_model import LinearRegression

from steadfit import RobustRegressor, SteadfitWarning, simulate
from steadfit.core.solving import quick_designs


def categories(n=2400, n_levels=120, seed=0):
    """Two numbers that differ by level, and then the dummies."""
    rng = np.random.default_rng(seed)
    level = np.arange(n) % n_levels
    numbers = rng.normal(size=(n, 2)) + rng.normal(size=(n_levels, 2))[level]
    X = np.column_stack([numbers, np.eye(n_levels)[level, 1:]])
    mean = X @ rng.normal(0, 3, n_levels + 1)
    return X, mean + rng.normal(size=n), mean


@pytest.mark.parametrize("table", [lambda: plane(2000, 150), categories], ids=["dense", "levels"])
def test_a_clean_table_keeps_the_efficient_fit(table):
    X, y, mean = table()
    model = RobustRegressor().fit(X, y)
    assert model.fit_kind_ == "efficient"
    assert rms(model.predict(X) - mean) < 1.1 * rms(LinearRegression().fit(X, y).predict(X) - mean)


@pytest.mark.parametrize(("leverage", "shift"), [(20, 100), (4, 4)])
def test_a_cluster_is_found_among_many_columns(leverage, shift):
    X, y, mean = plane(2000, 110)
    dirty = simulate.leverage_cluster(X, y, leverage=leverage, shift=shift, random_state=0)[:2]
    assert rms(fit_quietly(*dirty).predict(X) - mean) < 0.45


@pytest.mark.parametrize(("leverage", "shift"), [(20, 100), (4, 4)])
def test_a_cluster_is_found_among_many_levels(leverage, shift):
    X, y, mean = categories()
    dirty = X.copy()
    dirty[:240, 0] = leverage * 1.5
    y[:240] = LinearRegression().fit(X, mean).predict(dirty[:240]) + shift
    assert rms(fit_quietly(dirty, y).predict(X) - mean) < 0.4


@pytest.mark.parametrize("n", [2400, 12_000])
def test_levels_give_the_fit_that_dense_columns_do(n, monkeypatch):
    X, y, _ = categories(n)
    y[::17] += 30
    quick = fit_quietly(X, y, caution="never")
    monkeypatch.setattr(quick_designs, "WIDE", 10_000)
    monkeypatch.setattr(quick_designs, "LARGE_CELLS", np.inf)
    assert_allclose(quick.predict(X), fit_quietly(X, y, caution="never").predict(X), atol=0.01)


@pytest.mark.parametrize("table", [lambda: plane(1500, 110), categories], ids=["dense", "levels"])
def test_an_exact_fit_stays_exact(table):
    X, _, mean = table()
    model = fit_quietly(X, mean + 50 * (np.arange(len(X)) % 23 == 0))
    assert model.scale_ == 0
    assert_allclose(model.predict(X), mean, atol=1e-8)


def test_a_full_set_of_dummies_loses_its_last():
    X, y, _ = categories()
    with pytest.warns(SteadfitWarning, match="Redundant columns: 'x121'"):
        model = RobustRegressor().fit(np.column_stack([X, 1 - X[:, 2:].sum(axis=1)]), y)
    assert_allclose(model.coef_[:-1], RobustRegressor().fit(X, y).coef_, atol=1e-3)


def test_a_bend_is_named_beside_many_levels():
    X, y, _ = categories()
    with pytest.warns(SteadfitWarning, match="bend along 'x1'.*its square"):
        RobustRegressor(caution="never").fit(X, y + X[:, 1] ** 2 / 2)


def test_unequal_noise_is_found_beside_many_levels():
    X, y, mean = categories()
    model = fit_quietly(X, mean + (y - mean) * np.exp(X[:, 0].clip(-3, 3) / 2))
    assert model.outlier_mask_[X[:, 0] > 1.5].mean() < 0.1


def test_least_squares_on_levels_is_scikit_learns():
    X, y, _ = categories()
    weight = 1 + np.arange(len(y)) % 3
    expected = LinearRegression().fit(X, y, weight).coef_
    assert_allclose(RobustRegressor(0).fit(X, y, weight).coef_, expected, atol=1e-8)
