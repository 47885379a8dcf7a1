"""Small files that ask for more than any machine has."""

import subprocess
import sys

import numpy as np
import pytest

import ortolan
from support.models import open_session
from support.protos import parse

HUGE = "<int64[2] s = {1000000, 1000000}, float[1, 1] one = {1}, int64 zero = {0}, int64 far = {1000000000000}>"


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = ConstantOfShape(s)",
        "y = Expand(one, s)",
        "y = Tile(one, s)",
        "step = Constant<value_int = 1>()  y = Range(zero, far, step)",
        "y = RandomNormal<shape = [1000000, 1000000]>()",
        "t = Expand(one, s)  y = MatMul(t, t)",
    ],
)
def test_a_constant_of_terabytes_is_refused_with_its_size_and_node(nodes, optimize):
    session = open_session(parse(f"g () => (y) {HUGE} {{ {nodes} }}"), optimize=optimize)
    with pytest.raises(ortolan.OutOfMemory, match=r"for '[yt]'.* [48]000000000000 bytes"):
        session.run(None, {})


@pytest.mark.parametrize(
    ("graph", "x", "message"),
    [
        ("(int64[2] x) => (y) { y = ConstantOfShape(x) }", np.int64([10**6, 10**6]), "4000000000000 bytes"),
        ("(int64[2] x) => (y) { y = ConstantOfShape(x) }", np.int64([2**40, 2**40]), "overflows 64 bits"),
        ("(float[N] x) => (y) { y = Neg(x) }", np.broadcast_to(np.float32(1), 10**12), "4000000000000 bytes"),
    ],
    ids=["terabytes", "overflow", "broadcast"],
)
def test_an_input_that_asks_for_too_much_is_refused(graph, x, message):
    with pytest.raises(ortolan.Error, match=f"for 'y'.*{message}"):
        open_session(parse(f"g {graph}")).run(None, {"x": x})


def test_the_rank_of_an_input_has_a_limit():
    with pytest.raises(ortolan.NotImplemented, match="input 'x' has 17 axes, past Ortolan's limit of 16"):
        open_session(parse(f"g (float[{', '.join('1' * 17)}] x) => (y) {{ y = Neg(x) }}"))


def doubling(first, node):
    nodes = "  ".join(f"v{k + 1} = {node}(v{k}, v{k})" for k in range(40))
    return f"g () => (v40) <{first}> {{ {nodes} }}"


def many_megabytes():
    nodes = "  ".join(f"v{k} = ConstantOfShape<value = float[1] {{{k}}}>(s)" for k in range(2000))
    return f"g () => ({', '.join(f'v{k}' for k in range(2000))}) <int64[1] s = {{250000}}> {{ {nodes} }}"


@pytest.mark.linux
def test_folding_does_not_fill_the_memory(tmp_path):
    graphs = [doubling("float[1] v0 = {1}", "Concat<axis = 0>"), doubling('string[1] v0 = {"a"}', "StringConcat")]
    for k, graph in enumerate([*graphs, many_megabytes()]):
        (tmp_path / f"{k}.onnx").write_bytes(parse(graph).SerializeToString())
    script = """
import re, sys, ortolan
for path in sys.argv[1:]:
    ortolan.InferenceSession(path)
print(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, *tmp_path.iterdir()], timeout=60)) < 1_000_000
