"""Parquet's types, and the columns in folders' names."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import printed

from steadfit.core.dask import files as dask_files

X = np.arange(24.0) % 7
NOISE = 1e-6 * np.sin(np.arange(24))
MONTH = np.arange(24) % 12 + 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dask_files, "PIECE_BYTES", 1)


@pytest.mark.parametrize(
    ("keys", "options", "effects", "n_dropped"),
    [
        (["1", "2", "__HIVE_DEFAULT_PARTITION__"], "", {"shop": 5}, 24),
        (["a", "b%2Fc", "__HIVE_DEFAULT_PARTITION__"], "", {"shop[T.b/c]": 5}, 24),
        (["0.5", "1.5", "NA"], "", {"shop": 5}, 24),
        (["7", "8", "A1"], "", {"shop[T.8]": 5, "shop[T.A1]": 10}, 0),
        (["01", "1", "2"], "--categorical shop", {"shop[T.1]": 5, "shop[T.2]": 10}, 0),
    ],
)
def test_a_key_has_one_type_in_all_folders(keys, options, effects, n_dropped):
    for place, key in enumerate(keys):
        (folder := Path("parts", f"shop={key}")).mkdir(parents=True)
        pd.DataFrame({"x": X, "y": 2 * X + 5 * place + NOISE}).to_parquet(folder / "0.parquet")
    found = printed(f"fit parts --target y --contamination 0 {options}")
    del found["coefficients"]["Intercept"]
    assert found["coefficients"] == pytest.approx({"x": 2, **effects}, abs=1e-4)
    assert found["n_dropped"] == n_dropped


DAYS = [None, *(date(2024, month, 15) for month in MONTH[1:])]
DATED = pd.DataFrame({"day": DAYS, "y": 2 * MONTH + NOISE})


@pytest.mark.parametrize("mode", ["--no-stream", "--stream"])
@pytest.mark.parametrize(
    ("table", "model", "name"),
    [
        (DATED, "--formula 'y ~ I(day.dt.month)'", "I(day.dt.month)"),
        (DATED, "--target y --categorical day", "day[T.2024-02-15]"),
        (pd.DataFrame({0: X, 1: 2 * X + NOISE}), "--target 1", "0"),
        (pd.DataFrame({"x": map(Decimal, X), "y": 2 * X + NOISE}), "--target y", "x"),
        (pd.DataFrame({"x": X, "y": 2 * X + NOISE}).set_index("x"), "--target y", "x"),
    ],
)
def test_a_file_is_read_alike_whole_and_in_parts(table, model, name, mode):
    table.to_parquet("one.parquet", row_group_size=12)
    found = printed(f"fit one.parquet {model} --contamination 0 {mode}")
    assert found["coefficients"][name] == pytest.approx(2, abs=1e-4)
