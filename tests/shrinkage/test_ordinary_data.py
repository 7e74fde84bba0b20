"""Offsets, unlike units, and data that shrinkage should leave alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from shrinkage_samples import KINDS, model, parameters, response, sample, truth
from sklearn.base import clone
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold

from steadfit import ShrinkageRegressor, ShrinkageRegressorCV, SteadfitWarning
from steadfit.core.errors import InputError

FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "logistic": sm.families.Binomial(),
}


def with_offset(kind, n=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    offset = 0.5 * X[:, 0] + rng.uniform(-1, 1, n)
    return X, response(kind, X @ truth(3) + 0.3 + offset, rng), offset


@pytest.mark.parametrize("kind", FAMILIES)
def test_an_offset_gives_statsmodels_fit(kind):
    X, y, offset = with_offset(kind)
    weight = np.arange(400) % 3
    fitted = model(kind, shrunk=False).fit(X, y, weight, offset=offset)
    design = sm.add_constant(X, prepend=False)
    peer = sm.GLM(y, design, FAMILIES[kind], offset, freq_weights=weight).fit(tol=1e-12)
    assert_allclose(parameters(fitted), peer.params, atol=1e-7)
    means = (
        fitted.predict_proba(X, offset)[:, 1] if kind == "logistic" else fitted.predict(X, offset)
    )
    assert_allclose(means, peer.predict(design, offset=offset), atol=1e-6)
    assert_allclose(fitted.path(X, y, [0], weight, offset)[0][0], fitted.coef_, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_shrinkage_and_its_search_respect_an_offset(kind):
    X, y, offset = with_offset(kind, 3000)
    searched = model(kind, searched=True, alpha=[0.3, 0], feature_threshold=[3], cv=2)
    for one in (model(kind), searched):
        fitted = one.fit(X, y, offset=offset + 40)
        assert_allclose(parameters(fitted), [*truth(3), 0.3 - 40], atol=0.15)


@pytest.mark.parametrize(
    ("offset", "words"),
    [([0, 1], "X has 300 rows"), (-np.inf, "infinity, first at row 0"), ("a", "real numbers")],
)
def test_a_bad_offset_is_refused(offset, words):
    with pytest.raises(InputError, match=f"offset.*{words}"):
        ShrinkageRegressor().fit(*sample("gaussian"), offset=offset)


def test_standardize_is_the_elastic_net_on_standardised_columns():
    X, y = sample("gaussian")
    X = np.column_stack([X.clip(-3, 3) * [1e-4, 1, 1e3, 5, 1], y > 2])
    fitted = model("gaussian", shrunk=False, alpha=0.1, l1_ratio=0.7, standardize=True).fit(X, y)
    peer = ElasticNet(0.1, l1_ratio=0.7, tol=1e-13).fit(X / X.std(axis=0), y)
    assert_allclose(fitted.coef_ * X.std(axis=0), peer.coef_, atol=1e-8)


@pytest.mark.parametrize("kind", ["poisson", "logistic"])
def test_a_standardised_search_ignores_units_and_storage(kind):
    X, y = sample(kind, degrees=4, density=0.5)
    units = 10.0 ** np.array([-5, 4, 0, 2, -1])
    searched = model(kind, searched=True, standardize=True, feature_threshold=3, cv=2)
    plain = clone(searched).fit(X, y)
    assert_allclose(
        searched.fit(sparse.csc_array(X * units), y).coef_ * units, plain.coef_, atol=1e-6
    )
    assert_allclose(searched.alphas_, plain.alphas_)


def test_a_column_that_its_units_hold_back_is_named():
    X, y = sample("gaussian", 150, 150)
    X[:, 0] /= 1000
    with pytest.warns(SteadfitWarning, match="holds back x0 because of the units"):
        model("gaussian", searched=True, shrunk=False).fit(X, y)
    fitted = model("gaussian", searched=True, shrunk=False, standardize=True).fit(X, y)
    assert fitted.coef_[0] > 400


def test_a_pickle_without_the_new_argument_prints_clones_and_refits():
    X, y = sample("gaussian")
    old = ShrinkageRegressor(0.1).fit(X, y)
    del old.standardize
    assert repr(old) == "ShrinkageRegressor(alpha=0.1)"
    assert_array_equal(clone(old).fit(X, y).coef_, old.coef_)


def claims():
    """A table that is sorted by district, in which one small district has few policies."""
    rng = np.random.default_rng(2)
    district = np.arange(64) // 16
    size = 6.5 - district + rng.normal(size=64)
    X = np.column_stack([np.eye(4)[district, 1:], size])
    y = rng.poisson(np.exp(X @ [0.1, 0.25, 0.5, 1] - 1.5))
    return X, y, sm.GLM(y, sm.add_constant(X), FAMILIES["poisson"]).fit()


@pytest.mark.parametrize("kind", [ShrinkageRegressor, ShrinkageRegressorCV])
def test_clean_counts_keep_their_model(kind):
    X, y, peer = claims()
    assert_allclose(kind(family="poisson").fit(X, y).coef_, peer.params[1:], atol=0.05)


def test_a_stated_threshold_that_moves_light_tailed_data_draws_a_warning():
    X, y, _ = claims()
    stated = ShrinkageRegressor(0.01, family="poisson", feature_threshold=1.2)
    for call in (stated.fit, lambda X, y: stated.path(X, y, [0.01])):
        with pytest.warns(SteadfitWarning, match="no heavy tail.*x3 from 1.01 to"):
            call(X, y)


def test_only_the_unexpected_counts_are_clipped():
    rng = np.random.default_rng(0)
    group = np.arange(500) < 25
    X = np.column_stack([group, rng.normal(size=500)])
    y = rng.poisson(np.exp(X @ [3.5, 0.2] + 2))
    y[-2:] = 10_000
    fitted = ShrinkageRegressor(family="poisson", norm=None).fit(X, y)
    assert y[group].min() > fitted.response_bounds_[1]
    assert not fitted.clipped_mask_[group].any()
    assert fitted.clipped_mask_[-2:].all()
    assert_allclose(fitted.coef_, [3.5, 0.2], atol=0.06)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_only_a_sorted_table_is_shuffled(is_sorted):
    X, y = sample("gaussian")
    rows = X[:, 4].argsort() if is_sorted else slice(None)
    folds = KFold(5, shuffle=True, random_state=0) if is_sorted else KFold(5)
    first, second = (
        model("gaussian", searched=True, shrunk=False, alpha=[0.1], cv=cv).fit(X[rows], y[rows])
        for cv in (5, folds)
    )
    assert_array_equal(first.loss_path_, second.loss_path_)


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_separation_names_its_column(kind):
    X, y = sample(kind, d=2)
    frame = pd.DataFrame(X, columns=["height", "dose"]).assign(marker=(y == 0) & (X[:, 0] > 0))
    with pytest.warns(SteadfitWarning, match="separation: the column marker can"):
        model(kind).fit(frame, y)
