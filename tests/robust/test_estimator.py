"""The interface: scikit-learn's rules, each argument, and bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import fit_quietly, plane, rms
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from steadfit import RobustRegressor, SteadfitWarning, simulate
from steadfit.robust.finish import passes


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@parametrize_with_checks(
    [RobustRegressor(), RobustRegressor(0.1), RobustRegressor(0, fit_intercept=False)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("RobustRegressor", RobustRegressor())


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n", [50, 30_000])
def test_no_contamination_is_least_squares(fit_intercept, n):
    X, y, _ = plane(n, 12)
    y[:5] += 100
    weight = np.random.default_rng(0).random(n)
    model = RobustRegressor(0, fit_intercept=fit_intercept).fit(X, y, weight)
    reference = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weight)
    assert_allclose(model.predict(X), reference.predict(X), atol=1e-10)
    assert (model.weights_ == 1).all()


def test_outliers_are_the_residuals_beyond_the_cutoff():
    X, y, _ = plane(2000, noise=3)
    X, y, corrupted = simulate.response_outliers(X, y, 0.3, shift=30)
    model = RobustRegressor().fit(X, y)
    assert model.scale_ == pytest.approx(3, rel=0.07)
    assert_array_equal(model.outlier_mask_, np.abs(y - model.predict(X)) > 2.5 * model.scale_)
    assert not model.weights_[corrupted].any()


@pytest.mark.parametrize(("n", "shift"), [(2000, 50), (2000, 3), (40_000, 50), (40_000, 3)])
@pytest.mark.filterwarnings("ignore::steadfit.core.errors.CautionWarning")
def test_least_squares_with_the_weights_gives_the_fit(n, shift):
    X, y, _ = simulate.leverage_cluster(*plane(n)[:2], leverage=3, shift=shift)
    model = RobustRegressor().fit(X, y)
    assert model.fit_kind_ == ("cautious" if shift == 3 else "efficient")
    weighted = LinearRegression().fit(X, y, model.weights_)
    assert rms(model.predict(X) - weighted.predict(X)) < 0.2 / np.sqrt(n)


def test_no_intercept():
    X, y, _ = plane()
    y[:60] += 40
    model = RobustRegressor(fit_intercept=False).fit(X + 5, y - 1.5 + 7.5)
    assert model.intercept_ == 0
    assert_allclose(model.coef_, [2, -1, 0.5], atol=0.15)


def test_polynomial_coefficients_are_in_the_users_units():
    rng = np.random.default_rng(0)
    X = rng.uniform(2, 9, (300, 2))
    y = 4 - X[:, 0] + 3 * X[:, 0] * X[:, 1] + 0.5 * X[:, 1] ** 2 + 1e-4 * rng.normal(size=300)
    y[:40] = 0
    model = RobustRegressor(degree=2).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [4, -1, 0, 0, 3, 0.5], atol=1e-3)
    monomials = np.prod(X[:, None, :] ** model.powers_, axis=2)
    assert_allclose(model.predict(X), model.intercept_ + monomials @ model.coef_)


def test_a_polynomial_in_timestamps_keeps_its_digits():
    u = np.linspace(-1, 1, 200)
    X, mean = 1.8e12 + 1e5 * u[:, None], 5 * u**4 - u
    y = mean + 0.01 * np.random.default_rng(0).normal(size=200)
    assert rms(RobustRegressor(degree=4).fit(X, y).predict(X) - mean) < 0.005


@pytest.mark.parametrize(("clip", "bounds"), [(2, (-2, 2)), ((0, np.inf), (0, np.inf))])
def test_clip_truncates_predictions_only(clip, bounds):
    X, y, _ = plane()
    free = RobustRegressor().fit(X, y).predict(X)
    assert_array_equal(RobustRegressor(clip=clip).fit(X, y).predict(X), free.clip(*bounds))


@pytest.mark.parametrize("verbose", [False, True])
def test_progress_goes_to_standard_error_when_verbose(verbose, capsys):
    RobustRegressor(verbose=verbose).fit(*plane()[:2])
    out, err = capsys.readouterr()
    assert out == ""
    assert "Finding a start" in err if verbose else err == ""


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("contamination", value) for value in (-0.1, 0.5, np.nan, "10%", None)],
        *[("degree", value) for value in (0, 1.5, True)],
        *[("clip", value) for value in (0, -1, np.nan, (2, 1), (1, 2, 3), "ab")],
        ("fit_intercept", "no"),
        ("random_state", "seed"),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        RobustRegressor(**{name: value}).fit(*plane()[:2])


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_missing_value_is_located(value, word):
    X, y, _ = plane()
    broken = X.copy()
    broken[7, 1] = value
    with pytest.raises(ValueError, match=f"X contains {word} in column 1, first at row 7"):
        RobustRegressor().fit(broken, y)
    with pytest.raises(ValueError, match="'age'"):
        RobustRegressor().fit(pd.DataFrame(broken, columns=["area", "age", "rooms"]), y)
    with pytest.raises(ValueError, match=f"y contains {word}"):
        RobustRegressor().fit(X, broken[:, 1])
    with pytest.raises(ValueError, match=f"sample_weight contains {word}"):
        RobustRegressor().fit(X, y, broken[:, 1])


def test_other_bad_data_is_named():
    X, y, _ = plane()
    with pytest.raises(ValueError, match="X has 300 rows and y has 299"):
        RobustRegressor().fit(X, y[1:])
    with pytest.raises(ValueError, match="sample_weight has 2"):
        RobustRegressor().fit(X, y, [1, 2])
    with pytest.raises(ValueError, match="sample_weight is negative"):
        RobustRegressor().fit(X, y, -np.ones(300))
    with pytest.raises(ValueError, match="column 'town'"):
        RobustRegressor().fit(pd.DataFrame({"area": y, "town": "Ely"}), y)
    with pytest.raises(ValueError, match="two columns named 'a'"):
        RobustRegressor().fit(pd.DataFrame(X, columns=list("aab")), y)
    with pytest.raises(ValueError, match="2-dimensional"):
        RobustRegressor().fit(pd.Series(y), y)
    with pytest.raises(ValueError, match=r"NaN in column 0 \(5\)"):
        RobustRegressor().fit(pd.DataFrame({5: [pd.NA, *y[1:]]}), y)
    with pytest.raises(ValueError, match="y holds timedelta"):
        RobustRegressor().fit(X, pd.Series(pd.to_timedelta(y, unit="s")))


def test_few_rows_warn_with_both_counts():
    with pytest.warns(SteadfitWarning, match="only 9 rows for 5 features, little robustness"):
        RobustRegressor().fit(*plane(9, 5)[:2])


def test_more_features_than_rows_interpolate():
    X, y, _ = plane(6, 10)
    assert_allclose(fit_quietly(X, y).predict(X), y)


def test_non_convergence_warns(monkeypatch):
    monkeypatch.setattr(passes, "MAX_PASSES", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 passes"):
        RobustRegressor().fit(*plane(100_000)[:2])
