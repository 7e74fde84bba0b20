"""The other methods, predict and certify, and the files that are read and written."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import houses
import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from commands import printed, run

import steadfit
from steadfit.cli.main import main

FIT = "fit houses.csv --target price"
CERTIFY = "certify houses.csv --target price"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spoilt = houses.spoilt().round(2)
    spoilt.to_csv("houses.csv", index=False)
    return spoilt


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--method SOS --contamination 0.05 --order 2", {"contamination": 0.05, "order": 2}),
        ("--method shrinkage --penalty 2 --l1-ratio 0.5", {"alpha": 2, "l1_ratio": 0.5}),
        ("--method shrinkage --family poisson --alpha 1", {"family": "poisson", "alpha": 1}),
    ],
)
def test_each_method_gives_the_librarys_result_under_the_same_keys(table, flags, options):
    found = printed(f"fit houses.csv --formula '{houses.FORMULA}' {flags}")
    result = steadfit.fit(houses.FORMULA, table, method=found["method"], **options)
    assert found["coefficients"] == pytest.approx(result.coefficients["estimate"].to_dict())
    assert found["outlier_rows"] == (np.flatnonzero(result.rows["outlier"]) + 1).tolist()
    assert found.keys() == printed(FIT).keys()
    for key, method in {"std_errors": "robust", "gap": "sos", "support": "shrinkage"}.items():
        assert (found[key] is not None) == (found["method"] == method)


def test_flip_probabilities_reach_the_classifier(table):
    sold = np.where(houses.clean()["price"] + 200 * np.sin(np.arange(120)) > 250, "yes", "no")
    table[["area"]].assign(sold=sold).to_csv("sales.csv", index=False)
    flags = "--method shrinkage --alpha 0.1 --flip-probability 0.02,0.05"
    found = printed(f"fit sales.csv --target sold {flags}")
    model = steadfit.ShrinkageClassifier(0.1, flip_probability=(0.02, 0.05))
    assert found["coefficients"]["area"] == pytest.approx(model.fit(table[["area"]], sold).coef_[0])
    assert (found["classes"], found["scale"]) == (["no", "yes"], None)


@pytest.mark.parametrize("flags", ["", "--method sos", "--method shrinkage --alpha 0"])
@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
def test_the_certified_bound_holds_on_the_clean_rows(flags, loss, power):
    few = f"--loss {loss} --order 2" if "sos" in flags else f"--loss {loss}"
    found = printed(f"{CERTIFY} --contamination 0.05 {flags} {few} --save model.json")
    clean = houses.clean()
    error = np.mean(np.abs(clean["price"] - steadfit.load("model.json").predict(clean)) ** power)
    assert error <= found["error_bound"] == found["certificate"]["error_bound"] < 3 * error


def test_certify_states_its_assumptions(table):
    text = run(f"{CERTIFY} --contamination 0.05 --kurtosis 5 --report report.html").stdout
    result = steadfit.fit(houses.FORMULA, table, contamination=0.05)
    assert " ".join(str(result.certify(0.05, kurtosis=5)).split()) in " ".join(text.split())
    for shown in (text, Path("report.html").read_text(encoding="utf-8")):
        assert "At most 5% of the rows" in shown
        assert "kurtosis at most 5" in shown


def test_certify_says_when_no_bound_follows():
    assert "no bound" in run(f"{CERTIFY} --contamination 0.3").stdout
    assert printed(f"{CERTIFY} --contamination 0.3")["error_bound"] is None


@pytest.mark.parametrize(
    ("output", "read"),
    [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet), ("out.xlsx", pd.read_excel)],
)
def test_predict_writes_the_librarys_intervals(table, output, read):
    run(f"{FIT} --save model.json")
    new = table[table["district"] == "Öst"][:3].drop(columns="price")
    new.to_csv("new.csv", index=False)
    run(f"predict model.json new.csv --interval prediction --level 0.9 --output {output}")
    expected = steadfit.fit(houses.FORMULA, table).predict(new, "prediction", 0.9)
    np.testing.assert_allclose(read(output)[["fit", "lower", "upper"]], expected, rtol=1e-9)


def test_predict_keeps_the_place_of_an_incomplete_row():
    run(f"{FIT} --save model.json")
    result = run("predict model.json -", input="district,age,area\neast,,90\neast,10,100\n")
    header, first, second = csv.reader(result.stdout.splitlines())
    assert (header, first) == (["row", "fit"], ["1", ""])
    assert float(second[1]) == pytest.approx(240, abs=5)
    assert "No prediction for data row 1" in result.stderr


def test_every_format_gives_the_same_result(table):
    table.to_csv("houses.tsv", sep="\t", index=False)
    table.to_parquet("houses.parquet", index=False)
    table.to_excel("houses.xlsx", index=False)
    os.rename("houses.xlsx", "houses.XLSX")
    expected = printed(FIT)
    for name in ("houses.tsv", "houses.parquet", "houses.XLSX"):
        assert printed(f"fit {name} --target price") == expected
    for name, flags in (("houses.csv", ""), ("houses.parquet", "--format parquet")):
        assert printed(f"fit - --target price {flags}", input=Path(name).read_bytes()) == expected


def test_text_stays_text_in_spreadsheets(table):
    names = ["=1+1", "@SUM(A1)", *table.index[2:]]
    table.rename(columns={"area": "=2+2"}).assign(name=names).to_csv("houses.csv", index=False)
    run(f"{FIT} --label name --rows rows.csv")
    rows = pd.read_csv("rows.csv")
    assert [*rows["label"][:2], rows["suspect"][4]] == ["'=1+1", "'@SUM(A1)", "'=2+2"]
    assert rows["residual"].min() < 0
    run(f"{FIT} --label name --rows rows.xlsx")
    cell = openpyxl.load_workbook("rows.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} --rows houses.csv", "would overwrite the input"),
        (f"{FIT} --save link.csv", "would overwrite the input"),
        (f"{FIT} --save out --report out", "would overwrite the output of --report"),
        (f"{FIT} --report absent/report.html", "there is no folder absent"),
        (f"{FIT} --report report.pdf", "--report cannot write .pdf files. Use .html."),
        (f"{FIT} --rows rows.json", "--rows cannot write .json files. Use .csv or"),
        (f"{CERTIFY} --contamination 0.1 --loss huber", "--loss squared or absolute"),
        (f"{FIT} --formula 'price ~ age'", "not both"),
        (f"{FIT} --alpha 1", "--alpha applies to --method shrinkage"),
        (f"{FIT} --method sos --contamination auto", "must be a share"),
        (f"{FIT} --method shrinkage --flip-probability 0.1", "two classes"),
        (f"{FIT} --format xlsx", "Cannot read houses.csv as xlsx"),
        (f"{FIT} --format parquet", "Cannot read houses.csv as Parquet"),
        ("fit few.csv --target price --method shrinkage", "too few rows"),
        ("fit houses.csv", "Say what to predict"),
        ("fit houses.csv --formula 'price ~ age.rank()' --save new.json", "cannot be saved"),
        (CERTIFY, "--contamination 0.05"),
        (f"{CERTIFY} --contamination 0.1 --kurtosis 0.5", "kurtosis must be at least 1"),
        ("predict model.json houses.csv --output model.json", "would overwrite the input"),
        ("predict model.json west.csv", "the category 'west'"),
        ("predict houses.csv model.json", "not a steadfit model"),
        ("predict absent.json houses.csv", "absent.json: No such file"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(table, command, message):
    run(f"{FIT} --save model.json")
    os.link("houses.csv", "link.csv")
    table.replace("north", "west").to_csv("west.csv")
    table[["age", "price"]][:3].to_csv("few.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command, 2)
    assert message in result.stderr
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_progress_goes_to_standard_error():
    result = run(f"{FIT} --json --progress")
    assert "Reading houses.csv" in result.stderr
    assert "Standard errors, pass 1: 100%" in result.stderr
    assert json.loads(result.stdout) == printed(FIT)
    assert run(FIT).stderr == ""


def test_a_name_outside_the_terminals_encoding_is_escaped():
    result = CliRunner(charset="cp1251").invoke(main, FIT.split(), catch_exceptions=False)
    assert r"district[T.\xd6st]" in result.stdout


def test_shrinkage_takes_more_columns_than_the_other_methods():
    X = np.random.default_rng(0).normal(size=(40, 2600)).round(2)
    wide = pd.DataFrame(X).add_prefix("x").assign(group=list("abcd") * 10, y=5 * X[:, 7])
    wide.to_csv("wide.csv", index=False)
    assert printed("fit wide.csv --target y --method shrinkage --alpha 2")["support"] == ["x7"]


def test_version_and_examples():
    assert steadfit.__version__ in run("--version").stdout
    for command in ("fit", "predict", "certify"):
        assert f"  steadfit {command} " in run(f"{command} --help").stdout.split("Examples:")[1]


def test_help_loads_no_numerical_library():
    program = (
        "import sys; from steadfit.cli.main import main; main(standalone_mode=False); "
        "assert not {'numpy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", program, "fit", "--help"], check=True, capture_output=True
    )


def test_a_plain_fit_loads_no_heavy_library():
    program = (
        "import sys; from steadfit.cli.main import main; main(standalone_mode=False); "
        "assert not {'matplotlib', 'torch', 'dask', 'numba', 'sklearn', 'formulaic'} "
        "& set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, *FIT.split()], check=True, capture_output=True)
