import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import plane, rms
from scipy import stats
from sklearn.linear_model import HuberRegressor, LinearRegression

from steadfit import simulate

ATTACKS = [
    simulate.response_outliers,
    simulate.leverage_cluster,
    simulate.adaptive_adversary,
    simulate.heavy_tails,
]


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(("share", "count"), [(0, 0), (0.29, 29)])
def test_exactly_the_reported_rows_change(attack, share, count):
    X, y, _ = plane(100)
    X.flags.writeable = y.flags.writeable = False
    result = attack(X, y, share)
    assert result.corrupted.sum() == count
    assert_array_equal(result.corrupted, (result.X != X).any(axis=1) | (result.y != y))
    assert_array_equal(attack(X, y, share).y, result.y)


@pytest.mark.parametrize("attack", ATTACKS)
def test_tables_keep_their_labels(attack):
    X, y, _ = plane(20)
    table = pd.DataFrame(X, columns=list("abc"), index=range(50, 70))
    result = attack(table, pd.Series(y, table.index, name="price"))
    assert list(result.X.columns) == list("abc")
    assert result.y.name == "price"
    assert result.X.index.equals(table.index)


def test_a_cluster_lies_where_it_was_asked_to():
    X, y, _ = plane(500, noise=3)
    X = X @ [[1, 5, 0], [0, 100, 2], [0, 0, 1e-3]]
    line = LinearRegression().fit(X, y)
    new_X, new_y, bad = simulate.leverage_cluster(X, y, leverage=50, shift=4, width=0)
    assert_allclose((new_y - line.predict(new_X))[bad], 4 * rms(y - line.predict(X)))
    away = new_X[bad].mean(axis=0) - X.mean(axis=0)
    distance = np.sqrt(away @ np.linalg.solve(np.cov(X.T, bias=True), away))
    assert distance == pytest.approx(50, rel=1e-3)


def test_each_kind_of_adaptation_does_more_harm():
    X, y, mean = plane(1000)
    attacks = [
        simulate.leverage_cluster(X, y, leverage=3, shift=3, mirrored=True),
        simulate.adaptive_adversary(X, y),
        simulate.adaptive_adversary(X, y, against=HuberRegressor()),
    ]
    harm = [rms(HuberRegressor().fit(a.X, a.y).predict(X) - mean) for a in attacks]
    assert harm[0] < harm[1] < harm[2]


def test_heavy_tails_make_normal_samples_students_t():
    X, y, _ = plane(5000, 1)
    new_X, new_y, _ = simulate.heavy_tails(X, y, 1, degrees_of_freedom=3)
    noise = new_y - LinearRegression().fit(X, y).predict(new_X)
    assert stats.kstest(noise, stats.t(3).cdf).pvalue > 0.01
    assert stats.kstest(new_X[:, 0], stats.t(3).cdf).pvalue > 0.01


def test_labels_of_any_type_are_flipped():
    labels = np.array(["cat", "horse"] * 25)
    result = simulate.flipped_labels(plane(50)[0], labels, 0.2)
    assert result.corrupted.sum() == 10
    assert_array_equal(result.y != labels, result.corrupted)
    assert set(result.y) == {"cat", "horse"}
    assert (
        simulate.flipped_labels(labels, pd.Series(labels, dtype="category")).y.dtype == "category"
    )
    with pytest.raises(ValueError, match="missing label"):
        simulate.flipped_labels(labels, [1, np.nan] * 25)


def test_bad_arguments_are_named():
    X, y, _ = plane(20)
    with pytest.raises(ValueError, match="contamination"):
        simulate.response_outliers(X, y, 1.5)
    with pytest.raises(ValueError, match="leverage"):
        simulate.leverage_cluster(X, y, leverage=np.nan)
    with pytest.raises(ValueError, match="two classes"):
        simulate.flipped_labels(X, y)


@pytest.mark.parametrize(("contamination", "least_error"), [(0.1, 0.026), (0.01, 0.054)])
def test_no_fit_is_good_on_both_of_the_indistinguishable_pair(contamination, least_error):
    sample = simulate.indistinguishable_pair(200_000, contamination)
    for origin in (sample.first, sample.second):
        assert (origin.X @ origin.coef == sample.y).all()
        assert ((origin.X != sample.X).any(axis=1) == origin.corrupted).all()
        assert origin.corrupted.mean() == contamination / 2
    # The larger of two errors is at least their mean, and least squares minimises that.
    both = np.vstack([sample.first.X, sample.second.X])
    error = np.linalg.lstsq(both, np.tile(sample.y, 2))[1][0] / len(both)
    assert error == pytest.approx(least_error, rel=0.06)


def test_the_indistinguishable_pair_needs_two_stretched_rows():
    with pytest.raises(ValueError, match="at least 2"):
        simulate.indistinguishable_pair(10, 0.1)
