"""Every way to give a session its options.

Each function runs the model in a file, with options as text, and returns the output `y`, which is like the input `x0`.
Some change the process for good, so call them in one of their own.
"""

import ctypes
import os
import pickle
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from unittest import mock

import numpy as np

import ortolan
from ortolan import _cli
from ortolan._options import OPTIONS

#: A wheel has none, but the folder in which it was built does.
C_LIBRARY = Path(os.environ.get("ORTOLAN_C_LIBRARY") or Path(ortolan._native.__file__).parents[2] / "libortolan.so")
ELEMENT_TYPES = {"float32": 1, "int64": 7}


def type_of(name):
    return OPTIONS[name]["type"] if name in OPTIONS else None


def python_value(name, text):
    return {"flag": lambda text: text == "1", "count": int}.get(type_of(name), str)(text)


def with_fields(settings):
    options = ortolan.SessionOptions()
    for name, text in settings.items():
        if name == "optimize":
            options.graph_optimization_level = ortolan.GraphOptimizationLevel(int(text))
        else:
            setattr(options, {"threads": "intra_op_num_threads"}.get(name, name), python_value(name, text))
    return options


def python_field(path, feeds, settings):
    return ortolan.InferenceSession(path, with_fields(settings)).run(None, feeds)[0]


def python_entry(path, feeds, settings):
    options = ortolan.SessionOptions()
    for name, text in settings.items():
        options.add_session_config_entry(f"ortolan.{name}", text)
    return ortolan.InferenceSession(path, options).run(None, feeds)[0]


def pickled_session(path, feeds, settings):
    return pickle.loads(pickle.dumps(ortolan.InferenceSession(path, with_fields(settings)))).run(None, feeds)[0]


def environment(path, feeds, settings):
    with mock.patch.dict(os.environ, {f"ORTOLAN_{name.upper()}": text for name, text in settings.items()}):
        return c(path, feeds, None)


def install(path, feeds, settings):
    with mock.patch.dict(os.environ):
        ortolan.install(**{name: python_value(name, text) for name, text in settings.items()})
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(None, feeds)[0]


def command_line(path, feeds, settings):
    np.savez(f"{path}.npz", **feeds)
    words = ["run", path, "-i", f"{path}.npz", "-o", f"{path}.npy"]
    for name, text in settings.items():
        flag = name.replace("_", "-")
        words += [{"0": f"--no-{flag}", "1": f"--{flag}"}[text]] if type_of(name) == "flag" else [f"--{flag}", text]
    _cli._execute(words)
    return np.load(f"{path}.npy")


def array_of(kind, items):
    return (kind * len(items))(*items)


def names_of(arrays):
    return array_of(c_char_p, [name.encode() for name in arrays])


def c(path, feeds, settings):
    """It sets the members of the C++ interface, and calls that."""
    library = ctypes.CDLL(str(C_LIBRARY))
    library.ortolan_status_message.restype = c_char_p

    def call(name, *arguments):
        function = getattr(library, f"ortolan_{name}")
        function.restype = c_void_p
        if status := function(*arguments):
            raise RuntimeError(library.ortolan_status_message(c_void_p(status)).decode())

    def make(name, *arguments):
        call(name, *arguments, byref(made := c_void_p()))
        return made

    def views(arrays):
        forms = [
            (ELEMENT_TYPES[x.dtype.name], c_void_p(x.ctypes.data), c_size_t(x.ndim), x.ctypes.shape)
            for x in arrays.values()
        ]
        return (
            c_size_t(len(arrays)),
            names_of(arrays),
            array_of(c_void_p, [make("value_view", *f, None) for f in forms]),
        )

    options = None if settings is None else make("session_options_new")
    for name, text in (settings or {}).items():
        call("session_options_set", options, name.encode(), text.encode())
    y = np.empty_like(feeds["x0"])
    call("session_run", make("session_from_file", path.encode(), options), None, *views(feeds), *views({"y": y}))
    return y


def libonnxruntime(path, feeds, settings):
    # Places in OrtApi, which never change.
    message, new_env, new_session, run, new_options, new_tensor, new_memory_info, add_entry = (
        2,
        3,
        7,
        9,
        10,
        49,
        69,
        130,
    )
    table_type = ctypes.POINTER(c_void_p)
    library = ctypes.CDLL(ortolan.libonnxruntime_path())
    library.OrtGetApiBase.restype = table_type
    table = ctypes.CFUNCTYPE(table_type, ctypes.c_uint32)(library.OrtGetApiBase()[0])(17)

    def call(place, *arguments):
        if status := ctypes.CFUNCTYPE(c_void_p)(table[place])(*arguments):
            raise RuntimeError(ctypes.CFUNCTYPE(c_char_p, c_void_p)(table[message])(status).decode())

    def make(place, *arguments):
        call(place, *arguments, byref(made := c_void_p()))
        return made

    def tensor(x):
        memory = make(new_memory_info, 0, 0), c_void_p(x.ctypes.data), c_size_t(x.nbytes)
        return make(new_tensor, *memory, array_of(c_int64, x.shape), c_size_t(x.ndim), ELEMENT_TYPES[x.dtype.name])

    options = make(new_options)
    for name, text in settings.items():
        call(add_entry, options, f"ortolan.{name}".encode(), text.encode())
    session = make(new_session, make(new_env, 3, b"test"), path if os.name == "nt" else path.encode(), options)
    y = np.empty_like(feeds["x0"])
    inputs, outputs = (array_of(c_void_p, [tensor(x) for x in arrays]) for arrays in (feeds.values(), [y]))
    call(run, session, None, names_of(feeds), inputs, c_size_t(len(feeds)), names_of(["y"]), c_size_t(1), outputs)
    return y


def plugin(path, feeds, provider_options, entries=()):
    import onnxruntime as ort

    def devices():
        return [device for device in ort.get_ep_devices() if device.ep_name == "OrtolanExecutionProvider"]

    if not devices():
        ort.register_execution_provider_library("ortolan", ortolan.plugin_path())
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_provider_for_devices(devices(), provider_options)
    for key, text in [("session.disable_cpu_ep_fallback", "1"), *entries]:
        options.add_session_config_entry(key, text)
    return ort.InferenceSession(path, options, enable_fallback=False).run(None, feeds)[0]


def plugin_entry(path, feeds, settings):
    return plugin(path, feeds, {}, [(f"ortolan.{name}", text) for name, text in settings.items()])


FRONT_ENDS = [
    python_field,
    python_entry,
    pickled_session,
    environment,
    install,
    command_line,
    c,
    libonnxruntime,
    plugin,
    plugin_entry,
]


def count_threads():
    """Only Linux shows them."""
    return len(list(Path("/proc/self/task").glob("*")))


def outcome(front_end, path, feeds, settings):
    """The output or the error's message, and how many threads the process has gained."""
    before = count_threads()
    try:
        y, error = front_end(path, feeds, settings), ""
    except Exception as cause:
        y, error = None, str(cause)
    return y, error, count_threads() - before
