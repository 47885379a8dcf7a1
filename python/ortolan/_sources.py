"""What a session keeps of its model, so that a copy or a pickle loads the same one."""

import os
import weakref
from typing import ClassVar, NamedTuple


class File(NamedTuple):
    """Where a model came from, and how to tell whether it is still the same."""

    path: str
    stamp: tuple[int, int] | None

    @classmethod
    def at(cls, path: str) -> "File":
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return cls(path, None)
        return cls(os.path.abspath(path), (status.st_size, status.st_mtime_ns))

    def digest(self) -> bytes:
        """Of the contents, which stay the same when the file is copied to another machine."""
        import hashlib

        digest = hashlib.sha256()
        with open(self.path, "rb") as stream:
            while piece := stream.read(1 << 20):
                digest.update(piece)
        return digest.digest()


class Bytes:
    """A model's bytes, which a session keeps so that it can be pickled. Sessions of one model keep one copy."""

    _living: ClassVar["weakref.WeakValueDictionary[bytes, Bytes]"] = weakref.WeakValueDictionary()

    def __init__(self, contents: bytes) -> None:
        self.contents = contents

    @classmethod
    def shared(cls, contents: bytes) -> "Bytes":
        own = cls(contents)
        other = cls._living.setdefault(contents[:: len(contents) // 256 | 1], own)
        return other if other.contents == contents else own
