"""From a formula's text to a `Formula` for each response, with its dot, offsets and effects."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from steadfit.core.errors import InputError
from steadfit.files.source import Source
from steadfit.formula import formula_size
from steadfit.formula.syntax import SPECIAL, Parser, split
from steadfit.formula.terms import Factor, Formula, Term


def parse(
    text: str, source: Source, reserved: Sequence[str] = (), context: Mapping[str, Any] = {}
) -> Formula:
    first, *others = parse_each(text, source, reserved, context)
    if others:
        raise InputError(
            f"The formula {text!r} needs one response, such as y or log(y), before ~. To fit "
            "several, use fit_each."
        )
    return first


def parse_each(
    text: str, source: Source, reserved: Sequence[str] = (), context: Mapping[str, Any] = {}
) -> list[Formula]:
    """One for each response. A dot stands for the columns that have no other part to play."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, such as 'y ~ x'; got {type(text).__name__}.")
    formula_size.check_length(text)
    parser = Parser(text, source, context)
    responses, terms = parser.sides([])
    if not responses or any(len(response) != 1 for response in responses):
        raise InputError(f"The formula {text!r} needs one response, such as y or log(y), before ~.")
    targets, absorbed, optional = [one for (one,) in responses], parser.absorbed(), frozenset[str]()
    if parser.has_dot:
        taken = {*reserved, *_columns(responses), *_columns(absorbed)}
        others = [name for name in source.names if name not in taken]
        optional = frozenset(others) - _columns(terms)
        terms = _dotted_terms(parser, others, optional - parser.names)
    for target in targets:
        if any(target in term for term in (*terms, *absorbed)):
            raise InputError(f"{target.name!r} is the response, so it cannot also come after ~.")
    offsets = [own for term in terms if (own := _offset(term, context))]
    terms = [term for term in terms if not _offset(term, context)]
    if not (terms or absorbed):
        raise InputError(f"The formula {text!r} has no term and no intercept.")
    formula_size.check_interactions(terms)
    model = Formula(text, targets[0], tuple(filter(None, terms)), () in terms, optional, context)
    return [
        replace(
            _with_response(model, target),
            text=f"{target.spelt} ~{parser.right_side}" if targets[1:] else text,
            offsets=tuple(offsets),
            absorbed=absorbed,
        )
        for target in targets
    ]


def needs_whole_table(text: str) -> bool:
    """Whether it absorbs effects, or has several responses."""
    return split(text, "|")[1] is not None or split(split(text, "~")[0], "+")[1] is not None


def _columns(terms: Sequence[Term]) -> set[str]:
    return {name for term in terms for factor in term for name in factor.columns.values()}


def _dotted_terms(parser: Parser, dot: Sequence[str], unnamed: Collection[str]) -> list[Term]:
    """formulaic takes seconds over thousands of terms, so one column stands for a run of others."""
    runs: dict[str, list[str]] = {}
    for is_unnamed, names in groupby(dot, unnamed.__contains__):
        run = list(names)
        runs |= {run[0]: run} if is_unnamed else {name: [name] for name in run}
    terms = parser.sides(list(runs))[1]
    if any(len(term) > 1 for term in terms) or parser.has_power:
        return parser.sides(dot)[1]
    expanded: list[Term] = []
    for term in terms:
        run = runs.get(term[0].name, []) if term and term[0].is_column else []
        expanded += [(Factor.of_column(name),) for name in run] if run else [term]
    return expanded


def _special_call(factor: Factor, name: str, context: Mapping[str, Any]) -> list[ast.expr] | None:
    """The arguments, if the ``factor`` calls ``name`` and the caller has no such function."""
    match factor.syntax:
        case ast.Call(ast.Name(called), arguments, keywords) if called == name:
            if callable(context.get(name)):
                return None
            if keywords or len(arguments) != (2 if name == "cbind" else 1):
                raise InputError(f"Cannot read {factor.name}: write {SPECIAL[name]}.")
            return arguments
    return None


def _offset(term: Term, context: Mapping[str, Any]) -> Factor | None:
    for factor in term:
        if _special_call(factor, "cbind", context):
            raise InputError(f"{factor.name} can only be the response.")
        if arguments := _special_call(factor, "offset", context):
            if len(term) > 1:
                raise InputError(f"{factor.name} must be a term of its own, with no coefficient.")
            return replace(factor, syntax=arguments[0])
    return None


def _with_response(model: Formula, target: Factor) -> Formula:
    if _special_call(target, "offset", model.context):
        raise InputError(f"{target.name} must come after ~.")
    if not (counts := _special_call(target, "cbind", model.context)):
        return replace(model, target=target)
    trials = ast.BinOp(counts[0], ast.Add(), counts[1])
    return replace(
        model,
        target=replace(target, syntax=ast.BinOp(counts[0], ast.Div(), trials)),
        trials=Factor(f"the trials of {target.name}", trials, target.columns),
    )
