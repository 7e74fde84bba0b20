"""The summary, the plots and the report."""

import json
import re
import shutil
import subprocess
from html import unescape

import houses
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import steadfit

SCRIPT = "<script>document.title='ran'</script>"
# Looks at the report from a page beside it, since the report's own policy lets no script run.
OBSERVER = """<iframe src="report.html" width="1000"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    widths: [...page.images].map(image => image.naturalWidth),
    sources: [...page.querySelectorAll("[src], [href]")].map(one => one.src.split(":")[0]),
    scripts: page.scripts.length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


@pytest.fixture(autouse=True)
def _no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def drawn(result, *feature):
    figure = result.plot(*feature)
    figure.canvas.draw()
    return {axes.get_title("left"): axes for axes in figure.axes}


def seen_in_chromium(folder):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        pytest.skip("This needs Chromium: sudo apt-get install chromium")
    (folder / "observer.html").write_text(OBSERVER)
    # The sandbox cannot start as root or in most containers.
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-background-networking", f"--user-data-dir={folder / 'profile'}"]
    command = [browser, *flags, (folder / "observer.html").as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(unescape(re.search(r"<pre>(.*)</pre>", page, re.DOTALL)[1]))


def test_the_summary_has_the_whole_analysis():
    table = houses.spoilt()
    table.loc["h1", "age"] = np.nan
    result = houses.fit_quietly(houses.FORMULA, table)
    text, area = str(result.summary()), result.coefficients.loc["area"]
    cells = re.search(r"^area +(.*) moved$", text, re.MULTILINE)[1].split()
    shown = area[["estimate", "std_error", "lower", "upper", "least_squares"]].tolist()
    assert [float(cell) for cell in cells if cell != "<0.0001"] == pytest.approx(shown, rel=0.01)
    worst = result.rows["std_residual"].abs().nlargest(5).index.tolist()
    assert re.findall(r"^h\d+", text, re.MULTILINE)[:5] == worst
    for expected in ("1 more was dropped", "Warning: Dropped 1 of 120", "Robust R-squared"):
        assert expected in text
        assert expected in result.summary()._repr_html_()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"method": "sos", "contamination": 0.05}, ["Gap: ", "Certified: ", "At most 5% of"]),
        ({"method": "shrinkage"}, ["Support: ", "Chosen by cross-validation: penalty"]),
    ],
)
def test_other_methods_show_their_own_figures(options, expected):
    text = str(steadfit.fit(houses.FORMULA, houses.spoilt(), **options).summary())
    assert all(part in text for part in expected)
    assert "std error" not in text


@pytest.mark.parametrize(("n_shifted", "is_remarked"), [(22, False), (42, True)])
def test_many_flagged_rows_may_be_a_second_population(n_shifted, is_remarked):
    table = houses.clean()
    table.loc[table.index[:n_shifted], "price"] += 30 * houses.NOISE
    result = houses.fit_quietly(houses.FORMULA, table)
    assert result.rows["outlier"][:n_shifted].all()
    assert ("second population" in str(result.summary())) == is_remarked


def test_a_long_list_of_levels_folds_away(tmp_path):
    table = houses.clean(300).assign(street=[f"<i>{row % 30:02}" for row in range(300)])
    result = houses.fit_quietly(f"{houses.FORMULA} + street", table)
    result.save(tmp_path / "model.json")
    streets = [name for name in result.coefficients.index if name.startswith("street")]
    for summary in (result.summary(), steadfit.load(tmp_path / "model.json").summary()):
        assert re.findall(r"^street\[\S+", str(summary), re.MULTILINE) == streets[:5]
        assert "24 more coefficients of street" in str(summary)
        assert "district[T.Öst]" in str(summary)
        page = summary._repr_html_()
        folded = page[page.index("<details>") : page.index("</details>")]
        assert list(map(unescape, re.findall(r">(street\[.*?)<", folded))) == streets[5:]


def test_the_plots_show_the_rows_and_the_fit():
    table = houses.spoilt()
    result = steadfit.fit(houses.FORMULA, table)
    panels = drawn(result, "age")
    assert list(panels) == [
        "Outlier map",
        "Residuals against fitted values",
        "Normal quantile plot",
        "The fit along age",
        "Coefficients as contamination grows",
    ]
    outlier_map, _, _, along, path = panels.values()
    points = np.vstack([one.get_offsets() for one in outlier_map.collections])
    expected = result.rows[["leverage", "std_residual"]].to_numpy()
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(expected, axis=0))
    assert {label.get_text() for label in outlier_map.texts} >= set(houses.SPOILT)
    robust, plain = result.coefficients.loc["age", ["estimate", "least_squares"]]
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in along.lines]
    assert slopes == pytest.approx([robust, plain])
    (age,) = (line.get_ydata() for line in path.lines if line.get_label() == "age")
    assert age[0] / age[-1] == pytest.approx(plain / robust, rel=1e-3)


def test_a_label_keeps_off_the_other_rows():
    """A few rows at the top of a crowd, and a far one that squeezes them all together."""
    table = houses.clean()
    table.loc[["h0", "h1", "h2", "h3"], "price"] = houses.mean_price(table) + 33
    table.loc["h4", ["area", "price"]] = 900, 2000
    table = table.rename(index="house {}".format)
    axes = drawn(steadfit.fit(houses.FORMULA, table))["Outlier map"]
    points = axes.transData.transform(np.vstack([one.get_offsets() for one in axes.collections]))
    assert len(axes.texts) >= 5
    assert sum(Text.get_window_extent(label).count_contains(points) for label in axes.texts) <= 1


@pytest.mark.parametrize(
    ("formula", "change", "options", "last"),
    [
        ("price ~ district", {}, {}, "contamination"),
        ("price ~ area", {"price": 1.0}, {}, "contamination"),
        ("price ~ area", {"price": 1.0}, {"family": "gamma"}, "ratios"),
        ("price ~ area", {"area": np.r_[1e200, np.arange(119)]}, {}, "contamination"),
        (
            "sold ~ area",
            {"sold": np.resize(["yes", "no"], 120)},
            {"method": "shrinkage"},
            "penalty",
        ),
    ],
)
@pytest.mark.filterwarnings("error:Attempting to set")
def test_awkward_fits_are_drawn(formula, change, options, last):
    panels = drawn(houses.fit_quietly(formula, houses.clean().assign(**change), **options))
    assert last in list(panels)[-1]
    assert all(np.isfinite(axes.axis()).all() for axes in panels.values())


def test_the_report_stands_alone_in_a_browser_and_runs_nothing(tmp_path):
    name = f"{SCRIPT} $x^$"
    table = houses.spoilt().rename(columns={"area": name}, index={"h4": SCRIPT})
    result = steadfit.fit("price ~ .", table.replace("north", "n<img src=x>"))
    result.report(tmp_path / "report.html")
    assert "<script" not in result.summary()._repr_html_()
    seen = seen_in_chromium(tmp_path)
    assert (seen["title"], seen["scripts"]) == ("Robust fit of price on 120 rows", 0)
    assert (seen["sources"], seen["overflow"]) == (["data"] * 5, 0)
    assert min(seen["widths"]) > 300
    for expected in (name, "district[T.n<img src=x>]", "The outliers matter", "h23"):
        assert expected in seen["text"]


def test_a_loaded_model_has_a_report_without_plots(tmp_path):
    steadfit.fit(houses.FORMULA, houses.spoilt()).save(tmp_path / "model.json")
    steadfit.load(tmp_path / "model.json").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "h23" in page
    assert "<img" not in page


def test_the_report_explains_what_this_fit_has(tmp_path):
    def page(formula, **options):
        houses.fit_quietly(formula, houses.clean(), **options).report(tmp_path / "report.html")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    assert "baseline" not in page("price ~ area")
    classes = page("I(price > 250) ~ C(district)", method="shrinkage", family="binomial", alpha=0)
    assert "such as C(district)[T.north] compares" in classes
    assert "level band" not in classes
    assert "multiplies the mean of price by its mean ratio" in page("price ~ age", family="gamma")
    assert "Each level of district has an effect" in page("price ~ area | district")
