"""What all commands share: exit statuses, optional packages, and opening the model."""

import argparse
import contextlib
import enum
import importlib
import os
from typing import Any

import ortolan
from ortolan._cli import options
from ortolan._cli.output import progress

Report = dict[str, Any]
_HUB = "hf://"


class Status(enum.IntEnum):
    DONE = 0
    DIFFERENT = 1
    USAGE = 2
    MODEL = 3
    OTHER = 4
    INTERRUPTED = 130


class Failure(Exception):
    """Ends the command with a message."""

    def __init__(self, message: str, status: Status = Status.USAGE) -> None:
        super().__init__(message)
        self.status = status


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def not_negative(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < float("inf"):
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of 0 or more")


def require(package: str, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise Failure(f"{purpose} needs the package {package}: {error}. Run 'pip install {package}'.") from error


def locate(model: str) -> str:
    """The path of a model, after downloading it if need be."""
    if not model.startswith(_HUB):
        return model
    parts = model.removeprefix(_HUB).split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise Failure(f"'{model}' names no file. Write hf://OWNER/REPOSITORY/FILE.")
    hub = require("huggingface_hub", _HUB)
    repository, _, revision = "/".join(parts[:2]).partition("@")
    try:
        path: str = hub.hf_hub_download(repository, parts[2], revision=revision or None)
    except Exception as error:
        raise Failure(f"cannot download '{model}': {error}\nCheck its name and the network.", Status.MODEL) from error
    # Exporters put external weights under one of these names. If the model does need them, loading will say so.
    for suffix in ("_data", ".data"):
        with contextlib.suppress(Exception):
            hub.hf_hub_download(repository, parts[2] + suffix, revision=revision or None)
    return path


def engine(name: str) -> Any:
    """The module of "ortolan" or of the real "onnxruntime"."""
    if name == "ortolan":
        return ortolan
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    module = require(name, "--against onnxruntime")
    if module.InferenceSession is ortolan.InferenceSession:
        raise Failure(
            "Ortolan stands in for onnxruntime here, so there is nothing to compare. Run without ortolan.dropin."
        )
    return module


def load(model: Any, settings: options.Settings, module: Any = ortolan) -> Any:
    progress(f"loading the model in {module.__name__}")
    chosen = options.for_ortolan(settings) if module is ortolan else options.for_onnxruntime(module, settings)
    return module.InferenceSession(model, chosen, providers=["CPUExecutionProvider"])
