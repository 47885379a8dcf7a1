"""A fast ONNX inference runtime for CPUs, with ONNX Runtime's Python interface.

For example:

    import ortolan as ort

    session = ort.InferenceSession("model.onnx")
    outputs = session.run(None, {"input_ids": ids, "attention_mask": mask})
"""

import importlib as _importlib
import typing as _typing

# NumPy comes first, so that an environment's own C++ library is loaded before the system's can be.
import numpy as _numpy  # noqa: F401

from ortolan import _feeds  # noqa: F401 (or else a call would import it)
from ortolan._binding import IOBinding
from ortolan._devices import CPU_PROVIDER as _CPU_PROVIDER
from ortolan._devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtEpDevice,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    get_ep_devices,
)
from ortolan._errors import (
    Cancelled,
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelWarning,
    NoSuchFile,
    OperatorFailed,
    OutOfMemory,
)
from ortolan._errors import NotImplemented as NotImplemented
from ortolan._install import install, libonnxruntime_path, plugin_path
from ortolan._native import vector_target
from ortolan._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_global_thread_pool_sizes,
    set_seed,
)
from ortolan._session import InferenceSession, ModelMetadata, NodeArg
from ortolan._value import OrtValue, OrtValueVector, copy_tensors

if _typing.TYPE_CHECKING:
    from ortolan import ops
    from ortolan._custom import TensorType
    from ortolan._profile import Profile
else:

    def __getattr__(name: str) -> object:
        """Imports on first use what few programs need."""
        if name == "ops":
            return _importlib.import_module("ortolan.ops")
        if module := {"Profile": "ortolan._profile", "TensorType": "ortolan._custom"}.get(name):
            return getattr(_importlib.import_module(module), name)
        raise AttributeError(f"module 'ortolan' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.2.0"

# Without NotImplemented, which a star import would put in the place of Python's own.
__all__ = [
    "Cancelled",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "ModelWarning",
    "NoSuchFile",
    "NodeArg",
    "OperatorFailed",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "OrtValueVector",
    "OutOfMemory",
    "Profile",
    "RunOptions",
    "SessionOptions",
    "TensorType",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "install",
    "libonnxruntime_path",
    "ops",
    "plugin_path",
    "preload_dlls",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "vector_target",
]


def get_available_providers() -> list[str]:
    return [_CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [_CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Ortolan {__version__}, {vector_target()}"


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Without effect: Ortolan needs no GPU libraries."""


def enable_telemetry_events() -> None:
    """Without effect: Ortolan has no telemetry."""


def disable_telemetry_events() -> None:
    """Without effect: Ortolan has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """Without effect: Ortolan has no log. Filter `ModelWarning` with the `warnings` module."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Without effect: Ortolan has no log."""


def set_default_logger_callback(callback: object, severity: int = 2) -> None:
    """Without effect: Ortolan has no log."""
