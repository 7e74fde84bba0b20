"""`steadfit.fit` of a Dask data frame, against that of the same table in memory."""

import json
import re
from decimal import Decimal

import dask.dataframe as dd
import houses
import numpy as np
import pandas as pd
import pytest
from houses import FORMULA, fit_quietly
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from partitioning import cut, pieces

import steadfit

SHARES = (0, 0.01, 0.4, 0.4, 0.95)


def untidy(n=300):
    """Sorted, so that most partitions lack some category."""
    table = houses.spoilt(n).sort_values("district", kind="stable")
    table["seller"] = [f"seller {row}" for row in range(n)]
    table["remarks"] = pd.Series("damp", table.index[::50])
    table["rooms"] = np.arange(n) % 4 + 1
    table["count"] = np.arange(n) % 3
    table.loc[["h7", "h8"], "area"] = np.nan
    table.loc["h9", "age"] = 0
    table.loc[table.index[-1], "district"] = "west"
    return table


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("price ~ .", {}),
        (FORMULA, {"weights": "count", "label": "seller"}),
        ("price ~ area + age", {"contamination": 0.05, "degree": 2}),
        ("log(price) ~ bs(area, df=5) + log(age) + C(rooms) * district", {}),
        ("price ~ 0 + scale(area) + center(age) + C(age > 40) + cr(rooms, df=3)", {}),
        ("price ~ 1", {}),
    ],
)
def test_the_analysis_is_that_of_the_table_in_memory(formula, options, tmp_path):
    table = untidy()
    parts = cut(table, *SHARES)
    ours, expected = (fit_quietly(formula, rows, **options) for rows in (parts, table))
    assert ours.warnings == expected.warnings
    assert str(ours.summary()) == str(expected.summary())
    assert_frame_equal(ours.coefficients, expected.coefficients, rtol=1e-6)
    assert isinstance(ours.rows, dd.DataFrame)
    text = dict.fromkeys(expected.rows.columns[expected.rows.dtypes == "object"], "string")
    assert_frame_equal(
        ours.rows.compute(), expected.rows.astype(text), rtol=1e-5, check_index_type=False
    )
    assert ours.dropped.compute().tolist() == expected.dropped.tolist()
    bounds = [result.certify(0.05).error_bound for result in (ours, expected)]
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-3)

    ours.save(tmp_path / "model.json")
    new = table.dropna(subset="area").query("age > 0 and district != 'west'")
    predicted = steadfit.load(tmp_path / "model.json").predict(cut(new, *SHARES), "prediction")
    assert_allclose(predicted.compute(), expected.predict(new, "prediction"), rtol=1e-6)
    assert predicted.compute().index.tolist() == new.index.tolist()


def test_results_join_a_table_whose_index_repeats(tmp_path):
    table = houses.spoilt().reset_index(drop=True)
    for number, piece in enumerate(pieces(table, 0.2, 0.5, 0.7)):
        piece.to_parquet(tmp_path / f"{number}.parquet", index=False)
    parts = dd.read_parquet(tmp_path)
    ours, expected = (fit_quietly("price ~ area", rows) for rows in (parts, table))
    joined = parts.assign(predicted=ours.predict(parts), residual=ours.rows["residual"]).compute()
    assert_allclose(joined["predicted"], expected.predict(table), rtol=1e-6)
    assert_allclose(joined["price"] - joined["predicted"], joined["residual"], atol=1e-6)
    ours.rows.to_parquet(tmp_path / "rows")
    assert pd.read_parquet(tmp_path / "rows")["outlier"].sum() == expected.rows["outlier"].sum()


def test_a_partition_whose_only_category_looks_like_a_missing_number():
    table = houses.spoilt().assign(garage=["None"] * 60 + ["None", "Single", "Double"] * 20)
    ours, expected = (fit_quietly("price ~ area + garage", one) for one in (cut(table, 0.4), table))
    assert ours.warnings == expected.warnings
    assert_frame_equal(ours.coefficients, expected.coefficients, rtol=1e-6)


def test_the_report_says_the_same(tmp_path):
    table, texts = untidy(), []
    for rows in (table, cut(table, *SHARES)):
        fit_quietly(FORMULA, rows).report(tmp_path / "report.html")
        texts.append(re.sub(r"base64,[^\"]+", "", (tmp_path / "report.html").read_text()))
    assert texts[0] == texts[1]


def test_a_table_longer_than_the_sample_on_a_cluster(client, tmp_path):
    table = houses.spoilt(90_000).sort_values("price")
    table.iloc[-4:, table.columns.get_loc("district")] = "west"
    table.iloc[-2:, table.columns.get_loc("district")] = "east"
    formula = "price ~ bs(area, df=5, upper_bound=2000) + scale(age) + district"
    table = table.drop(["h4", "h30"])
    ours, expected = (fit_quietly(formula, rows) for rows in (cut(table, *SHARES), table))
    errors = expected.coefficients["std_error"]
    gaps = (ours.coefficients["estimate"] - expected.coefficients["estimate"]) / errors
    assert gaps.abs().max() < 0.25
    assert_allclose(ours.coefficients["std_error"], errors, rtol=0.02)
    assert ours.n_rows == len(table)
    assert ours.rows["outlier"].sum().compute() == pytest.approx(
        expected.rows["outlier"].sum(), 0.02
    )
    assert str(ours.summary()).count("h23") == 1
    ours.report(tmp_path / "report.html")
    assert "89,998" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 3)", "bs(x, df=6)", "cr(x, df=4)"])
def test_transforms_learn_from_all_rows(term):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": np.sort(rng.lognormal(0, 0.5, 60_000)), "y": rng.normal(size=60_000)}
    )
    columns = []
    for rows in (table, cut(table, 0.3)):
        result = fit_quietly(f"y ~ {term}", rows, contamination=0)
        columns.append(result._model.predictor.encoding.matrix(table))
    assert_allclose(*columns, atol=5e-4 * np.abs(columns[0]).max())


def test_an_analysis_of_numbers_takes_at_most_six_passes():
    table, reads = houses.spoilt(90_000).drop(columns="district"), []

    def read(number):
        reads.append(number)
        return table.iloc[number::3]

    fit_quietly("price ~ .", dd.from_map(read, range(3), meta=table.iloc[:0])).summary()
    assert reads.count(1) <= 6


def test_the_baseline_is_the_first_category_that_the_column_declares():
    table = houses.clean().sort_values("district")
    table["district"] = pd.Categorical(table["district"], ["unused", "north", "Öst", "east"])
    names = fit_quietly(FORMULA, cut(table, 0.2, 0.5)).coefficients.index
    assert list(names[-2:]) == ["district[T.Öst]", "district[T.east]"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"method": "sos"}, "needs the whole table in memory"),
        (FORMULA, {"method": "shrinkage"}, "needs the whole table in memory"),
        ("price ~ I(area - area.mean())", {}, "depends on the other rows"),
        ("district ~ area", {}, "must be numeric"),
        ("price ~ seller", {}, "looks like an identifier"),
        ("price ~ side", {}, "'North' and 'north', which differ only in letter case"),
        (
            "price ~ endless",
            {},
            "In partition 1: Column 'endless' has an infinite value in row 'h99'",
        ),
        ("price ~ area", {"weights": "nothing"}, "all zero"),
        ("price ~ log(-area)", {}, "No row has a finite value"),
    ],
)
def test_mistakes(formula, options, message):
    table = houses.clean().assign(
        seller=lambda rows: "seller " + rows.index,
        side=np.repeat(["North", "north"], 60),
        endless=np.where(np.arange(120) == 99, np.inf, 1),
        nothing=0,
    )
    with pytest.raises(ValueError, match=re.escape(message)):
        fit_quietly(formula, cut(table, 0.5), **options)


def test_a_saved_model_has_the_same_form(tmp_path):
    saved = []
    for rows in (untidy(), cut(untidy(), *SHARES)):
        fit_quietly(FORMULA, rows).save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        saved.append(json.loads(text, parse_float=lambda _: "number"))
    assert saved[0] == saved[1]


@pytest.mark.parametrize("cents", [".50", ""])
def test_decimals_that_dask_has_made_text_are_named(cents):
    table = houses.clean().assign(fee=[Decimal(f"{row % 5}{cents}") for row in range(120)])
    parts = dd.from_pandas(table, npartitions=2)
    (warning,) = fit_quietly("price ~ area + age + district + fee", parts).warnings
    assert "'fee' holds numbers as text" in warning
    assert not fit_quietly(f"{FORMULA} + C(fee)", parts).warnings
    assert "fee" in fit_quietly("price ~ fee", parts.astype({"fee": float})).coefficients.index
