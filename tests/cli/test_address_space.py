"""A limit on addresses should leave the command the room that it says."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("pyarrow")

PROGRAM = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30, resource.getrlimit(resource.RLIMIT_AS)[1]))
from steadfit.__main__ import run
try:
    run()
except SystemExit:
    import pyarrow

def addresses():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[0]) * resource.getpagesize()

before = addresses()
pyarrow.allocate_buffer(1_000)
print(addresses() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_under_a_limit_arrow_reserves_no_addresses():
    environment = {name: value for name, value in os.environ.items() if "ARROW" not in name}
    command = [sys.executable, "-c", PROGRAM, "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert int(done.stdout.split()[-1]) < 2**26
