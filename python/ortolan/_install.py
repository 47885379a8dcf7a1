"""Puts Ortolan in ONNX Runtime's place.

The folder _site holds a small real package named onnxruntime, and its metadata. With that folder first on the path,
imports, `find_spec`, `importlib.metadata` and child interpreters all agree, and no import hook is needed. The metadata
is an .egg-info file, because wheel builders leave out .dist-info folders.
"""

import importlib
import os
import sys
import types
import warnings

from ortolan import _errors, _native
from ortolan._options import OPTIONS, encoded, option_text

SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_site")
#: Where ONNX Runtime's own extension is kept, if its quantizers need it. It cannot be initialised twice.
STOCK_EXTENSION = "onnxruntime._stock.onnxruntime_pybind11_state"
_LIBONNXRUNTIME = {"win32": "onnxruntime.dll", "darwin": "libonnxruntime.dylib"}.get(sys.platform, "libonnxruntime.so")


def install(**options: object) -> None:
    """Makes `import onnxruntime` give Ortolan, in this process and in the Python processes that it starts from now on.

    Call it before importing any library that uses ONNX Runtime. Keywords, such as `cache_dir`, name Ortolan's options,
    and become the defaults of those processes' sessions.
    """
    os.environ.update(_variables(options))
    loaded = sys.modules.get("onnxruntime")
    if loaded is not None and not _is_ours(loaded):
        warnings.warn(_late_message(), RuntimeWarning, stacklevel=2)
        _forget_stock()
    sys.path[:] = [SITE, *(folder for folder in sys.path if folder != SITE)]
    pass_on_to_children()
    if loaded is None:
        sys.modules.pop("onnxruntime", None)
    importlib.import_module("onnxruntime")


def _variables(options: dict[str, object]) -> dict[str, str]:
    """The environment variables that set these options."""
    names = [name for name, row in OPTIONS.items() if row["variable"]]
    variables = {}
    for name, value in options.items():
        if name not in names:
            raise _errors.InvalidArgument(f"install() has no option '{name}'. Its options are {', '.join(names)}.")
        text = option_text(name, value)
        _native.check_session_entry(encoded(f"ortolan.{name}"), text)
        variables[OPTIONS[name]["variable"]] = os.fsdecode(text)
    return variables


def libonnxruntime_path() -> str:
    """The shared library with ONNX Runtime's C interface, for `LD_PRELOAD` or for a binding that takes a path."""
    path = os.path.join(SITE, "onnxruntime", "capi", _LIBONNXRUNTIME)
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"there is no {path}: this Ortolan was built without ONNX Runtime's headers. "
            "Run scripts/fetch_onnxruntime.sh, or set ORTOLAN_ONNXRUNTIME_DIR, and build it again."
        )
    return path


def plugin_path() -> str:
    """The library for `onnxruntime.register_execution_provider_library`, which offers OrtolanExecutionProvider.

    With it, ONNX Runtime gives Ortolan all the nodes that it has, and runs the rest itself:

        onnxruntime.register_execution_provider_library("ortolan", ortolan.plugin_path())
        devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == "OrtolanExecutionProvider"]
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices(devices, {})
        session = onnxruntime.InferenceSession("model.onnx", options)
    """
    libonnxruntime_path()  # A build has both or neither.
    return os.path.abspath(_native.__file__)


def pass_on_to_children() -> None:
    others = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([SITE, *(folder for folder in others if folder != SITE)])


def stock_folders(*parts: str) -> list[str]:
    """The folder at `parts` within ONNX Runtime's own package, or nothing if that is not installed."""
    for entry in sys.path:
        package = os.path.join(entry, "onnxruntime")
        if os.path.isfile(os.path.join(package, "capi", "_ld_preload.py")):
            return [os.path.join(package, *parts)]
    return []


def _is_ours(module: types.ModuleType) -> bool:
    return getattr(getattr(module, "InferenceSession", None), "__module__", "").startswith("ortolan.")


def _is_stock_name(name: object) -> bool:
    return isinstance(name, str) and name.partition(".")[0] == "onnxruntime"


def _late_message() -> str:
    stock = sys.modules["onnxruntime"]
    marks = {id(stock), id(getattr(stock, "InferenceSession", stock))}
    holders = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if isinstance(module, types.ModuleType) and not _is_stock_name(name)
        # Not vars(), which would wake a lazily loaded module.
        if not marks.isdisjoint(map(id, object.__getattribute__(module, "__dict__").values()))
    }
    return (
        "ortolan.install() came after onnxruntime was imported, so whatever holds it already keeps ONNX Runtime"
        f"{': ' + ', '.join(sorted(holders)) if holders else ''}. "
        "Call it before those imports, or start the program with 'python -m ortolan.dropin'."
    )


def _forget_stock() -> None:
    extension = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
    for name in list(filter(_is_stock_name, sys.modules)):
        del sys.modules[name]
    if extension is not None:
        sys.modules[STOCK_EXTENSION] = extension
