"""Seeded damage to options and files. A command must succeed, or exit with 2 and a message.

For a longer search, set STEADFIT_FUZZ to the number of seeds.
"""

import os
import random
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from steadfit.cli.main import main
from steadfit.methods import METHODS

SEEDS = pytest.mark.parametrize("seed", range(int(os.environ.get("STEADFIT_FUZZ", "1"))))
NUMBERS = [
    *("0", "1", "2", "-1", "0.1", "1e-320", "1e308", "1e999", "nan", "9" * 30, "1_0", "\u0663"),
    *("auto", "AUTO", "0.1,0.2", "0.1,", "10%", ""),
]
NAMES = ["x", "g", "y", "z", "x,g", "x,x", '"x', "x\ry", "\udcff", ",", "", "x" * 200_000]
MARKS = [*",;.'\" \t\n\r\0\\e1-|\u00a0\udcff", "tab", "ab", "", "NA"]
ENCODINGS = ["latin-1", "utf-16", "utf-7", "hex", "rot13", "idna", "undefined", "", "\udcff"]
VALUES = {
    **dict.fromkeys(["target", "features", "weights", "label", "categorical"], NAMES),
    **dict.fromkeys(["separator", "decimal", "thousands", "missing"], MARKS),
    **dict.fromkeys(["header-row", "sheet"], NUMBERS),
    "encoding": ENCODINGS,
    "format": ["tsv", "parquet", "xlsx"],
}
STRAY_BYTES = [*(bytes([one]) for one in b'",;\n\r\0\xff e-'), b"\xef\xbb\xbf", b"1e999", b"", b"x"]


@pytest.fixture
def path(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 20)).round(2)
    table = pd.DataFrame({"x": x, "g": np.resize(list("pq"), 20), "y": (x + noise).round(2)})
    table.assign(z=table.y > 0).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def succeeds(path, *options):
    arguments = ["fit", str(path), "--target=y", "--features=x", *options]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code in (0, 2), options
    assert ("Error: " in result.stderr) == (result.stdout == "") == bool(result.exit_code), options
    assert not re.search(r"\b(gap|lower_bound|coef)_\b", result.output), "a Python name is shown"
    return not result.exit_code


@SEEDS
def test_any_text_for_an_option_about_the_file_is_refused_or_used(path, seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(60):
        names = rng.sample(list(VALUES), rng.choice([1, 1, 2]))
        options = [f"--{name}={rng.choice(VALUES[name])}" for name in names]
        outcomes.add(succeeds(path, "--contamination=0", *options))
    assert outcomes == {True, False}


@SEEDS
@pytest.mark.parametrize("method", METHODS)
def test_any_text_for_an_option_of_a_method_is_refused_or_used(path, method, seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(20):
        name = rng.choice(METHODS[method].options).replace("_", "-")
        quick = ["--alpha=0.1"] * (method == "shrinkage") + ["--order=2"] * (method == "sos")
        classes = ["--target=z"] * (name == "flip-probability")
        option = f"--{name}={rng.choice(NUMBERS)}"
        outcomes.add(succeeds(path, f"--method={method}", *quick, *classes, option))
    assert outcomes == {True, False}


@pytest.mark.parametrize("option", ["--header-row=1000001", "--features=x\ry"])
def test_a_far_header_row_or_a_broken_list_is_refused(path, option):
    assert not succeeds(path, option)


def test_a_loose_proof_is_described_without_python_names(path):
    assert succeeds(path, "--method=sos", "--time-limit=1e-9")


@SEEDS
def test_a_damaged_file_is_refused_or_fitted(path, seed):
    rng, whole, outcomes = random.Random(seed), path.read_bytes(), set()
    for _ in range(25):
        content = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(rng.choice([12, len(content)]))
            content[place : place + rng.randrange(3)] = rng.choice(STRAY_BYTES)
        path.write_bytes(content)
        outcomes.add(succeeds(path, "--contamination=0", "--features=x,g"))
    assert outcomes == {True, False}
