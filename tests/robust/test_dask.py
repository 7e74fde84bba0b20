"""Fits of Dask collections, against the fit of the same rows in memory."""

import os
import pickle
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from partitioning import cut
from samples import plane
from sklearn.linear_model import LinearRegression

import steadfit
from steadfit import RobustRegressor, certify, simulate

FEATURES = ["a", "b", "c"]


def attacked(n):
    X, y, _ = plane(n)
    X, y, is_bad = simulate.leverage_cluster(X, y, shift=40)
    return pd.DataFrame(X, columns=FEATURES).assign(y=y, is_bad=is_bad)


def fit(table, **options):
    return RobustRegressor(**options).fit(table[FEATURES], table["y"])


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize("options", [{}, {"contamination": 0}, {"contamination": 0.2, "degree": 2}])
def test_uneven_and_empty_partitions_give_the_fit_in_memory(options):
    table = attacked(600)
    parts = cut(table, 0, 0.002, 0.5, 0.5, 0.9, 1)
    ours, expected = fit(parts, **options), fit(table, **options)
    assert_allclose(coefficients(ours), coefficients(expected), atol=1e-8)
    assert list(ours.feature_names_in_) == FEATURES
    assert_allclose(ours.weights_.compute(), expected.weights_, atol=1e-7)
    assert_array_equal(ours.outlier_mask_.compute(), expected.outlier_mask_)
    predicted = ours.predict(parts[FEATURES])
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), expected.predict(table[FEATURES]), atol=1e-6)
    assert ours.score(parts[FEATURES], parts.y) == pytest.approx(
        expected.score(table[FEATURES], table.y)
    )


@pytest.mark.parametrize(
    ("features", "vector"),
    [
        (lambda X: da.from_array(X, (70, 2)), lambda v: da.from_array(v, 70)),
        (lambda X: da.from_array(X, (70, 3)), lambda v: da.from_array(v, 65)),
        (lambda X: da.from_array(X, (70, 3)), lambda v: v),
        (lambda X: cut(pd.DataFrame(X), 0.3, 0.3).values, lambda v: cut(pd.Series(v), 0.8)),
        (lambda X: cut(pd.DataFrame(X), 0.3), list),
        (lambda X: dd.from_array(X, 100), lambda v: dd.from_array(v, 110)),
        (lambda X: dd.from_array(X, 100), lambda v: da.from_array(v, 100)),
    ],
)
def test_a_response_and_weights_that_are_cut_in_another_way(features, vector):
    table = attacked(300)
    X, y = table[FEATURES].to_numpy(), table.y.to_numpy()
    weight = np.arange(300) % 3 * (np.arange(300) > 100.0)  # One partition has no weight.
    ours = RobustRegressor().fit(features(X), vector(y), vector(weight))
    assert_allclose(ours.coef_, RobustRegressor().fit(X, y, weight).coef_, atol=1e-8)


@pytest.mark.parametrize("key", ["y", "is_bad"])
def test_the_order_of_the_rows_does_not_matter(key):
    table = attacked(120_000)
    ours = fit(cut(table.sort_values(key, ascending=False), 0.01, 0.05, 0.1, 0.6))
    assert_allclose(coefficients(ours), coefficients(fit(table)), atol=0.25 / np.sqrt(len(table)))


@pytest.mark.filterwarnings("ignore::steadfit.core.errors.CautionWarning")
def test_a_cautious_fit_of_a_long_table_does_not_depend_on_the_order():
    X, y, _ = simulate.leverage_cluster(*plane(210_000)[:2], leverage=3, shift=3)
    table = pd.DataFrame(X, columns=FEATURES).assign(y=y)
    ours, expected = fit(cut(table.sort_values("y"), 0.3)), fit(table)
    assert ours.fit_kind_ == "cautious"
    assert_allclose(coefficients(ours), coefficients(expected), atol=1e-9)


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
def test_shuffled_rows_are_not_paired_with_an_array(method):
    table = attacked(600)
    shuffled = dd.from_pandas(table, npartitions=4).shuffle("a", shuffle_method=method)
    for y in (shuffled.y.to_dask_array(), table.y):
        with pytest.raises(ValueError, match="cannot be paired"):
            RobustRegressor().fit(shuffled[FEATURES], y)


def test_columns_of_a_shuffled_frame_are_paired_if_their_order_agrees():
    table = attacked(600)
    shuffled = dd.from_pandas(table, npartitions=4).shuffle("a")
    assert_allclose(coefficients(fit(shuffled)), coefficients(fit(table)), atol=1e-8)
    backwards = shuffled.map_partitions(lambda part: part.iloc[::-1])
    with pytest.raises(ValueError, match="cannot be paired"):
        RobustRegressor().fit(shuffled[FEATURES], backwards.y)


@pytest.mark.parametrize(
    "reordered",
    [
        lambda parts: parts.set_index("key"),
        lambda parts: parts.sort_values("key").reset_index(drop=True),
        lambda parts: parts.merge(
            dd.from_dict({"key": range(7)}, npartitions=2), on="key", broadcast=False
        ),
    ],
)
def test_two_shuffles_are_not_paired_although_their_indexes_agree(reordered):
    table = attacked(600).assign(key=np.arange(600) % 7)
    parts = dd.from_pandas(table, npartitions=4)
    X, y = reordered(parts[["key", *FEATURES]])[FEATURES], reordered(parts[["key", "y"]]).y
    with pytest.raises(ValueError, match="cannot be paired"):
        RobustRegressor().fit(X, y)
    assert_allclose(coefficients(fit(reordered(parts))), coefficients(fit(table)), atol=1e-8)


def test_a_pickle_holds_no_training_rows():
    table = attacked(5000)
    model = fit(dd.from_pandas(table, npartitions=2).map_partitions(lambda part: part))
    pickled = pickle.dumps(model)
    assert len(pickled) < 10_000
    rows = table[FEATURES]
    assert_array_equal(pickle.loads(pickled).predict(rows), model.predict(rows))


def test_a_rare_category_in_the_last_partition():
    table = attacked(150_000).sort_values("is_bad", ascending=False)
    table["rare"] = np.arange(len(table)) >= len(table) - 6
    table["y"] += 30 * table["rare"]
    parts = cut(table, 0.4, 0.9999)
    model = RobustRegressor().fit(parts[[*FEATURES, "rare"]], parts.y)
    assert model.coef_[-1] == pytest.approx(30, abs=1.5)


def test_each_pass_reads_a_partition_once_and_results_for_rows_read_nothing():
    table, reads = attacked(60_000), []

    def read(number):
        reads.append(number)
        return table.iloc[number::3]

    parts = dd.from_map(read, range(3), meta=table.iloc[:0])
    model = fit(parts)
    assert reads.count(0) == reads.count(2) <= 4
    reads.clear()
    model.predict(parts[FEATURES])
    assert not reads
    assert model.outlier_mask_.mean().compute() == pytest.approx(0.11, abs=0.005)


def test_a_cluster_gives_the_answer_of_the_threads(client, capsys):
    table = attacked(40_000)
    parts = cut(table, *np.linspace(0, 1, 12))
    ours = fit(parts, verbose=True)
    assert "13/13" in capsys.readouterr().err
    with dask.config.set(scheduler="threads"):
        assert_allclose(ours.coef_, fit(parts).coef_, rtol=1e-12)
    assert ours.outlier_mask_.compute()[table.is_bad].all()
    assert_array_equal(pickle.loads(pickle.dumps(ours)).coef_, ours.coef_)


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    table = attacked(30_000)

    def read(log, number):
        if number == 4 and log is not None:
            with open(log, "a") as stream:
                stream.write(".")
            if os.path.getsize(log) == 2:  # In the second pass.
                os._exit(1)
        return table.iloc[number::6]

    calm, fatal = (
        fit(dd.from_map(partial(read, log), range(6), meta=table.iloc[:0]))
        for log in (None, tmp_path / "reads")
    )
    assert (tmp_path / "reads").stat().st_size > 2
    assert_array_equal(fatal.coef_, calm.coef_)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_certificate_is_that_of_the_rows_in_memory(loss):
    table = attacked(20_000)
    table.loc[0, "y"] = 1e300
    clean, parts = table[~table.is_bad][1:], cut(table, 0, 0.3)
    for model in (fit(parts), LinearRegression().fit(clean[FEATURES], clean.y)):
        ours, expected = (
            certify(model, rows[FEATURES], rows.y, contamination=0.101, loss=loss).error_bound
            for rows in (parts, table)
        )
        assert expected * (1 - 1e-12) <= ours <= expected * 1.001


def test_mistakes_name_their_partition(tmp_path):
    table = attacked(90)
    with pytest.raises(ValueError, match=r"In partition 1: X contains NaN in column 1 \('b'\)"):
        fit(cut(table.assign(b=table.b.mask(table.index == 50)), 0.5))
    with pytest.raises(ValueError, match=r"In partition .: .* X has 45 rows and y has (9|81)"):
        RobustRegressor().fit(cut(table[FEATURES], 0.5), cut(table.y, 0.1))
    with pytest.raises(ValueError, match="X has 90 rows and y has 89"):
        RobustRegressor().fit(cut(table[FEATURES], 0.5), table.y[1:])
    with pytest.raises(ValueError, match="no rows"):
        fit(cut(table[:0], 0.5))
    parts = cut(table, 0.5)
    with pytest.raises(ValueError, match="zero for every row"):
        RobustRegressor().fit(parts[FEATURES], parts.y, parts.y * 0)
    with pytest.raises(ValueError, match="feature names should match"):
        fit(parts).predict(parts[["b", "a", "c"]])

    cut(table, 0.3, 0.6).to_parquet(tmp_path)
    parts = dd.read_parquet(tmp_path)
    (tmp_path / "part.1.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match="Cannot read partition 1"):
        fit(parts)


@pytest.mark.parametrize(
    "use",
    [
        *(
            getattr(steadfit, name)().fit
            for name in steadfit.__all__
            if hasattr(getattr(steadfit, name), "fit")
            and name not in ("RobustRegressor", "RobustGLM")
        ),
        steadfit.hypercontractivity,
        simulate.response_outliers,
        simulate.flipped_labels,
        lambda X, y: RobustRegressor().fit(np.ones((4, 2)), y),
    ],
)
def test_nothing_else_gathers_dask_input(use):
    never = dask.delayed(pytest.fail)("It was computed.")
    X, y = da.from_delayed(never, (4, 2), float), da.from_delayed(never, (4,), float)
    with pytest.raises(ValueError, match="is a Dask collection"):
        use(X, y)


@pytest.mark.parametrize("labels", [np.random.default_rng(0).permutation(200), np.arange(200) % 7])
def test_a_pandas_response_is_not_paired_with_rows_that_dask_has_sorted(labels):
    table = attacked(200).set_axis(labels)
    parts, whole = dd.from_pandas(table, npartitions=3), fit(table)
    with pytest.raises(ValueError, match="y has those labels in another order"):
        RobustRegressor().fit(parts[FEATURES], table.y)
    with pytest.raises(ValueError, match="sample_weight has those labels in another order"):
        RobustRegressor().fit(parts[FEATURES], parts.y, table.a.abs())
    unsorted = dd.from_pandas(table[FEATURES], npartitions=3, sort=False)
    assert_allclose(RobustRegressor().fit(unsorted, table.y).coef_, whole.coef_, rtol=1e-6)


def test_two_models_keep_their_own_results_when_tasks_are_pure():
    table = attacked(200)
    with dask.config.set(delayed_pure=True):
        parts = dd.from_pandas(table, npartitions=2)
        X = parts[FEATURES]
        up, down = (RobustRegressor().fit(X, sign * parts.y) for sign in (1, -1))
        first, second = dask.compute(up.predict(X), down.predict(X))
    assert_allclose(first, -second, atol=1e-6)
    assert_allclose(first, fit(table).predict(table[FEATURES]), atol=1e-6)
