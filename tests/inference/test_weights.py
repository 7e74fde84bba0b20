"""Frequency, precision and survey weights, in the fit, the flags and the intervals."""

import numpy as np
import pytest
import statsmodels.api as sm
from inference.studies import fitted, study

from steadfit.core.blocks import Block
from steadfit.core.errors import InputError
from steadfit.inference.sandwich import infer
from steadfit.robust import sample


def precise(n, seed=0, spread=2.0):
    """The noise's variance is 1 / weight, and the second feature is a dummy."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=n), rng.random(n) < 0.3])
    weight = rng.lognormal(0, spread, n)
    return X, 1 + X @ [2, -1] + rng.normal(size=n) / np.sqrt(weight), weight


@pytest.mark.parametrize("weight_type", ["precision", "survey"])
def test_least_squares_is_weighted_least_squares_with_hc2(weight_type):
    X, y, weight = precise(80)
    estimate, inference = study(X, y, weight, contamination=0, weight_type=weight_type)
    peer = sm.WLS(y, sm.add_constant(X), weight).fit(cov_type="HC2")
    np.testing.assert_allclose(estimate, peer.params, rtol=1e-10)
    np.testing.assert_allclose(inference.covariance, peer.cov_params(), rtol=1e-8)
    assert inference.r_squared == pytest.approx(peer.rsquared)
    assert inference.kind.endswith(f"with {weight_type} weights")


def test_frequencies_are_copies():
    X, y, _ = precise(60)
    counts = np.arange(60) % 4
    estimate, inference = study(X, y, 1.0 * counts, contamination=0, weight_type="frequency")
    peer = sm.OLS(y.repeat(counts), sm.add_constant(X.repeat(counts, axis=0))).fit(cov_type="HC2")
    np.testing.assert_allclose(estimate, peer.params, rtol=1e-10)
    np.testing.assert_allclose(inference.covariance, peer.cov_params(), rtol=1e-8)


@pytest.mark.parametrize("weight_type", ["precision", "survey"])
@pytest.mark.parametrize("options", [{}, {"contamination": 0.03}, {"cells": True}, {"degree": 2}])
def test_the_weights_units_change_nothing(weight_type, options):
    X, y, weight = precise(150, spread=1)
    y[:9] += 40
    X[20, 0] = -999
    answers = []
    for unit in (1, 1e-9, 3e7):
        model, fit, source = fitted(X, y, weight * unit, None, weight_type, **options)
        inference = infer(source, fit.without_rows, ())
        monomials = fit.polynomial.monomials.evaluate(X[:5])
        band = inference.uncertainty.prediction(monomials, 0.9, weight[:5] * unit)
        parts = model.coef_, model.scale_, model.weights_, model.outlier_mask_, *band
        answers.append(np.hstack([*parts, inference.std_error, inference.df]))
    np.testing.assert_allclose(answers[1:], [answers[0]] * 2, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("weight_type", ["frequency", "precision", "survey"])
def test_equal_weights_and_rows_of_none_are_as_no_weights(weight_type):
    X, y, _ = precise(120, spread=0)
    y[::15] += 30
    weight = np.where(np.arange(120) < 100, 1.0 if weight_type == "frequency" else 7.0, 0)
    estimate, inference = study(X, y, weight, weight_type=weight_type)
    expected, plain = study(X[:100], y[:100])
    np.testing.assert_allclose(estimate, expected, rtol=1e-7)
    np.testing.assert_allclose(inference.std_error, plain.std_error, rtol=1e-7)


def test_a_row_is_judged_by_its_own_precision():
    X, y, weight = precise(3000)
    quiet, noisy, unused = weight.argsort()[[-100, 100, 1500]]
    y[quiet], y[noisy] = 1 + X[[quiet, noisy]] @ [2, -1] + [5, 2] / np.sqrt(weight[[quiet, noisy]])
    y[unused], weight[unused] = 1e6, 0
    model, fit, _ = fitted(X, y, weight, None, "precision")
    assert 0.007 < model.outlier_mask_.mean() < 0.02
    assert model.outlier_mask_[weight < 0.1].mean() < 0.03
    assert model.outlier_mask_[[quiet, noisy, unused]].tolist() == [True, False, False]
    assert model.scale_ == pytest.approx(np.median(weight) ** -0.5, rel=0.05)
    own_scale = model.scale_ * fit.noise_factor(*fit.rows(Block(X, y, weight)))
    np.testing.assert_allclose(own_scale[weight > 0], weight[weight > 0] ** -0.5, rtol=0.05)


def test_a_calibration_over_three_decades_is_left_alone():
    amount = np.repeat([1.0, 2, 5, 10, 50, 100, 500, 1000], 3)
    signal = 0.1 + 2 * amount * (1 + 0.03 * np.resize([-1, 0.2, 1.1, -0.4, 0.6], 24))
    peer = sm.WLS(signal, sm.add_constant(amount), amount**-2).fit()
    signal[4] *= 1.5
    model = fitted(amount[:, None], signal, amount**-2, None, "precision")[0]
    assert np.flatnonzero(model.outlier_mask_).tolist() == [4]
    assert (np.abs([model.intercept_, *model.coef_] - peer.params) < peer.bse).all()


def test_very_precise_rows_are_used_unless_they_are_wrong():
    for seed in range(12):
        X, y, _ = precise(200, seed, spread=0)
        weight = np.where(np.arange(200) < 16, 1e6, 1)
        mean = 1 + X @ [2, -1]
        y = mean + (y - mean) / np.sqrt(weight)
        y[0] += 8
        model = fitted(X, y, weight, None, "precision")[0]
        np.testing.assert_allclose(model.coef_, [2, -1], atol=0.005)
        assert model.outlier_mask_[0]


def test_many_zeros_are_not_taken_for_an_exact_fit():
    """Rates of a rare event, with populations for precisions: the small places have none."""
    rng = np.random.default_rng(0)
    x, people = rng.uniform(0, 2, 600), rng.lognormal(-1, 1.5, 600)
    rate = rng.poisson(people * (0.5 + x)) / people
    model = fitted(x[:, None], rate, people, None, "precision")[0]
    assert np.mean(rate == 0) > 0.5
    assert model.coef_[0] == pytest.approx(1, abs=0.25)
    assert model.outlier_mask_.mean() < 0.1


def test_a_long_table_is_sampled_by_rows_and_not_by_precision(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 400)
    X, y, weight = precise(4000)
    X[:, 1] = np.arange(4000) < 12
    y = 1 + X @ [2, -1] + np.random.default_rng(1).normal(size=4000) / np.sqrt(weight)
    model, fit, _ = fitted(X, y, weight, None, "precision")
    peer = sm.WLS(y, sm.add_constant(X), weight).fit()
    assert (np.abs([model.intercept_, *model.coef_] - peer.params) < peer.bse).all()
    assert model.outlier_mask_.mean() < 0.02
    assert 0.7 < np.median(fit.survey.drawn.rows.precision) < 1.4


@pytest.mark.parametrize("floor", [0, 1])
def test_prediction_intervals_follow_a_new_rows_precision(floor):
    """With a ``floor`` under the variance the weights are wrong, and the noise's shape mends it."""
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(24_000, 1)) + 5, rng.lognormal(3, 1.5, 24_000)
    y = X[:, 0] + rng.normal(size=24_000) * np.sqrt(1 / weight + floor / 20)
    _, fit, source = fitted(X[:4000], y[:4000], weight[:4000], None, "precision")
    uncertainty = infer(source, fit.without_rows, ()).uncertainty
    monomials = fit.polynomial.monomials.evaluate(X)
    low, high = fit.polynomial.predict(X) + uncertainty.prediction(monomials, 0.9, weight)
    is_held = (low < y) & (y < high)
    for rows in np.split(weight.argsort(), 4):
        assert is_held[rows].mean() == pytest.approx(0.9, abs=0.03)
    factor = fit.noise_factor(*fit.rows(Block(X, y, weight)))
    np.testing.assert_allclose(uncertainty.noise_factor(monomials, weight), factor)
    assert bool(fit.noise.terms) == bool(floor)


@pytest.mark.parametrize("weight_type", ["precision", "survey"])
def test_weights_that_are_all_zero_are_refused(weight_type):
    X, y, weight = precise(30)
    with pytest.raises(InputError, match="zero for every row"):
        fitted(X, y, 0 * weight, None, weight_type)


def test_an_unknown_type_is_refused():
    with pytest.raises(InputError, match=r"weight_type.*precision"):
        fitted(*precise(30), None, "analytic")


def test_a_rounded_response_is_not_taken_for_an_exact_fit():
    X, y, weight = precise(300, spread=0.7)
    y = 1.0 * (y > 1.5)
    estimate, inference = study(X, y, weight, weight_type="precision")
    peer = sm.WLS(y, sm.add_constant(X), weight).fit()
    assert (np.abs(estimate - peer.params) < 1.5 * inference.std_error).all()
