"""Opens a model through each interface that users call. Each gives a function that runs it on fixed feeds."""

import ctypes
import importlib
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path

from onnx import helper, load_from_string

from compare import use_plugin


def open_python(engine, model, feeds, threads, with_plugin=False):
    module = importlib.import_module(engine)
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if with_plugin:
        use_plugin(module, options)
    session = module.InferenceSession(model, options)
    return lambda: session.run(None, feeds)


def array_of(kind, items):
    return (kind * len(items))(*items)


def names_of(model, feeds):
    lists = feeds, [output.name for output in load_from_string(model).graph.output]
    return [array_of(c_char_p, [name.encode() for name in names]) for names in lists]


def make(function, *arguments):
    """Calls a C function whose last parameter receives a handle, and that returns a status."""
    handle = c_void_p()
    if function(*arguments, byref(handle)):
        raise RuntimeError("the C interface refused it")
    return handle


def layout_of(array):
    if array.dtype == object:
        raise RuntimeError("strings are timed through Python alone")
    return c_void_p(array.ctypes.data), array_of(c_int64, array.shape), helper.np_dtype_to_tensor_dtype(array.dtype)


def repeater(run, arguments, results, free):
    def call():
        if run(*arguments):
            raise RuntimeError("the call failed")
        for index, result in enumerate(results):
            free(c_void_p(result))
            results[index] = None

    return call


def open_libonnxruntime(engine, model, feeds, threads):
    module = importlib.import_module(engine)
    stock = Path(module.__file__).parent.glob("capi/libonnxruntime.so*")
    get_base = ctypes.CDLL(module.libonnxruntime_path() if engine == "ortolan" else next(stock)).OrtGetApiBase
    get_base.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.CFUNCTYPE(c_void_p)), ctypes.c_uint32))
    table = get_base()[0](24)
    # Their places in OrtApi, which never change.
    create_env, create_session, run, create_options, set_threads, view, cpu_memory, release = (
        table[place] for place in (3, 8, 9, 10, 24, 49, 69, 96)
    )
    options, memory = make(create_options), make(cpu_memory, 0, 0)
    set_threads(options, threads)
    session = make(create_session, make(create_env, 4, b""), model, c_size_t(len(model)), options)
    values = []
    for array in feeds.values():
        data, shape, element = layout_of(array)
        values.append(make(view, memory, data, c_size_t(array.nbytes), shape, c_size_t(array.ndim), element))
    inputs, outputs = names_of(model, feeds)
    results = (c_void_p * len(outputs))()
    given = inputs, array_of(c_void_p, values), c_size_t(len(inputs))
    return repeater(run, (session, None, *given, outputs, c_size_t(len(outputs)), results), results, release)


def open_c(engine, model, feeds, threads):
    """ONNX Runtime has one C interface, which is the peer of both of Ortolan's."""
    if engine != "ortolan":
        return open_libonnxruntime(engine, model, feeds, threads)
    library = ctypes.CDLL(Path(__file__).parents[1] / "build/libortolan.so")
    options = make(library.ortolan_session_options_new)
    library.ortolan_session_options_set(options, b"threads", str(threads).encode())
    session = make(library.ortolan_session_from_bytes, model, c_size_t(len(model)), options)
    values = []
    for array in feeds.values():
        data, shape, element = layout_of(array)
        values.append(make(library.ortolan_value_view, element, data, c_size_t(array.ndim), shape, None))
    inputs, outputs = names_of(model, feeds)
    results = (c_void_p * len(outputs))()
    given = c_size_t(len(inputs)), inputs, array_of(c_void_p, values)
    arguments = (session, None, *given, c_size_t(len(outputs)), outputs, results)
    return repeater(library.ortolan_session_run, arguments, results, library.ortolan_value_free)


def open_plugin(engine, model, feeds, threads):
    return open_python("onnxruntime", model, feeds, threads, with_plugin=engine == "ortolan")


INTERFACES = {"python": open_python, "c": open_c, "libonnxruntime": open_libonnxruntime, "plugin": open_plugin}
