"""A prediction warns just if the fitted rows do not determine it."""

import warnings

import dask.dataframe as dd
import houses
import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit import SteadfitWarning

SHRINKAGE = {"method": "shrinkage", "alpha": 0.001}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 120))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "total": 1000 + x + z,
            "region": np.repeat(["east", "west"], 60),
            "site": np.repeat(["e1", "e2", "w1", "w2"], 30),
            "height": np.repeat([10.0, 25, 70, 40], 30),
            "y": 2 * x + np.repeat([0, 1, 5, 7], 30) + 0.1 * rng.normal(size=120),
        }
    )


def warns(model, row):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(row)
    return bool(caught)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + region + site", {}),
        ("y ~ 0 + x + site + region", {}),
        ("y ~ x + region + site", {"degree": 2}),
        ("y ~ x + region + site", SHRINKAGE),
        ("y ~ x + site + height", {}),
        ("y ~ x + z + total", {}),
    ],
)
def test_the_rows_outside_the_span_of_the_fitted_ones_warn(table, tmp_path, formula, options):
    houses.fit_quietly(formula, table, **options).save(tmp_path / "model.json")
    model = steadfit.load(tmp_path / "model.json")
    assert not warns(model, table)
    names = [name for name in table if name in formula.split() and name != "y"]
    new = table.iloc[[0, 40, 80, 110] * 2].reset_index(drop=True)
    for name in ("region", "height", "total"):
        new.loc[4:, name] = new[name].to_numpy()[[0, 3, 1, 3]]
    X = pd.get_dummies(pd.concat([table, new])[names]).assign(one=1).to_numpy(float)
    rank = np.linalg.matrix_rank(X[:120], tol=1e-6)
    expected = [np.linalg.matrix_rank([*X[:120], row], tol=1e-6) > rank for row in X[120:]]
    assert any(expected)
    assert [warns(model, new[row : row + 1]) for row in range(8)] == expected


def test_fitted_rows_keep_a_relation_that_is_only_nearly_exact(table):
    table["near"] = table["x"] + 1e-9 * table["z"]
    assert not warns(houses.fit_quietly("y ~ x + near", table, degree=4), table)


def test_the_warning_names_the_rows_and_columns(table):
    model = houses.fit_quietly("y ~ x + region + site", dd.from_pandas(table, npartitions=2))
    new = {"x": [0, np.nan, 0], "region": ["west", "east", "east"], "site": ["w2"] * 3}
    with pytest.warns(SteadfitWarning) as caught:
        model.predict(new)
    assert "estimate row 2. Its columns from 'region', 'site' were" in str(caught[0].message)


@pytest.mark.parametrize(
    ("absent", "options", "parts"),
    [("e1", {}, None), ("w1", {}, None), ("e1", SHRINKAGE, None), ("e1", {}, 2)],
)
def test_a_level_without_weight_is_unseen(table, tmp_path, absent, options, parts):
    table["w"] = 1.0 * (table["site"] != absent)
    data = table if parts is None else dd.from_pandas(table, npartitions=parts)
    houses.fit_quietly("y ~ x + site", data, weights="w", **options).save(tmp_path / "model.json")
    model, rest = steadfit.load(tmp_path / "model.json"), table[table["w"] > 0]
    expected = houses.fit_quietly("y ~ x + site", rest, **options).coefficients["estimate"]
    np.testing.assert_allclose(model.coefficients["estimate"][expected.index], expected, atol=0.01)
    assert not warns(model, rest)
    with pytest.warns(SteadfitWarning, match=f"never saw site='{absent}'"):
        model.predict({"x": 0, "site": absent})


@pytest.mark.parametrize(
    ("formula", "groups"),
    [
        ("y ~ x | firm + year", 2),
        ("y ~ x | firm + year + age", 1),
        ("y ~ x + founded | firm", 1),
        ("y ~ x + age | firm + year", 1),
        ("y ~ x + founded + total | firm + year", 2),
    ],
)
def test_a_panel_warns_of_the_rows_outside_the_span_of_the_fitted_ones(formula, groups, tmp_path):
    """Years that no firm bridges, age = year - founded, and features that the effects absorb."""
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(60), 5)
    year, founded = 2020 + year + 5 * (firm % groups), 2000 + firm % 3
    x, y = rng.normal(size=(2, 60))
    table = pd.DataFrame({"x": x, "firm": firm, "year": year, "founded": founded, "y": y})
    table = table.assign(age=year - founded, total=x + year, w=1 * (table.index < 55))
    new = table.iloc[[0, 1, 7, 13, 21, 29] * 2].reset_index(drop=True)
    new.loc[6:, "firm"] = [6, 2, 4, 3, 5, 8]
    new.loc[0, "x"] = 50
    fitted = houses.fit_quietly(formula, table, weights="w")
    fitted.save(tmp_path / "model.json")

    features, effects = (side.split(" + ") for side in formula[4:].split(" | "))
    both = pd.concat([table[:55], new])
    X = pd.get_dummies(both[features + effects], columns=effects).to_numpy(float)
    rank = np.linalg.matrix_rank(X[:55], tol=1e-6)
    is_outside = [np.linalg.matrix_rank([*X[:55], row], tol=1e-6) > rank for row in X[55:]]
    assert 0 < sum(is_outside[6:]) < 6
    for model in (fitted, steadfit.load(tmp_path / "model.json")):
        assert not warns(model, table[:55])
        assert [warns(model, new[row : row + 1]) for row in range(12)] == is_outside
    with pytest.warns(SteadfitWarning, match="cannot estimate rows .* values of 'firm'"):
        model.check(new)


def test_a_row_of_no_precision_may_be_anywhere(table):
    table["w"] = np.resize([1.0, 4.0], 120)
    model = houses.fit_quietly("y ~ x + site", table, weights="w", weight_type="precision")
    ends = model.predict({"x": 0.0, "site": "e1", "w": [0, 1.0]}, "prediction")
    assert ends.iloc[0].tolist() == [ends.loc[1, "fit"], -np.inf, np.inf]
    assert np.isfinite(ends.iloc[1]).all()
