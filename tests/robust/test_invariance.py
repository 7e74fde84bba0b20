"""Changes to the input that must leave the fitted function alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import fit_quietly, plane, rms

from steadfit import RobustRegressor, SteadfitWarning, simulate
from steadfit.core import blocks
from steadfit.core.polynomial import monomial_powers
from steadfit.core.progress import Progress
from steadfit.robust.fit import fit_robust
from steadfit.robust.sample import Model


@pytest.fixture(params=[(25, 30), (400, 30), (1500, 3), (1500, 30)], ids=str)
def attacked(request):
    n, shift = request.param
    X, y, _ = simulate.leverage_cluster(*plane(n, seed=n)[:2], 0.15, leverage=3, shift=shift)
    return np.column_stack([X, np.arange(n) % 3 == 0]), y


@pytest.mark.parametrize("options", [{}, {"contamination": 0.05}, {"degree": 2}], ids=str)
def test_units_do_not_matter(attacked, options):
    X, y = attacked
    moved = X * [1e-6, -3, 1e5, -1] + [1e-5, 1e4, -7, 1]
    first, second = fit_quietly(X, y, **options), fit_quietly(moved, 9 - 250 * y, **options)
    assert_allclose((9 - second.predict(moved)) / 250, first.predict(X), atol=1e-6)
    assert second.scale_ == pytest.approx(250 * first.scale_)
    assert_array_equal(first.outlier_mask_, second.outlier_mask_)


def test_weights_are_repeat_counts_in_any_order(attacked):
    X, y = attacked
    rng = np.random.default_rng(0)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(counts))
    weighted, repeated = fit_quietly(X, y, counts), fit_quietly(X[rows], y[rows])
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-8)
    assert_allclose(weighted.weights_[rows], repeated.weights_, atol=1e-8)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_size_of_the_weights_does_not_matter(attacked, factor):
    X, y = attacked
    assert_allclose(fit_quietly(X, y, np.full(len(y), factor)).coef_, fit_quietly(X, y).coef_)


def test_the_size_of_the_blocks_does_not_matter(attacked, monkeypatch):
    whole = fit_quietly(*attacked)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
    assert_allclose(fit_quietly(*attacked).coef_, whole.coef_)


@pytest.mark.filterwarnings("ignore::steadfit.core.errors.CautionWarning")
def test_redundant_columns_are_named_and_change_nothing(attacked):
    X, y = attacked
    table = pd.DataFrame(X, columns=list("abcd"))
    padded = table.assign(inches=table.a / 2.54 + 3, other=1 - table.d, one=1.0)
    with pytest.warns(SteadfitWarning, match="Redundant columns: 'inches', 'other', 'one'"):
        model = RobustRegressor().fit(padded, y)
    assert_allclose(model.predict(padded), RobustRegressor().fit(X, y).predict(X), atol=1e-8)
    assert not model.coef_[4:].any()


def test_a_sampled_fit_is_repeatable_and_close_in_any_order():
    n = 200_000
    X, y, corrupted = simulate.leverage_cluster(*plane(n)[:2], 0.2, shift=50)
    model = RobustRegressor().fit(X, y)
    assert_array_equal(RobustRegressor().fit(X, y).coef_, model.coef_)
    for order in (np.argsort(~corrupted), np.argsort(y)):
        reordered = RobustRegressor().fit(X[order], y[order])
        assert rms(reordered.coef_ - model.coef_) < 0.1 / np.sqrt(n)
    assert rms(model.coef_ - [2, -1, 0.5]) < 3 / np.sqrt(n)


def test_a_large_fit_makes_few_passes():
    class Counting(blocks.ArrayBlocks):
        passes = 0

        def summarize(self, *arguments):
            self.passes += 1
            return super().summarize(*arguments)

    X, y, _ = simulate.leverage_cluster(*plane(300_000)[:2], shift=50)
    source = Counting(X, y, np.ones(len(y)), width=4, progress=Progress())
    model = Model(monomial_powers(3, 1), fit_intercept=True, precision=1e-14)
    fit_robust(source, model, contamination=None, seed=0, progress=Progress())
    assert source.passes <= 3
