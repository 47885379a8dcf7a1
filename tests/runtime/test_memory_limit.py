import re

import numpy as np
import onnx.parser
import pytest

import ortolan
from support import weighty
from support.graphs import Graph
from support.models import open_session
from support.processes import reported, with_own_disk

MB = 10**6


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> model {graph}')


def floats(megabytes):
    return np.ones(int(megabytes * MB / 4), "f4")


def test_the_error_gives_the_node_the_size_and_the_remedy():
    g = Graph()
    session = open_session(g.model(g.Relu(g.input((4,)))), memory_limit=10 * MB)
    message = (
        r"Relu_0.*cannot allocate 12000000 bytes \(12.0 MB\): the call holds .* already, and memory_limit is 10.0 MB. "
        "Feed smaller inputs, or raise memory_limit"
    )
    with pytest.raises(ortolan.OutOfMemory, match=message):
        session.run(None, {"x0": floats(12)})
    # The outputs of earlier calls are the caller's.
    kept = [session.run(None, {"x0": floats(9)})[0] for _ in range(3)]
    assert all(y.min() == 1 for y in kept)


def test_outputs_count_together():
    g = Graph()
    x = g.input((4,))
    session = open_session(g.model(g.Relu(x), g.Neg(x), g.Abs(x)), memory_limit=10 * MB)
    with pytest.raises(ortolan.OutOfMemory, match=r"4000000 bytes .* holds 8.0 MB already"):
        session.run(None, {"x0": floats(4)})
    assert len(session.run(None, {"x0": floats(3)})) == 3


def test_buffers_count_whether_or_not_an_earlier_call_made_them():
    g = Graph()
    a, b = (g.CumSum(g.input((4,)), np.int64(0)) for _ in range(2))
    model = g.model(g.ReduceMax(a) + g.ReduceMax(b) + g.ReduceMin(a) + g.ReduceMin(b))
    session = open_session(model, optimize=False, memory_limit=10 * MB)
    for sizes in [(9, 0.1), (0.1, 9), (4.9, 4.9)]:
        session.run(None, {"x0": floats(sizes[0]), "x1": floats(sizes[1])})
    with pytest.raises(ortolan.OutOfMemory, match="CumSum_1"):
        session.run(None, {"x0": floats(6), "x1": floats(6)})


def test_a_kernels_working_memory_counts():
    g = Graph()
    model = g.model(g.ReduceMax(g.Softmax(g.input(np.ones(4, "f2")))))
    feeds = {"x0": np.ones(MB, "f2")}
    open_session(model, optimize=False).run(None, feeds)
    with pytest.raises(ortolan.OutOfMemory, match="Softmax_0.* 8000000 bytes"):
        open_session(model, optimize=False, memory_limit=5 * MB).run(None, feeds)


LOOPS = {
    "a scan output": """(int64 n, float[k] x) => (y) {
        y = Loop(n, "") <body = body (int64 i, bool on) => (bool on, float[k] slice) { slice = Neg(x) }>
    }""",
    "a sequence": """(int64 n, float[k] x) => (y) {
        none = SequenceEmpty()
        y = Loop(n, "", none) <body = body (int64 i, bool on, seq(float[k]) a) => (bool on, seq(float[k]) b) {
            item = Neg(x)
            b = SequenceInsert(a, item)
        }>
    }""",
    "a state": """(int64 n, float[k] x) => (y) {
        y = Loop(n, "", x) <body = body (int64 i, bool on, float[p] a) => (bool on, float[q] b) {
            b = Concat <axis = 0> (a, x)
        }>
    }""",
    "a string": """(int64 n, float[k] x) => (y) <string[1] text = {"ortolan"}> {
        y = Loop(n, "", text) <body = body (int64 i, bool on, string[1] a) => (bool on, string[1] b) {
            b = StringConcat(a, a)
        }>
    }""",
}


@pytest.mark.parametrize("what", LOOPS)
def test_what_grows_in_a_loop_is_stopped(what):
    session = open_session(parse(LOOPS[what]), memory_limit=10 * MB)
    with pytest.raises(ortolan.OutOfMemory, match="Loop.*memory_limit is 10.0 MB"):
        session.run(None, {"n": np.int64(26 if what == "a string" else 500), "x": floats(0.1)})
    assert len(session.run(None, {"n": np.int64(10), "x": floats(0.1)})[0]) > 0


TEXT = "a" * 10_000
ML = {"domain": "ai.onnx.ml"}
#: From one string and n zeros, each makes n or more copies of the string.
COPIES = {
    "Tile": lambda g, s, z: g.Tile(s, g.Shape(z)),
    "Expand": lambda g, s, z: g.Expand(s, g.Shape(z)),
    "Pad": lambda g, s, z: g.Pad(s, g.Concat([0], g.Shape(z), axis=0), mode="edge"),
    "Gather": lambda g, s, z: g.Gather(s, z),
    "GatherElements": lambda g, s, z: g.GatherElements(s, z),
    "GatherND": lambda g, s, z: g.GatherND(s, z.reshape(-1, 1)),
    "Where": lambda g, s, z: g.Where(g.Cast(z, to=9), s, s),
    "OneHot": lambda g, s, z: g.OneHot(z, [1], g.Concat(np.array([""], object), s, axis=0)),
    "Resize": lambda g, s, z: g.Resize(s, None, None, g.Shape(z)),
    "GridSample": lambda g, s, z: g.GridSample(s.reshape(1, 1, 1), g.Cast(z, to=1).reshape(1, -1, 1), mode="nearest"),
    "StringConcat": lambda g, s, z: g.StringConcat(s, g.Cast(z, to=8)),
    "LabelEncoder": lambda g, s, z: g.LabelEncoder(z, keys_int64s=[0], values_strings=[TEXT], **ML),
    "ArrayFeatureExtractor": lambda g, s, z: g.ArrayFeatureExtractor(s, z, **ML),
    "LinearClassifier": lambda g, s, z: g.LinearClassifier(
        z.reshape(-1, 1), coefficients=[1.0], classlabels_strings=[TEXT], **ML
    ),
    "Tokenizer": lambda g, s, z: g.Tokenizer(
        g.Concat(g.Cast(z, to=8), np.array(["ab"], object), axis=0),
        mark=0,
        mincharnum=1,
        tokenexp=".",
        pad_value=TEXT,
        domain="com.microsoft",
    ),
}
#: Each copies the n strings that it is fed, as a matrix.
PASSES = {
    "Concat": lambda g, x: g.Concat(x, axis=0),
    "Trilu": lambda g, x: g.Trilu(x),
    "ScatterND": lambda g, x: g.ScatterND(g.Expand(np.array([""], object), g.Shape(x)), np.int64([[0]]), x),
    "Col2Im": lambda g, x: g.Col2Im(x.reshape(1, 1, -1), g.Shape(x), [1, 1]),
    "StringNormalizer": lambda g, x: g.StringNormalizer(x, case_change_action="UPPER"),
    "StringSplit": lambda g, x: g.StringSplit(x, outputs=2)[0],
    "SplitToSequence": lambda g, x: g.SplitToSequence(x),
}


@pytest.mark.parametrize("op_type", [*COPIES, *PASSES])
def test_the_characters_of_strings_count(op_type):
    g = Graph()
    if op_type in COPIES:
        y = COPIES[op_type](g, g.input(np.array([TEXT], object), dynamic=()), g.input(np.zeros(1, "i8")))
    else:
        y = PASSES[op_type](g, g.input(np.array([[TEXT]], object)))
    session = open_session(g.model(y), threads=2, memory_limit=10 * MB)

    def run(n):
        last = {"x1": np.zeros(n, "i8")} if op_type in COPIES else {"x0": np.full((1, n), TEXT, object)}
        session.run(None, g.feeds | last)

    with pytest.raises(ortolan.OutOfMemory, match="memory_limit is 10.0 MB"):
        run(1100)
    run(800)


def test_strings_count_before_they_are_made_also_at_load(tmp_path):
    g = Graph()
    onnx.save(g.model(g.Tile(np.array([TEXT * 3], object), [30_000])), tmp_path / "model.onnx")
    script = """
        before = megabytes("VmHWM")
        try:
            load(sys.argv[1], memory_limit=40 * 10**6).run(None, {})
        except ortolan.OutOfMemory:
            report(megabytes("VmHWM") - before)
    """
    assert reported(script, tmp_path / "model.onnx") < 60


def test_strings_count_together_until_they_are_freed():
    model = parse("""(int64 n, string[k] x) => (y, z) {
        y, z = Loop(n, "", x) <body = body (int64 i, bool on, string[k] a) => (bool on, string[k] b, string[1] first) {
            b = Concat <axis = 0> (a)
            zero = Constant <value_ints = [0]> ()
            first = Gather(b, zero)
        }>
    }""")
    session, x = open_session(model, memory_limit=10 * MB), np.full(100, TEXT, object)
    session.run(None, {"n": np.int64(50), "x": x})
    with pytest.raises(ortolan.OutOfMemory):
        session.run(None, {"n": np.int64(1100), "x": x[:1]})


def test_what_a_loop_frees_is_available_again():
    model = parse("""(int64 n, float[k] x) => (y) {
        y = Loop(n, "", x) <body = body (int64 i, bool on, float[k] a) => (bool on, float[k] b) { b = Neg(a) }>
    }""")
    assert open_session(model, memory_limit=MB).run(None, {"n": np.int64(501), "x": floats(0.2)})[0].max() == -1


@pytest.mark.parametrize("threads", [1, 2])
def test_loading_is_limited_whether_or_not_another_session_has_the_weights(threads):
    model, feeds = weighty.build(weighty.floats, layers=4)
    sessions = []
    for _ in range(2):
        with pytest.raises(ortolan.OutOfMemory, match="loading holds .* Set cache_dir") as error:
            open_session(model, threads=threads, memory_limit=model.ByteSize() * 9 // 10)
        assert re.search(r"Node '\w+'|constant 'c0'", str(error.value))
        sessions.append(open_session(model, threads=threads, memory_limit=model.ByteSize() * 13 // 10))
        sessions[-1].run(None, feeds)


@pytest.mark.linux
def test_by_default_the_limit_is_the_cgroups(tmp_path):
    onnx.save(parse("(int64[1] n) => (y) { y = ConstantOfShape(n) }"), tmp_path / "model.onnx")
    script = """
        with open("/sys/fs/cgroup/memory.max", "w") as limit:
            print(200 * 10**6, file=limit)

        def outcome(session, megabytes):
            try:
                return session.run(None, {"n": np.array([megabytes * 250_000])})[0].nbytes
            except ortolan.OutOfMemory as error:
                return str(error)

        session, unlimited = load(sys.argv[1]), load(sys.argv[1], memory_limit=10**9)
        outcomes = [outcome(session, 210), outcome(session, 100)]
        ballast = np.ones(100 * 10**6, "u1")
        report([*outcomes, outcome(session, 100), outcome(unlimited, 100)])
    """
    launcher = with_own_disk("/sys/fs/cgroup", "size=64k")
    too_large, fits, crowded, allowed = reported(script, tmp_path / "model.onnx", launcher=launcher)
    assert re.search("'y'.* 210000000 bytes .* this process may use 200.0 MB", too_large)
    assert re.search("'y'.* this process holds .* already, and may use 200.0 MB", crowded)
    assert fits == allowed == 100 * MB
