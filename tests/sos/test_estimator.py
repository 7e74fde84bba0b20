"""The interface of `SoSRegressor`: scikit-learn's rules, its arguments, and awkward input."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from trimmed_optimum import best_squared, clustered, fit_sos, trimmed_loss, with_ones

from steadfit import SoSRegressor, SteadfitWarning


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([SoSRegressor(0.02, order=2, tol=0.1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
def test_column_names_are_checked():
    check_dataframe_column_names_consistency("SoSRegressor", SoSRegressor(0.01, order=2))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_no_contamination_is_least_squares(fit_intercept):
    X, y, _ = clustered()
    model = SoSRegressor(0, fit_intercept=fit_intercept).fit(X, y)
    reference = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.predict(X), reference.predict(X), atol=1e-9)
    assert model.gap_ < 1e-3


def test_the_moments_are_those_of_a_pseudo_distribution_about_the_fit():
    X, y, _ = clustered(40, 2, contamination=0)
    model = fit_sos(X, y, contamination=0.2)
    moments, fit = model.moments_, np.append(model.intercept_, model.coef_)
    assert model.gap_ > 0.01
    assert moments.expectation([0, 0, 0]) == pytest.approx(1)
    assert_allclose(moments.mean, fit)
    assert moments.expectation([0, 1, 1]) == pytest.approx(
        moments.covariance[1, 2] + fit[1] * fit[2]
    )
    assert moments.matrix().shape == (10, 10)
    assert moments.matrix()[-1, -1] == pytest.approx(moments.expectation([0, 0, 4]))
    assert np.linalg.eigvalsh(moments.matrix())[0] > -1e-6
    assert np.linalg.eigvalsh(moments.covariance)[-1] > 1e-3
    assert model.weights_.sum() == pytest.approx(32, abs=1e-2)
    with pytest.raises(ValueError, match="at most the order, 4"):
        moments.expectation([5, 0, 0])


def test_a_polynomial_is_the_linear_fit_to_its_monomials():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (30, 1))
    y = 1 + x[:, 0] - x[:, 0] ** 2 + 0.1 * rng.normal(size=30) + 9 * (np.arange(30) < 3)
    optimum, coef = best_squared(np.hstack([x, x**2]), y, 0.1)
    model = SoSRegressor(degree=2, clip=(-1, 1)).fit(x, y)
    assert_allclose([model.intercept_, *model.coef_], coef, atol=1e-3)
    assert_array_equal(model.powers_, [[1], [2]])
    assert 0.99 * optimum < model.lower_bound_ <= optimum
    assert_allclose(model.predict([[0.5], [-9], [1.2]]), [1, -1, coef @ [1, 1.2, 1.44]], atol=2e-3)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_units_do_not_matter(loss):
    X, y, _ = clustered(leverage=2)
    model = fit_sos(X, y, loss=loss)
    moved = X * [1e-9, -1e8] + [0, 1e12]
    other = fit_sos(moved, 1e5 * y - 1e9, loss=loss)
    assert_allclose((other.predict(moved) + 1e9) / 1e5, model.predict(X), atol=0.01)
    factor = 1e10 if loss == "squared" else 1e5
    assert other.lower_bound_ == pytest.approx(factor * model.lower_bound_, rel=2e-3)


def test_weights_are_repeat_counts():
    X, y, _ = clustered(20, 1)
    counts = np.random.default_rng(0).integers(3, size=20)
    weighted = fit_sos(X, y, counts, contamination=0.2)
    repeated = fit_sos(X.repeat(counts, axis=0), y.repeat(counts), contamination=0.2)
    assert_allclose(weighted.predict(X), repeated.predict(X))
    assert_allclose(weighted.weights_.repeat(counts), repeated.weights_, atol=1e-7)


def test_weights_that_are_not_whole_keep_no_part_of_a_corrupted_row():
    X, y, _ = clustered(30, 1)
    optimum, coef = best_squared(X, y, 0.1)
    model = SoSRegressor().fit(X, y, np.full(30, 1.5))
    assert_allclose([model.intercept_, *model.coef_], coef, atol=1e-3)
    assert 0.99 * optimum < model.lower_bound_ <= optimum


def test_a_redundant_column_is_named_and_changes_nothing():
    X, y, _ = clustered()
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "sum": X.sum(axis=1), "flat": 3.0})
    with (
        pytest.warns(SteadfitWarning, match="Redundant columns: 'sum', 'flat'"),
        pytest.warns(SteadfitWarning, match="lower bound .* only among fits with the redundant"),
    ):
        model = SoSRegressor().fit(table, y)
    assert_allclose(model.predict(table), SoSRegressor().fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("members", [1, 2, 3, 12])
def test_a_dummy_column_of_any_size_gets_a_bound(members):
    X, y, corrupted = clustered(30, 1)
    dummy = np.isin(np.arange(30), np.flatnonzero(~corrupted)[:members])
    X, y = np.column_stack([X, dummy]), y + 5 * dummy
    coef = np.linalg.lstsq(with_ones(X)[~corrupted], y[~corrupted])[0]
    model = fit_sos(X, y)
    assert_allclose([model.intercept_, *model.coef_], coef, atol=0.01)
    assert model.gap_ < 1e-3


@pytest.mark.parametrize("seed", range(8))
def test_the_bound_is_safe_with_rare_categories(seed):
    X, y, _ = clustered(18, 1, seed=seed, leverage=3, shift=5)
    level = np.random.default_rng(seed).permutation(np.repeat([0, 1, 2], [2, 3, 13]))
    X, y = np.column_stack([X, level == 1, level == 2]), y + 4 * level
    Z, losses = with_ones(X), []
    for kept in map(list, combinations(range(18), 15)):
        losses.append(np.sum((y[kept] - Z[kept] @ np.linalg.lstsq(Z[kept], y[kept])[0]) ** 2) / 18)
    assert 0.3 * min(losses) < fit_sos(X, y, contamination=0.17).lower_bound_ <= min(losses)


@pytest.mark.parametrize("cells", [[0], [2], [0, 2]])
def test_huge_cells_are_set_aside(cells):
    X, y, corrupted = clustered(40)
    table = np.column_stack([X, y])
    table[np.ix_(corrupted, cells)] = 1e300
    model = fit_sos(table[:, :2], table[:, 2])
    coef = np.linalg.lstsq(with_ones(X)[~corrupted], y[~corrupted])[0]
    assert_allclose([model.intercept_, *model.coef_], coef, atol=0.1 if len(cells) > 1 else 1e-3)


@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
def test_with_no_coefficient_to_fit_the_loss_is_that_of_y(loss, power):
    X, y, _ = clustered()
    model = fit_sos(0 * X, y, loss=loss, fit_intercept=False)
    assert_array_equal(model.coef_, [0, 0])
    assert model.lower_bound_ == pytest.approx(trimmed_loss(y, 0.1, power))


def test_a_huge_norm_bound_is_none():
    X, y, _ = clustered(20)
    optimum = best_squared(X, y, 0.1)[0]
    assert 0.99 * optimum < SoSRegressor(norm_bound=1e200).fit(X, y).lower_bound_ <= optimum


def test_a_pilot_can_select_columns_by_name():
    X, y, _ = clustered(20)
    pilot = make_pipeline(make_column_transformer(("passthrough", ["b"])), LinearRegression())
    model = SoSRegressor(pilot=pilot).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    assert_allclose([model.intercept_, *model.coef_], best_squared(X, y, 0.1)[1], atol=1e-3)


def test_the_manuals_program_proves_its_fit_and_bounds_the_clean_error(capsys):
    manual = (Path(__file__).parents[2] / "docs" / "sum-of-squares.md").read_text()
    (program,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    names = {}
    exec(program, names)
    model = names["model"]
    assert_allclose(model.coef_, [1, -2], atol=0.2)
    assert model.gap_ < 1e-3
    bound = float(re.search(r"is at most ([\d.]+)", capsys.readouterr().out)[1])
    assert bound >= np.mean((names["clean_y"] - model.predict(names["clean_X"])) ** 2)


def test_verbose_shows_the_solver_on_standard_error(capsys):
    SoSRegressor(verbose=True, lowest_order=4).fit(*clustered()[:2])
    printed = capsys.readouterr()
    assert "Order 4" in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 3}, "order must be even"),
        ({"order": 8}, "one of 2, 4 and 6"),
        ({"norm_bound": 0}, "norm_bound must be a positive"),
        ({"norm_bound": np.nan}, "norm_bound must be a positive"),
        ({"time_limit": -1}, "time_limit must be a positive"),
        ({"contamination": "auto"}, "contamination must be a share"),
        ({"contamination": 0.5}, "contamination must be a share"),
        ({"loss": "huber"}, "loss must be one of"),
        ({"loss": "absolute", "solver": "admm"}, "squared loss only"),
        ({"tol": 0}, "tol must be"),
        ({"pilot": "ols"}, "pilot must be a regressor"),
        ({"pilot": LinearRegression}, "pilot must be a regressor"),
        ({"pilot": LogisticRegression()}, "pilot must be a regressor"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        SoSRegressor(**options).fit(*clustered()[:2])
