"""From the user's arrays or Dask collections to checked row blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from steadfit.core import validation
from steadfit.core.blocks import ArrayBlocks, Block, RowBlocks, block_rows
from steadfit.core.dask.alignment import Aligned
from steadfit.core.dask.blocks import DaskBlocks
from steadfit.core.errors import InputError
from steadfit.core.partitions import ROWS_APART
from steadfit.core.progress import Progress
from steadfit.robust_glm.laws import FAMILIES


def row_blocks(X: Any, vectors: dict[str, Any], family: str, progress: Progress) -> RowBlocks:
    """``vectors`` are y, sample_weight, offset and trials. An ``X`` in memory is a matrix."""
    if vectors["trials"] is not None and family != "binomial":
        raise InputError(
            f"trials is for family='binomial', not {family!r}. Give an exposure as offset=log(t)."
        )
    # Most passes make a few vectors and no copy of X, so their blocks can be longer than usual.
    width = X.shape[1] // 3 + 1
    if not validation.is_dask(X):
        block = _checked(X, family, **vectors)
        with np.errstate(over="ignore"):
            validation.check_total_weight(block.weight.sum())
        return ArrayBlocks(**block.by_row, width=width, progress=progress)
    if vectors["y"] is None:
        validation.check_response(None, 0)
    given = {name: vector for name, vector in vectors.items() if vector is not None}
    rows = Aligned.of(X, given, progress)
    split = partial(_blocks, family, list(given), block_rows(width))
    return DaskBlocks(rows.partitions.map(split), rows.lengths)


def _checked(
    X: Any,
    family: str,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    trials: Any = None,
) -> Block:
    y, weight = (
        validation.check_response(y, len(X)),
        validation.check_row_weights(sample_weight, len(X)),
    )
    offset = None if offset is None else validation.check_vector("offset", offset, len(X))
    if trials is not None:
        trials = validation.check_vector("trials", trials, len(X))
        if (is_wrong := (y < 0) | (y > trials)).any():
            row = int(is_wrong.argmax())
            raise InputError(
                f"y must be from 0 to trials, but row {row} has {y[row]:g} successes in "
                f"{trials[row]:g} trials."
            )
        # A row with no trials says nothing.
        weight, trials = weight * (trials > 0), np.where(trials > 0, trials, 1)
        y = y / trials
    FAMILIES[family].check(y)
    return Block(X, y, weight, offset=offset, trials=trials)


def _blocks(
    family: str, names: list[str], step: int, part: Sequence[Any], number: int
) -> Iterator[Block]:
    if not len(part[0]):
        return
    features = validation.check_features(BaseEstimator(), part[0], reset=True)
    rows = _checked(features, family, **dict(zip(names, part[1:], strict=True)))
    for start in range(0, len(features), step):
        # Copies, because a view that a summary keeps would hold the whole partition in memory.
        block = rows.take(np.arange(start, min(start + step, len(features))))
        yield replace(
            block, X=block.X.astype(np.float64, copy=False), first_row=number * ROWS_APART + start
        )
