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
from ortolan._hub import SCHEME, HubFile

Report = dict[str, Any]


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
    if not model.startswith(SCHEME):
        return model
    file = HubFile.named(model)
    if file is None:
        raise Failure(f"'{model}' names no file. Write hf://OWNER/REPOSITORY/FILE.")
    require("huggingface_hub", SCHEME)
    try:
        return file.download()
    except Exception as error:
        raise Failure(f"cannot download '{model}': {error}\nCheck its name and the network.", Status.MODEL) from error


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
