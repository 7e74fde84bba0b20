"""Recorded answers of every estimator, the command line and the saved format.

They show that an answer has changed, and not that it is right. After a change that is meant, run
this file as a program to record them again, and say in the commit why they moved.
"""

import json
import tempfile
import warnings
from pathlib import Path

import houses
import numpy as np
import pytest
from commands import printed
from samples import plane

import steadfit

RECORD = Path(__file__).with_name("data") / "golden_master.json"
RESULTS = ("coef_", "intercept_", "scale_", "fit_kind_", "objective_", "alpha_", "threshold_")


def estimated(model, *, n=200, shift=20, classes=False):
    X, y, _ = steadfit.simulate.leverage_cluster(*plane(n)[:2], leverage=3, shift=shift)
    with warnings.catch_warnings(action="ignore", category=steadfit.SteadfitWarning):
        model.fit(X, y > np.median(y) if classes else y)
    answer = model.transform(X[:3]) if hasattr(model, "transform") else model.predict(X[:3])
    results = {name: getattr(model, name) for name in RESULTS if hasattr(model, name)}
    return {name: np.asarray(one).tolist() for name, one in (results | {"answer": answer}).items()}


def from_a_file(options, *, saved=False):
    with tempfile.TemporaryDirectory() as folder:
        houses.spoilt().to_csv(table := Path(folder) / "houses.csv", index=False)
        result = printed(f"fit {table} {options} --save {table.with_suffix('.json')}")
        model = json.loads(table.with_suffix(".json").read_text(encoding="utf-8"))
    # A covariance has many roots, and which is found depends on the processor.
    uncertainty = dict.fromkeys(model["curve"]["uncertainty"] or ())
    curve = model["curve"] | {"uncertainty": uncertainty}
    format_only = {"findings": dict.fromkeys(model["findings"]), "steadfit_version": None}
    return model | format_only | {"curve": curve} if saved else result


CASES = {
    "efficient": lambda: estimated(steadfit.RobustRegressor()),
    "cautious": lambda: estimated(steadfit.RobustRegressor(), n=2000, shift=3),
    "budget": lambda: estimated(steadfit.RobustRegressor(0.05, degree=2)),
    "cells": lambda: estimated(steadfit.RobustRegressor(cells=True)),
    "sum of squares": lambda: estimated(steadfit.SoSRegressor(), n=40),
    "polynomial classifier": lambda: estimated(steadfit.RobustPolynomialClassifier(), classes=True),
    "shrinker": lambda: estimated(steadfit.Shrinker()),
    "shrinkage": lambda: estimated(steadfit.ShrinkageRegressor(0.1)),
    "shrinkage, searched": lambda: estimated(steadfit.ShrinkageRegressorCV()),
    "logistic": lambda: estimated(steadfit.ShrinkageClassifier(0.01), classes=True),
    "logistic, searched": lambda: estimated(steadfit.ShrinkageClassifierCV(), classes=True),
    "JSON": lambda: from_a_file("--target price"),
    "JSON, in parts": lambda: from_a_file("--target price --stream"),
    "JSON, shrinkage": lambda: from_a_file("--target price --method shrinkage --alpha 1"),
    "saved": lambda: from_a_file("--formula 'price ~ log(area) + age + district'", saved=True),
}


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, one in items for at, leaf in leaves(one, f"{path}/{key}").items()}


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_the_recorded_one(name):
    recorded = json.loads(RECORD.read_text(encoding="utf-8"))[name]
    assert leaves(CASES[name]()) == {
        at: pytest.approx(leaf, rel=2e-3, abs=1e-4) if isinstance(leaf, float) else leaf
        for at, leaf in leaves(recorded).items()
    }


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(case())}" for name, case in CASES.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
