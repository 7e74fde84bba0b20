"""``cells=True`` from the estimator, a formula, the command line and Dask."""

import pickle

import dask.array as da
import dask.dataframe as dd
import houses
import numpy as np
import pandas as pd
import pytest
from commands import printed, run
from numpy.testing import assert_allclose, assert_array_equal
from samples import fit_quietly, rms

import steadfit
from steadfit import RobustRegressor


def correlated(n=800, seed=0):
    """Positive features with a common factor, 15% of the first coded as -999."""
    rng = np.random.default_rng(seed)
    X = 20 + 2 * rng.normal(size=(n, 1)) + rng.normal(size=(n, 4))
    mean = X @ [0.4, 1, -1, 0.5]
    dirty = X.copy()
    dirty[: n * 15 // 100, 0] = -999
    dirty[-5:, 1] *= 10
    return X, dirty, mean + rng.normal(size=n), mean


def test_wrong_cells_are_marked_and_their_rows_kept():
    X, dirty, y, mean = correlated()
    model = RobustRegressor(cells=True).fit(dirty, y)
    assert model.cell_mask_[dirty != X].all()
    assert model.cell_mask_[dirty == X].mean() < 0.003
    assert model.weights_[:120].mean() > 0.6
    assert model.outlier_mask_[:120].mean() < 0.05
    assert rms(model.predict(X) - mean) < 0.15
    assert_array_equal(pickle.loads(pickle.dumps(model)).cell_mask_, model.cell_mask_)
    assert not hasattr(model.set_params(cells=False).fit(X, y), "cell_mask_")


def test_a_dask_array_gives_the_same_cells():
    _, dirty, y, _ = correlated()
    whole = RobustRegressor(cells=True).fit(dirty, y)
    parted = RobustRegressor(cells=True).fit(da.from_array(dirty, (300, 4)), da.from_array(y, 300))
    assert_allclose(parted.coef_, whole.coef_, rtol=1e-6)
    assert_array_equal(parted.cell_mask_.compute(), whole.cell_mask_)


@pytest.mark.parametrize("term", ["b", "log(b)", "poly(b, 2)"])
def test_rows_suggest_values_in_the_users_units(term):
    X, dirty, y, _ = correlated()
    table = pd.DataFrame(dirty, columns=list("abcd")).assign(y=y)
    table.loc[0, "c"] = 2000
    result = steadfit.fit(f"y ~ a + {term} + c + d", table, cells=True)
    rows = result.rows
    assert rows.suspect[[0, 1, 797]].tolist() == ["a, c", "a", "b"]
    assert rms(rows.suggested_a[:120].to_numpy() - X[:120, 0]) < 1.3  # The column's own is 2.2.
    assert rms((rows.suggested_b - X[:, 1])[-5:].dropna()) < 2.5
    assert rows.suggested_c[0] == pytest.approx(X[0, 2], abs=3.5)
    assert rows.suggested_a[120:].notna().sum() <= 2
    assert result.details["wrong_cells"]["a"] == rows.suggested_a.notna().sum()
    assert (rows.kind[:120] == "regular").mean() > 0.9
    assert rows.outlier.equals(rows.std_residual.abs() > 2.5)


def test_intervals_hold_with_mended_cells():
    errors = []
    for seed in range(30):
        _, dirty, y, _ = correlated(300, seed)
        table = pd.DataFrame(dirty, columns=list("abcd")).assign(y=y)
        slopes = houses.fit_quietly("y ~ .", table, cells=True).coefficients[1:]
        errors += list((slopes.estimate - [0.4, 1, -1, 0.5]) / slopes.std_error)
    assert 0.8 < rms(errors) < 1.25


def test_a_table_in_parts_gives_the_same_rows():
    _, dirty, y, _ = correlated()
    table = pd.DataFrame(dirty, columns=list("abcd")).assign(y=y)
    whole = steadfit.fit("y ~ .", table, cells=True)
    parted = steadfit.fit("y ~ .", dd.from_pandas(table, npartitions=3), cells=True)
    assert parted.details == whole.details
    columns = ["fitted", "weight", "suggested_a", "suggested_b"]
    assert_allclose(parted.rows.compute()[columns], whole.rows[columns], rtol=1e-5, atol=1e-6)


def test_the_command_line_takes_cells_and_caution(tmp_path):
    _, dirty, y, _ = correlated()
    pd.DataFrame(dirty, columns=list("abcd")).assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    command = f"fit {tmp_path / 't.csv'} --target y"
    assert "replaced: 120 in 'a', 5 in 'b'" in run(f"{command} --cells").stdout
    result = printed(f"{command} --cells --caution ALWAYS --rows {tmp_path / 'rows.csv'}")
    assert result["fit_kind"] == "cautious"
    assert result["efficient"] == pytest.approx(printed(f"{command} --cells")["coefficients"])
    assert pd.read_csv(tmp_path / "rows.csv").suggested_a[:120].between(12, 28).all()
    assert "'auto', 'never', 'always'" in run(f"{command} --caution maybe", 2).stderr
    assert "applies to --method robust" in run(f"{command} --cells --method sos", 2).stderr


@pytest.mark.parametrize("formula", ["price ~ 1", "price ~ district", "price ~ area:district"])
def test_a_model_with_no_column_of_its_own(formula):
    rows = houses.fit_quietly(formula, houses.spoilt(), cells=True).rows
    assert rows.outlier["h11"]


def test_a_city_whose_wards_share_several_values_is_no_code():
    X, _, y, _ = correlated()
    X[:200, :3] = 45, 21, 19
    y[:200] = 20 + X[:200, 3] + np.random.default_rng(1).normal(size=200)
    assert fit_quietly(X, y, cells=True).cell_mask_.sum() < 10


@pytest.mark.parametrize("share", [0.3, 0.5])
@pytest.mark.parametrize(("leverage", "shift"), [(3, 3), (10, 20)])
def test_stray_values_in_a_dummy_do_not_make_its_levels_wrong(share, leverage, shift):
    X, _, y, _ = correlated()
    X[:, 3] = np.arange(800) % 10 < 10 * share
    dirty, y, is_bad = steadfit.simulate.leverage_cluster(X, y, leverage=leverage, shift=shift)
    assert not fit_quietly(dirty, y, cells=True).cell_mask_[~is_bad, 3].any()
