"""Accuracy against a known truth. Errors are in noise deviations."""

from itertools import product

import numpy as np
import pytest
from samples import plane, rms
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression

from steadfit import RobustRegressor, SteadfitWarning, simulate

pytestmark = pytest.mark.filterwarnings(
    "ignore::steadfit.core.errors.CautionWarning", "ignore::steadfit.core.errors.MisfitWarning"
)


def error_under(attack, share, *, n=2000, d=5, model=None, seed=0, **options):
    clean_X, clean_y, mean = plane(n, d, seed=seed)
    X, y, _ = attack(clean_X, clean_y, share, random_state=seed, **options)
    return rms((model or RobustRegressor()).fit(X, y).predict(clean_X) - mean)


@pytest.mark.parametrize(
    ("leverage", "shift", "width", "mirrored"),
    [
        (*place, width, mirrored)
        for place in [(2.5, 2.5), (4, 4), (4, 7), (15, 4), (1.5, 40)]
        for width, mirrored in product([0.02, 0.6], [False, True])
        if (*place, width, mirrored) != (2.5, 2.5, 0.6, True)  # That one still hurts: see below.
    ],
)
def test_a_cluster_does_not_move_the_fit(leverage, shift, width, mirrored):
    options = {"leverage": leverage, "shift": shift, "width": width, "mirrored": mirrored}
    assert error_under(simulate.leverage_cluster, 0.1, **options) < 0.2


@pytest.mark.parametrize(("leverage", "shift"), [(1.2, 2.2), (3, 3), (6, 60)])
def test_a_cluster_is_found_among_many_features(leverage, shift):
    # The closest disturbs as many rows as a real table's bend does, so it needs to be asked for.
    model = RobustRegressor(caution="always" if leverage < 2 else "auto")
    options = {"n": 3000, "d": 25, "leverage": leverage, "shift": shift, "width": 0.05}
    assert error_under(simulate.leverage_cluster, 0.2, model=model, **options) < 0.25


@pytest.mark.parametrize("width", [0, 0.05, 1])
@pytest.mark.parametrize(("leverage", "shift"), [(0, 50), (3, 100), (25, 100), (1e6, 1e7)])
def test_nearly_half_of_the_rows_far_out(leverage, shift, width):
    options = {"leverage": leverage, "shift": shift, "width": width}
    assert error_under(simulate.leverage_cluster, 0.45, **options) < 0.2


def test_an_adversary_that_tries_attacks_on_this_estimator():
    assert error_under(simulate.adaptive_adversary, 0.1, against=RobustRegressor()) < 0.4


@pytest.mark.parametrize("noise", ["skewed", "proportional"])
def test_a_long_table_solves_the_bisquare_equations(noise):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(300_000, 2))
    errors = rng.exponential(size=len(X)) if noise == "skewed" else rng.normal(0, X[:, 0])
    y = X.sum(axis=1) + errors
    model = RobustRegressor().fit(X, y)
    terms = np.c_[np.ones(len(X)), X].T * model.weights_ * (y - model.predict(X))
    assert np.abs(terms.sum(axis=1) / np.linalg.norm(terms, axis=1)).max() < 0.1


def far_group(X, y, share, random_state):
    """A fit that keeps the group passes through it, at an error of shift / leverage = 0.15."""
    rng, X, y = np.random.default_rng(random_state + 9), X.copy(), y.copy()
    count, d = int(share * len(y)), X.shape[1]
    X[:count] = rng.normal(20 / np.sqrt(d), 0.1, size=(count, d))
    y[:count] = 1.5 + X[:count] @ np.resize([2, -1, 0.5], d) + rng.normal(3, size=count)
    return X, y, None


def second_plane(X, y, share, random_state):
    """Ordinary features, and almost noise-free responses on a plane that crosses the true one."""
    rng, y, count = np.random.default_rng(random_state + 9), y.copy(), int(share * len(y))
    mean = 1.5 + X[:count] @ np.resize([2, -1, 0.5], X.shape[1])
    y[:count] = mean + 2.5 * X[:count, 0] + rng.normal(0, 0.05, count)
    return X, y, None


@pytest.mark.parametrize("seed", [0, 3])
def test_a_far_group_whose_residuals_look_like_any_others(seed):
    assert error_under(far_group, 0.1, n=10_000, d=10, seed=seed) < 0.1


def test_many_copies_of_one_bad_row():
    X, y, mean = plane(1500, 4)
    dirty_X, dirty_y = X.copy(), y.copy()
    dirty_X[:300], dirty_y[:300] = [3, 0, 0, 0], 1.5 + 2 * 3 + 4
    assert rms(RobustRegressor().fit(dirty_X, dirty_y).predict(X) - mean) < 0.2


def test_shifted_responses_that_make_a_second_mode():
    assert error_under(simulate.response_outliers, 0.2, shift=5) < 0.2


def test_a_cluster_among_dummies_and_skewed_features():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.lognormal(0, 0.6, (2000, 2)), rng.random((2000, 3)) < [0.5, 0.2, 0.03]]
    )
    mean = X.sum(axis=1)
    dirty_X, y = X.copy(), mean + rng.normal(size=2000)
    dirty_X[:200, 0] = 4 + 0.1 * rng.normal(size=200)
    y[:200] = dirty_X[:200].sum(axis=1) + 3.5
    assert rms(RobustRegressor().fit(dirty_X, y).predict(X) - mean) < 0.2


@pytest.mark.parametrize(
    ("attack", "share", "options", "bound"),
    [
        (simulate.leverage_cluster, 0.2, {"leverage": 1, "shift": 3, "width": 1}, 0.55),
        (simulate.response_outliers, 0.2, {"shift": 3}, 0.35),
        (second_plane, 0.2, {}, 0.25),
        (simulate.adaptive_adversary, 0.2, {"shift": 40}, 0.5),
        # These rows merge with the others, and are hardly told from a bend.
        (
            simulate.leverage_cluster,
            0.1,
            {"leverage": 2.5, "shift": 2.5, "width": 0.6, "mirrored": True},
            0.39,
        ),
        # A table this long is given the evidence of a shorter one, which is sometimes too little.
        (far_group, 0.1, {"n": 10_000, "d": 10}, 0.125),
    ],
    ids=["wide", "shifted", "second plane", "adaptive", "wide and mirrored", "far group"],
)
def test_the_attacks_that_still_hurt_do_bounded_harm(attack, share, options, bound):
    robust, plain = (
        np.mean([error_under(attack, share, model=model, seed=s, **options) for s in range(8)])
        for model in (RobustRegressor(), LinearRegression())
    )
    assert robust < bound < plain


@pytest.mark.parametrize("kind", ["normal", "lognormal features", "heteroscedastic", "curved"])
@pytest.mark.parametrize("n", [100, 1000])
def test_clean_samples_keep_the_efficient_fit(kind, n):
    kinds = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X, noise = rng.normal(size=(n, 4)), rng.normal(size=n)
        y = noise * np.exp(0.6 * X[:, 0]) if kind == "heteroscedastic" else noise
        y = y + (kind == "curved") * 0.7 * X[:, 0] ** 2
        kinds.append(RobustRegressor().fit(np.exp(X) if "log" in kind else X, y).fit_kind_)
    assert kinds.count("efficient") >= 24


def test_efficiency_on_normal_noise():
    robust, plain = 0, 0
    for seed in range(60):
        X, y, mean = plane(200, seed=seed)
        robust += rms(RobustRegressor().fit(X, y).predict(X) - mean) ** 2
        plain += rms(LinearRegression().fit(X, y).predict(X) - mean) ** 2
    assert plain / robust > 0.88


def test_two_honest_groups_both_shape_the_line():
    rng = np.random.default_rng(0)
    group = rng.random(400) < 0.4
    x = (4 * group + rng.normal(size=400))[:, None]
    y = 0.4 * x[:, 0] + 5 * group + rng.normal(size=400)
    robust, plain = RobustRegressor().fit(x, y), LinearRegression().fit(x, y)
    assert robust.coef_ == pytest.approx(plain.coef_, rel=0.1)


@pytest.mark.parametrize("table", [load_diabetes, load_iris])
def test_a_real_table_stays_near_least_squares(table):
    X, y = table(return_X_y=True)
    fitted = LinearRegression().fit(X, y).predict(X)
    assert rms(RobustRegressor().fit(X, y).predict(X) - fitted) < 0.2 * rms(y - fitted)


def test_a_small_budget_keeps_skewed_noise_but_not_gross_errors():
    X, _, mean = plane(20_000)
    y = mean + np.random.default_rng(1).exponential(size=20_000) - 1
    bias = [abs(np.mean(RobustRegressor(b).fit(X, y).predict(X) - mean)) for b in (1e-3, 1e-2, 0.2)]
    assert bias[0] < 0.02
    assert bias[1] < 0.06 < bias[2]
    y[:200] = 1e30
    model = RobustRegressor(0.01).fit(X, y)
    assert np.flatnonzero(model.weights_ == 0).tolist() == list(range(200))
    assert rms(model.predict(X) - mean) < 0.03


@pytest.mark.parametrize("shift", [3, 50])
def test_a_true_budget_is_as_good_as_none(shift):
    options = {"model": RobustRegressor(0.1), "leverage": 4, "shift": shift}
    assert error_under(simulate.leverage_cluster, 0.1, **options) < 0.15


def test_a_budget_that_is_too_small_warns():
    with pytest.warns(SteadfitWarning, match="More rows look corrupt than contamination allows"):
        error_under(simulate.response_outliers, 0.2, model=RobustRegressor(0.05), shift=100)
