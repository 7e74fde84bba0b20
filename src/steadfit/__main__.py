"""The ``steadfit`` command, which is also ``python -m steadfit``."""

import gc
import os
import sys

from steadfit.cli.main import main


def spare_address_space() -> None:
    """Arrow's allocator reserves 1 GB of addresses as soon as pandas makes a column of text.

    That costs no memory, but it counts against ``ulimit -v``. It makes do with less only if the
    whole is refused, so a limit of 2 GB would leave less room than one of 1 GB.
    """
    if sys.platform != "win32":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def run() -> None:
    spare_address_space()
    gc.freeze()  # Python would spend a tenth of a short run searching its modules for garbage.
    main(prog_name="steadfit")


if __name__ == "__main__":
    run()
