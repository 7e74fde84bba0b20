"""Progress on standard error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Never, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


@dataclass(frozen=True)
class Progress:
    """Shows one line for each stage of a fit when ``verbose``, and nothing otherwise."""

    verbose: bool = False

    def steps(self, items: Sequence[Item], label: str) -> Iterable[Item]:
        return tqdm(items, desc=label, unit="block") if self.verbose else items

    def counter(self, label: str, total: int) -> "tqdm[Never]":
        """A bar for parts that end in any order."""
        return tqdm(desc=label, total=total, unit="part", disable=not self.verbose)

    def converging(
        self, items: Iterable[Item], label: str, error: Callable[[Item], float]
    ) -> Iterator[Item]:
        """Count a solver's steps, and show how far each is from converged."""
        with tqdm(desc=label, unit=" steps", disable=not self.verbose) as line:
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
        with tqdm(desc=label, bar_format="{desc} [{elapsed}]"):
            yield
