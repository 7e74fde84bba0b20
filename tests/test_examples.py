import doctest
import re
import runpy
from pathlib import Path

from steadfit.robust import estimator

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


def test_the_docstring_example():
    failed, attempted = doctest.testmod(estimator)
    assert attempted > 0
    assert failed == 0
