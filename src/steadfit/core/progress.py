"""Progress on standard error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Never, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")


@dataclass(frozen=True)
class Progress:
    """Shows one line for each stage of a fit when ``verbose``, and nothing otherwise."""

    verbose: bool = False

    def steps(self, items: Sequence[Item], label: str) -> Iterable[Item]:
        return _bar(items, desc=label, unit="block") if self.verbose else items

    def counter(self, label: str, total: int) -> "tqdm[Never]":
        """A bar for parts that end in any order."""
        return _bar(desc=label, total=total, unit="part", disable=not self.verbose)

    def converging(
        self, items: Iterable[Item], label: str, error: Callable[[Item], float]
    ) -> Iterator[Item]:
        """Count a solver's steps, and show how far each is from converged."""
        with _bar(desc=label, unit=" steps", disable=not self.verbose) as line:
            for item in items:
                line.set_postfix(error=f"{error(item):.1e}", refresh=False)
                line.update()
                yield item

    @contextmanager
    def stage(self, label: str) -> Iterator[None]:
        """Time a stage whose length is not known beforehand."""
        if not self.verbose:
            yield
            return
        with _bar(desc=label, bar_format="{desc} [{elapsed}]"):
            yield


def _bar(*items: Any, **options: Any) -> Any:
    from tqdm import tqdm  # A quiet fit need not wait for it.

    return tqdm(*items, **options)
