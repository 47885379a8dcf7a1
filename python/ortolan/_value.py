"""`OrtValue`, a handle on an array or on any other result."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ortolan import _dlpack, _errors
from ortolan._devices import OrtMemoryInfo, check_device
from ortolan._types import Array, ElementType, as_dtype, code_of, name_of


class OrtValue:
    """ONNX Runtime's wrapper of a value. Ortolan takes a plain array wherever it takes one of these."""

    def __init__(self, contents: Any) -> None:
        #: An array, a list, a dict or None.
        self._contents = contents

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Shares the array's memory, whatever its strides."""
        check_device(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"the value is a {type(numpy_obj).__name__}. Pass a NumPy array.")
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another type of the same size."""
        dtype = as_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise _errors.InvalidArgument(
                f"an array of {data.dtype} cannot be read as {dtype}. Pass one with {dtype.itemsize}-byte elements."
            )
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """A new tensor of zeros. `memory_info` takes the place of the device."""
        check_device(device_type if memory_info is None else memory_info._device)
        return cls(np.zeros(shape, as_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: object, /) -> "OrtValue":
        """Shares the memory of any tensor on the CPU, or of the capsule that one has given."""
        return cls(_dlpack.import_array(data))

    def numpy(self) -> Array:
        """The tensor itself, not a copy."""
        if not isinstance(self._contents, np.ndarray):
            raise _errors.InvalidArgument(
                f"the value holds a {type(self._contents).__name__}, not a tensor. Get it from session.run instead."
            )
        return self._contents

    def update_inplace(self, data: "Array | OrtValue") -> None:
        source, target = np.asarray(data), self.numpy()
        if (source.dtype, source.shape) != (target.dtype, target.shape):
            raise _errors.InvalidArgument(
                f"the new contents are {source.dtype}{list(source.shape)}, but the value is "
                f"{target.dtype}{list(target.shape)}. Pass that type and shape."
            )
        target[...] = source

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return _type_of(self._contents)

    def element_type(self) -> int:
        """A value of `onnx.TensorProto.DataType`."""
        return code_of(self.numpy().dtype)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list) and all(isinstance(item, np.ndarray) for item in self._contents)

    def is_sparse_tensor(self) -> bool:
        return False

    def _get_c_value(self) -> "OrtValue":
        """PyTorch looks here for a tensor to convert."""
        return self

    #: Where the callers of `OrtValueVector.push_back` find what it takes.
    _ortvalue = property(_get_c_value)

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return _dlpack.export_array(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def __repr__(self) -> str:
        return f"OrtValue({self._contents!r})"


class OrtValueVector:
    """A list of values, for `InferenceSession.run_with_ortvaluevector`."""

    def __init__(self) -> None:
        self._values: list[OrtValue] = []

    def push_back(self, value: object, /) -> None:
        """Takes an `OrtValue`, or whatever `OrtValue.from_dlpack` takes."""
        self._values.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value))

    def reserve(self, count: int, /) -> None:
        """Without effect: the list grows as it must."""

    def shrink_to_fit(self) -> None:
        """Without effect."""

    def element_type_at(self, index: int, /) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int, /) -> Any:
        return self[index].__dlpack__()

    def to_dlpacks(self, to_tensor: Callable[[Any], Any] | None) -> list[Any]:
        """A capsule for each tensor, or what `to_tensor` makes of it."""
        capsules = [value.__dlpack__() for value in self]
        return capsules if to_tensor is None else list(map(to_tensor, capsules))

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> OrtValue:
        return self._values[index]

    def __iter__(self) -> Iterator[OrtValue]:
        return iter(self._values)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Each into the tensor at its place, which has its type and shape."""
    if len(src) != len(dst):
        raise _errors.InvalidArgument(f"there are {len(src)} sources and {len(dst)} targets. Give as many of each.")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)


def unwrapped(value: Any) -> Any:
    return value._contents if isinstance(value, OrtValue) else value


def _type_of(contents: Any) -> str:
    if isinstance(contents, list):
        return f"seq({_type_of(contents[0]) if contents else 'undefined'})"
    if isinstance(contents, dict):
        return f"map({'string' if isinstance(next(iter(contents), 0), str) else 'int64'},tensor(float))"
    return "undefined" if contents is None else f"tensor({name_of(contents.dtype)})"
