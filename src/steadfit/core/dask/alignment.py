"""Matching the partitions of a Dask array or data frame with those of its response and weights."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.dask.files import fixed_partitions, frame_pieces, is_frame
from steadfit.core.dask.partitions import DaskPartitions
from steadfit.core.errors import InputError, listed
from steadfit.core.progress import Progress
from steadfit.core.validation import is_dask

# Dask names a task after its operation.
_SHUFFLE = re.compile(r"((?:disk|task|simple|p2p)shuffle|hashjoin)\w*-[0-9a-f]+")
_UNPAIRED = (
    "The rows of X and {} cannot be paired, because they depend on a shuffle, which may order them "
    "differently each time. Dask shuffles to sort, merge, group or count distinct values. Give "
    "plain columns of one Dask data frame, or persist() that frame first."
)


@dataclass(frozen=True)
class Aligned:
    """Each of the ``partitions`` is a tuple: some rows of X, and of each vector beside it.

    ``lengths`` has NaN for a partition whose length is not known.
    """

    partitions: DaskPartitions[Sequence[Any]]
    lengths: Sequence[float]

    @classmethod
    def with_response(cls, X: Any, y: Any, sample_weight: Any, progress: Progress) -> "Aligned":
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return cls.of(X, {"y": y, **weights}, progress)

    @classmethod
    def of(cls, X: Any, vectors: Mapping[str, Any], progress: Progress) -> "Aligned":
        """Rows are matched by position. Recutting a vector may cost a pass that counts rows."""
        X = X if is_frame(X) or X.ndim == 1 else X.rechunk({1: -1})
        lengths, matched = _lengths(X), []
        shuffles = _shuffles(X) if vectors else set()
        for name, vector in vectors.items():
            is_compatible = is_dask(vector) and _are_compatible(X, vector)
            is_column = is_compatible and is_frame(X) and is_frame(vector)
            if np.ndim(vector) and (_shuffles(vector) != shuffles or (shuffles and not is_column)):
                raise InputError(_UNPAIRED.format(name))
            _check_order(name, X, vector)
            if not is_compatible:
                lengths = _counted(X, progress) if np.isnan(lengths).any() else lengths
                vector = _recut(name, vector, lengths)
            matched.append(vector)
        partitions = DaskPartitions.numbered(_zipped([X, *matched]), progress)
        partitions = partitions.map(partial(_paired, list(vectors), bool(shuffles)))
        if is_frame(X) and X.ndim == 2:
            partitions = partitions.map(partial(_with_columns, list(X.columns)))
        return cls(partitions, lengths)


def example_row(X: Any) -> Any:
    """A row in memory with the columns of the Dask collection ``X``, for checks of its form."""
    if X.ndim != 2 or np.isnan(n_columns := len(X.columns) if is_frame(X) else X.shape[1]):
        raise InputError("X must have two dimensions, and a known number of columns.")
    if not is_frame(X):
        return np.zeros((1, n_columns), X.dtype)
    single = {name: np.float32 for name, kind in X.dtypes.items() if str(kind).lower() == "float32"}
    return pd.DataFrame(np.zeros((1, n_columns)), columns=X.columns).astype(single)


def _lengths(collection: Any) -> Sequence[float]:
    return [np.nan] * collection.npartitions if is_frame(collection) else collection.chunks[0]


def _are_compatible(X: Any, vector: Any) -> bool:
    """Whether nothing that is known says that the two are cut differently."""
    first, second = _lengths(X), _lengths(vector)
    if len(first) != len(second) or vector.npartitions != len(second):
        return False
    if is_frame(X) and is_frame(vector) and X.known_divisions and vector.known_divisions:
        return X.divisions == vector.divisions
    return not (np.abs(np.subtract(first, second)) > 0).any()


def _check_order(name: str, X: Any, vector: Any) -> None:
    """Dask sorts a data frame by its index, and a pandas column of that table stays as it was."""
    if not (isinstance(vector, pd.Series | pd.DataFrame) and is_frame(X) and X.known_divisions):
        return
    index = vector.index
    if index.is_monotonic_increasing or not {X.divisions[0], X.divisions[-1]} <= set(index):
        return
    raise InputError(
        f"X is sorted by its index, as Dask does on loading, and {name} has those labels in "
        f"another order. Take {name} from the same Dask data frame or, if its rows are already "
        f"in X's order, give {name}.to_numpy()."
    )


def _shuffles(collection: Any) -> set[str]:
    """The names of those that it depends on. Columns of one data frame have the same."""
    keys = collection.__dask_graph__() if is_dask(collection) else ()
    return {match[0] for key in keys if (match := _SHUFFLE.search(str(key)))}


def _paired(
    names: Sequence[str], is_shuffled: bool, part: Sequence[Any], number: int
) -> Sequence[Any]:
    X, *vectors = part
    for name, vector in zip(names, vectors, strict=True):
        if len(vector) != len(X):
            raise InputError(
                f"X and {name} have inconsistent numbers of samples: X has {len(X):,} rows and "
                f"{name} has {len(vector):,}. Give columns of one Dask data frame, or arrays "
                "whose chunk sizes are known."
            )
        if is_shuffled and isinstance(vector, pd.Series) and not vector.index.equals(X.index):
            raise InputError(_UNPAIRED.format(name))
    return part


def _counted(X: Any, progress: Progress) -> list[int]:
    partitions = DaskPartitions.numbered(_zipped([X]), progress)
    return partitions.summarize("Counting rows", _length, list.__add__) or []


def _length(part: Sequence[Any], number: int) -> list[int]:
    return [len(part[0])]


def _recut(name: str, vector: Any, lengths: Sequence[float]) -> Any:
    import dask.array

    if not is_dask(vector):
        values = np.asarray(vector)
        shape = values.shape or (sum(lengths),)
        vector = dask.array.from_array(np.broadcast_to(values, shape), chunks=-1, name=False)
    elif is_frame(vector):
        with fixed_partitions():
            vector = vector.to_dask_array(lengths=True)
    elif np.isnan(vector.shape[0]):
        vector = vector.copy().compute_chunk_sizes()
    if len(vector) != sum(lengths):
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: X has {sum(lengths):,} rows "
            f"and {name} has {len(vector):,}."
        )
    return vector.rechunk((tuple(lengths), *vector.shape[1:]))


def _zipped(collections: Sequence[Any]) -> Sequence[Any]:
    """A delayed tuple for each partition. Columns of one table share one read of it."""
    import dask

    if all(map(is_frame, collections)):
        # Optimised together, they read only the columns that they use.
        together = collections[0].map_partitions(
            _packed,
            *collections[1:],
            meta=pd.Series(dtype=object),
            enforce_metadata=False,
            align_dataframes=False,
        )
        return frame_pieces(together)
    columns = [
        frame_pieces(one) if is_frame(one) else one.to_delayed(optimize_graph=False).ravel()
        for one in collections
    ]
    return list(map(dask.delayed(_packed), *columns))


def _packed(*parts: Any) -> tuple[Any, ...]:
    return parts


def _with_columns(expected: list[Any], part: Sequence[Any], number: int) -> Sequence[Any]:
    frame, *vectors = part
    if list(frame.columns) == expected:
        return part
    if odd := set(expected).symmetric_difference(frame.columns):
        names = listed(sorted(map(repr, odd)))
        raise InputError(f"The columns differ from the other partitions' in {names}.")
    return frame[expected], *vectors
