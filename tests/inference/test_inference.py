import houses
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as statsmodels
from scipy import stats

import steadfit
from steadfit.core import blocks


def heteroscedastic(n, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    y = 1 + 2 * x + np.exp(x / 2) * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "group": np.resize(list("abcd"), n), "y": y})


@pytest.mark.parametrize("formula", ["y ~ x + z + group", "y ~ 0 + x + z"])
def test_least_squares_has_the_errors_and_tests_of_hc2(formula):
    table = heteroscedastic(1500, 0)
    result = steadfit.fit(formula, table, contamination=0)
    peer = statsmodels.ols(formula, table).fit(cov_type="HC2")
    errors = result.coefficients["std_error"]
    np.testing.assert_allclose(errors, peer.bse[errors.index], rtol=2e-3)
    tests = peer.wald_test_terms(scalar=True).table.loc[result.tests.index]
    np.testing.assert_allclose(
        result.tests["F"] * result.tests["df"], tests["statistic"], rtol=0.01
    )
    np.testing.assert_allclose(result.tests["p_value"], tests["pvalue"], atol=0.005)
    assert result.r_squared == pytest.approx(peer.rsquared)
    band = peer.get_prediction(table[:5]).conf_int()
    np.testing.assert_allclose(result.predict(table[:5], "confidence").iloc[:, 1:], band, atol=2e-3)


def test_a_mean_has_students_interval():
    y = houses.clean(30)["price"]
    mean = steadfit.fit("price ~ 1", y.to_frame(), contamination=0)
    expected = stats.ttest_1samp(y, 0).confidence_interval()
    assert mean.coefficients[["lower", "upper"]].iloc[0].tolist() == pytest.approx(expected, 1e-3)
    assert mean.r_squared is None


def test_clean_errors_are_those_of_95_percent_efficiency():
    table = houses.clean(5000)
    result, peer = steadfit.fit(houses.FORMULA, table), statsmodels.ols(houses.FORMULA, table).fit()
    errors = result.coefficients["std_error"]
    np.testing.assert_allclose(errors, peer.bse[errors.index] / np.sqrt(0.95), rtol=0.05)
    assert result.r_squared == pytest.approx(peer.rsquared, abs=0.001)


def test_far_rows_leave_the_inference_as_without_them():
    table = houses.spoilt(300)
    with_them, without = (
        steadfit.fit(houses.FORMULA, rows) for rows in (table, table.drop(list(houses.SPOILT)))
    )
    errors = [result.coefficients["std_error"] for result in (with_them, without)]
    np.testing.assert_allclose(*errors, rtol=0.01)
    assert with_them.r_squared == pytest.approx(without.r_squared, abs=1e-3)
    assert with_them.coefficients["moved"][["area", "age"]].all()
    assert not without.coefficients["moved"].any()


def test_intervals_and_tests_keep_their_level():
    """Of 200 draws, 95% has a standard error of 1.5%. The usual errors cover 85% here."""
    covered, accepted = [], []
    for seed in range(200):
        table = heteroscedastic(100, seed)
        table.loc[:7, ["x", "y"]] += [15, -30]
        result = houses.fit_quietly("y ~ x + z + group", table)
        slope = result.coefficients.loc["x"]
        covered.append(slope["lower"] < 2 < slope["upper"])
        accepted.append(result.tests["p_value"]["group"] > 0.05)
    assert 0.91 < np.mean(covered) < 0.99
    assert 0.91 < np.mean(accepted) < 0.99


def test_the_mean_of_a_rare_category_has_few_degrees_of_freedom(tmp_path):
    """Alone, a category's mean is its coefficient, so the two intervals should agree."""
    table = houses.clean().assign(group=["rare"] * 3 + list("abc") * 39)
    result = steadfit.fit("price ~ 0 + group", table)
    result.save(tmp_path / "model.json")
    new = {"group": ["a", "b", "c", "rare"]}
    fitted = steadfit.load(tmp_path / "model.json").predict(new, "confidence")
    widths = [one["upper"] - one["lower"] for one in (fitted, result.coefficients)]
    np.testing.assert_allclose(*widths, rtol=0.03)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_prediction_intervals_follow_skewed_noise_and_ignore_far_rows(level):
    rng = np.random.default_rng(0)
    x = rng.normal(size=24_000)
    table = pd.DataFrame({"x": x, "y": x + rng.gamma(3, size=len(x))})
    table.loc[:399, "y"] += 100
    new = table[4000:]
    interval = steadfit.fit("y ~ x", table[:4000]).predict(new, "prediction", level)
    for missed in (new["y"] < interval["lower"], new["y"] > interval["upper"]):
        assert missed.mean() == pytest.approx((1 - level) / 2, abs=0.02)


def test_a_polynomials_errors_are_in_the_users_units():
    table = houses.clean()
    by_degree = steadfit.fit("price ~ area", table, degree=2, contamination=0)
    by_hand = steadfit.fit("price ~ area + I(area**2)", table, contamination=0)
    np.testing.assert_allclose(by_degree.coefficients.iloc[:, :7], by_hand.coefficients.iloc[:, :7])
    intervals = [result.predict(table, "confidence") for result in (by_degree, by_hand)]
    np.testing.assert_allclose(*intervals)


def test_a_terms_test_does_not_depend_on_its_coding():
    first, second = (
        steadfit.fit(f"price ~ area + age + {term}", houses.clean(), contamination=0).tests
        for term in ("district", "C(district, contr.sum)")
    )
    np.testing.assert_allclose(first, second, rtol=1e-6)


def test_the_size_of_the_row_blocks_changes_nothing(monkeypatch):
    table = houses.spoilt(400)
    whole = steadfit.fit(houses.FORMULA, table)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 150)
    split = steadfit.fit(houses.FORMULA, table)
    pd.testing.assert_frame_equal(whole.coefficients, split.coefficients, rtol=1e-7)
    pd.testing.assert_frame_equal(*(one.predict(table, "prediction") for one in (whole, split)))
    assert str(whole.summary()) == str(split.summary())


def test_a_redundant_column_has_no_error():
    table = houses.clean().assign(twice=lambda rows: 2 * rows["area"])
    errors = houses.fit_quietly(f"{houses.FORMULA} + twice", table).coefficients["std_error"]
    assert np.isnan(errors["twice"])
    expected = steadfit.fit(houses.FORMULA, table).coefficients["std_error"]
    np.testing.assert_allclose(errors.drop("twice"), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("n_rows", "options"), [(2, {}), (40, {"method": "shrinkage", "alpha": 0.1})]
)
def test_no_interval_is_invented(n_rows, options):
    table = houses.clean(n_rows)
    result = houses.fit_quietly("price ~ area", table, **options)
    assert result.tests.empty
    with pytest.raises(ValueError, match="no standard errors"):
        result.predict(table, "confidence")


@pytest.mark.parametrize(("interval", "level"), [("band", 0.95), ("confidence", 95)])
def test_a_bad_interval_is_refused(interval, level):
    table = houses.clean()
    with pytest.raises(ValueError, match="must be"):
        steadfit.fit("price ~ area", table).predict(table, interval, level)
