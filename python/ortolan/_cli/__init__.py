"""The command line. A command is a module with `add_arguments`, `execute`, which makes a report, and `render`."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import ortolan
from ortolan._cli import bench, inspect, options, profile, run, verify
from ortolan._cli.common import Failure, Status
from ortolan._cli.output import plain, progress

_COMMANDS = {"inspect": inspect, "run": run, "bench": bench, "profile": profile, "verify": verify}
_STATUSES: dict[type[Exception], Status] = {
    ortolan.InvalidArgument: Status.USAGE,
    OSError: Status.USAGE,
    ortolan.NoSuchFile: Status.MODEL,
    ortolan.InvalidProtobuf: Status.MODEL,
    ortolan.InvalidGraph: Status.MODEL,
    ortolan.NotImplemented: Status.MODEL,
}
_EPILOG = "exit status: 0 done, 1 results differ, 2 bad arguments or inputs, 3 the model does not load, 4 other failure"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(f"{message}. See '{self.prog} --help'.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ortolan", description="Inspects, runs, times and checks ONNX models.", epilog=_EPILOG, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=ortolan.get_build_info())
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, epilog=_EPILOG, allow_abbrev=False
        )
        command.add_argument("model", help="a path, or hf://OWNER/REPOSITORY/FILE")
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the report, or the error, as JSON")
        options.add_arguments(command)
    return parser


def _execute(words: Sequence[str]) -> Status:
    arguments = _parser().parse_args(words)
    arguments.settings = options.read(arguments)
    command = _COMMANDS[arguments.command]
    try:
        report, status = command.execute(arguments)
    finally:
        progress("")
    print(json.dumps(plain(report), indent=2) if arguments.json else command.render(report), flush=True)
    return Status(status)


def _status_of(error: Exception) -> Status:
    if isinstance(error, Failure):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), Status.OTHER)


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"ortolan: warning: {message}", file=sys.stderr)
            return _execute(words)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:
        # The reader has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.DONE
    except (Failure, ortolan.Error, OSError, MemoryError) as error:
        if "--json" in words:
            print(json.dumps({"error": str(error)}))
        print(f"ortolan: {error}", file=sys.stderr)
        return _status_of(error)
