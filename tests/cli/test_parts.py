"""Folders, patterns and large files, against the same table in one small file."""

import io
import json
import socket
import sys
from pathlib import Path

import houses
import numpy as np
import pandas as pd
import pytest
from commands import printed, run
from pandas.testing import assert_frame_equal
from partitioning import cut, pieces

from steadfit.core.dask import files as dask_files
from steadfit.files.parts import listing, outputs

TARGET = "--target price"
SHARES = np.linspace(0, 0.9, 11)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spoilt = houses.spoilt().round(2).sort_values("district", kind="stable")
    spoilt.loc["h100", "area"] = np.nan
    spoilt = spoilt.reset_index(names="house")
    spoilt.to_csv("houses.csv", index=False)
    cut(spoilt, *SHARES).to_parquet("parquet")
    Path("text").mkdir()
    Path("text/_SUCCESS").touch()
    for number, piece in enumerate(pieces(spoilt, *SHARES)):
        piece.iloc[:, :: -1 if number == 5 else 1].to_csv(f"text/{number}.csv", index=False)
    return spoilt


def assert_same_fit(ours):
    expected = printed(f"fit houses.csv {TARGET}")
    for key in ("coefficients", "std_errors", "scale", "r_squared"):
        assert ours[key] == pytest.approx(expected[key], rel=1e-6)
    for key in ("n_rows", "outlier_rows", "dropped_rows", "warnings"):
        assert ours[key] == expected[key]


@pytest.mark.parametrize("files", ["parquet", "text", "'text/*.csv'", "'parq*/*'"])
def test_parts_give_the_fit_of_one_file(files):
    assert_same_fit(printed(f"fit {files} {TARGET}"))


def test_a_large_file_is_read_in_pieces(table, monkeypatch):
    monkeypatch.setattr(listing, "LARGE_BYTES", 1000)
    monkeypatch.setattr(dask_files, "PIECE_BYTES", 700)
    text = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    Path("export.csv").write_bytes(f"Prices\r\n{text}".encode("cp1252"))
    table.to_parquet("one.parquet", row_group_size=25)
    layout = "--separator ';' --decimal , --encoding cp1252 --header-row 2"
    fits = [printed(f"fit export.csv {TARGET} {layout} --rows first")]
    fits.append(printed(f"fit one.parquet {TARGET} --rows second"))
    assert min(len(list(Path(name).iterdir())) for name in ("first", "second")) > 3
    monkeypatch.setattr(listing, "LARGE_BYTES", 10**9)
    for one in fits:
        assert_same_fit(one)


def test_a_column_in_the_folders_names(table):
    table.to_parquet("hive", partition_cols=["district"], index=False)
    expected = printed(f"fit houses.csv {TARGET}")["coefficients"]
    assert printed(f"fit hive {TARGET}")["coefficients"] == pytest.approx(expected, rel=1e-6)


def test_only_folders_within_the_input_give_columns(table):
    Path("run=1").mkdir()
    table["floors"] = pd.Categorical(np.arange(len(table)) % 3)
    table.to_parquet("one.parquet", index=False)
    table.assign(year=2020 + table.index % 4).to_parquet("years.parquet", index=False)
    pd.read_parquet("years.parquet").to_parquet("run=1/hive", partition_cols=["year"], index=False)
    for whole, parts in [("one", "one.parquet --stream"), ("years", "run=1/hive")]:
        expected = printed(f"fit {whole}.parquet {TARGET}")["coefficients"]
        assert printed(f"fit {parts} {TARGET}")["coefficients"] == pytest.approx(expected, rel=1e-6)
    Path("text/year=2020").mkdir()
    Path("text/0.csv").rename("text/year=2020/0.csv")
    assert "year=2020 is a column only for Parquet" in run(f"fit text {TARGET}").stderr


@pytest.mark.parametrize("name", ["text/3.csv", "parquet/part.3.parquet"])
def test_brackets_in_a_name_are_not_a_pattern(name):
    Path(name).rename(name.replace("3", "3[4]"))
    Path(name.replace("3", "4")).rename(name.replace("3", "34"))
    ours = printed(f"fit {Path(name).parent} {TARGET}")["coefficients"]
    assert ours == pytest.approx(printed(f"fit houses.csv {TARGET}")["coefficients"], rel=1e-6)


def test_a_linked_folder_is_read():
    Path("elsewhere").mkdir()
    Path("text/11.csv").rename("elsewhere/11.csv")
    Path("text/late").symlink_to("../elsewhere")
    assert_same_fit(printed(f"fit text {TARGET}"))


def test_parquet_whose_row_numbers_have_a_name(table):
    table.rename_axis("number").to_parquet("one.parquet")
    assert_same_fit(printed(f"fit one.parquet {TARGET} --stream"))


def test_rows_predictions_and_a_certificate_on_a_cluster(cluster):
    on_cluster = f"--scheduler {cluster.scheduler_address}"
    run(f"fit houses.csv {TARGET} --rows expected.csv")
    for name in ("rows.parquet", "rows.parquet", "rows.csv"):  # A folder of parts is replaced.
        result = run(
            f"fit parquet {TARGET} --rows {name} --save model.json {on_cluster} --progress"
        )
        assert "12/12" in result.stderr
    expected = pd.read_csv("expected.csv")
    assert_frame_equal(pd.read_csv("rows.csv"), expected, rtol=1e-5)
    assert len(list(Path("rows.parquet").iterdir())) == 12
    written = pd.read_parquet("rows.parquet")
    assert_frame_equal(pd.read_csv(io.StringIO(written.to_csv(index=False))), expected, rtol=1e-5)

    whole, parts = (run(f"predict model.json {files}") for files in ("houses.csv", "text"))
    assert_frame_equal(*(pd.read_csv(io.StringIO(one.stdout)) for one in (whole, parts)))
    assert ".csv: No prediction for data row" in parts.stderr
    run(f"predict model.json text --output predicted --interval confidence {on_cluster}")
    written = pd.concat(map(pd.read_csv, sorted(Path("predicted").iterdir())))
    assert written["row"].tolist() == list(range(1, 121))

    bounds = [
        printed(f"certify {files} {TARGET} --contamination 0.05")["error_bound"]
        for files in ("houses.csv", f"text {on_cluster}")
    ]
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("parquet/part.3.parquet", lambda data: data[:200], "Cannot read parquet/part.3.parquet"),
        (
            "parquet/part.3.parquet",
            lambda data: data[:4] + bytes(400) + data[404:],
            "Cannot read parquet/part.3.parquet",
        ),
        ("text/3.csv", lambda data: data.replace(b"area", b"size"), "text/3.csv differ from"),
        ("text/3.csv", lambda data: b"", "text/3.csv has no header"),
        ("text/3.csv", lambda data: data + b"h,1,2,east,3,4,5\n", "In text/3.csv: Cannot read"),
        ("text/3.csv", lambda data: data + b"h,big,2,east,3\n", "In text/3.csv: Column 'area'"),
        (
            "text/0.csv",
            lambda data: data + b"h,big,2,east,3\n",
            "text such as 'big' in text/0.csv",
        ),
    ],
)
def test_a_bad_part_is_named(name, spoil, message):
    Path(name).write_bytes(spoil(Path(name).read_bytes()))
    assert message in run(f"fit {Path(name).parent} {TARGET}", 2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'text/*.tsv'", "No file or folder matches"),
        ("text parquet", "different kinds"),
        ("text --method sos", "needs the whole table in memory"),
        ("- --stream", "Standard input"),
        ("text --no-stream", "--no-stream is for one file"),
        ("text --rows text", "would overwrite the input"),
        ("text --rows text/rows.csv", "in the input's folder"),
        ("text --rows text/2.csv", "would overwrite the input"),
        ("text --rows parquet", "is a folder that holds"),
        ("text --rows rows.xlsx", "cannot be written in parts"),
    ],
)
def test_mistakes(arguments, message):
    assert message in run(f"fit {arguments} {TARGET}", 2).stderr


def test_a_file_that_is_not_a_table_is_mentioned():
    Path("text/12.csv.gz").touch()
    assert "Left out text/12.csv.gz" in run(f"fit text {TARGET}").stderr


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler(listens, monkeypatch):
    monkeypatch.setattr(dask_files, "CONNECTION_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if listens:
            closed.listen()
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert (
            "Cannot reach a Dask scheduler"
            in run(f"fit text {TARGET} --scheduler {address}", 2).stderr
        )


def test_without_dask_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    monkeypatch.setattr(listing, "LARGE_BYTES", 1000)
    for files in ("text", "houses.csv"):
        assert "pip install" in run(f"fit {files} {TARGET}", 2).stderr
    assert json.loads(run(f"fit houses.csv {TARGET} --no-stream --json").stdout)["n_rows"] == 119


@pytest.mark.parametrize(("name", "step"), [("rows", "_write_part"), ("rows.csv", "_as_text")])
def test_an_interrupted_run_leaves_the_old_output_and_nothing_else(name, step, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def interrupted(*arguments):
        if arguments[-1] == 9:
            raise KeyboardInterrupt
        return original(*arguments)

    run(f"fit text {TARGET} --rows {name}")
    before, original = contents(), getattr(outputs, step)
    monkeypatch.setattr(outputs, step, interrupted)
    run(f"fit text {TARGET} --features area --rows {name}", 1)
    assert contents() == before
