"""Outputs that are awkward to write, and runs that end while writing."""

import errno
import signal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from commands import run

from steadfit.core.progress import Progress
from steadfit.files.parts import outputs
from steadfit.files.writing import replacing, write_table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_workbook_takes_any_label():
    labels = ["a\ufffe", "=b\uffff\x01", pd.Timestamp("2024-01-05"), None, float("inf"), 1.5, True]
    write_table(pd.DataFrame({"label": labels, "row": 1}), Path("rows.xlsx"), Progress())
    written = openpyxl.load_workbook("rows.xlsx").active["A"][1:]
    expected = ["a\ufffd", "=b\ufffd\ufffd", "2024-01-05 00:00:00", None, "inf", 1.5, True]
    assert [cell.value for cell in written] == expected
    assert written[1].data_type == "s"


class EndedParts:
    def summarize(self, *_):
        end_process()


def end_process():
    assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
    signal.raise_signal(signal.SIGTERM)


def write_file():
    with replacing("old"):
        end_process()


@pytest.mark.parametrize(
    "write", [write_file, lambda: outputs.write_parts(EndedParts(), Path("old"))]
)
def test_termination_leaves_the_old_output_and_no_draft(write):
    Path("old").write_text("old")
    with pytest.raises(SystemExit, match="143"):
        write()
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old": "old"}
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.parametrize("option", ["--rows rows.csv", "--save model.json", "--report out.html"])
def test_an_unwritable_folder_is_reported_before_the_file_is_read(option, monkeypatch):
    def refuse(path, **_):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(Path, "touch", refuse)  # Permissions would not stop the superuser.
    message = run(f"fit absent.csv --target y {option}", 2).stderr
    assert f"Cannot write {option.split()[1]}: " in message
    assert ".steadfit" not in message
