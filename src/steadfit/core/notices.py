"""Warnings that reach the right caller when several threads fit at once.

Python's `warnings.catch_warnings` swaps state that the whole process shares. So steadfit's own
warnings go to a list that belongs to the thread, and only the outermost caller raises them.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock

_HELD = ContextVar[list[Warning] | None]("held", default=None)
_FILTERING = RLock()


def warn(warning: Warning, stacklevel: int) -> None:
    """As `warnings.warn`, unless a caller is `holding` warnings."""
    if (held := _HELD.get()) is None:
        warnings.warn(warning, stacklevel=stacklevel + 1)
    else:
        held.append(warning)


@contextmanager
def holding() -> Iterator[list[Warning]]:
    """Gather what this thread would `warn` of."""
    token = _HELD.set(held := list[Warning]())
    try:
        yield held
    finally:
        _HELD.reset(token)


@contextmanager
def ignoring(message: str) -> Iterator[None]:
    """Silence another library's warning. Threads take turns, so that each restores the filters."""
    with _FILTERING, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message)
        yield
