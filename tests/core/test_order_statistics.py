import numpy as np
import pytest

from steadfit.core import order_statistics as stats
from steadfit.core.order_statistics import equal_weight_bins, histogram, quantiles, shortest_halves


def counted(seed, n=25):
    rng = np.random.default_rng(seed)
    return rng.normal(size=n).round(1), rng.integers(1, 5, n)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("share", [0.1, 0.25, 0.5, 0.9])
def test_quantile_is_that_of_the_repeated_values(seed, share):
    values, counts = counted(seed)
    repeated = values.repeat(counts)
    expected = np.quantile(repeated, share, method="averaged_inverted_cdf")
    assert stats.quantile(values, counts / 7, share) == pytest.approx(expected)
    assert stats.quantile(repeated, np.ones(len(repeated)), share) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_shortest_half_matches_brute_force(seed):
    values, counts = counted(seed)
    radii = [
        (high - low) / 2
        for low in values
        for high in values
        if 2 * counts[(values >= low) & (values <= high)].sum() > counts.sum()
    ]
    center, radius = stats.shortest_half(values, counts.astype(float))
    assert radius == pytest.approx(min(radii))
    assert 2 * counts[np.abs(values - center) <= radius + 1e-9].sum() > counts.sum()


def test_spread_of_a_dummy_is_its_step():
    assert stats.spread(np.array([0, 0, 0, 0, 3.0]), np.ones(5)) == 3


def test_bins_have_equal_weight_and_keep_ties_together():
    _, bins = stats.equal_weight_bins(np.arange(12.0)[::-1], np.ones(12), 4)
    assert bins.tolist() == [3, 3, 3, 2, 2, 2, 1, 1, 1, 0, 0, 0]
    _, bins = stats.equal_weight_bins(np.array([0, 1, 1, 1, 1, 2.0]), np.ones(6), 3)
    assert len(set(bins[1:5])) == 1


def test_merged_histograms_find_a_tail_threshold():
    values = np.random.default_rng(0).lognormal(1, 1, 5000)
    histogram = sum(stats.tail_histogram(part, np.ones(1000)) for part in np.split(values, 5))
    exact = np.sort(values)[-100]
    assert exact / 1.003 <= stats.tail_threshold(histogram, 100) <= exact
    assert stats.tail_threshold(histogram, 5000) == 1


@pytest.mark.parametrize("count", [0, 1, 7, 25, 30])
def test_largest_is_the_head_of_a_stable_sort(count):
    values = counted(0)[0]
    assert stats.largest(values, count).tolist() == sorted(range(25), key=(-values).item)[:count]


@pytest.mark.parametrize("n_rows", [0, 1, 200])
def test_unique_rows_are_those_of_numpy(n_rows):
    rows = np.random.default_rng(0).choice([-0.0, 0.0, 1.0, 1e308, -1e308], (n_rows, 3))
    _, firsts, sets = np.unique(rows + 0.0, axis=0, return_index=True, return_inverse=True)
    assert [one.tolist() for one in stats.unique_rows(rows.T)] == [firsts.tolist(), [*sets.ravel()]]


def test_rows_with_equal_keys_are_not_merged_unless_they_are_equal():
    firsts, sets = stats.unique_rows(np.array([[5.0, 5, 7, 6]]), keys=np.array([[1.0, 1, 0, 1]]))
    assert (firsts.tolist(), sets.tolist()) == ([2, 0, 3], [1, 1, 0, 2])


def test_a_dummy_is_two_valued_in_any_coding_and_so_is_a_constant():
    columns = np.array([[0, 1, 0], [-3, 7, 7], [2, 2, 2], [0, 0.5, 1]])
    assert stats.is_two_valued(columns).tolist() == [True, True, True, False]


@pytest.mark.parametrize(("unit", "decimals"), [(1, 9), (1e-200, None), (4e307, None)])
def test_robust_z_is_that_of_the_repeated_values_in_any_unit(unit, decimals):
    values, counts = counted(0)
    centered = values - np.median(values.repeat(counts))
    expected = centered * stats.NORMAL_MAD / np.median(np.abs(centered).repeat(counts))
    assert stats.robust_z(values * unit, counts, decimals) == pytest.approx(expected)


@pytest.mark.parametrize("most", [1, 3], ids=["in or out", "counts"])
@pytest.mark.parametrize("n", [7, 400, 1001])
def test_statistics_of_many_lines_are_those_of_their_repeated_values(n, most):
    rng = np.random.default_rng(n)
    lines, counts = rng.normal(size=(3, n)).round(2), rng.integers(most + 1, size=n)
    repeated, weight = np.sort(lines.repeat(counts, axis=1)), counts / 3
    assert np.array_equal(quantiles(lines, weight), np.median(repeated, axis=1))

    edges, bins = equal_weight_bins(lines, weight, 4)
    expected = np.quantile(repeated, [0.25, 0.5, 0.75], axis=1, method="inverted_cdf").T
    assert np.array_equal(edges, expected)
    assert np.array_equal(bins, [*map(np.searchsorted, edges, lines)])

    half = repeated.shape[1] // 2
    widths = repeated[:, half:] - repeated[:, : repeated.shape[1] - half]
    assert shortest_halves(lines, weight)[1] == pytest.approx(widths.min(axis=1) / 2)


def test_a_histogram_is_numpys():
    values, weight = np.random.default_rng(0).normal(size=(2, 500)) * 3
    values[0] = 1e300
    expected = np.histogram(values, 44, (-2, 9), weights=weight)[0]
    assert histogram(values, weight, -2, 9, 44) == pytest.approx(expected)
