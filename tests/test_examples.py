import doctest
import re
import runpy
from inspect import getmodule
from pathlib import Path

import pytest

import steadfit

ROOT = Path(__file__).parents[1]


def test_the_attack_example_shows_a_clear_win(capsys):
    with pytest.warns(steadfit.SteadfitWarning, match="this is a cautious one"):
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
    "name",
    ["RobustRegressor", "SoSRegressor", "RobustPolynomialClassifier", "hypercontractivity", "fit"],
)
def test_the_docstring_examples(name):
    failed, attempted = doctest.testmod(getmodule(getattr(steadfit, name)))
    assert attempted > 0
    assert failed == 0


def test_the_whole_analysis_names_the_wrong_cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = runpy.run_path(str(ROOT / "examples" / "whole_analysis.py"))["result"].rows
    worst = rows["std_residual"].abs().nlargest(6).index
    assert rows["suspect"][worst].value_counts().to_dict() == {"area": 3, "price": 2, "age": 1}
    assert {path.name for path in tmp_path.iterdir()} == {"houses.html", "houses.json"}


def test_the_codes_among_the_doctor_visits_are_flagged_and_move_nothing():
    with pytest.warns(steadfit.SteadfitWarning, match="overdispersed"):
        names = runpy.run_path(str(ROOT / "examples" / "doctor_visits.py"))
    gaps = names["ratios"].sub(names["ratios"]["likelihood"], axis=0).abs().max()
    assert gaps["robust, damaged"] < 0.05 < 0.2 < gaps["likelihood, damaged"]
    assert names["flagged"][names["is_code"]].all()


def test_the_travel_costs_follow_their_definition():
    names = runpy.run_path(str(ROOT / "examples" / "travel_costs.py"))
    fare = names["beside"].loc["invc"]
    assert fare["estimate"] == pytest.approx(1, abs=0.01)
    assert fare[["least_squares", "statsmodels_rlm"]].max() < 0.9
    assert names["by_party"].loc[1] < 0.1
    assert names["by_party"].loc[2:].min() > 0.9
    minute = [names[fit].coefficients.loc["invt", "estimate"] for fit in ("first", "second")]
    assert minute[1] > 1.3 * minute[0]
    wrong = names["second"].rows.query("outlier").index
    assert names["trips"]["mode"][wrong].tolist() == ["air", "air"]


def test_the_fertility_forecast_beats_the_lasso_in_absolute_error():
    names = runpy.run_path(str(ROOT / "examples" / "fertility_forecast.py"))
    assert names["kurtosis"] > 20
    absolute, squared = names["scores"]["mean absolute"], names["scores"]["root mean square"]
    assert absolute["steadfit"] < 0.95 * absolute["LassoCV"]
    assert squared["steadfit"] < squared["as last year"]


def test_the_published_regression_has_a_proved_sign_and_rows_that_change_it():
    names = runpy.run_path(str(ROOT / "examples" / "audit_a_regression.py"))
    sign = names["sign"]
    assert 228 <= sign.safe < len(sign.rows) <= 375
    assert names["whole"].params["rate_marriage"] < 0 < names["rest"].params["rate_marriage"]


def test_the_flipped_diagnoses_are_found():
    with pytest.warns(steadfit.SteadfitWarning, match="separation"):
        names = runpy.run_path(str(ROOT / "examples" / "flipped_diagnoses.py"))
    loss = names["scores"]["log loss"]
    is_flipped, is_suspect = names["is_flipped"], names["is_suspect"]
    assert loss["steadfit"] < 0.7 * loss["LogisticRegression"]
    assert names["ours"].flip_probability_ == pytest.approx(is_flipped.mean(), abs=0.03)
    assert is_flipped[is_suspect].mean() > 0.85
    assert is_suspect[is_flipped].mean() > 0.75
