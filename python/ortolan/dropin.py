"""Runs a Python program with Ortolan in the place of ONNX Runtime.

usage: python -m ortolan.dropin (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]
       python -m ortolan.dropin --permanent    does so for every program of this environment, and for pip and uv
       python -m ortolan.dropin --undo         undoes --permanent
"""

import os
import signal
import subprocess
import sys

from ortolan import _stand_in
from ortolan._install import pass_on_to_children


def _main(arguments: list[str]) -> int:
    if arguments in (["-h"], ["--help"]):
        print(__doc__, end="")
        return 0
    if arguments in (["--permanent"], ["--undo"]):
        return _change_environment(undoes=arguments == ["--undo"])
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-m", "-c")):
        print(__doc__, end="", file=sys.stderr)
        return 2
    if sys.flags.ignore_environment:
        print("ortolan.dropin works through PYTHONPATH, which -E and -I hide. Leave them out.", file=sys.stderr)
        return 2
    pass_on_to_children()
    # A new interpreter, with this one's options, gives the program exactly the start that it would have had.
    own = sys.orig_argv[1 : len(sys.orig_argv) - len(arguments)]
    options = own[:-2] if own[-2:] == ["-m", "ortolan.dropin"] else []
    command = [sys.executable, *options, *arguments]
    if sys.platform == "win32":
        # Windows cannot replace a process. Ctrl-C reaches both, and is the program's to answer.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command)
    os.execv(sys.executable, command)


def _change_environment(undoes: bool) -> int:
    try:
        print(_stand_in.remove() if undoes else _stand_in.add())
    except _stand_in.Refusal as refusal:
        print(refusal, file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Cannot change this environment: {error}. Use a virtual environment of your own.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
