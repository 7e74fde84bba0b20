"""Stability of a fitted table, from Python and from the command line."""

from itertools import combinations

import houses
import matplotlib
import numpy as np
import pandas as pd
import pytest
from commands import printed, run
from matplotlib import pyplot
from statsmodels.formula.api import wls

import steadfit
from steadfit.results.plain_rows import PlainRows

COMMAND = "stability houses.csv --target price"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spoilt = houses.spoilt().round(2)
    spoilt.to_csv("houses.csv", index_label="name")
    return spoilt


def test_ranges_hold_every_removal_with_weights_an_offset_and_a_degree():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 3, (18, 4)), columns=["x", "z", "w", "y"])
    result = houses.fit_quietly("y ~ x + offset(z)", table, weights="w", degree=2)
    root = np.sqrt(table[["w"]].to_numpy())
    X, y = np.vander(table["x"], 3, True) * root, (table["y"] - table["z"]) * root[:, 0]
    subsets = [list(rows) for size in (16, 17, 18) for rows in combinations(range(18), size)]
    refits = np.array([np.linalg.lstsq(X[rows], y[rows])[0] for rows in subsets])
    ranges = result.stability(2)
    assert ranges.names == ["Intercept", "x", "x^2"]
    assert ranges.estimate == pytest.approx(result.coefficients["least_squares"].to_numpy())
    assert ((ranges.lower <= refits) & (refits <= ranges.upper)).all()
    assert np.isfinite(ranges.upper - ranges.lower).all()
    assert np.abs(refits - ranges.attained_upper).min(axis=0).max() < 1e-9


def test_the_kept_rows_have_their_own_least_squares_and_the_users_labels(table):
    table.loc["h1", "age"] = np.nan
    result = houses.fit_quietly(houses.FORMULA, table)
    kept = table.loc[result.rows.index[~result.rows["outlier"]]]
    ranges = result.stability(3, among="kept", terms=["age", "district"])
    assert ranges.names == ["age", "district[T.north]", "district[T.Öst]"]
    assert ranges.n_rows == len(kept)
    assert ranges.estimate == pytest.approx(wls(houses.FORMULA, kept).fit().params[ranges.names])
    lowest = wls(houses.FORMULA, kept.drop(ranges.labels[ranges.lower_rows[0]])).fit()
    assert lowest.params["age"] == pytest.approx(ranges.attained_lower[0])
    assert f"least squares for {houses.FORMULA} on the {len(kept)} rows" in str(ranges)
    sign = result.stability(terms="age").signs[0]
    flipped = wls(houses.FORMULA, table.drop(sign.labels)).fit().params["age"]
    assert flipped * sign.estimate < 0


def test_a_row_with_a_replaced_cell_is_not_kept():
    table = houses.clean(300)
    table.loc[table.index[:10], "age"] = -999
    ranges = houses.fit_quietly(houses.FORMULA, table, cells=True).stability(among="kept")
    assert ranges.table.loc["age", "estimate"] == pytest.approx(-1, abs=0.1)


def test_a_redundant_column_is_left_out_and_named(table):
    result = houses.fit_quietly("price ~ area + feet", table.assign(feet=table["area"] * 10.764))
    ranges = result.stability()
    assert ranges.estimate == pytest.approx(wls("price ~ area", table).fit().params)
    assert "redundant: feet" in str(ranges)
    with pytest.raises(ValueError, match="cannot determine 'feet'"):
        result.stability(terms="feet")


@pytest.mark.parametrize(("options", "among"), [({"method": "lasso"}, "all"), ({}, "kept")])
def test_an_intercept_that_is_left_alone_is_the_mean(options, among):
    y = np.random.default_rng(0).uniform(size=30)
    ranges = houses.fit_quietly("y ~ k", {"y": y, "k": 3.0}, **options).stability(2, among=among)
    assert (ranges.names, ranges.estimate[0]) == (["Intercept"], pytest.approx(y.mean()))
    assert ranges.attained_lower[0] == pytest.approx(np.sort(y)[:-2].mean())
    with pytest.raises(ValueError, match="no coefficient to bound"):
        houses.fit_quietly("y ~ 0 + k", {"y": y, "k": 0.0}).stability(among=among)


def test_no_category_has_a_range_if_the_baseline_is_not_kept():
    table = houses.clean()
    rows = PlainRows.of(houses.fit_quietly(houses.FORMULA, table)._data("").fit)
    assert rows.among(table["district"].ne("east").to_numpy()).coefficients == ["area", "age"]
    lacking = rows.among(table["district"].ne("north").to_numpy())
    assert lacking.undetermined == ["district[T.north]"]


def test_a_fence_holds_the_untouched_rows_fit():
    table = houses.spoilt(400).assign(fee=np.arange(400.0))
    table["price"] += table["fee"]
    result = houses.fit_quietly(f"{houses.FORMULA} + offset(fee)", table)
    ranges = result.stability(8, fence=5 * houses.NOISE)
    truth = wls(houses.FORMULA, houses.clean(400).drop(list(houses.SPOILT))).fit().params
    assert set(ranges.labels[ranges.fence.rows]) == set(houses.SPOILT)
    assert truth[ranges.names].between(ranges.lower, ranges.upper).all()
    assert ranges.table.loc["area", "sign"] == "holds"


def test_the_plot_draws_no_band_narrower_than_is_proved(table):
    matplotlib.use("agg")
    ranges = steadfit.fit(houses.FORMULA, table).stability(4, among="kept")
    (axes,) = ranges.plot(["area"]).axes
    pyplot.close("all")
    (band,) = (one.get_paths()[0] for one in axes.collections if one.get_label() == "proved")
    low, high = ranges.table.loc["area", ["lower", "upper"]]
    heights = [low - 1e-3, low + 1e-3, high - 1e-3, high + 1e-3]
    assert [band.contains_point((3.1, y)) for y in heights] == [False, True, True, False]


def test_the_command_gives_the_librarys_result_and_its_files(table, tmp_path):
    given = printed(f"{COMMAND} --remove 2.5% --term age --plot age.png --report report.html")
    ranges = steadfit.fit(houses.FORMULA, table).stability(3, terms="age")
    for name in ("estimate", "lower", "attained_upper"):
        assert given["ranges"]["age"][name] == pytest.approx(ranges.table.loc["age", name])
    sign = ranges.signs[0]
    rows = (sign.rows + 1).tolist()
    assert given["signs"] == {"age": {"safe": sign.safe, "rows": rows, "names": sign.labels}}
    assert f"{rows[0]} ({sign.labels[0]})" in given["statement"].replace("\n ", "")
    assert (tmp_path / "age.png").read_bytes().startswith(b"\x89PNG")
    assert "Least squares for age" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_names_stay_text(table, tmp_path):
    result = steadfit.fit("price ~ .", table[["price", "area"]].rename(columns={"area": "<b>\x1b"}))
    ranges = result.stability(signs=True)
    result.save("model.json")
    steadfit.load("model.json").report("report.html", stability=ranges)
    for page in (ranges._repr_html_(), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "&lt;b&gt;" in page[page.index("<pre>") :]
        assert "<b>\\x1b" not in page
    assert "\x1b" not in str(ranges)
    with pytest.raises(ValueError, match="stability needs the data"):
        steadfit.load("model.json").stability()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{COMMAND} --family gamma", "not for a family"),
        ("stability houses.csv --formula 'price ~ area | district'", "absorbed effects"),
        (f"{COMMAND} --stream", "in parts"),
        (f"{COMMAND} --remove -1", "--remove must be"),
        (f"{COMMAND} --remove 118", "too few rows"),
        (f"{COMMAND} --term arae", "Did you mean 'area'"),
        (f"{COMMAND} --fence 50 --among kept", "--among 'all'"),
        (f"{COMMAND} --plot ranges.txt", ".png or .svg"),
        (f"{COMMAND} --plot houses.csv", "would overwrite"),
    ],
)
@pytest.mark.usefixtures("table")
def test_mistakes_are_refused_in_words(arguments, message):
    assert message in run(arguments, status=2).stderr


def test_the_columns_that_a_lasso_dropped_are_said_to_be_included():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 5)), columns=list("yabcd"))
    result = houses.fit_quietly("y ~ .", table, method="lasso")
    n_zero = (result.coefficients["estimate"] == 0).sum()
    assert f"includes the {n_zero} columns that the penalty set to 0" in str(result.stability(2))
