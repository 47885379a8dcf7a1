import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.graphs import Graph
from support.models import Op, assert_close, make_model, open_session, run_ortolan

REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
reductions = st.sampled_from(["none", *REDUCTIONS])
types = st.sampled_from(["float32", "float64", "int8", "uint16", "int64", "bool"])
filled_shapes = shapes(1, 3, st.sampled_from([1, 2, 3, 9]))


def scattered(x, where, updates, reduction):
    result = x.copy()
    if reduction == "none":
        result[where] = updates
    else:
        REDUCTIONS[reduction].at(result, where, updates)
    return result


@given(st.data(), filled_shapes, types, reductions, layouts, seeds)
def test_scatter_elements(data, shape, dtype, reduction, layout, seed):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    index_shape = [data.draw(st.integers(1, size)) for size in shape]
    index_shape[axis] = data.draw(st.integers(0, 11))
    x, updates = with_layout(random_array(shape, dtype, seed), layout), random_array(index_shape, dtype)
    where = np.indices(index_shape, np.int32)
    where[axis] = np.random.default_rng(seed).integers(-shape[axis], shape[axis], index_shape)
    got = Op("ScatterElements", axis=axis, reduction=reduction)(x, where[axis], updates)
    assert_close(got, scattered(x, tuple(where), updates, reduction), 0, 0)


@given(st.data(), filled_shapes, st.integers(0, 20), types, reductions, seeds)
def test_scatter_nd(data, shape, count, dtype, reduction, seed):
    depth = data.draw(st.integers(1, len(shape)))
    where = tuple(np.random.default_rng(seed + size).integers(-size, size, count) for size in shape[:depth])
    x, updates = random_array(shape, dtype, seed), random_array((count, *shape[depth:]), dtype)
    got = Op("ScatterND", reduction=reduction)(x, np.stack(where, -1), updates)
    assert_close(got, scattered(x, where, updates, reduction), 0, 0)


@pytest.mark.parametrize("row", [1, 1300])
def test_repeated_indices_add_in_order_on_any_threads(row):
    x, updates, indices = random_array((3, row)), random_array((400, row)), np.arange(400) % 3
    assert_close(
        Op("ScatterND", reduction="add")(x, indices[:, None], updates), scattered(x, indices, updates, "add"), 0, 0
    )


@pytest.mark.parametrize(
    "reduction, x, updates, expected",
    [
        ("max", np.float32([1, np.nan]), [np.nan, 2], [np.nan, np.nan]),
        ("mean", np.int64([2**63 - 1, -1]), [2**63 - 3, -2], [2**63 - 2, -2]),
        ("mean", np.float32([3e38, 1]), [3e38, 2], [3e38, 1.5]),
        ("add", np.float16([1, 2]), [0.5, 1], [1.5, 3]),
        ("mul", np.complex64([1j, 2]), [1j, 1j], [-1, 2j]),
        ("none", np.array(["a", "b"], object), ["c", "d"], ["c", "d"]),
    ],
)
def test_special_elements(reduction, x, updates, expected):
    got = Op("ScatterElements", reduction=reduction)(x, np.arange(2), np.array(updates, x.dtype))
    assert_close(got, np.array(expected, x.dtype))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_mean_counts_the_data_and_every_update(dtype):
    op = Op("ScatterND", reduction="mean")
    inputs = random_array((4, 3), dtype), np.array([[2], [0], [-2], [2]]), random_array((4, 3), dtype, 1)
    assert_close(op(*inputs), op.reference(*inputs))


def test_updates_that_are_the_data_itself():
    nodes = [
        helper.make_node("Concat", ["x", "x"], ["a"], axis=0),
        helper.make_node("Scatter", ["a", "i", "a"], ["b"]),
        helper.make_node("Concat", ["b", "x"], ["y"], axis=0),
    ]
    feeds = {"x": np.float32([1, 2]), "i": np.array([3, 2, 1, 0])}
    assert run_ortolan(make_model(nodes, feeds, ["y"], opset=10), feeds)[0].tolist() == [2, 1, 2, 1, 1, 2]


@pytest.mark.parametrize("mode, starts", [("linear", None), ("linear", [0, 2]), ("circular", [4, 13])])
def test_tensor_scatter(mode, starts):
    op = Op("TensorScatter", mode=mode)
    inputs = random_array((2, 2, 5, 3)), random_array((2, 2, 3, 3), seed=1), starts and np.array(starts)
    assert_close(op(*inputs), op.reference(*inputs))


@pytest.mark.parametrize(
    "op, second, third, message",
    [
        (Op("ScatterElements"), np.array([[2]]), random_array((1, 1)), "index 2"),
        (Op("ScatterElements"), np.array([[0]]), random_array((1, 2)), r"Give it shape \[1, 1\]"),
        (Op("ScatterND"), np.array([[0]]), random_array((1, 2)), r"Give it shape \[1, 3\]"),
        (Op("TensorScatter", axis=1), random_array((2, 2)), np.array([0, 2]), "at position 2 does not fit"),
        (Op("TensorScatter"), random_array((2, 3)), None, "is the batch"),
    ],
)
def test_errors(op, second, third, message):
    with pytest.raises(ortolan.Error, match=message):
        op(random_array((2, 3)), second, third)


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
@pytest.mark.parametrize("shape", [(6, 3, 5), (6, 2, 5), (6, 3, 4)])
@pytest.mark.parametrize("given_shape", [(6, 1, 1), (6, None, 1), (6, 1, None)])
def test_scatter_elements_with_expanded_indices(given_shape, shape, reduction):
    x, updates = random_array((4, 3, 5)), random_array(shape, seed=1)
    given = np.random.default_rng(0).integers(-4, 4, [a or b for a, b in zip(given_shape, shape, strict=True)])
    where = np.indices(shape)
    where[0] = given
    g = Graph()
    y = g.ScatterElements(g.input(x), g.Expand(g.input(given), list(shape)), g.input(updates), reduction=reduction)
    (got,) = open_session(g.model(y)).run(None, g.feeds)
    assert_close(got, scattered(x, tuple(where), updates, reduction), 0, 0)
