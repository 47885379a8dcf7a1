"""DLPack in and out. NumPy exports its own types, and the native library the narrow floats that NumPy lacks."""

import contextlib
from typing import Any

import numpy as np

from ortolan import _errors, _native
from ortolan._types import Array

_CPU = (1, 0)
_VERSION = (1, 1)


def import_array(tensor: Any) -> Array:
    """An array on the memory of a capsule, or of an object that has `__dlpack__`, writable unless that forbids it.

    NumPy's own `from_dlpack` takes no capsule, and makes the memory read-only unless both sides know DLPack 1.0.
    """
    if isinstance(tensor, np.ndarray):
        return tensor.view(np.ndarray)
    if not hasattr(tensor, "__dlpack__"):
        return _native.from_dlpack(tensor)
    try:
        capsule = tensor.__dlpack__(max_version=_VERSION)
    except TypeError:
        capsule = tensor.__dlpack__()
    try:
        return _native.from_dlpack(capsule)
    except _errors.InvalidArgument:
        # NumPy also takes memory that is unaligned, or pinned for a GPU.
        with contextlib.suppress(RuntimeError, BufferError):
            return np.from_dlpack(tensor)
        raise


def export_array(array: Array, **options: Any) -> Any:
    """What `array.__dlpack__(**options)` would give, if NumPy knew every type."""
    if array.dtype.isbuiltin != 2:
        return array.__dlpack__(**options)
    if options.get("dl_device") not in (None, _CPU):
        raise BufferError(f"the tensor cannot go to device {options['dl_device']}. Take it on the CPU.")
    if options.get("copy") or not array.flags.writeable:
        array = array.copy()
    try:
        return _native.to_dlpack(array, versioned=(options.get("max_version") or (0, 0))[0] >= 1)
    except _errors.InvalidArgument as error:
        raise BufferError(str(error)) from None
