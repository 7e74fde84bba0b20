import re
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from samples import plane
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from steadfit import RobustRegressor, certify, simulate
from steadfit.core.blocks import ArrayBlocks
from steadfit.core.progress import Progress
from steadfit.sos.bounds import clean_error
from steadfit.sos.bounds.misfits import Misfits
from steadfit.sos.certificate import certify_blocks

ZERO = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])


def kurtosis(residuals):
    return np.mean(residuals**4) / np.mean(residuals**2) ** 2


@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
@pytest.mark.parametrize(
    "model",
    [RobustRegressor(), LinearRegression(), HuberRegressor(), DecisionTreeRegressor(max_depth=3)],
)
@pytest.mark.parametrize("attack", [simulate.leverage_cluster, simulate.adaptive_adversary])
@pytest.mark.filterwarnings("ignore::steadfit.core.errors.CautionWarning")
def test_the_bound_holds_for_any_regressor(model, attack, loss, power):
    X, y, _ = plane(400)
    bad_X, bad_y, _ = attack(X, y, 0.05)
    residuals = y - model.fit(bad_X, bad_y).predict(X)
    certificate = certify(
        model, bad_X, bad_y, contamination=0.05, kurtosis=kurtosis(residuals), loss=loss
    )
    assert np.mean(np.abs(residuals) ** power) <= certificate.error_bound < np.inf


@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
@pytest.mark.parametrize("seed", range(20))
def test_the_bound_holds_when_the_worst_errors_are_hidden(seed, loss, power):
    rng = np.random.default_rng(seed)
    clean = np.sort(rng.random(200) ** rng.uniform(0, 4))
    seen = np.append(clean[:-10], np.zeros(10))
    certificate = certify(
        ZERO, seen[:, None], seen, contamination=0.05, kurtosis=kurtosis(clean), loss=loss
    )
    assert np.mean(clean**power) <= certificate.error_bound


def test_the_bound_is_attained():
    clean = np.append(np.ones(95), np.full(5, 3.0))
    seen = np.append(np.ones(95), np.zeros(5))
    certificate = certify(ZERO, seen[:, None], seen, contamination=0.05, kurtosis=kurtosis(clean))
    assert certificate.error_bound == pytest.approx(np.mean(clean**2))


def test_a_good_fit_is_certified_to_within_three_times():
    X, y, _ = plane(2000)
    bad_X, bad_y, _ = simulate.leverage_cluster(X, y, 0.05, shift=50)
    model = RobustRegressor().fit(bad_X, bad_y)
    certificate = certify(model, bad_X, bad_y, contamination=0.05, kurtosis=3.5)
    assert 1 < certificate.error_bound / np.mean((y - model.predict(X)) ** 2) < 3
    assert "At most 5% of the rows" in str(certificate)
    assert "kurtosis at most 3.5" in str(certificate)
    assert float(str(certificate).split("is at most ")[1].split()[0]) >= certificate.error_bound


def test_no_bound_follows_from_weak_assumptions():
    certificate = certify(ZERO, np.ones((100, 1)), np.ones(100), contamination=0.25)
    assert certificate.error_bound == np.inf
    assert "no bound" in str(certificate)


def test_with_no_corruption_the_bound_is_the_error():
    y = np.arange(10.0)
    certificate = certify(ZERO, y[:, None], y, contamination=0, kurtosis=np.inf)
    assert certificate.error_bound == pytest.approx(np.mean(y**2))


def test_weights_are_repeat_counts():
    rng = np.random.default_rng(0)
    y, counts = np.append(rng.normal(size=99), 1e300), np.append(rng.integers(4, size=99), 2)
    repeated = y.repeat(counts)
    weighted = certify(ZERO, y[:, None], y, contamination=0.05, sample_weight=counts)
    plain = certify(ZERO, repeated[:, None], repeated, contamination=0.05)
    assert weighted.error_bound == pytest.approx(plain.error_bound)


def test_weighted_sizes_are_in_order_to_the_last_bit():
    rng = np.random.default_rng(0)
    sizes = np.append(1 + np.arange(300) * 2.0**-52, [0, 5e-324, 1e308, np.inf])
    weight = 1.0 + np.arange(len(sizes))
    order, signs = rng.permutation(len(sizes)), rng.choice([-1, 1], len(sizes))
    rows = Misfits.of(signs * sizes[order], np.zeros(len(sizes)), weight[order])
    assert [*zip(rows.low, rows.weight, strict=True)] == sorted(zip(sizes, weight, strict=True))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ZERO, {"contamination": 0.6}, "contamination must be"),
        (ZERO, {"kurtosis": 0.5}, "kurtosis must be at least 1"),
        (ZERO, {"loss": "huber"}, "loss must be one of"),
        (LogisticRegression(), {}, "needs a fitted regressor"),
        (LinearRegression(), {}, "not fitted"),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises(ValueError, match=message):
        certify(model, [[0], [1]], [0, 1], **{"contamination": 0.1, **options})


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_the_absolute_bound_follows_the_units(unit):
    y = np.random.default_rng(0).normal(size=200)
    X = np.zeros((200, 1))
    zero = LinearRegression().fit(X, 0 * y)
    plain, scaled = (
        certify(zero, X, y * factor, contamination=0.05, loss="absolute").error_bound
        for factor in (1, unit)
    )
    assert scaled / unit == pytest.approx(plain)


def of_residuals(residuals, weight=None, **assumed):
    X = np.zeros((len(residuals), 1))
    return certify(ZERO, X, residuals, sample_weight=weight, **assumed)


def in_parts(residuals, weight, **assumed):
    X = np.zeros((len(residuals), 1))
    return certify_blocks(
        ArrayBlocks(X, residuals, weight, width=1, progress=Progress()), **assumed
    )


def enumerated_kurtosis(residuals, k):
    """Give every set of k rows the size that Cauchy-Schwarz says is best, and measure."""
    least = np.inf
    for kept in map(np.array, combinations(residuals, len(residuals) - k)):
        if not kept.any():
            return 1
        kept = kept / np.abs(kept).max()
        repaired = np.append(kept, np.full(k, np.sqrt(np.sum(kept**4) / np.sum(kept**2))))
        least = min(least, kurtosis(repaired))
    return least


RESIDUALS = {
    "heavy": lambda rng, n: rng.standard_t(1, n),
    "ties": lambda rng, n: rng.choice([0.0, 0, 0, 1, -1, 5], n),
    "extreme": lambda rng, n: rng.uniform(1, 2, n) * 10.0 ** rng.choice([-150, 0, 60, 150], n),
    "one bin": lambda rng, n: 1 + 1e-3 * rng.random(n) + 4 * (rng.random(n) < 0.2),
}


@pytest.mark.parametrize("kind", RESIDUALS)
@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
def test_the_floor_and_least_kurtosis_against_enumeration(monkeypatch, kind, loss, power):
    monkeypatch.setattr(clean_error, "RUN", power)
    rng = np.random.default_rng(power)
    for _ in range(25):
        distinct, counts = RESIDUALS[kind](rng, 7), rng.integers([0, 1, 1, 1, 1, 1, 1], 3)
        residuals = distinct.repeat(counts)
        n, k = len(residuals), rng.integers(3)
        assumed = {"contamination": k / n, "loss": loss}
        least = enumerated_kurtosis(residuals, k)
        floor = np.sort(np.abs(residuals) ** power)[: n - k].sum() / n
        for certificate in (
            of_residuals(residuals, **assumed),
            of_residuals(distinct, counts, **assumed),
            of_residuals(residuals, np.full(n, 0.1), **assumed),
            of_residuals(residuals, np.full(n, 1.7), **assumed),
        ):
            assert certificate.least_kurtosis == pytest.approx(least, rel=1e-9)
            assert certificate.floor == pytest.approx(floor, rel=1e-9, abs=0)
            assert certificate.is_refuted == (least > 4 + 1e-6)
            assert certificate.error_bound >= floor * (1 - 1e-12)
        binned = in_parts(distinct, counts * 1.0, **assumed)
        assert 0.99 * least <= binned.least_kurtosis <= least * (1 + 1e-9)
        assert 0.99 * floor <= binned.floor <= floor * (1 + 1e-9)


@pytest.mark.parametrize("way", [of_residuals, in_parts])
def test_no_part_of_a_replaced_row_is_clean_when_weights_are_not_whole(way):
    residuals = np.append(np.full(5, 1e6), np.ones(95))
    certificate = way(residuals, np.tile([1.25, 1.75, 1.5, 1.5, 1.5], 20), contamination=0.05)
    assert certificate.floor == pytest.approx(0.95)
    assert certificate.least_kurtosis == pytest.approx(1)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_parts_give_nearly_the_verdict_of_the_whole(loss):
    rng = np.random.default_rng(0)
    residuals, weight = rng.standard_t(2, 600_000), rng.exponential(size=600_000)
    residuals[:3] = 1e308, -1e300, 0
    whole, parts = (
        way(residuals, weight, contamination=0.01, kurtosis=12, loss=loss)
        for way in (of_residuals, in_parts)
    )
    assert 4 < 0.999 * whole.least_kurtosis < parts.least_kurtosis <= whole.least_kurtosis
    assert 0.9999 * whole.floor < parts.floor <= whole.floor * (1 + 1e-9)
    assert whole.error_bound <= parts.error_bound < 1.001 * whole.error_bound
    assert in_parts(residuals, weight, contamination=0.01, loss=loss).error_bound == np.inf


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("contamination", [0, 0.01])
def test_a_real_table_refutes_the_default_and_accepts_the_value_that_is_named(contamination, loss):
    table = sm.datasets.fair.load_pandas()
    X, y = table.exog, table.endog
    model = LinearRegression().fit(X, y)
    refuted = certify(model, X, y, contamination=contamination, loss=loss)
    assert refuted.error_bound == np.inf
    assert "Certified" not in str(refuted)
    assert "kurtosis of 4 is impossible" in str(refuted)
    floor, named = re.search(r"at least (\S+), .* kurtosis is (\S+)\.\n", str(refuted)).groups()
    assert 0.999 * refuted.floor < float(floor) <= refuted.floor
    accepted = certify(model, X, y, contamination=contamination, kurtosis=float(named), loss=loss)
    assert accepted.floor <= accepted.error_bound < np.inf
    assert f"at least {floor}" in str(accepted)


def test_errors_that_are_not_finite_must_be_among_the_corrupted():
    far = DummyRegressor(strategy="constant", constant=-1e308).fit([[0]], [0])
    y = np.append(np.full(8, -1e308), [1e308, 1e308])
    assert certify(far, y[:, None], y, contamination=0.2, kurtosis=2).error_bound == 0
    assert "not finite" in str(certify(far, y[:, None], y, contamination=0.1))
