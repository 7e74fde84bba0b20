import houses
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import steadfit

TABLE = houses.spoilt().reset_index(drop=True)
KINDS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "polars categories": lambda table: pl.from_pandas(table[::-1]).cast(
        {"district": pl.Categorical}
    )[::-1],
    "arrow": pa.table,
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_result_is_that_of_pandas(kind):
    expected, result = (steadfit.fit("price ~ .", one) for one in (TABLE, KINDS[kind](TABLE)))
    pd.testing.assert_frame_equal(result.coefficients, expected.coefficients)
    pd.testing.assert_frame_equal(result.rows, expected.rows)
    pd.testing.assert_series_equal(result.predict(KINDS[kind](TABLE)), expected.predict(TABLE))


def test_a_null_drops_its_row():
    table = pl.from_pandas(TABLE).with_columns(pl.when(pl.col("age") < 1000).then(pl.col("age")))
    with pytest.warns(steadfit.SteadfitWarning, match="Dropped 1 of 120 rows .* row 23"):
        assert steadfit.fit(houses.FORMULA, data=table).dropped.tolist() == [23]


@pytest.mark.parametrize("tables", [{}, {"table": TABLE, "data": TABLE}])
def test_there_is_one_table(tables):
    with pytest.raises(ValueError, match="one table"):
        steadfit.fit(houses.FORMULA, **tables)
