"""A flag for each of a session's options."""

import argparse
import os
from typing import Any

import ortolan
from ortolan._options import DATA_FOLDER_ENTRY, OPTIONS

#: The text of options, by name.
Settings = dict[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the session's options")
    for name, row in OPTIONS.items():
        forms: dict[str, dict[str, Any]] = {
            "flag": {"action": argparse.BooleanOptionalAction},
            "count": {"metavar": "N"},
            "folder": {"metavar": "DIR"},
            "choice": {"metavar": "|".join(row["choices"])},
        }
        default = {"0": "off", "1": "on"}[row["default"]] if row["type"] == "flag" else row["default"]
        text = f"{row['help']} (default: {default})" if default else row["help"]
        group.add_argument("--" + name.replace("_", "-"), help=text.replace("%", "%%"), **forms[row["type"]])


def read(arguments: argparse.Namespace) -> Settings:
    """The flags that are given, and else the environment's variables, which ONNX Runtime would not read by itself."""
    settings = {}
    for name, row in OPTIONS.items():
        if (value := getattr(arguments, name)) is not None:
            settings[name] = str(int(value)) if row["type"] == "flag" else value
        elif text := os.environ.get(row["variable"]):
            settings[name] = text
    return settings


def for_reference(settings: Settings) -> Settings:
    """The same, but for a session that computes just what the model spells."""
    plain = {name: row["default"] for name, row in OPTIONS.items() if row["is_compile_option"]}
    return settings | plain | {"optimize": "0"}


def for_ortolan(settings: Settings) -> ortolan.SessionOptions:
    options = ortolan.SessionOptions()
    for name, text in settings.items():
        options.add_session_config_entry(f"ortolan.{name}", text)
    return options


def for_onnxruntime(module: Any, settings: Settings) -> Any:
    """With the settings that it has a counterpart of."""
    options = module.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = int(settings.get("threads", "0"))
    if settings.get("optimize") == "0":
        options.graph_optimization_level = module.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, key in ("external_data_dir", DATA_FOLDER_ENTRY), ("flush_denormals", "session.set_denormal_as_zero"):
        if name in settings:
            options.add_session_config_entry(key, settings[name])
    return options
