"""Sharing work among the threads that BLAS would have used."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMITING = Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's count is the whole process's. Of two fits at once, only one lowers and restores it."""
    with ExitStack() as stack:
        if _LIMITING.acquire(blocking=False):
            stack.callback(_LIMITING.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], most_threads: int
) -> Iterator[Result]:
    """The results in order, with few made ahead of their use.

    BLAS gains little from threads on a narrow matrix, and NumPy's other steps have none. Taking
    BLAS's count obeys OMP_NUM_THREADS, threadpoolctl and the limit that joblib gives its workers.
    """
    counts = [one["num_threads"] for one in _blas().info()] if most_threads > 1 else []
    if (n_threads := min(most_threads, min(counts, default=1))) <= 1:
        yield from map(function, items)
        return
    pending = deque[Future[Result]]()
    with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@cache
def _blas() -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas")
