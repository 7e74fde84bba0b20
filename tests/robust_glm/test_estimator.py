"""The interface, maximum likelihood against statsmodels, and awkward input."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from glm_samples import FAMILIES, coefficients, distance, responses, sample
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import RobustGLM, RobustLogisticRegression, SteadfitWarning
from steadfit.core.errors import InputError

quiet = pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")


# The checks' responses are not zeros and ones, so the classifier stands for the binomial family.
@quiet
@parametrize_with_checks([RobustLogisticRegression(), RobustGLM("poisson"), RobustGLM("gamma")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_contamination_is_maximum_likelihood(family):
    X, y, _ = sample(family, 300)
    rng = np.random.default_rng(1)
    X, offset, weight = (
        X * [1, 1e3, 1e-3, 1] + 7,
        rng.normal(size=300) / 20,
        rng.integers(1, 4, 300),
    )
    model = RobustGLM(family, contamination=0).fit(X, y, weight, offset)
    peers = {
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
        "negative_binomial": sm.families.NegativeBinomial(alpha=model.dispersion_),
    }
    peer = sm.GLM(y, sm.add_constant(X), peers[family], offset=offset, freq_weights=weight)
    peer = peer.fit(tol_criterion="params", atol=1e-10)
    assert_allclose(coefficients(model), peer.params, rtol=1e-8, atol=1e-9)
    assert_allclose(model.predict(X, offset), peer.fittedvalues, rtol=1e-8)
    assert (model.fit_kind_, model.weights_.min()) == ("maximum likelihood", 1)
    if family in ("gamma", "poisson"):
        assert model.dispersion_ == pytest.approx(peer.pearson_chi2 / peer.df_resid, rel=1e-5)


def test_the_negative_binomials_dispersion_is_the_likeliest():
    X, y, _ = sample("negative_binomial", 400)
    peer = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=0, method="newton")
    model = RobustGLM("negative_binomial", contamination=0).fit(X, y)
    assert_allclose([*coefficients(model), model.dispersion_], peer.params, atol=1e-6)


@quiet
def test_successes_out_of_trials():
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(200, 2)), rng.integers(0, 40, 200)
    y = rng.binomial(trials, expit(X @ [1, -0.5]))
    used = trials > 0
    peer = sm.GLM(
        np.c_[y, trials - y][used], sm.add_constant(X[used]), sm.families.Binomial()
    ).fit()
    exact = RobustGLM(contamination=0).fit(X, y, trials=trials)
    assert_allclose(coefficients(exact), peer.params, atol=1e-8)
    swapped = np.flatnonzero((trials > 20) & (np.abs(X @ [1, -0.5]) > 1.2))[:8]
    y[swapped] = trials[swapped] - y[swapped]
    model = RobustGLM().fit(X, y, trials=trials)
    pulled = RobustGLM(contamination=0).fit(X, y, trials=trials)
    assert distance(model, exact) < distance(pulled, exact) / 3
    assert model.outlier_mask_[swapped].mean() > 0.8


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_overdispersion_is_reported_and_not_taken_for_outliers(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    if family == "poisson":
        y, trials = responses("negative_binomial", np.full(1500, np.log(8)), rng), None
    else:
        y, trials = rng.binomial(21, rng.beta(3, 6, 1500)), 21
    with pytest.warns(SteadfitWarning, match="overdispersed"):
        model = RobustGLM(family).fit(X, y, trials=trials)
    assert model.dispersion_ == pytest.approx(3, rel=0.1)
    assert model.outlier_mask_.mean() < 0.01


def test_the_classifier_is_the_binomial_fit():
    X, y, _ = sample("binomial", 300)
    model = RobustLogisticRegression().fit(X, np.where(y, "yes", "no"), offset=X[:, 1])
    expected = RobustGLM().fit(X, y, offset=X[:, 1]).predict(X, 0.5)
    assert_allclose(model.predict_proba(X, 0.5), np.c_[1 - expected, expected])


@pytest.mark.parametrize(
    ("family", "change", "words"),
    [
        ("binomial", {"y": [0, 1, 2, 3]}, "too large at row 2"),
        ("poisson", {"y": [0, -1, 2, -3]}, "negative at row 1"),
        ("gamma", {"y": [1, 1, 2, 0]}, "zero at row 3"),
        ("poisson", {"y": [0, 0, 0, 0]}, "y is 0 in every row"),
        ("binomial", {"y": [1, 1, 1, 1]}, "only one class"),
        ("binomial", {"y": [0, 1, 5, 1], "trials": [1, 2, 3, 4]}, "row 2 has 5 successes in 3"),
        ("poisson", {"trials": 3}, "trials is for family='binomial'"),
        ("poisson", {"offset": [0, -np.inf, 0, 0]}, "offset contains infinity, first at row 1"),
        ("poisson", {"offset": [0, 1]}, "offset has 2"),
    ],
)
def test_bad_input_is_named(family, change, words):
    with pytest.raises(InputError, match=words):
        RobustGLM(family).fit(np.arange(4.0)[:, None], **{"y": [0, 1, 0, 1]} | change)


@pytest.mark.parametrize("contamination", [0, "auto"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_is_finite_and_names_its_column(family, contamination):
    X, y, _ = sample(family, 300, 3)
    table = pd.DataFrame(X, columns=["age", "dose", "is_new"]).assign(is_new=np.arange(300) < 15)
    y[:15] = 0
    with pytest.warns(SteadfitWarning, match="Separation: 'is_new' predicts"):
        model = RobustGLM(family, contamination=contamination).fit(table, y)
    rest = RobustGLM(family, contamination=0).fit(X[15:, :2], y[15:])
    assert -20 < model.coef_[2] < -5
    assert_allclose(model.coef_[:2], rest.coef_, atol=0.02)


def test_classes_that_barely_overlap_are_not_penalised():
    X, y = (part[50:] for part in load_iris(return_X_y=True))
    peer = sm.Logit(y - 1, sm.add_constant(X)).fit(disp=0)
    assert_allclose(coefficients(RobustLogisticRegression().fit(X, y)), peer.params, rtol=0.03)


def test_complete_separation():
    X = np.random.default_rng(0).normal(size=(200, 3))
    with pytest.warns(SteadfitWarning, match="Separation: 'x1' predicts"):
        model = RobustLogisticRegression().fit(X, X[:, 1] > 0)
    assert np.abs(model.coef_).max() < 100
    assert model.score(X, X[:, 1] > 0) > 0.98


@pytest.mark.parametrize("n_rows", [3000, 60_000])
def test_a_very_rare_class_warns_and_is_kept(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    y = responses("binomial", np.log(12 / n_rows) + X[:, 0] / 2, rng)
    with pytest.warns(SteadfitWarning, match=f"very rare: {y.sum():.0f} cases"):
        model = RobustGLM().fit(X, y)
    peer = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    assert not model.outlier_mask_.any()
    assert (np.abs(coefficients(model) - peer.params) < 0.1 * peer.bse).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("wild", [99999, 1e300])
def test_a_wild_cell_or_response_gives_the_ordinary_fit(family, wild):
    X, y, _ = sample(family, 300)
    expected = RobustGLM(family, contamination=0).fit(X[3:], y[3:])
    X[:2, 0], y[2] = [wild, -wild], y[2] if family == "binomial" else wild
    model = RobustGLM(family).fit(X, y)
    assert distance(model, expected) < 0.03
    assert model.outlier_mask_[2] or family == "binomial"


def test_mostly_zero_counts_give_the_ordinary_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2)) * [3000, 1] + [20_000, 0]
    y = responses("poisson", X[:, 0] / 6000 - 6, rng)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    assert (y == 0).mean() > 0.9
    assert (
        np.abs(coefficients(RobustGLM("poisson").fit(X, y)) - peer.params) < 0.1 * peer.bse
    ).all()


def test_a_stated_contamination_limits_the_rows_that_are_removed():
    X, y, _ = sample("gamma", 500)
    y[:50] *= 100
    assert (
        distance(RobustGLM("gamma", contamination=0.15).fit(X, y), RobustGLM("gamma").fit(X, y))
        == 0
    )
    with pytest.warns(SteadfitWarning, match="More rows look corrupt"):
        model = RobustGLM("gamma", contamination=0.02).fit(X, y)
    kept = model.weights_ > 0
    assert (model.fit_kind_, (~kept).sum(), kept[50:].all()) == ("trimmed", 10, True)
    assert distance(model, RobustGLM("gamma", contamination=0).fit(X[kept], y[kept])) < 1e-8
