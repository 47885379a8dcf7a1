"""MatMulNBits and GatherBlockQuantized."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.arrays import random_array, seeds
from support.low_bits import BlockWeights, pack_codes
from support.models import Op, assert_close, make_model, run_onnxruntime, run_ortolan


def matmul_nbits(weights, **attributes):
    return Op("MatMulNBits", opset=21, domain="com.microsoft", **weights.attributes | attributes)


def rounded(a, group):
    """`a` with each group of elements rounded to 8 bits."""
    padded = np.pad(a, [(0, 0), (0, -a.shape[1] % group)])
    groups = padded.reshape(-1, group)
    largest = np.abs(groups).max(axis=1, keepdims=True, initial=0)
    return (np.rint(groups * (127 / largest)) * (largest / 127)).reshape(padded.shape)[:, : a.shape[1]]


@given(
    rows=st.sampled_from([1, 0, 3, 4, 9, 200]),
    depth=st.sampled_from([32, 1, 16, 50, 129, 530]),
    columns=st.sampled_from([16, 1, 15, 33, 150]),
    bits=st.sampled_from([4, 2, 8]),
    block=st.sampled_from([32, 16, 64, 256]),
    zero_points=st.sampled_from([None, "packed", "float"]),
    level=st.sampled_from([4, 0]),
    biased=st.booleans(),
    seed=seeds,
)
def test_product_follows_the_formula(rows, depth, columns, bits, block, zero_points, level, biased, seed):
    weights = BlockWeights(depth, columns, bits, block, zero_points, seed)
    a, bias = random_array((rows, depth), seed=seed), random_array((columns,)) if biased else None
    seen = rounded(a, min(block, 32)) if level == 4 else a
    expected = seen.astype("f8") @ weights.dequantized + (bias if biased else 0)
    got = matmul_nbits(weights, accuracy_level=level)(a, *weights.inputs, None, bias)
    assert_close(got, expected.astype("f4"), atol=2e-5)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed"])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_product_agrees_with_onnxruntime(bits, zero_points, dtype):
    weights = BlockWeights(96, 20, bits, 32, zero_points, dtype=dtype)
    op, inputs = matmul_nbits(weights), (random_array((2, 3, 96), dtype), *weights.inputs)
    assert_close(op(*inputs), op.onnxruntime(*inputs), atol=1e-5 if dtype == "f4" else 1e-2)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("sign", [1, -1])
def test_extreme_integers_do_not_saturate(bits, sign):
    codes, ones = np.full((16, 2, 8 * bits), 255, "u1"), np.ones((16, 2), "f4")
    op = Op("MatMulNBits", domain="com.microsoft", K=128, N=16, bits=bits, block_size=64, accuracy_level=4)
    got = op(np.full((5, 128), sign * 127, "f4"), codes, ones, 0 * ones)
    assert_close(got, np.full((5, 16), sign * 127 * 128 * (2**bits - 1), "f4"), rtol=0, atol=0)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_row_does_not_depend_on_the_others(level, bits):
    weights, a = BlockWeights(603, 70, bits), random_array((13, 603))
    a[2, 5], a[3] = np.nan, 0
    op = matmul_nbits(weights, accuracy_level=level)
    together = op(a, *weights.inputs)
    assert np.isnan(together[2]).all()
    assert not together[3].any()
    for rows in (0, 7, 12, slice(0, 2), slice(4, 7), slice(9, 13)):
        assert_close(op(a[rows], *weights.inputs), together[rows], rtol=0, atol=0)


def test_blocks_may_be_given_for_each_position():
    # ONNX Runtime ignores packed zero points here.
    weights, a = BlockWeights(64, 18, block=16, zero_points="float"), random_array((3, 64))
    blocks = np.random.default_rng(0).integers(0, 4, 64).astype("i4")
    op = matmul_nbits(weights)
    assert_close(op(a, *weights.inputs, blocks), op.onnxruntime(a, *weights.inputs, blocks), atol=1e-5)
    with pytest.raises(Exception, match=r"names block 4 at position \d+, but the blocks are 0..3"):
        op(a, *weights.inputs, blocks + 1)


def test_empty_weights_leave_the_bias():
    op, bias = matmul_nbits(BlockWeights(32, 3)), random_array((3,))
    got = op(random_array((2, 32)), np.zeros((0, 1, 16), "u1"), np.zeros(0, "f4"), None, None, bias)
    assert_close(got, np.stack([bias, bias]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, "'bits' is 3"),
        ({"block_size": 24}, "'block_size' is 24"),
        ({"K": 60}, r"shape \[2, 64\], but the weights take 60 features"),
        ({"N": 9}, "need 32 elements for each of 9 columns"),
        ({"weight_prepacked": 1}, "a layout for GPUs"),
    ],
)
def test_product_errors(change, message):
    weights = BlockWeights(64, 8)
    with pytest.raises(Exception, match=message):
        run_ortolan(*matmul_nbits(weights, **change).model(random_array((2, 64)), *weights.inputs, constants=True))


def check_gather(op, *inputs):
    """With the table as a feed, and as a constant."""
    model, feeds = op.model(*inputs, constants=True)
    from_feed = run_ortolan(model, feeds)
    arrays = {f"x{k}": array for k, array in enumerate(inputs)}
    indices = {"x1": arrays.pop("x1")}
    model = make_model(list(model.graph.node), indices, ["y0"], arrays, opset=21)
    assert_close(run_ortolan(model, indices), from_feed, rtol=0, atol=0)
    assert_close(from_feed, run_onnxruntime(model, indices), atol=1e-3)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_bytes(bits, has_zero_points):
    random = np.random.default_rng(0)
    data, zeros = (pack_codes(random.integers(0, 2**bits, (20, size)), bits) for size in (48, 3))
    op = Op("GatherBlockQuantized", domain="com.microsoft", bits=bits, block_size=16)
    check_gather(op, data, np.array([[3, -1], [0, 20]]), random_array((20, 3)), *[zeros][:has_zero_points])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (-1, 0), (2, 2)])
def test_gather_from_nibbles(dtype, gather_axis, quantize_axis):
    shape = [17, 18, 35]
    blocks = [-(-size // 16) if axis == quantize_axis else size for axis, size in enumerate(shape)]
    data, zeros = (np.random.default_rng(0).integers(0, 16, each).astype(dtype) for each in (shape, blocks))
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    op = Op("GatherBlockQuantized", domain="com.microsoft", **attributes)
    check_gather(op, data, np.array([16, -2, 0], "i4"), random_array(blocks, "f2"), zeros)


def test_gather_from_narrow_floats():
    data, scale = random_array((5, 7), ml_dtypes.float8_e4m3fn), np.full((1, 1), 3, "f4")
    op = Op("GatherBlockQuantized", domain="com.microsoft", block_size=0)
    assert_close(op(data, np.array([4, 1]), scale), data[[4, 1]].astype("f4") * 3)


def test_gather_checks_its_scales():
    op = Op("GatherBlockQuantized", domain="com.microsoft", block_size=16)
    with pytest.raises(Exception, match=r"'x2'.*\[4, 1\].*\[4, 2\]"):
        op(np.zeros((4, 16), "u1"), np.array([0]), np.ones((4, 1), "f4"))
