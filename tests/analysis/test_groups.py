import pickle
import warnings

import firms
import numpy as np
import pandas as pd
import pytest
from houses import fit_quietly
from partitioning import cut

import steadfit

TABLE = firms.panel()


def each(formula, table, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", steadfit.SteadfitWarning)
        return steadfit.fit_each(formula, table, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + log(w)", {}),
        ("y ~ scale(x) + bs(z, df=4)", {}),
        ("y ~ x + sold", {"cluster": "firm"}),
        ("y ~ x + firm", {"weights": "w"}),
        ("y ~ x | firm", {}),
        ("claims ~ z + offset(log(exposure))", {"family": "poisson"}),
    ],
)
def test_a_group_gets_the_fit_of_its_own_rows(formula, options):
    table = TABLE.assign(x=TABLE["x"].mask(TABLE.index == 3))
    fits = each(formula, table, by="sector", **options)
    assert list(fits) == ["a", "b", "c"]
    for sector, rows in table.groupby("sector"):
        expected = fit_quietly(formula, rows, **options)
        pd.testing.assert_frame_equal(fits[sector].coefficients, expected.coefficients)
        pd.testing.assert_frame_equal(fits[sector].rows, expected.rows)
        lacking = [text for text in fits[sector].warnings if "lack firm='f00'" in text]
        assert sorted(fits[sector].warnings) == sorted(lacking + expected.warnings)
        assert bool(lacking) == (formula == "y ~ x + firm" and sector != "a")
        long = fits.coefficients.query("sector == @sector").set_index("term")
        np.testing.assert_array_equal(long["std_error"], expected.coefficients["std_error"])


def test_several_responses_are_left_out_of_the_dot():
    table = TABLE[["y", "cost", "x", "year"]].query("year < 2002")
    fits = each("y + log(cost) ~ .", table, by=["year"])
    assert list(fits) == [(2000, "y"), (2000, "log(cost)"), (2001, "y"), (2001, "log(cost)")]
    assert fits.coefficients.columns[:4].tolist() == ["year", "response", "term", "estimate"]
    assert set(fits.coefficients["term"]) == {"Intercept", "x"}
    assert fits[2000, "log(cost)"].formula == "log(cost) ~ ."
    assert list(each("y + cost ~ x", table)) == ["y", "cost"]


def test_a_failure_is_reported_and_the_others_go_on():
    table = TABLE.assign(
        x=TABLE["x"].mask(TABLE["sector"] == "b"), sector=TABLE["sector"].mask(TABLE.index == 0)
    )
    with pytest.warns(steadfit.SteadfitWarning) as caught:
        fits = steadfit.fit_each("y ~ x", table, by="sector")
    assert (list(fits), list(fits.failures), "b" in fits) == (["a", "c"], ["b"], False)
    said = " ".join(str(one.message) for one in caught)
    assert "1 of 3 fits could not be made, for 'b'. Column 'x' cannot be a feature" in said
    assert "Dropped 1 row with no value of 'sector': row 0" in said


@pytest.mark.parametrize(
    ("formula", "table", "by", "message"),
    [
        ("sold ~ x", TABLE, "sector", "holds text"),
        ("y ~ x", TABLE, "sektor", "Did you mean 'sector'"),
        ("y ~ x", cut(TABLE), "sector", "in memory"),
        ("y ~ x", TABLE.assign(sector=None), "sector", "No row has a value"),
        ("y ~ x", {name: np.arange(100_001.0) for name in "xyg"}, "g", "limit is 100,000"),
    ],
)
def test_a_mistake_is_explained(formula, table, by, message):
    with pytest.raises(ValueError, match=message):
        steadfit.fit_each(formula, table, by=by)


def test_a_groups_result_can_be_pickled():
    result = each("y ~ x", TABLE, by="sector")["b"]
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).rows, result.rows)
