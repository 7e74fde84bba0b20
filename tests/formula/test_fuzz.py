"""Seeded damage to what steadfit parses. It must end in a result or in an `InputError`.

For a longer search, set STEADFIT_FUZZ to the number of seeds.
"""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit.core.errors import InputError
from steadfit.formula import formula_size
from steadfit.results.saved import loading

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")

SEEDS = pytest.mark.parametrize("seed", range(int(os.environ.get("STEADFIT_FUZZ", "1"))))
SAVED = sorted((Path(__file__).parents[1] / "results" / "saved").glob("*.json"))
ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 0.5, 1e-320, 1e308, -1e308, 10**12, 10**400, np.nan, np.inf),
    *("", "x", "inf", "nan", "number", "category", "\ud800", [], {}, [[]], [None], ["x"], [0, 0]),
]
ATOMS = ["a", "b", "g", "h", "`a b`", ".", "0", "1", "y"]
CALLS = [
    *("({})", "I({})", "{{{}}}", "log({})", "C({})", "C({}, contr.sum)", "C(g, {})", "scale({})"),
    *("center({})", "poly({}, 2)", "poly(a, {})", "bs({}, df=4)", "bs(a, knots={})", "cr({}, 3)"),
    *("where(a > 0, {}, 1)", "({})**2", "I(g == {})", "scale(a, {})", "C(g, levels={})"),
]
OPERATORS = ["+", "+", "-", "*", ":", "/"]
STRAYS = [*"()[]{}`'\"~|^%,.:*-+=\\#\0\n 29é", "**", "%in%", "_quoted7_", "1e999", "None", "lambda"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=40) for name in ("y", "a", "b", "a b")}
    return pd.DataFrame(numbers).assign(g=np.resize(list("pqr"), 40), h=np.resize(list("st"), 40))


def damage(document, rng):
    """Replace, drop or repeat one value, at any depth."""
    parent, key = document, rng.choice(["encoding", "encoding", "curve", "findings"])
    while isinstance(node := parent[key], dict | list) and node and rng.random() < 0.9:
        parent, key = node, rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    action = rng.random()
    if action < 0.15:
        del parent[key]
    elif action < 0.25 and isinstance(parent, list):
        parent.append(rng.choice(parent))
    else:
        parent[key] = rng.choice(ODD_VALUES)


def random_terms(rng, depth=3):
    draw = rng.random()
    if not depth or draw < 0.25:
        return rng.choice(ATOMS)
    if draw < 0.6:
        return rng.choice(CALLS).format(random_terms(rng, depth - 1))
    return f"{random_terms(rng, depth - 1)} {rng.choice(OPERATORS)} {random_terms(rng, depth - 1)}"


def random_formula(rng):
    text = f"y ~ {random_terms(rng)}"
    for _ in range(rng.choice([0, 0, 1, 2])):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(STRAYS) + text[place + rng.randrange(2) :]
    return text


@SEEDS
@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.stem)
def test_a_damaged_model_is_refused_or_usable(file, seed, tmp_path):
    rng, path, loaded = random.Random(seed), tmp_path / "model.json", []
    rows = pd.read_csv(file.with_suffix(".csv"))
    for _ in range(40):
        damage(document := json.loads(file.read_text()), rng)
        path.write_text(json.dumps(document))
        with suppress(InputError):
            loaded.append(model := steadfit.load(path))
            str(model.summary()).encode()
            model.save(path)
            assert len(model.predict(rows, "prediction" if "lower" in rows else None)) == len(rows)
    assert 0 < len(loaded) < 40


@SEEDS
def test_a_random_formula_is_refused_or_fitted(table, seed):
    rng, fitted = random.Random(seed), []
    for _ in range(100):
        with suppress(InputError):
            fitted.append(steadfit.fit(random_formula(rng), table, contamination=0))
            assert len(fitted[-1].predict(table)) == len(table)
    assert 10 < len(fitted) < 90


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("a" + " " * 100_000, "100,005 characters"),
        ("+".join("a" * 3_001), "3,001 operators"),
        ("(a + b)**1000000000", "power of terms"),
        ("(. + log(a))**8", "100,000 products"),
        ("*".join(f"I(a + {k})" for k in range(40)), "100,000 products"),
        (":".join(f"I(a + {k})" for k in range(9)), "crosses 9 factors"),
        ("+".join(":".join(f"I(a+{j}.{k})" for k in range(8)) for j in range(41)), "10,000 inter"),
        ("C(g, levels=range(10**9))", "more categories than the limit, 2,501"),
        ("bs(a, df=2000) + bs(b, df=2000) + bs(a, df=0)", "at least 3,998 columns"),
        ("cr(a, df=60):cr(b, df=60)", "at least 3,480 columns"),
        *[(f"I({'+'.join('a' * count)})", "100 operations deep") for count in (102, 900, 10_000)],
    ],
    ids=lambda value: value[:20],
)
def test_a_formula_past_a_limit_is_refused(table, terms, message):
    with pytest.raises(InputError, match=message):
        steadfit.fit(f"y ~ {terms}", table)


def test_the_deepest_formula_can_be_saved(table, tmp_path):
    depth = formula_size.MOST_DEPTH
    result = steadfit.fit(f"y ~ {'scale(' * depth}a{')' * depth}", table)
    result.save(tmp_path / "model.json")
    assert steadfit.load(tmp_path / "model.json").predict(table).equals(result.predict(table))


def nested(depth):
    call = {"type": "number", "value": 1}
    for _ in range(depth):
        call = {"type": "call", "function": "abs", "arguments": [call]}
    return call


def spline(n_knots):
    return {"type": "natural_spline", "argument": nested(0), "knots": [*range(n_knots)], "first": 0}


@pytest.mark.parametrize(
    "factors",
    [[nested(201)], [spline(2_502)], [spline(10_001)], [spline(2_000)] * 3],
    ids=["deep", "wide", "knots", "many"],
)
def test_a_model_past_a_limit_is_refused(factors, tmp_path):
    document = json.loads(SAVED[0].read_text())
    document["encoding"]["factors"] += factors
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="the limit"):
        steadfit.load(tmp_path / "model.json")


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(loading, "MOST_BYTES", SAVED[0].stat().st_size - 1)
    with pytest.raises(InputError, match="over the limit"):
        steadfit.load(SAVED[0])
