import formulaic
import houses
import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit import SteadfitWarning


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    return houses.clean().assign(
        **{"plot size": rng.uniform(1, 9, 120), "rooms": rng.integers(1, 5, 120)},
        heating=rng.choice(["gas", "oil"], 120),
    )


@pytest.mark.parametrize(
    "formula",
    [
        "price ~ 1",
        "price ~ 0 + area",
        "price ~ district - 1",
        "price ~ district * heating + area",
        "price ~ 0 + district:heating",
        "price ~ district / area",
        "price ~ (area + age + heating) ** 2",
        "price ~ C(rooms) + `plot size`",
        "price ~ C(district, contr.sum) + C(heating, contr.treatment('oil'))",
        "np.log(price) ~ np.sqrt(area) + exp(`plot size`) + log(age)",
        "price ~ center(area) + scale(log(age)) + I(area**2) + I(age > 30)",
        "price ~ poly(area, 3) * heating",
        "price ~ bs(area, df=5) + bs(age, knots=[20, 50], degree=2)",
        "price ~ 0 + cr(area, df=4)",
        "price ~ . - rooms",
    ],
)
def test_the_columns_are_those_of_formulaic(table, formula):
    y, X = formulaic.model_matrix(formula, table)
    expected = np.linalg.lstsq(X.to_numpy(float), y.iloc[:, 0])[0]
    result = steadfit.fit(formula, table, contamination=0)
    assert list(result.coefficients.index) == list(X.columns)
    np.testing.assert_allclose(result.coefficients["estimate"], expected, rtol=1e-7)
    # Two rows hold neither all categories nor the training data's centres and knots.
    np.testing.assert_allclose(result.predict(table[:2]), (X @ expected)[:2], rtol=1e-9)


@pytest.mark.parametrize(
    ("method", "options", "estimator"),
    [
        ("robust", {}, steadfit.RobustRegressor()),
        ("sos", {"contamination": 0.05}, steadfit.SoSRegressor(0.05)),
        ("shrinkage", {"alpha": 0.5}, steadfit.ShrinkageRegressor(0.5)),
    ],
)
def test_each_method_is_its_estimator_on_the_dummies(method, options, estimator):
    table = houses.spoilt()
    X = pd.get_dummies(table.drop(columns="price"), drop_first=True).astype(float)
    estimator.fit(X, table["price"])
    result = steadfit.fit(houses.FORMULA, table, method=method, **options)
    expected = [estimator.intercept_, *estimator.coef_]
    np.testing.assert_allclose(result.coefficients["estimate"], expected, rtol=1e-6)
    np.testing.assert_allclose(result.predict(table), estimator.predict(X), rtol=1e-6)
    assert ("std_error" in result.coefficients) == (method == "robust")


def test_whole_weights_are_repeated_rows():
    table = houses.spoilt().assign(count=np.resize([1, 3, 0, 2], 120))
    with pytest.warns(SteadfitWarning, match="count repeats: 180 observations"):
        weighted = steadfit.fit("price ~ .", table, weights="count")
    repeated = houses.fit_quietly(houses.FORMULA, table.loc[table.index.repeat(table["count"])])
    pd.testing.assert_frame_equal(weighted.coefficients, repeated.coefficients, rtol=1e-5)


def test_other_weights_are_relative():
    table = houses.spoilt().assign(share=np.resize([0.5, 1.25], 120))
    with pytest.warns(SteadfitWarning, match="survey weights"):
        small, large = (
            steadfit.fit(houses.FORMULA, table.assign(share=table["share"] * unit), weights="share")
            for unit in (1, 1001)
        )
    pd.testing.assert_frame_equal(small.coefficients, large.coefficients, rtol=1e-5)


def test_dropped_rows_are_counted_and_labels_stay(table):
    table.loc["h3", "area"], table.loc["h7", "district"], table.loc["h9", "age"] = np.nan, None, 0
    table.loc["h20", "rooms"] = np.nan  # The formula does not use it.
    with pytest.warns(SteadfitWarning) as caught:
        result = steadfit.fit("price ~ area + log(age) + district", table)
    missing, undefined, bend = (str(warning.message) for warning in caught)
    assert missing.endswith("in 'area', 'district': rows 'h3', 'h7'.")
    assert undefined.endswith("no finite value of log(age): row 'h9'.")
    assert "bend along 'age'" in bend
    assert (result.n_rows, list(result.dropped)) == (117, ["h3", "h7", "h9"])
    assert result.rows.index.equals(table.index.drop(result.dropped))
    with pytest.warns(SteadfitWarning, match="No prediction for rows 'h3', 'h7', 'h9'"):
        predicted = result.predict(table)
    pd.testing.assert_series_equal(predicted.dropna(), result.rows["fitted"], check_names=False)


def test_the_callers_table_is_untouched(table):
    before = table.copy()
    assert len(steadfit.fit("price ~ .", table).rows) == len(table)
    pd.testing.assert_frame_equal(table, before)


def test_a_later_change_to_the_table_does_not_reach_the_result(table):
    expected = steadfit.fit("price ~ area + age", table.copy()).rows
    result = steadfit.fit("price ~ area + age", table)
    table.loc[:, ["area", "price"]] = 0.0
    pd.testing.assert_frame_equal(result.rows, expected)


def test_a_formula_may_use_the_callers_function(table):
    def halved(values):
        return values / 2

    result = steadfit.fit("price ~ halved(area)", table, contamination=0)
    slope = np.polyfit(table["area"], table["price"], 1)[0]
    assert result.coefficients["estimate"].iloc[1] == pytest.approx(2 * slope)


@pytest.mark.parametrize("name", ["sqrt", "log1p", "cbrt", "tanh"])
def test_numpys_functions_need_no_prefix(table, name):
    for term in (f"{name}(age)", f"I({name}(age).round(3))"):
        bare, prefixed = (
            steadfit.fit(f"price ~ {text}", table).predict(table)
            for text in (term, term.replace(name, f"np.{name}"))
        )
        pd.testing.assert_series_equal(bare, prefixed)


def test_the_callers_function_is_not_taken_for_the_transform_of_its_name(table):
    def center(values):
        return values - 100

    log = np.log10
    result = steadfit.fit("price ~ center(area) + log(age)", table, contamination=0)
    X = np.column_stack([np.ones(120), center(table["area"]), log(table["age"])])
    expected = np.linalg.lstsq(X, table["price"])[0]
    np.testing.assert_allclose(result.coefficients["estimate"], expected)


def test_one_row_is_predicted_from_a_series_or_a_dict(table):
    result = steadfit.fit(houses.FORMULA, table)
    expected = result.predict(table.loc[["h7"]])
    pd.testing.assert_series_equal(result.predict(table.loc["h7"]), expected)
    assert result.predict(table.loc["h7"].to_dict()).tolist() == expected.tolist()


def test_a_term_that_depends_on_other_rows_is_not_predicted(table):
    result = steadfit.fit("price ~ I(area - area.mean())", table)
    with pytest.raises(ValueError, match="depends on the other rows"):
        result.predict(table[:5])


def test_a_columns_name_is_never_run(table):
    name = "__import__('os').abort()"
    result = steadfit.fit("price ~ .", table[["area", "price"]].rename(columns={"area": name}))
    assert list(result.coefficients.index) == ["Intercept", name]


def test_an_unseen_category_is_named(table):
    result = steadfit.fit(houses.FORMULA, table)
    with pytest.raises(ValueError, match=r"'district' has the category 'west', which the fit nev"):
        result.predict(table.replace("north", "west"))


@pytest.mark.parametrize(
    ("index", "names_rows"),
    [
        (pd.Index([f"h{row}" for row in range(120)]), True),
        (pd.Index(range(1000, 1120), name="parcel"), True),
        (pd.date_range("2020-01-01", periods=120), True),
        (pd.MultiIndex.from_product([range(40), range(3)]), True),
        (pd.Index(np.arange(120) * 3), False),
        (pd.Index(["north", "south"] * 60, name="side"), False),
    ],
)
def test_an_index_that_names_the_rows_needs_no_label(table, index, names_rows):
    table = table.assign(owner=[f"owner {row}" for row in range(120)]).set_axis(index)
    result = houses.fit_quietly("price ~ .", table, contamination=0)
    assert ("label" in result.rows) != names_rows
    assert ("to name the rows" in result.warnings[0]) != names_rows
    stated = houses.fit_quietly("price ~ area", table, label="owner", contamination=0)
    assert stated.rows["label"].iloc[5] == "owner 5"


def test_an_identifier_names_rows_and_is_no_feature(table):
    table["owner"] = [f"owner {row}" for row in range(len(table))]
    table = table.reset_index(drop=True)
    with pytest.warns(SteadfitWarning, match="'owner' as a feature, and used it to name the rows"):
        assert steadfit.fit("price ~ .", table).rows["label"][5] == "owner 5"
    for formula in ("price ~ owner", "price ~ C(owner)"):
        with pytest.raises(ValueError, match="looks like an identifier"):
            steadfit.fit(formula, table)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("price ~ aera", {}, "Did you mean 'area'"),
        ("price ~ plot size", {}, "no column 'plot'"),
        ("price ~ area^2", {}, r"Write I\(area\*\*2\)"),
        ("price ~ area +", {}, "a term is missing"),
        ("area", {}, "response ~ terms"),
        ("price ~ lg(area)", {}, "'lg', which is not a known function"),
        ("price ~ factor(rooms)", {}, r"R's 'factor'. Here, write C\(g\)"),
        ("price ~ poly(age, 2, raw=TRUE)", {}, "write True"),
        ("price ~ log(area, 10)", {}, "log takes 1 argument. For another base"),
        ("price ~ log(district)", {}, "'district' is not numeric"),
        ("price ~ price + area", {}, "is the response"),
        ("district ~ area", {}, "must be numeric"),
        ("price ~ area", {"method": "ridge"}, "robust, sos, lasso, shrinkage"),
        ("price ~ area", {"alpha": 1}, "no option 'alpha'"),
        ("price ~ area", {"fit_intercept": False}, "formula says whether"),
        ("price ~ area", {"weights": "district"}, "'district' is numeric, but has the text"),
        ("price ~ area", {"method": "shrinkage", "family": "binomial"}, "needs two"),
    ],
)
def test_a_mistake_is_explained(table, formula, options, message):
    with pytest.raises(ValueError, match=message):
        steadfit.fit(formula, table, **options)
