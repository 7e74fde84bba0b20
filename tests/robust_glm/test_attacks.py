"""Bad rows do not move the fit, and honest odd ones do."""

import numpy as np
import pytest
import statsmodels.api as sm
from glm_samples import FAMILIES, coefficients, distance, responses, sample

from steadfit import RobustGLM, SteadfitWarning

pytestmark = pytest.mark.filterwarnings("ignore:The response is overdispersed")


def likeliest(family, X, y):
    return RobustGLM(family, contamination=0).fit(X, y)


def with_cluster(family, place, width=0.15, axis=1):
    """A tenth of the rows at ``place`` along an axis, with responses that are far too low."""
    X, y, truth = sample(family, 1500)
    expected, rng = likeliest(family, X[150:], y[150:]), np.random.default_rng(1)
    X[:150, axis] = place + width * rng.normal(size=150)
    shift = 6 if family == "binomial" else 1.5
    y[:150] = responses(family, truth[0] + X[:150] @ truth[1:] * (axis != 0) - shift, rng)
    return X, y, expected


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("place", "axis"), [(3, 1), (8, 1), (7, 0)])
def test_a_cluster_near_or_far(family, place, axis):
    X, y, expected = with_cluster(family, place, axis=axis)
    model = RobustGLM(family).fit(X, y)
    assert distance(model, expected) < distance(likeliest(family, X, y), expected) / 3
    assert model.weights_[:150].mean() < 0.1


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@pytest.mark.parametrize("seed", range(2))
def test_mirrored_clusters_among_many_columns(seed):
    rng = np.random.default_rng(seed)
    X, side = rng.normal(size=(2000, 20)), np.resize([-1, 1], 100)
    y = np.exp(X[:, 0]) * rng.gamma(4, 1 / 4, 2000)
    expected = likeliest("gamma", X[100:], y[100:])
    X[:100, 1], y[:100] = 3 * side + rng.normal(size=100) / 5, y[:100] * np.exp(1.4 * side)
    assert abs(likeliest("gamma", X, y).coef_[1] - expected.coef_[1]) > 0.15
    assert RobustGLM("gamma").fit(X, y).coef_[1] == pytest.approx(expected.coef_[1], abs=0.04)


def test_flipped_labels_that_pass_for_a_bend_are_reported():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 20))
    eta = 2.5 * X[:, 0] - 0.5
    y = (rng.logistic(size=2000) < eta).astype(float)
    surest = np.abs(eta).argsort()[-400::2]
    y[surest] = eta[surest] < 0
    with pytest.warns(SteadfitWarning, match="misses a bend along 'x0'.*caution='always'"):
        assert RobustGLM("binomial").fit(X, y).coef_[0] < 1
    assert RobustGLM("binomial", caution="always").fit(X, y).coef_[0] == pytest.approx(2.5, abs=0.6)


def test_a_large_bend_is_kept_and_its_warning_goes_with_the_square(recwarn):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(3000, 3))
    y = np.exp(X[:, 1] / 2 - X[:, 1] ** 2 / 4) * rng.gamma(6, 1 / 6, 3000)
    RobustGLM("gamma").fit(np.column_stack([X, X[:, 1] ** 2]), y)
    assert not recwarn.list
    with pytest.warns(SteadfitWarning, match="misses a bend along 'x1'"):
        assert RobustGLM("gamma").fit(X, y).fit_kind_ == "efficient"


def test_caution_warns_and_can_be_turned_off():
    X, y, expected = with_cluster("gamma", 2.5)
    with pytest.warns(SteadfitWarning, match="lie together along 'x1'"):
        model = RobustGLM("gamma").fit(X, y)
    never, always = (RobustGLM("gamma", caution=kind).fit(X, y) for kind in ("never", "always"))
    assert [one.fit_kind_ for one in (model, never, always)] == [
        "cautious",
        "efficient",
        "cautious",
    ]
    assert (
        max(distance(model, expected), distance(always, expected)) < distance(never, expected) / 3
    )


@pytest.mark.filterwarnings("ignore:.*got little or no weight")
@pytest.mark.parametrize("family", FAMILIES[1:])
@pytest.mark.parametrize(("share", "factor"), [(0.1, 6), (0.3, 50)])
def test_responses_that_are_too_large(family, share, factor):
    X, y, _ = sample(family)
    expected, n_bad = likeliest(family, X, y), int(1000 * share)
    y[:n_bad] *= factor
    assert distance(RobustGLM(family, caution="never").fit(X, y), expected) < 0.08
    assert distance(likeliest(family, X, y), expected) > 0.3


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "long-tailed features",
        pytest.param(
            "a missing square",
            marks=pytest.mark.filterwarnings("ignore:The model misses a bend along 'x1'"),
        ),
    ],
)
def test_clean_rows_are_left_alone(family, kind):
    X, y, truth = sample(family, 1500)
    rng = np.random.default_rng(2)
    if kind != "plain":
        X = np.exp(X) / 3 if kind == "long-tailed features" else X
        bend = 0.15 * X[:, 1] ** 2 * (kind == "a missing square")
        y = responses(family, truth[0] + X @ truth[1:] + bend, rng)
    model = RobustGLM(family).fit(X, y)
    assert model.fit_kind_ == "efficient"
    assert distance(model, likeliest(family, X, y)) < (0.06 if "square" in kind else 0.02)
    assert model.outlier_mask_.mean() < 0.015


@pytest.mark.parametrize(("family", "shape"), [("gamma", 3), ("negative_binomial", 0.7)])
def test_the_tightest_window_still_estimates_the_mean_and_dispersion(family, shape):
    rng = np.random.default_rng(0)
    X, mean = rng.normal(size=(30_000, 1)), rng.gamma(shape, 1 / shape, 30_000)
    y = mean if family == "gamma" else rng.poisson(mean)
    model = RobustGLM(family, caution="always").fit(X, y)
    kept_mean = np.average(y, weights=model.weights_)
    assert np.average(np.square(y - kept_mean), weights=model.weights_) < 0.92 * y.var()
    assert np.exp(model.intercept_) == pytest.approx(1, rel=0.02)
    assert model.dispersion_ == pytest.approx(1 / shape, rel=0.05)


def test_unexplained_zeros_draw_a_warning():
    X, y, _ = sample("poisson")
    y = 20 * y * (np.arange(1000) >= 100)
    with pytest.warns(SteadfitWarning, match="are zeros that the model cannot explain"):
        RobustGLM("negative_binomial").fit(X, y)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("fair", "binomial"),
        ("spector", "binomial"),
        ("randhie", "negative_binomial"),
        ("scotland", "gamma"),
    ],
)
def test_real_tables_keep_their_usual_fit(name, family):
    table = getattr(sm.datasets, name).load_pandas()
    X, y = table.exog.to_numpy(), 1.0 * (table.endog > 0) if family == "binomial" else table.endog
    model, usual = RobustGLM(family).fit(X, y), likeliest(family, X, y)
    gap = sm.add_constant(X) @ (coefficients(model) - coefficients(usual))
    assert model.fit_kind_ == "efficient"
    assert np.sqrt(np.mean(gap**2)) < (0.1 if name == "randhie" else 0.02)
