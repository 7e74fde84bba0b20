"""``lower_bound_`` against enumeration, whatever the solver does."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from trimmed_optimum import (
    best_absolute,
    best_squared,
    clustered,
    fit_sos,
    standardized,
    trimmed_loss,
)

from steadfit import SolverError, SoSRegressor, SteadfitWarning
from steadfit.sos import size
from steadfit.sos.bounds import settling

SOLVERS = list(size.SOLVERS)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def programs_alone(monkeypatch):
    """The closed form would settle most of these before any solver ran."""
    monkeypatch.setattr(settling, "MOST_ROUNDS", 0)


@pytest.mark.parametrize("order", [2, 4, 6])
@pytest.mark.parametrize("seed", range(4))
def test_a_far_cluster_is_solved_at_each_order(order, seed):
    X, y, corrupted = clustered(20 + 3 * seed, 1 + seed % 2, seed=seed)
    optimum, coef = best_squared(X, y, 0.1)
    model = SoSRegressor(order=order, lowest_order=order).fit(X, y)
    assert 0.99 * optimum < model.lower_bound_ <= optimum
    assert model.objective_ == pytest.approx(trimmed_loss(y - model.predict(X), 0.1))
    assert model.gap_ == pytest.approx(1 - model.lower_bound_ / model.objective_, abs=1e-9)
    assert_allclose([model.intercept_, *model.coef_], coef, atol=1e-3)
    assert_allclose(model.weights_, ~corrupted, atol=1e-3)
    assert model.moments_.order == order
    assert not model.moments_.is_point_mass


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_is_safe_where_the_relaxation_is_loose(seed):
    X, y, _ = clustered(16, 2, seed=seed, contamination=0.25, leverage=1 + seed, shift=3)
    model = fit_sos(X, y, contamination=0.25, order=2 + 2 * (seed % 2))
    optimum = best_squared(X, y, 0.25)[0]
    assert 0 <= model.lower_bound_ <= optimum <= model.objective_ * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_agrees_with_enumeration(solver, seed):
    X, y, _ = clustered(25, 2, seed=seed, leverage=3, shift=4 + 20 * seed)
    optimum = best_squared(X, y, 0.1)[0]
    model = fit_sos(X, y, solver=solver, lowest_order=4)
    reference = fit_sos(X, y, solver="scs", lowest_order=4)
    assert 0.9 * optimum < model.lower_bound_ <= optimum
    assert model.lower_bound_ == pytest.approx(reference.lower_bound_, rel=5e-3)
    assert_allclose(model.coef_, reference.coef_, atol=0.03)


def patched(monkeypatch, name, change):
    solver = size.SOLVERS[name]
    monkeypatch.setitem(size.SOLVERS, name, lambda *arguments: change(solver(*arguments)))


@pytest.mark.parametrize(
    ("solver", "steps"),
    [*(("interior-point", steps) for steps in (1, 4, 8, 12)), ("admm", 1), ("admm", 2), ("scs", 1)],
)
def test_the_bound_is_safe_when_the_solver_is_stopped(monkeypatch, solver, steps):
    patched(monkeypatch, solver, lambda points: islice(points, steps))
    for seed in range(4):
        X, y, _ = clustered(22, 2, seed=seed, leverage=4, shift=6 + 10 * seed)
        model = fit_sos(X, y, solver=solver, lowest_order=4, pilot=LinearRegression())
        assert model.lower_bound_ <= best_squared(X, y, 0.1)[0]


@pytest.mark.parametrize("error", [1e-6, 1e-3, 0.1])
def test_a_solver_that_overstates_its_multipliers_is_not_believed(monkeypatch, error):
    def overstated(point):
        prices = point.prices * np.where(np.arange(len(point.prices)) < 15, 1 + error, 1)
        return replace(point, prices=prices, value=point.value * (1 + error))

    patched(monkeypatch, "interior-point", lambda points: map(overstated, points))
    X, y, _ = clustered()
    optimum = best_squared(X, y, 0.1)[0]
    assert (error < 1e-4) * 0.99 * optimum <= fit_sos(X, y, lowest_order=4).lower_bound_ <= optimum


def test_multipliers_that_cannot_be_verified_give_zero_and_a_warning(monkeypatch):
    def negated(point):
        return replace(point, prices=-point.prices)

    patched(monkeypatch, "interior-point", lambda points: map(negated, points))
    with pytest.warns(SteadfitWarning, match="no lower bound could be verified"):
        model = SoSRegressor().fit(*clustered()[:2])
    assert (model.lower_bound_, model.gap_) == (0, 1)


def test_the_interior_point_method_takes_over_if_admm_proves_nothing(monkeypatch):
    def negated(points):
        for point in points:
            rounds.append(point)
            yield replace(point, prices=-point.prices)

    rounds = []
    patched(monkeypatch, "admm", negated)
    monkeypatch.setattr(size, "MOST_INTERIOR_POINT_WORK", 0)
    X, y, _ = clustered(20, 1)
    optimum = best_squared(X, y, 0.1)[0]
    assert 0.99 * optimum < SoSRegressor(lowest_order=4).fit(X, y).lower_bound_ <= optimum
    assert 0 < len(rounds) < 10


def test_a_solver_that_fails_is_an_error(monkeypatch):
    patched(monkeypatch, "interior-point", lambda points: iter(()))
    with pytest.raises(SolverError, match="could not take a step"):
        SoSRegressor().fit(*clustered()[:2])


@pytest.mark.parametrize(
    "pilot", [LinearRegression(), DummyRegressor(strategy="constant", constant=1e3)]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_wrong_pilot_leads_to_the_same_optimum(pilot, seed):
    X, y, _ = clustered(seed=seed, leverage=20, shift=100)
    optimum, coef = best_squared(X, y, 0.1)
    model = SoSRegressor(pilot=pilot, lowest_order=4).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], coef, atol=1e-3)
    assert 0.99 * optimum < model.lower_bound_ <= optimum


def test_a_wrong_pilot_is_overcome_where_admm_goes_first(monkeypatch):
    monkeypatch.setattr(size, "MOST_INTERIOR_POINT_WORK", 0)
    X, y, _ = clustered(20, 1, seed=3, leverage=20, shift=100)
    optimum = best_squared(X, y, 0.1)[0]
    model = SoSRegressor(pilot=LinearRegression(), lowest_order=4).fit(X, y)
    assert 0.99 * optimum < model.lower_bound_ <= optimum


@pytest.mark.parametrize(("order", "seed"), [(2, 0), (4, 0), (4, 1), (4, 2), (4, 3), (6, 1)])
def test_absolute_loss_against_brute_force(order, seed):
    X, y, _ = clustered(20, 1 + seed // 2, seed=seed, leverage=2, shift=30)
    optimum = best_absolute(X, y, 0.1)[0]
    norm = np.linalg.norm(best_absolute(*standardized(X, y)[:2], 0.1)[1])
    model = fit_sos(X, y, loss="absolute", order=order, norm_bound=1.01 * norm)
    assert model.objective_ == pytest.approx(trimmed_loss(y - model.predict(X), 0.1, power=1))
    assert model.lower_bound_ <= optimum <= model.objective_ * (1 + 1e-9)
    assert order == 2 or (model.gap_ < 0.05 and model.objective_ < 1.02 * optimum)


def test_the_default_norm_bound_holds_the_best_absolute_fit():
    X, y, _ = clustered(40, 1, leverage=2)
    optimum = best_absolute(X, y, 0.1)[0]
    norm = np.linalg.norm(best_absolute(*standardized(X, y)[:2], 0.1)[1])
    model = fit_sos(X, y, loss="absolute")
    assert norm < model.norm_bound_ < 2 * norm
    assert 0.9 * optimum < model.lower_bound_ <= optimum


@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
def test_a_binding_norm_bound_against_a_grid(loss, power):
    X, y, _ = clustered(20, 1, leverage=2)
    with pytest.warns(SteadfitWarning, match="touches its norm bound"):
        model = SoSRegressor(loss=loss, norm_bound=0.4).fit(X, y)
    Z, response, unit = standardized(X, y)
    disc = np.outer(np.linspace(0, 0.4, 41), np.exp(2j * np.pi * np.arange(2000) / 2000)).ravel()
    residuals = response - disc.real[:, None] - np.outer(disc.imag, Z)
    best = trimmed_loss(residuals, 0.1, power).min() * unit**power
    assert model.coef_norm_ <= 0.4 + 1e-12
    assert 0.99 * best < model.lower_bound_ <= best
    assert model.objective_ == pytest.approx(best, rel=0.01)


def test_a_time_limit_returns_a_good_fit_and_an_honest_gap():
    X, y, _ = clustered()
    with pytest.warns(ConvergenceWarning, match="time limit.*the bound is 0"):
        model = SoSRegressor(time_limit=1e-6).fit(X, y)
    assert model.objective_ == pytest.approx(best_squared(X, y, 0.1)[0])
    assert (model.lower_bound_, model.gap_) == (0, 1)
    assert model.moments_.is_point_mass


def test_faint_noise_keeps_both_bounds_safe_and_only_squared_loss_tight():
    X, y, corrupted = clustered(20, 1)
    y = np.where(corrupted, y, X[:, 0] + 1e-5 * np.random.default_rng(1).normal(size=20))
    with pytest.warns(ConvergenceWarning, match="squared loss"):
        assert SoSRegressor(loss="absolute").fit(X, y).lower_bound_ <= best_absolute(X, y, 0.1)[0]
    optimum = best_squared(X, y, 0.1)[0]
    assert 0.99 * optimum < SoSRegressor().fit(X, y).lower_bound_ <= optimum


def test_a_loose_relaxation_warns():
    X, y, _ = clustered(40, 2, contamination=0.3, leverage=3, shift=3)
    with pytest.warns(SteadfitWarning, match="order 2 is loose"):
        assert SoSRegressor(0.3, order=2).fit(X, y).gap_ > 0.1
