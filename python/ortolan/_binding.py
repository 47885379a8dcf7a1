"""`IOBinding`: the feeds of a call, and the memory for its outputs."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ortolan import _errors, _native
from ortolan._devices import check_device
from ortolan._types import Array, ElementType, as_dtype
from ortolan._value import OrtValue, OrtValueVector, unwrapped


class IOBinding:
    """Bindings last until they are replaced or cleared, and memory is read and written only during a call.

    An output may be bound to an input's memory. A cache that TensorScatter or GroupQueryAttention extends is then
    updated where it lies.
    """

    def __init__(self, session: _native.Session) -> None:
        self._input_names = dict.fromkeys(port[0] for port in session._input_ports())
        self._output_names = dict.fromkeys(port[0] for port in session._output_ports())
        self._feeds: dict[str, Any] = {}
        self._destinations: dict[str, Array | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        """Takes whatever `InferenceSession.run` takes as a feed."""
        _check_name(name, self._input_names, "input")
        self._feeds[name] = unwrapped(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue | Array) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds row-major memory by its address. The caller keeps it alive."""
        check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape, f"input '{name}'"))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | Array) -> None:
        """The array must have the output's type and shape, and may be strided."""
        array = unwrapped(ortvalue)
        if not isinstance(array, np.ndarray) or array.dtype.kind in "OUST":
            found = f"an array of {array.dtype}" if isinstance(array, np.ndarray) else f"a {type(array).__name__}"
            raise _errors.InvalidArgument(
                f"output '{name}' is bound to {found}. Bind an array of numbers, or call bind_output('{name}')."
            )
        if not array.flags.writeable:
            raise _errors.InvalidArgument(f"output '{name}' is bound to a read-only array. Bind a writable one.")
        self._bind_output(name, array)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Binds row-major memory by its address. Without one, each call gives the output new memory."""
        check_device(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise _errors.InvalidArgument(f"output '{name}' is bound to an address alone. Add element_type and shape.")
        else:
            self._bind_output(name, _array_at(buffer_ptr, element_type, shape, f"output '{name}'"))

    def get_outputs(self) -> list[OrtValue]:
        """The last call's results, in the order in which the outputs were first bound."""
        return [OrtValue(result) for result in self._results.values()]

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        vector = OrtValueVector()
        for value in self.get_outputs():
            vector.push_back(value)
        return vector

    def copy_outputs_to_cpu(self) -> list[Any]:
        """The same as `InferenceSession.run` would give them: later calls do not change them."""
        return [np.array(r, order="C") if isinstance(r, np.ndarray) else r for r in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._feeds.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Without effect: there is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """Without effect: there is no device to wait for."""

    def _bind_output(self, name: str, array: Array | None) -> None:
        _check_name(name, self._output_names, "output")
        self._destinations[name] = self._results[name] = array

    def _run(self, session: _native.Session, options: _native.RunOptions | None) -> None:
        if not self._destinations:
            raise _errors.InvalidArgument("no output is bound. Call bind_output for each that you want.")
        names, arrays = tuple(self._destinations), tuple(self._destinations.values())
        results = session._run_into(names, self._feeds, arrays, options)
        self._results = {n: r if a is None else a for n, a, r in zip(names, arrays, results, strict=True)}


def _check_name(name: str, names: dict[str, None], role: str) -> None:
    if name not in names:
        listed = ", ".join(map(repr, names))
        raise _errors.InvalidArgument(f"the model has no {role} {name!r}. Its {role}s are {listed}; use those names.")


class _Memory:
    def __init__(self, address: int, shape: tuple[int, ...], item_size: int) -> None:
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": shape, "typestr": f"V{item_size}"}


def _array_at(address: int, element_type: ElementType, shape: Sequence[int], what: str) -> Array:
    dtype, sizes, address = as_dtype(element_type), tuple(map(operator.index, shape)), operator.index(address)
    if min(sizes, default=0) < 0:
        raise _errors.InvalidArgument(f"{what} is bound with shape {list(sizes)}. Give sizes of 0 or more.")
    if dtype.kind in "OUST":
        raise _errors.InvalidArgument(f"{what} is bound by address, which strings cannot be. Bind it without one.")
    if math.prod(sizes) == 0:
        return np.empty(sizes, dtype)
    if address <= 0:
        raise _errors.InvalidArgument(f"{what} is bound to address {address}. Give that of its first element.")
    return np.asarray(_Memory(address, sizes, dtype.itemsize)).view(dtype)
