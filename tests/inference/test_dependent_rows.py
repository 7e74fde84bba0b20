"""Clustered and HAC errors."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from inference.studies import autoregression, fitted, panel, study
from scipy import stats
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

from steadfit.core.blocks import Block
from steadfit.core.dask.alignment import Aligned
from steadfit.core.dask.blocks import DaskBlocks
from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.inference.intervals import calibrated_df
from steadfit.inference.sandwich import infer
from steadfit.inference.scores import ErrorModel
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


class Cut:
    """Row blocks that end at the ``cuts``, and are merged as a tree."""

    def __init__(self, rows, cuts):
        ends = pairwise([0, *cuts, len(rows.y)])
        self.blocks = [replace(rows.take(slice(*one)), first_row=one[0]) for one in ends]

    def summarize(self, label, summary, merge):
        parts = [summary(block) for block in self.blocks]
        while len(parts) > 1:
            parts = [reduce(merge, parts[at : at + 2]) for at in range(0, len(parts), 2)]
        return parts[0]


def assert_alike(first, second):
    for name in ("covariance", "df", "autocorrelation", "r_squared"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-7)
    assert (first.kind, first.warnings) == (second.kind, second.warnings)


@pytest.mark.parametrize("weight_type", ["frequency", "precision", "survey"])
@pytest.mark.parametrize(
    "errors",
    [ErrorModel(), ErrorModel(("a",)), ErrorModel(("a", "b")), ErrorModel(hac="auto")],
    ids=["independent", "one way", "two ways", "hac"],
)
def test_the_partitioning_changes_nothing(weight_type, errors):
    """Some blocks have no rows, one row, only far rows, or no weight."""
    X, y, firm = panel(SIZES)
    weight = 1.0 + np.arange(len(y)) % 3
    y[20:30], weight[50:60] = y[20:30] + 50, 0
    keys = np.column_stack([firm, np.arange(len(y)) % 11])[:, : max(len(errors.cluster), 1)]
    _, fit, whole = fitted(X, y, weight, keys, weight_type)
    cut = Cut(Block(X, y, weight, clusters=keys), [0, 1, 2, 20, 30, 30, 50, 60, 61, 140, len(y)])
    assert_alike(*(infer(source, fit, (), errors=errors) for source in (whole, cut)))


def test_dask_keeps_the_order_of_the_rows():
    X, y = autoregression(300)
    _, fit, whole = fitted(X, y)
    rows = Aligned.with_response(da.from_array(X, 7), da.from_array(y, 7), None, Progress())
    sources = whole, DaskBlocks.of(rows, width=2)
    assert_alike(*(infer(source, fit, (), errors=ErrorModel(hac=20)) for source in sources))


def test_the_labels_and_order_of_clusters_change_nothing():
    X, y, firm = panel(SIZES)
    order = np.random.default_rng(0).permutation(len(y))
    labels = np.random.default_rng(1).integers(-(2**63), 2**63 - 1, len(SIZES))[firm]
    first, second = study(X, y, None, firm)[1], study(X[order], y[order], None, labels[order])[1]
    assert_alike(replace(first, autocorrelation=second.autocorrelation), second)


def test_frequencies_in_clusters_are_copies():
    X, y, firm = panel(SIZES)
    counts = np.arange(len(y)) % 3
    inference = study(X, y, 1.0 * counts, firm, contamination=0, weight_type="frequency")[1]
    X, y, firm = (np.repeat(part, counts, axis=0) for part in (X, y, firm))
    expected = peer(X, y).fit(cov_type="cluster", cov_kwds={"groups": firm})
    np.testing.assert_allclose(inference.covariance, expected.cov_params(), rtol=1e-8)


def test_a_robust_fit_has_bell_and_mccaffreys_errors():
    """Uniform noise leaves the bisquare nearly linear, and the formula is that of least squares."""
    X, _, firm = panel(np.geomspace(3, 90, 12).astype(int))
    rng = np.random.default_rng(0)
    y = X[:, 0] + rng.uniform(-1, 1, len(X)) + rng.uniform(-0.3, 0.3, 12)[firm]
    design, residuals = sm.add_constant(X), peer(X, y).fit().resid
    pull, scores = np.linalg.pinv(design), []
    for rows in firm == np.arange(12)[:, None]:
        values, axes = np.linalg.eigh(np.eye(rows.sum()) - design[rows] @ pull[:, rows])
        scores.append(pull[:, rows] @ (axes / np.sqrt(values)) @ axes.T @ residuals[rows])
    inference = study(X, y, clusters=firm)[1]
    np.testing.assert_allclose(inference.std_error, np.linalg.norm(scores, axis=0), rtol=0.12)
    assert (inference.df < 9).all()


@pytest.mark.parametrize("shares", [[1] * 9, 0.5 ** np.arange(12), [30] + [1] * 40])
def test_the_degrees_of_freedom_give_a_tail_of_five_percent(shares):
    """Satterthwaite's give under 3.5% for the uneven shares."""
    shares, rng = np.divide(shares, np.sum(shares)), np.random.default_rng(0)
    (df,) = calibrated_df(*(np.sum(shares**power, keepdims=True) for power in (2, 3)))
    std_error = np.sqrt(rng.chisquare(1, (40_000, len(shares))) @ shares)
    assert 2 * stats.norm.sf(stats.t.ppf(0.975, df) * std_error).mean() == pytest.approx(0.05, 0.2)


@pytest.mark.parametrize("is_series", [False, True])
def test_intervals_keep_their_level_with_far_rows(is_series):
    """Errors for independent rows cover under 75% here."""
    covered = []
    for seed in range(60):
        X, y, *firm = autoregression(300, 0.8, seed) if is_series else panel([15] * 20, seed)
        y[::20] += 50
        estimate, inference = study(X, y, None, *firm, hac="auto" if is_series else None)
        half_width = stats.t.ppf(0.975, inference.df) * inference.std_error
        covered.append(np.abs(estimate[:2] - [1, 2]) < half_width[:2])
    assert 0.88 < np.mean(covered) < 0.995


def test_one_cluster_is_refused_and_few_warn():
    X, y, firm = panel([10] * 10)
    assert not study(X, y, clusters=firm)[1].warnings
    assert "only 5 clusters of 'firm'" in study(X, y, clusters=firm // 2)[1].warnings[0]
    with pytest.raises(InputError, match="one cluster of 'firm'"):
        study(X, y, clusters=0 * firm)


def test_a_treatment_of_one_cluster_warns():
    X, y, firm = panel([10] * 20)
    inference = study(np.column_stack([X, firm == 3]), y, clusters=firm)[1]
    assert "rests on a single cluster" in inference.warnings[0]


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"hac": -1}, "whole number of lags"),
        ({"hac": 2.5}, "whole number of lags"),
        ({"hac": True}, "whole number of lags"),
        ({"hac": 50}, "more rows than lags"),
        ({"hac": 2, "clusters": np.arange(50) // 5}, "not both"),
    ],
)
def test_bad_lags_are_refused(errors, message):
    with pytest.raises(InputError, match=message):
        study(*autoregression(50), **errors)


def test_autocorrelation_warns_even_among_far_rows_unless_it_is_allowed_for():
    X, y = autoregression(500)
    y[::20] += 100
    assert "strongly autocorrelated" in study(X, y)[1].warnings[0]
    assert not study(X, y, hac="auto")[1].warnings


@pytest.mark.parametrize("order", ["as drawn", "by the feature", "by the response"])
def test_independent_rows_do_not_warn_in_any_order(order):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 300))
    y = x / 3 + noise
    rows = {"as drawn": np.arange(300), "by the feature": x, "by the response": y}[order].argsort()
    assert not study(x[rows, None], y[rows])[1].warnings
