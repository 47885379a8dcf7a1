import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close, open_session

types = st.sampled_from(["float32", "bool", "int8", "float16", "int64", "complex128", "object", ml_dtypes.bfloat16])
index_types = st.sampled_from(["int32", "int64"])
filled = st.sampled_from([1, 2, 3, 5, 9])


def random_indices(shape, size, dtype, seed):
    return np.asarray(np.random.default_rng(seed).integers(-size, size, shape), dtype)


@given(st.data(), shapes(1), shapes(0, 2, max_size=40), types, index_types, layouts, layouts, seeds)
def test_gather(data, shape, index_shape, dtype, index_type, layout, index_layout, seed):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = with_layout(random_array(shape, dtype, seed), layout)
    indices = random_indices(index_shape, shape[axis], index_type, seed) if shape[axis] else np.zeros(0, index_type)
    expected = np.asarray(np.take(x, indices, axis), x.dtype)
    assert_close(Op("Gather", axis=axis)(x, with_layout(indices, index_layout)), expected, 0, 0)


@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize("shape, axis, count", [((300, 384), 0, 299), ((7, 50), 1, 9001), ((5, 40, 33), 1, 700)])
def test_gather_across_threads(shape, axis, count, layout):
    x, indices = with_layout(random_array(shape), layout), random_indices(count, shape[axis], "int64", 0)
    assert_close(Op("Gather", axis=axis)(x, indices), np.take(x, indices, axis), 0, 0)


@pytest.mark.parametrize("bad", [5, -6, 2**63 - 1, -(2**63)])
def test_a_bad_index_is_named_and_the_session_lives_on(bad):
    x = random_array((5, 2))
    model, feeds = Op("Gather").model(x, np.array([[0, 4, -5]]))
    session = open_session(model)
    with pytest.raises(ortolan.InvalidArgument, match=rf"index {bad} at x1\[0, 2\] .* axis 0 of 'x0' .* -5\.\.4"):
        session.run(None, {**feeds, "x1": np.array([[0, 1, bad]])})
    assert_close(session.run(None, feeds), [x[feeds["x1"]]])


@given(st.data(), shapes(1, sizes=filled), types, index_types, layouts, seeds)
def test_gather_elements(data, shape, dtype, index_type, layout, seed):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    corner = [slice(data.draw(st.integers(1, size))) for size in shape]
    corner[axis] = slice(None)
    x = with_layout(random_array(shape, dtype, seed), layout)
    index_shape = list(x[tuple(corner)].shape)
    index_shape[axis] = data.draw(st.integers(0, 11))
    indices = with_layout(random_indices(index_shape, shape[axis], index_type, seed), layout)
    assert_close(Op("GatherElements", axis=axis)(x, indices), np.take_along_axis(x[tuple(corner)], indices, axis), 0, 0)


@given(st.data(), shapes(1, sizes=filled), shapes(0, 2, max_size=40), types, index_types, seeds)
def test_gather_nd(data, shape, count, dtype, index_type, seed):
    batch = data.draw(st.integers(0, len(shape) - 1))
    depth = data.draw(st.integers(1, len(shape) - batch))
    x, outer = random_array(shape, dtype, seed), shape[:batch] + count
    columns = [random_indices(outer, size, index_type, seed + size) for size in shape[batch : batch + depth]]
    expected = np.asarray(x[(*np.indices(outer)[:batch], *columns)], x.dtype)
    assert_close(Op("GatherND", batch_dims=batch)(x, np.stack(columns, -1)), expected, 0, 0)


@pytest.mark.parametrize(
    "op, shape, indices, message",
    [
        (Op("Gather"), (), 0, "does not exist in a scalar"),
        (Op("Gather", axis=2), (2, 2), 0, r"Valid axes are -2\.\.1"),
        (Op("Gather"), (0, 2), 0, "An empty axis has no valid index"),
        (Op("Gather"), (3, 0), 3, "index 3"),
        (Op("Gather"), (3,), np.float32(0), "has type float"),
        (Op("GatherElements"), (2, 2), [[0, 0, 0]], "no larger on any axis but 0"),
        (Op("GatherElements"), (2, 2), [0], "same rank"),
        (Op("GatherElements", axis=1), (2, 2), [[2]], "index 2"),
        (Op("GatherND"), (4, 2), [[3, 1], [3, 2]], r"index 2 at x1\[1, 1\] is outside axis 1"),
        (Op("GatherND"), (2,), [[0, 0]], "does not suit"),
        (Op("GatherND", batch_dims=1), (2, 2), [[0]], "1 equal batch axes"),
    ],
)
def test_errors(op, shape, indices, message):
    with pytest.raises(ortolan.Error, match=message):
        op(random_array(shape), np.asarray(indices))
