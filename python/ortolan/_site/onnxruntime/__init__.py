"""Ortolan under ONNX Runtime's name. `ortolan.install()` puts this package on the path."""

from onnxruntime.capi import onnxruntime_pybind11_state as _state  # noqa: F401

from ortolan import *  # noqa: F403
from ortolan._install import stock_folders

#: The release whose interface Ortolan matches.
__version__ = "1.32.0"

# ONNX Runtime's quantizers and other tools are plain Python, and stay usable where it is installed.
__path__ += stock_folders()  # noqa: F405


def get_version_string() -> str:
    return __version__


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"module 'onnxruntime' has no attribute '{name}': Ortolan stands in for it here, and lacks that part. "
        "docs/migrating.md lists the differences."
    )
