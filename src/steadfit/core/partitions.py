"""A table in parts. A table in memory is one part, so the same steps serve it and Dask's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

# A partition's rows are numbered from a multiple of this, so that none needs another's length.
ROWS_APART = 2**40


class Partitions(ABC, Generic[Part]):
    """Each function here is called with a part and its number.

    If they are ``is_held``, a step runs once and its result is kept. Otherwise it runs in each
    pass that follows it.
    """

    is_held: ClassVar[bool]

    @abstractmethod
    def map(self, step: Callable[[Part, int], Result]) -> "Partitions[Result]": ...

    @abstractmethod
    def summarize(
        self,
        label: str,
        summary: Callable[[Part, int], Result | None],
        merge: Callable[[Result, Result], Result],
    ) -> Result | None:
        """One pass. Summaries are merged in order, and None is no summary."""

    @abstractmethod
    def each(self, label: str, compute: Callable[[Part, int], Result]) -> Iterator[Result]:
        """One pass that brings each part's result here, in order."""

    @abstractmethod
    def as_frame(self, compute: Callable[[Part, int], Any], example: Callable[[], Any]) -> Any:
        """The results as the user's kind of data frame. Dask's needs an ``example`` of one."""

    @abstractmethod
    def located(self, text: str, number: int) -> str:
        """A message about one part, which names it if there could be others."""


@dataclass(frozen=True)
class OnePartition(Partitions[Part]):
    part: Part
    is_held = True

    def map(self, step: Callable[[Part, int], Result]) -> "OnePartition[Result]":
        return OnePartition(step(self.part, 0))

    def summarize(
        self,
        label: str,
        summary: Callable[[Part, int], Result | None],
        merge: Callable[[Result, Result], Result],
    ) -> Result | None:
        return summary(self.part, 0)

    def each(self, label: str, compute: Callable[[Part, int], Result]) -> Iterator[Result]:
        yield compute(self.part, 0)

    def as_frame(self, compute: Callable[[Part, int], Any], example: Callable[[], Any]) -> Any:
        return compute(self.part, 0)

    def located(self, text: str, number: int) -> str:
        return text
