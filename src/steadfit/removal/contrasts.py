"""The ways to name a coefficient or a contrast."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core import validation
from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, listed


def named_contrasts(contrast: Any, columns: list[str]) -> list[tuple[str, Floats]]:
    """A name and a weight for each coefficient, for each range to prove."""
    if contrast is None:
        return list(zip(columns, np.eye(len(columns)), strict=True))
    if isinstance(contrast, pd.DataFrame):
        contrast = [row for _, row in contrast.iterrows()]
    is_listing = isinstance(contrast, list | tuple) or getattr(contrast, "ndim", 0) > 0
    is_several = is_listing and len(contrast) and not any(map(pd.api.types.is_number, contrast))
    vectors = [_weights(one, columns) for one in (contrast if is_several else [contrast])]
    return [(_spelt(weights, columns), weights) for weights in vectors]


def _weights(contrast: Any, columns: list[str]) -> Floats:
    if isinstance(contrast, str):
        contrast = {contrast: 1}
    elif isinstance(contrast, pd.Series) and not isinstance(contrast.index, pd.RangeIndex):
        contrast = contrast.to_dict()
    if isinstance(contrast, Mapping):
        placed = {position(str(name), columns): value for name, value in contrast.items()}
        contrast = [placed.get(j, 0) for j in range(len(columns))]
    try:
        weights = np.array(contrast, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"contrast must hold numbers or names, got {contrast!r}.") from None
    if weights.shape != (len(columns),):
        raise InputError(
            f"contrast must have length {len(columns)}, with a weight for each of "
            f"{listed(columns)}; got shape {weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.any()):
        raise InputError("contrast must be finite, with a weight that is not 0.")
    return weights


def _spelt(weights: Floats, columns: list[str]) -> str:
    """As in ``2 a - b``."""
    parts = (
        f"{'+' if weight > 0 else '-'} {f'{abs(weight):g} ' * (abs(weight) != 1)}{name}"
        for weight, name in zip(weights.tolist(), columns, strict=True)
        if weight
    )
    return " ".join(parts).removeprefix("+ ")


def position(j: Any, names: Sequence[str]) -> int:
    """Where a coefficient is, given its name or its place from either end."""
    if isinstance(j, str) and (count := names.count(j)):
        if count > 1:
            raise InputError(f"{count} coefficients are named {j!r}.")
        return names.index(j)
    if validation.is_whole(j) and -len(names) <= j < len(names):
        return int(j) % len(names)
    raise InputError(f"There is no coefficient {j!r}. The {len(names)} are {listed(names)}.")
