"""Clustered and HAC errors."""

from functools import reduce

import numpy as np
import pytest
import statsmodels.api as sm
from inference.studies import autoregression, panel, study
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

from steadfit.core import blocks
from steadfit.inference.series import Bartlett

SIZES = np.arange(3, 28, 2)


def peer(X, y, weight=1.0):
    return sm.WLS(y, sm.add_constant(X), weight)


@pytest.mark.parametrize("weight_type", [None, "precision", "survey"])
def test_least_squares_has_the_usual_clustered_errors(weight_type):
    X, y, firm = panel(SIZES)
    weight = np.random.default_rng(0).lognormal(size=len(y)) ** bool(weight_type)
    _, inference = study(X, y, weight, firm, contamination=0, weight_type=weight_type)
    expected = peer(X, y, weight).fit(cov_type="cluster", cov_kwds={"groups": firm})
    np.testing.assert_allclose(inference.covariance, expected.cov_params(), rtol=1e-8)
    np.testing.assert_allclose(inference.df, len(SIZES) - 1)
    assert inference.kind.startswith("clustered by 'firm' (13 clusters), CR1")


def test_least_squares_has_the_usual_two_way_errors():
    X, y, firm = panel(np.full(30, 24))
    year = np.arange(len(y)) % 12
    _, inference = study(X, y, clusters=np.column_stack([firm, year]), contamination=0)
    plain = cov_cluster_2groups(peer(X, y).fit(), firm, year, use_correction=False)[0]
    np.testing.assert_allclose(inference.covariance, plain * 12 / 11 * 719 / 717, rtol=1e-8)
    np.testing.assert_allclose(inference.df, 11)


@pytest.mark.parametrize("lags", [0, 1, 7, 150])
def test_least_squares_has_newey_and_wests_errors(lags):
    X, y = autoregression(200)
    expected = peer(X, y).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).cov_params()
    np.testing.assert_allclose(study(X, y, contamination=0, hac=lags)[1].covariance, expected)


@pytest.mark.parametrize("lags", [0, 1, 4, 30])
def test_bartletts_sum_is_exact_however_the_rows_are_cut_and_merged(lags):
    series = np.random.default_rng(0).normal(size=(3, 25))
    gaps = np.abs(np.subtract.outer(range(25), range(25)))
    expected = series @ np.maximum(1 - gaps / (lags + 1), 0) @ series.T
    for diagonal, total in [(False, expected), (True, expected.diagonal())]:
        pieces = np.hsplit(series, [1, 1, 3, 4, 15])
        parts = [Bartlett.of(piece, lags, diagonal=diagonal) for piece in pieces]
        np.testing.assert_allclose(reduce(Bartlett.plus, parts).total, total)
        backwards = reduce(lambda later, one: one.plus(later), parts[::-1])
        np.testing.assert_allclose(backwards.total, total)


@pytest.mark.parametrize("ways", [0, 1, 2])
def test_the_size_of_the_blocks_changes_nothing(ways, monkeypatch):
    X, y, firm = panel(SIZES)
    y[20:40] += 50
    keys = np.column_stack([firm, np.arange(len(y)) % 11])[:, :ways]
    options = {"clusters": keys} if ways else {"hac": 20}
    whole = study(X, y, **options)[1]
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
    split = study(X, y, **options)[1]
    for name in ("covariance", "df", "autocorrelation"):
        np.testing.assert_allclose(getattr(split, name), getattr(whole, name), rtol=1e-7)
