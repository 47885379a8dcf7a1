"""Runs scripts in processes of their own, where memory can be measured and limits set."""

import json
import shlex
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import json, os, sys, warnings
import numpy as np
import ortolan

def load(model, **settings):
    options = ortolan.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    return ortolan.InferenceSession(model, options)

def megabytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field + ":")) / 1024

def report(value):
    print(json.dumps(value), flush=True)
"""


def start(script, *arguments, launcher=()):
    """The script may use what `PRELUDE` defines."""
    command = [*launcher, sys.executable, "-c", PRELUDE + textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def reported(script, *arguments, launcher=()):
    """What the script passes to `report`. It must end well."""
    with start(script, *arguments, launcher=launcher) as process:
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    return json.loads(output)


def with_own_disk(folder, options):
    """A launcher whose process, and no other, sees a new tmpfs at `folder`. Skips where that is not allowed."""
    mount = f'mount -t tmpfs -o {options} disk {shlex.quote(str(folder))} && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run(["env", *launcher, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this system does not allow a private mount")
    return launcher
