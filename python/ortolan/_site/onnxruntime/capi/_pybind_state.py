"""Ortolan's classes, and from ONNX Runtime's own extension the functions that its block quantizers call."""

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

from onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403

from ortolan._install import STOCK_EXTENSION, stock_folders


def _stock_extension() -> ModuleType:
    if STOCK_EXTENSION not in sys.modules:
        spec = importlib.machinery.PathFinder.find_spec(STOCK_EXTENSION, stock_folders("capi"))
        if spec is None:
            raise ImportError("the block quantizers are ONNX Runtime's, which is not installed. Install onnxruntime.")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[STOCK_EXTENSION] = module
    return sys.modules[STOCK_EXTENSION]


def __getattr__(name: str) -> object:
    if name.startswith("quantize_"):
        return getattr(_stock_extension(), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
