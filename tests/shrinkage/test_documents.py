import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_example_beats_the_lasso_and_finds_the_flips(capsys):
    runpy.run_path(str(ROOT / "examples" / "heavy_tails.py"))
    lines = capsys.readouterr().out.splitlines()
    ours, lasso, flip_probability, share_found = (float(line.split()[-1]) for line in lines)
    assert ours < lasso / 2
    assert abs(flip_probability - 0.1) < 0.04
    assert share_found > 0.9


def test_the_manuals_programs_run():
    names = {}
    manual = (ROOT / "docs" / "shrinkage.md").read_text()
    for program in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(program, names)
    assert abs(names["model"].coef_[0] - 2) < 0.2
    assert names["network"][0].weight.grad.isfinite().all()
