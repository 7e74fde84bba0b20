"""Ties, categories and extreme values, each with a known right answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import fit_quietly, plane, rms
from sklearn.linear_model import LinearRegression

from steadfit import RobustRegressor, SteadfitWarning

pytestmark = pytest.mark.filterwarnings(
    "ignore::steadfit.core.errors.CautionWarning", "ignore::steadfit.core.errors.MisfitWarning"
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n", [30, 30_000])
def test_an_exact_fit_is_recovered(n):
    X, y, _ = plane(n, noise=0)
    X[: n // 3] += 4
    with pytest.warns(SteadfitWarning, match="Exact fit"):
        model = RobustRegressor().fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [1.5, 2, -1, 0.5], atol=1e-10)
    assert model.scale_ == 0
    assert np.flatnonzero(model.outlier_mask_).tolist() == list(range(n // 3))


def test_an_exact_fit_on_two_repeated_rows(rng):
    x = np.arange(200) % 2
    y = 1 + 3.0 * x
    y[:20] += rng.uniform(5, 50, 20)
    assert_allclose(fit_quietly(x[:, None], y).predict([[0], [1]]), [1, 4])


@pytest.mark.parametrize(("outlier", "leverage"), [(2.5, 0), (70, 0), (1e36, 0), (70, 20)])
def test_a_constant_response_is_recovered(outlier, leverage):
    X, y = plane(100)[0], np.full(100, 2.5)
    X[:8] += leverage
    y[:8] = outlier
    with pytest.warns(SteadfitWarning, match="Over half of y"):
        model = RobustRegressor().fit(X, y)
    assert (model.intercept_, model.coef_.tolist()) == (2.5, [0, 0, 0])


@pytest.mark.parametrize(
    "observe",
    [lambda t: np.round(0.2 * t), lambda t: t > 1.5, lambda t: np.maximum(t - 0.8, 0)],
    ids=["rounded", "binary", "zero-inflated"],
)
def test_a_mostly_tied_response_keeps_its_trend(observe):
    X, y, _ = plane(600)
    y = observe(y - 1.5)
    with pytest.warns(SteadfitWarning, match="not taken for an exact fit"):
        model = RobustRegressor().fit(X, y)
    assert model.coef_[0] == pytest.approx(LinearRegression().fit(X, y).coef_[0], rel=0.25)


@pytest.mark.parametrize("copies", [40, 200, 1e6])
def test_one_repeated_row_does_not_shrink_the_scale(copies):
    X, y, mean = plane(100)
    y[0] = mean[0]
    model = fit_quietly(X, y, np.append(copies, np.ones(99)))
    assert model.scale_ == pytest.approx(1, rel=0.25)
    assert rms(model.predict(X) - mean) < 0.35


@pytest.mark.parametrize("n", [200, 150_000])
@pytest.mark.parametrize("baseline", [0, 5], ids=["common baseline", "rare baseline"])
def test_rare_categories_in_the_last_rows_get_their_levels(n, baseline, rng):
    level = np.append(np.zeros(n - 15, int), np.arange(1, 6).repeat(3))
    x = rng.normal(size=n)
    mean = x + np.array([0, 20, -20, 15, -15, 30])[level]
    y = mean + rng.normal(size=n) + 40 * (np.arange(n) < n // 10)
    X = np.column_stack([x, np.delete(np.eye(6)[level], baseline, axis=1)])
    assert np.abs(RobustRegressor().fit(X, y).predict(X) - mean).max() < 2


def test_a_category_that_is_mostly_rejected_is_named(rng):
    X, y, _ = plane(200, 1)
    table = pd.DataFrame({"area": X[:, 0], "island": np.arange(200) < 9})
    y[:6] += [50, -80, 110, -140, 170, -200]
    with pytest.warns(SteadfitWarning, match="rejected as outliers in: 'island'"):
        model = RobustRegressor().fit(table, y)
    assert abs(model.coef_[1]) < 2


@pytest.mark.parametrize("code", [-9999, 1e36, -1e300])
def test_codes_for_missing_values_are_rejected(code, rng):
    X, y, mean = plane(1000)
    dummy = rng.random(1000) < 0.03
    X, y, mean = np.column_stack([X, dummy]), y + 8 * dummy, mean + 8 * dummy
    dirty = X.copy()
    dirty[:30, 2], dirty[30:90, 3], y[90:120] = code, code, code
    model = fit_quietly(dirty, y)
    assert model.outlier_mask_[:120].all()
    assert rms(model.predict(X) - mean) < 0.2


@pytest.mark.parametrize("factor", [1e3, 1e36])
def test_junk_cells_of_many_sizes_are_rejected(factor):
    X, y, mean = plane(500)
    dirty = X.copy()
    dirty[:100, 0] *= factor
    assert rms(RobustRegressor().fit(dirty, y).predict(X) - mean) < 0.25


@pytest.mark.parametrize("seed", range(8))
def test_the_farthest_rows_of_honest_heavy_tails_are_kept(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 3, (400, 3))
    mean = X @ [1, 2, -1]
    y = mean + rng.normal(size=400) + 30 * (np.arange(400) < 40)
    assert rms((RobustRegressor().fit(X, y).predict(X) - mean)[40:]) < 0.3


def test_bump_features_that_are_nearly_zero_on_most_rows(rng):
    X = np.exp(-2 * (rng.uniform(0, 10, (1000, 1)) - np.arange(11)) ** 2)
    mean = X @ rng.normal(0, 10, 11)
    y = mean + rng.normal(size=1000) + 30 * (np.arange(1000) < 100)
    assert rms(RobustRegressor().fit(X, y).predict(X) - mean) < 0.25


def test_a_column_whose_values_tie_up_to_rounding(rng):
    X, y, mean = plane()
    flag = np.arange(300) < 60
    X = np.column_stack([X, np.where(flag, 1.3, rng.choice([0.3, 0.1 + 0.2], 300))])
    assert rms(RobustRegressor().fit(X, y + 9 * flag).predict(X) - mean - 9 * flag) < 0.25


def test_powers_of_the_year_are_not_taken_for_redundant(rng):
    year = rng.uniform(1980, 2020, 300)
    mean = ((year - 2000) / 8) ** 3
    X = year[:, None] ** [1, 2, 3]
    assert rms(RobustRegressor().fit(X, mean + rng.normal(size=300)).predict(X) - mean) < 0.25


def test_small_integer_types_do_not_wrap(rng):
    x = rng.integers(256, size=(300, 1), dtype=np.uint8)
    y = (220 - 0.7 * x[:, 0] + 3 * rng.normal(size=300)).astype(np.uint8)
    assert RobustRegressor().fit(x, y).coef_ == pytest.approx([-0.7], abs=0.01)


def test_redundancy_is_seen_through_single_precision():
    X, y, _ = plane()
    X = np.column_stack([X, 1.8 * X[:, 0] + 32]).astype(np.float32)
    with pytest.warns(SteadfitWarning, match="Redundant columns: 'x3'"):
        RobustRegressor().fit(X, y)
    with pytest.warns(SteadfitWarning, match="Redundant columns: 'd'"):
        RobustRegressor().fit(pd.DataFrame(X, columns=list("abcd")).assign(e=range(300)), y)


@pytest.mark.parametrize("seed", range(150))
def test_any_finite_table_gets_a_finite_fit(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 4, 9, 30, 120])
    kinds = [
        rng.normal(size=n),
        rng.random(n) < 0.2,
        rng.integers(3, size=n),
        rng.lognormal(0, 4, n) * (rng.random(n) < 0.4),
        np.where(rng.random(n) < 0.2, 1e100, rng.normal(size=n)),
        np.zeros(n),
    ]
    *features, y = (kinds[kind] for kind in rng.integers(len(kinds), size=rng.integers(2, 6)))
    model = fit_quietly(
        np.column_stack(features),
        y,
        rng.lognormal(0, seed % 3, n),
        contamination=["auto", 0.2][seed % 2],
        degree=1 + (seed % 5 == 0),
        fit_intercept=seed % 7 > 0,
    )
    assert np.isfinite([model.intercept_, model.scale_, *model.coef_]).all()
    assert ((model.weights_ >= 0) & (model.weights_ <= 1)).all()


@pytest.mark.parametrize("jitter", [1e-6, 0.02])
@pytest.mark.parametrize("seed", range(5))
def test_two_set_points_with_sensor_noise(jitter, seed):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(300) < 0.3, 12, 5) + jitter * rng.normal(size=300)
    model = RobustRegressor().fit(x[:, None], 2 * x + rng.normal(size=300))
    assert model.coef_ == pytest.approx([2], abs=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_a_slope_for_each_small_category(seed):
    rng = np.random.default_rng(seed)
    dummies = np.eye(8)[rng.choice(8, 1000, p=[0.72] + [0.04] * 7), 1:]
    x = rng.normal(size=(1000, 1))
    X = np.hstack([x, dummies, dummies * x])
    mean = X @ rng.normal(0, 3, 15)
    y = mean + rng.normal(size=1000) + 30 * (np.arange(1000) < 100)
    assert rms(RobustRegressor().fit(X, y).predict(X) - mean) < 0.25


@pytest.mark.parametrize("n_bad", [250, 400])
@pytest.mark.parametrize("seed", range(3))
def test_copies_of_a_bad_row_among_integers(n_bad, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(5, size=1000)
    y = np.round(3 * x + 2 * rng.normal(size=1000))
    x[:n_bad], y[:n_bad] = 4, -10
    model = RobustRegressor().fit(x[:, None], y)
    assert (model.coef_[0], model.scale_) == pytest.approx((3, 2), abs=0.3)


def test_a_table_of_counts_keeps_its_trend():
    model = fit_quietly([[0], [0], [1], [1]], [0, 1, 0, 1], [900, 100, 800, 200])
    assert model.coef_ == pytest.approx([0.1], abs=0.02)


def test_an_exact_line_on_a_grid_is_not_taken_for_rounding():
    x = np.arange(200) % 20
    with pytest.warns(SteadfitWarning, match="Exact fit: 80%"):
        model = RobustRegressor().fit(x[:, None], 10 * x + 10 * (np.arange(200) < 40))
    assert_allclose([model.intercept_, *model.coef_], [0, 10], atol=1e-9)
