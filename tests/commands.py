"""Running the command line in this process."""

import json
import shlex

from click.testing import CliRunner

from steadfit.cli.main import main


def run(command, status=0, **options):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False, **options)
    assert result.exit_code == status, result.stderr
    return result


def printed(command, **options):
    return json.loads(run(f"{command} --json", **options).stdout)
