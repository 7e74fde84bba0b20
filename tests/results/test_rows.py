from pathlib import Path

import houses
import numpy as np
import pandas as pd
import pytest

import steadfit

DATA = Path(__file__).parents[1] / "data"


def test_the_hawkins_bradu_kass_rows_get_their_published_kinds():
    """Rows 1 to 10 were made as bad leverage points, and 11 to 14 as good ones."""
    kinds = steadfit.fit("Y ~ .", pd.read_csv(DATA / "hbk.csv")).rows["kind"].tolist()
    assert kinds == ["bad leverage"] * 10 + ["good leverage"] * 4 + ["regular"] * 61


@pytest.mark.parametrize(
    "options", [{}, {"method": "sos", "contamination": 0.05}, {"method": "shrinkage", "alpha": 0}]
)
def test_the_wrong_cell_is_named(options):
    rows = steadfit.fit(houses.FORMULA, houses.spoilt(), **options).rows
    for row, column in houses.SPOILT.items():
        kind = "response outlier" if column == "price" else "bad leverage"
        assert rows.loc[row, ["kind", "suspect"]].tolist() == [kind, column]
    assert rows["suspect"].notna().equals(rows["outlier"])


def test_the_columns_agree_with_each_other():
    table = houses.spoilt(25_000)
    result = steadfit.fit(houses.FORMULA, table)
    rows = result.rows
    assert rows.index.equals(table.index)
    np.testing.assert_allclose(rows["fitted"], result.predict(table))
    np.testing.assert_allclose(rows["std_residual"] * result.scale, table["price"] - rows["fitted"])
    assert rows["outlier"].equals(rows["std_residual"].abs() > 2.5)
    assert (rows["weight"][list(houses.SPOILT)] == 0).all()


def test_leverage_is_the_mahalanobis_distance_from_the_clean_rows():
    rng = np.random.default_rng(0)
    covariance = np.array([[1, 0.95], [0.95, 1]])
    X = rng.multivariate_normal([0, 0], covariance, 4000)
    y = X.sum(axis=1) + 0.1 * rng.normal(size=4000)
    X[:600] += 12
    X[600], y[600] = [1, -1], 2  # Each cell is ordinary, but not the pair.
    rows = steadfit.fit("y ~ a + b", {"a": X[:, 0], "b": X[:, 1], "y": y}).rows
    expected = np.sqrt(np.sum(X @ np.linalg.inv(covariance) * X, axis=1))
    np.testing.assert_allclose(rows["leverage"], expected, rtol=0.05, atol=0.1)
    assert rows.loc[600, "kind"] == "bad leverage"


def test_a_rare_category_is_not_leverage():
    table = houses.clean()
    table.loc[table.index[:4], "district"] = "west"
    assert (steadfit.fit(houses.FORMULA, table).rows["kind"] != "good leverage").all()


def test_an_exact_fit_flags_only_the_rows_off_it():
    table = houses.clean().assign(price=houses.mean_price)
    table.loc["h9", "price"] += 0.5
    result = houses.fit_quietly(houses.FORMULA, table)
    assert result.rows.index[result.rows["outlier"]].tolist() == ["h9"]
    assert "off the exact fit" in str(result.summary())


def test_a_flipped_label_is_flagged():
    rng = np.random.default_rng(0)
    x = np.linspace(-4, 4, 200)
    sold = np.where(x + rng.logistic(size=200) / 2 > 0, "yes", "no")
    sold[[2, 197]] = "yes", "no"
    options = {"method": "shrinkage", "alpha": 0, "flip_probability": 0.01, "likelihood": "exact"}
    result = steadfit.fit("sold ~ x", {"x": x, "sold": sold}, **options)
    assert (result.rows["mislabel_probability"][[2, 197]] > 0.9).all()
    assert result.rows["outlier"].sum() <= 4
    assert result.predict({"x": [-4, 4]}).round().tolist() == [0, 1]


def test_a_wild_count_is_flagged():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    visits = rng.poisson(np.exp(2 + x / 2))
    visits[7] = 400
    table = {"x": x, "visits": visits}
    result = steadfit.fit("visits ~ x", table, method="shrinkage", family="poisson", alpha=0)
    assert result.rows["std_residual"].idxmax() == 7
    assert result.coefficients["estimate"].tolist() == pytest.approx([2, 0.5], abs=0.15)
