import doctest
import re
import runpy
from inspect import getmodule
from pathlib import Path

import pytest

import steadfit

ROOT = Path(__file__).parents[1]


def test_the_attack_example_shows_a_clear_win(capsys):
    runpy.run_path(str(ROOT / "examples" / "under_attack.py"))
    ours, *others = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert ours < min(others) / 4


def test_the_readme_program_finds_the_bad_rows():
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {}
    exec(program, names)
    assert names["model"].outlier_mask_[names["corrupted"]].all()


def test_every_estimator_fails_on_one_of_the_two_origins(capsys):
    runpy.run_path(str(ROOT / "examples" / "no_estimator_can_tell.py"))
    table = capsys.readouterr().out.split("\n\n")[0].splitlines()[1:]
    assert len(table) == 4
    assert all(max(map(float, line.split()[1:])) > 0.03 for line in table)


@pytest.mark.parametrize(
    "name", ["RobustRegressor", "SoSRegressor", "RobustPolynomialClassifier", "hypercontractivity"]
)
def test_the_docstring_examples(name):
    failed, attempted = doctest.testmod(getmodule(getattr(steadfit, name)))
    assert attempted > 0
    assert failed == 0
