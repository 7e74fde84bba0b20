import dask.dataframe as dd
import houses
import numpy as np
import pytest

ROWS = np.arange(120)


def is_noted(name, values, formula="price ~ .", parts=None):
    table = houses.clean()[["price", "area"]].assign(**{name: values})
    data = table if parts is None else dd.from_pandas(table, npartitions=parts)
    result = houses.fit_quietly(formula, data, contamination=0)
    assert name in result.coefficients.index
    return any(f"{name!r} looks like an identifier" in text for text in result.warnings)


@pytest.mark.parametrize(
    ("name", "values", "parts"),
    [
        ("customer_id", 1001 + ROWS, None),
        ("StoreID", ROWS % 9, None),
        ("order no", 17 * ROWS[::-1], None),
        ("customer", np.where(ROWS == 5, np.nan, ROWS * 7 % 120), None),
        ("customer", 1 + ROWS, 2),
    ],
)
def test_a_numeric_identifier_is_noted(name, values, parts):
    assert is_noted(name, values, parts=parts)


@pytest.mark.parametrize(
    ("name", "values"),
    [("year", 1900 + ROWS), ("t", ROWS), ("income", ROWS**2), ("paid", ROWS % 7), ("id", ROWS / 7)],
)
def test_a_measurement_is_not(name, values):
    assert not is_noted(name, values)


def test_a_column_that_was_asked_for_is_not():
    assert not is_noted("id", ROWS, "price ~ . + id")
