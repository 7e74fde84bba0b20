"""What a fit says of a model that does not suit the data, and that it says nothing otherwise."""

import re

import numpy as np
import pandas as pd
import pytest
from houses import fit_quietly
from samples import plane
from scipy.special import expit
from statsmodels import datasets

import steadfit
from steadfit import RobustRegressor, SteadfitWarning, simulate
from steadfit.diagnostics.regions import region_of


def normal_table(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "noise"])


@pytest.mark.parametrize(
    ("name", "x", "curve", "term"),
    [
        ("x", lambda z: z, lambda z: 0.8 * z**2, "I(x**2)"),
        ("x", lambda z: z, lambda z: 8 * z**2, "I(x**2)"),
        ("floor area", np.exp, lambda z: 3 * z, "log(`floor area`)"),
        ("x", lambda z: z, lambda z: 3 * np.tanh(3 * z), "bs(x, df=5)"),
    ],
)
def test_a_bend_is_named_with_a_term_that_mends_it(name, x, curve, term):
    table = normal_table()
    table = table.assign(**{name: x(table.a)}, y=curve(table.a) + table.b + table.noise)
    with pytest.warns(SteadfitWarning, match=f"bend along '{name}'.* Try {re.escape(term)}"):
        bent = steadfit.fit(f"y ~ b + `{name}` + c", table)
    assert bent.details["fit_kind"] == "efficient"
    assert "Outliers moved" not in str(bent.summary())
    assert fit_quietly(f"y ~ b + c + {term}", table).scale < 1.15 < bent.scale


def test_a_response_that_needs_a_logarithm():
    table = normal_table().eval("y = exp(0.4 * (a + b + c) + 0.1 * noise)")
    with pytest.warns(SteadfitWarning, match=r"Try log\(y\) as the response"):
        steadfit.fit("y ~ a + b + c", table)


def test_a_slight_bend_is_a_remark_and_no_warning():
    result = steadfit.fit("y ~ a + b", normal_table(2000).eval("y = 0.25 * a**2 + b + noise"))
    assert "Try I(a**2)" in str(result.summary())


def test_the_estimator_names_a_bend_too():
    X, y, _ = plane(500)
    with pytest.warns(SteadfitWarning, match="bend along 'x2'"):
        RobustRegressor().fit(X, y + X[:, 2] ** 2)
    assert RobustRegressor(degree=2).fit(X, y + X[:, 2] ** 2).scale_ < 1.1


@pytest.mark.parametrize("seed", [2, 4, 8, 19])
def test_a_polynomial_that_gives_up_part_of_an_s_curve_says_so(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-8.8, -3.1, 82)
    y = 0.005 * x + 0.12 * expit(5 * (x + 6.4)) + 0.003 * rng.normal(size=82)
    with pytest.warns(SteadfitWarning, match="bend along 'x'.* lie on that curve"):
        steadfit.fit("y ~ poly(x, 6)", {"x": x, "y": y})


@pytest.mark.parametrize("d", [1, 4])
@pytest.mark.parametrize(("leverage", "shift"), [(0, 10), (3, 3), (3, 6), (5, 10), (10, 10)])
def test_a_cluster_is_called_neither_a_bend_nor_skew(d, leverage, shift):
    X, y, _ = simulate.leverage_cluster(*plane(2000, d)[:2], leverage=leverage, shift=shift)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    details = fit_quietly("y ~ .", table).details
    assert (details["term_to_try"], details["is_skewed"]) == (None, False)


@pytest.mark.parametrize("noise", ["noise", "noise * exp(0.5 * a)", "noise / (0.1 + abs(c))"])
def test_a_straight_model_draws_no_advice(noise):
    for seed in range(6):
        result = steadfit.fit("y ~ a + b", normal_table(400, seed).eval(f"y = a + {noise}"))
        assert result.details["term_to_try"] is None


@pytest.mark.parametrize("zeros", [0, 0.25])
def test_a_skewed_response_is_told_from_its_mean(zeros):
    table = normal_table(2000).eval("cost = exp(4 + 0.3 * a + 1.5 * noise)")
    table.loc[table.index < zeros * 2000, "cost"] = 0
    with pytest.warns(SteadfitWarning, match="typical row and not the mean") as caught:
        result = steadfit.fit("cost ~ a", table)
    mean, fitted = table.cost.mean(), result.rows.fitted.mean()
    assert f"averages {mean:.4g}, and its fitted values {fitted:.4g}." in str(caught[0].message)
    assert ("log(cost)" in str(caught[0].message)) == (zeros == 0)
    assert "Outliers moved" not in str(result.summary())
    advised = fit_quietly("cost ~ a", table, contamination=0)
    assert advised.rows.fitted.mean() == pytest.approx(mean)
    assert mean > 2 * fitted


def test_real_spending_has_unequal_noise():
    summary = steadfit.fit("foodexp ~ income", datasets.engel.load_pandas().data).summary()
    assert "The noise is unequal" in str(summary)


def test_a_mostly_zero_response_is_pointed_to_a_model_that_suits_it():
    table = normal_table(400).eval("y = (b > 0.25) * exp(2 + 0.5 * a + 0.3 * noise)")
    assert "two-part model" in fit_quietly("y ~ a", table).warnings[0]


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ I(2 * a) + b", "y ~ a + I(a**2) + b"])
def test_a_code_that_flattens_a_slope_is_named_as_the_user_wrote_it(formula):
    table = normal_table().eval("y = 0.25 * a + b + noise")
    table.loc[:149, "a"] = -9
    coded, clean = (fit_quietly(formula, table, missing=marks) for marks in ([], [-9]))
    assert any("In 'a', -9 looks like a code" in text for text in coded.warnings)
    assert not any("code" in text for text in clean.warnings)


def test_no_code_is_named_where_there_is_no_slope():
    tables = (
        normal_table(200).assign(y=np.random.default_rng(seed).normal(size=200))
        for seed in range(20)
    )
    fits = (fit_quietly("y ~ a", one.assign(a=one.a.mask(one.index < 3, 999))) for one in tables)
    assert sum("code" in text for fit in fits for text in fit.warnings) <= 1


def test_a_mostly_zero_number_is_not_called_a_category():
    table = normal_table(400)
    table["spend"] = np.exp(table.b) * (table.index < 20)
    table["y"] = table.a + table.noise + 50 * table.c * (table.spend > 0)
    (warning,) = fit_quietly("y ~ a + spend", table).warnings
    assert "'spend'" in warning
    assert "categor" not in warning


def test_rejected_groups_are_counted_on_all_rows():
    """The sample holds a quarter of each group, and often more than its share of the outliers."""
    rng = np.random.default_rng(0)
    level, place = np.divmod(np.arange(60 * 800), 800)
    is_bad = place < np.where(level == 7, 420, 385)
    y = level % 3 + rng.normal(size=len(level)) / 3 + is_bad * rng.uniform(-300, 300, len(level))
    result = fit_quietly("y ~ C(level)", {"level": level, "y": y})
    flagged = result.rows.outlier.groupby(level).mean()
    (warning,) = (text for text in result.warnings if text.startswith("Half or more"))
    assert list(map(int, re.findall(r"T\.(\d+)", warning))) == list(flagged.index[flagged >= 0.5])


@pytest.mark.parametrize(("n", "weight"), [(70, 1), (70, 5), (101, 1), (101, 3)])
def test_no_p_values_without_more_rows_than_coefficients(n, weight):
    X, y, _ = plane(n, 100)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, w=weight)
    result = fit_quietly("y ~ .", table, weights="w")
    assert "p_value" not in result.coefficients
    assert "too few rows for standard errors" in str(result.summary())


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("a > 1", "'a' over 1"),
        ("years < 7", "'years' under 7"),
        ("abs(b) > 1.5", "'b' outside -1.5 to 1.5"),
        ("town == 'Ash'", "'town' equal to 'Ash'"),
        ("noise > 1", None),
    ],
)
def test_a_region_is_described_by_the_rule_that_made_it(rule, words):
    table = normal_table(3000).assign(
        years=np.arange(3000) % 40.0, town=["Ash", "Elm", "Oak"] * 1000
    )
    columns = {name: table[name].to_numpy() for name in ("a", "b", "years", "town")}
    assert region_of(table.eval(rule).to_numpy(), np.ones(3000), columns) == words


@pytest.mark.parametrize("unit", [1e-12, 1e300])
def test_a_bend_does_not_depend_on_the_units(unit):
    table = normal_table(500).eval("y = a + 2 * a**2 + noise")
    result = fit_quietly("y ~ a + b", table.assign(a=table.a * unit))
    assert result.details["term_to_try"] == "I(a**2)"


def test_the_want_of_an_intercept_is_no_bend():
    table = normal_table().eval("x = 5 + a").eval("y = 10 + x + noise")
    assert fit_quietly("y ~ 0 + x", table).details["term_to_try"] is None


def test_forced_caution_blames_no_rows_and_still_names_a_bend():
    table = normal_table(500).eval("y = a + 2 * a**2 + noise")
    cautious, bend = fit_quietly("y ~ a + b", table, caution="always").warnings[-2:]
    assert not cautious.startswith("Rows close to the bulk")
    assert "Try I(a**2)" in bend


def test_skew_is_named_under_a_stated_budget_too():
    table = normal_table(500).eval("y = 50 * exp(0.2 * a + 1.3 * noise)")
    assert fit_quietly("y ~ a", table, contamination=0.1).details["is_skewed"]


@pytest.mark.parametrize("term", ["bs(x, df=5)", "bs(x, df=10)", "cr(x, df=7)"])
def test_a_spline_of_a_count_has_no_codes_and_no_wrong_cells(term):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.poisson(rng.gamma(2, 4, 500))
        table = {"x": x, "y": 3 * np.log1p(x) + rng.normal(size=500)}
        plain, mended = (fit_quietly(f"y ~ {term}", table, cells=one) for one in (False, True))
        assert not any("code" in text for text in plain.warnings)
        assert mended.details["wrong_cells"]["x"] <= 3
