"""DLPack in and out. NumPy converts its own types, and the native library the narrow floats that NumPy lacks."""

from typing import Any

import numpy as np

from ortolan import _errors, _native
from ortolan._types import Array

_CPU = (1, 0)


def import_array(tensor: Any) -> Array:
    """An array on the memory of an object that has `__dlpack__`."""
    try:
        return np.from_dlpack(tensor)
    except (RuntimeError, BufferError) as error:
        try:
            array: Array = _native.from_dlpack(tensor.__dlpack__())
        except (RuntimeError, BufferError):
            raise error from None
        return array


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
