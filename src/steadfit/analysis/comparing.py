"""`compare`: several results in one table."""

from collections.abc import Hashable, Iterable, Mapping

from steadfit.analysis.result import Analysis
from steadfit.core import validation
from steadfit.core.errors import InputError
from steadfit.display.comparison import Comparison

MOST_MODELS, MOST_DIGITS = 200, 17


def compare(
    results: Iterable[Analysis] | Mapping[Hashable, Analysis],
    *,
    digits: int = 3,
    stars: bool = True,
) -> Comparison:
    """Set models side by side, with standard errors below their estimates.

    Parameters
    ----------
    results : list or mapping of Analysis
        Fitted or loaded. A mapping's keys head the columns, as those of `fit_each` do.
    digits : int, default=3
        Significant digits.
    stars : bool, default=True
        Mark p-values below 0.05, 0.01 and 0.001.

    Returns
    -------
    Comparison
        It prints as text, and has ``to_frame``, ``to_markdown``, ``to_html`` and ``to_latex``.
    """
    if isinstance(results, Mapping):
        named = [(_heading(key), result) for key, result in results.items()]
    else:
        listed = results if isinstance(results, Iterable) else [results]
        named = [(f"({place})", result) for place, result in enumerate(listed, start=1)]
    if not 0 < len(named) <= MOST_MODELS:
        raise InputError(f"compare takes from 1 to {MOST_MODELS} models, got {len(named):,}.")
    for name, result in named:
        if not isinstance(result, Analysis):
            raise InputError(
                f"{name} must be a result of fit or load, got {type(result).__name__}."
            )
    if len(models := {name: result._model.summary for name, result in named}) < len(named):
        raise InputError("Two models would have the same heading. Give them different keys.")
    digits = min(validation.check_count("digits", digits, 1), MOST_DIGITS)
    return Comparison.of(models, digits, validation.check_flag("stars", stars))


def _heading(key: Hashable) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
