"""Each rule of the default fit, on a table that is fitted badly without it.

Errors are in noise deviations. Each bound lies between the errors with and without the rule. The
other rules for ties and long tails are held by test_awkward_data.py.
"""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import fit_quietly, plane, rms
from sklearn.linear_model import LinearRegression

from steadfit import simulate
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.polynomial import monomial_powers
from steadfit.core.progress import Progress
from steadfit.robust.sample import Model, take_survey
from steadfit.robust.search import steps
from steadfit.robust.search.start import _without_far_tails


def error(table):
    """A table is the rows to fit, and then the rows to judge at, with their true mean."""
    X, y, clean_X, mean = table
    return rms(fit_quietly(X, y).predict(clean_X) - mean)


def each_rule(cases):
    return pytest.mark.parametrize(("make", "arguments", "bound"), cases.values(), ids=list(cases))


def cluster(seed, n, d, share, leverage, shift, width, mirrored=False):
    X, y, mean = plane(n, d, seed=seed)
    options = {"leverage": leverage, "shift": shift, "width": width, "mirrored": mirrored}
    return *simulate.leverage_cluster(X, y, share, random_state=seed, **options)[:2], X, mean


def two_clusters(seed, leverage, shift):
    X, y, mean = plane(2000, 5, seed=seed)
    dirty_X, dirty_y = X.copy(), y.copy()
    for column, slope in enumerate([2, -1]):
        rows = slice(200 * column, 200 * column + 200)
        dirty_X[rows, column] = leverage + X[rows, column] / 10
        dirty_y[rows] = (mean + slope * (dirty_X - X)[:, column] + shift + (y - mean) / 10)[rows]
    return dirty_X, dirty_y, X, mean


def spread_out(seed, n, d, share, shift):
    """Far groups on both sides of four columns."""
    X, y, mean = plane(n, d, seed=seed)
    rng, dirty_X, rows = np.random.default_rng(seed + 9), X.copy(), np.arange(int(share * n))
    side, jitter = rng.choice([-1, 1], len(rows)), rng.normal(0, 0.05, (2, len(rows)))
    dirty_X[rows, rows % 4] = 20 * side + jitter[0]
    y[rows] = 1.5 + dirty_X[rows] @ np.resize([2, -1, 0.5], d) + shift * side + jitter[1]
    return dirty_X, y, X, mean


def shifted(seed, n, share, shift):
    X, y, mean = plane(n, 3, seed=seed)
    return X, y + shift * (np.arange(n) < share * n), X, mean


def small_categories(seed, n, n_levels, size):
    rng = np.random.default_rng(seed)
    level = np.zeros(n, int)
    level[rng.permutation(n)[: size * (n_levels - 1)]] = np.arange(1, n_levels).repeat(size)
    X = np.column_stack([rng.normal(size=n), np.eye(n_levels)[level, 1:]])
    mean = X @ rng.normal(0, 15, n_levels)
    return X, mean + rng.normal(size=n) + 40 * (np.arange(n) < n / 4), X, mean


def long_tailed(seed, spread):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, spread, (400, 3))
    mean = X @ [1, 2, -1]
    return X, mean + rng.normal(size=400) + 30 * (np.arange(400) < 40), X[40:], mean[40:]


def one_slip(seed, n, slope, code):
    """A column of little effect, with one wrong cell."""
    X, y, mean = plane(n, 2, seed=seed)
    y, mean = (values + (slope - 2) * X[:, 0] for values in (y, mean))
    dirty = X.copy()
    dirty[0, 0] = code
    return dirty, y, X, mean


def bent_with_junk(seed, slope, code):
    X, y, _ = plane(400, 2, seed=seed)
    y += (slope - 2) * X[:, 0] + np.abs(X[:, 0]) * X[:, 0] + X[:, 0] ** 2
    dirty = X.copy()
    dirty[:20, 0] = code
    return dirty, y, X, fit_quietly(X, y).predict(X)


def honest(seed, n, feature, bend, noise):
    """Nothing is corrupt, but the model is wrong in the ways that real ones are."""
    rng = np.random.default_rng(seed)
    X, errors = rng.normal(size=(n, 3)), rng.normal(size=n)
    z = X[:, 0].copy()
    X[:, 0] = {
        "normal": z,
        "skewed": np.exp(z),
        "lumpy": z / 2 + 4 * (rng.random(n) < 0.15),
        "discrete": np.round(np.exp(z / 1.5)).clip(0, 4) ** 2 / 3,
    }[feature]
    x = X[:, 0]
    curve = {
        "none": 0,
        "square": x**2 / 2,
        "ceiling": 4 * np.tanh(x),
        "kink": 3 * np.maximum(x - 1, 0),
    }[bend]
    errors = {
        "normal": errors,
        "skewed": np.exp(0.7 * errors),
        "unequal": errors * np.exp(x.clip(-3, 3) / 2),
    }[noise]
    y = X.sum(axis=1) + curve + errors
    return X, y, X, LinearRegression().fit(X, y).predict(X)


START = {
    "a vote overrules the least scale": (cluster, (6, 300, 3, 0.3, 10, 30, 0.02), 1),
    "an unclear vote is magnified": (cluster, (0, 400, 15, 0.42, 3, 10, 0.3), 1),
    "crowded rows share a vote": (cluster, (4, 300, 3, 0.42, 3, 10, 0.02), 1),
    "far rows have no vote": (cluster, (8, 60, 4, 0.42, 10, 30, 0.02), 1),
    "a vote needs a margin": (cluster, (0, 40, 5, 0.3, 10, 30, 1), 1.5),
    "projections propose a fit": (cluster, (0, 300, 3, 0.42, 25, 100, 1), 1),
    "projections are sought twice": (cluster, (6, 300, 3, 0.42, 3, 10, 0.02), 1),
    "the worse half proposes a fit": (cluster, (0, 300, 3, 0.42, 3, 10, 0.02), 1),
    "categories are refitted": (small_categories, (1, 300, 12, 9), 1),
    "far tails have little weight": (long_tailed, (2, 5), 1),
    "the scale is solved from below": (cluster, (2, 300, 3, 0.42, 3, 10, 0.02), 1),
}
CHALLENGE = {
    "a bend excuses a challenger": (honest, (8, 300, "lumpy", "square", "normal"), 1),
    "a bend must be more than chance": (cluster, (7, 30, 2, 0.3, 3, 10, 1), 1),
    "straight rows may object": (cluster, (4, 300, 3, 0.3, 25, 100, 0.3), 1),
    "no bend excuses a detached cell": (bent_with_junk, (4, -0.5, 999), 0.25),
    "the scales meet halfway": (honest, (0, 60, "skewed", "ceiling", "skewed"), 0.45),
    "a row within the error of prediction returns": (long_tailed, (2, 3), 0.5),
    "only if its response follows it": (one_slip, (3, 60, 0.5, 25), 0.4),
    "a winner is challenged again": (long_tailed, (8, 5), 0.5),
}
SCREENS = {
    "the direction of covariances": (cluster, (6, 2000, 12, 0.2, 2, 2, 0.6), 0.3),
    "the direction of means": (cluster, (1, 2000, 12, 0.2, 3, 2.5, 0.6, True), 0.3),
    "the farthest mean": (cluster, (0, 2000, 12, 0.2, 3, 2.5, 0.6), 0.125),
    "covariances bound each row and lose their trace": (
        cluster,
        (0, 2000, 12, 0.1, 3, 2.5, 0.6),
        0.14,
    ),
    "a far group is a direction": (spread_out, (7, 3000, 30, 0.1, 5), 0.26),
    "a screen is aimed again": (cluster, (4, 2000, 12, 0.2, 2, 2, 0.05), 0.3),
    "a second screen": (two_clusters, (6, 5, 3), 0.3),
    "odd slabs lose weight": (cluster, (0, 2000, 5, 0.2, 3, 2.5, 0.6), 0.3),
    "weights fade from the center": (cluster, (4, 2000, 5, 0.2, 5, 3, 0.6), 0.25),
    "leverage is bounded in all directions": (cluster, (8, 2000, 5, 0.2, 20, 4, 0.6), 0.15),
}
EVIDENCE = {
    "a gap among the rows": (cluster, (4, 2000, 5, 0.1, 5, 3, 0.6), 0.2),
    "lumps in the residuals": (two_clusters, (0, 3, 3), 0.3),
    "lumps along the suspect direction": (cluster, (0, 2000, 12, 0.2, 3, 2.5, 0.6), 0.2),
    "a shoulder calls for a low cutoff": (shifted, (1, 2000, 0.2, 3.5), 0.3),
}
RESTRAINT = {
    "the fits must differ": (0, 2000, "lumpy", "none", "normal"),
    "lack of fit scales the evidence down": (5, 2000, "discrete", "kink", "skewed"),
    "a smooth bend is no second population": (9, 400, "lumpy", "kink", "normal"),
    "nor are the lumps of a discrete column": (1, 2000, "discrete", "ceiling", "normal"),
    "nor is unequal noise": (6, 2000, "skewed", "kink", "unequal"),
    "a long table counts as a shorter one": (6, 10_000, "discrete", "ceiling", "skewed"),
    "a long move needs more evidence": (3, 400, "lumpy", "square", "normal"),
    "a slight move is not made": (6, 400, "discrete", "none", "skewed"),
}


@each_rule(START)
def test_the_start(make, arguments, bound):
    assert error(make(*arguments)) < bound


@each_rule(CHALLENGE)
def test_the_challenge(make, arguments, bound):
    assert error(make(*arguments)) < bound


@each_rule(SCREENS)
def test_the_screens(make, arguments, bound):
    assert error(make(*arguments)) < bound


def test_a_screens_direction_is_refined():
    X, y, clean_X, mean = cluster(0, 3000, 25, 0.2, 1.2, 2.2, 0.05)
    assert rms(fit_quietly(X, y, caution="always").predict(clean_X) - mean) < 0.25


@each_rule(EVIDENCE)
def test_the_evidence_for_caution(make, arguments, bound):
    assert error(make(*arguments)) < bound


@pytest.mark.parametrize("arguments", RESTRAINT.values(), ids=list(RESTRAINT))
def test_an_honest_table_keeps_the_efficient_fit(arguments):
    assert fit_quietly(*honest(*arguments)[:2]).fit_kind_ == "efficient"


def test_a_fit_that_misses_most_rows_is_not_chosen():
    rng = np.random.default_rng(0)
    x = rng.random((300, 1))
    assert fit_quietly(x, np.sin(8 * x[:, 0]) + rng.normal(0, 0.02, 300)).fit_kind_ == "efficient"


def test_a_large_far_group_keeps_its_weight_in_the_start():
    x = np.where(np.arange(300) < 90, 100, 0) + np.random.default_rng(0).normal(size=300)
    source = ArrayBlocks(x[:, None], x, np.ones(300), width=2, progress=Progress())
    survey = take_survey(source, Model(monomial_powers(1, 1), True, 1e-14), seed=0)
    assert survey.bulk.min() < 0.1
    assert _without_far_tails(survey).min() == 1


def test_one_exact_category_is_not_an_exact_fit():
    rng = np.random.default_rng(0)
    x, is_noisy = rng.normal(size=300), np.arange(300) < 100
    y = 2 * x + is_noisy * rng.normal(3, size=300)
    assert fit_quietly(np.column_stack([x, is_noisy, is_noisy * x]), y).scale_ > 0.5


def test_rows_that_stand_off_from_a_constant_are_not_its_positive_part():
    X = plane()[0]
    assert fit_quietly(X, np.where(X[:, 0] > 0.8, 50 + X[:, 1], 2.5)).scale_ == 0


def test_nor_are_rows_that_ignore_the_features():
    errors = np.random.default_rng(1).exponential(size=300) * (np.arange(300) < 90)
    assert fit_quietly(plane()[0], 2.5 + errors).scale_ == 0


def test_flipped_labels_within_the_budget_leave_an_exact_fit():
    X = np.random.default_rng(0).integers(2, size=(400, 3))
    y = X[:, 0] ^ (np.arange(400) < 40)
    assert_allclose(fit_quietly(X, y, contamination=0.2).coef_, [1, 0, 0], atol=1e-9)


def test_so_do_copies_of_one_flipped_row():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=400), rng.normal(size=(400, 3))])
    y = X[:, 0].copy()
    X[:100], y[:100] = [1, 4, 0, 0], 0
    assert_allclose(fit_quietly(X, y, contamination=0.25).coef_, [1, 0, 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("table", "is_compared"),
    [
        (shifted(0, 2000, 0, 0), False),
        (shifted(0, 300, 0, 0), True),
        (shifted(1, 2000, 0.2, 3.5), True),
        (cluster(0, 2000, 5, 0.1, 3, 3, 0.3), True),
    ],
    ids=["clean and long", "clean and short", "a shoulder", "a dependence"],
)
def test_cautious_fits_are_left_out_only_if_a_long_table_has_no_hint(table, is_compared):
    with mock.patch.object(steps, "tight_fit", wraps=steps.tight_fit) as tight_fit:
        fit_quietly(*table[:2])
    assert tight_fit.called == is_compared
