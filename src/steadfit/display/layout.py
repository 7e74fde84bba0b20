"""Sentences, numbers and tables, laid out once and shown as text or as HTML."""

import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from steadfit.core.errors import printable

TEXT_WIDTH = 100
LONGEST_LABEL = 40


@dataclass(frozen=True)
class Grid:
    """Columns of formatted cells under their headings. Those in ``words`` are not numbers."""

    columns: Sequence[tuple[str, Sequence[str]]]
    words: frozenset[int] = frozenset({0})

    def _lines(self) -> list[Sequence[str]]:
        cells = [[printable(cell) for cell in (head, *body)] for head, body in self.columns]
        return list(zip(*cells, strict=True))

    def as_text(self) -> str:
        lines = self._lines()
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

        def padded(place: int, cell: str) -> str:
            gap = " " * (widths[place] - _width(cell))
            return cell + gap if place in self.words else gap + cell

        return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)

    def as_html(self) -> str:
        def row(line: Sequence[str], tag: str) -> str:
            sides = ["left" if place in self.words else "right" for place in range(len(line))]
            cells = (
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, line, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head, *body = self._lines()
        rows = "\n".join(row(line, "td") for line in body)
        return f"<table><thead>{row(head, 'th')}</thead><tbody>\n{rows}\n</tbody></table>"


@dataclass(frozen=True)
class Verbatim:
    """Lines that are laid out already."""

    text: str

    def as_text(self) -> str:
        return "\n".join(map(printable, self.text.split("\n")))

    def as_html(self) -> str:
        return f"<pre>{escape(self.as_text())}</pre>"


@dataclass(frozen=True)
class Folded:
    """A page can open the ``grid``. Text has only the ``heading``, and where else to look."""

    heading: str
    grid: Grid

    def as_text(self) -> str:
        return wrapped(f"{self.heading} The table of coefficients (--coefficients) has them all.")

    def as_html(self) -> str:
        heading = f"<summary>{as_inline(self.heading)}</summary>"
        return f"<details>{heading}{self.grid.as_html()}</details>"


Part = str | Grid | Verbatim | Folded


def as_inline(text: str) -> str:
    return escape(printable(text))


def as_text(parts: Sequence[Part]) -> str:
    lines = (wrapped(part) if isinstance(part, str) else f"\n{part.as_text()}\n" for part in parts)
    return "\n".join(lines).strip("\n").replace("\n\n\n", "\n\n")


def as_html(parts: Sequence[Part]) -> str:
    return "\n".join(
        f"<p>{as_inline(part)}</p>"
        if isinstance(part, str)
        else f'<div style="overflow-x:auto">{part.as_html()}</div>'
        for part in parts
    )


def for_notebook(html: str) -> str:
    """These classes keep a notebook from reading the text between two dollar signs as TeX."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def shortened(label: str, most: int = LONGEST_LABEL) -> str:
    return label if len(label) <= most else f"{label[: most - 3]}..."


def number(value: float, style: str) -> str:
    """A price of 1,234,567 reads better in full than with an exponent."""
    if np.isnan(value):
        return "-"
    text = format(value + 0.0, style)
    is_moderate = "e+" in text and abs(value) < 1e10
    return format(value, "+.0f" if style.startswith("+") else ".0f") if is_moderate else text


def numbers(values: pd.Series, style: str) -> list[str]:
    return [number(value, style) for value in values]


def p_values(values: pd.Series) -> list[str]:
    return ["<0.0001" if value < 1e-4 else number(value, ".4f") for value in values]


def wrapped(text: str) -> str:
    return textwrap.fill(
        printable(text),
        TEXT_WIDTH,
        subsequent_indent="    " if text.startswith("  - ") else "  ",
        break_on_hyphens=False,
        break_long_words=False,
    )


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )
