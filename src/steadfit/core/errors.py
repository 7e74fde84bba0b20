"""What steadfit raises and warns with."""

import keyword
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the user's data or arguments. The message says how to mend it."""


class SolverError(RuntimeError):
    """The semidefinite solver failed, and there is no fit."""


class SteadfitWarning(UserWarning):
    """The fit is usable, but something about the data limits what it means."""


class TiesWarning(SteadfitWarning):
    """The fit is exact, or most responses are one value."""


class CautionWarning(SteadfitWarning):
    """The fit gave little weight to some rows that are not plainly outliers."""


class MisfitWarning(SteadfitWarning):
    """The model does not suit the data: it bends, or the response is skewed."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def backticked(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def did_you_mean(wanted: str, names: Iterable[str]) -> str | None:
    """A question about the name most like ``wanted`` in any letter case, if one is close."""
    by_folded = {name.casefold(): name for name in names}
    nearest = get_close_matches(wanted[:500].casefold(), by_folded, n=1, cutoff=0.5)
    return f"Did you mean {by_folded[nearest[0]]!r}?" if nearest else None


def printable(text: str) -> str:
    """Escape control characters, so that a cell cannot move the cursor or restyle a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def listed(items: Sequence[object], most: int = 8) -> str:
    """Join the first few ``items`` for a message, and count the rest."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
