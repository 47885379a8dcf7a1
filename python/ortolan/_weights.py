"""Weights that a program gives through `SessionOptions`, in place of those in the model's files."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any, TypeVar

import numpy as np

from ortolan import _errors
from ortolan._types import Array

T = TypeVar("T")


class FileInMemory:
    """It holds no array on the buffer, which would keep the buffer's owner from closing it."""

    def __init__(self, name: str, buffer: Any, length: int) -> None:
        self._name, self._buffer, self._length = name, buffer, length
        self.contents()

    def contents(self) -> Array:
        try:
            whole = np.frombuffer(self._buffer, np.uint8)
        except (TypeError, ValueError, BufferError) as error:
            raise _errors.InvalidArgument(
                f"the buffer of '{self._name}' cannot be read: {error}. Give bytes, or another contiguous buffer."
            ) from None
        if not 0 <= self._length <= whole.size:
            raise _errors.InvalidArgument(
                f"the length of '{self._name}' is {self._length}, but its buffer has {whole.size} bytes. "
                "Give at most that."
            )
        return whole[: self._length]

    def __reduce__(self) -> tuple[Any, ...]:
        """A `memoryview` or an `mmap` does not pickle."""
        return type(self), (self._name, self.contents().tobytes(), self._length)


def check_lengths(**lists: Sized) -> None:
    if len({len(each) for each in lists.values()}) > 1:
        found = ", ".join(f"{len(each)} {name}" for name, each in lists.items())
        raise _errors.InvalidArgument(f"there are {found}. Give as many of each.")


def extended(known: Mapping[str, T], names: Sequence[str], values: Sequence[T]) -> dict[str, T]:
    """A new dict, so that copies of the options stay as they are."""
    entries = dict(known)
    for name, value in zip(names, values, strict=True):
        if name in entries:
            raise _errors.InvalidArgument(f"the options already have '{name}'. Add each name once.")
        entries[name] = value
    return entries
