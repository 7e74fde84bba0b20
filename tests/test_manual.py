"""The manual's programs run and do what their pages say, and its site builds."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

import steadfit
from steadfit.cli.main import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"\d+\.\d+")
PAGES = sorted(
    page.relative_to(DOCS).as_posix()
    for page in DOCS.rglob("*.md")
    if PYTHON_BLOCK.search(page.read_text(encoding="utf-8"))
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a page's blocks once, in a folder like the root of a clone, and gives their names."""

    @cache
    def names_of(page):
        folder, names = tmp_path_factory.mktemp("page"), {}
        shutil.copytree(ROOT / "examples", folder / "examples")
        text = (DOCS / page).read_text(encoding="utf-8")
        with chdir(folder):
            for block in PYTHON_BLOCK.finditer(text):
                # Blank lines make a traceback point to the page's own line.
                padding = "\n" * text.count("\n", 0, block.start(1))
                exec(compile(padding + block[1], DOCS / page, "exec"), names)
        return names

    return names_of


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    return folder, subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("page", PAGES)
def test_the_programs_run(run, page):
    assert run(page).keys() - {"__builtins__"}


def test_the_shrinkage_programs_find_the_slope_and_train(run):
    names = run("shrinkage.md")
    assert abs(names["model"].coef_[0] - 2) < 0.2
    assert names["network"][0].weight.grad.isfinite().all()


def test_the_wrong_areas_drag_down_only_the_huber_fits(run):
    names = run("other-tools.md")
    ours = names["result"].coefficients.loc["area", "estimate"]
    assert_allclose(names["model"].coef_[0], ours, rtol=1e-6)
    assert max(names["rlm"].params["area"], names["huber"].coef_[0]) < 0.75 * ours


def test_the_model_shell_passes_scikit_learns_checks(run, monkeypatch):
    shell = run("architecture.md")["PlainRegressor"]
    # Pickle looks a class up in its module.
    monkeypatch.setattr(sys.modules[shell.__module__], shell.__name__, shell, raising=False)
    check_estimator(shell(), on_skip=None)


def test_the_site_builds_strictly(site):
    _, build = site
    assert build.returncode == 0, build.stderr


def test_the_reference_has_every_public_name(site):
    folder, _ = site
    shown = re.findall(r'id="steadfit\.([\w.]+)"', (folder / "api.html").read_text("utf-8"))
    public = {*steadfit.__all__, *(f"simulate.{name}" for name in steadfit.simulate.__all__)}
    assert public - set(shown) == set()


def test_the_reference_gives_each_parameter_as_its_docstring_does(site):
    folder, _ = site
    page = re.sub(r"<[^>]+>|\s", "", (folder / "api.html").read_text("utf-8"))
    assert "order({2,4,6},default=4)" in page
    assert "alpha,feature_threshold,response_threshold(" in page


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    links = re.findall(r"\]\(([^)#:]+)[#)]", (ROOT / "README.md").read_text(encoding="utf-8"))
    linked = {ROOT / link for link in links}
    assert set(DOCS.rglob("*.md")) - linked == set()
    assert [path for path in linked if not path.exists()] == []


def test_the_readme_shows_what_its_commands_print(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    (session,) = re.findall(r"```console\n(.*?)```", text, re.DOTALL)
    _, *commands = session.split("$ steadfit ")
    assert commands
    for command, *shown in map(str.splitlines, commands):
        printed = CliRunner().invoke(main, shlex.split(command)).stdout.splitlines()
        by_words = {tuple(NUMBER.sub("", line).split()): line for line in printed}
        for line in shown:
            actual = by_words[tuple(NUMBER.sub("", line).split())]
            figures = [[float(one) for one in NUMBER.findall(each)] for each in (line, actual)]
            assert_allclose(*figures, rtol=5e-3)


def test_the_command_line_page_names_every_command_and_option():
    page = (DOCS / "command-line.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w-]+)", page))
    for name, command in main.commands.items():
        options = [one for one in command.params if one.param_type_name == "option"]
        assert name in named
        assert [one.opts for one in options if not named & {*one.opts, *one.secondary_opts}] == []
