"""Every use of formulaic, which is slow to import, and not all of whose parts are documented.

tests/formula/test_library.py fails if one of them changes. Parsing takes about as long as a small
fit, so its results are kept, and must not be changed.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import pandas as pd


@lru_cache
def tokens(text: str) -> list[tuple[str, str]]:
    """The kind of each, such as "name", "python" or "operator", and its text."""
    from formulaic.parser.algos.tokenize import tokenize

    return [(getattr(token.kind, "value", ""), token.token) for token in tokenize(text)]


@lru_cache(maxsize=16)
def syntax_tree(text: str) -> Any:
    from formulaic.parser import DefaultFormulaParser

    return DefaultFormulaParser().get_ast(text)


@lru_cache(maxsize=16)
def sides(text: str, dot: tuple[str, ...]) -> list[list[list[tuple[str, str]]]] | None:
    """The terms before and after the tilde, or None if the text has another form.

    A factor is its code, and whether that is a "lookup", a "literal" or "python". The intercept is
    the term of no factors.
    """
    from formulaic import Formula, SimpleFormula

    parsed = Formula(text, _context={"__formulaic_variables_available__": list(dot)})
    both: list[Any] = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, SimpleFormula) for side in both):
        return None
    return [
        [
            [(one.expr, one.eval_method.value) for one in term.factors if term != "1"]
            for term in side
        ]
        for side in both
    ]


def parse_error() -> type[Exception]:
    from formulaic.errors import FormulaicError

    return FormulaicError


def full_rank(
    terms: Sequence[Sequence[str]], categories: Mapping[str, bool], has_intercept: bool
) -> list[list[list[tuple[str, bool]]]]:
    """For each term, its products of factors, and whether each factor leaves a category out.

    formulaic decides that from the formula alone, so it is shown a stand-in table of two rows.
    """
    from formulaic import Formula

    table = pd.DataFrame(
        {
            name: pd.Categorical(["a", "b"]) if is_category else [0.0, 1.0]
            for name, is_category in categories.items()
        }
    )
    formula = Formula(["1"] * has_intercept + list(map(":".join, terms)), _ordering="none")
    return [
        [[(part.factor.expr, part.reduced) for part in one.factors] for one in term.scoped_terms]
        for term in formula.get_model_matrix(table).model_spec.structure[has_intercept:]
    ]


def transforms() -> Mapping[str, Any]:
    from formulaic.transforms import TRANSFORMS

    return TRANSFORMS


def run(code: str, names: Mapping[str, Any], state: dict[str, Any]) -> Any:
    """A transform that learns from the rows keeps what it learnt in ``state``."""
    from formulaic.utils.stateful_transforms import stateful_eval

    return stateful_eval(code, names, None, state, None)


def contrasts() -> Any:
    """The module with ``Contrasts``, ``TreatmentContrasts`` and ``CustomContrasts``."""
    from formulaic.transforms import contrasts

    return contrasts
