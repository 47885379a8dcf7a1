"""Runs clang-tidy on every source file that it has not yet found clean in its present form.

A clean result is remembered under a hash of the file, the project's headers that it reaches, its compiler command, the
configuration and clang-tidy's version. The memory is in ~/.cache/ortolan/tidy, and serves every checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MEMORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ortolan/tidy"
CHECKED_FOLDERS = {"bench", "examples", "fuzz", "hosts", "python", "src", "tests"}
HEADER_FOLDERS = [ROOT / "fuzz", ROOT / "include", ROOT / "src", ROOT / "tests"]
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# GCC's own option, and one that would promote clang's warnings, which the build does not heed.
DROPPED_FLAGS = ("-fvect-cost-model", "-Werror")
PRECOMPILED_HEADER = re.compile(r" -Winvalid-pch -include \S+")


@functools.cache
def included_by(file: Path) -> list[Path]:
    places = [folder / name for name in INCLUDE.findall(file.read_text()) for folder in [file.parent, *HEADER_FOLDERS]]
    return [place for place in places if place.is_file()]


def reached_from(file: Path) -> list[Path]:
    reached = [file]
    for each in reached:
        reached += [header for header in dict.fromkeys(included_by(each)) if header not in reached]
    return reached


def fingerprint(file: Path, flags: list[str], version: str) -> str:
    # Where the libraries are installed differs between checkouts, and does not change a verdict.
    digest = hashlib.sha256(" ".join([version, *(flag for flag in flags if "/" not in flag)]).encode())
    configurations = [folder / ".clang-tidy" for folder in file.parents if folder.is_relative_to(ROOT)]
    for each in [*filter(Path.exists, configurations), *reached_from(file)]:
        digest.update(bytes(each.relative_to(ROOT)) + b"\0" + each.read_bytes())
    return digest.hexdigest()


def compiler_flags(build: Path) -> dict[Path, list[str]]:
    """For each of the project's own sources."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]).resolve(), shlex.split(PRECOMPILED_HEADER.sub("", entry["command"]))
        if file.is_relative_to(ROOT) and file.relative_to(ROOT).parts[0] in CHECKED_FOLDERS:
            flags[file] = [word for word in words[1 : words.index("-o")] if not word.startswith(DROPPED_FLAGS)]
    return flags


def check(file: Path, flags: list[str], mark: Path) -> bool:
    result = subprocess.run(["clang-tidy", "--quiet", file, "--", *flags], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        mark.touch()
    else:
        mark.unlink(missing_ok=True)
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders; by default, everything")
    parser.add_argument("--all", action="store_true", help="check even what is remembered as clean")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder with compile_commands.json")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    banner = subprocess.check_output(["clang-tidy", "--version"], text=True)
    version = "".join(re.findall(r"version \S+", banner))
    MEMORY.mkdir(parents=True, exist_ok=True)
    sources = [
        (file, flags, MEMORY / fingerprint(file, flags, version))
        for file, flags in compiler_flags(arguments.build).items()
        if any(file.is_relative_to(path.resolve()) for path in arguments.paths)
    ]
    pending = [(file, flags, mark) for file, flags, mark in sources if arguments.all or not mark.exists()]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        faulty = list(pool.map(lambda source: check(*source), pending)).count(False)
    print(f"clang-tidy checked {len(pending)} of {len(sources)} files, and found faults in {faulty}")
    return faulty > 0


if __name__ == "__main__":
    sys.exit(main())
