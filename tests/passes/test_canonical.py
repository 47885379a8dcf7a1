import numpy as np
import pytest
from onnx import TensorProto, helper

from support.graphs import Graph, Plan
from support.models import open_session


def test_shape_arithmetic_becomes_one_expression():
    g = Graph()
    x = g.input((2, 3, 8))
    rows = g.Cast(g.Cast(x.size(0) * x.size(1), to=TensorProto.INT32), to=TensorProto.INT64)
    plan = g.check(g.Relu(x.reshape(rows, x.size(2) / [2], 2)), also=[{"x0": np.ones((5, 1, 8), "f4")}])
    assert plan.steps == ["Dimensions", "Reshape", "Relu"]


def test_sizes_that_depend_on_data_stay_in_the_graph():
    g = Graph()
    found = g.NonZero(g.Greater(g.input((4, 5)), 0))
    plan = g.check(found.reshape(found.size(1), 2), also=[{"x0": np.ones((2, 2), "f4")}])
    assert "Shape" in plan.steps


def test_a_reshape_to_a_computed_zero_copies_the_size():
    g = Graph()
    x, y = g.input((3, 2)), g.input((2, 3))
    g.check(x.reshape(y.size(0), -1), also=[{"x1": np.ones((0, 3), "f4")}])


def test_a_reshape_that_feeds_a_shape_input_is_not_taken_for_data():
    g = Graph()
    target = g.input(np.array([[3, 2]]), dynamic=()).reshape(2)
    g.check(g.Reshape(g.input((2, 3)).reshape(-1), target))


NO_OPS = {
    "identity": lambda g, x: g.Identity(x),
    "dropout": lambda g, x: g.Dropout(x, 0.5),
    "cast": lambda g, x: g.CastLike(g.Cast(x, to=TensorProto.FLOAT), x),
    "times one": lambda g, x: 1 * x / 1,
    "reshapes": lambda g, x: g.Squeeze(g.Unsqueeze(x, [1]), [1]),
    "transposes": lambda g, x: x.transpose(1, 2, 0).transpose(2, 0, 1),
    "slice": lambda g, x: g.Slice(x, [0], [2**63 - 1], [1]),
    "expand": lambda g, x: g.Expand(x, g.Shape(x)),
}
LOOK_ALIKES = {
    "reversing slice": lambda g, x: g.Slice(x, [-1], [-(2**63)], [1], [-1]),
    "one over": lambda g, x: 1 / x,
    "one that adds an axis": lambda g, x: x * np.ones((1, 1, 1, 1), "f4"),
    "square transpose": lambda g, x: x.transpose(1, 0, 2),
    "lossy cast": lambda g, x: g.Cast(g.Cast(x, to=TensorProto.FLOAT16), to=TensorProto.FLOAT),
    "reciprocal of a dropout": lambda g, x: 1 / g.Dropout(x) * g.Dropout(x),
}


@pytest.mark.parametrize("name", [*NO_OPS, *LOOK_ALIKES])
def test_only_what_changes_nothing_is_removed(name):
    g = Graph()
    plan = g.check(g.Relu((NO_OPS | LOOK_ALIKES)[name](g, g.input((3, 3, 4)))))
    assert (plan.steps == ["Relu"]) == (name in NO_OPS)


def test_adding_zero_still_clears_a_negative_zero():
    g = Graph()
    model = g.model(g.input(np.array([-0.0], "f4")) + 0)
    assert not np.signbit(open_session(model).run(None, g.feeds)[0][0])


def test_twins_merge_unless_they_differ_or_are_random():
    g = Graph()
    x = g.input((2, 3))
    assert g.check(g.Softmax(x, axis=0), g.Softmax(x, axis=0), g.Softmax(x, axis=1)).steps == ["Softmax"] * 2
    (difference,) = open_session(g.model(g.RandomNormalLike(x) - g.RandomNormalLike(x))).run(None, g.feeds)
    assert difference.any()


def test_constants_fold_but_never_grow_much():
    g = Graph()
    x = g.input((4,))
    assert g.check(x * g.Exp(g.Neg(g.weight(4)))).steps == ["Mul"]
    huge = g.model(g.Expand(g.weight(4), [1 << 20, 1 << 20, 4]))
    assert Plan(open_session(huge)).steps == ["Expand"]


def test_a_mask_is_computed_before_it_is_expanded():
    g = Graph()
    x, mask = g.input((2, 1, 5, 5), dynamic=(0, 2, 3)), g.input(np.ones((2, 1, 1, 5), "i8"), dynamic=(0, 3))
    plan = g.check(x + (1 - g.Cast(g.Expand(mask, g.Shape(x)), to=TensorProto.FLOAT)))
    assert "Expand" not in plan.steps


def test_an_if_that_shapes_decide_is_inlined():
    g = Graph()
    x = g.input((2, 3), dynamic=(0,))

    def branch(op_type):
        output = helper.make_empty_tensor_value_info(op_type)
        return helper.make_graph([helper.make_node(op_type, [x.name], [op_type])], op_type, [], [output])

    decided, open_ = (
        g.If(g.Equal(x.size(axis), [3]), then_branch=branch("Exp"), else_branch=branch("Neg")) for axis in (1, 0)
    )
    assert g.check(decided).steps == ["Exp"]
    assert "If" in g.check(open_, also=[{"x0": np.ones((3, 3), "f4")}]).steps


def test_an_expand_stays_before_what_needs_it():
    g = Graph()
    g.check(g.PRelu(g.Expand(g.input((1, 4)), [3, 4]), g.weight(3, 4)))
    count = g.input((2,)).size(0)
    sixes = g.Expand(g.input(np.array([6]), dynamic=()), count)
    g.check(sixes / count, g.Mod(sixes, count), also=[{"x1": np.ones(0, "f4")}])


def test_an_expand_stays_before_an_operator_that_does_not_broadcast():
    g = Graph(opset=28)
    assert "Expand" in g.check(g.SwiGLU(g.Expand(g.input((1, 4), dynamic=()), [3, 4]), g.weight(3, 4))).steps


@pytest.mark.parametrize("constant", [False, True])
def test_empty_rows_may_be_reshaped_to_any_number(constant):
    g = Graph()
    right = np.ones((0, 2), "f4") if constant else g.input((5, 0, 2), dynamic=())
    g.check(g.Reshape(g.input((2, 3, 4, 0), dynamic=()), [5, 4, 0], allowzero=1) @ right)


@pytest.mark.parametrize("other", [(), (5,), (4, 1), (1, 4, 5), (6, 1, 5), (6, 4, 5), (2, 1, 1, 1)])
@pytest.mark.parametrize("op_type", ["Add", "Mul", "Div"])
def test_arithmetic_on_merged_batch_axes(op_type, other):
    g = Graph()
    x, y, z = (g.input(shape, dynamic=()) for shape in ((2, 3, 4, 5), (2, 3, 4, 5), other))
    g.check(g.node(op_type, x.reshape(6, 4, 5), z), g.node(op_type, z, y.reshape(6, 4, 5)))


def test_merged_batch_axes_of_size_one():
    g = Graph()
    g.check(g.input((1, 1, 4, 5), dynamic=()).reshape(1, 4, 5) + g.input((1, 4, 5), dynamic=()))


def test_axes_of_size_one_come_and_go_without_a_step_for_sizes():
    g = Graph()
    x = g.input((3, 1, 5), dynamic=(0, 2))
    fewer, more = g.Squeeze(x, [1]), g.Unsqueeze(g.Relu(x), [0, 4])
    plan = g.check(g.Exp(fewer), more, also=[{x.name: np.ones((1, 1, 0), "f4")}])
    assert not {"Dimensions", "Reshape"} & set(plan.steps)
