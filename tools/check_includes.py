"""Checks that every #include points down the layers, and that each library stays in the folder that wraps it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[1]
# A folder of src/ includes only itself and those before it.
LAYERS = [
    "base",
    "memory",
    "files",
    "parallel",
    "tensor",
    "weights",
    "symbolic",
    "compute",
    "ir",
    "onnx",
    "provider",
    "ops",
    "cpu",
    "passes",
    "runtime",
    "api",
]
# The public headers that every layer may use. All others belong to the top one.
VOCABULARY = {"ortolan/error.h", "ortolan/element_type.h", "ortolan/precision.h"}
# These see the public headers alone.
FRONT_ENDS = ["include", "python", "hosts", "examples"]
# But this one, which builds graphs and lends threads, sees all.
INSIDER = "hosts/plugin"
# And these headers, which are not worth a promise to every user, serve the front ends named.
LENT = {
    "api/chrome_trace.h": {"hosts", "python"},
    "api/config_entries.h": {"hosts", "python"},
    "api/options.h": {"hosts", "python"},
    "api/read_only.h": {"python"},
    "base/thread.h": {"hosts"},
    "api/save_model.h": {"hosts", "python"},
    "api/seed.h": {"python"},
    "api/survey.h": {"python"},
    "api/unaligned.h": {"hosts"},
    "base/fork.h": {"hosts"},
    "base/path.h": {"hosts"},
    "base/system.h": {"hosts"},
    "parallel/thread_pool.h": {"hosts"},
}
SYSTEM_FOLDERS = [f"src/{layer}/{system}" for layer in LAYERS[:3] for system in ("linux", "macos", "posix", "windows")]
# The beginnings of header names, and the folders that may include them.
CONFINED = {
    ("hwy/", "compute/simd.h", "immintrin.h", "x86intrin.h", "arm_neon.h"): ["src/compute"],
    ("protozero/", "flatbuffers/"): ["src/onnx"],
    ("sys/", "unistd.h", "fcntl.h", "pthread.h", "sched.h", "link.h", "dirent.h"): SYSTEM_FOLDERS,
    ("dlfcn.h", "windows.h", "mach/", "mach-o/"): SYSTEM_FOLDERS,
    ("cpuid.h", "cpuinfo_"): ["src/base/cpu.cpp"],
    ("xxhash.h",): ["src/weights"],
    ("utf8proc.h",): ["src/cpu/text"],
    ("nanobind/", "numpy/", "Python.h"): ["python"],
    ("onnxruntime_",): ["hosts"],
}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)[>"]')


def objection(path: PurePosixPath, header: str, is_ours: bool) -> str | None:
    """Why the file at `path` may not include `header`, if it may not."""
    for beginnings, homes in CONFINED.items():
        if header.startswith(beginnings) and not any(map(path.is_relative_to, homes)):
            return f"only {', '.join(homes)} may include it"
    if not is_ours or header in VOCABULARY:
        return None
    if ".." in header:
        return "name a header from src/ or include/"
    folder = header.partition("/")[0]
    if path.is_relative_to(INSIDER) or path.parts[0] in LENT.get(header, ()):
        return None
    if path.parts[0] in FRONT_ENDS:
        return f"{path.parts[0]}/ may include only include/ortolan" if folder in LAYERS else None
    own, used = path.parts[1], "api" if folder == "ortolan" else folder
    if own not in LAYERS:
        return f"src/{own} is not among the layers in {Path(__file__).name}"
    if used not in LAYERS:
        return "name a header from src/ or include/"
    if (own, used) == ("passes", "cpu"):
        return "passes know operators by their properties, and by src/ops"
    return f"{own} lies below {used}" if LAYERS.index(used) > LAYERS.index(own) else None


def objections() -> Iterator[str]:
    for folder in ["src", *FRONT_ENDS]:
        for file in sorted(file for pattern in ("*.h", "*.cpp") for file in (ROOT / folder).rglob(pattern)):
            path = PurePosixPath(file.relative_to(ROOT))
            for number, line in enumerate(file.read_text().splitlines(), 1):
                if (match := INCLUDE.match(line)) and (why := objection(path, match[2], match[1] == '"')):
                    yield f"{path}:{number}: {match[2]}: {why}"


if __name__ == "__main__":
    sys.exit("\n".join(objections()) or None)
