"""`InferenceSession` and its options."""

import copy
import os
import pickle
import queue
import subprocess
import sys
import threading
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import ortolan
from ortolan.capi import onnxruntime_pybind11_state
from support.processes import reported

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21], producer_name: "tests",
     model_version: 3, metadata_props: ["alphabet": "aż"]>
    lookup (float[rows, ?, 2] data, int64[count] indices, int64[1] flat)
        => (float[count, ?, 2] picked, float[size] line) <int64[1] flat = {-1}>
    {
        picked = Gather(data, indices)
        line = Reshape(picked, flat)
    }
""")
ENDLESS = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    endless (bool go, float[1] x) => (float[1] y) {
        y = Loop("", go, x) <body = body (int64 i, bool on, float[1] a) => (bool still, float[1] b) {
            still = Identity(on)
            b = Identity(a)
        }>
    }
""")
DATA = np.arange(6, dtype="f4").reshape(3, 1, 2)
FEEDS = {"data": DATA, "indices": np.array([2])}


@pytest.fixture(scope="module")
def session():
    return ortolan.InferenceSession(MODEL)


def options_with(**settings):
    options = ortolan.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    return options


@pytest.mark.parametrize("form", [str, Path])
def test_loads_a_path_and_does_not_need_the_file_afterwards(tmp_path, form):
    path = tmp_path / (os.fsdecode(b"mod\xe8le.onnx") if sys.platform == "linux" else "modèle.onnx")
    path.write_bytes(MODEL.SerializeToString())
    session = ortolan.InferenceSession(form(path))
    path.write_bytes(b"")
    assert session._model_path == str(path)
    assert session.run(["line"], FEEDS)[0].tolist() == [4, 5]


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
def test_loads_bytes(form):
    session = ortolan.InferenceSession(form(MODEL.SerializeToString()))
    assert session._model_path is None
    assert session.run(["line"], FEEDS)[0].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("model", "error"),
    [
        ("absent.onnx", ortolan.NoSuchFile),
        ("a\0b", ortolan.NoSuchFile),
        (b"\xff\xfe not a model", ortolan.InvalidProtobuf),
        (MODEL.SerializeToString().replace(b"Gather", b"Gath\xffr"), ortolan.InvalidGraph),
        (7, TypeError),
    ],
    ids=["absent", "null", "junk", "operator", "number"],
)
def test_a_bad_model_raises_its_own_class(model, error):
    with pytest.raises(error) as raised:
        ortolan.InferenceSession(model)
    assert str(raised.value).encode()


def test_exceptions_are_where_onnxruntime_keeps_them():
    assert onnxruntime_pybind11_state.InvalidArgument is ortolan.InvalidArgument
    for name in onnxruntime_pybind11_state.__all__:
        assert issubclass(getattr(onnxruntime_pybind11_state, name), ortolan.Error)


def test_describes_the_model(session):
    assert session.get_inputs() == [
        ("data", "tensor(float)", ["rows", None, 2]),
        ("indices", "tensor(int64)", ["count"]),
    ]
    assert session.get_overridable_initializers() == [("flat", "tensor(int64)", [1])]
    assert [output.name for output in session.get_outputs()] == ["picked", "line"]
    metadata = session.get_modelmeta()
    assert (metadata.producer_name, metadata.graph_name, metadata.version) == ("tests", "lookup", 3)
    assert metadata.custom_metadata_map == {"alphabet": "aż"}
    assert "Gather" in session.explain()


@pytest.mark.parametrize(
    ("names", "ranks"),
    [(None, [3, 1]), ([], [3, 1]), (["line"], [1]), (("line", "picked", "line"), [1, 3, 1]), ({"line": 0}.keys(), [1])],
)
def test_chooses_outputs(session, names, ranks):
    assert [result.ndim for result in session.run(names, FEEDS)] == ranks


def test_a_repeated_output_is_a_new_array_each_time(session):
    results = session.run(["line"] * 20, {**FEEDS, "indices": np.zeros(300, "i8")})
    assert len({result.ctypes.data for result in results}) == 20


def test_takes_any_mapping_and_keywords(session):
    feeds = types.MappingProxyType({**FEEDS, "flat": None, "unknown": None})
    assert session.run(output_names=["line"], input_feed=feeds, run_options=ortolan.RunOptions())[0].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("names", "feeds", "error", "message"),
    [
        (["lines"], FEEDS, ortolan.InvalidArgument, "no output 'lines'. Its outputs are 'picked', 'line'"),
        ([["line"]], FEEDS, ortolan.InvalidArgument, "no output"),
        (None, {**FEEDS, "date": DATA}, ortolan.InvalidArgument, "no input 'date'. Its inputs are 'data', 'indices'"),
        (None, {0: DATA}, ortolan.InvalidArgument, "no input '0'"),
        (None, {"data": DATA}, ValueError, "'indices' is missing"),
        (None, {**FEEDS, "flat": [5]}, ortolan.InvalidArgument, "Reshape"),
        ("line", FEEDS, TypeError, "Pass a list of names"),
        (None, [DATA], TypeError, "Pass a mapping"),
    ],
)
def test_a_bad_call_is_explained(session, names, feeds, error, message):
    with pytest.raises(error, match=message):
        session.run(names, feeds)


def test_calls_may_overlap(session):
    def is_right(count):
        indices = np.arange(count) % 3
        return np.array_equal(session.run(["picked"], {"data": DATA, "indices": indices})[0], DATA[indices])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(400)))


def test_another_thread_can_stop_a_call():
    session, options = ortolan.InferenceSession(ENDLESS), ortolan.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    with pytest.raises(ortolan.Cancelled):
        session.run(None, {"go": True, "x": [1]}, options)
    options.terminate = False
    assert session.run(None, {"go": False, "x": [1]}, options)[0].tolist() == [1]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"intra_op_threads": 1}, AttributeError),
        ({"intra_op_num_threads": -1}, ortolan.InvalidArgument),
        ({"intra_op_num_threads": 1.5}, ortolan.InvalidArgument),
        ({"graph_optimization_level": "all"}, ortolan.InvalidArgument),
        ({"memory_limit": -1}, ortolan.InvalidArgument),
        ({"memory_limit": "2GB"}, ortolan.InvalidArgument),
        ({"cache_dir": True}, ortolan.InvalidArgument),
        ({"cache_dir": "a\0b"}, ortolan.InvalidArgument),
    ],
)
def test_a_bad_option_is_named(settings, error):
    with pytest.raises(error, match=next(iter(settings))):
        ortolan.InferenceSession(MODEL, options_with(**settings))


def test_options_copy_and_pickle():
    options = options_with(intra_op_num_threads=2, enable_cpu_mem_arena=False)
    options.add_session_config_entry("key", "value")
    for twin in (copy.copy(options), pickle.loads(pickle.dumps(options))):
        assert (twin.intra_op_num_threads, twin.get_session_config_entry("key")) == (2, "value")
        twin.add_session_config_entry("key", "other")
    assert options.get_session_config_entry("key") == "value"


def test_a_load_is_cancelled_while_the_flag_is_set():
    options = ortolan.SessionOptions()
    options.set_load_cancellation_flag(True)
    with pytest.raises(onnxruntime_pybind11_state.ModelLoadCanceled, match="loading was asked to stop"):
        ortolan.InferenceSession(MODEL, options)
    session = ortolan.InferenceSession(MODEL, pickle.loads(pickle.dumps(options)))
    options.set_load_cancellation_flag(False)
    assert ortolan.InferenceSession(MODEL, options).get_outputs() == session.get_outputs()


def test_a_load_that_has_begun_is_cancelled():
    chain = " ".join(f"v{k + 1} = own.Step(v{k})" for k in range(50))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "own": 1]> g (float[1] v0) => (float[1] v50) {{ {chain} }}'
    )
    options, seen = ortolan.SessionOptions(), []

    def cancel_from_another_thread(x):
        seen.append(x)
        with ThreadPoolExecutor() as pool:
            pool.submit(options.set_load_cancellation_flag, True)
        return x

    options.add_custom_operator("own", "Step", np.copy, infer=cancel_from_another_thread)
    with pytest.raises(onnxruntime_pybind11_state.ModelLoadCanceled):
        ortolan.InferenceSession(model, options)
    assert len(seen) == 1


def test_run_options_pickle():
    options = ortolan.RunOptions()
    options.terminate = True
    options.add_run_config_entry("key", "value")
    twin = pickle.loads(pickle.dumps(options))
    assert (twin.terminate, twin.get_run_config_entry("key")) == (True, "value")


def test_an_adapter_is_refused():
    with pytest.raises(ortolan.NotImplemented):
        ortolan.RunOptions().add_active_adapter(None)


def test_has_all_of_onnxruntimes_exceptions():
    from onnxruntime.capi import onnxruntime_pybind11_state as stock

    names = {name for name, value in vars(stock).items() if isinstance(value, type) and issubclass(value, Exception)}
    assert names == set(onnxruntime_pybind11_state.__all__)


class Labelled(ortolan.InferenceSession):
    def __init__(self, label):
        super().__init__(MODEL, options_with(intra_op_num_threads=1))
        self.label = label


def test_sessions_copy_and_pickle():
    session = Labelled("lookup")
    for twin in (copy.copy(session), copy.deepcopy(session), pickle.loads(pickle.dumps(session))):
        assert (type(twin), twin.label, twin.get_session_options().intra_op_num_threads) == (Labelled, "lookup", 1)
        assert twin.run(["line"], FEEDS)[0].tolist() == [4, 5]


def test_a_pickle_holds_the_path_of_an_unchanged_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "model.onnx")
    session = ortolan.InferenceSession("model.onnx")
    monkeypatch.chdir("/")
    assert pickle.loads(pickle.dumps(session))._model_path == str(tmp_path / "model.onnx")
    onnx.save(ENDLESS, tmp_path / "model.onnx")
    with pytest.raises(ortolan.NoSuchFile, match="has changed"):
        pickle.dumps(session)


def test_runs_in_the_background(session):
    reports = queue.SimpleQueue()
    for feeds in (FEEDS, {}):
        session.run_async(["line"], feeds, lambda *report: reports.put((threading.get_ident(), *report)), "mine")
        thread, results, data, error = reports.get(timeout=60)
        assert (thread != threading.get_ident(), data) == (True, "mine")
        assert ([r.tolist() for r in results], error[:12]) == (([[4, 5]], "") if feeds else ([], "Input 'data'"))


def test_other_providers_warn_and_give_the_cpu():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as caught:
        session = ortolan.InferenceSession(
            MODEL, providers=["CUDAExecutionProvider", ("CPUExecutionProvider", {})], extra=1
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert session.get_providers() == ortolan.get_available_providers() == ["CPUExecutionProvider"]


def test_model_warnings_follow_the_log_level():
    model = copy.deepcopy(MODEL)
    model.opset_import[0].version = 99
    with pytest.warns(ortolan.ModelWarning, match="99"):
        ortolan.InferenceSession(model)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ortolan.InferenceSession(model, options_with(log_severity_level=3))


def test_can_be_subclassed():
    class Counting(ortolan.InferenceSession):
        def run(self, *arguments):
            return len(super().run(*arguments))

    assert Counting(MODEL).run(None, FEEDS) == 2


def test_lists_its_operators():
    (row,) = [row for row in ortolan._native.operators() if row["name"] == "Gather"]
    assert (row["domain"], row["first_opset"]) == ("", 1)
    assert row["inputs"][1] == {"presence": "required", "kind": "tensor", "types": ["int32", "int64"], "like": None}


@pytest.mark.linux
def test_import_is_quiet_and_light():
    script = """
import os, sys, numpy
threads = os.listdir("/proc/self/task")
import ortolan
assert os.listdir("/proc/self/task") == threads
assert not {"ml_dtypes", "onnx"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_version_is_the_same_everywhere():
    root = Path(__file__).parents[2]
    assert f'version = "{ortolan.__version__}"' in (root / "pyproject.toml").read_text()
    assert f"Ortolan VERSION {ortolan.__version__} " in (root / "CMakeLists.txt").read_text()


def test_what_few_programs_need_is_imported_on_first_use():
    script = """
        early = [name for name in ("ortolan.ops", "ortolan._profile", "ortolan._custom") if name in sys.modules]
        report([early, [name for name in ortolan.__all__ if name not in dir(ortolan) or not hasattr(ortolan, name)]])
    """
    assert reported(script) == [[], []]


@pytest.mark.linux
def test_the_module_cannot_reach_the_network():
    imported = subprocess.check_output(["nm", "--dynamic", "--undefined-only", ortolan._native.__file__], text=True)
    names = {line.split()[-1].partition("@")[0] for line in imported.splitlines()}
    assert "mmap" in names or "mmap64" in names
    assert not names & {"socket", "connect", "getaddrinfo", "popen", "system", "execve"}
