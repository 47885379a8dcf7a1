"""Keeps a library of custom operators apart from an ONNX Runtime in the same process.

Such a library holds the C interface of one runtime in a global variable, and would hand it the other's objects.
"""

import atexit
import ctypes
import functools
import os
import shutil
import struct
import sys
import tempfile
from importlib.machinery import ExtensionFileLoader

_SECTION = struct.Struct("=4xI16xQQ24x")  # An Elf64_Shdr's type, offset and size.
_DYNAMIC_SYMBOLS = 11
_SYMBOL_SIZE = 24
_GLOBAL, _GNU_UNIQUE = 1, 10


def own_instance(path: bytes) -> bytes:
    """The path that Ortolan is to load: that of a copy, if ONNX Runtime may use the library too."""
    extension = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
    has_onnxruntime = isinstance(getattr(extension, "__loader__", None), ExtensionFileLoader)
    return _copy_of(path) if has_onnxruntime and os.path.isabs(path) else path


@functools.cache
def _copy_of(path: bytes) -> bytes:
    """A bad library keeps its path, for the error to name."""
    try:
        # Only the original can find the libraries that lie beside it. The copy then takes those that are loaded.
        ctypes.CDLL(os.fsdecode(path))["RegisterCustomOps"]
    except (OSError, AttributeError):
        return path
    if sys.platform != "linux":
        folder = tempfile.mkdtemp(prefix="ortolan")
        # Windows deletes no library that is loaded, so there the copy stays until the system clears that folder.
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return os.fsencode(shutil.copy(os.fsdecode(path), folder))
    descriptor = os.memfd_create("custom operators")
    with open(path, "rb") as original, open(descriptor, "wb", closefd=False) as copy:
        copy.write(_without_unique_symbols(bytearray(original.read())))
    return b"/proc/self/fd/%d" % descriptor


def _without_unique_symbols(elf: bytearray) -> bytearray:
    """GCC marks the static variables of inline functions as unique in a process, so that even a copy shares them."""
    table, count = struct.unpack_from("=Q12xH", elf, 0x28)
    for kind, start, size in _SECTION.iter_unpack(elf[table : table + count * _SECTION.size]):
        if kind == _DYNAMIC_SYMBOLS:
            for info in range(start + 4, start + size, _SYMBOL_SIZE):
                if elf[info] >> 4 == _GNU_UNIQUE:
                    elf[info] = _GLOBAL << 4 | elf[info] & 15
    return elf
