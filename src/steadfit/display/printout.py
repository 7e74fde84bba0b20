"""The summary of an analysis, in words and tables."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.errors import listed, printable
from steadfit.display.layout import (
    TEXT_WIDTH,
    Folded,
    Grid,
    Part,
    as_html,
    as_inline,
    as_text,
    for_notebook,
    number,
    numbers,
    p_values,
    shortened,
    wrapped,
)
from steadfit.results.summary import MOVED, Summary

# Past this many coefficients, those that a penalty set to 0 are counted and not listed.
MOST_ZEROS_SHOWN = 30
# Of a term with more coefficients than this, the first few are listed and the others fold away.
MOST_LEVELS, LEVELS_SHOWN = 20, 5
# Even Cauchy noise puts only about a sixth of the rows beyond the cutoff.
MANY_FLAGGED_SHARE, MANY_FLAGGED_ROWS = 0.25, 20


class Printout:
    """Print it in a terminal, or let a notebook show it."""

    def __init__(self, summary: Summary, *, with_warnings: bool = True) -> None:
        dropped = summary.n_dropped
        more = f" ({dropped:,} more {'was' if dropped == 1 else 'were'} dropped)" * bool(dropped)
        self.title = f"{summary.title} of {summary.target} on {summary.n_rows:,} rows{more}"
        self.formula = summary.formula
        sections = {
            "Coefficients": _coefficients(summary),
            "Fit": _quality(summary),
            "Terms": _terms(summary),
            "Flagged rows": _flagged_rows(summary),
            "Certificate": _certificate(summary),
            "Warnings": (f"Warning: {text}" for text in summary.warnings if with_warnings),
        }
        listed_parts = {heading: list(parts) for heading, parts in sections.items()}
        self.sections = {heading: parts for heading, parts in listed_parts.items() if parts}

    def __str__(self) -> str:
        formula = textwrap.shorten(self.formula, 3 * TEXT_WIDTH, placeholder=" ...")
        blocks = [f"{printable(self.title)}\n{wrapped(formula)}"]
        return "\n\n".join(blocks + [as_text(parts) for parts in self.sections.values()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        body = "\n".join(
            f"<h4>{name}</h4>\n{as_html(parts)}" for name, parts in self.sections.items()
        )
        return for_notebook(
            f"<h3>{as_inline(self.title)}</h3>\n"
            f"<p><code>{as_inline(self.formula)}</code></p>\n{body}"
        )


def moved_names(summary: Summary) -> list[str]:
    table = summary.coefficients
    return table.index[table["moved"]].tolist() if "moved" in table else []


def usual_fit(summary: Summary) -> str:
    return (summary.baseline or "least_squares").replace("_", " ")


def is_misfit(summary: Summary) -> bool:
    """Whether a bend or a skewed response could part two fits, with no row wrong."""
    return bool(summary.details.get("term_to_try") or summary.details.get("is_skewed"))


def _coefficient_grid(summary: Summary, table: pd.DataFrame) -> Grid:
    columns = [("", table.index.tolist()), ("estimate", numbers(table["estimate"], ".6g"))]
    if "std_error" in table:
        columns += [
            ("std error", numbers(table["std_error"], ".3g")),
            ("p-value", p_values(table["p_value"])),
            ("95% from", _bounds(table["lower"], table)),
            ("to", _bounds(table["upper"], table)),
        ]
    for name in (summary.ratio, "efficient", summary.baseline):
        if name and name in table:
            columns.append((name.replace("_", " "), numbers(table[name], ".6g")))
    if "moved" not in table or not table["moved"].any():
        return Grid(columns)
    marks = ["moved" * bool(is_moved) for is_moved in table["moved"]]
    return Grid([*columns, ("", marks)], frozenset({0, len(columns)}))


def _with_folds(summary: Summary, table: pd.DataFrame) -> Iterator[Part]:
    """Names such as ``dest[T.ATL]:year`` say which term they are of, in a saved model too."""
    terms = pd.Series([re.sub(r"\[[^:]*\]", "", name) for name in table.index])
    members = terms.groupby(terms)
    is_folded = (members.transform("size") > MOST_LEVELS) & (members.cumcount() >= LEVELS_SHOWN)
    yield _coefficient_grid(summary, table[~is_folded.to_numpy()])
    for term, names in terms[is_folded].groupby(terms, sort=False):
        heading = f"... and {len(names):,} more coefficients of {term}."
        yield Folded(heading, _coefficient_grid(summary, table.iloc[names.index]))


def _coefficients(summary: Summary) -> Iterator[Part]:
    table, hidden, moved = summary.coefficients, 0, moved_names(summary)
    if table.empty:
        return
    if "std_error" not in table and len(table) > MOST_ZEROS_SHOWN:
        table, hidden = table[table["estimate"] != 0], int((table["estimate"] == 0).sum())
    # What a penalty has selected is the result, however long.
    yield from [_coefficient_grid(summary, table)] if hidden else _with_folds(summary, table)
    if kind := summary.details.get("std_error_kind"):
        yield f"Standard errors: {kind}."
    if hidden:
        yield f"The other {hidden:,} coefficients are 0."
    if moved:
        usual = usual_fit(summary)
        cause = f"{usual.capitalize()} differs" if is_misfit(summary) else f"Outliers moved {usual}"
        yield f"{cause} by more than {MOVED:g} standard errors in: {listed(moved)}."
    if "efficient" in table:
        yield "The estimate is the cautious fit, and efficient is the one with caution='never'."


def _quality(summary: Summary) -> Iterator[Part]:
    if summary.scale is not None:
        rmse = summary.least_squares_rmse
        beside = (
            ""
            if rmse is None
            else f" (least squares' root mean square residual: {number(rmse, '.4g')})"
        )
        yield f"Noise scale: {number(summary.scale, '.4g')}{beside}"
    if summary.r_squared is not None:
        yield f"Robust R-squared: {summary.r_squared:.4f}"
    yield from summary.remarks


def _terms(summary: Summary) -> Iterator[Part]:
    tests = summary.tests
    if (tests["df"] > 1).any() and tests["F"].notna().any():  # Or the table above says it all.
        yield "Tests that all of a term's coefficients are 0:"
        yield Grid(
            [
                ("term", tests.index.tolist()),
                ("coefficients", numbers(tests["df"], ".0f")),
                ("F", numbers(tests["F"], ".4g")),
                ("p-value", p_values(tests["p_value"])),
            ]
        )


def _flagged_rows(summary: Summary) -> Iterator[Part]:
    worst = summary.worst
    if not summary.n_flagged:
        yield "No row is flagged as an outlier."
        return
    yield (
        f"Flagged {summary.n_flagged:,} of {summary.n_rows:,} rows, {summary.flag_rule}. "
        "Worst first:"
    )
    columns = [("row", _labels(worst.index))]
    if summary.label_column is not None:
        columns.append((shortened(summary.label_column), _labels(worst["label"])))
    n_names = len(columns)
    columns += [(name, numbers(worst[name], ".6g")) for name in ("observed", "fitted")]
    if summary.scale != 0:
        kind = "quantile" if "dispersion" in summary.details else "std"
        heading = "scales off" if summary.scale else f"{kind} residual"
        columns.append((heading, numbers(worst["std_residual"], "+.3g")))
    columns += [("kind", _labels(worst["kind"])), ("check", _labels(worst["suspect"]))]
    yield Grid(columns, frozenset({*range(n_names), len(columns) - 2, len(columns) - 1}))
    if (more := summary.n_flagged - len(worst)) > 0:
        yield f"... and {more:,} more; the table of rows (--rows) has them all."
    share = summary.n_flagged / summary.n_rows
    if summary.scale and share > MANY_FLAGGED_SHARE and summary.n_flagged >= MANY_FLAGGED_ROWS:
        yield (
            f"As many as {share:.0%} of the rows are flagged. They may be a second population and "
            "not mistakes, or the model may lack a term. Look at the plots, and fit them alone."
        )


def _certificate(summary: Summary) -> Iterator[Part]:
    if (certificate := summary.details.get("certificate")) is not None:
        yield from certificate["statement"].splitlines()


def _labels(values: Any) -> list[str]:
    return ["" if pd.isna(value) else shortened(str(value)) for value in values]


def _bounds(values: pd.Series, table: pd.DataFrame) -> list[str]:
    """With enough digits to tell the two ends apart."""
    with np.errstate(all="ignore"):
        ratio = np.abs(table["estimate"].to_numpy()) / table["std_error"].to_numpy()
        digits = np.nan_to_num(np.log10(ratio) + 3, nan=4, posinf=6).clip(4, 12).astype(int)
    return [number(value, f".{count}g") for value, count in zip(values, digits, strict=True)]
