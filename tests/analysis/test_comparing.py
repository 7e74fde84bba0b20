import re
from html.parser import HTMLParser

import firms
import pytest
from houses import fit_quietly

import steadfit

TABLE = firms.panel()
HOSTILE = r"<b>a|b</b> & $x$ \input{y} *z* [l](u) 5%_#"


@pytest.fixture(scope="module")
def models():
    return {
        "pooled": fit_quietly("y ~ x + z", TABLE, contamination=0),
        "within": fit_quietly("y ~ x | firm", TABLE, cluster="firm"),
        "lasso": fit_quietly("y ~ x + z", TABLE, method="lasso"),
    }


def test_the_cells_are_each_models_own(models):
    frame = steadfit.compare(models, digits=4).to_frame()
    assert frame.index[:6].tolist() == ["x", "", "z", "", "Intercept", ""]
    within = models["within"].coefficients.loc["x"]
    assert frame["within"].iloc[:4].tolist() == [
        f"{within.estimate:.3f}***",
        f"({within.std_error:.5f})",
        "",
        "",
    ]
    assert frame.loc["firm effects"].tolist() == ["no", "yes", "no"]
    assert frame.loc["Standard errors"].tolist() == ["HC2", "clustered by 'firm', CR2", ""]
    assert frame.loc["Fit", "pooled"] == "Least squares"
    assert frame.loc["Rows"].tolist() == ["240"] * 3


def test_a_list_is_numbered_and_stars_are_optional(models):
    table = steadfit.compare(models.values(), stars=False)
    assert table.to_frame().columns.tolist() == ["(1)", "(2)", "(3)"]
    assert "*" not in str(table)


def test_names_stay_text():
    result = fit_quietly("y ~ .", TABLE[["y", "x"]].rename(columns={"x": HOSTILE}))
    table = steadfit.compare({HOSTILE: result})
    texts = []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.feed(table.to_html())
    assert texts.count(HOSTILE) == 2

    escaped = r"&lt;b&gt;a\|b&lt;/b&gt; &amp; \$x\$ \\input\{y\} \*z\* \[l\](u) 5%\_\#"
    assert table.to_markdown().count(escaped) == 2

    latex = table.to_latex()
    assert r"\& \$x\$ \textbackslash{}input\{y\} {*}z{*} {[}l{]}(u) 5\%\_\#" in latex
    rows = [
        line for line in latex.splitlines() if line.endswith(r"\\") and "multicolumn" not in line
    ]
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {1}


@pytest.mark.parametrize(("results", "message"), [([], "from 1 to"), (["y ~ x"], "got str")])
def test_a_mistake_is_explained(results, message):
    with pytest.raises(ValueError, match=message):
        steadfit.compare(results)
