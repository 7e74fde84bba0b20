"""Dask's readers of files, and the connection to a cluster."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from steadfit.core.errors import InputError

# Files are read in pieces of about this size, and each thread holds a few copies of one.
PIECE_BYTES = 32_000_000
CONNECTION_SECONDS = 4


def require_dask(reason: str) -> None:
    try:
        import dask.dataframe  # noqa: F401
        import distributed  # noqa: F401
    except ImportError:
        raise InputError(
            f"{reason} needs the extra 'dask'. Install it with: "
            "pip install 'dask[dataframe,distributed]'"
        ) from None


@contextmanager
def connected(address: str) -> Iterator[int]:
    """Send work to the scheduler at ``address``, and give its number of workers."""
    import asyncio

    from distributed import Client

    try:
        # A client would wait for ever on a port that accepts it and says nothing.
        asyncio.run(asyncio.wait_for(_greet(address), CONNECTION_SECONDS))
        client = Client(address, timeout=CONNECTION_SECONDS)
    except (OSError, ValueError) as error:
        cause = str(error).rstrip(".") or f"no answer in {CONNECTION_SECONDS} seconds"
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {cause}. Its address looks like "
            "tcp://HOST:8786."
        ) from None
    with client:
        yield len(client.nthreads())


async def _greet(address: str) -> None:
    from distributed.comm import connect
    from distributed.security import Security

    connection = await connect(address, **Security().get_connection_args("client"))
    await connection.close()


def text_pieces(path: Path, encoding: str) -> list[Any]:
    """Delayed bytes, each of whole lines. In UTF-16 a line does not end at the byte 10."""
    from dask.bytes import read_bytes

    can_split = "\n\n".encode(encoding).endswith(b"\n\n")
    _, (pieces,) = read_bytes(
        _literal(path), b"\n", blocksize=PIECE_BYTES if can_split else None, sample=False
    )
    return pieces


def later(function: Callable[..., Any], *arguments: Any) -> Any:
    """The delayed call. Dask is not to look into the ``arguments``, nor to reuse an old result."""
    from dask.delayed import delayed

    return delayed(partial(function, *arguments), pure=False)()


def _literal(path: Path) -> list[str]:
    """Dask would take the brackets in a name for a pattern, and read another file."""
    return [glob.escape(os.path.abspath(path))]


def is_frame(collection: Any) -> bool:
    """Whether a Dask collection is a data frame or a series, and not an array."""
    return hasattr(type(collection), "divisions")


def fixed_partitions() -> AbstractContextManager[Any]:
    """Dask's optimiser would merge the partitions of files from which few columns are read."""
    import dask

    return dask.config.set({"optimization.tune.active": False})


def frame_pieces(frame: Any) -> Sequence[Any]:
    """A delayed pandas object for each partition."""
    with fixed_partitions():
        return frame.to_delayed()


def empty_frame(frame: Any) -> Any:
    """A pandas frame with the columns, types and kind of index of a Dask one."""
    from dask.dataframe.utils import make_meta

    return make_meta(frame)
