from itertools import product

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from steadfit import SteadfitWarning, hypercontractivity
from steadfit.core import notices
from steadfit.sos.bounds import moment_bounds


def cube(d):
    return np.array(list(product([-1.0, 1.0], repeat=d)))


def ratio(rows, direction, order):
    along = rows @ direction
    return np.mean(along**order, axis=0) / np.mean(along**2, axis=0) ** (order // 2)


@pytest.mark.parametrize("d", [1, 2, 3, 6, 10])
@pytest.mark.parametrize("order", [4, 6])
def test_the_hypercube(d, order):
    exact = 3 - 2 / d if order == 4 else 15 - 30 / d + 16 / d**2
    tails = hypercontractivity(cube(d), order=order, fit_intercept=False)
    assert exact <= tails.upper < exact + 1e-5
    assert tails.lower == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("order", [4, 6])
def test_one_dimension(order):
    x = np.random.default_rng(0).standard_t(3, (200, 1))
    tails = hypercontractivity(x, order=order, fit_intercept=False)
    assert tails.lower <= tails.upper == pytest.approx(ratio(x, [1], order), abs=1e-6)


@pytest.mark.parametrize("order", [4, 6])
@pytest.mark.parametrize("seed", range(3))
def test_two_dimensions_against_a_sweep_of_directions(order, seed):
    x = np.random.default_rng(seed).exponential(size=(100, 1))
    angles = np.linspace(0, np.pi, 20_000)
    swept = ratio(np.hstack([x, x**0]), [np.cos(angles), np.sin(angles)], order).max()
    tails = hypercontractivity(x, order=order)
    assert swept <= tails.upper < swept * (1 + 1e-5)


@pytest.mark.parametrize(("degree", "fit_intercept", "has_y"), [*product([1, 2], [0, 1], [0, 1])])
def test_the_direction_attains_the_lower_bound(degree, fit_intercept, has_y):
    rng = np.random.default_rng(0)
    X, y = rng.laplace(5, 3, (300, 2)), rng.normal(9, 4, 300) if has_y else None
    tails = hypercontractivity(X, y, degree=degree, fit_intercept=bool(fit_intercept))
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    rows = np.column_stack([terms, *[np.ones(300)] * fit_intercept, *[y] * has_y])
    assert ratio(rows, tails.direction, 4) == pytest.approx(tails.lower, rel=1e-9)
    assert tails.lower <= tails.upper < 1.001 * tails.lower


@pytest.mark.parametrize(
    ("program", "spectral", "method"),
    [(99, 99, "program"), (0, 99, "spectral"), (0, 0, "leverage")],
)
@pytest.mark.parametrize("order", [4, 6])
def test_each_method_is_a_bound_that_ignores_linear_maps(
    monkeypatch, program, spectral, method, order
):
    rng = np.random.default_rng(1)
    X = rng.uniform(size=(500, 4))
    attained = hypercontractivity(X, order=order).lower
    monkeypatch.setattr(moment_bounds, "MOST_PROGRAM_SIDE", program)
    monkeypatch.setattr(moment_bounds, "MOST_SPECTRAL_SIDE", spectral)
    tails = hypercontractivity(X, order=order)
    mapped = X @ rng.normal(size=(4, 4)) * [1e6, 1, 1e-6, 1] + 3
    other = hypercontractivity(np.column_stack([mapped, 2 * mapped[:, 1]]), order=order)
    assert tails.method == method
    assert attained <= tails.upper < 4 * attained
    assert (other.lower, other.upper) == pytest.approx((tails.lower, tails.upper), rel=1e-5)


def test_the_spectral_bound_is_exact_on_the_hypercube(monkeypatch):
    monkeypatch.setattr(moment_bounds, "MOST_PROGRAM_SIDE", 0)
    assert hypercontractivity(cube(8)).upper == pytest.approx(3 - 2 / 9, abs=1e-5)


def test_a_faint_direction_is_bounded_or_reported():
    rng = np.random.default_rng(3)
    X, noise = rng.normal(size=(200, 2)), rng.standard_t(2, 200)
    truth = ratio(noise[:, None], [1], 4)
    assert (
        hypercontractivity(X).upper < truth <= hypercontractivity(X, X[:, 0] + 1e-9 * noise).upper
    )
    with pytest.warns(SteadfitWarning, match="too small to measure"):
        hypercontractivity(X, X[:, 0] + 1e-13 * noise)


@pytest.mark.parametrize("power", [30, 40, 45, 52, 200])
def test_a_nearly_redundant_column_is_never_dropped_in_silence(power):
    x = np.arange(40.0)
    X = np.column_stack([x, x + 2.0**-power * (x == 0)])
    with notices.holding() as warned:
        upper = hypercontractivity(X).upper
    assert upper == pytest.approx(40) or "nearly redundant" in str(warned[0])


@pytest.mark.parametrize("degree", [1, 2])
def test_exact_relations_change_nothing_and_draw_no_warning(degree):
    rng = np.random.default_rng(0)
    x, dummies = rng.normal(size=3000), np.eye(3)[rng.integers(3, size=3000)]
    plain = hypercontractivity(np.column_stack([x, dummies[:, 1:]]), degree=degree)
    padded = np.column_stack([x, 0.1 * dummies, x / 4, np.full(3000, 0.3)])
    assert hypercontractivity(padded, -x, degree=degree).upper == pytest.approx(plain.upper, 1e-4)


@pytest.mark.parametrize("cell", [1e8, 1e300])
def test_one_far_row_gives_the_number_of_rows(cell):
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[0] = cell
    tails = hypercontractivity(X)
    assert 199.99 < tails.lower <= tails.upper <= 200


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_cells_near_the_largest_double_give_what_small_ones_do(degree, fit_intercept):
    table = np.random.default_rng(0).uniform(0.6, 1, size=(50, 3))
    table[0] = -1
    options = {"degree": degree, "fit_intercept": fit_intercept}
    small = hypercontractivity(table[:, :2], table[:, 2], **options)
    large = hypercontractivity(1.7e308 * table[:, :2], 1.7e308 * table[:, 2], **options)
    assert (large.lower, large.upper) == pytest.approx((small.lower, small.upper), rel=1e-6)
    if degree == 1:
        units = np.array([1.7e308] * 2 + [1] * fit_intercept + [1.7e308])
        assert large.direction * units == pytest.approx(small.direction, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1.0], [2.0]], {"order": 5}, "order must be even"),
        ([[1.0], [np.nan]], {}, "NaN in column 0"),
        ([[1.0], [2.0]], {"y": [1]}, "inconsistent numbers"),
        ([[0.0], [0.0]], {"fit_intercept": False}, "no direction"),
        (np.ones((2, 30)), {"degree": 5}, "the limit is 2,500"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        hypercontractivity(X, **options)
