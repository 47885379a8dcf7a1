"""Memory goes back to the system after a peak, and stays flat over changing shapes and passing sessions."""

import onnx
import pytest

from support import weighty
from support.graphs import Graph
from support.processes import reported
from support.transformers import encoder_layer

pytestmark = pytest.mark.linux

CALLS = """
def call(session, *shape, times=1, wanted=None):
    for _ in range(times):
        session.run(wanted, {"x0": np.ones((*shape, 64), "f4")})
    return megabytes("RssAnon")
"""


def layer(g, x):
    return encoder_layer(g, x, None, heads=2, size=32)


def scratch(g, x):
    """The Softmax gets a contiguous copy in scratch memory, and sorting takes more on every thread."""
    return g.TopK(g.Softmax(x.transpose(2, 0, 1)).reshape(4, -1), [100], outputs=2)[0]


def heap(g, x):
    """Tensors that are alive at once, each small enough to come from `malloc`."""
    row = g.ReduceMax(x, [2])
    return g.Concat(*(g.Softmax(row * float(k + 2), axis=0) for k in range(100)), axis=2)


def branch(g, x):
    nodes = f"a = Softmax({x.name}) b = Softmax<axis = 0>({x.name}) c = Add(a, b) y = ReduceMax(c)"
    body = onnx.parser.parse_graph(f"body () => (float[1, 1, 1] y) {{ {nodes} }}")
    return g.If(g.Greater(g.ReduceMax(x, keepdims=0), 0.0), then_branch=body, else_branch=body)


def run_script(folder, build, script):
    """The script has a `session`, whose second output is cheap."""
    g = Graph()
    x = g.input((2, 3, 64))
    onnx.save(g.model(build(g, x), g.ReduceMin(x)), folder / "model.onnx")
    start = "session = load(sys.argv[1], intra_op_num_threads=2)\nbefore = call(session, 1, 8, times=20)\n"
    return reported(CALLS + start + script, folder / "model.onnx")


@pytest.mark.parametrize("build", [layer, scratch, heap, branch])
def test_memory_returns_within_twenty_calls_of_a_peak(tmp_path, build):
    script = """
peak = call(session, 2048, 32, times=2)
report([before, peak, call(session, 1, 8, times=20)])
"""
    before, peak, after = run_script(tmp_path, build, script)
    assert peak > 2 * before
    assert after < 1.25 * before


def test_memory_returns_from_a_plan_that_never_runs_again_and_after_few_slow_calls(tmp_path):
    script = """
import time
peak = call(session, 2048, 32, wanted=[session.get_outputs()[0].name])
call(session, 1, 8)
time.sleep(1.1)
report([before, peak, call(session, 1, 8)])
"""
    before, peak, after = run_script(tmp_path, layer, script)
    assert peak > 2 * before
    assert after < 1.25 * before


def test_memory_returns_with_a_dropped_session(tmp_path):
    script = """
call(session, 2048, 32)
del session
report([before, megabytes("RssAnon")])
"""
    before, after = run_script(tmp_path, scratch, script)
    assert after < 1.25 * before


def test_memory_is_flat_over_thousands_of_shapes(tmp_path):
    script = """
shapes = np.random.default_rng(0).integers(1, (9, 50), (3000, 2))
sizes = [call(session, *shape) for shape in shapes]
report([max(sizes[:500]), max(sizes)])
"""
    early, late = run_script(tmp_path, layer, script)
    assert late < early + 1


def test_memory_is_flat_over_hundreds_of_sessions(tmp_path):
    """Each has other weights and other symbols, so that nothing that outlived it could serve the next."""
    g = Graph()
    x = layer(g, g.input((2, 3, 64)))
    marked = g.weight(64, 300)
    marked[0, :2] = memoryview(b"marked!!").cast("f")
    model = g.model(x @ marked, weighty.trees(g, 1))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "marked!!"
    onnx.save(model, tmp_path / "model.onnx")
    script = """
        model, sizes = open(sys.argv[1], "rb").read(), []
        for k in range(300):
            session = load(model.replace(b"marked!!", b"%8d" % k))
            session.run(None, {"x0": np.ones((2, 9, 64), "f4"), "x1": np.ones((3, 8), "f4")})
            del session
            sizes.append(megabytes("RssAnon"))
        report([max(sizes[:50]), max(sizes)])
    """
    early, late = reported(script, tmp_path / "model.onnx")
    assert late < early + 1
