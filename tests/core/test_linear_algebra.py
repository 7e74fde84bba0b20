import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit.core.linear_algebra import regress, whitening


@pytest.mark.parametrize("n_columns", [3, 70])
@pytest.mark.parametrize("deficient", [False, True])
def test_regress_gives_the_shortest_weighted_solution(n_columns, deficient):
    rng = np.random.default_rng(0)
    design, target, weight = (
        rng.normal(size=(n_columns, 200)),
        rng.normal(size=200),
        rng.random(200),
    )
    if deficient:
        design[-1] = design[0]
    root = np.sqrt(weight)
    expected = np.linalg.pinv((design * root).T, rtol=1e-10) @ (target * root)
    assert_allclose(regress(design, target, weight), expected, atol=1e-4 if deficient else 1e-10)


def test_whitening_drops_the_constant_and_leaves_unit_covariance():
    rng = np.random.default_rng(0)
    design = np.vstack([np.ones(50), rng.normal(size=(3, 3)) @ rng.normal(size=(3, 50))])
    weight = rng.random(50)
    transform, mean = whitening(design, weight)
    white = transform @ (design - mean[:, None])
    assert_allclose(np.cov(white, aweights=weight, bias=True), np.eye(3), atol=1e-10)
