"""The families against statsmodels' and against their own numerical derivatives."""

import numpy as np
import pytest
import statsmodels.api as sm

from steadfit.core.errors import InputError
from steadfit.glm.families import Binomial, Gamma, Gaussian, NegativeBinomial, Poisson

ETA = np.linspace(-3, 4, 8)
COUNTS = np.array([0.0, 1, 0, 2, 7, 3, 40, 31])
CASES = [
    (Gaussian(), sm.families.Gaussian(), COUNTS - 5),
    (Poisson(), sm.families.Poisson(), COUNTS),
    (Binomial(), sm.families.Binomial(), COUNTS / 40),
    (Gamma(), sm.families.Gamma(sm.families.links.Log()), COUNTS + 0.3),
    (NegativeBinomial(0.4), sm.families.NegativeBinomial(alpha=0.4), COUNTS),
]


@pytest.mark.parametrize(("family", "peer", "y"), CASES)
def test_link_variance_and_deviance_are_those_of_statsmodels(family, peer, y):
    mean = family.mean(ETA)
    np.testing.assert_allclose(mean, peer.link.inverse(ETA))
    np.testing.assert_allclose(family.link.function(mean), ETA, atol=1e-12)
    np.testing.assert_allclose(family.variance(mean), peer.variance(mean))
    np.testing.assert_allclose(family.deviance(y, ETA), peer.resid_dev(y, mean) ** 2, atol=1e-9)


@pytest.mark.parametrize(("family", "peer", "y"), CASES)
def test_slopes_and_curvatures_are_derivatives_of_half_the_deviance(family, peer, y):
    def derivative(function):
        return (function(y, ETA + 1e-5) - function(y, ETA - 1e-5)) / 2e-5

    np.testing.assert_allclose(family.slopes(y, ETA), derivative(family.deviance) / 2, atol=1e-4)
    np.testing.assert_allclose(family.curvatures(y, ETA), derivative(family.slopes), atol=1e-6)


@pytest.mark.parametrize(
    ("family", "value", "words"),
    [
        (Poisson(), -1, "negative"),
        (NegativeBinomial(), -1, "negative"),
        (Gamma(), 0, "zero"),
        (Binomial(), -1, "negative"),
        (Binomial(), 2, "too large"),
    ],
)
def test_the_first_response_outside_the_range_is_named(family, value, words):
    family.check(np.array([1.0, 0.5]))
    with pytest.raises(InputError, match=f"{words} at row 12: {value}"):
        family.check(np.array([1.0, 0.5, value, value]), first_row=10)
