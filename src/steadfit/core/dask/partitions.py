"""Running a function on each partition of a Dask collection.

The work goes to Dask's threaded scheduler, or to the ``dask.distributed`` client that is active.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from steadfit.core.errors import InputError
from steadfit.core.partitions import Part, Partitions, Result
from steadfit.core.progress import Progress
from steadfit.core.threads import one_blas_thread

# This many summaries are merged by one task.
FAN_IN = 8
# This many partitions' results are fetched at a time.
BATCH = 4
READ_ERRORS = (OSError, ValueError, KeyError, TypeError)


def _as_given(part: Any, number: int) -> Any:
    return part


@dataclass(frozen=True)
class DaskPartitions(Partitions[Part]):
    """Dask's delayed ``parts``, and the ``names`` that errors give them.

    A function meets each part after ``prepare``. ``frame`` is the Dask data frame whose partitions
    the parts are, if there is one.
    """

    parts: Sequence[Any]
    names: Sequence[str]
    progress: Progress
    prepare: Callable[[Any, int], Part] = _as_given
    frame: Any = None
    is_held = False

    @classmethod
    def numbered(
        cls, parts: Sequence[Any], progress: Progress, frame: Any = None
    ) -> "DaskPartitions[Any]":
        return cls(parts, list(map(_name, range(len(parts)))), progress, frame=frame)

    def map(self, step: Callable[[Part, int], Result]) -> "DaskPartitions[Result]":
        """Nothing runs now, and ``step`` will share a task with whatever follows it."""
        prepare = partial(_then, self.prepare, step)
        return DaskPartitions(self.parts, self.names, self.progress, prepare, self.frame)

    def summarize(
        self,
        label: str,
        summary: Callable[[Part, int], Result | None],
        merge: Callable[[Result, Result], Result],
    ) -> Result | None:
        """Summaries are merged on the workers."""
        from dask.delayed import delayed

        level = leaves = self._tasks(summary)
        merged = delayed(partial(_merged, merge), name="steadfit-merge", pure=False, traverse=False)
        while len(level) > 1:
            level = [merged(*level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
        with self._naming_unreadable_parts(), self.progress.counter(label, len(leaves)) as bar:
            return _compute(level[0], leaves, bar)

    def each(self, label: str, compute: Callable[[Part, int], Result]) -> Iterator[Result]:
        import dask

        tasks = self._tasks(compute)
        with self._naming_unreadable_parts(), self.progress.counter(label, len(tasks)) as bar:
            for start in range(0, len(tasks), BATCH):
                for result in dask.compute(*tasks[start : start + BATCH]):
                    bar.update()
                    yield result

    def lazy_array(
        self, compute: Callable[[Part, int], Any], shapes: Sequence[tuple[float, ...]]
    ) -> Any:
        """A Dask array of doubles: the results, joined on their last axis. NaN is any length."""
        import dask.array

        pairs = zip(self._tasks(compute), shapes, strict=True)
        pieces = [dask.array.from_delayed(task, shape, np.float64) for task, shape in pairs]
        return dask.array.concatenate(pieces, axis=-1)

    def as_frame(self, compute: Callable[[Part, int], Any], example: Callable[[], Any]) -> Any:
        """It derives from ``frame``, so Dask joins the two partition by partition.

        It would join unrelated ones by their index, which may repeat.
        """
        import dask

        run = partial(_on_partition, partial(_then, self.prepare, compute))
        with dask.config.set({"dataframe.convert-string": False}):
            return self.frame.map_partitions(run, meta=example(), enforce_metadata=False)

    def located(self, text: str, number: int) -> str:
        return f"In {self.names[number]}: {text}"

    def _tasks(self, function: Callable[[Part, int], Any]) -> list[Any]:
        from dask.delayed import delayed

        run = partial(_naming_mistakes, partial(_then, self.prepare, function))
        # If the user has made tasks pure, Dask would take two of one name for the same.
        task = delayed(run, name="steadfit-part", pure=False, traverse=False)
        return list(map(task, self.parts, range(len(self.parts)), self.names))

    @contextmanager
    def _naming_unreadable_parts(self) -> Iterator[None]:
        """A reader's error seldom says which part it was reading, so look for that part."""
        try:
            yield
        except READ_ERRORS as error:
            is_explained = type(error).__module__.startswith(("steadfit", "distributed"))
            if not is_explained:
                replace(self, prepare=_as_given)._read_one_by_one()
            raise

    def _read_one_by_one(self) -> None:
        for name, task in zip(self.names, self._tasks(_nothing), strict=True):
            try:
                task.compute()
            except READ_ERRORS as error:
                raise InputError(f"Cannot read {name}: {' '.join(str(error).split())}") from error


def _name(number: int) -> str:
    return f"partition {number}"


def _on_partition(function: Callable[..., Any], part: Any, partition_info: Any = None) -> Any:
    number = partition_info["number"]
    return _naming_mistakes(function, part, number, _name(number))


def _then(first: Callable[..., Any], second: Callable[..., Any], part: Any, number: int) -> Any:
    return second(first(part, number), number)


def _naming_mistakes(function: Callable[..., Any], part: Any, number: int, name: str) -> Any:
    try:
        return function(part, number)
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None


def _nothing(*_: Any) -> None:
    return None


def _merged(merge: Callable[[Result, Result], Result], *summaries: Result | None) -> Result | None:
    present = [summary for summary in summaries if summary is not None]
    return reduce(merge, present) if present else None


def _compute(total: Any, leaves: Sequence[Any], bar: Any) -> Any:
    """The value of ``total``, with a step of the ``bar`` for each of its ``leaves``."""
    from dask.base import get_scheduler
    from dask.callbacks import Callback
    from dask.delayed import delayed

    client = getattr(get_scheduler(), "__self__", None)
    if client is None:
        keys = {leaf.key for leaf in leaves}
        counting = Callback(posttask=lambda key, *_: bar.update(key in keys))
        with counting, one_blas_thread():  # Dask's threads already fill the cores.
            return total.compute()
    if bar.disable:
        return total.compute()
    from distributed import as_completed

    # A future of the leaf itself would keep its summary on a worker to the end.
    result, *marks = client.compute([total, *map(delayed(_nothing), leaves)])
    for mark in as_completed(marks):
        mark.result()
        bar.update()
    return result.result()
