"""Tables longer than the sample, Dask input, and standard errors."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from glm_samples import FAMILIES, coefficients, distance, sample
from numpy.testing import assert_allclose, assert_array_equal

from steadfit import RobustGLM
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.inference.scores import ErrorModel
from steadfit.robust_glm.finish import passes
from steadfit.robust_glm.fit import maximum_likelihood
from steadfit.robust_glm.scores import infer


class Counting(ArrayBlocks):
    def __init__(self, X, y, **more):
        super().__init__(X, y, np.ones(len(y)), width=40, progress=Progress(), **more)
        self.labels = []

    def summarize(self, label, summary, merge):
        self.labels.append(label)
        return super().summarize(label, summary, merge)


def fit_blocks(source, family, n_features=4, **options):
    model = RobustGLM(family, **options)
    model._expect_columns([f"x{column}" for column in range(n_features)])
    return model, model._fit_blocks(source, 1e-14)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("is_quick", [False, True])
def test_a_few_passes_reach_the_fit_of_all_clean_rows(family, is_quick, monkeypatch):
    if is_quick:
        monkeypatch.setattr(passes, "LEAST_PART_ROWS", 0)
        monkeypatch.setattr(passes, "HESSIAN_ERROR", 0.1)
    X, y, _ = sample(family, 100_000)
    expected = RobustGLM(family, contamination=0).fit(X[2000:], y[2000:])
    X[:2000, 0], y[:2000] = 30, 0.0 if family == "binomial" else 1.0
    model, _ = fit_blocks(source := Counting(X, y), family)
    assert len(source.labels) <= 3
    assert ("A part of the rows" in source.labels) == is_quick
    # The sample's own error is about ten times this.
    assert distance(model, expected) < (0.005 if family == "binomial" else 0.001)
    assert model.dispersion_ == pytest.approx(expected.dispersion_, rel=0.05)
    assert model.outlier_mask_[:2000].all()


def test_maximum_likelihood_beside_a_fit_feels_a_row_that_the_sample_lacks():
    X, y, _ = sample("poisson", 30_000)
    y[123] = 99999
    _, fit = fit_blocks(source := Counting(X, y), "poisson")
    assert fit.survey.drawn.rows.y.max() < 99999
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    usual = maximum_likelihood(source, fit)
    assert (usual.kind, usual.converged, usual.is_separated) == ("maximum likelihood", True, False)
    assert_allclose(np.hstack(usual.polynomial.in_raw_units()), peer.params, atol=2e-3)


@pytest.mark.parametrize("family", ["binomial", "gamma"])
def test_a_long_tables_errors_take_one_pass_and_agree_with_two(family):
    X, y, _ = sample(family, 60_000, n_features=2)
    _, fit = fit_blocks(Counting(X, y), family, n_features=2)
    sources = Counting(X, y), Counting(X, y)
    quick, full = (infer(*pair, []) for pair in zip(sources, (fit, fit.without_rows), strict=True))
    assert [len(source.labels) for source in sources] == [1, 2]
    assert_allclose(quick.std_error, full.std_error, rtol=3e-4)


def test_blocks_name_the_first_row_outside_the_range():
    X, y, _ = sample("poisson", 20_000)
    y[15_001] = -1
    with pytest.raises(InputError, match="negative at row 15001"):
        fit_blocks(Counting(X, y), "poisson")


def test_dask_input_gives_the_same_fit_lazily():
    rng = np.random.default_rng(0)
    X, offset, trials = rng.normal(size=(900, 2)), rng.normal(size=900), rng.integers(1, 9, 900)
    y = rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0] - offset)))
    expected = RobustGLM().fit(X, y, None, offset, trials)
    lazy_X, lazy_offset = da.from_array(X, (250, 2)), da.from_array(offset, 400)
    model = RobustGLM().fit(lazy_X, da.from_array(y, 250), None, lazy_offset, trials)
    assert_allclose(coefficients(model), coefficients(expected), atol=1e-9)
    assert_array_equal(model.outlier_mask_.compute(), expected.outlier_mask_)
    assert_allclose(model.predict(lazy_X, lazy_offset).compute(), expected.predict(X, offset))


@pytest.mark.filterwarnings("ignore:The response is overdispersed")
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_standard_errors_are_the_sandwich_of_the_clean_rows(family, is_clustered):
    X, y, _ = sample("negative_binomial" if family == "poisson" else family, 2000)
    groups = np.arange(2000) // 8
    if is_clustered:  # Half of each cluster's rows are copies.
        X[1::2], y[1::2] = X[::2], y[::2]
    peers = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
    peer = sm.GLM(
        y[80:],
        sm.add_constant(X[80:]),
        peers.get(family, sm.families.Gamma(sm.families.links.Log())),
    )
    options = (
        {"cov_type": "cluster", "cov_kwds": {"groups": groups[80:]}}
        if is_clustered
        else {"cov_type": "HC0"}
    )
    expected = peer.fit(**options).bse
    X[:80, 0], y[:80] = 25, 0.0 if family == "binomial" else 1.0
    errors = ErrorModel(cluster=("firm",) * is_clustered)
    for first, contamination in [(0, "auto"), (80, 0)]:
        source = Counting(X[first:], y[first:], clusters=groups[first:, None])
        _, fit = fit_blocks(source, family, contamination=contamination)
        assert_allclose(
            infer(source, fit, [], errors).std_error, expected, rtol=0.08 if first == 0 else 0.02
        )
