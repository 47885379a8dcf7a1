"""ONNX's element types as NumPy's."""

from typing import Any

import numpy as np

from ortolan._errors import InvalidArgument

Array = np.ndarray[Any, np.dtype[Any]]
#: A NumPy type, or a value of `onnx.TensorProto.DataType`.
ElementType = int | str | type | np.dtype[Any]

#: In the order of `onnx.TensorProto.DataType`, from 1.
_NAMES = (
    *("float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16", "double", "uint32"),
    *("uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2"),
    *("float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2", "float6e2m3", "float6e3m2"),
)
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
_NAME_OF_DTYPE = {_NARROW.get(name) or _RESPELLED.get(name, name): name for name in _NAMES}


def dtype_of(name: str) -> np.dtype[Any]:
    """The dtype for ONNX's name of an element type, such as "float"."""
    if name not in _NARROW:
        return np.dtype(_RESPELLED.get(name, name))
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _NARROW[name]))
    return dtype


def name_of(dtype: np.dtype[Any]) -> str:
    """The inverse of `dtype_of`."""
    name = "string" if dtype.kind in "UST" else _NAME_OF_DTYPE.get(dtype.name)
    if name is None:
        raise InvalidArgument(f"ONNX has no type for {dtype}. Convert it with .astype().")
    return name


def code_of(dtype: np.dtype[Any]) -> int:
    return _NAMES.index(name_of(dtype)) + 1


def as_dtype(element_type: ElementType) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if not 1 <= element_type <= len(_NAMES):
        raise InvalidArgument(f"{element_type} is no element type. Use a value of onnx.TensorProto.DataType.")
    return dtype_of(_NAMES[element_type - 1])


def kind_of(dtype: np.dtype[Any]) -> str | None:
    """One of "bool", "int", "float" or "complex", for the narrow types too; None for anything but a number."""
    return next((kind for kind in ("bool", "int", "float", "complex") if kind in dtype.name), None)
