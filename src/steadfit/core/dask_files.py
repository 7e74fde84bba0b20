"""Dask's readers of files, and the connection to a cluster."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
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
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECTION_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. Its address "
            "looks like tcp://HOST:8786."
        ) from None
    with client:
        yield len(client.nthreads())


def text_pieces(path: Path, encoding: str) -> list[Any]:
    """Delayed bytes, each of whole lines. In UTF-16 a line does not end at the byte 10."""
    from dask.bytes import read_bytes

    can_split = "\n\n".encode(encoding).endswith(b"\n\n")
    _, (pieces,) = read_bytes(
        [str(path.absolute())], b"\n", blocksize=PIECE_BYTES if can_split else None, sample=False
    )
    return pieces


def parquet_frame(path: Path) -> Any:
    """A Dask data frame, with a partition for a few row groups."""
    import dask.dataframe

    return dask.dataframe.read_parquet(
        [str(path.absolute())],
        split_row_groups="adaptive",
        blocksize=PIECE_BYTES,
        parquet_file_extension=None,
    )


def frame_pieces(frame: Any, columns: Collection[Any] | None = None) -> Sequence[Any]:
    """A delayed pandas object for each partition. Only the ``columns`` are read."""
    import dask

    if columns is not None:  # With no column at all, a reader may not count the rows.
        frame = frame[[name for name in frame.columns if name in columns] or [frame.columns[0]]]
    with dask.config.set({"optimization.tune.active": False}):  # It would merge partitions.
        return frame.to_delayed()


def empty_frame(frame: Any) -> Any:
    """A pandas frame with the columns, types and kind of index of a Dask one."""
    from dask.dataframe.utils import make_meta

    return make_meta(frame)
