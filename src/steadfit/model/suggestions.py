"""Wrong cells among the encoded features, told as cells of the user's own columns."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import Column, NaturalSpline, Spline, vector


def suggestions(
    encoding: Encoding, sample: pd.DataFrame, wrong: Mask, mended: Floats
) -> dict[str, Floats]:
    """For each numeric column, a value where its cell is wrong, and NaN elsewhere.

    A column that enters only through transforms gets the value in the ``sample`` of clean cells
    whose transforms are nearest to the ``mended`` ones.
    """
    values, encoded = {}, cache(partial(encoding.matrix, sample))
    for name, own in _own_features(encoding).items():
        values[name] = column = np.full(len(wrong), np.nan)
        plain = [place for place in own if _is_plain(encoding, place)]
        for row in np.flatnonzero(wrong[:, own].any(axis=1)):
            places = [place for place in own if wrong[row, place]]
            if plain and plain[0] in places:
                column[row] = mended[row, plain[0]]
                continue
            gaps = np.abs(encoded()[:, places] - mended[row, places])
            nearest = (gaps / (np.median(gaps, axis=0) + TINY)).sum(axis=1).argmin()
            column[row] = vector(Column(name), sample)[nearest]
    return values


def spline_features(encoding: Encoding) -> Mask:
    """A basis function is a narrow bump, whose honest values would look like wrong cells."""
    is_spline = [isinstance(factor, Spline | NaturalSpline) for factor in encoding.factors]
    return np.array([any(is_spline[at] for at, _ in one.parts) for one in encoding.features])


def wrong_columns(encoding: Encoding, wrong: Mask) -> dict[str, Mask]:
    """The rows in which each numeric column is wrong.

    A wrong product, such as ``x:z``, is laid to all of its columns if none is wrong by itself.
    """
    own = {name: wrong[:, places].any(axis=1) for name, places in _own_features(encoding).items()}
    rows: dict[str, Any] = dict(own)
    for place, sources in enumerate(encoding.sources):
        if names := [name for name in sources if name in own]:
            unexplained = wrong[:, place] & ~np.any([own[name] for name in names], axis=0)
            rows |= {name: rows[name] | unexplained for name in names}
    return rows


def _own_features(encoding: Encoding) -> dict[str, list[int]]:
    """For each numeric column, the features that depend on it alone."""
    own: dict[str, list[int]] = {name: [] for name in encoding.numeric_inputs}
    for place, (first, *others) in enumerate(one or [""] for one in encoding.sources):
        if first in own and not others:
            own[first].append(place)
    return own


def _is_plain(encoding: Encoding, place: int) -> bool:
    (factor, _), *others = encoding.features[place].parts
    return not others and isinstance(encoding.factors[factor], Column)
