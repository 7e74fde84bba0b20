import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from sklearn.linear_model import Lasso

from steadfit.core.solving import bisquare
from steadfit.core.solving.linear_algebra import regress
from steadfit.core.solving.reweighting import (
    Iterate,
    absolute_weights,
    dense_step,
    from_zero,
    moved_less_than,
    reweight,
    scheduled,
)

UNTIL_SETTLED = {"max_steps": 500, "is_settled": moved_less_than(1e-10)}


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    design = np.vstack([np.ones(120), rng.normal(size=(3, 120))])
    return design, np.array([1.0, 0.5, -0.5, 0]) @ design + rng.standard_t(2, size=120)


def huber(fit):
    return absolute_weights(fit.residuals, 1.0)


def test_a_dense_step_with_a_scale_gives_the_bisquare_fit_of_statsmodels(rows):
    design, y = rows
    fit = reweight(
        from_zero(design, y, lambda fit: np.ones(120), 1),
        lambda fit: bisquare.weights(fit.residuals / (4.685 * fit.scale)),
        dense_step(design, y),
        rescale=lambda residuals, scale: bisquare.median_scale(residuals, np.ones(120), 0),
        **UNTIL_SETTLED,
    )
    peer = sm.RLM(y, design.T, sm.robust.norms.TukeyBiweight()).fit(conv="coefs", tol=1e-12)
    assert fit.converged
    assert 1 < fit.n_steps < 500
    assert fit.coef == pytest.approx(peer.params, abs=1e-7)
    assert fit.scale == pytest.approx(peer.scale)
    assert fit.weights == pytest.approx(peer.weights, abs=1e-6)


def test_a_working_response_gives_poisson_regression(rows):
    design = rows[0]
    y = np.random.default_rng(1).poisson(np.exp(design.sum(axis=0) / 3))

    def step(fit, weights):
        coef = fit.coef + regress(design, fit.residuals, weights)
        return Iterate(coef, y / np.exp(coef @ design) - 1)

    start = Iterate(np.zeros(4), y - 1.0)
    fit = reweight(start, lambda fit: np.exp(fit.coef @ design), step, **UNTIL_SETTLED)
    assert fit.coef == pytest.approx(sm.GLM(y, design.T, sm.families.Poisson()).fit().params)


def test_a_penalised_step_minimises_the_penalised_huber_loss(rows):
    design, y = rows

    def step(fit, weights):
        lasso = Lasso(10 / weights.sum(), fit_intercept=False, tol=1e-12)
        coef = lasso.fit(design.T, y, weights).coef_
        return Iterate(coef, y - coef @ design)

    def objective(halves):
        residuals = y - (halves[:4] - halves[4:]) @ design
        return sm.robust.norms.HuberT(1.0).rho(residuals).sum() + 10 * halves.sum()

    best = minimize(objective, np.zeros(8), bounds=[(0, None)] * 8, tol=1e-14).x
    fit = reweight(Iterate(np.zeros(4), y), huber, step, **UNTIL_SETTLED)
    assert fit.coef == pytest.approx(best[:4] - best[4:], abs=1e-5)


def test_a_fit_that_runs_out_of_steps_says_so_whatever_its_start_said(rows):
    design, y = rows
    start = Iterate(np.zeros(4), y, n_steps=7, converged=True)
    for steps in (0, 2):
        fit = reweight(start, huber, dense_step(design, y), **UNTIL_SETTLED | {"max_steps": steps})
        assert (fit.n_steps, fit.converged) == (steps, False)


def test_a_falling_smoothing_leads_to_the_median():
    y = np.random.default_rng(0).exponential(size=31)
    schedule = [(1, smoothing) for smoothing in np.geomspace(1, 1e-8, 200)]
    assert scheduled(np.ones((1, 31)), y, np.ones(31), schedule).coef == pytest.approx(np.median(y))
