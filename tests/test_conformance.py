"""What every estimator in `steadfit.__all__` must do. A new one is found without being listed."""

import pickle
from contextlib import suppress
from fractions import Fraction
from inspect import isclass, signature
from itertools import product

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

import steadfit
from steadfit.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")

PUBLIC = [getattr(steadfit, name) for name in steadfit.__all__]
CLASSES = [one for one in PUBLIC if isclass(one) and issubclass(one, BaseEstimator)]
N_ROWS, NAMES = 90, ["area", "age", "is_new"]
SEEDS = pytest.mark.parametrize("seed", range(2))
DUMMIES = pytest.mark.parametrize("has_dummy", [False, True], ids=["numbers", "dummy"])


def takes(kind, name):
    return name in signature(kind).parameters


def each(condition=lambda kind: True):
    return pytest.mark.parametrize("kind", [kind for kind in CLASSES if condition(kind)])


def predicts(kind):
    return hasattr(kind, "predict")


def make(kind, **options):
    """The defaults, but for a smaller search."""
    quick = {"cv": 2, "alpha": [0.0, 0.02], "feature_threshold": [3, None]}
    quick = {name: value for name, value in quick.items() if takes(kind, name)}
    return kind(**(quick if takes(kind, "cv") else {}) | options)


def lowest_order(kind):
    """Weights and folds part a relaxation's budget from the share of bad rows, which is slow."""
    return {"order": 2} if takes(kind, "order") else {}


def sample(kind, seed=0, *, has_dummy=True, every=10):
    """Heavy-tailed rows, one in ``every`` with a wrong response, and classes that overlap."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(4, size=(N_ROWS, 3))
    X[:, 2] = rng.random(N_ROWS) < 0.4 if has_dummy else X[:, 2]
    y = 0.5 + X @ [1.5, -1, 0.7] + rng.normal(size=N_ROWS)
    if is_classifier(kind()) or kind is steadfit.RobustGLM:
        return X, 1 * (y + rng.logistic(size=N_ROWS) > 0.5)
    return X, y + 40 * (np.arange(N_ROWS) % every == 0)


def output(model, X):
    """The finest of what it says about each row."""
    names = ["decision_function", "predict", "transform"]
    method = next(name for name in names if hasattr(model, name))
    return np.asarray(getattr(model, method)(X))


def results(model):
    return {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_") and isinstance(value, np.ndarray | float | int | str)
    }


def assert_same_fit(kind, first, second):
    """A relaxation is solved to its ``tol``, and the others to rounding error."""
    assert_allclose(first, second, atol=1e-3 if takes(kind, "solver") else 1e-6, rtol=0)


def refusal(call, *arguments):
    with pytest.raises(InputError) as caught:
        call(*arguments)
    return str(caught.value)


def test_the_estimators_are_found():
    assert {steadfit.RobustRegressor, steadfit.Shrinker} < set(CLASSES)


# scikit-learn's tools


@each()
def test_a_grid_search_of_a_pipeline_scores_as_separate_fits_do(kind):
    X, y = sample(kind)
    last = [] if predicts(kind) else [LinearRegression()]
    pipeline = make_pipeline(StandardScaler(), make(kind, **lowest_order(kind)), *last)
    name, values = ("fit_intercept", [True, False]) if predicts(kind) else ("threshold", [1, None])
    key = f"{kind.__name__.lower()}__{name}"
    search = GridSearchCV(pipeline, {key: values}, cv=2, error_score="raise")
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert scores[1] == cross_val_score(pipeline.set_params(**{key: values[1]}), X, y, cv=2).mean()
    assert search.predict(X).shape == y.shape


@each()
def test_clones_pickles_and_second_fits_are_the_same_to_the_bit(kind):
    X, y = sample(kind)
    model = make(kind).fit(X, y)
    unfitted, expected = clone(model), output(model, X)
    assert unfitted.get_params() == make(kind).get_params()
    with pytest.raises(NotFittedError):
        output(unfitted, X)
    used = unfitted.fit(pd.DataFrame(X[:60, :2], columns=NAMES[:2]), y[:60])
    for other in (pickle.loads(pickle.dumps(model)), used.fit(X, y)):
        assert_equal(results(other), results(model))
        assert_array_equal(output(other, X), expected)


@each()
def test_column_names_are_checked(kind):
    cheap = {"contamination": 0.01, "order": 2} if takes(kind, "order") else {}
    cheap |= {"family": "poisson"} if kind is steadfit.RobustGLM else {}
    check_dataframe_column_names_consistency(kind.__name__, make(kind, **cheap))


# Kinds of input


@each()
def test_every_container_gives_the_same_fit(kind):
    X, y = sample(kind)
    X = X.astype(np.float32).astype(np.float64)
    expected = output(make(kind).fit(X, y), X)
    frame = pd.DataFrame(X, np.arange(N_ROWS)[::-1], NAMES).astype(
        {"age": "Float64", "is_new": bool}
    )
    given = [
        (frame, pd.Series(y)),  # Rows are matched by position, whatever the index.
        (X.tolist(), y.tolist()),
        (np.asfortranarray(X), y),
        (X.repeat(2, axis=1)[:, ::2], y),
        (X.astype(np.float32), y),
    ]
    if get_tags(kind()).input_tags.sparse:
        given.append((sparse.csr_array(X), y))
    for features, response in given:
        model = make(kind).fit(features, response)
        found = output(model, X if sparse.issparse(features) else features)
        assert_same_fit(kind, found, expected)
        assert list(getattr(model, "feature_names_in_", [])) == NAMES * (features is frame)


@each()
@pytest.mark.parametrize("order", "CF")
def test_input_may_be_read_only_and_is_neither_changed_nor_kept(kind, order):
    X, y = sample(kind)
    given = [np.array(X, order=order), y, np.resize([1.0, 2.0, 0.5], N_ROWS)]
    copies = [array.copy(order="K") for array in given]
    model = make(kind, **lowest_order(kind)).fit(*given)
    expected = output(model, given[0])
    assert_equal(given, copies)
    for array, copy in zip(given, copies, strict=True):
        array[:], copy.flags.writeable = 0, False
    assert_array_equal(output(model, copies[0]), expected)
    assert_array_equal(output(clone(model).fit(*copies), copies[0]), expected)


# Invariances


@each()
@SEEDS
@DUMMIES
def test_weights_are_copies_in_any_order(kind, seed, has_dummy):
    X, y = sample(kind, seed, has_dummy=has_dummy)
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, size=N_ROWS)
    rows = rng.permutation(np.arange(N_ROWS).repeat(counts))

    def fitted(rows, weight=None):
        """A row and its copies stay in one fold: a number of folds would cut by position."""
        folds = [(np.flatnonzero(rows % 2 == k), np.flatnonzero(rows % 2 != k)) for k in (0, 1)]
        model = make(kind, **{"cv": folds} if takes(kind, "cv") else lowest_order(kind))
        return model.fit(X[rows], y[rows], sample_weight=weight)

    weighted, copied = fitted(np.arange(N_ROWS), counts), fitted(rows)
    assert_allclose(output(weighted, X), output(copied, X), rtol=1e-7, atol=1e-8)
    for name, value in results(weighted).items():
        if np.shape(value) == (N_ROWS,):
            assert_allclose(1.0 * value[rows], getattr(copied, name), atol=1e-7, err_msg=name)


@each()
@SEEDS
@DUMMIES
def test_the_units_origins_signs_and_order_of_columns_do_not_matter(kind, seed, has_dummy):
    X, y = sample(kind, seed, has_dummy=has_dummy)
    rng = np.random.default_rng(seed)
    units = rng.permutation([-1, -1, 1]) * 10 ** rng.uniform(-6, 6, 3)
    origins, order = units * rng.normal(scale=100, size=3), np.roll(range(3), seed)
    moved = (X * units + origins)[:, order]
    options = {"alpha": 0.0} if takes(kind, "alpha") else {}  # A penalty is in the user's units.
    found = output(make(kind, **options).fit(moved, y), moved)
    if not predicts(kind):
        found = (found[:, order.argsort()] - origins) / units
    assert_same_fit(kind, found, output(make(kind, **options).fit(X, y), X))


@each(predicts)
@SEEDS
@DUMMIES
def test_the_fit_follows_the_responses_units_or_its_labels(kind, seed, has_dummy):
    X, y = sample(kind, seed, has_dummy=has_dummy)
    options = {"alpha": 0.0} if takes(kind, "alpha") else {}
    expected, unit = output(make(kind, **options).fit(X, y), X), -(10.0 ** (12 * seed - 6))
    if is_classifier(kind()):
        found = -output(make(kind, **options).fit(X, np.where(y, "a", "b")), X)
    elif kind is steadfit.RobustGLM:
        found = 1 - output(make(kind).fit(X, 1 - y), X)
    else:
        found = output(make(kind, **options).fit(X, unit * (y + 300)), X) / unit - 300
    assert_same_fit(kind, found, expected)


# One meaning for each argument


@each(predicts)
def test_the_common_arguments_have_the_same_defaults(kind):
    assert (kind().fit_intercept, kind().verbose) == (True, False)
    assert list(signature(kind.fit).parameters)[:4] == ["self", "X", "y", "sample_weight"]


@each(predicts)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_coefficients_are_in_the_users_units(kind, fit_intercept):
    X, y = sample(kind)
    model = make(kind, fit_intercept=fit_intercept).fit(X := 3 * X + 1, y)
    linear = getattr(model, "estimator_", model)
    assert (linear.intercept_ != 0) == fit_intercept
    if kind is steadfit.RobustGLM:
        assert_allclose(output(model, X), 1 / (1 + np.exp(-X @ model.coef_ - model.intercept_)))
    elif linear is model:
        assert_allclose(output(model, X), X @ model.coef_ + model.intercept_)


@each(lambda kind: takes(kind, "degree"))
def test_degree_gives_the_same_monomials(kind):
    X, y = sample(kind, has_dummy=False)
    model = make(kind, degree=2, contamination=0).fit(X[:, :2], y)
    assert model.powers_.tolist() == [[1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]


@each(lambda kind: takes(kind, "clip"))
@pytest.mark.parametrize(("clip", "bounds"), [(2, (-2, 2)), ((0, np.inf), (0, np.inf))])
def test_clip_truncates_predictions_only(kind, clip, bounds):
    X, y = sample(kind)
    free = make(kind).fit(X, y).predict(X)
    assert_array_equal(make(kind, clip=clip).fit(X, y).predict(X), free.clip(*bounds))


@each(predicts)
@pytest.mark.parametrize("verbose", [False, True, 2])
def test_progress_goes_to_standard_error_when_verbose(kind, verbose, capsys):
    make(kind, verbose=verbose).fit(*sample(kind))
    printed = capsys.readouterr()
    assert (printed.out, bool(printed.err)) == ("", bool(verbose))


# One message for each mistake

BAD_ARGUMENTS = {
    "alpha": [-1, np.nan, np.inf, True, "big", []],
    "caution": ["sometimes", True],
    "clip": [0, -1, np.nan, True, (2, 1), (1, 2, 3), "ab"],
    "contamination": [-0.1, 0.5, np.nan, False, "10%", None],
    "cv": [1, N_ROWS + 1, 2.5, "five", [1, 2], [([0], [N_ROWS])]],
    "degree": [0, 1.5, True],
    "feature_threshold": [0, -1, np.nan, True],
    "fit_intercept": ["no", None],
    "flip_probability": [-0.1, 0.5, (0.7, 0.3), (0.1, 0.1, 0.1), False],
    "l1_ratio": [2, np.nan, True],
    "likelihood": ["full"],
    "loss": ["quantile"],
    "family": ["normal"],
    "max_iter": [0, 1.5, True],
    "n_jobs": [0, 1.5, "all", 1_025],
    "norm": ["l2"],
    "random_state": ["seed"],
    "refit_support": ["yes"],
    "response_threshold": [0, np.nan, [1, 0]],
    "standardize": ["yes", None],
    "tol": [0, 1, np.nan, True],
    "verbose": ["yes", None],
}
# Some estimators accept more than others for these, such as "auto" or a list, and say so.
COMMON_START = {
    "alpha": "alpha must be a finite number, 0 or more",
    "contamination": "contamination must be a share of the rows in [0, 0.5)",
    "family": "family must be one of",
    "feature_threshold": "feature_threshold must be 'auto', a positive number",
    "loss": "loss must be one of",
    "norm": "norm must be one of",
    "response_threshold": "response_threshold must be 'auto', a positive number",
}


def test_every_shared_argument_has_bad_values_to_try():
    names = [name for kind in CLASSES for name in signature(kind).parameters]
    assert {name for name in names if names.count(name) > 1} <= set(BAD_ARGUMENTS)


@pytest.mark.parametrize("name", BAD_ARGUMENTS)
def test_the_same_bad_argument_gets_the_same_message(name):
    for value in BAD_ARGUMENTS[name]:
        kinds = [kind for kind in CLASSES if takes(kind, name)]
        messages = {refusal(make(kind, **{name: value}).fit, *sample(kind)) for kind in kinds}
        if name in COMMON_START:
            assert all(message.startswith(COMMON_START[name]) for message in messages)
        else:
            (message,) = messages
            assert message.startswith(name)


def spoilt(array, value, *cell):
    array = np.array(array, dtype=np.float64)
    array[cell] = value
    return array


def bad_data():
    """Arguments of ``fit`` that are wrong for any estimator, and words of the message."""
    X, y = sample(steadfit.ShrinkageClassifier)
    ones = np.ones(N_ROWS)
    for value, word in [(np.nan, "NaN"), (-np.inf, "infinity")]:
        yield (spoilt(X, value, 7, 1), y), f"X contains {word} in column 1, first at row 7"
        yield (pd.DataFrame(spoilt(X, value, 7, 1), columns=NAMES), y), "column 1 ('age')"
        yield (X, spoilt(y, value, 7)), f"y contains {word}, first at row 7"
        yield (X, y, spoilt(ones, value, 7)), f"sample_weight contains {word}, first at row 7"
    yield (pd.DataFrame({5: [pd.NA, *y[1:]]}), y), "NaN in column 0 (5)"
    yield (pd.DataFrame({"area": y, "town": "Ely"}), y), "column 'town'"
    yield (pd.DataFrame(X, columns=list("aab")), y), "two columns named 'a'"
    yield (pd.Series(X[:, 0]), y), "2-dimensional"
    yield (X.astype(str), y), "strings"
    yield (X[:0], y[:0]), "0 sample(s)"
    yield (X, y[1:]), "X has 90 rows and y has 89"
    yield (X, None), "y is None"
    yield (X, np.column_stack([y, y])), "y should be a 1d array"
    yield (X, y, [1, 2]), "sample_weight has 2"
    yield (X, y, -ones), "sample_weight is negative"
    yield (X, y, 0 * ones), "sample_weight is zero"
    yield (X, y, 1e308 * ones), "sample_weight sums to over"


BAD_DATA = list(bad_data())


@pytest.mark.parametrize(("arguments", "words"), BAD_DATA, ids=[words for _, words in BAD_DATA])
def test_the_same_bad_data_gets_the_same_message(arguments, words):
    kinds = [kind for kind in CLASSES if predicts(kind) or "y" not in words.split()]
    messages = {refusal(make(kind).fit, *arguments) for kind in kinds}
    if "y" not in words.split() and len(arguments) == 2:
        messages.add(refusal(steadfit.hypercontractivity, *arguments))
    assert len({message.partition(" required by")[0] for message in messages}) == 1
    assert words in messages.pop()


@pytest.mark.parametrize(
    ("y", "weight", "words"),
    [
        (list("abca"), None, "Only binary classification is supported. y has 3 classes: a, b, c"),
        (list("aaaa"), None, "only one class"),
        (["a", None, "b", "a"], None, "missing label, first at row 1"),
        ([0.5, 1.5, 0.5, 1.5], None, "continuous"),
        (list("abab"), [1, 0, 1, 0], "Only one class has a positive sample_weight"),
    ],
)
def test_the_same_bad_labels_get_the_same_message(y, weight, words):
    X, kinds = np.arange(4.0)[:, None], [kind for kind in CLASSES if is_classifier(kind())]
    (message,) = {refusal(make(kind).fit, X, y, weight) for kind in kinds}
    assert words in message


@each()
def test_sparse_input_is_refused_or_checked_as_dense_input_is(kind):
    X, y = sample(kind)
    X[[7, 9], [1, 0]] = np.nan
    message = refusal(make(kind).fit, sparse.csc_array(X), y)
    if get_tags(kind()).input_tags.sparse:
        assert message == refusal(make(kind).fit, X, y)
    else:
        assert message.startswith("X is sparse")


@each()
def test_the_heaviest_weights_that_are_accepted_give_a_finite_fit(kind):
    X, y = sample(kind, every=16)
    X[0, 0] = 1e300
    model = make(kind, **lowest_order(kind)).fit(X, y, sample_weight=np.full(N_ROWS, 1e98))
    assert np.isfinite(output(model, X[1:])).all()


ODD_VALUES = [
    *(None, True, 0, -1, 0.3, 1e-320, 1e308, np.nan, np.inf, 10**400, 1j, Fraction(1, 10), pd.NA),
    *("", "auto", [], [1, 2], (None, 1), (0, 10**400), {}, range(10**12), object(), KFold),
    *(np.array(0.1), np.array([]), np.ones((2, 2)), np.array(["a", "b"])),
]


@each()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_any_value_of_an_argument_gives_a_fit_or_an_input_error(kind):
    X, y = (array[:20] for array in sample(kind))
    names, n_fitted = signature(kind).parameters, 0
    for name, value in product(names, ODD_VALUES):
        # n_jobs=-1 would start processes, and their imports take longer than all of these fits.
        with suppress(InputError), parallel_config(backend="threading"):
            model = make(kind, **{name: value}).fit(X[:, :1], y)
            assert not np.isnan(output(model, X[:, :1])).any()
            n_fitted += 1
    assert 0 < n_fitted < len(names) * len(ODD_VALUES)
