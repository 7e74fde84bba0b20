"""A categorical factor's levels and contrasts, as ``C`` states them or by default."""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

import numpy as np

from steadfit.core.errors import listed
from steadfit.core.polynomial import MAX_TERMS
from steadfit.files.columns import level_name
from steadfit.formula import cell_types, library
from steadfit.formula.expressions import Categories, Expression
from steadfit.formula.observed import Observed
from steadfit.formula.transforms.learnt import Grouping, Treatment


def grouping(
    name: str,
    observed: Observed,
    /,
    argument: Expression,
    contrasts: Any = None,
    *,
    levels: Any = None,
) -> Grouping:
    seen = observed.levels(argument)
    ordered = seen if levels is None else _listed_levels(levels, seen)
    if unlisted := [repr(level) for level in sorted(set(seen) - set(ordered))]:
        raise ValueError(f"levels lacks {listed(unlisted)}")
    if contrasts is None:
        baseline = _weighted_baseline(observed, argument, ordered) if levels is None else []
        coding = Treatment(*baseline)
    else:
        coding = _stated_contrasts(contrasts, ordered)
    return Grouping(name, argument, tuple(dict.fromkeys(ordered)), coding)


def _weighted_baseline(
    observed: Observed, argument: Expression, levels: Sequence[str]
) -> list[str]:
    """The first level that has weight, if some row has none: any other is no baseline."""
    if observed.weights is None:
        return []
    factor = Categories(argument, tuple(levels), np.empty((0, len(levels))))
    seen = sorted(place for (place,) in observed.combinations([factor]) if place >= 0)
    return [levels[place] for place in seen[:1]]


def _stated_contrasts(contrasts: Any, levels: Sequence[str]) -> Any:
    kinds = library.contrasts()
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    if not isinstance(contrasts, kinds.Contrasts):
        contrasts = kinds.CustomContrasts(contrasts)
    if isinstance(contrasts, kinds.CustomContrasts):
        coding = np.asarray(contrasts.contrasts, dtype=np.float64)
        if coding.ndim != 2 or not np.isfinite(coding).all():
            raise ValueError("contrasts must be a matrix of numbers, or such as contr.sum")
    is_treatment = isinstance(contrasts, kinds.TreatmentContrasts)
    if is_treatment and contrasts.base is not kinds.TreatmentContrasts().base:
        return type(contrasts)(base=_level(contrasts.base, levels))
    return contrasts


def _level(value: Any, levels: Collection[str]) -> str:
    """The one of the ``levels`` that the user means by ``value``.

    A comparison's levels are named 0 and 1, and True equals 1, as 7 equals a file's code 007.
    """
    if (name := level_name(value)) in levels:
        return name
    wanted = cell_types.value_of(name)
    equal = [level for level in levels if cell_types.value_of(level) == wanted]
    return equal[0] if len(equal) == 1 else name


def _listed_levels(levels: Any, seen: Collection[str]) -> list[str]:
    most = MAX_TERMS + 1  # The first has no dummy.
    if len(names := list(islice(levels, most + 1))) > most:
        raise ValueError(f"levels lists more categories than the limit, {most:,}")
    known = set(seen)
    return [_level(name, known) for name in names]
