"""Brings feeds into the form that the native module borrows. It calls this only for those that lack that form."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ortolan import _dlpack
from ortolan._errors import InvalidArgument
from ortolan._types import Array, dtype_of, kind_of
from ortolan._value import unwrapped


def as_dict(feeds: Any) -> dict[Any, Any]:
    if not hasattr(feeds, "keys"):
        raise TypeError(f"the feeds are a {type(feeds).__name__}. Pass a mapping from input names to values.")
    return dict(feeds)


def output_names(names: object) -> list[Any]:
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise TypeError(f"output_names is {names!r}. Pass a list of names, or None for all outputs.")
    return list(names)


def convert(value: object, name: str, declared: str) -> object:
    return of_type(value, f"input '{name}'", declared)


def of_type(value: object, what: str, declared: str) -> object:
    """An array, a list for a sequence, or a tuple of keys and values for a map. `declared` is as in `NodeArg.type`."""
    value = unwrapped(value)
    if declared == "unspecified":
        declared = _guess_type(value)
    kind, _, inner = declared.removesuffix(")").partition("(")
    if kind == "optional":
        return of_type(value, what, inner)
    if kind == "seq":
        if not isinstance(value, list | tuple):
            raise InvalidArgument(f"{what} is a {type(value).__name__}, but the model takes {declared}. Feed a list.")
        return [of_type(item, f"item {k} of {what}", inner) for k, item in enumerate(value)]
    if kind == "map":
        if not isinstance(value, Mapping):
            raise InvalidArgument(f"{what} is a {type(value).__name__}, but the model takes {declared}. Feed a dict.")
        key_type, _, value_type = inner.partition(",")
        keys = tensor(list(value.keys()), f"the key list of {what}", key_type)
        return keys, of_type(list(value.values()), f"the value list of {what}", value_type)
    return tensor(value, what, inner)


def _guess_type(value: object) -> str:
    if isinstance(value, Mapping):
        return "map(undefined,tensor(undefined))"
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        return "seq(tensor(undefined))"
    return "tensor(undefined)"


def tensor(value: object, what: str, element: str) -> Array:
    if element == "string":
        return _strings(_as_array(value, what, object), what)
    array = _as_array(value, what, None)
    if element == "undefined" and array.dtype.kind in "OUST":
        return _strings(array, what)
    if element != "undefined" and array.dtype.kind in "OUS" and is_literal(value):
        _check_all_are_numbers(_as_array(value, what, object), what)
    target = array.dtype.newbyteorder("=") if element == "undefined" else dtype_of(element)
    return _numbers(array, what, target, is_literal=is_literal(value))


def _as_array(value: Any, what: str, dtype: type | None) -> Array:
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return _from_other_library(value)
        return np.asarray(value, dtype)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise InvalidArgument(
            f"{what}, a {type(value).__name__}, does not convert to an array: {str(error).rstrip('.')}. "
            "Feed a NumPy array, or nested lists whose rows have one length."
        ) from error


def _from_other_library(tensor: Any) -> Array:
    # `__array__` comes first, because it also knows of lazy views, such as PyTorch's negated ones.
    if hasattr(tensor, "__array__"):
        with contextlib.suppress(TypeError):
            return np.asarray(tensor)
    return _dlpack.import_array(tensor)


def is_literal(value: object) -> bool:
    """Whether these are Python's own numbers, whose type says nothing of the precision that is meant."""
    return isinstance(value, list | tuple | range) or type(value) in (bool, int, float, complex)


def _position(array: Array, index: int) -> str:
    return f" at {[int(k) for k in np.unravel_index(index, array.shape)]}" if array.ndim else ""


def _strings(array: Array, what: str) -> Array:
    strings = array.astype(object, order="C")
    for index, item in enumerate(strings.flat):
        if not isinstance(item, str | bytes):
            raise InvalidArgument(
                f"{what} holds {item!r}{_position(strings, index)}, but the model takes strings. Feed str or bytes."
            )
        try:
            if isinstance(item, str):
                item.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise InvalidArgument(
                f"{what} holds {item!r}{_position(strings, index)}, which has no UTF-8 form. Remove its lone surrogate."
            ) from error
    return strings


def _check_all_are_numbers(items: Array, what: str) -> None:
    for index, item in enumerate(items.flat):
        if item is None or isinstance(item, str | bytes | Mapping):
            hint = ": for a missing value, a float input takes NaN, also in JSON" if item is None else ""
            raise InvalidArgument(
                f"{what} holds {item!r}{_position(items, index)}, but the model takes numbers. "
                f"Put a number there{hint}."
            )


def _numbers(array: Array, what: str, target: np.dtype[Any], is_literal: bool) -> Array:
    if array.size == 0:
        return np.empty(array.shape, target)
    if array.dtype.newbyteorder("=") == target:
        return np.array(array, target, order="C") if _needs_copy(array) else array
    if array.dtype.kind == "O":
        array, is_literal = _as_array(array.tolist(), what, None), True
    source_kind, target_kind = kind_of(array.dtype), kind_of(target)
    is_inexact = target_kind in ("float", "complex")
    # Floats for an integer input are most likely another input's, even if they happen to be whole.
    if source_kind is None or (source_kind in ("float", "complex") and not is_inexact and not is_literal):
        raise InvalidArgument(
            f"{what} has type {array.dtype}, but the model takes {target}. "
            f"Check that it is the right input, and convert it with .astype('{target}')."
        )
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wide = array if array.dtype.isbuiltin != 2 else array.astype(np.float64)
        converted = wide.astype(target)
        lost = _lost(wide, converted, may_round=is_literal and is_inexact and source_kind != "int")
    if lost.any():
        index = int(np.argmax(lost))
        raise InvalidArgument(
            f"{what} has type {array.dtype}, but the model takes {target}, which cannot hold its value "
            f"{array.flat[index]}{_position(array, index)}. If that loss is fine, convert it with .astype('{target}')."
        )
    return converted


def _needs_copy(array: Array) -> bool:
    return not (array.dtype.isnative and array.flags.aligned) or any(s % array.itemsize for s in array.strides)


def _lost(source: Array, converted: Array, may_round: bool) -> Array:
    """Marks the elements that the conversion changed."""
    result = converted if converted.dtype.isbuiltin != 2 else converted.astype(np.float64)
    if may_round:
        return np.asarray((np.isfinite(source) != np.isfinite(result)) | (np.iscomplex(source) & np.isreal(result)))
    # The first test sees a wrapped sign, and the second a large integer that comparing as floats would round.
    changed = (result != source) | (result.astype(source.dtype) != source)
    return np.asarray(changed & ~(np.isnan(source) & np.isnan(result)))
