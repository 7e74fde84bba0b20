import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from shrinkage_samples import KINDS, model, parameters, response, sample, truth
from sklearn.linear_model import LinearRegression

from steadfit import (
    ShrinkageClassifier,
    ShrinkageClassifierCV,
    ShrinkageRegressor,
    ShrinkageRegressorCV,
    Shrinker,
    SteadfitWarning,
)

ESTIMATORS = pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in KINDS]
    + [(kind, {"searched": True, "cv": 2}) for kind in ("gaussian", "poisson", "weighted")],
    ids=str,
)


@ESTIMATORS
def test_one_feature(kind, options):
    fitted = model(kind, **options).fit(*sample(kind, 1500, 1))
    assert_allclose(parameters(fitted), [0.8, 0.3], atol=0.2)


@ESTIMATORS
def test_dummy_and_constant_columns(kind, options):
    rng = np.random.default_rng(0)
    levels = np.eye(3)[rng.choice(3, 3000, p=[0.6, 0.3, 0.1])]
    X = np.column_stack([rng.normal(size=3000), levels, np.full(3000, 0.1), np.zeros(3000)])
    eta = 0.8 * X[:, 0] + levels @ [0, 0.5, -1]
    fitted = model(kind, **options).fit(X, response(kind, eta, rng))
    assert_array_equal(fitted.coef_[4:], 0)
    assert_allclose(X @ fitted.coef_ + fitted.intercept_, eta, atol=0.45)


@ESTIMATORS
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_one_huge_feature(kind, options, container):
    X, y = sample(kind, 1500, 3)
    clean = model(kind).fit(X, y)
    X[7, 0] = 1e300
    fitted = model(kind, **options).fit(container(X), y)
    assert_allclose(parameters(fitted), parameters(clean), atol=0.15)
    assert np.isfinite(fitted.predict(container(X))).all()


@pytest.mark.parametrize("kind", ["gaussian", "huber", "poisson"])
@pytest.mark.parametrize("options", [{}, {"searched": True, "cv": 2}], ids=str)
def test_one_huge_response(kind, options):
    X, y = sample(kind, 1500, 3)
    y[7] = 1e300
    assert_allclose(parameters(model(kind, **options).fit(X, y)), [*truth(3), 0.3], atol=0.2)


@pytest.mark.parametrize("searched", [False, True])
def test_a_poisson_feature_in_the_thousands(searched):
    X, y = sample("poisson", 1000, 2)
    X[:, 0] = 5000 + 1000 * X[:, 0]
    fitted = model("poisson", searched=searched).fit(X, y)
    assert_allclose(fitted.coef_ * [1000, 1], truth(2), atol=0.1)
    assert fitted.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.parametrize("searched", [False, True])
@pytest.mark.parametrize("n_rare", [1, 3])
def test_a_very_rare_class(searched, n_rare):
    X, y = sample("gaussian", 1000, 2)[0], np.arange(1000) < n_rare
    with pytest.warns(SteadfitWarning, match=f"rarer class has only {n_rare} rows? of 1,000"):
        chances = model("logistic", searched=searched).fit(X, y).predict_proba(X)[:, 1]
    assert chances.mean() == pytest.approx(n_rare / 1000, rel=0.01)


@pytest.mark.parametrize("searched", [False, True])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("logistic", "because of separation"),
        ("weighted", "weighted likelihood is unbounded below"),
        ("exact", "exact likelihood has no maximum"),
    ],
)
def test_separation_gives_a_finite_fit_and_names_its_cause(kind, cause, searched):
    X = sample(kind, 100, 2)[0]
    X[:, 0] += 0.3 * np.sign(X[:, 0])
    y = X[:, 0] > 0
    with pytest.warns(SteadfitWarning, match=cause):
        fitted = model(kind, searched=searched).fit(X, y)
    assert np.abs(parameters(fitted)).max() < 100
    assert_array_equal(fitted.predict(X), y)


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_separation_in_one_category(kind):
    X, y = sample(kind, 1500, 3)
    is_in = np.arange(1500) < 20
    with pytest.warns(SteadfitWarning, match="separation"):
        fitted = model(kind).fit(np.column_stack([X, is_in]), y * ~is_in)
    assert_allclose(fitted.coef_[:3], truth(3), atol=0.2)
    assert -30 < fitted.coef_[3] < -3


@pytest.mark.parametrize("searched", [False, True])
def test_a_class_rarer_than_its_flips(searched):
    X, y = sample("gaussian")[0], np.arange(300) % 30 == 0
    with pytest.warns(SteadfitWarning, match="3.33% of the labels.*unbounded below"):
        fitted = model("weighted", searched=searched).fit(X, y)
    assert np.isfinite(parameters(fitted)).all()
    assert fitted.predict(X).mean() < 0.02


def test_counts_that_are_all_zero():
    X = sample("poisson")[0]
    with pytest.warns(SteadfitWarning, match="Every count is zero"):
        fitted = model("poisson").fit(X, np.zeros(300))
    assert fitted.predict(X).sum() == pytest.approx(0.5)


@pytest.mark.parametrize("kind", ["gaussian", "huber", "poisson"])
@pytest.mark.parametrize("options", [{}, {"searched": True, "cv": 2}], ids=str)
def test_a_constant_response(kind, options):
    X = sample(kind)[0]
    fitted = model(kind, **options).fit(X, np.full(300, 7.0))
    assert_allclose(fitted.predict(10 * X), 7)


def test_more_features_than_rows_and_no_penalty():
    X, y = sample("gaussian", 20, 50)
    with pytest.warns(SteadfitWarning, match="more coefficients"):
        fitted = model("gaussian", shrunk=False).fit(X, y)
    assert_allclose(fitted.predict(X), y, atol=1e-8)


def test_a_category_whose_effect_is_clipped_away_is_named():
    X, y = sample("gaussian")
    frame = pd.DataFrame({"size": X[:, 0], "penthouse": np.arange(300) < 10})
    with pytest.warns(SteadfitWarning, match="category penthouse"):
        ShrinkageRegressor().fit(frame, y + 50 * frame["penthouse"])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Shrinker(threshold=0), "threshold must be 'auto', a positive number"),
        (Shrinker("l2"), "norm must be"),
        (ShrinkageRegressor(feature_threshold=-1), "feature_threshold must be"),
        (ShrinkageRegressor(response_threshold=np.nan), "response_threshold must be"),
        (ShrinkageRegressorCV(response_threshold=[1, 0]), "response_threshold must be"),
        (ShrinkageRegressor(-1), "alpha must be"),
        (ShrinkageRegressor("auto"), "CV estimators can choose"),
        (ShrinkageRegressorCV([]), "alpha must be"),
        (ShrinkageRegressor(l1_ratio=2), "l1_ratio must be"),
        (ShrinkageRegressor(tol=0), "tol must be"),
        (ShrinkageRegressor(max_iter=0), "max_iter must be"),
        (ShrinkageRegressor(family="gamma"), "family must be"),
        (ShrinkageRegressor(family="poisson", loss="huber"), "needs family='gaussian'"),
        (ShrinkageClassifier(likelihood="full"), "likelihood must be"),
        (ShrinkageClassifier(flip_probability=0.5), "sum to less than 1"),
        (ShrinkageClassifierCV(flip_probability=(0.7, 0.3)), "sum to less than 1"),
        (ShrinkageClassifier(flip_probability=-0.1), "must be a probability"),
        (ShrinkageClassifier(flip_probability={"a": 0.1, "b": 0}), "keys are"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*sample("logistic"))


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        ("poisson", [1, 0, -2, 3], "negative at row 2"),
        ("logistic", list("abca"), "3 classes: a, b, c"),
        ("logistic", list("aaaa"), "only one class"),
        ("logistic", ["a", None, "b", "a"], "missing label, first at row 1"),
    ],
)
def test_a_bad_response_is_named(kind, y, message):
    with pytest.raises(ValueError, match=message):
        model(kind).fit(np.arange(4.0)[:, None], y)


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_mostly_zero_response_keeps_its_slopes(is_binary):
    X, latent = sample("gaussian", 1000, 3)
    y = 1.0 * (latent > 1.8) if is_binary else np.maximum(latent - 1.5, 0)
    assert (y == 0).mean() > 0.7
    plain = LinearRegression().fit(X, y).coef_
    assert_allclose(ShrinkageRegressorCV(cv=3).fit(X, y).coef_, plain, rtol=0.15)


def test_a_column_that_is_just_under_half_zeros_is_not_flattened():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=2000) * (np.arange(2000) >= 980)
    fitted = ShrinkageRegressor(1e-3).fit(x[:, None], x + rng.normal(size=2000))
    assert fitted.shrunk_mask_.mean() < 0.05
    assert fitted.coef_[0] == pytest.approx(1, abs=0.15)


def test_a_series_of_flip_probabilities_is_read_by_label():
    X, y = sample("weighted")
    fitted = ShrinkageClassifier(flip_probability=pd.Series({"b": 0.15, "a": 0.05}))
    assert_array_equal(fitted.fit(X, np.where(y, "b", "a")).flip_probability_, [0.05, 0.15])


def test_a_class_rarer_than_its_flips_is_not_blamed_on_shrinkage():
    X = sample("gaussian", 800, 4, seed=1, degrees=3)[0]
    with pytest.warns(SteadfitWarning) as caught:
        model("exact").fit(X, np.arange(800) < 2)
    assert [str(one.message)[:9] for one in caught] == ["One class"]
