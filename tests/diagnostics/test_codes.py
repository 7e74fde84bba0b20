"""Codes for missing values, found after a fit that they have or have not bent."""

import numpy as np
import pytest

from steadfit.core.blocks import Block
from steadfit.diagnostics.cells.codes import Code, missing_codes

N = 500


def table(kind="height"):
    """The middle column is of that kind, and moves the response by one noise unit."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 3))
    X[:, 1] = {
        "height": 170 + 10 * X[:, 1],
        "dummy": X[:, 1] > 0.5,
        "rare dummy": X[:, 1] > 1.7,
        "rating": rng.integers(1, 6, N),
    }[kind]
    return X, X[:, 0] + X[:, 1] / X[:, 1].std() + rng.normal(size=N)


def codes_after_least_squares(X, y, weight=None, fitted_rows=slice(None)):
    weight = np.ones(len(y)) if weight is None else weight
    design = np.column_stack([np.ones(len(y)), X / np.abs(X).max(axis=0)])
    root = np.sqrt(weight)
    coef = np.linalg.lstsq((design * root[:, None])[fitted_rows], (y * root)[fitted_rows])[0]
    residuals = y - design @ coef
    return missing_codes(Block(X, y, weight), residuals, 1.4826 * np.median(np.abs(residuals)))


@pytest.mark.parametrize("count", [3, 50, 200])
@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("height", -999),
        ("height", 9999),
        ("height", 1e300),
        ("dummy", 99),
        ("rare dummy", -9),
        ("rating", 99),
    ],
)
def test_a_code_that_flattens_a_slope_is_named(kind, code, count):
    X, y = table(kind)
    X[:count, 1] = code
    assert codes_after_least_squares(X, y) == [Code(1, code, count / N)]


def test_a_zero_among_heights_is_named():
    X, y = table()
    X[:25, 1] = 0
    assert codes_after_least_squares(X, y) == [Code(1, 0, 0.05)]


def test_two_codes_and_a_stray_value_do_not_hide_one_another():
    X, y = table("dummy")
    X[:20, 1], X[20:40, 1], X[40, 1] = 98, 99, -7000
    assert [code.value for code in codes_after_least_squares(X, y)] == [98, 99]


@pytest.mark.parametrize("kind", ["height", "dummy", "rare dummy", "rating"])
def test_a_clean_table_has_none(kind):
    X, y = table(kind)
    assert codes_after_least_squares(X * 0.1 + 0.7, y) == []


def test_a_code_that_the_fit_rejected_is_not_named():
    X, y = table()
    X[:50, 1] = 9999
    assert codes_after_least_squares(X, y, fitted_rows=slice(50, None)) == []


@pytest.mark.parametrize("effect", [1, 0.9])
def test_a_far_set_point_on_or_near_the_plane_is_not_named(effect):
    X, y = table("rating")
    y = 5 * X[:, 1] + y - X[:, 1] / X[:, 1].std()
    y[:50] += 5 * effect * (20 - X[:50, 1])
    X[:50, 1] = 20
    assert codes_after_least_squares(X, y) == []


def test_a_code_in_a_column_with_no_effect_is_not_named():
    X, y = table()
    design = np.column_stack([np.ones(N), X])[50:]
    y -= (np.linalg.lstsq(design, y[50:])[0][2] - 0.001) * X[:, 1]
    X[:50, 1] = -999
    assert codes_after_least_squares(X, y) == []


def test_a_block_in_other_units_is_not_a_code():
    X, y = table()
    X[:, 1] = X[:, 1].round()
    X[:100, 1] *= 1000
    assert codes_after_least_squares(X, y) == []


def test_weights_are_repeats_but_one_row_is_never_a_code():
    X, y = table()
    weight = np.r_[9.0, np.arange(1, N) % 3]
    X[0, 1] = -999
    assert codes_after_least_squares(X, y, weight) == []
    X[:30, 1] = -999
    rows = np.repeat(np.arange(N), weight.astype(int))
    expected = [Code(1, -999, weight[:30].sum() / weight.sum())]
    assert codes_after_least_squares(X, y, weight) == expected
    assert codes_after_least_squares(X[rows], y[rows]) == expected


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (15, 30), (9, 0)])
@pytest.mark.parametrize("scale", [0.0, 1.0])
def test_degenerate_samples(shape, scale):
    X, zeros = np.random.default_rng(0).normal(size=shape).round(), np.zeros(shape[0])
    assert missing_codes(Block(X, zeros, zeros + 1), zeros, scale) == []
