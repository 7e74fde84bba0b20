"""The cell filter, on tables whose wrong cells and true function are known."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.preprocessing import SplineTransformer

from steadfit.core.blocks import Block
from steadfit.core.order_statistics import quantile
from steadfit.diagnostics.cells.filter import CellFilter
from steadfit.diagnostics.cells.spikes import stands_apart

N = 600
BAD = np.arange(N) < 48


@dataclass(frozen=True)
class Plane:
    center: np.ndarray
    coef: np.ndarray
    scale: float

    def predict(self, X):
        return self.coef[0] + (X - self.center) @ self.coef[1:]


def bisquare(block):
    """Reweighted least squares, from a start that discounts far rows."""
    block = block.take(block.weight > 0)
    X, y, weight = block.X, block.y, block.weight
    center = np.array([quantile(column, weight) for column in X.T])
    unit = np.abs(X - center).max(axis=0) + 1e-300
    design = np.column_stack([np.ones(len(y)), (X - center) / unit])
    trust = np.ones(len(y))
    for column in (y, *X.T):
        size = np.abs(column - quantile(column, weight))
        trust /= np.maximum(size / (2 * quantile(size, weight, 0.85) or np.inf), 1) ** 4
    for _ in range(12):
        root = np.sqrt(weight * trust)
        coef = np.linalg.lstsq(design * root[:, None], y * root, rcond=1e-10)[0]
        size = np.abs(y - design @ coef)
        scale = 1.4826 * quantile(size, weight)
        cutoff = 4.685 * scale + 1e-12
        trust = (1 - (np.minimum(size, cutoff) / cutoff) ** 2) ** 2
    return Plane(center, coef / np.r_[1, unit], scale if scale > 1e-10 else 0.0)


def learn(X, y, weight=None):
    return CellFilter.learn(Block(X, y, np.ones(len(y)) if weight is None else weight), bisquare)


def inspect(X, y):
    return learn(X, y).inspect(X, y)


def table(seed=0, correlation=0.5, width=4):
    """Columns of mean 50 and deviation 10, each of which moves the response by one noise unit."""
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(N, 1)), rng.normal(size=(N, width))
    X = 50 + 10 * (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)
    return X, X.sum(axis=1) / 10 + rng.normal(size=N), rng


@pytest.mark.parametrize("code", [-999, 9999, 0, 1e300, -1.7e308])
def test_a_code_is_marked_and_the_slopes_recover(code):
    X, y, _ = table()
    X[BAD, 1] = code
    wrong, mended, factor = inspect(X, y)
    assert wrong[BAD, 1].all()
    assert wrong.sum() <= BAD.sum() + 1
    np.testing.assert_array_equal(mended[~wrong], X[~wrong])
    assert (factor[~wrong.any(axis=1)] == 1).all()
    np.testing.assert_allclose(bisquare(Block(mended, y, factor)).coef[1:], 0.1, atol=0.02)


def test_suggestions_and_factors_are_those_of_the_true_normal_law():
    X, y, _ = table()
    expected = 50 + (X[:, 1:] - 50).sum(axis=1) / 4  # With variance 62.5.
    X[BAD, 0] = -999
    _, mended, factor = inspect(X, y)
    np.testing.assert_allclose(mended[BAD, 0], expected[BAD], atol=2.5)
    np.testing.assert_allclose(factor[BAD], 1 / 1.625, atol=0.1)


def test_suggestions_do_not_depend_on_the_response():
    X, y, rng = table()
    X[BAD, 0] = -999
    found = learn(X, y)
    suggested = (found.inspect(X, each)[1][BAD, 0] for each in (y, rng.permutation(y)))
    np.testing.assert_array_equal(*suggested)


@pytest.mark.parametrize("slip", [10, 1000, 2.54, 1e298])
def test_slips_are_marked(slip):
    X, y, _ = table()
    X[:30, 2] *= slip
    wrong = inspect(X, y)[0]
    assert wrong[:30, 2].sum() >= 27
    assert wrong.sum() - wrong[:30, 2].sum() <= 1


def test_a_cell_that_is_wrong_only_given_its_row_is_singled_out():
    X, y, _ = table(correlation=0.9)
    y += 0.3 * X[:, 0]
    rows = np.flatnonzero(np.abs(X[:, 0] - 50) > 14)[:20]
    X[rows, 0] = 100 - X[rows, 0]
    wrong = inspect(X, y)[0]
    assert wrong[rows, 0].sum() >= 17
    assert not wrong[:, 1:].any()


def test_two_such_cells_in_one_row_are_both_found():
    X, y, _ = table(correlation=0.9, width=8)
    y += 0.3 * (X[:, 0] + X[:, 1])
    rows = np.flatnonzero(np.abs(X.mean(axis=1) - 50) > 14)[:10]
    X[rows, :2] = 100 - X[rows, :2]
    assert inspect(X, y)[0][rows, :2].all(axis=1).sum() >= 8


def test_one_typo_in_a_dummy_is_marked():
    X, y, rng = table()
    X = np.column_stack([X, rng.random(N) < 0.3])
    y += X[:, -1]
    X[0, -1] = 11
    assert inspect(X, y)[0][0, -1]


def test_many_codes_do_not_weaken_the_correlations_that_impute_them():
    X, y, _ = table(correlation=0.9)
    truth = X[:240, 0].copy()
    X[:240, 0] = -999
    assert np.polyfit(inspect(X, y)[1][:240, 0], truth, 1)[0] == pytest.approx(1, abs=0.1)


def test_a_gross_cell_is_marked_even_if_its_column_has_no_effect():
    X, y, _ = table()
    y -= X[:, 0] / 10
    X[0, 0] = 5000
    assert inspect(X, y)[0][0].tolist() == [True, False, False, False]


def test_a_code_far_out_needs_no_other_evidence():
    X, y, _ = table(correlation=0)
    y -= X[:, 0] / 10
    X[BAD, 0] = -40
    assert inspect(X, y)[0][BAD, 0].all()


def test_a_code_inside_the_range_is_found_from_the_other_features():
    X, y, _ = table(correlation=0.8)
    y -= X[:, 0] / 10
    X[BAD, 0] = 25
    assert inspect(X, y)[0][BAD, 0].all()


@pytest.mark.parametrize("kind", ["dummy", "count", "spending"])
def test_codes_in_columns_that_are_mostly_one_value(kind):
    X, y, rng = table()
    sizes = {"dummy": 1, "count": rng.integers(1, 4, N), "spending": rng.lognormal(size=N)}
    column = (rng.random(N) < 0.3) * sizes[kind] * 1.0
    y += column
    column[BAD] = 99
    wrong, mended, _ = inspect(np.column_stack([X, column]), y)
    np.testing.assert_array_equal(wrong[:, -1], BAD)
    assert ((mended[BAD, -1] >= 0) & (mended[BAD, -1] <= 1)).all()


def test_a_gross_code_is_marked_although_its_rows_are_unlike_the_rest():
    X, y, _ = table()
    rows = X[:, 1] > 62
    X[rows, 0] = -999
    np.testing.assert_array_equal(inspect(X, y)[0][:, 0], rows)


HONEST = {
    "top-coded": lambda x, rng: np.minimum(x, 1.0),
    "zeros in spending": lambda x, rng: np.where(x < -0.7, 0, 5 + np.exp(x / 2)),
    "long tail": lambda x, rng: np.exp(1.5 * x),
    "rare dummy": lambda x, rng: 1.0 * (x > 2),
    "even dummy": lambda x, rng: 1.0 * (x > np.median(x)),
    "count": lambda x, rng: 1.0 * rng.poisson(np.exp(x - 1)),
    "far set-point": lambda x, rng: np.where(BAD, 40.0, x),
    "far cells": lambda x, rng: np.where(np.arange(N) < 6, 25 * x, x),
    "constant": lambda x, rng: 0 * x + 3,
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_columns_are_left_alone(kind):
    X, y, rng = table()
    column = HONEST[kind]((X[:, 0] - 50) / 10, rng)
    X[:, 0], y = column, y - X[:, 0] / 10 + column
    assert inspect(X, y)[0].sum() <= 1


def test_columns_that_nearly_always_agree_may_differ_now_and_then():
    X, y, _ = table()
    copy = X[:, 0] + 12 * (np.arange(N) < 20)
    assert inspect(np.column_stack([X, copy]), y)[0].sum() <= 1


def test_a_large_heap_that_is_a_little_off_the_plane_is_left_alone():
    X, y, _ = table(correlation=0)
    X[:200, 0] = 58
    assert inspect(X, y)[0].sum() <= 1


@pytest.mark.parametrize("level", [0, 30])
def test_zeros_whose_rows_are_unlike_the_rest_are_honest_even_off_the_plane(level):
    X, y, _ = table()
    X[:, 0] = np.where(X[:, 1] < 40, 0, X[:, 0] + level)
    assert inspect(X, y)[0].sum() <= 1


def test_a_few_stray_fractions_do_not_make_codes_of_the_levels_of_a_count():
    X, y, rng = table()
    column = rng.choice([1.0, 2, 3, 4], N, p=[0.55, 0.2, 0.15, 0.1])
    column[:3] = 0.1, 0.2, 0.3
    assert not stands_apart(np.unique(column), 1.0).any()
    assert inspect(np.column_stack([X, column]), y)[0].sum() <= 3


def test_a_long_tail_is_left_alone_although_the_response_levels_off():
    X, y, _ = table()
    X[:, 0] = np.exp((X[:, 0] - 50) / 10)
    assert inspect(X, y)[0].sum() <= 2


@pytest.mark.parametrize("n_knots", [5, 12])
def test_the_b_splines_of_a_count_are_left_alone(n_knots):
    X, y, rng = table(correlation=0)
    count = rng.poisson(rng.gamma(2, 4, (N, 1)))
    basis = SplineTransformer(n_knots=n_knots).fit_transform(count)
    assert inspect(np.column_stack([basis, X]), y + 3 * np.log1p(count[:, 0]))[0].sum() <= 3


EXPANSIONS = {
    "square": lambda x, dummy: np.column_stack([x, x**2]),
    "product": lambda x, dummy: np.column_stack([x, dummy, x * dummy]),
    "hinges": lambda x, dummy: np.column_stack([x, np.maximum(x[:, None] - [45, 55], 0)]),
}


@pytest.mark.parametrize("code", [None, -999, 9999])
@pytest.mark.parametrize("kind", EXPANSIONS)
def test_a_wrong_source_cell_leaves_no_spoiled_cell_in_the_fit(kind, code):
    X, y, rng = table(correlation=0)
    x, dummy = X[:, 0], 1.0 * (rng.random(N) < 0.4)
    clean, seen = (
        np.column_stack([EXPANSIONS[kind](each, dummy), X[:, 1:]])
        for each in (x, x if code is None else np.where(BAD, code, x))
    )
    wrong, _, factor = inspect(seen, y)
    assert not factor[((seen != clean) & ~wrong).any(axis=1)].any()
    assert wrong[(seen == clean).all(axis=1)].any(axis=1).sum() <= 3


def damaged():
    X, y, rng = table()
    X[:, 3] = np.round(X[:, 3] / 10)
    X[BAD, 0], X[50:60, 1] = -999, 10 * X[50:60, 1]
    return X, y, rng


def assert_same(found, expected):
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(found[2], expected[2], rtol=1e-6)


def test_weights_are_repeats_in_any_order():
    X, y, rng = damaged()
    counts = rng.integers(0, 5, N)
    rows = rng.permutation(np.repeat(np.arange(N), counts))
    assert_same(learn(X, y, 1.0 * counts).inspect(X, y), learn(X[rows], y[rows]).inspect(X, y))


def test_units_and_origins_do_not_matter():
    X, y, _ = damaged()
    unit, origin = np.array([1e-8, -3, 1e9, 0.1]), np.array([0, 1e4, 5, -7])
    wrong, mended, factor = inspect(X * unit + origin, 1e6 * y - 3)
    assert_same((wrong, (mended - origin) / unit, factor), inspect(X, y))


def test_a_pickled_filter_is_small_and_judges_each_row_by_itself():
    X, y, _ = damaged()
    found = learn(X, y)
    stored = pickle.dumps(found)
    assert len(stored) < X.nbytes / 8
    cuts = [slice(0, 1), slice(1, 1), slice(1, 55), slice(55, 100), slice(100, N)]
    parts = [pickle.loads(stored).inspect(X[rows], y[rows]) for rows in cuts]
    assert_same([np.concatenate(each) for each in zip(*parts, strict=True)], found.inspect(X, y))


@pytest.mark.parametrize("shape", [(1, 10), (15, 30), (10, 1), (40, 20), (50, 0)])
def test_too_little_data_marks_nothing(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[:3] = -999
    wrong, mended, factor = inspect(X, np.arange(len(X), dtype=float))
    assert not wrong.any()
    assert (mended == X).all()
    assert (factor == 1).all()


@pytest.mark.parametrize("width", [1, 4])
def test_an_exact_fit(width):
    X, _, _ = table(width=width)
    X[-1, 0] = 200
    y = X.sum(axis=1)
    X[BAD, 0] = -999
    wrong, _, factor = inspect(X, y)
    np.testing.assert_array_equal(wrong.any(axis=1), BAD)
    assert (factor[BAD] < 1e-6).all()


def test_a_wide_table_in_which_most_rows_have_a_code():
    X, y, rng = table(width=60)
    coded = rng.random(X.shape) < 0.03
    X[coded] = -999
    wrong, _, factor = inspect(X, y)
    assert wrong[coded].all()
    assert wrong[~coded].sum() <= 5
    assert factor.mean() > 0.4
