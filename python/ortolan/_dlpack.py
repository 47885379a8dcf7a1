"""DLPack in and out. NumPy does the work, but for the narrow floats that it lacks, which cross as unsigned integers."""

from typing import Any

import numpy as np

from ortolan import _native
from ortolan._types import Array, dtype_of

_UNSIGNED = 1
#: DLPack's type codes, and ONNX's names for those types.
_NARROW = {
    4: "bfloat16",
    10: "float8e4m3fn",
    11: "float8e4m3fnuz",
    12: "float8e5m2",
    13: "float8e5m2fnuz",
    14: "float8e8m0",
}


def import_array(tensor: Any) -> Array:
    """An array on the memory of an object that has `__dlpack__`."""
    try:
        return np.from_dlpack(tensor)
    except (RuntimeError, BufferError) as error:
        try:
            bits, code = _native.relabel(tensor, _UNSIGNED)
            return np.from_dlpack(bits).view(dtype_of(_NARROW[code]))
        except (TypeError, KeyError):
            raise error from None


def exporter(array: Array) -> Any:
    """An object whose `__dlpack__` gives the array's elements."""
    if array.dtype.isbuiltin == 2:
        for code, name in _NARROW.items():
            if dtype_of(name) == array.dtype:
                return _native.relabel(np.require(array, requirements="W").view(f"u{array.itemsize}"), code)[0]
    return array
