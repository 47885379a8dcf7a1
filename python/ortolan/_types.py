"""ONNX's element types as NumPy's."""

from typing import Any

import numpy as np

_RESPELLED = {"float": "float32", "double": "float64", "string": "object"}
_NARROW = {
    "bfloat16": "bfloat16",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float4e2m1": "float4_e2m1fn",
    "int4": "int4",
    "uint4": "uint4",
    "int2": "int2",
    "uint2": "uint2",
}


def dtype_of(name: str) -> np.dtype[Any]:
    """The dtype for ONNX's name of an element type, such as "float"."""
    if name not in _NARROW:
        return np.dtype(_RESPELLED.get(name, name))
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _NARROW[name]))
    return dtype


def kind_of(dtype: np.dtype[Any]) -> str | None:
    """One of "bool", "int", "float" or "complex", for the narrow types too; None for anything but a number."""
    return next((kind for kind in ("bool", "int", "float", "complex") if kind in dtype.name), None)
