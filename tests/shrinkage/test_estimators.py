"""What the fits on shrunk data are, and what they gain."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from shrinkage_samples import KINDS, flipped, model, parameters, sample, truth
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.metrics import roc_auc_score

from steadfit import ShrinkageClassifier, ShrinkageRegressor, Shrinker, SteadfitWarning


@pytest.mark.parametrize(
    ("alpha", "norm", "peer"),
    [(0.0, "l4", LinearRegression()), (0.05, "elementwise", Lasso(0.05, tol=1e-12))],
)
def test_the_slopes_are_those_of_the_shrunk_data(alpha, norm, peer):
    X, y = sample("gaussian", degrees=2)
    fitted, shrunk = ShrinkageRegressor(alpha).fit(X, y), Shrinker(norm).fit_transform(X)
    clipped = y.clip(*fitted.response_bounds_)
    assert fitted.norm_ == norm
    assert_allclose(fitted.coef_, peer.fit(shrunk, clipped).coef_, atol=1e-8)
    assert_array_equal(fitted.shrunk_mask_, (shrunk != X).any(axis=1))
    assert_array_equal(fitted.clipped_mask_, clipped != y)
    assert_allclose(fitted.predict(X), X @ fitted.coef_ + fitted.intercept_)


def test_clipping_skewed_noise_does_not_move_the_intercept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = 5 + rng.lognormal(size=20_000) - np.exp(0.5)
    fitted = ShrinkageRegressor(response_threshold=1.0).fit(X, y)
    assert y.clip(*fitted.response_bounds_).mean() < 4.6
    assert fitted.intercept_ == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize(
    ("options", "direction"), [({"response_threshold": None}, "large"), ({"norm": None}, "small")]
)
def test_a_clear_bias_draws_a_warning(options, direction):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 1))
    with pytest.warns(SteadfitWarning, match=f"too {direction}"):
        fitted = ShrinkageRegressor(**options).fit(X, X[:, 0] + 0.3 * rng.normal(size=2000))
    assert fitted.coef_[0] > 1.1 if direction == "large" else fitted.coef_[0] < 0.9


def test_hubers_loss_bends_at_the_noise_and_not_at_the_signal():
    X, noise = sample("gaussian", 2000)[0], np.random.default_rng(1).normal(size=2000)
    fitted = model("huber", shrunk=False).fit(X, 1e3 * X[:, 0] + 3 * noise)
    assert fitted.huber_threshold_ == pytest.approx(1.345 * 3, rel=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_defaults_find_the_truth_in_clean_data(kind):
    fitted = model(kind).fit(*sample(kind, 20_000))
    assert_allclose(parameters(fitted), [*truth(5), 0.3], atol=0.06)


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_origins_of_the_features_do_not_matter(kind):
    X, y = sample(kind, 600, degrees=6)
    units, origins = np.array([1e-8, -3, 1e8, 1, 2]), np.array([0, 50, 1e9, -1e4, 0])
    plain, moved = model(kind).fit(X, y), model(kind).fit(X * units + origins, y)
    assert plain.shrunk_mask_.any()
    assert_allclose(moved.coef_ * units, plain.coef_, atol=1e-7)
    assert moved.intercept_ + moved.coef_ @ origins == pytest.approx(plain.intercept_, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", [0.0, 0.01])
@pytest.mark.filterwarnings("ignore:Shrinkage has made")  # The sample caps its mean counts.
def test_sparse_rows_with_weights_fit_like_dense_copies(kind, alpha):
    X, y = sample(kind, 900, degrees=3, density=np.array([0.3, 0.6, 1, 0.1, 1]))
    X[:, 4] += 10
    repeats = np.random.default_rng(1).integers(4, size=900)
    weighted = model(kind, alpha=alpha).fit(sparse.csr_array(X), y, sample_weight=repeats)
    copied = model(kind, alpha=alpha).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert copied.shrunk_mask_.any()
    assert_allclose(parameters(weighted), parameters(copied), atol=1e-7)


def flipped_sample(flips, n=20_000, strength=3):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n, 3))
    classes = rng.random(n) < expit(strength * X @ truth(3))
    return X, flipped(classes, flips, rng), classes


@pytest.mark.parametrize("likelihood", ["weighted", "exact"])
def test_a_flip_probability_for_each_class_undoes_the_flips(likelihood):
    X, y, _ = flipped_sample((0.05, 0.3), strength=1)
    names, flips = np.where(y, "sick", "well"), {"well": 0.05, "sick": 0.3}
    fitted = ShrinkageClassifier(flip_probability=flips, likelihood=likelihood).fit(X, names)
    assert fitted.classes_.tolist() == ["sick", "well"]
    assert_array_equal(fitted.flip_probability_, [0.3, 0.05])
    assert_allclose(parameters(fitted), [*-truth(3), 0], atol=0.06)
    assert_allclose(fitted.predict_proba(X)[:, 0], expit(X @ truth(3)), atol=0.06)


@pytest.mark.parametrize("flips", [(0.0, 0.0), (0.15, 0.15), (0.05, 0.25)])
def test_flip_probabilities_are_estimated(flips):
    X, y, _ = flipped_sample(flips, n=8000)
    fitted = ShrinkageClassifier(flip_probability="auto", likelihood="exact").fit(X, y)
    assert_allclose(fitted.flip_probability_, flips, atol=0.025)


def test_a_weak_signal_leaves_the_flip_probability_vague():
    X, y, _ = flipped_sample(0.1, n=500, strength=0.4)
    with pytest.warns(SteadfitWarning, match="fit about as well"):
        ShrinkageClassifier(flip_probability="auto").fit(X, y)


def test_mislabel_probabilities_are_calibrated():
    X, y, classes = flipped_sample((0.05, 0.2))
    chances = ShrinkageClassifier(flip_probability=(0.05, 0.2)).fit(X, y).mislabel_probability_
    is_wrong = y != classes
    assert roc_auc_score(is_wrong, chances) > 0.9
    for low, high in [(0, 0.1), (0.1, 0.4), (0.4, 0.8), (0.8, 1)]:
        rows = (chances >= low) & (chances <= high)
        assert is_wrong[rows].mean() == pytest.approx(chances[rows].mean(), abs=0.04)
