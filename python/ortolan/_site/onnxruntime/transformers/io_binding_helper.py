from typing import Any

import numpy as np

from ortolan._types import code_of, dtype_of


def _dtype(ort_type: str) -> np.dtype[Any]:
    if not ort_type.startswith("tensor("):
        raise ValueError(f"{ort_type} has no element type. Pass a tensor's type, such as 'tensor(float)'.")
    return dtype_of(ort_type.removeprefix("tensor(").removesuffix(")"))


class TypeHelper:
    """Converts a `NodeArg.type`."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        return _dtype(ort_type).type

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return code_of(_dtype(ort_type))

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, _dtype(ort_type).name)
