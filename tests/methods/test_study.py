"""Offsets, clusters, weights and absorbed effects through `fit`, against statsmodels."""

import firms
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from houses import fit_quietly
from partitioning import cut

import steadfit

TABLE = firms.panel()


def groups(*names):
    return np.column_stack([pd.factorize(TABLE[name])[0] for name in names]).squeeze()


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": groups("firm")}}),
        ({"cluster": "year"}, {"cov_type": "cluster", "cov_kwds": {"groups": groups("year")}}),
        ({"hac": 3}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
        ({"weights": "w", "weight_type": "precision"}, {"cov_type": "HC2"}),
    ],
)
@pytest.mark.parametrize("parted", [False, True])
def test_least_squares_has_the_textbook_covariance(options, kind, parted):
    weights = TABLE[options["weights"]] if "weights" in options else 1.0
    expected = smf.wls("y ~ x + z", TABLE, weights=weights).fit(**kind)
    result = fit_quietly(
        "y ~ x + z", cut(TABLE, 0.2, 0.7) if parted else TABLE, contamination=0, **options
    )
    np.testing.assert_allclose(result.coefficients["estimate"], expected.params, rtol=1e-8)
    pd.testing.assert_frame_equal(result.covariance, expected.cov_params(), rtol=1e-6)
    assert result.test("x = 2, z = -1").restrictions == ("x = 2", "z = -1")
    assert result.test("x + z = 1").statistic == pytest.approx(expected.f_test("x + z = 1").fvalue)


def test_intervals_and_tests_agree_with_the_table_and_survive_saving(tmp_path):
    result = fit_quietly("y ~ x + z + sector", TABLE, cluster=["firm", "year"], degree=1)
    result.save(tmp_path / "model.json")
    for model in (result, steadfit.load(tmp_path / "model.json")):
        pd.testing.assert_frame_equal(model.intervals(), result.coefficients[["lower", "upper"]])
        lower = model.intervals(0.8).loc["z", "lower"]
        assert model.test(f"z = {float(lower)!r}").p_value == pytest.approx(0.2)
        assert "clustered by 'firm' (30 clusters) and 'year'" in str(model.summary())


def test_a_missing_cluster_drops_its_row_and_a_dot_leaves_the_cluster_out():
    table = TABLE[["y", "x", "firm"]].assign(firm=TABLE["firm"].mask(TABLE.index == 5))
    with pytest.warns(steadfit.SteadfitWarning, match="Dropped 1 of 240 .* 'firm': row 5"):
        result = steadfit.fit("y ~ .", table, cluster="firm")
    assert result.coefficients.index.tolist() == ["Intercept", "x"]


@pytest.mark.parametrize("method", ["robust", "lasso", "shrinkage", "parts"])
def test_an_offset_moves_the_response(method, tmp_path):
    table, options = (cut(TABLE, 0.5), {}) if method == "parts" else (TABLE, {"method": method})
    result = fit_quietly("y ~ z + offset(2 * x) + offset(w)", table, **options)
    moved = fit_quietly("I(y - (2 * x + w)) ~ z", table, **options)
    pd.testing.assert_frame_equal(result.coefficients, moved.coefficients, rtol=1e-5)
    result.save(tmp_path / "model.json")
    predicted = steadfit.load(tmp_path / "model.json").predict(TABLE)
    np.testing.assert_allclose(
        predicted, moved.predict(TABLE) + 2 * TABLE["x"] + TABLE["w"], rtol=1e-5
    )
    np.testing.assert_allclose(np.asarray(result.rows["fitted"]), predicted)


def test_a_prediction_interval_follows_the_rows_precision(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 30, 2000)
    table = pd.DataFrame({"x": x, "w": x**-2.0, "y": 1 + 2 * x + x * rng.normal(size=2000)})
    steadfit.fit("y ~ x", table, weights="w", weight_type="precision").save(tmp_path / "m.json")
    model = steadfit.load(tmp_path / "m.json")
    ends = model.predict(table, "prediction")
    np.testing.assert_allclose((ends["upper"] - ends["lower"]) / x, 2 * 1.96, rtol=0.15)
    assert model.check(table)["outlier"].mean() < 0.02
    with pytest.warns(steadfit.SteadfitWarning, match="lacks the precision weights"):
        model.predict(table[["x"]], "prediction")


@pytest.mark.parametrize("effects", ["firm + year", "firm + sector:year", "firm + sector^year"])
def test_absorbed_effects_are_those_of_dummies(effects, tmp_path):
    dummies = "C(firm) + " + ("C(year)" if effects == "firm + year" else "sector:C(year)")
    expected = np.asarray(smf.ols(f"y ~ x + z + {dummies}", TABLE).data.exog)
    solution = np.linalg.lstsq(expected, TABLE["y"])[0]
    result = fit_quietly(f"y ~ x + z | {effects}", TABLE, contamination=0)
    np.testing.assert_allclose(result.coefficients["estimate"], solution[-2:], rtol=1e-8)
    result.save(tmp_path / "model.json")
    loaded = steadfit.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict(TABLE), expected @ solution, atol=1e-7)
    pd.testing.assert_series_equal(loaded.effects["firm"], result.effects["firm"])
    assert result.effects["firm"].index.tolist() == sorted(set(TABLE["firm"]))


def test_an_unseen_level_has_no_prediction():
    result = fit_quietly("y ~ . | firm", TABLE[["y", "x", "firm"]])
    with pytest.warns(
        steadfit.SteadfitWarning, match="row 1: the fit has no effect for that 'firm'"
    ):
        predicted = result.predict({"x": [0, 0], "firm": ["f03", "new"]})
    np.testing.assert_array_equal(predicted, [result.effects["firm"]["f03"], np.nan])


def test_effects_need_no_slope():
    result = fit_quietly("y ~ 1 | firm", TABLE, contamination=0)
    np.testing.assert_allclose(result.effects["firm"], TABLE.groupby("firm")["y"].mean())
    assert "30 levels" in str(result.summary())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | firm", {"method": "lasso"}, "need the default method"),
        ("claims ~ x | firm", {"family": "poisson"}, r"C\(firm\)"),
        ("y ~ x | firm", {"degree": 2}, "no option 'degree' with absorbed"),
        ("y ~ x | w * x", {}, "after | come the columns"),
        ("y ~ x | frim", {}, "Did you mean 'firm'"),
        ("y ~ x | y", {}, "is the response"),
        ("y ~ x:offset(w)", {}, "a term of its own"),
        ("y ~ log(offset(w))", {}, "a term of its own"),
        ("y ~ x + offset(sector)", {}, "one column of numbers"),
        ("y + z ~ x", {}, "fit_each"),
        ("y - z ~ x", {}, r"I\(y - z\)"),
        ("y ~ x - offset(z)", {}, r"offset\(-x\)"),
        ("y ~ x", {"cluster": ["firm", "year", "sector"]}, "one column or two"),
        ("y ~ x", {"cluster": "firm", "hac": 2}, "not both"),
        ("y ~ x", {"cluster": "firm", "method": "lasso"}, "no option 'cluster'"),
        ("y ~ x", {"weight_type": "survey"}, "no column"),
        ("y ~ x", {"weights": "w", "weight_type": "analytic"}, "weight_type must be"),
    ],
)
def test_a_mistake_is_explained(formula, options, message):
    with pytest.raises(ValueError, match=message):
        steadfit.fit(formula, TABLE, **options)


def test_absorbing_in_parts_is_refused_before_any_row_is_read():
    def unreadable(part):
        raise AssertionError

    with pytest.raises(ValueError, match="whole table in memory"):
        steadfit.fit("y ~ x | firm", cut(TABLE).map_partitions(unreadable, meta=TABLE[:0]))


def test_a_wide_table_is_pointed_to_the_lasso_which_finds_its_columns(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 2600))).add_prefix("g")
    table = pd.concat(
        [table, (4 * table["g7"] - 3 * table["g99"] + rng.normal(size=80) / 3).rename("y")], axis=1
    )
    table.loc[3, "y"] = 500
    with pytest.raises(ValueError, match="method='lasso'"):
        steadfit.fit("y ~ .", table)
    result = fit_quietly("y ~ .", table.iloc[:, np.r_[:300, -1]], method="lasso")
    assert result.coefficients["estimate"].abs().nlargest(2).index.tolist() == ["g7", "g99"]
    result.save(tmp_path / "model.json")
    assert steadfit.load(tmp_path / "model.json").check(table).loc[3, "suspect"] == "y"


def test_very_many_levels_give_about_the_fit_of_their_dummies(monkeypatch, tmp_path):
    table = firms.panel(n_firms=12, n_years=100)
    table["y"] += 40 * (table.index % 97 == 0)
    formula = "y ~ x + firm + year + sold + offset(-z)"
    dense = fit_quietly(formula, table)
    monkeypatch.setattr("steadfit.methods.robust.MANY_LEVELS", 10)
    absorbed = fit_quietly(formula, table)
    assert "absorbed effect" in str(absorbed.summary())
    ours, theirs = absorbed.coefficients, dense.coefficients
    pd.testing.assert_series_equal(ours["least_squares"], theirs["least_squares"])
    assert ((ours["estimate"] - theirs["estimate"]).abs() < theirs["std_error"] / 2).all()
    np.testing.assert_allclose(ours["std_error"], theirs["std_error"], rtol=0.15)
    pd.testing.assert_series_equal(absorbed.tests["df"], dense.tests["df"])
    np.testing.assert_array_equal(absorbed.estimator.coef_, ours["estimate"][1:])
    absorbed.save(tmp_path / "model.json")
    ends = steadfit.load(tmp_path / "model.json").predict(table, "prediction")
    np.testing.assert_allclose(ends, dense.predict(table, "prediction"), atol=0.3)
    assert "absorbed effect" not in str(fit_quietly("y ~ sector + firm", table).summary())


def test_absorbed_effects_do_not_depend_on_the_unit_of_precisions():
    small, large = (
        fit_quietly(
            "y ~ x + z | firm",
            TABLE.assign(w=TABLE["w"] * unit),
            weights="w",
            weight_type="precision",
        )
        for unit in (1, 1e4)
    )
    assert large.scale == pytest.approx(small.scale)
    pd.testing.assert_frame_equal(large.check(TABLE.assign(w=TABLE["w"] * 1e4)), small.check(TABLE))
