import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import median_abs_deviation

from steadfit import Shrinker

NORMS = ["l4", "elementwise"]


def heavy(n=200, d=4):
    return np.random.default_rng(0).standard_t(2, (n, d))


def by_definition(U, norm, threshold):
    if norm == "elementwise":
        return U.clip(-threshold, threshold)
    return U * np.minimum(1, threshold / np.linalg.norm(U, 4, axis=1, keepdims=True))


@pytest.mark.parametrize("norm", NORMS)
def test_without_standardising_it_is_the_papers_operator(norm):
    X = heavy()
    shrunk = Shrinker(norm, 2.0, standardize=False).fit_transform(X)
    assert_allclose(shrunk, by_definition(X, norm, 2.0))


@pytest.mark.parametrize("norm", NORMS)
def test_the_operator_acts_on_robust_scores(norm):
    X = heavy(n=2001) * [1, 10, 1e-3, 1e6] + [0, 5, -3, 1e7]
    shrinker = Shrinker(norm, 2.0).fit(X)
    assert_allclose(shrinker.center_, np.median(X, axis=0))
    assert_allclose(shrinker.scale_, median_abs_deviation(X, scale="normal"), rtol=0.01)
    before, after = ((M - shrinker.center_) / shrinker.scale_ for M in (X, shrinker.transform(X)))
    assert_allclose(after, by_definition(before, norm, 2.0), atol=1e-9)


def test_automatic_thresholds_follow_the_rates():
    X = heavy(n=500, d=20)
    shrinker = Shrinker().fit(X)
    norms = np.linalg.norm((X - shrinker.center_) / shrinker.scale_, 4, axis=1)
    assert shrinker.threshold_ == pytest.approx((500 / np.log(500)) ** 0.25 * np.median(norms))
    assert Shrinker("elementwise").fit(X).threshold_ == pytest.approx((500 / np.log(20)) ** 0.25)


@pytest.mark.parametrize("norm", NORMS)
def test_dummies_constants_and_the_input_are_left_alone(norm):
    X = np.column_stack([heavy(), np.arange(200) < 3, np.full(200, 7.0)])
    original = X.copy()
    shrunk = Shrinker(norm, 1.5).fit_transform(X)
    assert_array_equal(X, original)
    assert_array_equal(shrunk[:, 4:], X[:, 4:])
    assert_allclose(shrunk[:, :4], Shrinker(norm, 1.5).fit_transform(X[:, :4]))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_input_stays_sparse_and_agrees_with_dense(norm, container):
    rng = np.random.default_rng(1)
    X = (heavy() + np.array([0, 0, 0, 4])) * (rng.random((200, 4)) < [0.05, 0.3, 1, 0.9])
    shrunk = Shrinker(norm, 1.5).fit_transform(container(X))
    assert isinstance(shrunk, container)
    assert shrunk.nnz <= 2 * np.count_nonzero(X)
    assert_allclose(shrunk.toarray(), Shrinker(norm, 1.5).fit_transform(X), atol=1e-12)


@pytest.mark.parametrize("norm", NORMS)
def test_a_huge_cell_lands_on_the_threshold(norm):
    X = heavy()
    X[0, 0] = -1e300
    shrinker = Shrinker(norm).fit(X)
    score = (shrinker.transform(X)[0, 0] - shrinker.center_[0]) / shrinker.scale_[0]
    assert score == pytest.approx(-shrinker.threshold_)


def test_a_frame_keeps_its_names_and_index():
    frame = pd.DataFrame(heavy(), columns=list("abcd"), index=np.arange(200) * 2)
    shrinker = Shrinker().set_output(transform="pandas")
    shrunk = shrinker.fit_transform(frame)
    assert list(shrunk.columns) == list(shrinker.get_feature_names_out()) == list("abcd")
    assert shrunk.index.equals(frame.index)
