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
