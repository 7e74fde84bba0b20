"""``python -m steadfit`` is the ``steadfit`` command."""

from steadfit.cli.main import main

main(prog_name="steadfit")
