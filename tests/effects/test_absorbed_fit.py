from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import stdtrit

from steadfit.core.blocks import Block
from steadfit.core.errors import InputError, TiesWarning
from steadfit.effects.fit import fit_absorbed
from steadfit.effects.preparation import check_size
from steadfit.inference.scores import ErrorModel

SLOPES = np.array([1.0, -2.0])


def rows_at(levels, seed=0, noise=1.0):
    """The features follow the effects, so that a fit without them is biased."""
    rng = np.random.default_rng(seed)
    level = sum(3 * rng.normal(size=codes.max() + 1)[codes] for codes in levels.T)
    X = rng.normal(size=(len(levels), 2)) + level[:, None] / 2
    y = X @ SLOPES + level + noise * rng.normal(size=len(levels))
    return Block(X, y, np.ones(len(y)), levels=levels)


def balanced(n_units, n_years, **options):
    return rows_at(np.indices((n_units, n_years)).reshape(2, -1).T, **options)


def unbalanced(sizes, n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    codes = [rng.permutation(np.r_[:n, :n, rng.integers(n, size=n_rows - 2 * n)]) for n in sizes]
    return rows_at(np.column_stack(codes), seed)


def fit(block, **options):
    names = "abcdef"[: block.X.shape[1]], ["firm", "year", "site"][: block.levels.shape[1]]
    return fit_absorbed(block, *names, **options)


def with_dummies(block):
    first, *others = (np.eye(codes.max() + 1)[codes] for codes in block.levels.T)
    return np.column_stack([block.X, first, *(dummies[:, 1:] for dummies in others)])


def flat(coefficients):
    first, *others = coefficients.effects
    return np.concatenate([coefficients.slopes, first, *(effect[1:] for effect in others)])


def said(result):
    return " ".join(map(str, result.warnings))


@pytest.mark.parametrize("sizes", [(30,), (30, 7), (5, 40), (6, 25, 9)])
@pytest.mark.parametrize("weight_type", [None, "precision", "survey"])
def test_least_squares_is_the_regression_on_dummies(sizes, weight_type):
    block, rng = unbalanced(sizes), np.random.default_rng(1)
    weight = rng.uniform(0.2, 5, 400) if weight_type else block.weight
    keys, offset = rng.integers(20, size=400), rng.normal(size=400)
    block = replace(block, weight=weight, clusters=keys[:, None], offset=offset)
    errors = ErrorModel(cluster=("state",), weight_type=weight_type)
    result = fit(block, contamination=0, errors=errors)

    model = sm.WLS(block.y - offset, with_dummies(block), weight)
    truth = model.fit(cov_type="cluster", cov_kwds={"groups": keys})
    assert_allclose(flat(result.coefficients), truth.params, atol=1e-9)
    assert_allclose(result.residuals, truth.resid, atol=1e-9)
    assert_allclose(result.inference.std_error[1:], truth.bse[:2], rtol=1e-7)
    assert result.least_squares_rmse == pytest.approx(np.sqrt(truth.ssr / weight.sum()))
    assert_allclose(flat(fit(block, errors=errors).least_squares), truth.params, atol=1e-9)


def test_effects_nested_in_the_clusters_cost_no_degrees_of_freedom():
    block = balanced(30, 5)
    block = replace(block, clusters=block.levels[:, :1])
    result = fit(block, contamination=0, errors=ErrorModel(cluster=("firm",)))
    how = {"groups": block.levels[:, 0], "use_correction": False}
    plain = sm.OLS(block.y, with_dummies(block)).fit(cov_type="cluster", cov_kwds=how).bse[:2]
    assert_allclose(result.inference.std_error[1:], plain * np.sqrt(30 / 29 * 149 / (150 - 2 - 5)))


@pytest.mark.parametrize("sizes", [(30,), (6, 25, 9)])
@pytest.mark.parametrize("weight_type", [None, "frequency", "precision", "survey"])
def test_least_squares_has_the_hc1_errors_of_the_dummies(sizes, weight_type):
    block = replace(unbalanced(sizes), weight=1.0 + np.arange(400) % 3 * bool(weight_type))
    inference = fit(block, contamination=0, errors=ErrorModel(weight_type=weight_type)).inference
    if weight_type == "frequency":
        block = block.take(np.arange(400).repeat(block.weight.astype(int)))
        block = replace(block, weight=np.ones(len(block.y)))
    truth = sm.WLS(block.y, with_dummies(block), block.weight).fit(cov_type="HC1")
    assert_allclose(inference.covariance[1:, 1:], truth.cov_params()[:2, :2], rtol=1e-7)
    assert "(HC1)" in inference.kind


@pytest.mark.parametrize("weight_type", [None, "precision", "survey"])
def test_lags_count_the_rows_of_the_table_and_its_singletons(weight_type):
    block = replace(unbalanced((12, 5)), weight=1.0 + np.arange(400) % 3 * bool(weight_type))
    block.levels[::20, 0] = np.arange(12, 32)
    result = fit(block, contamination=0, errors=ErrorModel(hac=3, weight_type=weight_type))
    truth = sm.WLS(block.y, with_dummies(block), block.weight).fit("pinv", "HAC", {"maxlags": 3})
    assert_allclose(result.inference.std_error[1:], truth.bse[:2], rtol=1e-7)


@pytest.mark.parametrize("n_years", [2, 3, 8])
def test_few_rows_for_each_unit_do_not_spoil_the_scale(n_years):
    block = balanced(4800 // n_years, n_years)
    for contamination in ("auto", 0):
        result = fit(block, contamination=contamination)
        assert result.scale == pytest.approx(1, abs=0.08)
        assert result.is_outlier.mean() < 0.025


@pytest.mark.parametrize("n_years", [2, 3, 8])
@pytest.mark.parametrize("size", [20, 1e8, 1e300])
def test_bad_responses_and_features_are_rejected(n_years, size):
    block, rng = balanced(4800 // n_years, n_years), np.random.default_rng(2)
    is_bad_y, is_bad_x = rng.random(4800) < 0.05, rng.random(4800) < 0.03
    block.y[is_bad_y] += size
    block.X[is_bad_x, 0] += size
    result = fit(block)
    assert_allclose(result.coefficients.slopes, SLOPES, atol=0.07)
    assert result.scale == pytest.approx(1, abs=0.15)
    assert result.is_outlier[is_bad_y ^ is_bad_x].mean() > 0.88
    assert abs(result.least_squares.slopes[0] - 1) > 0.3


def test_a_bad_row_does_not_move_the_effects_of_its_levels():
    block = unbalanced((40, 8, 5), 800)
    clean = fit(block).coefficients
    block.y[::20] = 1e6
    result = fit(block)
    assert_array_equal(result.weight[::20], 0)
    assert_allclose(flat(result.coefficients), flat(clean), atol=0.5)


def test_the_fit_does_not_depend_on_units_or_on_the_order_of_the_effects():
    block = unbalanced((40, 8), 600)
    block.y[::15] += 30
    first, units = fit(block), np.array([1e-6, 1e9])
    second = fit(Block(block.X * units, block.y * 1e4, block.weight, levels=block.levels[:, ::-1]))
    assert_allclose(second.coefficients.slopes * units / 1e4, first.coefficients.slopes, rtol=1e-4)
    assert_allclose(second.std_residual, first.std_residual, atol=0.01)


def test_singletons_are_counted_and_fitted_exactly():
    core = balanced(20, 4)
    # Firm 21 is a singleton only once year 4 has gone.
    block = rows_at(np.vstack([core.levels, [[20, 0], [21, 4], [21, 1]]]))
    result, without = fit(block), fit(block.take(slice(80)))
    assert_array_equal(np.flatnonzero(result.is_singleton), [80, 81, 82])
    assert "3 singletons" in " ".join(result.remarks)
    assert_allclose(result.coefficients.predict(block.X, block.levels)[80:], block.y[80:])
    assert_allclose(result.coefficients.slopes, without.coefficients.slopes, atol=1e-3)
    assert_allclose(result.inference.std_error, without.inference.std_error, rtol=0.02)


def test_absorbed_and_redundant_features_are_named():
    block = balanced(30, 5)
    firm, year = block.levels.T
    X = np.column_stack([1e6 + np.sqrt(firm) + year, block.X, block.X.sum(axis=1) + firm])
    result = fit(replace(block, X=X))
    assert result.absorbed == ["a"]
    assert "absorb: 'a'" in said(result)
    assert "Redundant columns: 'd'" in said(result)
    assert_array_equal(np.isnan(result.coefficients.slopes), [True, False, False, True])
    assert_allclose(result.coefficients.slopes[1:3], fit(block).coefficients.slopes, atol=1e-3)
    assert_array_equal(np.isnan(result.inference.std_error), [True, True, False, False, True])


@pytest.mark.parametrize("n_effects", [1, 2])
def test_effects_alone(n_effects):
    levels = balanced(30, 40).levels[:, :n_effects]
    y = levels.sum(axis=1) + np.random.default_rng(0).normal(size=1200) / 10
    y[::13] = -500
    result = fit(Block(np.empty((1200, 0)), y, np.ones(1200), levels=levels))
    assert_allclose(result.coefficients.effects[0], np.arange(30), atol=0.1)
    assert result.scale == pytest.approx(0.1, rel=0.1)
    assert result.inference is None


def test_levels_that_no_row_connects():
    levels = balanced(10, 4).levels
    block = rows_at(np.vstack([levels, levels + np.array([10, 4])]))
    result = fit(block, contamination=0)
    assert result.n_components == 2
    assert "2 groups" in said(result)
    assert_array_equal(result.coefficients.effects[1][[0, 4]], 0)
    design = with_dummies(block)
    assert_allclose(result.residuals, block.y - design @ np.linalg.lstsq(design, block.y)[0])


def test_rows_of_no_weight_are_left_out():
    block = balanced(20, 5)
    block.weight[:7] = 0
    block.y[6] += 50
    result = fit(block, contamination=0)
    assert_allclose(
        result.coefficients.slopes, fit(block.take(slice(7, None))).least_squares.slopes
    )
    assert np.isnan(result.coefficients.effects[0][0])
    assert result.is_outlier[6]
    assert not result.is_outlier[:5].any()


@pytest.mark.parametrize("n_effects", [1, 2])
def test_an_exact_fit_has_scale_zero(n_effects):
    block = rows_at(balanced(40, 6).levels[:, :n_effects], noise=0)
    block.y[::17] += 5
    result = fit(block)
    assert result.scale == 0
    assert any(isinstance(one, TiesWarning) for one in result.warnings)
    assert_allclose(result.coefficients.slopes, SLOPES, atol=1e-8)
    assert_array_equal(np.flatnonzero(result.is_outlier), np.arange(0, 240, 17))


def test_a_response_that_seldom_changes_is_not_taken_for_an_exact_fit():
    block = balanced(300, 6)
    result = fit(replace(block, y=1.0 * (block.y > 3)))
    assert_allclose(result.coefficients.slopes, result.least_squares.slopes, rtol=0.25)
    assert result.scale > 0.1


def test_precision_weights_give_each_row_its_own_scale():
    block, rng = balanced(500, 5, noise=0), np.random.default_rng(3)
    weight = 100 * np.exp(1.5 * rng.normal(size=2500))
    block = replace(block, y=block.y + 2 * rng.normal(size=2500) / np.sqrt(weight), weight=weight)
    result = fit(block, errors=ErrorModel(weight_type="precision"))
    assert result.scale == pytest.approx(2, rel=0.1)
    assert result.is_outlier.mean() < 0.025


def test_a_stated_contamination_is_a_budget():
    block = balanced(100, 6)
    block.y[::11] += 100
    assert_allclose(fit(block, contamination=0.15).coefficients.slopes, SLOPES, atol=0.15)
    result = fit(block, contamination=0.02)
    assert result.kind == "trimmed"
    assert "More rows look corrupt" in said(result)
    assert np.count_nonzero(result.weight == 0) == 12
    truth = sm.WLS(block.y, with_dummies(block), result.weight).fit()
    assert_allclose(flat(result.coefficients), truth.params, atol=1e-8)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="Every row is alone"):
        fit(rows_at(np.arange(10)[:, None]))
    with pytest.raises(InputError, match="numbered from 0"):
        fit(replace(balanced(5, 3), levels=-np.ones((15, 1), dtype=int)))
    with pytest.raises(InputError, match="contamination"):
        fit(balanced(5, 3), contamination=0.7)
    for size in [(10, 501, 1), (10, 1, 9), (10**8, 5, 2)]:
        with pytest.raises(InputError, match="t most"):
            check_size(*size)


def test_a_cluster_of_bad_features_does_not_capture_the_fit():
    block = balanced(400, 8)
    is_bad = np.random.default_rng(4).random(3200) < 0.15
    block.X[is_bad, 0] += 8
    block.y[is_bad] += 20
    assert_allclose(fit(block).coefficients.slopes, SLOPES, atol=0.08)


def with_a_near_cluster(n_units, n_years, share, shift):
    """Its rows have a first feature that is too high, and little noise."""
    block, rng = balanced(n_units, n_years, noise=0), np.random.default_rng(0)
    is_bad = rng.random(len(block.y)) < share
    block.y[:] += rng.normal(size=len(block.y)) * np.where(is_bad, 0.3, 1)
    block.X[is_bad, 0] += shift
    return block


def test_a_near_cluster_gets_the_whole_of_the_cautious_fit():
    result = fit(with_a_near_cluster(1500, 4, 0.12, 6))
    assert_allclose(result.coefficients.slopes, SLOPES, atol=0.08)
    assert "a minority of rows follows another relation" in said(result)


def test_a_near_cluster_that_may_be_a_bend_is_reported():
    block = with_a_near_cluster(600, 2, 0.1, 4)
    result, cautious = fit(block), fit(block, caution="always")
    assert_allclose(cautious.coefficients.slopes, SLOPES, atol=0.2)
    own, other = (one.coefficients.slopes[0] for one in (result, cautious))
    assert f"'a' has {own:.3g} with them, and {other:.3g} without" in said(result)


def test_a_bend_is_reported_and_not_taken_for_bad_rows():
    block = balanced(300, 4)
    x = np.random.default_rng(1).lognormal(size=1200)
    result = fit(replace(block, X=np.column_stack([block.X, x]), y=block.y + 3 * np.log(x)))
    assert result.kind == "efficient"
    assert "'c' has" in said(result)


def test_chance_among_many_slopes_draws_no_warning():
    block = balanced(150, 4)
    X = np.column_stack([block.X, np.random.default_rng(1).normal(size=(600, 40))])
    assert not fit_absorbed(replace(block, X=X), list(map(str, range(42))), "uv").warnings


def test_units_whose_features_are_in_cents_have_no_say():
    block = balanced(300, 8)
    block.X[:240] *= 100
    result = fit(block)
    assert_allclose(result.coefficients.slopes, SLOPES, atol=0.07)
    assert result.is_outlier[:240].mean() > 0.7
    assert "same units" in " ".join(result.remarks)


def test_noisy_units_are_judged_by_their_own_scale():
    block = balanced(100, 20)
    block.y[:400] += 6 * np.random.default_rng(5).normal(size=400)
    # By the scale of the other units, two thirds of them would be flagged.
    assert fit(block).is_outlier[:400].mean() < 0.25


def test_other_units_tell_which_of_two_rows_is_wrong():
    block = balanced(200, 2)
    block.y[:20:2] = 9999
    result = fit(block)
    assert_array_equal(np.flatnonzero(result.is_outlier[:20]), np.arange(0, 20, 2))
    assert np.abs(result.coefficients.effects[0][:10]).max() < 20


def test_a_large_effect_of_a_rare_treatment_is_not_rejected():
    block = balanced(200, 8)
    treated = (block.levels[:, 0] < 4) & (block.levels[:, 1] >= 4)
    result = fit(replace(block, X=np.column_stack([block.X, treated]), y=block.y + 30 * treated))
    assert result.coefficients.slopes[2] == pytest.approx(30, abs=1.2)


def test_a_real_panel_gets_the_answer_of_lmrob():
    """lmrob was given dummies and its M-S start. Least squares has 0.11 and 0.31."""
    table = sm.datasets.grunfeld.load_pandas().data.query("firm != 'American Steel'")
    X, y = table[["value", "capital"]].to_numpy(), table["invest"].to_numpy()
    result = fit(Block(X, y, np.ones(200), levels=table["firm"].factorize()[0][:, None]))
    assert_allclose(result.coefficients.slopes, [0.0627, 0.1067], atol=0.03)


@pytest.mark.parametrize("n_features", [0, 2])
def test_each_level_gets_the_errors_of_its_dummy(n_features):
    block = unbalanced((12,), 1200)
    block = replace(block, X=block.X[:, :n_features] + 5)
    result = fit(block, contamination=0, each_level=True)
    design = np.column_stack([np.ones(1200), block.X, np.eye(12)[block.levels[:, 0], 1:]])
    truth = sm.OLS(block.y, design).fit(cov_type="HC2")
    assert_allclose(result.coefficients.as_dummies(), truth.params, atol=1e-9)
    assert_allclose(result.inference.std_error, truth.bse, rtol=0.06)
    wald = truth.f_test(np.eye(len(truth.params))[-11:]).fvalue
    assert result.inference.tests[-1].statistic == pytest.approx(wald, rel=0.1)
    assert result.inference.r_squared == pytest.approx(truth.rsquared, abs=0.01)


def test_the_intervals_of_many_small_levels_cover():
    rng = np.random.default_rng(6)
    levels = np.r_[np.zeros(3000, int), np.repeat(np.arange(1, 601), np.resize([1, 3, 8, 20], 600))]
    X = rng.normal(size=(len(levels), 1))
    y = X[:, 0] + rng.normal(size=len(X)) + 40 * (rng.random(len(X)) < 0.02)
    result = fit(Block(X, y, np.ones(len(y)), levels=levels[:, None]), each_level=True)
    errors = result.inference.std_error[2:] * stdtrit(result.inference.df[2:], 0.975)
    assert 0.92 < np.mean(np.abs(result.coefficients.as_dummies()[2:]) < errors) < 0.985
    with pytest.raises(InputError, match="one effect"):
        fit(balanced(5, 4), each_level=True)
