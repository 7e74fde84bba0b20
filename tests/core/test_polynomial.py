import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from steadfit.core.polynomial import Monomials, Polynomial, monomial_names, monomial_powers


@pytest.mark.parametrize(("n_features", "degree"), [(1, 1), (4, 1), (1, 5), (3, 4)])
def test_raw_coefficients_give_the_same_function(n_features, degree):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, n_features))
    reference = PolynomialFeatures(degree, include_bias=False).fit(X)
    powers = monomial_powers(n_features, degree)
    assert_array_equal(powers, reference.powers_)

    monomials = Monomials(powers, rng.normal(size=n_features), rng.uniform(0.5, 2, n_features))
    polynomial = Polynomial(monomials, 0.7, rng.normal(size=len(powers)))
    intercept, coef = polynomial.in_raw_units()
    assert_allclose(intercept + reference.transform(X) @ coef, polynomial.evaluate(X))


def test_names():
    assert monomial_names(monomial_powers(2, 2), ["a", "b"]) == ["a", "b", "a^2", "a*b", "b^2"]


@pytest.mark.parametrize(("n_features", "degree"), [(30, 3), (1000, 1000), (5, 10**12), (2501, 1)])
def test_too_many_monomials_are_refused(n_features, degree):
    with pytest.raises(ValueError, match="limit is 2,500"):
        monomial_powers(n_features, degree)
