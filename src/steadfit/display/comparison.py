"""Several models side by side, as a paper prints them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.core.errors import printable
from steadfit.display.layout import Grid, as_html, for_notebook, number, wrapped
from steadfit.results.summary import Summary

STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # After a line break, these would be its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\textquotedbl{}",
}
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}

Line = tuple[str, list[str]]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. ``print`` it, show it in a notebook, or convert it.

    Names are escaped in each format, so they stay text.
    """

    _names: list[str]
    _estimates: list[Line]
    _facts: list[Line]
    _note: str

    @classmethod
    def of(cls, models: Mapping[str, Summary], digits: int, has_stars: bool) -> "Comparison":
        tables = [model.coefficients for model in models.values()]
        terms = dict.fromkeys(term for table in tables for term in _shown(table))
        has_errors = any("std_error" in table for table in tables)
        estimates = []
        for term in sorted(terms, key=lambda term: term == "Intercept"):
            above, below = zip(
                *(_cells(table, term, digits, has_stars) for table in tables), strict=True
            )
            estimates += [(term, list(above)), *[("", list(below))] * has_errors]
        facts = [_facts(model, digits) for model in models.values()]
        headings = dict.fromkeys(heading for own in facts for heading in own)
        effects = [heading for heading in headings if heading.endswith(" effects")]
        lines = [
            (heading, [own.get(heading, "no" * (heading in effects)) for own in facts])
            for heading in dict.fromkeys([*effects, *headings])
        ]
        stars = ", ".join(f"{mark} p < {level}" for level, mark in reversed(STARS.items()))
        note = f"Standard errors are in brackets.{f' {stars}.' * has_stars}" * has_errors
        return cls(list(models), estimates, lines, note)

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, with a column for each model."""
        headings, cells = zip(*self._estimates, *self._facts, strict=True)
        return pd.DataFrame(list(cells), list(headings), self._names)

    def to_text(self) -> str:
        lines = self._grid.as_text().splitlines()
        lines.insert(1 + len(self._estimates), "")
        return "\n".join([*lines, *["", wrapped(self._note)] * bool(self._note)])

    def to_html(self) -> str:
        return for_notebook(as_html([self._grid, *[self._note] * bool(self._note)]))

    def to_markdown(self) -> str:
        def row(heading: str, cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(_markdown, [heading, *cells]))} |"

        lines = [row("", self._names), "|:--|" + "--:|" * len(self._names)]
        lines += [row(*line) for line in (*self._estimates, *self._facts)]
        return "\n".join([*lines, *["", _markdown(self._note)] * bool(self._note)])

    def to_latex(self) -> str:
        """A ``tabular`` that needs no package."""

        def row(heading: str, cells: Sequence[str]) -> str:
            return " & ".join(map(_latex, [heading, *cells])) + r" \\"

        def estimate_row(heading: str, cells: Sequence[str]) -> str:
            maths = (
                re.sub(r"(\*+)$", r"^{\1}", re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}{}", one))
                for one in cells
            )
            return " & ".join([_latex(heading), *(one and f"${one}$" for one in maths)]) + r" \\"

        width = len(self._names)
        note = rf"\multicolumn{{{width + 1}}}{{l}}{{\footnotesize {_latex(self._note)}}} \\"
        return "\n".join(
            [
                rf"\begin{{tabular}}{{l{'c' * width}}}",
                *(r"\hline", row("", self._names), r"\hline"),
                *(estimate_row(*line) for line in self._estimates),
                r"\hline",
                *(row(*line) for line in self._facts),
                *(r"\hline", *[note] * bool(self._note), r"\end{tabular}"),
            ]
        )

    __str__ = __repr__ = to_text
    _repr_html_ = to_html

    @property
    def _grid(self) -> Grid:
        headings, cells = zip(*self._estimates, *self._facts, strict=True)
        return Grid([("", headings), *zip(self._names, zip(*cells, strict=True), strict=True)])


def _shown(table: pd.DataFrame) -> pd.Index:
    """Not what a penalty set to 0."""
    return table.index if "std_error" in table else table.index[table["estimate"] != 0]


def _cells(table: pd.DataFrame, term: str, digits: int, has_stars: bool) -> tuple[str, str]:
    if term not in table.index:
        return "", ""
    row, style = table.loc[[term]].iloc[0], f"#.{digits}g"
    estimate = number(float(row["estimate"]), style).rstrip(".")
    if "std_error" not in table:
        return estimate, ""
    if np.isnan(std_error := float(row["std_error"])):  # It was redundant, or absorbed.
        return "-", ""
    stars = next(
        (mark for level, mark in STARS.items() if has_stars and row["p_value"] < level), ""
    )
    return estimate + stars, f"({number(std_error, style).rstrip('.')})"


def _facts(model: Summary, digits: int) -> dict[str, str]:
    facts = {f"{name} effects": "yes" for name in model.details.get("effects") or ()}
    facts |= {"Response": model.target, "Fit": model.title.removesuffix(" fit")}
    if model.details.get("fit_kind") in ("least squares", "maximum likelihood"):
        facts["Fit"] = model.details["fit_kind"].capitalize()
        facts["Fit"] += f", {family}" if (family := model.details.get("family")) else ""
    if kind := model.details.get("std_error_kind"):
        facts["Standard errors"] = re.sub(
            r"heteroscedasticity-consistent \((\w+)\)| \([^()]*\)", r"\1", kind
        )
    facts |= {"Rows": f"{model.n_rows:,}", "Flagged": f"{model.n_flagged:,}"}
    figures = {"Noise scale": model.scale, "Robust R-squared": model.r_squared}
    if model.details.get("fit_kind") == "least squares":
        figures = {"RMSE": model.least_squares_rmse, "R-squared": model.r_squared}
    return facts | {
        name: number(one, f"#.{digits}g").rstrip(".")
        for name, one in figures.items()
        if one is not None
    }


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in printable(text))


def _markdown(text: str) -> str:
    """A colon or an at sign could begin a link, or an emoji."""
    escaped = re.sub(r"([\\`*_{}\[\]|~$#!:@^])", r"\\\1", printable(text))
    return "".join(_ENTITIES.get(char, char) for char in escaped)
