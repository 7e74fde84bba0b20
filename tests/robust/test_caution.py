"""The choice between the two fits: real tables are left alone, and a cautious fit says so."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import fit_quietly, plane, rms
from sklearn.linear_model import LinearRegression
from statsmodels import datasets

import steadfit
from steadfit import RobustRegressor, SteadfitWarning, simulate


def real(name, target, features=None):
    table = getattr(datasets, name).load_pandas().data
    X = table.drop(columns=target) if features is None else table[features.split()]
    return X.to_numpy(float), table[target].to_numpy(float)


def attacked(n=2000):
    """A tenth of the rows have much experience, and too high a wage for it."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"exper": rng.normal(18, 5, n), "educ": rng.normal(12, 2, n)})
    table.loc[: n // 10 - 1, "exper"] = rng.normal(34, 0.5, n // 10)
    wage = 0.2 * table.exper + 0.5 * table.educ + rng.normal(size=n)
    return table.assign(wage=wage + 3 * (table.index < n // 10))


@pytest.mark.parametrize(
    ("name", "target", "features", "dropped"),
    [
        ("macrodata", "infl", "unemp tbilrate m1 realgdp", 34),
        ("modechoice", "invc", "ttme invt hinc psize", 94),
        ("grunfeld", "invest", "value capital", 0),
    ],
)
def test_one_row_or_another_seed_does_not_flip_a_real_fit(name, target, features, dropped):
    X, y = real(name, target, features)
    model, kept = fit_quietly(X, y), np.arange(len(y)) != dropped
    for other in (fit_quietly(X[kept], y[kept]), fit_quietly(X, y, random_state=1)):
        assert rms(other.predict(X) - model.predict(X)) < 0.1 * model.scale_


def test_sorting_a_long_real_table_does_not_move_the_fit():
    table = datasets.randhie.load_pandas().data
    with pytest.warns(SteadfitWarning, match="skewed"):
        first, second = (
            steadfit.fit("mdvis ~ .", one).coefficients
            for one in (table, table.sort_values("disea"))
        )
    assert ((first.estimate - second.estimate).abs() < first.std_error).all()


@pytest.mark.parametrize("share", [0.42, 0.46, 0.49, 0.55])
def test_a_response_at_its_ceiling_keeps_its_trend(share):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 1))
    latent = x[:, 0] - 2 * rng.exponential(size=1500) ** 1.5
    y = np.minimum(100 + 10 * (latent - np.quantile(latent, 1 - share)), 100).round(1)
    model = fit_quietly(x, y)
    assert model.coef_[0] > 2
    assert model.weights_.mean() > 0.6


def test_the_fit_moves_by_degrees_as_an_attack_grows():
    X, y, _ = plane(1500)
    fits = []
    for count in range(40, 150, 2):
        dirty_X, dirty_y, rows = X.copy(), y.copy(), slice(count)
        dirty_X[rows, 0] = 3 + X[rows, 0] / 10
        dirty_y[rows] += 2 * (dirty_X - X)[rows, 0] + 3
        fits.append(fit_quietly(dirty_X, dirty_y))
    assert [fits[0].fit_kind_, fits[-1].fit_kind_] == ["efficient", "cautious"]
    assert np.abs(np.diff([fit.coef_[0] for fit in fits])).max() < 0.06


def test_caution_overrides_the_evidence():
    X, y, mean = plane(2000)
    dirty = simulate.leverage_cluster(X, y, leverage=3, shift=3)[:2]
    never, auto = fit_quietly(*dirty, caution="never"), fit_quietly(*dirty)
    assert (never.fit_kind_, auto.fit_kind_) == ("efficient", "cautious")
    assert rms(auto.predict(X) - mean) < 0.15 < 0.3 < rms(never.predict(X) - mean)
    assert_allclose(RobustRegressor(caution="never").fit(X, y).coef_, fit_quietly(X, y).coef_)
    with pytest.warns(SteadfitWarning, match="cautious"):
        always = RobustRegressor(caution="always").fit(X, y)
    assert always.fit_kind_ == "cautious"
    assert_allclose(always.coef_, LinearRegression().fit(X, y).coef_, atol=0.1)


@pytest.mark.parametrize("caution", ["sometimes", None, True, 1])
def test_an_unknown_caution_lists_the_choices(caution):
    with pytest.raises(ValueError, match="caution must be one of 'auto', 'never', 'always'"):
        RobustRegressor(caution=caution).fit(*plane()[:2])


def test_a_cautious_fit_says_which_rows_it_discounts_and_shows_both_fits():
    table = attacked()
    with pytest.warns(SteadfitWarning, match="this is a cautious one"):
        result = steadfit.fit("wage ~ exper + educ", table)
    (warning,) = result.warnings
    count, least = re.search(
        r"0\.1 to (\d+) rows, mostly with 'exper' over (\d+)", warning
    ).groups()
    is_discounted = result.rows.weight < 0.1
    assert int(count) == is_discounted.sum()
    assert 25 <= int(least) <= 33
    efficient = fit_quietly(table[["exper", "educ"]], table.wage, caution="never")
    assert_allclose(result.coefficients.efficient[1:], efficient.coef_)
    assert f"{efficient.coef_[0]:.6g}" in str(result.summary())
    assert result.coefficients.estimate.exper == pytest.approx(0.2, abs=0.02)


def test_a_count_from_a_sample_is_called_rough():
    table = attacked(40_000)
    with pytest.warns(SteadfitWarning, match=r"about [\d,]+ rows") as caught:
        model = RobustRegressor().fit(table[["exper", "educ"]], table.wage)
    count = re.search(r"about ([\d,]+)", str(caught[0].message)).group(1)
    assert int(count.replace(",", "")) == pytest.approx((model.weights_ < 0.1).sum(), rel=0.1)


def test_a_fit_on_a_sliver_of_the_weight_warns():
    X, y, _ = plane(2000)
    X, y, _ = simulate.leverage_cluster(X, y, 0.45, leverage=30, shift=100, width=0.5)
    y[::4] += 30
    with pytest.warns(SteadfitWarning) as caught:
        model = RobustRegressor(caution="always").fit(X, y)
    assert model.weights_.mean() < 1 / 3
    assert any(
        f"only {model.weights_.mean():.0%} of the weight" in str(one.message) for one in caught
    )


def test_a_slope_that_rests_on_two_large_units_warns():
    rng = np.random.default_rng(0)
    school = np.arange(12).repeat([350, 350] + [20] * 10)
    budget = np.r_[0, 0.1, np.linspace(1, 2, 10) * np.resize([1, -1], 10)][school]
    effect = np.r_[0, 5, rng.normal(0, 5, 10)][school]
    X = pd.DataFrame({"age": rng.normal(size=900), "budget": budget})
    y = X.age + effect + rng.normal(size=900)
    with pytest.warns(SteadfitWarning) as caught:
        model = RobustRegressor().fit(X, y)
    assert model.coef_[1] == pytest.approx(50, rel=0.1)
    assert any("outliers in: 'budget' (10 of 12)." in str(one.message) for one in caught)


def test_bad_rows_that_leave_the_repeated_values_alone_draw_no_such_warning():
    X, y, _ = plane(1000)
    X, y, is_bad = simulate.leverage_cluster(X.round(), y, 0.3, leverage=30, shift=100, width=0.5)
    assert RobustRegressor().fit(X, y).outlier_mask_[is_bad].all()
