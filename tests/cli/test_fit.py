import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from samples import rms

from steadfit import RobustRegressor
from steadfit.cli.main import main

DATA = Path(__file__).parents[1] / "data"
ANIMALS = Path(__file__).parents[2] / "examples" / "animals.csv"
CLASSICS = json.loads((DATA / "reference.json").read_text())


def run(path, *options):
    return CliRunner().invoke(main, ["fit", str(path), *options], catch_exceptions=False)


def fitted(path, *options):
    result = run(path, "--json", *options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(path, *options):
    result = run(path, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1
    return result.stderr


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    area = rng.uniform(500, 2500, 60).round(1)
    district = np.resize(["east", "north", "Öst"], 60)
    price = 2 * area + 300 * (district == "north") + rng.uniform(-50, 50, 60)
    price[[4, 49]] *= 10
    return pd.DataFrame({"area": area, "district": district, "price": price.round(2)})


@pytest.fixture
def save(tmp_path):
    def write(content, encoding="utf-8"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("name", CLASSICS)
def test_classic_tables_agree_with_r(name, request):
    if name in ("stackloss", "education"):
        reason = "R takes its scale at the tighter S-fit, and so flags rows that are within ours."
        request.applymarker(pytest.mark.xfail(reason=reason))
    case, path = CLASSICS[name], ANIMALS if name == "animals" else DATA / f"{name}.csv"
    result = fitted(path, "--target", case["target"], "--features", ",".join(case["features"]))
    flagged = set(result["outlier_rows"])
    assert set(case["outlier_rows"]) <= flagged <= {*case["outlier_rows"], *case["disputed_rows"]}
    X = pd.read_csv(path)[case["features"]].drop(index=[row - 1 for row in flagged])
    difference = np.subtract(list(result["coefficients"].values()), case["lmrob_coefficients"])
    assert rms(difference[0] + X @ difference[1:]) < 0.25 * case["lmrob_scale"]


def test_the_demo_names_the_dinosaurs():
    command = [sys.executable, "-m", "steadfit", "fit", ANIMALS, "--target", "log_brain"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    for expected in ("least squares", "Noise scale", "Brachiosaurus", "Triceratops", "Human"):
        assert expected in done.stdout
    assert "Left out column 'species'" in done.stderr


def test_json_matches_the_library_and_least_squares(houses, save):
    result = fitted(save(houses), "--target", "price")
    X = pd.get_dummies(houses[["area", "district"]], drop_first=True).to_numpy(float)
    model = RobustRegressor().fit(X, houses.price)
    names = ["Intercept", "area", "district[T.north]", "district[T.Öst]"]
    expected = dict(zip(names, [model.intercept_, *model.coef_], strict=True))
    assert result["coefficients"] == pytest.approx(expected)
    assert (result["scale"], result["n_rows"]) == (pytest.approx(model.scale_), 60)
    assert result["outlier_rows"] == [5, 50]
    plain = np.linalg.lstsq(np.column_stack([np.ones(60), X]), houses.price)[0]
    assert list(result["least_squares"]["coefficients"].values()) == pytest.approx(plain)


def test_options_reach_the_fit(houses, save):
    options = ["--target", "price", "--features", "area", "--degree", "2", "--contamination", "0"]
    coefficients = fitted(save(houses), *options)["coefficients"]
    assert list(coefficients) == ["Intercept", "area", "area^2"]
    assert list(coefficients.values()) == pytest.approx(
        np.polyfit(houses.area, houses.price, 2)[::-1]
    )


@pytest.mark.parametrize("mark", ["", "NA", " n/a ", "nan", "None"])
def test_dropped_rows_are_reported_and_still_counted(houses, save, mark):
    table = houses.astype(str)
    table.loc[1, "area"], table.loc[20] = mark, "NA"
    result = run(save(table), "--target", "price", "--json")
    assert "Dropped 2 of 60 rows" in result.stderr
    found = json.loads(result.stdout)
    assert (found["n_rows"], found["dropped_rows"], found["outlier_rows"]) == (58, [2, 21], [5, 50])


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", ",\n"),
        lambda text: "".join('"' + '","'.join(row.split(",")) + '"\n' for row in text.split()),
    ],
    ids=["windows", "empty rows", "spaces", "trailing commas", "quotes"],
)
def test_untidy_files_give_the_clean_result(houses, save, rewrite):
    expected = fitted(save(houses), "--target", "price")
    assert fitted(save(rewrite(houses.to_csv(index=False))), "--target", "price") == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_names_the_option_that_reads_it(houses, save, encoding):
    expected = fitted(save(houses), "--target", "price")
    path = save(houses, encoding)
    assert f"--encoding {encoding}" in refusal(path, "--target", "price")
    assert fitted(path, "--target", "price", "--encoding", encoding) == expected


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("area", "12O.5", "'area' is numeric, but has the text '12O.5' in data row 8"),
        ("price", "ask", "'price' is numeric, but has the text 'ask' in data row 8"),
        ("area", "$900", "another format, such as '$900' in data row 8"),
        ("area", "inf", "'area' has an infinite value in data row 8"),
        ("district", "North", "both 'north' in data row 2 and 'North' in data row 8"),
    ],
)
def test_a_bad_cell_is_located(houses, save, column, cell, message):
    table = houses.astype(str)
    table.loc[7, column] = cell
    assert message in refusal(save(table), "--target", "price")


def test_the_options_that_a_bad_cell_suggests_work(houses, save):
    table = houses.astype(str).assign(rooms=np.resize(["1", "2", "2", "3+"], 60))
    table.loc[7, "area"] = "?"
    result = fitted(save(table), "--target", "price", "--missing", "?", "--categorical", "rooms")
    assert result["dropped_rows"] == [8]
    assert "rooms[T.3+]" in result["coefficients"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "Prise"], "Did you mean 'price'?"),
        (["--target", "price", "--features", "aera"], "Did you mean 'area'?"),
        (["--target", "zzz"], "The header has 'area', 'district', 'price'"),
        (["--target", "district"], "must be numeric"),
        (["--target", "price", "--features", "price"], "is the target"),
        (["--target", "price", "--contamination", "0.5"], "--contamination"),
        (["--target", "price", "--degree", "0"], "degree"),
        (["--target", "price", "--degree", "99"], "limit is 2,500"),
        (["--target", "price", "--encoding", "klingon"], "not a known encoding"),
    ],
)
def test_a_bad_option_is_explained(houses, save, options, message):
    assert message in refusal(save(houses), *options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("x,y\n", "no data rows"),
        ("y\n1\n2\n", "no column to predict 'y' from"),
        ("x,x,y\n1,2,3\n", "more than one column 'x'"),
        ("x,y\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        ("x,y\n1,2,3\n4,5,6\n", "more cells than the header"),
        ('x,y\n1,2\n"3,4\n', "unclosed quote"),
        ("x,y\n1,\n,2\n", "No row is complete"),
        ("Intercept,y\n1,2\n2,3\n", "Rename"),
        ("x,y\n12:30,1\n12:30,2\n", "holds dates"),
    ],
)
def test_a_bad_file_is_explained(save, text, message):
    assert message in refusal(save(text), "--target", "y")


def test_a_missing_file_is_named(tmp_path):
    assert "absent.csv: No such file" in refusal(tmp_path / "absent.csv", "--target", "y")


def test_an_identifier_is_never_made_into_dummies(houses, save):
    path = save(houses.assign(owner=[f"\x1b[2Jowner {row}" for row in range(60)]))
    assert "identifier" in refusal(path, "--target", "price", "--features", "area,owner")
    printed = CliRunner().invoke(main, ["fit", str(path), "--target", "price"], color=True).stdout
    assert r"\x1b[2Jowner 49" in printed
    assert "owner[T." not in printed


def test_remarks_are_left_out_and_a_misspelt_category_is_named(houses, save):
    table = houses.assign(remarks=["checked"] * 5 + [""] * 55)
    table.loc[0, "district"], table.loc[2, "district"] = "eats", "O\u0308st"
    result = fitted(save(table), "--target", "price")
    remarks, lone = result["warnings"]
    assert "Left out column 'remarks'" in remarks
    assert lone.endswith(": district='eats' (data row 1).")
    assert result["n_rows"] == 60


@pytest.mark.parametrize(
    ("rewrite", "options", "message"),
    [
        (lambda area: area.mask(area.index % 3 > 0, "<500"), [], "has the text '<500'"),
        (lambda area: area + " m2", [], "Remove any units"),
        (lambda area: area.str[:-2] + "kr", [], "Remove any units"),
        (lambda area: "US$" + area, [], "Remove any units"),
        (lambda area: area.str.replace(".", ",") + "E-02", [], "Use --decimal ','"),
        (lambda area: area, ["--thousands", "."], "use --decimal ','"),
        (lambda area: area.str.replace(".", ","), ["--thousands", ","], "not grouped"),
    ],
)
def test_disguised_numbers_are_not_misread(houses, save, rewrite, options, message):
    path = save(houses.assign(area=rewrite(houses.area.astype(str))))
    assert message in refusal(path, "--target", "price", *options)


def test_points_that_may_group_thousands_draw_a_warning(houses, save):
    whole = houses.round().astype({"area": int, "price": int})
    expected = fitted(save(whole), "--target", "price")
    grouped = whole.assign(area=whole.area.map("{:,}".format).str.replace(",", "."))
    path, options = save(grouped.to_csv(index=False, sep=";")), ["--target", "price", "--separator"]
    assert "use --decimal ',' --thousands '.'" in fitted(path, *options, ";")["warnings"][0]
    assert fitted(path, *options, ";", "--decimal", ",", "--thousands", ".") == expected
    true_fractions = grouped.assign(price=houses.price).to_csv(index=False, sep=";")
    assert "--thousands" not in run(save(true_fractions), *options, ";").stderr


def test_utf16_without_a_byte_order_mark_is_named(houses, save):
    path = save(houses[["area", "price"]], "utf-16-le")
    assert "--encoding utf-16-le" in refusal(path, "--target", "price")


def test_a_category_may_be_called_na(houses, save):
    path = save(houses.replace("north", "NA"))
    assert fitted(path, "--target", "price", "--categorical", "district")["n_rows"] == 60


def test_rows_between_stray_quotes_draw_a_warning(houses, save):
    path = save(houses.to_csv(index=False).replace("north", '"north', 2))
    assert "stray quote" in run(path, "--target", "price").stderr
