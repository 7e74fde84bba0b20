"""The flags of a whole study give what `fit` gives."""

import io

import firms
import numpy as np
import pandas as pd
import pytest
from commands import printed, run
from houses import fit_quietly

import steadfit

TABLE = firms.panel().reset_index(drop=True)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)


@pytest.mark.parametrize(
    ("formula", "flags", "options"),
    [
        ("y ~ x", "--cluster FIRM,year", {"cluster": ["firm", "year"]}),
        ("y ~ x", "--cluster firm --stream", {"cluster": "firm"}),
        ("y ~ x", "--hac auto", {"hac": "auto"}),
        ("y ~ x", "--weights w --weight-type survey", {"weights": "w", "weight_type": "survey"}),
        ("y ~ x | firm + year", "", {}),
        ("claims ~ z", "--family negative-binomial", {"family": "negative_binomial"}),
    ],
)
def test_a_flag_is_its_argument(formula, flags, options):
    result, expected = (
        printed(f"fit t.csv --formula '{formula}' {flags}"),
        fit_quietly(formula, TABLE, **options),
    )
    assert result["std_errors"] == pytest.approx(
        expected.coefficients["std_error"].to_dict(), rel=1e-5
    )


def test_tests_intervals_and_tables():
    command = "fit t.csv --formula 'y ~ x + z | firm' --test 'x = 2' --level 0.8"
    result = printed(f"{command} --covariance v.csv --effects e.csv --coefficients c.csv")
    expected = fit_quietly("y ~ x + z | firm", TABLE)
    assert result["hypotheses"][0]["p_value"] == pytest.approx(expected.test("x = 2").p_value)
    assert result["intervals"]["lower"] == pytest.approx(expected.intervals(0.8)["lower"].to_dict())
    np.testing.assert_allclose(pd.read_csv("v.csv", index_col=0), expected.covariance)
    np.testing.assert_allclose(pd.read_csv("e.csv")["value"], expected.effects["firm"])
    np.testing.assert_allclose(pd.read_csv("c.csv")["t"], expected.coefficients["t"])
    assert all(words in run(command).stdout for words in ("80% intervals", "Wald test"))


def test_groups():
    result = printed(
        "fit t.csv --formula 'y + cost ~ x' --by sector --rows r.csv --coefficients c.csv"
    )
    expected = fit_quietly("cost ~ x", TABLE[TABLE["sector"] == "b"])
    assert result["fits"][3]["key"] == ["b", "cost"]
    assert result["fits"][3]["coefficients"] == pytest.approx(
        expected.coefficients["estimate"].to_dict()
    )
    rows = pd.read_csv("r.csv").query("sector == 'b' and response == 'cost'")
    assert (rows["row"] - 1).tolist() == expected.rows.index.tolist()
    assert len(pd.read_csv("c.csv")) == 12
    assert "for one fit" in run("fit t.csv --target y --by sector --save m.json", status=2).stderr


@pytest.mark.parametrize("stream", ["", "--stream"])
def test_check_and_kept_columns(stream):
    TABLE.assign(code="007", note="=1+1").to_csv("t.csv", index=False)
    run(
        f"fit t.csv --formula 'y ~ x + z + sector' --save m.json "
        f"--rows r.csv --keep code,note {stream}"
    )
    assert pd.read_csv("r.csv", dtype=str).iloc[0, -2:].tolist() == ["007", "'=1+1"]
    new = TABLE.head(4).copy()
    new.loc[1, "sector"], new.loc[2, "y"] = "d", 1000
    new.to_csv("new.csv", index=False, sep=";")
    result = run(f"check m.json new.csv --flagged --label firm --keep year {stream}")
    checked = pd.read_csv(io.StringIO(result.stdout))
    assert checked[["row", "kind", "suspect"]].to_numpy().tolist() == [
        [2, "unseen category", "sector"],
        [3, "response outlier", "y"],
    ]
    assert (
        checked[["label", "year"]].to_numpy().tolist()
        == new[["firm", "year"]][1:3].to_numpy().tolist()
    )
    assert "data row 2" in result.stderr


def test_compare_names_models_by_their_files():
    run("fit t.csv --formula 'y ~ x' --save short.json")
    run("fit t.csv --formula 'y ~ x + z' --save long.json")
    expected = steadfit.compare({name: steadfit.load(f"{name}.json") for name in ("short", "long")})
    assert run("compare short.json long.json --format latex").stdout == expected.to_latex() + "\n"
    assert run("compare short.json long.json --format csv").stdout.startswith(",short,long\n")
