"""Operators that are written in Python, in the form that the native module calls."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ortolan import _feeds
from ortolan._types import as_dtype, code_of

#: An element type's code, and a size, a name or None for each axis.
_NativeType = tuple[int, list[int | str | None] | None]


class TensorType(NamedTuple):
    """What a custom operator's shape rule takes and gives. In a result, either part or any size may be None."""

    dtype: Any
    shape: Sequence[Any] | None


class _DynamicSize:
    """The size of a dynamic axis, at load. It refuses every question whose answer would depend on its value."""

    def __init__(self, name: str = "") -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name or "<size>"

    def _derive(self, *others: object) -> "_DynamicSize":
        return _DynamicSize()

    def _refuse(self, *others: object) -> NoReturn:
        raise TypeError("the size of a dynamic axis is not known at load")

    def __eq__(self, other: object) -> bool:
        return (isinstance(other, _DynamicSize) and self.name == other.name != "") or self._refuse()

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _derive
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __neg__ = _derive
    __bool__ = _refuse


@dataclasses.dataclass(frozen=True)
class CustomOperator:
    domain: str
    name: str
    function: Callable[..., Any]
    rule: Callable[..., Any] | None
    pure: bool

    def compute(self, inputs: list[Any], attributes: dict[str, Any]) -> list[object]:
        results = self.function(*map(_read_only, inputs), **attributes)
        return [
            None if result is None else _feeds.of_type(result, f"its result {k}", "unspecified")
            for k, result in enumerate(results if isinstance(results, tuple) else [results])
        ]

    def infer(self, inputs: list[_NativeType | None], attributes: dict[str, Any]) -> list[_NativeType | None]:
        assert self.rule is not None
        types = self.rule(*map(_from_native, inputs), **attributes)
        return [_to_native(each) for each in ([types] if types is None or isinstance(types, TensorType) else types)]


def _read_only(value: object) -> object:
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, np.ndarray):
            each.setflags(write=False)
    return value


def _from_native(native: _NativeType | None) -> TensorType | None:
    if native is None:
        return None
    code, shape = native
    return TensorType(as_dtype(code), tuple(_DynamicSize(n) if isinstance(n, str) else n for n in shape or ()))


def _to_native(given: object) -> _NativeType | None:
    if given is None:
        return None
    if not isinstance(given, TensorType):
        raise TypeError(f"it gave {given!r} for an output. Give an ortolan.TensorType, or None.")
    code = 0 if given.dtype is None else code_of(as_dtype(given.dtype))
    return code, None if given.shape is None else [_native_size(size) for size in given.shape]


def _native_size(size: Any) -> int | str | None:
    if isinstance(size, _DynamicSize):
        return size.name
    return None if size is None else operator.index(size)
