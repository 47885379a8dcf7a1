"""Arithmetic on shapes leaves the run, and still gives what the operators give."""

import numpy as np
import pytest
from onnx import helper

from support.graphs import Graph
from support.models import assert_close, make_model, open_session

CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "minus_one": np.int64(-1),
    "three": np.int64([3]),
    "minus_two": np.int64([-2]),
    "column": np.int64([[1], [5]]),
    "largest": np.int64(2**63 - 1),
    "lowest": np.int64(-(2**63)),
    "large": np.int64(2**60),
    "larger": np.int64(2**60 + 1),
    "billion": np.int64(10**9),
}


def check(steps, *, resolved):
    """Each step is `result = Operator input ...`, where `s` is the shape of an input with two dynamic axes."""
    nodes = [helper.make_node("Shape", ["x"], ["s"])]
    for step in steps.split("; "):
        result, _, name, *inputs = step.split()
        attributes = {"fmod": 1} if name == "FMod" else {}
        nodes.append(helper.make_node(name.removeprefix("F"), inputs, [result], **attributes))
    feeds = [{"x": np.zeros(shape, "f4")} for shape in [(7, 11), (0, 2), (1, 1), (2, 30)]]
    model = make_model(nodes, feeds[0], ["y"], CONSTANTS, dynamic=True)
    session, plain = open_session(model), open_session(model, optimize=False)
    if resolved:
        assert not [node.op_type for node in nodes[1:] if f"= {node.op_type}(" in session.explain()]
    for feed in feeds:
        assert_close(session.run(None, feed), plain.run(None, feed))


@pytest.mark.parametrize(
    "steps",
    [
        "a = Mul s column; b = Add a three; y = Sub b s",
        "a = Sub s three; b = Abs a; y = Neg b",
        "a = Min s three; y = Max a one zero",
        "y = Min s largest",
        "y = Div s three",
        "y = Div s minus_two",
        "a = Neg s; y = Div a three",
        "a = Sub s three; y = Div a minus_two",
        "a = Sub s three; y = Mod a three",
        "a = Sub s three; y = FMod a three",
        "a = Equal s minus_one; y = Where a one s",
        "a = Sub s three; b = Equal a minus_one; y = Where b one a",
        "a = Less s zero; b = GreaterOrEqual s zero; c = Or a b; d = Not c; e = Xor d b; y = And e c",
        "a = Greater s minus_one; b = LessOrEqual s minus_one; c = Where a s one; y = Where b one c",
        "a = ReduceProd s; b = ReduceSum s; c = ReduceMax s; d = Add a b; y = Add c d",
    ],
)
def test_is_resolved_at_load(steps):
    check(steps, resolved=True)


@pytest.mark.parametrize(
    "steps",
    [
        "a = Equal s one; y = Where a three s",
        "a = Less s three; b = Not a; y = Where b s zero",
        "y = Mod s minus_two",
        "y = Add s largest",
        "y = Mul s largest",
        "a = Mul s billion; b = Mul a a; y = Div b three",
        "a = Mul s billion; b = Mul a a; y = Less b zero",
        "a = Mul s billion; b = ReduceProd a; y = Max b zero",
        "a = Add s lowest; b = Neg a; y = Div b three",
        "a = Add s large; y = Max a larger",
    ],
)
def test_depends_on_the_sizes_or_wraps_around(steps):
    check(steps, resolved=False)


@pytest.mark.parametrize("step", [2**63 - 1, 2**63 - 9, -(2**63)])
def test_a_huge_step_overflows_no_size(step):
    g = Graph()
    x = g.input((11, 2))
    size = g.Shape(g.Slice(x, [2], [step], [0], [step]))
    count = g.Shape(g.Range(np.int64(0), g.Size(x), np.int64(step)))
    g.check(size, count, also=[{"x0": np.zeros((0, 2), "f4")}])
