"""The operators that rearrange a tensor without looking at its elements."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close, run_ortolan

types = st.sampled_from(["float32", "bool", "float16", "int64", "complex128", "object", ml_dtypes.float8_e5m2])
MAX, MIN = 2**63 - 1, -(2**63)


@st.composite
def tensors(draw, min_rank=0, max_rank=4):
    return with_layout(random_array(draw(shapes(min_rank, max_rank)), draw(types), draw(seeds)), draw(layouts))


def axis_of(x):
    return st.integers(-x.ndim, x.ndim - 1)


def ints(*values):
    return np.array(values, np.int64)


def assert_same(got, expected):
    assert_close(got, expected, 0, 0)


@given(st.data(), tensors())
def test_reshape(data, x):
    shape = data.draw(st.permutations([*x.shape, 1]))
    assert_same(Op("Reshape", allowzero=1)(x, ints(*shape)), x.reshape(shape))
    if x.size and x.ndim:
        assert_same(Op("Reshape", opset=7)(x, ints(0, -1)), x.reshape(len(x), -1))


@pytest.mark.parametrize(
    "shape, target, expected",
    [((1, 1), (), ()), ((), (-1, 1), (1, 1)), ((0, 3), (-1, 6), (0, 6)), ((2, 0), (0, 0, 7), (2, 0, 7))],
)
def test_reshape_scalars_and_empty_tensors(shape, target, expected):
    assert Op("Reshape")(random_array(shape), ints(*target)).shape == expected


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "stepped"])
def test_every_bit_is_kept(layout):
    bits = np.array([[0x7F800001, 0xFFC12345, 0x80000000], [1, 0x7F800000, 0x007FFFFF]], np.uint32)
    x = with_layout(bits, layout).view(np.float32)
    assert_same(Op("Reshape")(x, ints(-1)).view(np.uint32), bits.ravel())
    assert_same(Op("Expand")(x, ints(2, 1, 1)).view(np.uint32), np.stack([bits, bits]))
    assert_same(Op("Gather", axis=1)(x, ints(2, 1, 0)).view(np.uint32), bits[:, ::-1])


@given(st.data(), shapes(), types, layouts)
def test_expand_broadcasts_both_ways(data, shape, dtype, layout):
    part = st.tuples(*(st.sampled_from([size, 1]) for size in shape))
    own, target = (data.draw(part)[data.draw(st.integers(0, len(shape))) :] for _ in range(2))
    x = with_layout(random_array(own, dtype), layout)
    assert_same(Op("Expand")(x, ints(*target)), np.broadcast_to(x, np.broadcast_shapes(own, target)))


@given(st.data(), tensors(0, 3))
def test_tile(data, x):
    repeats = data.draw(st.lists(st.sampled_from([1, 2, 3, 0]), min_size=x.ndim, max_size=x.ndim))
    assert_same(Op("Tile")(x, ints(*repeats)), np.tile(x, repeats))


@given(st.data(), tensors())
def test_transpose(data, x):
    order = data.draw(st.permutations(range(x.ndim)))
    assert_same(Op("Transpose", perm=order or None)(x), x.transpose(order))
    assert_same(Op("Transpose")(x), x.T)


@given(st.data(), tensors())
def test_unsqueeze_squeeze_and_flatten(data, x):
    axes = data.draw(st.permutations(range(-2, x.ndim)))[:2]
    wider = np.expand_dims(x, axes)
    assert_same(Op("Unsqueeze")(x, ints(*axes)), wider)
    assert_same(Op("Unsqueeze", opset=11, axes=axes)(x), wider)
    assert_same(Op("Squeeze")(wider, ints(*axes)), x)
    assert_same(Op("Squeeze", opset=11, axes=axes)(wider), x)
    assert_same(Op("Squeeze")(wider), x.squeeze())
    cut = data.draw(st.integers(-x.ndim, x.ndim))
    assert_same(
        Op("Flatten", axis=cut)(x), x.reshape(np.prod(x.shape[:cut], dtype=int), np.prod(x.shape[cut:], dtype=int))
    )


@given(tensors(), st.integers(-6, 6), st.integers(-6, 6))
def test_shape_and_size(x, start, end):
    assert_same(Op("Shape", start=start, end=end)(x), ints(*x.shape[start:end]))
    assert_same(Op("Size")(x), np.int64(x.size))


bounds = st.integers(-12, 12) | st.sampled_from([MAX, MIN, 2**31 - 1, -(2**31), 10**9])


@given(st.data(), tensors(1), bounds, bounds, st.sampled_from([1, -1, 2, -3, MAX, MIN]))
def test_slice(data, x, start, end, step):
    axis = data.draw(axis_of(x))
    # ONNX clamps a start before the axis to its first element, where Python gives nothing.
    positions = range(x.shape[axis])[max(start, -x.shape[axis]) : None if end == MAX else end : step]
    assert_same(Op("Slice")(x, ints(start), ints(end), ints(axis), ints(step)), x.take(ints(*positions), axis))
    assert_same(Op("Slice", opset=9, starts=[start], ends=[end])(x), x[start:end])


def test_slice_on_several_axes_with_int32():
    x = random_array((4, 5, 6))
    assert_same(Op("Slice")(x, *np.int32([[-1, 1], [0, 9], [2, 0], [-2, 2]])), x[1:9:2, :, -1:0:-2])


@given(st.data(), tensors(1))
def test_split_and_concat(data, x):
    axis = data.draw(axis_of(x))
    cuts = sorted(data.draw(st.lists(st.integers(0, x.shape[axis]), min_size=1, max_size=20)))
    parts = np.split(x, cuts, axis)
    sizes = [part.shape[axis] for part in parts]
    assert_same(Op("Split", axis=axis, outputs=len(parts))(x, ints(*sizes)), parts)
    assert_same(Op("Split", axis=axis, outputs=len(parts), opset=11, split=sizes)(x), parts)
    assert_same(Op("Concat", axis=axis)(*parts), x)


def test_split_into_equal_parts():
    x = np.arange(8)
    assert_same(Op("Split", outputs=3, num_outputs=3)(x), [x[:3], x[3:6], x[6:]])
    assert_same(Op("Split", outputs=2, opset=13)(x), [x[:4], x[4:]])


@given(shapes(2), st.sampled_from(["float32", "bool", "complex128"]), bounds, st.booleans())
def test_trilu(shape, dtype, k, upper):
    x = random_array(shape, dtype)
    assert_same(Op("Trilu", upper=upper)(x, k), (np.triu if upper else np.tril)(x, np.clip(k, -99, 99)))


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("block, layout", [(1, "reversed"), (2, "contiguous"), (3, "transposed"), (4, "stepped")])
def test_depth_and_space(mode, block, layout):
    deep = with_layout(random_array((2, 3 * block**2, 5, 9)), layout)
    op = Op("DepthToSpace", blocksize=block, mode=mode)
    wide = op.reference(deep)
    assert_same(op(deep), wide)
    assert_same(Op("SpaceToDepth", blocksize=block, mode=mode)(with_layout(wide, layout)), deep)


@given(tensors(2), seeds)
def test_reverse_sequence(x, seed):
    lengths = np.random.default_rng(seed).integers(0, x.shape[1] + 1, len(x))
    expected = x.copy()
    for batch, length in enumerate(lengths):
        expected[batch, :length] = x[batch, :length][::-1]
    assert_same(Op("ReverseSequence", batch_axis=0, time_axis=1)(x, lengths), expected)
    assert_same(Op("ReverseSequence")(x.swapaxes(0, 1), lengths), expected.swapaxes(0, 1))


@pytest.mark.parametrize(
    "op, arguments, message",
    [
        (Op("Reshape"), [[4, 2]], r"from \[2, 3\] \(6 elements\) to \[4, 2\]"),
        (Op("Reshape"), [[4, -1]], "must stay the same"),
        (Op("Reshape"), [[-1, -1]], "at most one -1"),
        (Op("Reshape"), [[-2, -3]], "not valid"),
        (Op("Reshape"), [[2, 3, 0]], "Set allowzero"),
        (Op("Reshape", allowzero=1), [[0, -1]], "decide any -1"),
        (Op("Reshape"), [[2**62, 4, 6]], "overflow"),
        (Op("Reshape"), [np.int32([6])], "has type int32"),
        (Op("Expand"), [[4, 3]], r"\[2, 3\] and \[4, 3\] do not broadcast"),
        (Op("Expand"), [[-1, 1, 1]], "negative size"),
        (Op("Expand"), [[2**62, 1, 1]], "overflow"),
        (Op("Expand"), [[2**50, 1, 1]], "cannot allocate"),
        (Op("Tile"), [[2]], "one for each of the 2 axes"),
        (Op("Tile"), [[MAX, 1]], "overflow"),
        (Op("Transpose", perm=[0, 0]), [], "twice"),
        (Op("Transpose", perm=[0]), [], "each of the 2 axes"),
        (Op("Squeeze"), [[1]], "has size 3"),
        (Op("Unsqueeze"), [[3]], r"Valid axes are -3\.\.2"),
        (Op("Unsqueeze", opset=11), [], "'axes' is missing"),
        (Op("Flatten", axis=3), [], r"Valid axes are -2\.\.2"),
        (Op("Slice"), [[0], [1], [0], [0]], "step on axis 0 is 0"),
        (Op("Slice"), [[0, 0], [1]], "2 starts, 1 ends"),
        (Op("Slice"), [[0, 0], [1, 1], [1, -1]], "twice"),
        (Op("Split", outputs=2), [[1, 2]], "add up to 3"),
        (Op("Split", outputs=2), [[3, -1]], "size -1"),
        (Op("Split", outputs=2, axis=1, opset=13), [], "add up to 2"),
        (Op("Split", outputs=2, num_outputs=3), [], "num_outputs is 3"),
        (Op("Concat", axis=0), [random_array((2, 4))], r"\[2, 3\] and 'x1' of shape \[2, 4\]"),
        (Op("DepthToSpace", blocksize=0), [], "1 or more"),
        (Op("SpaceToDepth", blocksize=2), [], "4 axes"),
        (Op("ReverseSequence"), [[0, 1, 3]], r"length 3 at x1\[2\]"),
    ],
)
def test_errors(op, arguments, message):
    with pytest.raises(ortolan.Error, match=message):
        op(random_array((2, 3)), *(np.asarray(argument) for argument in arguments))


def test_an_empty_list_is_as_good_as_none():
    x, attribute = np.arange(6).reshape(1, 6, 1), Op("Squeeze", opset=11)
    model, feeds = attribute.model(x, dynamic=True)
    model.graph.node[0].attribute.add(name="axes", type=onnx.AttributeProto.INTS)
    assert_same(run_ortolan(model, feeds)[0], x.squeeze())
    assert_same(Op("Squeeze")(x, ints()), x.squeeze())
    assert_same(Op("Split", opset=13, outputs=2, axis=1)(x, ints())[1], x[:, 3:])


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_the_largest_end_is_the_far_end_in_both_directions(end):
    x = np.arange(7)
    assert_same(Op("Slice")(x, ints(-2), ints(end), ints(0), ints(-2)), x[-2::-2])
