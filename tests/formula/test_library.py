"""What steadfit relies on in formulaic. A failure here means that formulaic has changed."""

import houses
import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

from steadfit.formula import library


def test_tokens_have_their_kinds():
    assert library.tokens("y ~ log(x)**2") == [
        ("name", "y"),
        ("operator", "~"),
        ("python", "log(x)"),
        ("operator", "**"),
        ("value", "2"),
    ]


def test_the_tree_has_operators_and_arguments():
    tree = library.syntax_tree("y ~ a * b")
    assert (tree.operator.symbol, len(tree.args)) == ("~", 2)


def test_a_dot_stands_for_the_given_columns():
    response, terms = library.sides("y ~ . + log(a)", ("a", "b"))
    assert response == [[("y", "lookup")]]
    assert terms == [[], [("a", "lookup")], [("b", "lookup")], [("log(a)", "python")]]
    assert library.sides("a + b", ()) is None
    with pytest.raises(library.parse_error()):
        library.sides("y ~ (a", ())


def test_a_category_is_left_out_just_where_it_is_redundant():
    structure = library.full_rank([["g", "x"], ["g"]], {"g": True, "x": False}, True)
    assert structure == [[[("g", False), ("x", False)]], [[("g", True)]]]


def test_a_transform_keeps_what_it_learnt():
    state, names = {}, dict(library.transforms())
    library.run("center(x)", names | {"x": pd.Series([1.0, 3.0])}, state)
    assert list(library.run("center(x)", names | {"x": pd.Series([10.0])}, state)) == [8]


def test_contrasts_give_a_matrix_and_names():
    contrasts = library.contrasts().TreatmentContrasts(base="b")
    assert contrasts.get_coding_matrix(["a", "b"], reduced_rank=True).to_numpy().tolist() == [
        [1],
        [0],
    ]
    assert contrasts.get_factor_format(["a", "b"], reduced_rank=True) == "{name}[T.{field}]"


@pytest.mark.parametrize(
    "terms", ["district + age", "0 + age + district", "0 + C(age > 40) + district", "0 + age"]
)
def test_our_own_dummies_are_formulaics(terms):
    table = houses.clean().assign(older=lambda t: np.where(t["age"] > 40, "yes", "no"))
    terms = terms.replace("C(age > 40)", "older")
    expected = model_matrix(terms, table)
    result = houses.fit_quietly(f"price ~ {terms}", table, contamination=0)
    assert result.coefficients.index.tolist() == expected.columns.tolist()
    solution = np.linalg.lstsq(expected.to_numpy(float), table["price"])[0]
    np.testing.assert_allclose(result.coefficients["estimate"], solution)


@pytest.mark.parametrize("terms", [".", ". - c", "e + . + log(b)", ". - 1", "(.)**2", "a:. + b"])
def test_a_dot_is_formulaics(terms):
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (60, 7)), columns=list("abcydef"))
    expected = model_matrix(f"y ~ {terms}", table).rhs.columns.tolist()
    assert houses.fit_quietly(f"y ~ {terms}", table).coefficients.index.tolist() == expected
