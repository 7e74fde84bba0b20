import json
from pathlib import Path

import firms
import houses
import numpy as np
import pandas as pd
import pytest
from partitioning import cut

import steadfit

SHARED = ["observed", "fitted", "residual", "std_residual", "leverage", "outlier", "suspect"]


def saved(result, folder):
    result.save(folder / "model.json")
    return steadfit.load(folder / "model.json")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (houses.FORMULA, {}),
        ("log(price) ~ log(area) + bs(age, df=4) + district", {}),
        ("price ~ area + age", {"degree": 2, "clip": (150, 300)}),
        (houses.FORMULA, {"method": "shrinkage", "alpha": 0.1}),
        ("I(price > 250) ~ area", {"method": "shrinkage", "alpha": 0.1}),
        ("age ~ area", {"method": "shrinkage", "alpha": 0.1, "family": "poisson"}),
        ("I(2 * area) ~ area", {}),
    ],
)
def test_the_fitted_rows_get_their_own_verdicts(formula, options, tmp_path):
    table = houses.spoilt()
    result = houses.fit_quietly(formula, table, **options)
    checked = saved(result, tmp_path).check(table)
    pd.testing.assert_frame_equal(checked[SHARED], result.rows[SHARED], atol=1e-7)
    assert checked["kind"].tolist() == result.rows["kind"].tolist()


@pytest.mark.parametrize("formula", [houses.FORMULA, "sqrt(price) ~ sqrt(area) + age + district"])
def test_a_wrong_cell_is_named_with_about_its_true_value(formula, tmp_path):
    model = saved(houses.fit_quietly(formula, houses.clean(400, seed=1)), tmp_path)
    checked, truth = model.check(houses.spoilt()), houses.clean()
    for row, column in houses.SPOILT.items():
        assert checked.loc[row, "suspect"] == column
        assert checked.loc[row, "suggested"] == pytest.approx(truth.loc[row, column], abs=25)
    assert checked["suggested"].notna().tolist() == checked["outlier"].tolist()


@pytest.mark.parametrize("parted", [False, True])
def test_a_row_that_cannot_be_judged_does_not_stop_the_others(parted):
    model = houses.fit_quietly("price ~ log(area) + age + district", houses.clean())
    table = houses.spoilt().head(6).assign(note=list("uvwxyz"))
    table.loc["h0", "district"], table.loc["h1", "price"], table.loc["h2", "area"] = (
        "west",
        np.nan,
        0,
    )
    with pytest.warns(steadfit.SteadfitWarning, match="Could not check"):  # noqa: PT031
        checked = model.check(cut(table, 0.5) if parted else table, label="note", keep=["age"])
        checked = checked.compute() if parted else checked
    assert checked["kind"].tolist()[:3] == ["unseen category", "incomplete", "incomplete"]
    assert checked["suspect"].tolist()[:3] == ["district", "price", "area"]
    assert (checked["label"].tolist(), checked["age"].tolist()) == (
        list("uvwxyz"),
        table["age"].tolist(),
    )
    np.testing.assert_allclose(checked["fitted"][3:], model.predict(table[3:]))


def test_kept_columns_do_not_replace_the_verdicts():
    table = houses.spoilt().assign(weight="heavy", row=1)
    rows = steadfit.fit(houses.FORMULA, table, keep=".").rows
    assert rows.columns[-6:].tolist() == [*table.columns[:4], "source_weight", "source_row"]
    pd.testing.assert_frame_equal(rows[table.columns[:4]], table.iloc[:, :4])


def test_what_cannot_check_says_why(tmp_path):
    result = steadfit.fit(houses.FORMULA, houses.clean())
    with pytest.raises(ValueError, match=r"no column 'price'.*use predict"):
        result.check(houses.clean().drop(columns="price"))
    with pytest.raises(ValueError, match="depends on the other rows"):
        steadfit.fit("I(price - price.mean()) ~ area", houses.clean()).check(houses.clean())
    old = next((Path(__file__).parents[1] / "results" / "saved").glob("v1-*.json"))
    coded = saved(steadfit.fit("I(price.round()) ~ area", houses.clean()), tmp_path)
    for model in (steadfit.load(old), coded):
        with pytest.raises(ValueError, match="Fit the table again"):
            model.check(houses.clean())


def test_damaged_checks_are_refused(tmp_path):
    steadfit.fit(houses.FORMULA, houses.clean()).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["checks"]["scatter"]["center"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged, in 'checks'"):
        steadfit.load(path)


def test_an_unreadable_cell_marks_its_row():
    model, table = steadfit.fit(houses.FORMULA, houses.clean()), houses.clean().head(9)
    table = table.assign(area=table["area"].astype(object))
    table.loc["h1", "area"], table.loc["h2", "age"] = "oops", np.inf
    with pytest.warns(steadfit.SteadfitWarning, match="2 rows with a missing or unusable"):
        assert model.check(table)["suspect"].tolist()[:3] == [None, "area", "age"]
    with pytest.raises(ValueError, match="another format"):
        model.check(table.assign(area="12,5"))


@pytest.mark.parametrize(
    ("formula", "family", "wrong"),
    [
        ("claims ~ z", "poisson", {"claims": -999}),
        ("cost ~ z", "gamma", {"cost": 0}),
        ("cbind(hits, n - hits) ~ z", "binomial", {"hits": 99}),
        ("cbind(hits, n - hits) ~ z", "binomial", {"hits": -99, "n": -198}),
    ],
)
def test_an_impossible_response_is_flagged(formula, family, wrong):
    table = firms.panel().assign(n=12)
    model = houses.fit_quietly(formula, table, family=family)
    assert model.check(table.head(2).assign(**wrong))["outlier"].all()
    with pytest.raises(ValueError, match="in row"):
        steadfit.fit(formula, table.assign(**wrong), family=family)


def test_the_error_of_an_absorbed_effect_raises_no_false_alarms():
    rng, unit = np.random.default_rng(0), np.arange(3000) // 3
    old, new = (
        pd.DataFrame({"unit": unit, "x": x, "y": x + np.sin(unit) + rng.normal(size=3000)})
        for x in rng.normal(size=(2, 3000))
    )
    assert houses.fit_quietly("y ~ x | unit", old).check(new)["outlier"].mean() < 0.028
