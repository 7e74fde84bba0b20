import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit, huber
from scipy.stats import bernoulli, norm, poisson

from steadfit.glm import losses

ETA, WEIGHT = np.linspace(-3.1, 3.3, 12), np.full(12, 1 / 12)
COUNTS, LABELS = np.arange(12.0) % 5, 1.0 * (np.arange(12) % 3 > 0)


def log_loss(labels, eta):
    return -bernoulli.logpmf(labels, expit(eta))


def weighted_likelihood(eta):
    return (0.9 * log_loss(LABELS, eta) - 0.1 * log_loss(1 - LABELS, eta)) / 0.8


# Each loss, and its definition up to terms without eta.
LOSSES = {
    "squared": (losses.Squared(COUNTS), lambda eta: -norm.logpdf(COUNTS - eta)),
    "huber": (losses.Huber(COUNTS), lambda eta: huber(1, COUNTS - eta)),
    "poisson": (losses.Poisson(COUNTS), lambda eta: -poisson.logpmf(COUNTS, np.exp(eta))),
    "weighted": (losses.Logistic((LABELS - 0.1) / 0.8), weighted_likelihood),
    "exact": (
        losses.FlippedLogistic(LABELS, (0.1, 0.2)),
        lambda eta: -bernoulli.logpmf(LABELS, 0.1 + 0.7 * expit(eta)),
    ),
}


def derivative(function):
    return (function(ETA + 1e-6) - function(ETA - 1e-6)) / 2e-6


@pytest.mark.parametrize("name", LOSSES)
def test_values_and_derivatives_follow_the_definition(name):
    loss, definition = LOSSES[name]
    assert_allclose(loss.values(ETA) - loss.values(0 * ETA), definition(ETA) - definition(0 * ETA))
    assert_allclose(loss.slopes(ETA), derivative(definition), atol=1e-6)
    rows = np.abs(COUNTS - ETA) < 1 if name == "huber" else slice(None)
    assert_allclose(loss.curvatures(ETA)[rows], derivative(loss.slopes)[rows], atol=1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_the_best_constant_is_near_the_minimum(name):
    loss, definition = LOSSES[name]
    best = minimize_scalar(lambda eta: WEIGHT @ definition(np.full(12, eta)), bounds=(-4, 4)).x
    assert loss.best_constant(WEIGHT) == pytest.approx(best, abs=0.5 if name == "huber" else 1e-4)
