"""The bound that needs no solver, and the rows that it settles, against enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from trimmed_optimum import best_squared, clustered, fit_sos, trimmed_loss, with_ones

from steadfit import SoSRegressor, SteadfitWarning
from steadfit.core.progress import Progress
from steadfit.core.solving.basis import Rows
from steadfit.sos import hierarchy, size
from steadfit.sos.bounds.closed_form import minorants
from steadfit.sos.bounds.kept_gram import kept_grams
from steadfit.sos.bounds.settling import closed_form_bound
from steadfit.sos.relaxation.frame import Frame, Settled
from steadfit.sos.relaxation.trimmed import TrimmedProblem

KINDS = ["normal", "heavy", "ties", "cluster", "two lines", "rare", "scales"]


def sample(kind, rng, n=20):
    X, noise = rng.normal(size=(n, rng.integers(1, 3))), rng.normal(size=n)
    if kind == "heavy":
        X, noise = rng.standard_t(2, X.shape), rng.standard_t(1, n)
    if kind == "ties":
        X, noise = (2 * X).round(), noise.round()
    if kind == "cluster":
        X[:2] += rng.uniform(0, 8)
        noise[:2] += rng.uniform(0, 20)
    if kind == "two lines":
        X[:4, 0], noise[:4] = 4, [3, 3.1, -3, -3.1]
    if kind == "rare":
        level = np.repeat([0, 1, 2], [2, 9, 9])[rng.permutation(n)]
        X = np.column_stack([X[:, 0], level == 1, level == rng.choice([0, 2])])
    if kind == "scales":
        X, noise = X * 10.0 ** rng.integers(-2, 3), 1e-9 * noise
        noise[0] = 1e20
    return with_ones(X), X.sum(axis=1) + noise


def enumerated(Z, y, k):
    """The least trimmed loss, and the rows that give it."""
    kept = np.array(list(combinations(range(len(y)), len(y) - k)))
    residuals = y[kept][..., None] - Z[kept] @ (np.linalg.pinv(Z[kept]) @ y[kept][..., None])
    losses = np.square(residuals).sum(axis=(1, 2)) / len(y)
    return losses.min(), kept[losses.argmin()]


def merged(Z, y, counts, k):
    n = counts.sum()
    return TrimmedProblem(Rows(Z.T, y), counts / n, 1 - k / n, False, np.inf, np.eye(Z.shape[1]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_and_the_settled_rows_hold_about_any_centre(kind):
    rng, ratios, n_settled = np.random.default_rng(0), [], 0
    for trial in range(12):
        (Z, y), k = sample(kind, rng), 1 + trial % 2
        counts = 1 + (rng.random(len(y)) < 0.2) * (np.arange(len(y)) > 0)
        rows = np.arange(len(y)).repeat(counts)
        optimum, kept = enumerated(Z[rows], y[rows], k)
        problem, center = merged(Z, y, counts, k), np.linalg.lstsq(Z[rows[kept]], y[rows[kept]])[0]
        center += (trial % 3) * 0.1 * np.sqrt(optimum) * rng.normal(size=len(center))
        bound, settled = closed_form_bound(Frame.around(problem, center), 1e-4, np.inf, Progress())
        times_kept = np.bincount(rows[kept], minlength=len(y))
        assert bound <= optimum
        assert (times_kept == counts)[settled.kept].all()
        assert not times_kept[settled.dropped].any()
        ratios.append(bound / optimum)
        n_settled += np.count_nonzero(~settled.doubtful)
    assert max(ratios) > 0.7
    assert n_settled or kind == "rare"


@pytest.mark.parametrize("kind", KINDS[:5])
def test_every_minorant_is_below_the_loss_everywhere(kind):
    rng = np.random.default_rng(1)
    Z, y = sample(kind, rng, n=200)
    problem = merged(Z, y, np.ones(200), 10)
    frame = Frame.around(problem, problem.concentrate(np.zeros(Z.shape[1])))
    steps = rng.normal(size=(300, Z.shape[1])) * np.geomspace(0.01, 100, 300)[:, None]
    quadratics = list(minorants(frame.relaxation(2, Settled.none(problem))))
    assert quadratics
    for one in quadratics:
        coefs = with_ones(one.center + steps @ one.axes) @ frame.axes
        below = frame.in_problem_units(one.least + np.square(steps).sum(axis=1))
        assert (below <= trimmed_loss(y - coefs @ Z.T, 0.05)).all()


@pytest.mark.parametrize("kind", KINDS[:5])
def test_no_removal_leaves_less_than_a_kept_gram(kind):
    rng = np.random.default_rng(2)
    Z, _ = sample(kind, rng)
    counts = rng.integers(1, 3, size=len(Z))
    rows = Z.repeat(counts, axis=0)
    gone = rows[np.array(list(combinations(range(len(rows)), 2)))]
    bounds = list(kept_grams(Z.T, counts * 1.0, 2))
    for bound in bounds:
        assert np.linalg.eigvalsh(rows.T @ rows - gone.mT @ gone - bound).min() >= 0
    assert np.linalg.eigvalsh(bounds[-1])[0] > 0


def test_the_fourth_moment_bound_is_attained_by_two_sizes():
    z = np.append(np.ones(90), np.full(10, 1.2))
    assert list(kept_grams(z[None], np.ones(100), 10))[-1] == pytest.approx(90)


@pytest.mark.parametrize("solver", size.SOLVERS)
def test_a_program_on_the_doubtful_rows_proves_the_optimum_of_all(monkeypatch, solver):
    def counted(program, deadline):
        n_rows.append(len(program.rows.share))
        return solve(program, deadline)

    n_rows, solve = [], size.SOLVERS[solver]
    monkeypatch.setitem(size.SOLVERS, solver, counted)
    X, y, _ = clustered(50, 1, seed=0, contamination=0.02)
    optimum, coef = best_squared(X, y, 0.06)
    model = SoSRegressor(0.06, solver=solver).fit(X, y)
    assert 0 < max(n_rows) < 25
    assert 0.995 * optimum < model.lower_bound_ <= optimum
    assert_allclose([model.intercept_, *model.coef_], coef, atol=0.02)
    assert model.weights_.sum() == pytest.approx(47, abs=0.05)


def test_admm_is_skipped_once_order_2_is_loose(monkeypatch):
    monkeypatch.setattr(size, "MOST_INTERIOR_POINT_WORK", 0)
    monkeypatch.setitem(size.SOLVERS, "admm", None)
    X, y, _ = clustered(20, 1, contamination=0)
    assert fit_sos(X, y, contamination=0.2).moments_.order == 4


@pytest.mark.parametrize(("present", "stated"), [(0.05, 0.06), (0.1, 0.1)])
@pytest.mark.parametrize("lowest_order", [2, 4])
def test_a_far_cluster_is_proved_past_the_programs_limits(present, stated, lowest_order):
    X, y, corrupted = clustered(10_000, 19, contamination=present)
    model = SoSRegressor(stated, lowest_order=lowest_order).fit(X, y)
    assert model.gap_ < 0.01
    assert model.objective_ == pytest.approx(trimmed_loss(y - model.predict(X), stated))
    assert not model.weights_[corrupted].any()
    assert (model.moments_.order, model.moments_.is_point_mass) == (2, True)


@pytest.mark.parametrize(("loss", "least", "most"), [("squared", 0.01, 0.3), ("absolute", 1, 1)])
def test_a_gap_that_only_a_huge_program_could_close_is_reported(loss, least, most):
    X, y, _ = clustered(5_000, 19, contamination=0)
    with pytest.warns(SteadfitWarning, match="programs .* are too large.*time limit"):
        model = SoSRegressor(loss=loss).fit(X, y)
    assert least <= model.gap_ <= most
    assert_allclose(model.coef_, np.linalg.lstsq(with_ones(X), y)[0][1:], atol=0.15)


def test_a_time_limit_lets_a_long_program_begin(monkeypatch):
    monkeypatch.setattr(hierarchy, "SHORT_WAIT", 0)
    monkeypatch.setattr(hierarchy, "LONG_WAIT", 0)
    X, y, _ = clustered(20, 1, contamination=0)
    hurried, patient = (fit_sos(X, y, contamination=0.2, time_limit=one) for one in (None, 600))
    assert hurried.lower_bound_ < patient.lower_bound_


def test_a_rare_baseline_of_a_real_factor_leaves_a_bound():
    table = sm.datasets.fair.load_pandas()
    X = pd.get_dummies(table.exog, columns=["occupation", "occupation_husb"], drop_first=True)
    assert (table.exog["occupation"] == 1).mean() < 0.01
    assert 0 < fit_sos(X, table.endog, contamination=0.01).gap_ < 0.03
