"""A long table of doubles is looked at only once, which must not let a fault through."""

import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit.core.errors import InputError, SteadfitWarning
from steadfit.design.pieces import LONG


def table_with(cell):
    x, noise = np.random.default_rng(0).normal(size=(2, LONG))
    table = pd.DataFrame({"x": x, "y": 2 * x + noise})
    table.loc[7, "x"] = cell
    return table


@pytest.mark.parametrize(("cell", "missing"), [(np.nan, []), (-999.0, ["-999"])])
def test_a_missing_value_drops_its_row(cell, missing):
    with pytest.warns(SteadfitWarning, match="row 7"):
        result = steadfit.fit("y ~ x", table_with(cell), missing=missing, contamination=0)
    assert result.rows.index.tolist() == [row for row in range(LONG) if row != 7]


def test_an_infinity_is_refused():
    with pytest.raises(InputError, match="'x' has an infinite value in row 7"):
        steadfit.fit("y ~ x", table_with(np.inf))
