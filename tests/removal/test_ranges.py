"""`stability` as a user meets it."""

import doctest
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import steadfit
from steadfit.core.errors import InputError
from steadfit.removal import ranges


def least_squares(X, y, without=(), weight=1.0):
    root = np.sqrt(weight) * np.ones(len(y))
    root[list(without)] = 0
    return np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]) * root[:, None], y * root)[0]


def sample(n=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 2)), [f"r{i}" for i in range(n)], ["dose", "age"])
    return X, 1 + 0.5 * X["dose"].to_numpy() + rng.normal(size=n)


@pytest.fixture(scope="module")
def result():
    return steadfit.stability(*sample(), remove=0.02)


def test_the_docstring_example():
    assert tuple(doctest.testmod(ranges)) == (0, 5)


@pytest.mark.parametrize("weight", [1.0, np.arange(400) % 4], ids=["plain", "weighted"])
def test_a_fresh_fit_attains_each_end(weight):
    X, y = sample()
    result = steadfit.stability(X, y, remove=8, sample_weight=weight)
    assert result.names == ["dose", "age", "Intercept"]
    assert result.n_rows == np.count_nonzero(weight * np.ones(400))
    assert_allclose(result.estimate, least_squares(X, y, weight=weight))
    for j, (low, high) in enumerate(zip(result.lower_rows, result.upper_rows, strict=True)):
        assert len(low) == len(high) == 8
        assert_allclose(result.attained_lower[j], least_squares(X, y, low, weight)[j])
        assert_allclose(result.attained_upper[j], least_squares(X, y, high, weight)[j])
    assert (result.lower < result.attained_lower).all()
    assert (result.upper > result.attained_upper).all()
    assert (
        result.upper - result.lower < 1.1 * (result.attained_upper - result.attained_lower)
    ).all()


def test_removing_a_huge_response_leaves_every_digit():
    X, y = sample()
    y[0] = 1e18
    result = steadfit.stability(X, y, remove=3, contrast="dose")
    rows = result.lower_rows[0] if result.estimate[0] > 0 else result.upper_rows[0]
    nearest = min(result.attained_lower[0], result.attained_upper[0], key=abs)
    assert 0 in rows
    assert_allclose(nearest, least_squares(X, y, rows)[0])


def test_a_coefficient_that_overflows_is_refused():
    X, y = sample()
    with pytest.raises(InputError, match="too large for floating point"):
        steadfit.stability(1e-300 * X, 1e300 * y)


def test_the_range_of_a_mean_is_between_its_trimmed_means():
    y = np.sort(np.random.default_rng(0).lognormal(size=500))
    result = steadfit.stability(np.ones((500, 1)), y, remove=25, fit_intercept=False)
    truth = np.array([y[:-25].mean(), y[25:].mean()])
    assert_allclose([*result.attained_lower, *result.attained_upper], truth)
    assert_allclose([*result.lower, *result.upper], truth, rtol=0.005)


@pytest.mark.parametrize(("remove", "count"), [(0.29, 29), (0.001, 1), (0.0, 0), (0, 0), (1, 1)])
def test_a_share_is_rounded_down_but_not_to_nothing(remove, count):
    assert steadfit.stability(*sample(100), remove=remove, contrast="age").n_removed == count


def test_removing_nothing_leaves_only_rounding():
    result = steadfit.stability(*sample(), remove=0)
    assert_allclose([result.lower, result.upper], [least_squares(*sample())] * 2, atol=1e-8)


def test_the_sign_names_rows_that_change_it(result):
    X, y = sample()
    sign = result.sign("dose")
    assert sign is result.sign(0) is result.sign(-3)
    assert least_squares(X, y, sign.rows)[0] < 0 < result.estimate[0]
    assert sign.labels == X.index[sign.rows].tolist()
    assert 0.5 * len(sign.rows) < sign.safe < len(sign.rows)
    words = " ".join(str(sign).split())
    assert f"No {sign.safe} of these 400 rows" in words
    assert f"these {len(sign.rows)} changes it: {sign.labels[0]}, " in words


def test_a_sign_that_no_rows_change_and_an_estimate_that_has_none():
    ones = np.ones((20, 1))
    sign = steadfit.stability(ones, np.linspace(5, 6, 20), fit_intercept=False).sign(0)
    assert (sign.safe, sign.rows) == (19, None)
    sign = steadfit.stability(ones, np.arange(20) - 9.5, fit_intercept=False).sign(0)
    assert (sign.safe, len(sign.rows)) == (0, 0)


@pytest.mark.parametrize("unit", [1e-100, 0.1, 3e7])
def test_an_estimate_that_is_zero_up_to_rounding_has_no_sign_to_change(unit):
    X, _ = sample(40)
    exact = steadfit.stability(X, unit * X["dose"], remove=3)
    assert exact.table["sign"].tolist() == ["holds", "zero", "zero"]
    assert "is 0 to within rounding" in " ".join(str(exact).split())
    x = np.arange(21.0)[:, None] - 10
    symmetric = steadfit.stability(x, unit * np.cos(x[:, 0]), remove=3, contrast="x0")
    assert symmetric.attained_upper[0] > 0.01 * unit
    assert symmetric.table["sign"].tolist() == ["zero"]


def test_rows_beyond_a_fence_are_not_said_to_change_a_sign_that_is_zero():
    y = np.append(np.arange(20) - 9.5, 1e3)
    options = {"fit_intercept": False, "remove": 2, "fence": 20, "fitted": np.zeros(21)}
    sign = steadfit.stability(np.ones((21, 1)), y, **options).sign(0)
    assert (sign.safe, sign.labels) == (0, [])


@pytest.mark.parametrize("seed", range(6))
def test_a_removal_that_leaves_zero_does_not_change_the_sign(seed):
    x = np.random.default_rng(seed).normal(size=(30, 1))
    x[0], y = 4, np.append(9, np.full(29, 0.3))
    result = steadfit.stability(x, y, remove=1, contrast="x0")
    assert result.attained_lower[0] == pytest.approx(0, abs=1e-12)
    assert result.table["sign"].tolist() == ["not proved"]


def test_a_huge_response_does_not_hide_that_its_removal_changes_the_sign():
    X, y = sample()
    y[row := X["dose"].argmin()] = 1e18
    result = steadfit.stability(X, y, remove=1, contrast="dose")
    assert result.estimate[0] < 0 < least_squares(X, y, [row])[0]
    assert result.table["sign"].tolist() == ["can change"]
    assert result.sign(0).rows.tolist() == [row]


@pytest.mark.parametrize(
    "contrast",
    [[2, -1, 0], [[2, -1, 0]], {"age": -1, "dose": 2}, pd.Series({"age": -1, "dose": 2})],
)
def test_a_contrast_is_a_coefficient_in_other_coordinates(contrast, result):
    X, y = sample()
    ours = steadfit.stability(
        X @ np.array([[2, -1], [0, 1]]), y, remove=8, contrast=contrast, names=list(X)
    )
    assert ours.names == ["2 dose - age"]
    assert_allclose(ours.table.iloc[0, :5].tolist(), result.table.iloc[0, :5].tolist(), rtol=1e-3)


def test_rare_categories_spoil_only_their_own_ranges():
    X, y = sample()
    level = np.minimum(np.sqrt(np.arange(400)).astype(int), 6)
    X = X.join(pd.get_dummies(pd.Series(level, X.index), prefix="g").drop(columns="g_6"))
    result = steadfit.stability(X, y, remove=4)
    table = result.table
    assert table.index[np.isinf(table["lower"])].tolist() == ["g_0", "g_1"]
    assert table["sign"][["dose", "g_5"]].tolist() == ["holds", "can change"]
    assert table["sign"]["g_0"] != "holds"
    assert re.search(r"g_1 +\S+ +not proved +\S+ to \S+", str(result))
    assert "g_0 (1 row), g_1 (3 rows)" in " ".join(str(result).split())
    assert table.eval("(upper - lower) / (attained_upper - attained_lower)")["dose"] < 1.3


def test_a_difference_is_determined_where_its_levels_are_not():
    level = np.arange(90) % 3
    X, y = level[:, None] == np.arange(3), level + np.sin(np.arange(90))
    result = steadfit.stability(X, y, remove=2, contrast=[0, 1, -1, 0])
    assert_allclose(result.estimate, y[level == 1].mean() - y[level == 2].mean())
    assert result.upper[0] < 0
    with pytest.raises(InputError, match="cannot determine x0, x1, x2, Intercept"):
        steadfit.stability(X, y)


def test_the_printed_range_holds_the_proved_one(result):
    for name, row in result.table.iterrows():
        low, high = map(float, re.search(rf"{name} +\S+ +(\S+) to (\S+)", str(result)).groups())
        assert row["lower"] - 1e-3 < low <= row["lower"]
        assert row["upper"] <= high < row["upper"] + 1e-3


def test_the_curve_widens_from_the_estimate_through_the_result(result):
    curve = result.curve(terms=["dose"]).set_index("removed").drop(columns="term")
    assert curve.index.tolist() == list(range(0, 17, 2))
    assert_allclose(curve.loc[0], result.estimate[0])
    assert_array_equal(curve.loc[8], result.table.iloc[0, :5])
    assert (np.diff(curve["upper"]) > 0).all()
    with pytest.raises(InputError, match="from 0 to 397"):
        result.curve([398])


def test_a_result_survives_pickling(result):
    assert str(pickle.loads(pickle.dumps(result)).sign("age")) == str(result.sign("age"))


def test_progress_goes_to_standard_error_on_request(capsys):
    steadfit.stability(*sample(50))
    assert tuple(capsys.readouterr()) == ("", "")
    steadfit.stability(*sample(50), verbose=True)
    assert "Proving ranges" in capsys.readouterr().err


@pytest.fixture(scope="module")
def replaced():
    X, y = sample(1000)
    return steadfit.simulate.leverage_cluster(X.to_numpy(), y, 0.05, leverage=10, shift=50)


def test_the_fence_brackets_the_untouched_rows_fit(replaced):
    X, y, is_bad = replaced
    y = np.where(np.isin(np.arange(1000), np.argsort(X[:, 0] * ~is_bad)[-10:]), y + 1, y)
    untouched = ~is_bad & (y == replaced[1])
    truth = least_squares(X[untouched], y[untouched])
    result = steadfit.stability(X, y, remove=0.06, fence=6)
    assert_array_equal(result.fence.rows, np.flatnonzero(is_bad))
    assert ((result.lower < truth) & (truth < result.upper)).all()
    assert (result.upper - result.lower < 0.15).all()
    assert_allclose(least_squares(X, y, result.lower_rows[0])[0], result.attained_lower[0])
    assert "no untouched row is more than 6 from" in " ".join(str(result).split())
    sign = result.sign(0)
    assert 60 < sign.safe < len(sign.rows)
    assert least_squares(X, y, sign.rows)[0] < 0
    assert result.curve(terms=0)["removed"].min() == 50


def test_a_refuted_fence_proves_nothing(replaced):
    X, y, _ = replaced
    options = {"remove": 49, "fitted": 1 + 0.5 * X[:, 0], "contrast": "x0"}
    result = steadfit.stability(X, y, fence=6, **options)
    assert (result.lower[0], result.upper[0], result.sign(0).safe) == (-np.inf, np.inf, 0)
    assert "The data refutes this, with 50 rows beyond" in " ".join(str(result).split())
    least = result.fence.least_width
    assert steadfit.stability(X, y, fence=least * (1 - 1e-9), **options).fence.is_refuted
    assert not steadfit.stability(X, y, fence=least, **options).fence.is_refuted


def test_a_real_table_with_small_categories_is_proved_tightly():
    data = sm.datasets.grunfeld.load_pandas().data
    X = pd.get_dummies(data.drop(columns="invest"), drop_first=True)
    result = steadfit.stability(X, data["invest"], contrast=["value", "capital"])
    assert_allclose(result.estimate, least_squares(X.astype(float), data["invest"])[:2])
    assert (
        result.upper - result.lower < 1.1 * (result.attained_upper - result.attained_lower)
    ).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"remove": bad}, "remove must be") for bad in (-1, -0.1, 1.0, 5.0, np.nan, True, "1")),
        ({"remove": 398}, "remove=398 leaves too few rows: 2 of 400"),
        ({"remove": 0.999}, "leaves too few rows"),
        ({"contrast": [1, 0]}, "contrast must have length 3"),
        ({"contrast": []}, "contrast must have length 3"),
        ({"contrast": 1}, "contrast must have length 3"),
        ({"contrast": [0, 0, 0]}, "contrast must be finite"),
        ({"contrast": [1, np.nan, 0]}, "contrast must be finite"),
        ({"contrast": [1, "age", 0]}, "contrast must hold numbers"),
        ({"contrast": "does"}, "no coefficient 'does'"),
        *(({"fence": bad}, "fence must be") for bad in (0, -1, np.nan, np.inf, True)),
        ({"fitted": np.zeros(400)}, "needs a fence"),
        ({"fence": 3, "fitted": np.zeros(399)}, "fitted must have one"),
        ({"names": ["a"]}, "names must have"),
        ({"row_labels": [1, 2]}, "row_labels must have"),
        ({"sample_weight": -np.ones(400)}, "sample_weight is negative"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        steadfit.stability(*sample(), **options)


@pytest.mark.parametrize("column", [0.0, 3.5, lambda X: 0.1 * X["age"]])
def test_a_coefficient_that_the_rows_cannot_determine_is_named(column):
    X, y = sample()
    with pytest.raises(InputError, match=r"cannot determine.* extra"):
        steadfit.stability(X.assign(extra=column), y)


@pytest.mark.parametrize(
    ("shape", "message"), [((600, 500), "at most 500"), ((50_000, 400), "ranges at once")]
)
def test_too_large_a_table_is_refused(shape, message):
    with pytest.raises(InputError, match=message):
        steadfit.stability(np.broadcast_to(np.int8(1), shape), np.zeros(shape[0]))
