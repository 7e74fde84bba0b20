from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from steadfit import RobustPolynomialClassifier, RobustRegressor, SoSRegressor

CONCEPTS = {
    "majority": lambda X: np.sign(X[:, :3].sum(axis=1)),
    "parity": lambda X: X[:, :3].prod(axis=1),
}


def cube(d):
    return np.array(list(product([-1.0, 1.0], repeat=d)))


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@parametrize_with_checks([RobustPolynomialClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
def test_column_names_are_checked():
    check_dataframe_column_names_consistency("classifier", RobustPolynomialClassifier())


@pytest.mark.parametrize("concept", CONCEPTS.values(), ids=CONCEPTS)
@pytest.mark.parametrize(
    ("n", "bits", "moves_rows"), [(4000, 4, 0), (4000, 7, 0), (4000, 5, 1), (15_000, 5, 0)]
)
def test_flips_in_one_subcube_defeat_only_least_squares(concept, n, bits, moves_rows):
    X = np.random.default_rng(bits).choice([-1.0, 1.0], (n, 10))
    rows = np.argsort(-X[:, :bits] @ 0.5 ** np.arange(bits), kind="stable")[: n // 20]
    if moves_rows:
        X[rows, :bits] = 1
    y = concept(X) * np.where(np.isin(np.arange(n), rows), -1, 1)
    robust = RobustPolynomialClassifier(0.05, degree=3).fit(X, y)
    plain = RobustPolynomialClassifier(degree=3, estimator=LinearRegression()).fit(X, y)
    assert robust.score(cube(10), concept(cube(10))) == 1
    assert plain.score(cube(10), concept(cube(10))) < 0.98
    assert set(np.flatnonzero(robust.estimator_.outlier_mask_)) == set(rows)
    assert robust.threshold_ == 0


@pytest.mark.parametrize("seed", [19, 32])
def test_a_start_that_is_exact_on_fewer_rows_does_not_hide_the_concept(seed):
    X = np.random.default_rng(seed).choice([-1.0, 1.0], (2000, 8))
    rows = np.argsort(-X[:, :5] @ 0.5 ** np.arange(5), kind="stable")[:100]
    y = CONCEPTS["parity"](X) * np.where(np.isin(np.arange(2000), rows), -1, 1)
    model = RobustPolynomialClassifier(0.05, degree=3).fit(X, y)
    assert set(np.flatnonzero(model.estimator_.outlier_mask_)) == set(rows)
    assert model.score(cube(8), CONCEPTS["parity"](cube(8))) == 1


def test_sum_of_squares_on_a_few_bits():
    X = cube(2).repeat(50, axis=0)
    labels = np.where(X.prod(axis=1) > 0, "same", "different")
    noisy = np.where(np.arange(200) < 10, "different", labels)
    model = RobustPolynomialClassifier(0.05, estimator=SoSRegressor()).fit(X, noisy)
    assert (model.predict(X) == labels).all()
    assert model.estimator_.contamination == 0.05
    assert model.estimator_.coef_ == pytest.approx([0, 0, 1], abs=1e-6)


@pytest.mark.parametrize("far", [5, 30, 1e300])
@pytest.mark.filterwarnings("ignore:.*looks like a code")
def test_a_cluster_of_wrong_labels_among_continuous_features(far):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    labels = np.square(X).sum(axis=1) > 1.4
    bad_X, bad_labels = X.copy(), labels.copy()
    bad_X[:80, 0], bad_labels[:80] = far, False
    assert RobustPolynomialClassifier().fit(bad_X, bad_labels).score(X, labels) > 0.93


def test_only_two_valued_columns_lose_their_squares():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": rng.choice([3, 7], 99), "x": rng.random(99), "b": rng.random(99) < 0.4}
    )
    model = RobustPolynomialClassifier().fit(table, table["x"] > 0.5)
    names = ["a", "x", "b", "a*x", "a*b", "x^2", "x*b"]
    assert list(model.estimator_.feature_names_in_) == names
    assert model.powers_.max(axis=0).tolist() == [1, 2, 1]


def test_the_threshold_has_the_fewest_training_errors():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(200, 1))
    labels = X[:, 0] + 0.2 * rng.normal(size=200) > 0.5
    model = RobustPolynomialClassifier(degree=1, estimator=LinearRegression()).fit(X, labels)
    assert model.score(X, labels) == max(np.mean((X[:, 0] > cut) == labels) for cut in X[:, 0])


def test_an_estimator_keeps_its_own_contamination_and_is_not_changed():
    given = RobustRegressor(0.2)
    model = RobustPolynomialClassifier(0.05, estimator=given)
    model.fit(cube(7), cube(7)[:, 0])
    assert model.estimator_.contamination == 0.2
    assert not hasattr(given, "coef_")


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"y": np.arange(64) % 3}, "Only binary classification"),
        ({}, {"y": np.ones(64)}, "one class"),
        ({"degree": 50}, {"X": np.random.default_rng(0).random((64, 6))}, "the limit is 2,500"),
        ({"contamination": 0.5}, {}, "contamination must be"),
        ({"estimator": "sos"}, {}, "estimator must be a regressor"),
        ({"estimator": KNeighborsRegressor()}, {"sample_weight": np.ones(64)}, "does not take"),
    ],
)
def test_bad_input(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        RobustPolynomialClassifier(**options).fit(**{"X": cube(6), "y": cube(6)[:, 0], **arguments})
