"""Limits on a formula, which a few characters can expand into more terms than memory holds."""

import ast
from collections.abc import Sequence
from itertools import combinations
from math import comb
from typing import Any

from steadfit.core.errors import InputError

MOST_CHARACTERS, MOST_OPERATORS = 100_000, 3_000
MOST_PRODUCTS, MOST_INTERACTIONS, MOST_FACTORS = 100_000, 10_000, 8
MOST_DEPTH = 100

_ADVICE = "Use fewer terms, or a dot for all other columns."


def check_length(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            f"{_ADVICE}"
        )


def check_operators(count: int) -> None:
    """formulaic keeps every partial sum, so its memory grows with the square of the ``count``."""
    if count > MOST_OPERATORS:
        raise InputError(
            f"The formula has {count:,} operators, and the limit is {MOST_OPERATORS:,}. {_ADVICE}"
        )


def check_expansion(tree: Any, n_dotted: int) -> None:
    """Count the products that formulaic would form from its syntax ``tree``, without forming any.

    A dot stands for ``n_dotted`` terms. A part's size is an upper bound on its number of terms.
    """
    nodes = [tree]
    for node in nodes:  # The list grows as it is read: a long sum is too deep for recursion.
        nodes += getattr(node, "args", ())
    sizes: dict[int, int] = {}
    products = 0
    for node in reversed(nodes):
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        match node.operator.symbol if hasattr(node, "operator") else None, parts:
            case None, _:
                size = 1
            case ".", _:
                size = n_dotted
            case "-", [left, _]:
                size = left
            case ":" | "*" as symbol, [left, right]:
                products += left * right
                size = left * right + (left + right) * (symbol == "*")
            case "/" | "in", [left, right]:
                products += (size := left + right)
            case "**", [left, _]:
                power = _power(node.args[1])
                products += left**power
                size = sum(comb(left, count) for count in range(1, power + 1))
            case _:
                size = sum(parts)
        if products > MOST_PRODUCTS:
            raise InputError(
                f"Multiplying out the formula takes over {MOST_PRODUCTS:,} products, which is the "
                "limit. Cross fewer terms, or use a lower power."
            )
        sizes[id(node)] = size


def check_interactions(terms: Sequence[Sequence[object]]) -> None:
    """To code the categories of a term, formulaic goes through every subset of its factors."""
    interactions: set[frozenset[object]] = set()
    for term in terms:
        if len(term) > MOST_FACTORS:
            raise InputError(
                f"A term crosses {len(term):,} factors, and the limit is {MOST_FACTORS}. For a "
                "product of numbers, write I(a * b)."
            )
        for count in range(2, len(term) + 1):
            interactions.update(map(frozenset, combinations(term, count)))
        if len(interactions) > MOST_INTERACTIONS:
            raise InputError(
                f"The formula has over {MOST_INTERACTIONS:,} interactions, counting those within "
                "others, and that is the limit. Cross fewer terms."
            )


def check_depth(syntax: ast.AST) -> None:
    """Expressions are evaluated, compared and saved by recursion."""
    level = [syntax]
    for _ in range(MOST_DEPTH + 2):  # Under the last operation are a name and its context.
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep()


def too_deep() -> InputError:
    return InputError(
        f"An expression of the formula is over {MOST_DEPTH} operations deep, which is the limit. "
        "Compute it as a column first."
    )


def _power(token: Any) -> int:
    text = getattr(token, "token", "")
    if text not in map(str, range(1, MOST_FACTORS + 1)):
        raise InputError(
            f"A power of terms must be a whole number from 1 to the limit, {MOST_FACTORS}."
        )
    return int(text)
