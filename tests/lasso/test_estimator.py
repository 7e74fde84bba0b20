import doctest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import RobustLassoCV, SteadfitWarning
from steadfit.core.errors import InputError
from steadfit.lasso import estimator, search


def sample(n=120, p=200, seed=0):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(n, p)), np.zeros(p)
    coef[:3] = 3, -2, 1.5
    return X, 4 + X @ coef + rng.normal(size=n), coef


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@parametrize_with_checks([RobustLassoCV(cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_docstring_example():
    assert doctest.testmod(estimator) == (0, 8)


@pytest.mark.parametrize("attack", ["response", "used", "idle", "all", "absurd"])
def test_a_fifth_of_the_rows_may_be_replaced(attack):
    X, y, coef = sample()
    if attack == "used":
        X[:24, :3] += 10 * np.sign(coef[:3])
    elif attack == "absurd":
        X[:24, ::2], y[:12] = 1e300, -1e300
    else:
        X[:24, 10 : {"response": 10, "idle": 14, "all": None}[attack]] += 8
        y[:24] += 20
    model = RobustLassoCV().fit(X, y)
    assert np.linalg.norm(model.coef_ - coef) < 0.6
    assert abs(model.intercept_ - 4) < 0.4
    assert 0.7 < model.scale_ < 1.3
    assert model.outlier_mask_[:24].all()
    assert model.outlier_mask_[24:].mean() < 0.1
    assert not model.weights_[:24].any()


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_the_fit_meets_the_optimality_conditions_of_the_stated_objective(l1_ratio):
    rng = np.random.default_rng(1)
    X = rng.uniform(-1, 1, size=(200, 8)) * 10.0 ** np.arange(-3, 5)
    y = 50 * (X / X.std(axis=0)) @ [2, 1, 0, 0, 0.5, 0, 0, 0] + rng.uniform(-50, 50, 200)
    model = RobustLassoCV(l1_ratio=l1_ratio).fit(X, y)
    assert model.weights_.min() > 0.9  # All are trusted, so the deviations are the plain ones.
    residuals = model.weights_ * (y - model.predict(X))
    ridge = model.alpha_ * (1 - l1_ratio) * X.var(axis=0) / y.std() * model.coef_
    pull = (residuals @ X / 200 - ridge) / model.penalty_factor_ / model.alpha_
    is_used = model.coef_ != 0
    assert abs(residuals.mean()) < 1e-6
    assert_allclose(pull[is_used], l1_ratio * np.sign(model.coef_[is_used]), atol=1e-6)
    assert (np.abs(pull) <= l1_ratio + 1e-6).all()


def test_the_path_and_its_curve_hold_the_fit():
    X, y, _ = sample()
    model = RobustLassoCV(cv=4).fit(X, y)
    (place,) = np.flatnonzero(model.alphas_ == model.alpha_)
    assert (np.diff(model.alphas_) < 0).all()
    assert not model.coef_path_[0].any()
    assert_array_equal(model.coef_path_[place], model.coef_)
    assert model.intercept_path_[place] == model.intercept_
    assert_allclose(model.loss_path_.mean(axis=1), model.cv_loss_, rtol=0.02)
    # Half a chi-squared with one degree of freedom has mean 0.5 and deviation 0.71.
    assert 0.35 < model.cv_loss_[place] < 0.7
    assert model.cv_loss_se_[place] == pytest.approx(0.71 / np.sqrt(120), rel=0.35)


def test_many_small_effects_get_the_plain_lasso():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(150, 100)), np.full(100, 0.2)
    y = X @ coef + rng.normal(size=150)
    model = RobustLassoCV().fit(X, y)
    assert not model.is_adaptive_
    peer = LassoCV(alphas=20, eps=0.01).fit(X, y)
    assert np.linalg.norm(model.coef_ - coef) < 1.15 * np.linalg.norm(peer.coef_ - coef)


def test_outliers_that_many_small_effects_hide_from_the_pilot_are_rejected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 120))
    y = X.sum(axis=1) + rng.normal(size=400) + 20 * (np.arange(400) < 20)
    model = RobustLassoCV(cv=4).fit(X, y)
    assert model.weights_[:20].mean() < 0.1
    assert np.linalg.norm(model.coef_ - 1) < 1.2


def test_a_crowded_fit_keeps_no_half_hidden_outlier():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(150, 200)), 0.6 * (np.arange(200) < 25)
    y = X @ coef + rng.normal(size=150) + 14 * (np.arange(150) < 15)
    model = RobustLassoCV().fit(X, y)
    assert model.weights_[:15].max() < 0.3
    assert np.linalg.norm(model.coef_ - coef) < 1.2


@pytest.mark.parametrize("seed", range(3))
def test_a_close_cluster_in_which_no_cell_stands_out_is_rejected(seed):
    X, y, coef = sample(200, 300, seed)
    X[:40] += np.outer(2.5 * np.linalg.norm(coef) - X[:40] @ coef, coef / (coef @ coef))
    y[:40] = X[:40] @ coef - 1.5 + X[:40, 9] / 3
    model = RobustLassoCV().fit(X, y)
    assert model.weights_[:40].mean() < 0.1
    assert np.linalg.norm(model.coef_ - coef) < 0.5


def test_an_exact_fit_has_no_scale():
    X, _, coef = sample(60, 80)
    y = X @ coef
    y[:5] += 9
    model = RobustLassoCV().fit(X, y)
    assert_allclose(model.coef_, coef, atol=1e-6)
    assert model.scale_ == 0
    assert_array_equal(np.flatnonzero(model.outlier_mask_), range(5))


def test_a_small_category_with_a_large_effect_keeps_its_column():
    X, y, _ = sample(200, 300)
    X[:, 9] = np.arange(200) < 5
    model = RobustLassoCV().fit(X, y + 8 * X[:, 9])
    assert model.coef_[9] == pytest.approx(8, abs=2)


def test_a_bend_in_a_long_tailed_column_is_not_taken_for_outliers():
    X, y, _ = sample(400, 20)
    X[:, 0] = np.exp(X[:, 0])
    y = 4 * np.log1p(X[:, 0]) + 0.2 * X[:, 19]
    model = RobustLassoCV().fit(X[:, :19], y)
    assert (model.weights_ > 0).mean() > 0.97


def test_a_long_table_is_searched_on_a_sample(monkeypatch):
    monkeypatch.setattr(search, "_SEARCH_ROWS", 150)
    X, y, coef = sample(900, 30)
    X[:150, 0] += 9
    model = RobustLassoCV().fit(X, y)
    assert np.linalg.norm(model.coef_ - coef) < 0.2
    assert model.outlier_mask_[:150].all()


def test_groups_go_to_the_splitter():
    X, y, _ = sample(60, 5)
    model = RobustLassoCV(cv=GroupKFold(3)).fit(X, y, groups=np.arange(60) // 10)
    assert model.loss_path_.shape[1] == 3


def test_if_no_column_helps_the_fit_is_the_robust_mean():
    X, _, _ = sample()
    y = 7 + X[:, 0] + 100 * (np.arange(120) < 15)
    with pytest.warns(SteadfitWarning, match="No column helps.*robust mean"):
        model = RobustLassoCV().fit(X[:, 1:], y)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(y[15:].mean(), abs=0.05)


def test_constant_and_duplicate_columns_are_named():
    X, y, _ = sample(80, 4)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(one=1.0, twin=5 - 2 * X[:, 0])
    with pytest.warns(SteadfitWarning) as caught:
        model = RobustLassoCV().fit(frame, y)
    constant, duplicate = (str(one.message) for one in caught)
    assert constant.endswith("0: one.")
    assert duplicate.endswith("0: twin (of a).")
    assert_allclose(model.coef_[[0, 4, 5]], [3, 0, 0], atol=0.3)
    with pytest.warns(SteadfitWarning, match="share its effect"):
        model = RobustLassoCV(l1_ratio=0.5).fit(frame.drop(columns="one"), y)
    assert model.coef_[0] == pytest.approx(-2 * model.coef_[4], rel=1e-3)


def test_a_column_that_varies_only_in_rejected_rows_is_named():
    X, y, _ = sample(80, 4)
    X[:, 3], y[:2] = np.arange(80) < 2, [90, -70]
    with pytest.warns(SteadfitWarning, match="vary only in rows that were set aside.*x3"):
        RobustLassoCV().fit(X, y)


def test_too_few_rows_for_the_folds():
    X, y, _ = sample(4, 9)
    with pytest.raises(InputError, match=r"cv.*n_splits=5.*n_samples=4"):
        RobustLassoCV().fit(X, y)
