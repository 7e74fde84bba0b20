"""Each quick form of a design, against plain algebra on its dense matrix."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit.core.solving.linear_algebra import extended, regress, squared_lengths
from steadfit.core.solving.quick_designs import (
    LargeDesign,
    LevelDesign,
    NarrowDesign,
    compact,
    leverages,
    quickest,
    rewhitened,
)
from steadfit.core.solving.reweighting import from_zero

N_ROWS = 1500


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def with_levels(rng, n_levels=120):
    """A constant, a small category, the large one with values other than 1, and two numbers."""
    small, large = rng.integers(3, size=N_ROWS), np.arange(N_ROWS) % (n_levels + 1)
    dummies = np.eye(n_levels + 1)[1:, large] * rng.uniform(0.5, 2, N_ROWS)
    return np.vstack([np.ones(N_ROWS), np.eye(3)[1:, small], dummies, rng.normal(size=(2, N_ROWS))])


def least_squares(matrix, y, weight):
    return np.linalg.lstsq((matrix * np.sqrt(weight)).T, y * np.sqrt(weight))[0]


def test_the_dummies_of_a_large_category_are_found(rng):
    assert np.flatnonzero(compact(with_levels(rng)).is_level).tolist() == list(range(3, 123))


def test_columns_that_share_a_row_are_not_levels(rng):
    columns = with_levels(rng)
    columns[10, 1] = 1  # That row is of the first level.
    assert np.flatnonzero(compact(columns).is_level).tolist() == list(range(4, 123))
    columns[60, 59] = 1
    assert compact(columns) is columns


@pytest.mark.parametrize("is_whitened", [False, True])
def test_a_level_design_acts_as_its_matrix(rng, is_whitened):
    matrix = with_levels(rng)
    design, size = compact(matrix), len(matrix)
    if is_whitened:
        whitener = np.eye(size) + rng.normal(size=(size, size)) / size
        design = replace(design, whitener=whitener, unwhitener=np.linalg.inv(whitener))
        matrix = whitener @ matrix
    y, weight, rows = rng.normal(size=N_ROWS), rng.random(N_ROWS), np.arange(0, N_ROWS, 7)
    assert isinstance(design, LevelDesign)
    assert_allclose(np.asarray(design.take(rows)), matrix[:, rows], atol=1e-12)
    assert_allclose(design.whitened_gram(y), (matrix * y) @ matrix.T, atol=1e-10)
    assert_allclose(design @ y, matrix @ y, atol=1e-10)
    assert_allclose(squared_lengths(design), np.square(matrix).sum(axis=0))
    assert_allclose(regress(design, y, weight), least_squares(matrix, y, weight), atol=1e-7)

    inverse = np.linalg.inv((matrix * weight) @ matrix.T)
    white, root = rewhitened(design, weight)
    assert_allclose(root.T @ root, inverse, atol=1e-10)
    assert_allclose(np.asarray(white), root @ matrix, atol=1e-10)
    assert_allclose(leverages(design, weight, rows), (inverse @ matrix * matrix).sum(axis=0)[rows])


def test_a_level_without_weight_is_left_where_it_was(rng):
    matrix = with_levels(rng)
    coef = regress(compact(matrix), rng.normal(size=N_ROWS), (matrix[50] == 0) * 1.0)
    assert coef[50] == 0
    assert np.abs(coef).max() < 5


def test_a_narrow_design_solves_least_squares_even_if_one_row_dwarfs_the_rest(rng):
    matrix, weight, truth = rng.normal(size=(4, 50)), rng.random(50), np.arange(4.0)
    for far in (1, 1e9):
        matrix[:, 0] *= far
        design = quickest(matrix)
        assert isinstance(design, NarrowDesign)
        assert_allclose(regress(design, truth @ matrix, weight), truth, atol=1e-5)


@pytest.mark.parametrize("junk", [1, 1e60])
@pytest.mark.parametrize("has_terms", [False, True])
def test_steps_by_conjugate_gradients_reach_least_squares(rng, junk, has_terms):
    matrix, weight = rng.normal(size=(110, N_ROWS)), rng.random(N_ROWS)
    y = 100 * matrix.sum(axis=0) + np.abs(matrix[0]) + rng.normal(size=N_ROWS)
    matrix[5, 0], weight[0] = junk, 0
    design = quickest(matrix)
    if has_terms:
        hinges = np.maximum(matrix[0] - np.linspace(-2, 2, 9)[:, None], 0)
        design, matrix = extended(design, hinges), np.vstack([matrix, hinges])
    assert isinstance(design, LargeDesign)
    expected = least_squares(matrix, y, weight)
    first, last = (from_zero(design, y, lambda _: weight, n_steps).coef for n_steps in (1, 8))
    assert np.sqrt(np.mean(np.square((first - expected) @ matrix[:, 1:]))) < 0.05
    assert_allclose(last, expected, atol=1e-5)
