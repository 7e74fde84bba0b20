"""From a formula's text to terms whose factors know their columns. formulaic does the algebra."""

import ast
import builtins
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any

from steadfit.core.errors import InputError
from steadfit.files.source import Source, tidy_name
from steadfit.formula import formula_size, library
from steadfit.formula.expressions import FUNCTIONS
from steadfit.formula.terms import Factor, Term

_QUOTED = re.compile(r"""`([^`]*)`|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\^""")
_ALIAS = re.compile(r"_quoted\d+_")
_EFFECT = re.compile(r"([^\W\d][\w.]*)|C\(\s*([^\W\d][\w.]*)\s*\)")
SPECIAL = {
    "offset": "offset(x) as a term of its own",
    "cbind": "cbind(successes, failures) as the whole response",
}
# What to write in place of a name from R's formulas.
_FROM_R = {
    "factor": "C(g)",
    "relevel": "C(g, contr.treatment('baseline'))",
    **SPECIAL,
    "ifelse": "where(x > 0, a, b)",
    "pmin": "minimum(a, b)",
    "pmax": "maximum(a, b)",
    "TRUE": "True",
    "FALSE": "False",
}


class Parser:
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
        self._plain, self._effects = split(plain, "|")
        left, right = split(plain, "~")
        if right is not None and split(left, "-")[1] is not None:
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

    def __init__(self, parser: Parser, root: ast.expr) -> None:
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
                is_special = name in SPECIAL and node is self._root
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


def split(text: str, mark: str) -> tuple[str, str | None]:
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
