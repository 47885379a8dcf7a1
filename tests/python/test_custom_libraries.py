"""`register_custom_ops_library`, with the operators of tests/hosts/library/operators.cpp."""

import gc
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ortolan

LIBRARY = Path(ortolan._native.__file__).parents[2] / "hosts/library/libortolan_onnxruntime_operators.so"
pytestmark = pytest.mark.skipif(
    not LIBRARY.exists() and os.environ.get("CI") != "true", reason="needs ONNX Runtime's headers and library"
)

HEADER = '<ir_version: 10, opset_import: ["": 21, "example": 1]>'
DESCRIBE = 'example.Describe<word = "w", numbers = [1.5], table = int64[2] {7, 8}>'
X = np.float32([[1, 2], [3, 4]])


def load(graph, engine=ortolan, library=LIBRARY, **fields):
    options = engine.SessionOptions()
    options.register_custom_ops_library(str(library))
    for name, value in fields.items():
        setattr(options, name, value)
    return engine.InferenceSession(onnx.parser.parse_model(HEADER + graph).SerializeToString(), options)


@pytest.mark.parametrize("level", [0, 99])
def test_results_are_onnxruntimes(level):
    graph = """g (float[n, 2] x, bool flag) => (float[n, 2] y, int64[n, 2] whole, float[3, 1] zeros) <float one = {1}> {
        turned = Transpose(x)
        scaled = example.Scale<factor = 3>(turned, one)
        y = If(flag) <then_branch = a () => (float[n, 2] r) { r = example.Scale<factor = -1>(scaled) },
                      else_branch = b () => (float[n, 2] r) { r = Relu(scaled) }>
        integers = Cast<to = 7>(x)
        whole = example.Scale<factor = 5>(integers)
        typed_by_its_rule = example.Zeros<shape = [3, 1]>(x)
        zeros = Cast<to = 1>(typed_by_its_rule)
    }"""
    sessions = load(graph, graph_optimization_level=level), load(graph, onnxruntime)
    for flag in True, False:
        got, expected = (session.run(None, {"x": X, "flag": np.array(flag)}) for session in sessions)
        assert [(y.dtype, y.tolist()) for y in got] == [(y.dtype, y.tolist()) for y in expected]


@pytest.mark.parametrize(("opset", "overload"), [(1, 1), (2, 1), (3, 3), (9, 3)])
def test_the_newest_overload_within_the_opset_runs(opset, overload):
    text = (
        HEADER.replace('"example": 1', f'"example": {opset}')
        + "g (float[2] x) => (int64[1] y) { y = example.Since(x) }"
    )
    options = ortolan.SessionOptions()
    options.register_custom_ops_library(LIBRARY)
    assert ortolan.InferenceSession(onnx.parser.parse_model(text), options).run(None, {"x": X[0]})[0] == [overload]


@pytest.mark.parametrize("engines", [(onnxruntime, ortolan), (ortolan, onnxruntime)])
def test_both_runtimes_use_one_library(engines, tmp_path):
    library = shutil.copy(LIBRARY, tmp_path)
    graph = "g (float[n, 2] x) => (float[n, 2] y) { y = example.Scale<factor = 3>(x) }"
    for session in [load(graph, engine, library) for engine in engines]:
        assert session.run(None, {"x": X})[0].tolist() == (3 * X).tolist()


def test_a_node_has_one_kernel_for_all_plans_and_it_goes_with_the_session():
    gc.collect()
    graph = f"g (float[n, m] x) => (string[1] y, float[n, m] z) {{ y = {DESCRIBE}(x) z = Neg(x) }}"
    for _ in range(2):
        session = load(graph)
        calls = [(["y"], X), (["z", "y"], X[:1]), (["y", "z"], X[:, :1])]
        texts = [session.run(names, {"x": x})[names.index("y")][0] for names, x in calls]
        assert [text.partition(", ")[2] for text in texts] == ["call 1 of 1", "call 2 of 1", "call 3 of 1"]
        del session
        gc.collect()


def test_threads_and_a_pickle(monkeypatch):
    monkeypatch.chdir(LIBRARY.parent)
    options = ortolan.SessionOptions()
    options.register_custom_ops_library(f"./{LIBRARY.name}")
    model = onnx.parser.parse_model(HEADER + "g (float[n] x) => (float[n] y) { y = example.Scale<factor = 2>(x) }")
    monkeypatch.chdir("/")
    session = pickle.loads(pickle.dumps(ortolan.InferenceSession(model, options)))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: session.run(None, {"x": np.arange(n, dtype="f4")})[0].tolist(), range(50))
    assert list(results) == [list(range(0, 2 * n, 2)) for n in range(50)]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            "g (double[2] x) => (double[2] y) { y = example.Scale<factor = 2>(x) }",
            r"has the inputs \(double\).* is \(float, \[float\]\) -> \(float\) or \(int64, \[int64\]\) -> \(int64\)",
        ),
        ("g (float[2] x) => (float[2] y, float[2] z) { y, z = example.Scale<factor = 2>(x) }", "and 2 outputs"),
        ("g (float[2] x) => (float[2] y) { y = example.Scale(x) }", "refuses it: .*no attribute 'factor'"),
        ("g (float[2] x) => (float[2] y) { y = example.Absent(x) }", "operators that Ortolan does not have"),
    ],
)
def test_a_node_that_suits_no_operator_fails_the_load(graph, message):
    with pytest.raises(ortolan.InvalidGraph, match=message):
        load(graph)


def test_a_kernel_that_fails_leaves_the_session_usable():
    session = load(f"g (float[n] x) => (string[1] y) {{ y = {DESCRIBE}(x) }}")
    with pytest.raises(ortolan.OperatorFailed, match="Describe.*its kernel failed: there is nothing to describe"):
        session.run(None, {"x": np.zeros(0, "f4")})
    assert "call 1" in session.run(None, {"x": X[0]})[0][0]


@pytest.mark.linux
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent.so", "cannot load the custom operators of 'absent.so'"),
        (__file__, "Give the path of a shared library"),
        ("libm.so.6", "exports no function RegisterCustomOps"),
    ],
)
def test_a_path_that_is_no_such_library(path, message):
    options = ortolan.SessionOptions()
    with pytest.raises(ortolan.Fail, match=message):
        options.register_custom_ops_library(path)
    model = onnx.parser.parse_model(HEADER + "g (float[2] x) => (float[2] y) { y = Neg(x) }")
    assert ortolan.InferenceSession(model, options).run(None, {"x": X[0]})[0].tolist() == [-1, -2]
