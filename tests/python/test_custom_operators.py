"""Operators that are written in Python."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import ortolan
from ortolan import TensorType
from support.models import assert_close
from support.processes import reported

X = np.arange(6, dtype="f4").reshape(2, 3)
HEAD = '<ir_version: 10, opset_import: ["": 21, "my": 1, "local": 1]>'
ONE_NODE = "g (float[n, 3] x) => (y) { [own] y = my.Op (x) }"


def session_of(text, function, *, domain="my", name="Op", **details):
    options = ortolan.SessionOptions()
    options.add_custom_operator(domain, name, function, **details)
    return ortolan.InferenceSession(onnx.parser.parse_model(HEAD + text), options)


def run(text, function, **details):
    return session_of(text, function, **details).run(None, {"x": X})


def double(x):
    return 2 * x


def same(x):
    return x


def test_inputs_and_attributes_arrive_as_python_values():
    def function(x, omitted, transposed, *, t, **attributes):
        assert attributes == {"i": 1, "f": 0.5, "s": "ż", "ints": [1, 2], "floats": [1.5], "strings": ["a"]}
        assert omitted is None
        return transposed[::-1], t, x.sum()

    text = """g (float[n, 3] x) => (a, b, c) {
        xt = Transpose (x)
        a, b, c = my.Op <i = 1, f = 0.5, s = "ż", ints = [1, 2], floats = [1.5], strings = ["a"], t = int8[1] {7}>
            (x, , xt)
    }"""
    assert_close(run(text, function), [X.T[::-1], np.int8([7]), np.float32(15)])


@pytest.mark.parametrize(
    "value", [np.array(["a", "ż"], object), X.astype(ml_dtypes.bfloat16), X[:0], [X, X.T], X.astype(">f4")]
)
def test_any_value_passes_between_two_nodes(value):
    text = "g (float[n, 3] x) => (y) { t = my.Op ()\n y = my.Op (t) }"
    expected = X if getattr(value, "dtype", None) == ">f4" else value
    assert_close(run(text, lambda given=value: given), [expected])


def test_inputs_are_read_only_and_both_sides_may_keep_their_arrays():
    with pytest.raises(ortolan.OperatorFailed, match="read-only"):
        run(ONE_NODE, lambda x: np.negative(x, out=x))

    kept, result = [], np.zeros(1000, "f4")
    text = "g (float[n] x) => (y) { t = Neg (x)\n y = my.Op (t) }"
    session = session_of(text, lambda x: kept.append(x) or result)
    outputs = [session.run(None, {"x": np.full(1000, k, "f4")})[0] for k in (1, 2)]
    result += 1
    del session
    assert [x[-1] for x in kept] == [-1, -2]
    assert not np.any(outputs)


def test_it_runs_in_bodies_and_local_functions():
    text = """g (float[n, 3] x, bool go) => (y) {
        three = Constant <value = int64 {3}> ()
        y = Loop (three, , x) <body = body (int64 i, bool c, float[n, 3] v) => (bool more, float[n, 3] next) {
            more = Identity (c)
            next = If (go) <then_branch = a () => (float[n, 3] r) { r = local.Twice (v) },
                            else_branch = b () => (float[n, 3] r) { r = my.Op (v) }>
        }>
    }
    <domain: "local", opset_import: ["": 21, "my": 1]>
    Twice (p) => (q) { half = my.Op (p)\n q = my.Op (half) }"""
    session = session_of(text, double)
    assert_close([session.run(None, {"x": X, "go": go})[0] for go in (False, True)], [8 * X, 64 * X])


@pytest.mark.parametrize(("domain", "name"), [("ai.onnx", "Identity"), ("", "Relu"), ("my", "Relu"), ("my", "Gelu")])
def test_it_comes_before_ortolans_own_and_is_not_taken_for_one(domain, name):
    text = f"""g (float[n, 3] x) => (y) <float[3, 1] w = {{-1, -1, -1}}> {{
        t = MatMul (x, w)\n y = {"my." * (domain == "my")}{name} (t) }}"""
    assert_close(run(text, double, domain=domain, name=name, infer=same), [-2 * X.sum(1, keepdims=True)])


@pytest.mark.parametrize(("pure", "at_load", "in_a_call"), [(False, 0, 3), (True, 1, 1)])
def test_only_a_pure_operator_is_folded_or_merged(pure, at_load, in_a_call):
    calls = []
    text = """g (float[n, 3] x) => (y) <float c = {1}> {
        a = my.Op (x)\n b = my.Op (x)\n k = my.Op (c)\n y = Sum (a, b, k) }"""
    session = session_of(text, lambda x: calls.append(x) or 2 * x, pure=pure)
    assert len(calls) == at_load
    assert_close(session.run(None, {"x": X}), [4 * X + 2])
    assert len(calls) == at_load + in_a_call


@pytest.mark.parametrize(
    ("rule", "shape"),
    [
        (lambda x: TensorType("f4", x.shape[::-1]), [3, "n"]),
        (lambda x: [TensorType(x.dtype, [x.shape[1], (2 * x.shape[0] + 1) // 2])], [3, None]),
        (lambda x: TensorType(x.dtype, [3, 1 if x.shape[0] == 1 else x.shape[0]]), []),
        (lambda x: TensorType(None, None), []),
        (lambda x: None, []),
    ],
)
def test_a_rule_tells_what_holds_for_every_size(rule, shape):
    session = session_of(ONE_NODE, np.transpose, infer=rule)
    assert session.get_outputs()[0].shape == shape
    assert_close(session.run(None, {"x": X}), [X.T])


def test_declared_types_and_ranks_serve_without_a_rule():
    text = """g (float[n, 3] x) => (y) <float[3, 1] w = {1, 1, 1}, float[7, 3] t> {
        [own] t = my.Op (x)\n y = MatMul (t, w) }"""
    session = session_of(text, double)
    assert "Linear" in session.explain()
    assert_close(session.run(None, {"x": X}), [2 * X.sum(1, keepdims=True)])
    with pytest.raises(ortolan.OperatorFailed, match=r"gave float\[6\] .* the model declares float\[\?, \?\]"):
        run(text, np.ravel)


@pytest.mark.parametrize(
    ("function", "rule", "message"),
    [
        (np.transpose, same, r"gave float\[3, 2\] for output 0, but its shape rule says float\[2, 3\]"),
        (np.float64, same, r"gave double\[2, 3\]"),
        (lambda x: [x], same, "gave a sequence"),
        (lambda x: None, same, "for output 0, but its shape rule says"),
        (lambda x: (x, x), None, "its function gave 2 outputs, but the node has 1"),
        (lambda x: object(), None, "its result 0"),
        (lambda x: x.astype("M8[s]"), None, "a type that ONNX lacks"),
        (same, lambda x: (x, x), "its shape rule gave 2 outputs"),
        (same, lambda x: ("f4", [2, 3]), "Give an ortolan.TensorType"),
        (same, lambda x: TensorType("f4", [2, -3]), r"says float\[2, -3\]"),
        (same, lambda x: TensorType("f4", [2, 2**70]), "shape rule"),
        (same, lambda x: 1 / 0, "its shape rule raised ZeroDivisionError"),
    ],
)
def test_a_wrong_result_is_an_error_that_names_the_node(function, rule, message):
    session = session_of(ONE_NODE, function, infer=rule)
    with pytest.raises(ortolan.OperatorFailed, match=f"Op 'own': .*{message}"):
        session.run(None, {"x": X})


def test_an_exception_is_the_cause_and_an_interrupt_stays_itself():
    errors = [KeyboardInterrupt(), KeyError("word")]

    def function(x):
        if errors:
            raise errors.pop()
        return x

    session = session_of(ONE_NODE, function)
    with pytest.raises(ortolan.OperatorFailed, match="Op 'own': its function raised KeyError: 'word'") as caught:
        session.run(None, {"x": X})
    assert isinstance(caught.value.__cause__, KeyError)
    assert caught.value.__cause__.__traceback__.tb_next.tb_frame.f_code is function.__code__
    with pytest.raises(KeyboardInterrupt):
        session.run(None, {"x": X})
    assert_close(session.run(None, {"x": X}), [X])


@pytest.mark.parametrize("role", ["function", "rule"])
def test_an_interrupt_stops_loading(role):
    def interrupted(x):
        raise KeyboardInterrupt

    text = "g () => (y) <float c = {1}> { y = my.Op (c) }"
    function, rule = (interrupted, None) if role == "function" else (same, interrupted)
    with pytest.raises(KeyboardInterrupt):
        session_of(text, function, infer=rule, pure=True)


def test_a_function_runs_to_its_end_in_a_call_that_is_stopped():
    options, sums = ortolan.RunOptions(), []

    def function(x):
        options.terminate = True
        sums.append(ortolan.ops.MatMul(np.ones((600, 600), "f4"), np.ones((600, 600), "f4"))[0, 0])
        return x

    session = session_of("g (float[n, 3] x) => (y) { t = my.Op (x)\n y = Neg (t) }", function)
    with pytest.raises(ortolan.Cancelled):
        session.run(None, {"x": X}, options)
    assert sums == [600]


def test_mistakes_are_found_at_load():
    with pytest.raises(ortolan.InvalidGraph, match=r"Op \(my opset 1\).* supply them as custom operators"):
        session_of(ONE_NODE, same, name="Other")
    with pytest.raises(ortolan.NotImplemented, match="attribute 'body' is a graph"):
        session_of("g (float[n, 3] x) => (y) { y = my.Op <body = b () => (r) { r = Neg (x) }> (x) }", same)
    with pytest.raises(ortolan.InvalidArgument, match="Ortolan's own"):
        session_of(ONE_NODE, same, domain="ortolan")
    with pytest.raises(TypeError, match="not callable"):
        session_of(ONE_NODE, "same")
    options = session_of(ONE_NODE, same).get_session_options()
    options.add_custom_operator("my", "Op", double)
    with pytest.raises(ortolan.InvalidArgument, match="given twice"):
        ortolan.InferenceSession(onnx.parser.parse_model(HEAD + ONE_NODE), options)


def test_threads_share_a_session_whose_function_runs_another():
    inner = session_of(ONE_NODE, double)
    outer = session_of(ONE_NODE, lambda x: inner.run(None, {"x": x})[0], infer=same)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: outer.run(None, {"x": X + k})[0], range(200)))
    assert_close(results, [2 * (X + k) for k in range(200)])


def test_a_session_pickles_if_its_functions_do():
    twin = pickle.loads(pickle.dumps(session_of(ONE_NODE, np.negative)))
    gc.collect()
    assert_close(twin.run(None, {"x": X}), [-X])
    session = session_of(ONE_NODE, lambda x: x + 1)
    assert_close(copy.deepcopy(session).run(None, {"x": X}), [X + 1])
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(session)


def test_a_cycle_through_a_function_is_collected():
    class Owner:
        def __init__(self):
            self.session = session_of(ONE_NODE, self.function)

        def function(self, x):
            return x

    owner = weakref.ref(Owner())
    gc.collect()
    assert owner() is None


def test_python_exits_while_a_daemon_thread_is_in_a_function():
    program = """
import sys, threading, time, ortolan
options = ortolan.SessionOptions()
started = threading.Event()
options.add_custom_operator("my", "Op", lambda x: started.set() or time.sleep(0.001) or x)
session = ortolan.InferenceSession(sys.stdin.buffer.read(), options)
def work():
    while True:
        session.run(None, {"x": [[1, 2, 3]]})
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    model = onnx.parser.parse_model(HEAD + ONE_NODE).SerializeToString()
    result = subprocess.run([sys.executable, "-c", program], input=model, capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.linux
@pytest.mark.parametrize("work", ["open_session()", "session.run(['y'], feeds)"], ids=["loading", "a later plan"])
def test_a_fork_does_not_wait_for_a_shape_rule(tmp_path, work):
    """The rule needs the GIL to go on, and the forking thread has it."""
    script = f"""
        import signal, threading, time
        in_rule, go_on, feeds = threading.Event(), threading.Event(), dict(x=[[1, 2, 3]])
        def rule(x):
            if threading.current_thread() is not threading.main_thread():
                in_rule.set()
                go_on.wait()
            return x
        def open_session():
            options = ortolan.SessionOptions()
            options.add_custom_operator("my", "Op", lambda x: 2 * x, infer=rule)
            return ortolan.InferenceSession(sys.argv[1], options)
        session = open_session()
        threads = [threading.Thread(target=lambda: {work}) for _ in range(2)]
        for thread in threads:
            thread.start()
        in_rule.wait()
        time.sleep(0.05)
        start = time.monotonic()
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(0 if session.run(["y"], feeds)[0].sum() == 12 else 1)
        seconds = time.monotonic() - start
        go_on.set()
        report([seconds < 5, os.wait()[1]])
    """
    model = onnx.parser.parse_model(HEAD + "g (float[n, 3] x) => (y, z) { y = my.Op (x) z = Neg (x) }")
    onnx.save(model, tmp_path / "model.onnx")
    assert reported(script, tmp_path / "model.onnx") == [True, 0]
