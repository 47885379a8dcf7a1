"""Names, order, subgraphs and versions."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ortolan
from support.models import assert_close, open_session
from support.protos import field, model_of, parse, run_both_ways

X = np.float32([1, 2])


def test_nodes_may_come_in_any_order_and_bodies_read_later_values():
    model = parse("""
        g (bool c, float[2] x) => (y) {
            y = If(c) <then_branch = a () => (t) { t = Neg(u)  u = Add(sum, k) }, else_branch = b () => (x) {}>
            sum = Add(twice, x)
            twice = Add(x, x)
            k = Constant<value_float = 10.0>()
        }""")
    assert_close(run_both_ways(model, c=np.array(True), x=X), [-(3 * X + 10)])
    assert_close(run_both_ways(model, c=np.array(False), x=X), [X])


def test_a_long_chain_in_reverse():
    nodes = [helper.make_node("Neg", [f"v{k + 1}"], [f"v{k}"]) for k in range(5001)]
    model = model_of(nodes, ["v0"], inputs=[helper.make_tensor_value_info("v5001", TensorProto.FLOAT, [2])])
    assert_close(run_both_ways(model, v5001=X), [-X])


@pytest.mark.parametrize(("c", "d", "expected"), [(1, 1, 2 - 3), (1, 0, 3 * 7), (0, 0, 5 - 2)])
def test_nested_bodies_capture_different_values_and_may_shadow_a_name(c, d, expected):
    model = parse("""
        g (bool c, bool d, float p, float q, float r) => (y) <float w = {7}> {
            y = If(c) <
                then_branch = a () => (t) {
                    t = If(d) <then_branch = aa () => (v) { v = Sub(p, q) },
                               else_branch = ab () => (p) { p = Mul(q, w) }>
                },
                else_branch = b () => (e) { e = Sub(r, p) }>
        }""")
    feeds = {name: np.array(value, "f4") for name, value in zip("pqr", [2, 3, 5], strict=True)}
    assert_close(run_both_ways(model, c=np.array(c, bool), d=np.array(d, bool), **feeds), [np.float32(expected)])


def test_inputs_and_constants_may_be_outputs():
    model = parse("g (float[2] x) => (x, w, y) <float[1] w = {5}> { y = Neg(x) }")
    assert_close(run_both_ways(model, x=X), [X, np.float32([5]), -X])


def test_stale_value_info_is_ignored():
    model = parse("g (float[2] x) => (y) <int64[7, 7] t, bool gone> { t = Neg(x)  y = Neg(t) }")
    assert_close(run_both_ways(model, x=X), [X])


def test_an_initializer_that_is_an_input_is_a_default_from_ir_version_4():
    text = "g (float[2] x, float[2] w = {10, 20}) => (y) { y = Add(x, w) }"
    session = open_session(parse(text))
    assert [port.name for port in session.get_overridable_initializers()] == ["w"]
    assert_close(session.run(None, {"x": X}), [11 * X])
    assert_close(session.run(None, {"x": X, "w": X}), [2 * X])

    session = open_session(parse(text, ir_version=3))
    assert [port.name for port in session.get_inputs() + session.get_overridable_initializers()] == ["x"]
    assert_close(session.run(None, {"x": X}), [11 * X])


def test_a_negative_declared_size_is_dynamic():
    model = model_of([], ["x"], inputs=[helper.make_tensor_value_info("x", TensorProto.FLOAT, [-1])])
    assert_close(run_both_ways(model, x=X), [X])


def test_the_standard_domain_has_two_spellings():
    model = parse("g (float[2] x) => (y) { y = ai.onnx.Neg(x) }")
    model.opset_import[0].domain = "ai.onnx"
    assert_close(run_both_ways(model, x=X), [-X])


def test_an_attribute_may_leave_its_type_to_its_field():
    model = parse("g (float[2] x) => (y) { y = Cast<to = 7>(x) }")
    model.graph.node[0].attribute[0].ClearField("type")
    assert_close(run_both_ways(model, x=X), [X.astype("i8")])


@pytest.mark.parametrize(("versions", "message"), [({"opset": 99}, "opset 99"), ({"ir_version": 99}, "IR version 99")])
def test_a_newer_version_is_a_warning(versions, message):
    with pytest.warns(ortolan.ModelWarning, match=message):
        assert_close(run_both_ways(parse("g (float[2] x) => (y) { y = Neg(x) }", **versions), x=X), [-X])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(z)", "Neg for 'y' reads 'z', which no input"),
        ("z = Neg(x)", "defines the output 'y'"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined twice"),
        ("x = Constant<value_int = 1>()  y = Neg(x)", "'x' is defined twice"),
        ("y = Neg(y)", "cycle"),
        ("y = Neg(z)  z = Add(x, y)", "cycle"),
        ("y = If(x) <then_branch = a () => (y) {}, else_branch = b () => (x) {}>", "cycle"),
        ("z = If(x) <then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (x) {}>  y = Neg(t)", "reads 't'"),
        ("y = ortolan.Attention(x)", "domain 'ortolan'"),
        ("y = Cast<to: int = @outer>(x)", "refers to 'outer' outside a function"),
    ],
)
def test_broken_graphs(nodes, message):
    with pytest.raises(ortolan.InvalidGraph, match=message):
        open_session(parse(f"g (bool x) => (y) {{ {nodes} }}"))


@pytest.mark.parametrize("ir_version", [3, 10])
@pytest.mark.parametrize("inputs", ["", "float w"])
def test_an_initializer_may_be_repeated(inputs, ir_version, recwarn):
    model = parse(f"g ({inputs}) => (w) <float w = {{2}}, float w = {{2}}> {{}}", ir_version=ir_version)
    assert_close(run_both_ways(model), [np.float32(2)])
    assert not recwarn


@pytest.mark.parametrize(
    "text",
    [
        "<float w = {1}, float w = {2}> {}",
        "<float w = {1}> { w = Constant<value_float = 2.0>() }",
        '{ w = Constant<value_string = "a">()  w = Constant<value_float = 2.0>() }',
        "<float[3] w = {}, float w = {2}> {}",
    ],
)
def test_of_different_constants_with_one_name_the_last_counts(text):
    with pytest.warns(ortolan.ModelWarning, match="different constants named 'w'"):
        assert_close(run_both_ways(parse(f"g () => (w) {text}")), [np.float32(2)])


def test_a_node_may_not_redefine_an_initializer():
    with pytest.raises(ortolan.InvalidGraph, match="'w' is defined twice"):
        open_session(parse("g (float x) => (w) <float w = {1}> { w = Neg(x) }"))


def test_standard_operators_without_an_import_are_of_the_newest_opset():
    model = parse("g (float[2] x) => (y) <int64[1] axes = {0}> { y = Unsqueeze(x, axes) }")
    del model.opset_import[0]
    assert_close(run_both_ways(model, x=X), [X[None]])


def test_a_model_that_was_optimised_for_one_cpu_is_refused():
    with pytest.raises(ortolan.NotImplemented, match="ONNX Runtime optimised this file.*original model will load"):
        open_session(parse("g (float[1, 8, 2, 2] x) => (y) { y = com.microsoft.nchwc.ReorderInput(x) }"))


@pytest.mark.parametrize("optimize", [False, True])
def test_a_declared_scalar_takes_any_shape(optimize):
    session = open_session(parse("g (float x) => (y, s) { y = Add(x, x)  s = Shape(x) }"), optimize=optimize)
    for shape in [(), (2, 3), (0,), (1,), (1, 1), ()]:
        x = np.ones(shape, "f4")
        assert_close(session.run(None, {"x": x}), [x + x, np.int64(shape)])


def test_shape_1_is_read_as_a_scalar_where_the_model_needs_one():
    model = parse("""
        g (float x) => (y) <int64[1] axes = {0}, float[1] w = {5}> {
            v = Unsqueeze(x, axes)
            y = Concat<axis = 0>(v, w)
        }""")
    assert_close(run_both_ways(model, x=np.float32([3])), [np.float32([3, 5])])
    with pytest.raises(ortolan.InvalidArgument, match="cannot join"):
        run_both_ways(model, x=X)


def test_nesting_has_a_limit():
    graph = declared = b""
    for _ in range(2000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
        declared = field(4, field(1, declared))
    for contents in (graph, field(11, field(2, declared))):
        with pytest.raises(ortolan.NotImplemented, match="nested more than 64 deep"):
            ortolan.InferenceSession(field(7, contents) + field(8, field(2, 21)))
