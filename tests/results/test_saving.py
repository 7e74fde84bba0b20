import json
import os
import pickle
from pathlib import Path

import houses
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import steadfit

SAVED = Path(__file__).with_name("saved")


@pytest.fixture
def path(tmp_path):
    steadfit.fit("price ~ log(area) + district", houses.spoilt()).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(price) ~ np.sqrt(area) + exp(-age) + C(district, contr.sum)", {}),
        ("sqrt(price) ~ sqrt(area) + log1p(age) + maximum(age, 40)", {}),
        ("price ~ center(area) * district + scale(age) + I(age > 30)", {"clip": (100, 300)}),
        ("price ~ 0 + poly(area, 3) + bs(age, df=5):district + district", {}),
        ("price ~ cr(area, df=4)", {"contamination": 0.01}),
        ("price ~ area + age", {"degree": 3}),
        (houses.FORMULA, {"method": "sos", "contamination": 0.05}),
        (houses.FORMULA, {"method": "shrinkage", "alpha": 1.0}),
        ("I(price > 250) ~ area", {"method": "shrinkage", "family": "binomial", "alpha": 0.1}),
        ("age ~ area + district", {"method": "shrinkage", "family": "poisson", "alpha": 0.1}),
    ],
)
def test_a_loaded_model_is_the_saved_one(tmp_path, formula, options):
    table = houses.clean()
    result = houses.fit_quietly(formula, table, **options)
    result.save(tmp_path / "model.json")
    loaded = steadfit.load(tmp_path / "model.json")
    few = table[table["district"] == "north"][:3].iloc[:, ::-1]
    np.testing.assert_allclose(loaded.predict(few), result.rows["fitted"][few.index], rtol=1e-12)
    for interval in ("confidence", "prediction") if result.method == "robust" else ():
        expected = result.predict(table, interval, 0.8).loc[few.index]
        np.testing.assert_allclose(loaded.predict(few, interval, 0.8), expected, rtol=1e-12)
    pd.testing.assert_frame_equal(loaded.coefficients, result.coefficients, check_exact=True)
    assert (str(loaded.summary()), loaded.details) == (str(result.summary()), result.details)


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.json")), ids=lambda file: file.stem)
def test_files_of_earlier_releases_still_open(file):
    """Never rewrite these files. For a new format version, add more."""
    model, expected = steadfit.load(file), pd.read_csv(file.with_suffix(".csv"))
    assert model.method == file.stem.split("-")[1]
    predicted = model.predict(expected, "prediction" if "lower" in expected else None)
    predicted = pd.DataFrame(predicted)
    np.testing.assert_allclose(predicted, expected[predicted.columns], rtol=1e-9)
    findings = json.loads(file.read_text())["findings"]
    estimates = findings["coefficients"]["columns"]["estimate"]
    assert model.coefficients["estimate"].tolist() == estimates
    assert findings["worst"]["index"][0] in str(model.summary())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_estimators_pickled_by_the_first_release_still_work():
    """Never rewrite this file either."""
    X, y, pairs = pickle.loads((SAVED / "v1-estimators.pickle").read_bytes())
    for model, expected in pairs:
        np.testing.assert_allclose(model.predict(X), expected, rtol=1e-9)
        assert repr(clone(model)) == repr(model)
    robust = pairs[0][0]
    assert (robust.get_params()["caution"], robust.get_params()["cells"]) == ("auto", False)
    np.testing.assert_allclose(robust.fit(X, y).predict(X), pairs[0][1], atol=0.1)


def test_a_mark_for_a_missing_value_holds_for_new_rows_too(path):
    steadfit.fit("price ~ age", houses.clean(), missing=[-999]).save(path)
    with pytest.warns(steadfit.SteadfitWarning, match="No prediction for row 1"):
        assert steadfit.load(path).predict({"age": [5, -999]}).isna().tolist() == [False, True]


@pytest.mark.parametrize("absent", [("east", "gas"), ("north", "oil")])
def test_an_unseen_combination_of_categories_is_named(path, absent):
    table = houses.clean().assign(heating=np.resize(["gas", "oil"], 120))
    is_absent = (table[["district", "heating"]] == list(absent)).all(axis=1)
    houses.fit_quietly("price ~ area + district * heating", table[~is_absent]).save(path)
    model, message = steadfit.load(path), "never saw district='{}' with heating='{}'\\."
    assert model.predict(table[~is_absent]).notna().all()
    with pytest.warns(steadfit.SteadfitWarning, match=message.format(*absent)):
        model.predict(table)


def test_a_formula_that_needs_code_is_not_saved(path):
    before = path.read_bytes()
    result = steadfit.fit("price ~ area.rank()", houses.clean())
    with pytest.raises(ValueError, match=r"cannot be saved: area.rank\(\) needs Python code"):
        result.save(path)
    assert path.read_bytes() == before


def test_the_formula_in_a_file_is_only_shown(path):
    expected, marker = steadfit.load(path).predict(houses.clean()), path.with_name("marker")
    document = json.loads(path.read_text())
    document["findings"]["formula"] = f"price ~ I(open({str(marker)!r}, 'w'))"
    path.write_text(json.dumps(document))
    assert steadfit.load(path).predict(houses.clean()).equals(expected)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: houses.clean().to_csv(), "not a steadfit model"),
        (lambda text: '{"coefficients": [1, 2]}', "not a steadfit model"),
        (lambda text: text.replace('_version": 2', '_version": 3'), "newer steadfit"),
        (lambda text: text.replace('"log"', '"eval"'), "a saved formula may not call 'eval'"),
        (lambda text: text.replace('"parts": [', '"parts": [1,'), "in 'encoding': a value has"),
        (lambda text: text.replace('"unit": [', '"unit": [1,'), "damaged"),
        (lambda text: text.replace('"intercept"', '"offset"'), "lacks 'intercept'"),
    ],
)
def test_a_bad_file_is_explained(path, damage, message):
    path.write_text(damage(path.read_text()), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        steadfit.load(path)


@pytest.mark.parametrize("name", ["v1-robust-polynomial", "v1-robust-transforms", None])
def test_a_lost_or_changed_row_of_the_covariance_is_noticed(path, name):
    document = json.loads((SAVED / f"{name}.json" if name else path).read_text())
    uncertainty = document["curve"]["uncertainty"]
    root = uncertainty["covariance_root"]
    shorter = [root[:row] + root[row + 1 :] for row in range(len(root))]
    for damaged in (*shorter, [], [*root, root[0]], [root[1], *root[1:]]):
        uncertainty["covariance_root"] = damaged
        path.write_text(json.dumps(document))
        with pytest.raises(ValueError, match=r"damaged, in 'curve'.*covariance_root"):
            steadfit.load(path)


def test_a_lost_row_of_the_thin_root_is_noticed(path):
    table = houses.clean().assign(rare=np.arange(120) < 3)
    houses.fit_quietly("price ~ area + rare", table).save(path)
    document = json.loads(path.read_text())
    document["curve"]["uncertainty"]["thin_root"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="thin_root has 0 entries, and was saved with 1"):
        steadfit.load(path)


def test_a_failed_write_leaves_the_old_file_whole(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"model\.json"):
        steadfit.fit("price ~ age", houses.clean()).save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_loaded_model_says_that_it_has_no_rows(path):
    with pytest.raises(ValueError, match="rows needs the data"):
        steadfit.load(path).rows  # noqa: B018
