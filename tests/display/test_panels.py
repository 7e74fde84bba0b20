"""Each panel agrees with the table, for many rows and for every kind of model."""

import dask.dataframe as dd
import houses
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from scipy.special import expit
from statsmodels.formula.api import wls
from statsmodels.stats.proportion import proportion_confint

from steadfit.display.plots.density import N_ACROSS, N_UP
from steadfit.results.path import contamination_path


@pytest.fixture(autouse=True)
def _no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def panels(result, *feature):
    return {axes.get_title("left"): axes for axes in result.plot(*feature).axes}


def line(axes, label):
    (chosen,) = (one for one in axes.lines if one.get_label().startswith(label))
    return np.array(chosen.get_data(), dtype=float)


def points(axes):
    scatters = (one for one in axes.collections if isinstance(one, PathCollection))
    return np.vstack([np.array(one.get_offsets()) for one in scatters])


def test_many_rows_are_all_shaded_by_one_rule():
    table = houses.spoilt(20_000)
    table["price"] += houses.NOISE * np.random.default_rng(1).standard_t(3, len(table))
    result = houses.fit_quietly("price ~ area + age", table)
    axes = panels(result)["Outlier map"]
    (image,) = axes.images
    rows = axes.transData.transform(result.rows[["leverage", "std_residual"]].to_numpy())
    across, up = image.get_transform().inverted().transform(rows).T
    counts = np.histogram2d(up, across, (N_UP, N_ACROSS), [(0, 1), (0, 1)])[0].ravel()
    opacity = np.asarray(image.get_array())[..., 3].ravel().astype(int)
    np.testing.assert_array_equal(opacity > 0, counts > 0)
    assert (np.diff(opacity[counts.argsort()]) >= 0).all()
    assert len(points(axes)) < 10
    assert "h23" in {label.get_text() for label in axes.texts}


@pytest.mark.parametrize("weight_type", ["precision", "frequency"])
def test_the_path_is_least_squares_without_the_worst_rows(weight_type):
    table = houses.spoilt(200).assign(w=np.resize([1, 5, 2, 0], 200), fee=np.arange(200.0))
    formula = "price ~ area + age + district + offset(fee)"
    table["price"] += table["fee"]
    result = houses.fit_quietly(formula, table, weights="w", weight_type=weight_type)
    rows = result.rows[table["w"] > 0]
    worst = rows["std_residual"].abs().nlargest(rows["outlier"].sum()).index
    fit = result._data("plot").fit
    path = contamination_path(fit, fit.design.whole, result.rows["outlier"].to_numpy())
    assert (len(path) > 3, path.index[-1]) == (True, pytest.approx(len(worst) / len(rows)))
    for share, slopes in path.iterrows():
        kept = table.drop(worst[: round(share * len(rows))]).eval("price = price - fee")
        expected = wls(houses.FORMULA, kept, weights=kept["w"]).fit().params[slopes.index]
        np.testing.assert_allclose(slopes, expected, rtol=1e-7)


@pytest.mark.parametrize("is_in_parts", [False, True])
def test_the_path_of_a_rare_category_ends_at_the_tables_values(is_in_parts):
    table = houses.spoilt(30_000).reset_index(drop=True)
    table.loc[100:108, "district"] = "rare"
    table.loc[100:108, "price"] = (2 * table["area"] - table["age"]) + np.arange(30_000) % 9
    table.loc[100, "price"] += 300
    result = houses.fit_quietly(houses.FORMULA, dd.from_pandas(table, 3) if is_in_parts else table)
    drawn = line(panels(result)["Coefficients as contamination grows"], "district[T.rare]")[1]
    ends = result.coefficients.loc["district[T.rare]", ["least_squares", "estimate"]].tolist()
    assert drawn[[0, -1]] == pytest.approx(ends)
    assert drawn[-2] == pytest.approx(ends[1], abs=3)


def test_counts_are_drawn_on_the_scale_of_their_mean():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 300, 401), "years": rng.uniform(1, 9, 401)})
    table["y"] = rng.poisson(table["years"] * np.exp(table["x"] / 200))
    result = houses.fit_quietly("y ~ x + offset(log(years))", table, family="poisson")
    drawn, typical = panels(result), table["years"].median()
    x, mean = line(drawn["The fit along x"], "fit")
    assert mean == pytest.approx(result.predict(pd.DataFrame({"x": x, "years": typical})))
    heights = points(drawn["The fit along x"])[:, 1]
    assert np.sort(heights) == pytest.approx(np.sort(table["y"] / table["years"] * typical))
    ratios = drawn["Rate ratios"]
    assert [text.get_text() for text in ratios.texts] == ["x, per 100"]
    assert line(ratios, "this fit")[0] == pytest.approx(result.coefficients["rate_ratio"].x ** 100)
    guides = [one.get_ydata()[0] for one in drawn["Outlier map"].lines[:2]]
    assert guides == pytest.approx([-2.75, 2.75])


@pytest.mark.parametrize("is_tabulated", [False, True])
def test_calibration_shows_each_bins_share_and_interval(is_tabulated):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.repeat([-1.0, 0.0, 2.0], 200)})
    table["y"] = (rng.random(600) < expit(table["x"])).astype(int)
    counted = table.value_counts().reset_index(name="n")
    given = {"table": counted, "weights": "n"} if is_tabulated else {"table": table}
    result = houses.fit_quietly("y ~ x", family="binomial", **given)
    axes, successes = panels(result)["Calibration"], table.groupby("x")["y"].sum()
    fitted, observed = line(axes, "this fit")
    assert fitted == pytest.approx(result.predict(successes.reset_index()))
    assert observed == pytest.approx(successes / 200)
    ends = np.array(axes.collections[0].get_segments())[:, :, 1].T
    np.testing.assert_allclose(ends, proportion_confint(successes, 200, method="wilson"))


def test_absorbed_effects_are_taken_out_of_the_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"firm": [*np.repeat(range(30), 6), 98, 99], "x": rng.normal(size=182)})
    table["y"] = 2 * table["x"] + 10 * table["firm"] + rng.normal(size=182) / 10
    result = houses.fit_quietly("y ~ x | firm", table)
    drawn = panels(result)
    x, y = points(drawn["The fit along x"]).T
    assert len(x) == 180
    assert np.std(y - 2 * x) < 0.15
    assert line(drawn["Estimates"], "this fit")[0] == pytest.approx(result.coefficients["estimate"])
    assert drawn["The effects of firm"].patches[0].get_data().values.sum() == 32


def test_a_date_has_a_date_axis():
    days = pd.date_range("2011-03-01", periods=300, freq="9D", tz="Europe/Paris")
    noise = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"day": days, "y": np.arange(300) / 10 + 5 * (days.month == 7) + noise})
    result = houses.fit_quietly("y ~ day + C(month(day))", table)
    axes = panels(result)["The fit along day"]
    assert {"2012", "2016"} <= {label.get_text() for label in axes.get_xticklabels()}
    assert line(axes, "fit")[1] == pytest.approx(result.rows["fitted"].to_numpy())


def test_the_lasso_names_its_support_and_shows_its_curve():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(50, 12))).add_prefix("g")
    table["y"] = 4 * table["g3"] - 3 * table["g7"] + rng.normal(size=50) / 3
    result = houses.fit_quietly("y ~ .", table, method="lasso")
    drawn, model = panels(result), result.estimator
    legend = drawn["Coefficients as the penalty grows"].get_legend()
    assert {"g3", "g7"} <= {one.get_text() for one in legend.texts} <= {*result.details["support"]}
    curve = line(drawn["Cross-validation"], "held-out")
    np.testing.assert_array_equal(curve, [model.alphas_, model.cv_loss_])
