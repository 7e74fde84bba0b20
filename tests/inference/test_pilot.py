"""One pass with a sample's leverages must give what two passes give, or else make the second."""

from dataclasses import replace

import numpy as np
import pytest
from inference.studies import fitted
from numpy.testing import assert_allclose

from steadfit.core.blocks import ArrayBlocks
from steadfit.core.progress import Progress
from steadfit.inference.sandwich import infer

N_ROWS = 150_000


class Counting:
    def __init__(self, source):
        self.source, self.n_passes = source, 0

    def summarize(self, *arguments):
        self.n_passes += 1
        return self.source.summarize(*arguments)


@pytest.fixture(scope="module")
def long_fit():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, N_ROWS))
    X = np.column_stack([x, 100 + x + z / 10, rng.random(N_ROWS) < 0.2, 2 * x])
    y = X[:, :3].sum(axis=1) + noise * (1 + X[:, 2] / 2) + 30 * (rng.random(N_ROWS) < 0.05)
    return X, y, *fitted(X, y)[1:]


def passes_to_agree(source, fit, rtol):
    counting = Counting(source)
    own, exact = infer(counting, fit, [[0, 1]]), infer(source, fit.without_rows, [[0, 1]])
    assert_allclose(own.std_error, exact.std_error, rtol=rtol)
    assert_allclose(own.df, exact.df, rtol=10_000 * rtol)
    assert own.tests[0].statistic == pytest.approx(exact.tests[0].statistic, rel=10 * rtol)
    assert own.r_squared == pytest.approx(exact.r_squared, rel=1e-12)
    assert_allclose(own.uncertainty.noise.quantiles, exact.uncertainty.noise.quantiles, atol=0.01)
    return counting.n_passes


def test_a_long_table_takes_one_pass(long_fit):
    *_, fit, source = long_fit
    assert passes_to_agree(source, fit, rtol=1e-5) == 1


def test_a_misleading_sample_costs_only_the_second_pass(long_fit):
    *_, fit, source = long_fit
    drawn = fit.survey.drawn
    rows = replace(drawn.rows, weight=drawn.rows.weight * (1 + 2 * drawn.rows.X[:, 2]))
    fit = replace(fit, survey=replace(fit.survey, drawn=replace(drawn, rows=rows)))
    assert passes_to_agree(source, fit, rtol=1e-12) == 2


def test_a_row_of_high_leverage_outside_the_sample_is_noticed(long_fit):
    X, y, fit, _ = long_fit
    X, y = X.copy(), y.copy()
    X[0] = [120, 220, 0, 240]
    y[0] = fit.polynomial.evaluate(X[:1])[0] + 1
    source = ArrayBlocks(X, y, np.ones(N_ROWS), width=5, progress=Progress())
    assert passes_to_agree(source, fit, rtol=1e-12) == 2
