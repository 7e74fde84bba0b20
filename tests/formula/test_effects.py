"""Expressions after the bar, against least squares on their dummies."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from commands import printed, run
from numpy.testing import assert_allclose

import steadfit


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    day = pd.Series(pd.date_range("2020-01-01", periods=150, freq="7D"))
    x, z, noise = rng.normal(size=(3, 150))
    firm = pd.Series(rng.choice(["a1", "a2", "b1"], 150))
    y = 2 * x + 0.2 * (day.dt.year % 2) + 0.2 * (firm == "a2") + noise
    return pd.DataFrame({"y": y, "x": x, "z": z.clip(-1.5, 1.5), "day": day, "firm id": firm})


def least_squares(table, *levels):
    X = np.column_stack([table["x"], *(pd.get_dummies(one, dtype=float) for one in levels)])
    coef = np.linalg.lstsq(X, table["y"])[0]
    return coef[0], X @ coef


@pytest.mark.parametrize(
    ("effects", "levels"),
    [
        ("year(day)", lambda t: [t["day"].dt.year]),
        ("C(year(day)) + month(day)", lambda t: [t["day"].dt.year, t["day"].dt.month]),
        ("`firm id`^year(day)", lambda t: [t["firm id"] + t["day"].dt.year.astype(str)]),
        ("I(z^2 + 1 > 2) + `firm id`", lambda t: [t["z"].abs() > 1, t["firm id"]]),
        ("ceil(z)", lambda t: [np.ceil(t["z"])]),
    ],
)
def test_an_expression_is_absorbed_predicted_and_saved(table, effects, levels, tmp_path):
    slope, fitted = least_squares(table, *levels(table))
    result = steadfit.fit(f"y ~ x | {effects}", table, contamination=0)
    assert result.coefficients["estimate"].to_dict() == {"x": pytest.approx(slope)}
    result.save(tmp_path / "model.json")
    for model in (result, steadfit.load(tmp_path / "model.json")):
        assert_allclose(model.predict(table[::-7]), fitted[::-7], atol=1e-6)
        assert_allclose(model.predict(table.query("z < 0")), fitted[table["z"] < 0], atol=1e-6)
    assert_allclose(model.check(table[:9])["fitted"], fitted[:9], atol=1e-6)


def test_python_code_is_absorbed_but_not_saved(table, tmp_path):
    result = steadfit.fit("y ~ x | I(`firm id`.str[:1])", table, contamination=0)
    fitted = least_squares(table, table["firm id"].str[0])[1]
    assert_allclose(result.predict(table[3:5]), fitted[3:5], atol=1e-6)
    with pytest.raises(ValueError, match="needs Python code"):
        result.save(tmp_path / "model.json")


def test_levels_that_depend_on_other_rows_are_each_groups_own(table):
    formula = "y ~ x | I(z > z.median())"
    result = steadfit.fit_each(formula, table, by="firm id", contamination=0)["a2"]
    rows = table[table["firm id"] == "a2"]
    slope = least_squares(rows, rows["z"] > rows["z"].median())[0]
    assert result.coefficients["estimate"]["x"] == pytest.approx(slope)
    with pytest.raises(ValueError, match="depends on the other rows"):
        result.predict(table)


def test_a_row_with_no_level_is_dropped_and_not_predicted(table):
    with pytest.warns(steadfit.SteadfitWarning, match=r"no finite value of floor\(sqrt\(z\)\)"):
        result = steadfit.fit("y ~ x | floor(sqrt(z))", table)
    assert result.n_rows == (table["z"] >= 0).sum()
    with pytest.warns(steadfit.SteadfitWarning, match="No prediction for rows 0, 2"):
        predicted = result.predict({"x": [0, 0, 0], "z": [-1, 1, 25]})
    assert_allclose(predicted, [np.nan, result.effects["floor(sqrt(z))"]["1"], np.nan])


def test_the_command_reads_the_dates_of_an_effect(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table[["y", "x", "day"]].to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    slope, fitted = least_squares(table, table["day"].dt.year)
    out = printed("fit t.csv --formula 'y ~ . | year(day)' --contamination 0 --save m.json")
    assert (out["coefficients"], out["effects"]) == ({"x": pytest.approx(slope)}, {"year(day)": 3})
    run("predict m.json t.csv --output p.csv")
    assert_allclose(pd.read_csv("p.csv")["fit"], fitted, atol=1e-6)
    (effect,) = json.loads((tmp_path / "m.json").read_text())["effects"]
    assert effect["levels"] == [["2020", "2021", "2022"]]


@pytest.mark.parametrize(
    ("effects", "options", "message"),
    [
        ("poly(z, 2)", {}, "must be one column"),
        ("year(z)", {}, "takes a column of dates"),
        ("factor(z)", {}, "write C(g)"),
        ("day[x]", {}, "after | come"),
        ("year(day) +", {}, "after | come"),
        ("year(day)", {"method": "lasso"}, "C(year(day))"),
        ("`firm id`", {"method": "lasso"}, "C(`firm id`)"),
        ("`firm id`", {"family": "gamma"}, "C(`firm id`)"),
    ],
)
def test_mistakes(table, effects, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        steadfit.fit(f"y ~ x | {effects}", table, **options)
