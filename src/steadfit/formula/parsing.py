"""A model's terms, from a formula that formulaic parses or from a list of column names."""

import ast
import builtins
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from steadfit.core.errors import InputError
from steadfit.files.source import Source, tidy_name
from steadfit.formula import formula_size
from steadfit.formula.expressions import FUNCTIONS

_QUOTED = re.compile(r"""`([^`]*)`|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\^""")
_ALIAS = re.compile(r"_quoted\d+_")
# What to write in place of a name from R's formulas.
_FROM_R = {
    "factor": "C(g)",
    "relevel": "C(g, contr.treatment('baseline'))",
    "offset": "I(y - x) as the response",
    "ifelse": "where(x > 0, a, b)",
    "pmin": "minimum(a, b)",
    "pmax": "maximum(a, b)",
    "TRUE": "True",
    "FALSE": "False",
}


@dataclass(frozen=True)
class Factor:
    """A Python expression. ``columns`` says which column each of its stand-in names is."""

    name: str
    syntax: ast.expr = field(compare=False)
    columns: Mapping[str, str] = field(compare=False)

    @classmethod
    def of_column(cls, name: str) -> "Factor":
        return cls(name, ast.Name("_column0_"), {"_column0_": name})

    @property
    def is_column(self) -> bool:
        return isinstance(self.syntax, ast.Name) and self.syntax.id in self.columns

    @property
    def declared_category(self) -> str | None:
        """The column, if this is ``C(column, ...)``."""
        match self.syntax:
            case ast.Call(ast.Name("C"), [ast.Name(stand_in), *_]):
                return self.columns.get(stand_in)
        return None


@dataclass(frozen=True)
class Formula:
    """Each term is a product of factors. ``optional`` columns were not asked for by name.

    ``context`` holds the caller's variables, which Python expressions may use.
    """

    text: str | None
    target: Factor
    terms: tuple[tuple[Factor, ...], ...]
    has_intercept: bool = True
    optional: frozenset[str] = frozenset()
    context: Mapping[str, Any] = field(default_factory=dict)

    @property
    def factors(self) -> list[Factor]:
        """The target, and then each different factor."""
        return list(dict.fromkeys([self.target, *(one for term in self.terms for one in term)]))


def from_columns(
    source: Source, target: str, features: Sequence[str] | None, reserved: Sequence[str] = ()
) -> Formula:
    """``target`` on the ``features``, or on all columns but the ``reserved``. No name is parsed."""
    target = source.require(target)
    names = [source.require(name) for name in features or ()]
    if target in names:
        raise InputError(f"{target!r} is the target, so it cannot also be one of the --features.")
    others = [] if features else [name for name in source.names if name not in (target, *reserved)]
    terms = tuple((Factor.of_column(name),) for name in dict.fromkeys(names or others))
    return Formula(None, Factor.of_column(target), terms, optional=frozenset(others))


def parse(
    text: str, source: Source, reserved: Sequence[str] = (), context: Mapping[str, Any] = {}
) -> Formula:
    """A dot stands for all columns but the target's and the ``reserved``."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, such as 'y ~ x'; got {type(text).__name__}.")
    formula_size.check_length(text)
    parser = _Parser(text, source, context)
    sides = parser.sides([])
    named = {
        name for side in sides for term in side for one in term for name in one.columns.values()
    }
    if len(sides[0]) != 1 or len(sides[0][0]) != 1:
        raise InputError(f"The formula {text!r} needs one response, such as y or log(y), before ~.")
    (target,) = sides[0][0]
    others = [name for name in source.names if name not in (*target.columns.values(), *reserved)]
    terms = parser.sides(others)[1] if parser.has_dot else sides[1]
    if any(target in term for term in terms):
        raise InputError(f"{target.name!r} is the response, so it cannot also come after ~.")
    if not terms:
        raise InputError(f"The formula {text!r} has no term and no intercept.")
    formula_size.check_interactions(terms)
    optional = frozenset(others) - named if parser.has_dot else frozenset()
    return Formula(text, target, tuple(filter(None, terms)), () in terms, optional, context)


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
        self._plain = _QUOTED.sub(self._replace, text)
        self.has_dot = False

    def sides(self, dot: Sequence[str]) -> list[list[tuple[Factor, ...]]]:
        """The terms before and after the tilde. The intercept is the term of no factors."""
        from formulaic import Formula as Terms
        from formulaic import SimpleFormula
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        available = [self._alias(name) for name in dot]
        try:
            self._check_tokens()
            formula_size.check_expansion(DefaultFormulaParser().get_ast(self._plain), len(dot))
            parsed = Terms(self._plain, _context={"__formulaic_variables_available__": available})
        except (FormulaicError, SyntaxError) as error:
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
        sides: list[Any] = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
        if not all(isinstance(side, SimpleFormula) for side in sides):
            raise InputError(f"The formula {self._text!r} must have the form 'response ~ terms'.")
        return [
            [tuple(map(self._factor, term.factors)) if term != "1" else () for term in side]
            for side in sides
        ]

    def _check_tokens(self) -> None:
        """Refuse what the algebra of terms would swallow without a word."""
        from formulaic.parser.algos.tokenize import tokenize

        tokens = [
            (getattr(token.kind, "value", ""), token.token) for token in tokenize(self._plain)
        ]
        formula_size.check_operators(sum(kind == "operator" for kind, _ in tokens))
        self.has_dot = any(word == "." for _, word in tokens)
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

    def _factor(self, factor: Any) -> Factor:
        if factor.eval_method.value == "lookup":
            return Factor.of_column(self._source.require(self._restore(factor.expr, "{}")))
        if factor.eval_method.value == "literal":
            raise InputError(f"{factor.expr} is not a term. For arithmetic, write I(2 * x).")
        finder = _ColumnFinder(self)
        try:
            syntax = ast.parse(factor.expr, mode="eval").body
        except SyntaxError as error:
            raise InputError(f"Cannot read {self._restore(factor.expr)!r}: {error.msg}.") from None
        formula_size.check_depth(syntax)
        return Factor(self._restore(factor.expr), finder.visit(syntax), finder.columns)

    def column(self, dotted: str) -> str | None:
        """Python's parser folds letters such as the micro sign, so names are compared folded."""
        if _ALIAS.fullmatch(dotted):
            return self._source.require(self._restore(dotted, "{}"))
        if dotted in self._source.names:
            return dotted
        folded = (name for name in self._source.names if not name.isascii())
        return next(
            (name for name in folded if unicodedata.normalize("NFKC", name) == dotted), None
        )

    def require(self, name: str) -> str:
        return self._source.require(name)

    def is_defined(self, name: str) -> bool:
        from formulaic.transforms import TRANSFORMS

        return name in self._context or name in TRANSFORMS or hasattr(builtins, name)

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

    def __init__(self, parser: _Parser) -> None:
        self._parser = parser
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
                if not (name in FUNCTIONS or name == "ns" or self._parser.is_defined(name)):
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


def _refuse_r_name(name: str) -> None:
    if name in _FROM_R:
        raise InputError(f"The formula uses R's {name!r}. Here, write {_FROM_R[name]}.")
