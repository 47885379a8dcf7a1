"""Runs a Python program with Ortolan in the place of ONNX Runtime.

usage: python -m ortolan.dropin (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]
"""

import os
import sys

from ortolan._install import pass_on_to_children


def _main(arguments: list[str]) -> int:
    if arguments in (["-h"], ["--help"]):
        print(__doc__, end="")
        return 0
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
    os.execv(sys.executable, [sys.executable, *options, *arguments])


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
