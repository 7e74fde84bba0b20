import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit.core.solving.linear_algebra import (
    block_triangle,
    extreme_axes,
    fast_ica,
    inverse_lower,
    kurtosis_axes,
    lower_product,
    qr_triangle,
    regress,
    stacked_triangle,
    whitening,
)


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


@pytest.mark.parametrize("apart", [1, 1e-2, 1e-7])
def test_a_long_blocks_triangle_keeps_its_digits_however_alike_the_columns(apart):
    design = np.random.default_rng(0).normal(size=(3, 1000))
    design[1] = design[0] + apart * design[1]
    expected = np.abs(np.linalg.qr(design.T, mode="r"))
    np.testing.assert_allclose(np.abs(block_triangle(design)), expected, rtol=1e-9)


def test_fast_ica_finds_the_flat_and_the_peaked_source_of_a_mixture():
    rng, share = np.random.default_rng(0), np.full(4000, 1 / 4000)
    sources = np.array([rng.random(4000), rng.laplace(size=4000), rng.normal(size=4000)])
    mixed = rng.normal(size=(3, 3)) @ sources
    transform, mean = whitening(mixed, share)
    points = transform @ (mixed - mean[:, None])
    starts = kurtosis_axes(points, share) + 0.2
    directions = fast_ica(points, share, starts, lambda u: (u**3, 3), n_steps=8)
    assert (np.abs(np.corrcoef(directions @ points, sources[:2])[:2, 2:].diagonal()) > 0.995).all()


@pytest.mark.parametrize("collinearity", [1, 1e-7])
def test_the_triangles_of_wide_blocks_stack_to_that_of_all_rows(collinearity):
    design = np.random.default_rng(0).normal(size=(110, 600))
    design[1] = design[0] + collinearity * design[1]
    design[7, :300] = 0
    design[9] *= 1e-200
    for columns in (design, np.delete(design, 9, axis=0)):
        triangle = stacked_triangle(*map(block_triangle, np.split(columns, 2, axis=1)))
        expected = np.linalg.qr(columns.T, mode="r")
        assert np.abs(triangle.diagonal() / expected.diagonal()) == pytest.approx(1, rel=1e-6)
        assert triangle.T @ triangle == pytest.approx(columns @ columns.T, abs=1e-9)


@pytest.mark.parametrize("shape", [(0, 3), (2, 5), (5, 5), (40, 3), (2000, 3)])
def test_a_triangle_of_any_shape_has_its_rows_gram_matrix(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    triangle = qr_triangle(given := matrix.copy(order="F"))
    assert triangle.shape == (min(shape), shape[1])
    assert not np.tril(triangle, -1).any()
    assert_allclose(triangle.T @ triangle, matrix.T @ matrix, atol=1e-9)
    assert (given == matrix).all()


@pytest.mark.parametrize("size", [1, 60, 61, 251])
def test_the_inverse_of_a_lower_triangle(size):
    columns = np.random.default_rng(size).normal(size=(size, 2 * size))
    triangle = np.linalg.cholesky(columns @ columns.T)
    assert_allclose(inverse_lower(triangle) @ triangle, np.eye(size), atol=1e-12)


@pytest.mark.parametrize("diagonal", [-250, 0, 1, 450])
def test_a_product_skips_only_zeros(diagonal):
    rng = np.random.default_rng(0)
    matrix, design = np.tril(rng.normal(size=(430, 450)), diagonal), rng.normal(size=(450, 7))
    assert_allclose(lower_product(matrix, design), matrix @ design, atol=1e-11)


@pytest.mark.parametrize("n_rows", [0, 1, 3, 5000])
@pytest.mark.parametrize("ridge", [0, 1])
def test_the_extreme_axes_of_a_large_matrix_of_any_rank(n_rows, ridge):
    columns = np.random.default_rng(n_rows).normal(size=(500, n_rows))
    matrix = columns @ columns.T / max(n_rows, 1) + ridge * np.eye(500)
    values, axes = np.linalg.eigvalsh(matrix)[[0, -1]], extreme_axes(matrix)
    assert_allclose(np.linalg.norm(axes, axis=1), 1)
    assert_allclose(axes @ matrix, values[:, None] * axes, atol=1e-4)
