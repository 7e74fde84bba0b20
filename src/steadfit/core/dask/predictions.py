"""A fitted regressor's predictions for a Dask array or data frame, made on the workers."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from steadfit.core import validation
from steadfit.core.arrays import TINY, Floats
from steadfit.core.blocks import Block
from steadfit.core.dask.alignment import Aligned
from steadfit.core.dask.blocks import DaskBlocks
from steadfit.core.progress import Progress

PER_ROW_RESULTS = ("weights_", "outlier_mask_")


def lazy_predictions(model: Any, X: Any) -> Any:
    """A Dask array, with a chunk for each partition of ``X``."""
    rows = Aligned.of(X, {}, Progress())
    shapes = [(length,) for length in rows.lengths]
    return rows.partitions.lazy_array(partial(_predicted, _without_rows(model)), shapes)


def predicted_blocks(model: Any, X: Any, y: Any, sample_weight: Any) -> DaskBlocks:
    """Row blocks whose one feature is the prediction."""
    rows = Aligned.with_response(
        X, y, sample_weight, Progress(getattr(model, "verbose", 0) is True)
    )
    return DaskBlocks(rows.partitions.map(partial(_blocks, _without_rows(model))), rows.lengths)


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """As scikit-learn's ``r2_score``, in one pass."""
    blocks = predicted_blocks(model, X, y, sample_weight)
    weight, _, total, residual = blocks.summarize("Scoring", _sums_of_squares, _pooled)
    validation.check_total_weight(weight)
    return float(1 - residual / total) if total else float(residual == 0)


def _without_rows(model: Any) -> Any:
    """The model goes out with each task, and has no need there of its training rows' results."""
    if not type(model).__module__.startswith("steadfit"):
        return model
    light = copy(model)
    for name in PER_ROW_RESULTS:
        vars(light).pop(name, None)
    return light


def _predicted(model: Any, part: Sequence[Any], number: int) -> Floats:
    return validation.check_predictions(model.predict(part[0])) if len(part[0]) else np.empty(0)


def _blocks(model: Any, part: Sequence[Any], number: int) -> Iterator[Block]:
    X, y, *weights = part
    if len(X):
        response = validation.check_response(y, len(X))
        weight = validation.check_row_weights(weights[0] if weights else None, len(X))
        yield Block(_predicted(model, part, number)[:, None], response, weight)


def _sums_of_squares(block: Block) -> Floats:
    """The weight, the mean of y, and the squares about that mean and about the predictions."""
    weight = block.weight.sum()
    mean = block.weight @ block.y / (weight + TINY)
    squares = [block.weight @ np.square(block.y - centre) for centre in (mean, block.X[:, 0])]
    return np.array([weight, mean, *squares])


def _pooled(first: Floats, second: Floats) -> Floats:
    """Chan, Golub and LeVeque's update, which keeps the digits of a response with a large mean."""
    weight, gap = first[0] + second[0], second[1] - first[1]
    share = second[0] / (weight + TINY)
    total = first[2] + second[2] + gap**2 * first[0] * share
    return np.array([weight, first[1] + gap * share, total, first[3] + second[3]])
