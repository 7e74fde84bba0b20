"""From a hypothesis such as ``"2*a - b = 1, c = 0"`` to linear restrictions ``R coef = q``.

The text is read here and never run. A coefficient's name may hold any character, so at each place
we take the longest name that an operator or the end follows. Backticks settle any doubt.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, did_you_mean, listed

EXAMPLE = "such as 'a = b, c = 0' or '2*a - b = 1'"
MOST_DEPTH = 50
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_OPERATOR = re.compile(r"==|[-+*/()=,;]")
_AFTER_AN_OPERAND = re.compile(r"\s*(?:[-+*/)=,;<>!]|\Z)")
_QUOTED = re.compile(r"`([^`]*)`")


@dataclass(frozen=True)
class Restriction:
    """``factors @ coef = value``."""

    factors: Floats
    value: float

    def written(self, names: Sequence[str]) -> str:
        """As it was understood, in a form that reads back the same."""
        text = ""
        for place in np.flatnonzero(self.factors).tolist():
            factor, name = self.factors[place], names[place]
            if "`" not in name and not _stands_alone(name, names):
                name = f"`{name}`"
            sign = (" - " if factor < 0 else " + ") if text else "-" * bool(factor < 0)
            text += sign + f"{abs(factor):.12g}*" * bool(abs(factor) != 1) + name
        return f"{text} = {self.value + 0.0:.12g}"


def parse_restrictions(hypothesis: str | Sequence[str], names: Sequence[str]) -> list[Restriction]:
    """Commas part the equations. ``a = b = c`` is two, and one with no ``=`` is set to 0."""
    texts = list(hypothesis) if isinstance(hypothesis, list | tuple) else [hypothesis]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(f"A hypothesis must be text, {EXAMPLE}; got {_brief(hypothesis)}.")
    with np.errstate(over="ignore", invalid="ignore"):
        forms = [form for text in texts for form in _Reader(str(text), names).equations()]
    if not np.isfinite(forms).all():
        raise InputError(f"A number in the hypothesis {_brief(hypothesis)} is too large.")
    if not all(form[:-1].any() for form in forms):
        raise InputError(
            f"An equation in {_brief(hypothesis)} says nothing about any coefficient. If a name is "
            "a number, put it in backticks."
        )
    return [Restriction(form[:-1], float(-form[-1])) for form in forms]


class _Reader:
    """Recursive descent. A linear form is an array: each name's factor, and then a constant."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text, self._at, self._names = text, 0, list(names)
        bare = [name for name in names if name and not _NUMBER.fullmatch(name)]
        self._longest_first = sorted(bare, key=len, reverse=True)

    def equations(self) -> list[Floats]:
        forms: list[Floats] = []
        while True:
            sides = [self._sum(0)]
            while self._take("=", "=="):
                sides.append(self._sum(0))
            forms += [left - right for left, right in pairwise(sides)] or sides
            if not self._take(",", ";"):
                break
        if self._at < len(self._text):
            raise self._unexpected()
        return forms

    def _sum(self, depth: int) -> Floats:
        total = self._product(depth)
        while sign := self._take("+", "-"):
            total = total + self._product(depth) * (1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> Floats:
        left = self._operand(depth)
        while operator := self._take("*", "/"):
            right = self._operand(depth)
            if right[:-1].any() and (operator == "/" or left[:-1].any()):
                raise InputError(
                    f"The hypothesis {_brief(self._text)} is not linear: a coefficient may be "
                    "multiplied or divided only by a number. Write 'a / b = 2' as 'a = 2*b'."
                )
            if operator == "*":
                left = right * left[-1] if right[:-1].any() else left * right[-1]
            elif right[-1]:
                left = left / right[-1]
            else:
                raise InputError(f"The hypothesis {_brief(self._text)} divides by 0.")
        return left

    def _operand(self, depth: int) -> Floats:
        if depth > MOST_DEPTH:
            raise InputError(f"The hypothesis nests more than {MOST_DEPTH} brackets or signs.")
        self._skip_spaces()
        form, text, at = np.zeros(len(self._names) + 1), self._text, self._at
        for name in self._longest_first:
            if text.startswith(name, at) and self._ends_operand(at + len(name)):
                form[self._place(name)] = 1
                return form
        if quoted := _QUOTED.match(text, at):
            self._at, form[self._place(quoted[1])] = quoted.end(), 1
            return form
        if (number := _NUMBER.match(text, at)) and self._ends_operand(number.end()):
            form[-1] = float(number[0])
            return form
        if sign := self._take("+", "-"):
            return self._operand(depth + 1) * (1 if sign == "+" else -1)
        if self._take("("):
            form = self._sum(depth + 1)
            if self._take(")"):
                return form
        elif word := _up_to_an_operator(text[at:]).strip():
            raise self._unknown(word)
        raise self._unexpected()

    def _ends_operand(self, end: int) -> bool:
        """If one can end there, move there."""
        if can_end := bool(_AFTER_AN_OPERAND.match(self._text, end)):
            self._at = end
        return can_end

    def _take(self, *operators: str) -> str | None:
        self._skip_spaces()
        if (match := _OPERATOR.match(self._text, self._at)) and match[0] in operators:
            self._at = match.end()
            return match[0]
        return None

    def _skip_spaces(self) -> None:
        while self._text[self._at : self._at + 1].isspace():
            self._at += 1

    def _place(self, name: str) -> int:
        if name not in self._names:
            raise self._unknown(name)
        if self._names.count(name) > 1:
            raise InputError(f"Several coefficients are called {name!r}. Rename a column.")
        return self._names.index(name)

    def _unknown(self, word: str) -> InputError:
        names, number = self._names, _NUMBER.match(word)
        levels = [name for name in names if name.startswith(f"{word}[")]
        if levels:
            advice = f"That term has {listed(list(map(repr, levels)))}."
        elif number and (rest := word[number.end() :].strip()) in names:
            advice = f"Did you mean {f'{number[0]}*{rest}'!r}?"
        elif question := did_you_mean(word, names):
            advice = question
        else:
            advice = f"The model has {listed(list(map(repr, names)), most=20)}."
        return InputError(f"There is no coefficient {_brief(word)}. {advice}")

    def _unexpected(self) -> InputError:
        rest = self._text[self._at :]
        if rest.startswith(("<", ">", "!")):
            return InputError(f"Only equations can be tested, {EXAMPLE}; got {_brief(self._text)}.")
        where = f"cannot be read from {_brief(rest)} on" if rest else "ends too soon"
        return InputError(f"The hypothesis {_brief(self._text)} {where}. Write one {EXAMPLE}.")


def _up_to_an_operator(text: str) -> str:
    """The start of the ``text``, up to the first operator that is outside all brackets."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if depth < 0 or (not depth and character in "+-*/=,;<>!"):
            return text[:at]
    return text


def _stands_alone(name: str, names: Sequence[str]) -> bool:
    if any(other.startswith(f"{name} ") for other in names):
        return False
    return _up_to_an_operator(name) == name.strip() == name and not _NUMBER.fullmatch(name)


def _brief(value: object) -> str:
    return repr(f"{value[:80]}..." if isinstance(value, str) and len(value) > 80 else value)
