"""An expression has the value that pandas gives it on the user's own table."""

import dask.dataframe as dd
import houses
import numpy as np
import pandas as pd
import pytest

import steadfit

SIZES = ["small", "medium", "large"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    k = np.sort(rng.integers(-1, 6, size=90))  # So that no partition has all of the categories.
    return pd.DataFrame(
        {
            "a": rng.normal(size=90),
            "b": rng.normal(size=90),
            "flag": rng.random(90) < 0.5,
            "late": np.arange(90) > 50,
            "maybe": pd.array(rng.random(90) < 0.5, dtype="boolean"),
            "k": k,
            "m": rng.integers(6, size=90),
            "bit": rng.integers(2, size=90),
            "grade": pd.Categorical(k),
            "size": pd.Categorical(rng.choice(SIZES, 90), SIZES, ordered=True),
            "g": np.repeat(["p", "q", "r"], 30),
            "h": rng.choice(["p", "q"], 90),
            "version": rng.choice(["1.0", "2.0", "2.1"], 90),
        }
    )


def fitted_on(expression, values, table, parts=None):
    """The response is exactly 1 + 2 * values, but for a trace of noise."""
    y = 1 + 2 * np.asarray(values, float) + 1e-7 * np.sin(np.arange(len(table)))
    data = table.assign(y=y)
    data = data if parts is None else dd.from_pandas(data, npartitions=parts)
    result = houses.fit_quietly(f"y ~ I({expression})", data, contamination=0)
    np.testing.assert_allclose(result.coefficients["estimate"], [1, 2], atol=1e-5)
    np.testing.assert_allclose(result.predict(table[-2:]), y[-2:], atol=1e-5)
    np.testing.assert_allclose(result.predict(table.iloc[0].to_dict()), y[0], atol=1e-5)
    return result, y


def in_pandas(expression, table):
    return eval(expression, {"np": np, **{name: table[name] for name in table}})


SAVED = [
    "flag == True",
    "flag != 1",
    "np.where(False == late, a, b)",
    "flag == (a > 0)",
    "flag == maybe",
    "grade == -1",
    "g == h",
    "k & 1",
    "k | m",
    "~k",
    "k & ~bit",
    "m & flag",
    "m | flag",
    "~(flag & True) | (a > 1)",
    "(m & 2) == 2",
]
CODE = [
    "np.where(flag, a.abs(), b)",
    "a.where(~late, b)",
    "maybe.astype(int) * a",
    "flag.map({True: 2, False: 5})",
    "grade.isin([1, 2])",
    "grade.astype(int) * a",
    "grade.cat.codes",
    "grade == m",
    "size >= 'medium'",
    "g.map({'p': 1, 'q': 2.5, 'r': 7})",
    "np.where(flag, g, h) == 'p'",
    "g + h == 'pq'",
    "version.str.endswith('.0')",
    "version.isin(['2.0'])",
    "np.right_shift(m, 1)",
    "m.astype(str) == '3'",
    "np.array([3, 1, 4, 1, 5, 9])[m]",
]


@pytest.mark.parametrize("expression", SAVED)
def test_an_operator_has_the_value_of_pandas_in_a_saved_model(table, expression, tmp_path):
    result, y = fitted_on(expression, in_pandas(expression, table), table)
    result.save(tmp_path / "model.json")
    np.testing.assert_allclose(steadfit.load(tmp_path / "model.json").predict(table), y, atol=1e-5)


@pytest.mark.parametrize("expression", CODE)
def test_python_code_has_the_value_of_pandas(table, expression):
    fitted_on(expression, in_pandas(expression, table), table)


def test_partitions_have_the_values_of_the_whole(table):
    expression = (
        "np.where(late, a.abs(), b) + grade.isin([1, 2]) + grade.cat.codes + np.gcd(m, 4)"
        " + (size > 'small')"
    )
    fitted_on(expression, in_pandas(expression, table), table, parts=3)
    fitted_on("(k & 1) + (late == True)", table["k"] % 2 + table["late"], table, parts=3)


def test_a_column_of_zeros_and_ones_is_negated_as_a_boolean(table):
    fitted_on("~bit", 1 - table["bit"], table)


def test_integers_do_not_overflow(table):
    fitted_on("(m.abs() * 1000000) ** 4 / 1e24", table["m"] ** 4, table)


def test_a_code_is_found_as_a_number_and_as_text(table):
    wanted = table["k"].isin([1, 2])
    fitted_on("grade.isin(['1', '2'])", wanted, table)
    fitted_on("code.isin([1, 2])", wanted, table.assign(code=table["k"].astype(str)))
    fitted_on("(flag == 'True') * a.abs()", table["flag"] * table["a"].abs(), table)


def test_the_callers_function_may_take_text_for_a_categorical(table):
    def codes(column):
        return column.cat.codes

    data = table.assign(y=np.repeat([1, 3, 5], 30) + 1e-7 * table["a"])
    result = steadfit.fit("y ~ codes(g)", data, contamination=0)
    assert result.predict({"g": "r"}).tolist() == pytest.approx([5], abs=1e-5)


def test_a_fraction_has_no_prediction_where_integers_are_needed(table):
    for term in ("I(m & 1)", "np.gcd(m, 4)"):
        result = houses.fit_quietly(f"b ~ {term}", table)
        with pytest.warns(steadfit.SteadfitWarning, match="No prediction for row 1"):
            assert result.predict({"m": [2, 2.5]}).isna().tolist() == [False, True]


def test_bits_of_fractions_are_refused(table):
    with pytest.raises(ValueError, match="take Booleans, or whole numbers"):
        steadfit.fit("b ~ I(a & flag)", table)


@pytest.mark.parametrize(
    "term",
    [
        "C(a > 0, contr.treatment(True))",
        "C(a > 0, Treatment(reference=np.True_))",
        "C(a > 0, levels=[True, False])",
        "C(a.gt(0), contr.SAS(True))",
        "C(positive, contr.treatment(1))",
    ],
)
def test_true_can_be_the_baseline(table, term):
    is_positive = table["a"] > 0
    result = steadfit.fit(f"b ~ {term}", table.assign(positive=is_positive), contamination=0)
    high, low = table["b"][is_positive].mean(), table["b"][~is_positive].mean()
    np.testing.assert_allclose(result.coefficients["estimate"], [high, low - high])
