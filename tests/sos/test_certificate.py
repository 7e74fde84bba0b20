import numpy as np
import pytest
from samples import plane
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from steadfit import RobustRegressor, certify, simulate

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
    found = certify(
        model, bad_X, bad_y, contamination=0.05, kurtosis=kurtosis(residuals), loss=loss
    )
    assert np.mean(np.abs(residuals) ** power) <= found.error_bound < np.inf


@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
@pytest.mark.parametrize("seed", range(20))
def test_the_bound_holds_when_the_worst_errors_are_hidden(seed, loss, power):
    rng = np.random.default_rng(seed)
    clean = np.sort(rng.random(200) ** rng.uniform(0, 4))
    seen = np.append(clean[:-10], np.zeros(10))
    found = certify(
        ZERO, seen[:, None], seen, contamination=0.05, kurtosis=kurtosis(clean), loss=loss
    )
    assert np.mean(clean**power) <= found.error_bound


def test_the_bound_is_attained():
    clean = np.append(np.ones(95), np.full(5, 3.0))
    seen = np.append(np.ones(95), np.zeros(5))
    found = certify(ZERO, seen[:, None], seen, contamination=0.05, kurtosis=kurtosis(clean))
    assert found.error_bound == pytest.approx(np.mean(clean**2))


def test_a_good_fit_is_certified_to_within_three_times():
    X, y, _ = plane(2000)
    bad_X, bad_y, _ = simulate.leverage_cluster(X, y, 0.05, shift=50)
    model = RobustRegressor().fit(bad_X, bad_y)
    found = certify(model, bad_X, bad_y, contamination=0.05, kurtosis=3.5)
    assert 1 < found.error_bound / np.mean((y - model.predict(X)) ** 2) < 3
    assert "At most 5% of the rows" in str(found)
    assert "kurtosis at most 3.5" in str(found)
    assert float(str(found).split("is at most ")[1].split()[0]) >= found.error_bound


def test_no_bound_follows_from_weak_assumptions():
    found = certify(ZERO, np.ones((100, 1)), np.ones(100), contamination=0.25)
    assert found.error_bound == np.inf
    assert "no bound" in str(found)


def test_with_no_corruption_the_bound_is_the_error():
    y = np.arange(10.0)
    found = certify(ZERO, y[:, None], y, contamination=0, kurtosis=np.inf)
    assert found.error_bound == pytest.approx(np.mean(y**2))


def test_weights_are_repeat_counts():
    rng = np.random.default_rng(0)
    y, counts = np.append(rng.normal(size=99), 1e300), np.append(rng.integers(4, size=99), 2)
    repeated = y.repeat(counts)
    weighted = certify(ZERO, y[:, None], y, contamination=0.05, sample_weight=counts)
    plain = certify(ZERO, repeated[:, None], repeated, contamination=0.05)
    assert weighted.error_bound == pytest.approx(plain.error_bound)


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
