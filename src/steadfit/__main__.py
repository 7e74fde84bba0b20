"""The ``steadfit`` command, which is also ``python -m steadfit``."""

import gc

from steadfit.cli.main import main


def run() -> None:
    gc.freeze()  # Python would spend a tenth of a short run searching its modules for garbage.
    main(prog_name="steadfit")


if __name__ == "__main__":
    run()
