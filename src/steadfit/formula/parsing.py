"""From a formula's text to its terms. formulaic does the algebra of terms."""

import ast
import builtins
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, starmap
from typing import Any

from steadfit.core.errors import InputError
from steadfit.files.source import Source, tidy_name
from steadfit.formula import formula_size, library
from steadfit.formula.expressions import FUNCTIONS
from steadfit.formula.terms import Factor, Formula, Term

_QUOTED = re.compile(r"""`([^`]*)`|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\^""")
_ALIAS = re.compile(r"_quoted\d+_")
_EFFECT = re.compile(r"([^\W\d][\w.]*)|C\(\s*([^\W\d][\w.]*)\s*\)")
_SPECIAL = {
    "offset": "offset(x) as a term of its own",
    "cbind": "cbind(successes, failures) as the whole response",
}
# What to write in place of a name from R's formulas.
_FROM_R = {
    "factor": "C(g)",
    "relevel": "C(g, contr.treatment('baseline'))",
    **_SPECIAL,
    "ifelse": "where(x > 0, a, b)",
    "pmin": "minimum(a, b)",
    "pmax": "maximum(a, b)",
    "TRUE": "True",
    "FALSE": "False",
}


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
    parser = _Parser(text, source, context)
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
    return _split(text, "|")[1] is not None or _split(_split(text, "~")[0], "+")[1] is not None


def _columns(terms: Sequence[Term]) -> set[str]:
    return {name for term in terms for factor in term for name in factor.columns.values()}


def _dotted_terms(parser: "_Parser", dot: Sequence[str], unnamed: Collection[str]) -> list[Term]:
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
                raise InputError(f"Cannot read {factor.name}: write {_SPECIAL[name]}.")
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


class _Parser:
    """formulaic sees a plain alias for each quoted name, so that no name is ever read as code."""

    def __init__(self, text: str, source: Source, context: Mapping[str, Any]) -> None:
        self._text, self._source, self._context = text, source, context
        self._aliases: dict[str, str] = {}
        self._quoted: dict[str, str] = {}
        text = unicodedata.normalize("NFC", text)
        self._bare_names = set(re.findall(r"[^\W\d][\w.]*", _QUOTED.sub(" ", text)))
        for name in filter(_ALIAS.search, self._bare_names):
            raise InputError(f"Put the name {name!r} between backticks.")
        plain = _QUOTED.sub(self._replace, text)
        self._plain, self._effects = _split(plain, "|")
        left, right = _split(plain, "~")
        if right is not None and _split(left, "-")[1] is not None:
            raise InputError(
                f"A minus removes terms. To subtract, write I({self._restore(left).strip()})."
            )
        if re.search(r"-\s*offset\(", right or "") and not callable(context.get("offset")):
            raise InputError("A minus removes terms. To subtract an offset, write + offset(-x).")
        self.right_side = self._restore(right or "")
        self.has_dot = self.has_power = False

    @property
    def names(self) -> set[str]:
        """Whatever the text spells out that could be a column."""
        return self._bare_names | self._aliases.keys()

    def absorbed(self) -> tuple[Term, ...]:
        """The factors of each effect after the bar. ``a:b`` may be ``a^b``, as in fixest."""
        effects = [] if self._effects is None else _parts(self._effects, "+")
        crossed = (_parts(effect, ":", "**") for effect in effects)
        return tuple(dict.fromkeys(tuple(dict.fromkeys(map(self._effect, one))) for one in crossed))

    def _effect(self, code: str) -> Factor:
        if column := _EFFECT.fullmatch(code := code.strip()):
            return self._factor(column[1] or column[2], "lookup")
        try:
            syntax = ast.parse(code, mode="eval").body
        except (SyntaxError, ValueError):
            syntax = None
        except (RecursionError, MemoryError):
            raise formula_size.too_deep() from None
        if not isinstance(syntax, ast.Call):
            raise InputError(
                f"Cannot read the formula {self._text!r}: after | come the columns whose effects "
                "are absorbed, such as firm + year, firm:year or year(day)."
            )
        formula_size.check_depth(syntax)
        return self._factor(ast.unparse(syntax), "python")

    def sides(self, dot: Sequence[str]) -> list[list[Term]]:
        """The terms before and after the tilde. The intercept is the term of no factors."""
        available = tuple(map(self._alias, dot))
        try:
            self._check_tokens()
            formula_size.check_expansion(library.syntax_tree(self._plain), len(dot))
            sides = library.sides(self._plain, available)
        except (library.parse_error(), SyntaxError) as error:
            cause = self._restore(getattr(error, "msg", str(error)).partition("\n")[0], "{}")
            raise InputError(
                f"Cannot read the formula {self._text!r}: {cause.rstrip('.')}. Put a name that has "
                "spaces or symbols, or that is a Python keyword, between backticks."
            ) from None
        except (RecursionError, MemoryError):  # Python's parser raises either when it is too deep.
            raise formula_size.too_deep() from None
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError):
            # formulaic stumbles on some misplaced brackets and operators before it can name them.
            raise InputError(
                f"Cannot read the formula {self._text!r}: look for a stray bracket or operator."
            ) from None
        if sides is None:
            raise InputError(f"The formula {self._text!r} must have the form 'response ~ terms'.")
        return [[tuple(starmap(self._factor, term)) for term in side] for side in sides]

    def _check_tokens(self) -> None:
        """Refuse what the algebra of terms would swallow without a word."""
        tokens = library.tokens(self._plain)
        formula_size.check_operators(sum(kind == "operator" for kind, _ in tokens))
        self.has_dot = any(word == "." for _, word in tokens)
        self.has_power = any(word == "**" for _, word in tokens)
        for (kind, word), (_, following) in zip(tokens, [*tokens[1:], ("", "")], strict=True):
            if kind == "name" and word != ".":
                self._source.require(self._restore(word, "{}"))
            if kind in ("name", "python") and word != "." and following == "**":
                raise InputError(
                    f"In a formula, a power crosses terms and does not square a column. Write "
                    f"I({self._restore(word)}**2) or poly({self._restore(word)}, 2)."
                )
        if tokens and tokens[-1][0] == "operator":
            raise SyntaxError("a term is missing at the end")

    def _factor(self, code: str, kind: str) -> Factor:
        if kind == "lookup":
            return Factor.of_column(self._source.require(self._restore(code, "{}")))
        if kind == "literal":
            raise InputError(f"{code} is not a term. For arithmetic, write I(2 * x).")
        try:
            syntax = ast.parse(code, mode="eval").body
        except SyntaxError as error:
            raise InputError(f"Cannot read {self._restore(code)!r}: {error.msg}.") from None
        formula_size.check_depth(syntax)
        finder = _ColumnFinder(self, syntax)
        return Factor(self._restore(code), finder.visit(syntax), finder.columns)

    def column(self, dotted: str) -> str | None:
        """Python's parser folds letters such as the micro sign, so names are compared folded."""
        if _ALIAS.fullmatch(dotted):
            return self._source.require(self._restore(dotted, "{}"))
        if dotted in self._source:
            return dotted
        folded = (name for name in self._source.names if not name.isascii())
        return next(
            (name for name in folded if unicodedata.normalize("NFKC", name) == dotted), None
        )

    def require(self, name: str) -> str:
        return self._source.require(name)

    def is_defined(self, name: str) -> bool:
        return name in self._context or name in library.transforms() or hasattr(builtins, name)

    def _replace(self, match: re.Match[str]) -> str:
        """R's power operator is Python's exclusive or, which no formula means."""
        return match[2] or ("**" if match[1] is None else self._alias(match[1]))

    def _alias(self, name: str) -> str:
        """A name has one spelling, so that ``. - x`` and ``x + `x``` mean what they say."""
        name = tidy_name(name)
        if name in self._bare_names:
            return name
        alias = self._aliases.setdefault(name, f"_quoted{len(self._aliases)}_")
        self._quoted[alias] = name
        return alias

    def _restore(self, code: str, template: str = "`{}`") -> str:
        def restored(match: re.Match[str]) -> str:
            return template.format(self._quoted[match[0]]) if match[0] in self._quoted else match[0]

        return _ALIAS.sub(restored, code)


class _ColumnFinder(ast.NodeTransformer):
    """Puts a stand-in for each column. In ``scale(scale)``, the first name is the function."""

    def __init__(self, parser: _Parser, root: ast.expr) -> None:
        self._parser, self._root = parser, root
        self._bound: set[str] = set()
        self.columns: dict[str, str] = {}

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp):
            self._bound |= {
                inner.arg if isinstance(inner, ast.arg) else inner.id
                for inner in ast.walk(node)
                if isinstance(inner, ast.arg)
                or (isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store))
            }
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return self._stand_in(self._parser.require(name))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" as name))):
                is_special = name in _SPECIAL and node is self._root
                if not (is_special or name in (*FUNCTIONS, "ns") or self._parser.is_defined(name)):
                    _refuse_r_name(name)
                    raise InputError(f"The formula calls {name!r}, which is not a known function.")
                node.args = [self.visit(argument) for argument in node.args]
                node.keywords = [self.visit(keyword) for keyword in node.keywords]
                return node
            case ast.Name(name) | ast.Attribute(ast.Name(name)) if name in self._bound:
                return node
            case ast.Name() | ast.Attribute():
                return self._dotted(node)
        return self.generic_visit(node)

    def _dotted(self, node: ast.Name | ast.Attribute) -> ast.AST:
        """``Air.Flow`` may be one column, or an attribute of the column ``Air``."""
        dotted = ast.unparse(node)
        if (column := self._parser.column(dotted)) is not None:
            return self._stand_in(column)
        if isinstance(node, ast.Name):
            if self._parser.is_defined(dotted):
                return node
            _refuse_r_name(dotted)
            return self._stand_in(self._parser.require(dotted))
        root = getattr(node.value, "id", None)
        if root and self._parser.column(root) is None and not self._parser.is_defined(root):
            self._parser.require(dotted)
        return self.generic_visit(node)

    def _stand_in(self, column: str) -> ast.Name:
        stand_in = f"_column{len(self.columns)}_"
        self.columns[stand_in] = column
        return ast.Name(stand_in, ast.Load())


def _split(text: str, mark: str) -> tuple[str, str | None]:
    """At the first ``mark`` that is in no brackets or quotes."""
    first, *others = _parts(text, mark)
    return first, mark.join(others) if others else None


def _parts(text: str, *marks: str) -> list[str]:
    """Between the ``marks`` that are in no brackets or quotes."""
    bare = _QUOTED.sub(lambda match: " " * len(match[0]), text)
    parts, start, depth = [], 0, 0
    for match in re.finditer("|".join(map(re.escape, [*marks, *"([{)]}"])), bare):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if match[0] in marks and not depth:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def _refuse_r_name(name: str) -> None:
    if name in _FROM_R:
        raise InputError(f"The formula uses R's {name!r}. Here, write {_FROM_R[name]}.")
