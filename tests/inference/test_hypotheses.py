"""Hypotheses in words, their Wald tests, and intervals at any level."""

import numpy as np
import pytest
import statsmodels.api as sm
from inference.studies import panel, study

from steadfit.core.errors import InputError
from steadfit.inference.hypotheses import confidence_limits, wald_test
from steadfit.inference.restrictions import parse_restrictions

NAMES = ["Intercept", "a", "b", "ab", "a:b", "a^2", "I(a - 1)", "C(g)[T.a b]", "C(g)[T.x=1, y]"]
NAMES += ["bs(a, df=4)[1]", "log(`my col`)", "my col", "a - b", "2020", "2nd", "größe", "e5"]


def parsed(text):
    return [
        ({name: f for name, f in zip(NAMES, one.factors, strict=True) if f}, one.value)
        for one in parse_restrictions(text, NAMES)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = b, ab = 0", [({"a": 1, "b": -1}, 0), ({"ab": 1}, 0)]),
        (["a", "b==2"], [({"a": 1}, 0), ({"b": 1}, 2)]),
        ("2*a-b = 1", [({"a": 2, "b": -1}, 1)]),
        ("a = b = -.5e1", [({"a": 1, "b": -1}, 0), ({"b": 1}, -5)]),
        (" -(a + b*3)/2 + 1 = a:b\n", [({"a": -0.5, "b": -1.5, "a:b": -1}, -1)]),
        ("a - b", [({"a - b": 1}, 0)]),
        ("`a` - `b` = `2020` + 2020", [({"a": 1, "b": -1, "2020": -1}, 2020)]),
        ("a - bs(a, df=4)[1]", [({"a": 1, "bs(a, df=4)[1]": -1}, 0)]),
        ("1e5*e5 = 2*2nd", [({"e5": 1e5, "2nd": -2}, 0)]),
    ],
)
def test_a_hypothesis_is_read_as_written(text, expected):
    assert parsed(text) == expected


def test_any_names_read_back_as_they_are_written():
    for first in NAMES:
        for second in set(NAMES) - {first}:
            expected = [({first: 1, second: -2.5}, 1), ({second: 1}, 0)]
            assert parsed(f"{first}=1+2.5*{second},{second}".replace("2020", "`2020`")) == expected
            written = parse_restrictions(f"{first}={second}".replace("2020", "`2020`"), NAMES)
            assert parsed(written[0].written(NAMES)) == [({first: 1, second: -1}, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("intercep = 0", "no coefficient 'intercep'. Did you mean 'Intercept'"),
        ("b = I(a-1)", r"Did you mean 'I\(a - 1\)'"),
        ("`my cols` = 0", "Did you mean 'my col'"),
        ("C(g) = 0", r"That term has 'C\(g\)\[T.a b\]'"),
        ("2a = 1", r"Did you mean '2\*a'"),
        ("zzzzzz", "The model has 'Intercept', 'a'"),
        ("print(1) = 0", r"no coefficient 'print\(1\)'"),
        ("a * b = 0", "not linear"),
        ("1 / a = 2", "not linear"),
        ("a / (1 - 1)", "divides by 0"),
        ("a = 1e999", "too large"),
        ("a > 0", "Only equations"),
        ("a != b", "Only equations"),
        ("a =", "ends too soon"),
        ("(a + b", "ends too soon"),
        ("a ** 2", "cannot be read from '\\* 2'"),
        ("a = a", "says nothing"),
        ("2020 = 0", "backticks"),
        ("(" * 5000 + "a", "nests more"),
        (" ", "must be text"),
        (None, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_hypothesis_gets_a_message(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)


def test_random_text_is_read_or_refused():
    rng, n_read = np.random.default_rng(0), 0
    pieces = [*NAMES[:8], *"+-*/()=,`[ .", "1", "0", "1e308", "\0", "²"]
    for _ in range(2000):
        try:
            restrictions = parsed("".join(rng.choice(pieces, rng.integers(1, 6))))
        except InputError:
            continue
        assert all(factors and np.isfinite(value) for factors, value in restrictions)
        n_read += 1
    assert n_read > 100


@pytest.fixture(scope="module")
def clustered():
    """The arguments of a test, and statsmodels' fit."""
    X, y, firm = panel(np.full(20, 8))
    estimate, inference = study(X, y, clusters=firm, groups=[[0, 1]], contamination=0)
    peer = sm.OLS(y, sm.add_constant(X)).fit("pinv", "cluster", {"groups": firm}, use_t=True)
    return (["const", "x1", "x2"], estimate, inference.covariance, inference.df), inference, peer


def test_one_restriction_has_students_test(clustered):
    model, _, peer = clustered
    test, expected = wald_test("2*x1 - x2 = 4.8", *model), peer.t_test("2*x1 - x2 = 4.8")
    assert test.p_value == pytest.approx(expected.pvalue)
    assert [*test.estimates, *test.std_errors] == pytest.approx([*expected.effect, *expected.sd[0]])
    value, error, t = expected.effect[0], expected.sd[0, 0], expected.tvalue[0, 0]
    assert str(test).splitlines() == [
        "Wald test of 1 restriction",
        f"  2*x1 - x2 = 4.8   estimate {value:.4g}, standard error {error:.3g}",
        f"F = {t**2:.4g} on 1 and 19 degrees of freedom, p = {expected.pvalue:.3g}",
    ]


def test_several_have_hotellings_in_any_form(clustered):
    model, inference, peer = clustered
    expected = peer.f_test("x1 = 2, x2 = -1").fvalue * 18 / 19
    for text in ("x1 = 2, x2 = -1", "x1 + x2 = 1, 1e9*x1 = -2e9*x2, x2 + 1, x1 = 2"):
        test = wald_test(text, *model)
        assert (test.statistic, test.df, test.df_residual) == pytest.approx((expected, 2, 18))
    assert wald_test("x1, x2", *model).statistic == pytest.approx(inference.tests[0].statistic)


def test_the_units_of_a_feature_do_not_matter(clustered):
    names, estimate, covariance, df = clustered[0]
    units = np.array([1, 1e-60, 1e60])
    scaled = wald_test("x1, x2", names, estimate * units, covariance * np.outer(units, units), df)
    assert scaled.statistic == pytest.approx(wald_test("x1, x2", *clustered[0]).statistic)


def test_many_small_categories_are_tested_about_as_their_term_is():
    X, rng = np.eye(15)[np.arange(120) % 15, 1:], np.random.default_rng(0)
    estimate, inference = study(X, rng.normal(size=120) + X[:, 0], groups=[range(14)])
    names = [f"c{at}" for at in range(15)]
    arguments = names, estimate, inference.covariance, inference.df, inference.pooled_df
    test, term = wald_test(names[1:], *arguments), inference.tests[0]
    assert test.statistic == pytest.approx(term.statistic, rel=0.1)
    assert test.df_residual == pytest.approx(term.df, rel=0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 0, 2*a = 1", "contradicts"),
        ("a = b, b = 1, a = 2", "contradicts"),
        ("a + redundant", "not estimated"),
        ("exact", "fit is exact"),
        ("a, b", "singular"),
        ("a = b", "singular"),
    ],
)
def test_what_cannot_be_tested_is_refused(text, message):
    covariance = np.diag([1, 1, np.nan, 0])
    covariance[0, 1] = covariance[1, 0] = 1
    with pytest.raises(InputError, match=message):
        wald_test(text, ["a", "b", "redundant", "exact"], np.ones(4), covariance, np.full(4, 9.0))


def test_intervals_at_any_level(clustered):
    (_, estimate, _, df), inference, peer = clustered
    limits = confidence_limits(estimate, inference.std_error, df, 0.8)
    np.testing.assert_allclose(np.transpose(limits), peer.conf_int(0.2))
    for level in (95, 0, 1, np.nan, "0.9", True):
        with pytest.raises(InputError, match="between 0 and 1"):
            confidence_limits(estimate, inference.std_error, df, level)
