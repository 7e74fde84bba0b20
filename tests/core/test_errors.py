import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit.core.errors import backticked, did_you_mean


@pytest.mark.parametrize("name", ["area", "floor area", "2nd", "lambda", "a-b"])
def test_a_backticked_name_can_be_pasted_into_a_formula(name):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=60)
    table = pd.DataFrame({name: x, "y": 2 * np.log(x) + rng.normal(size=60) / 100})
    result = steadfit.fit(f"y ~ log({backticked(name)})", table)
    assert result.predict(table).to_numpy() == pytest.approx(2 * np.log(x), abs=0.05)
    assert (backticked(name) == name) == (name == "area")


def test_a_near_name_is_suggested_in_its_own_letter_case():
    assert did_you_mean("prize", ["area", "Price"]) == "Did you mean 'Price'?"
    assert did_you_mean("weight", ["area", "Price"]) is None
