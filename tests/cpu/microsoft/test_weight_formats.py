"""Weights as bitsandbytes, GGUF and MatMulFpQ4 store them, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

from support.graphs import Plan
from support.microsoft import check, floats, microsoft, refuses
from support.models import assert_close, element_type, open_session, run_ortolan


def random_bytes(*shape, below=256):
    return np.random.default_rng(sum(shape)).integers(0, below, shape, "u1")


def bnb4(depth, columns, block_size=16, quant_type=1):
    """The codes, the scales and the attributes."""
    count = depth * columns
    attributes = {"K": depth, "N": columns, "block_size": block_size, "quant_type": quant_type}
    return random_bytes(-(-count // 2)), abs(floats(-(-count // block_size))), attributes


@pytest.mark.parametrize("quant_type", [0, 1])
def test_each_level_of_bnb4(quant_type):
    op = microsoft("MatMulBnb4", K=1, N=16, block_size=16, quant_type=quant_type)
    inputs = np.float32([[1]]), np.arange(8, dtype="u1") * 34 + 1, np.float32([1])
    assert_close(op(*inputs), op.onnxruntime(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("rows", [(), (1,), (0,), (2, 19)])
@pytest.mark.parametrize(("depth", "columns", "block_size"), [(64, 32, 64), (37, 71, 16), (3, 5, 256), (160, 300, 32)])
def test_bnb4(rows, depth, columns, block_size):
    codes, scales, attributes = bnb4(depth, columns, block_size)
    op, x = microsoft("MatMulBnb4", **attributes), floats(*rows, depth)
    assert_close(op(x, codes, scales), op.onnxruntime(x, codes, scales), atol=2e-5)


def test_bnb4_for_a_backward_pass():
    codes, scales, attributes = bnb4(37, 21)
    weights = microsoft("MatMulBnb4", **attributes).onnxruntime(np.eye(37, dtype="f4"), codes, scales).T
    op = microsoft("MatMulBnb4", transB=0, training_mode=1, **attributes)
    assert_close(op(floats(4, 21), codes, scales), floats(4, 21) @ weights, atol=1e-5)


def test_bnb4_errors():
    codes, scales, attributes = bnb4(8, 5)
    refuses("take 8 features", "MatMulBnb4", floats(2, 7), codes, scales, **attributes)
    refuses("need 20 elements", "MatMulBnb4", floats(2, 8), codes[1:], scales, **attributes)
    refuses("need 3 elements", "MatMulBnb4", floats(2, 8), codes, scales[1:], **attributes)
    refuses("'quant_type' is 2", "MatMulBnb4", floats(2, 8), codes, scales, **attributes | {"quant_type": 2})


@pytest.mark.parametrize("has_zero_points", [0, 1])
@pytest.mark.parametrize("depth", [64, 45])
def test_fpq4(has_zero_points, depth):
    columns, x = 19, floats(2, 3, depth)
    codes, zero_points = random_bytes(columns, 2, 32, below=16), random_bytes(columns, 2, 1, below=16)
    scales = floats(columns, 2, 1)
    parts = scales.view("u1"), zero_points[..., :has_zero_points], codes[..., :16] | codes[..., 16:] << 4
    op = microsoft("MatMulFpQ4", blk_quant_type=has_zero_points)
    inputs = x, np.concatenate(parts, 2).ravel(), np.array([depth, columns])
    weights = (codes.astype("f4") - (zero_points if has_zero_points else 8)) * scales
    model, feeds = op.model(*inputs, constants=True)
    expected = x @ weights.reshape(columns, -1)[:, :depth].T
    for optimize in False, True:
        assert_close(run_ortolan(model, feeds, optimize=optimize), [expected], atol=1e-4)
    assert Plan(open_session(model)).linears == [("blocks", 1)]
    try:
        assert_close(op.onnxruntime(*inputs), expected, atol=1e-4)
    except Exception as error:  # ONNX Runtime has this operator only with AVX-512.
        if "hardware" not in str(error) and "not yet supported" not in str(error):
            raise


def test_fpq4_errors():
    op, inputs = microsoft("MatMulFpQ4"), (floats(1, 32), random_bytes(20), np.array([32, 1]))
    with pytest.raises(Exception, match="has 20 bytes, but 32 x 1 weights need 21"):
        run_ortolan(*op.model(*inputs, constants=True))
    with pytest.raises(Exception, match="Make both initializers"):
        run_ortolan(*op.model(*inputs))


# For each number of a format, the bytes of 256 elements.
ROW_BYTES = {0: 1024, 1: 512, 2: 144, 6: 176, 8: 272, 13: 176, 14: 210, 16: 66, 17: 74, 18: 98, 20: 144, 22: 82}
ROW_BYTES |= {23: 136, 30: 512, 42: 72}


@pytest.mark.parametrize("packed_type", ROW_BYTES)
def test_gather_packed(packed_type):
    table = random_bytes(5, 9 * ROW_BYTES[packed_type])
    table[:, 1::2] &= 0xBF  # No float is then large or NaN.
    indices = np.array([[4, 0, 2], [-1, 5, 2]], "i8" if packed_type % 2 else "i4")
    options = {"K": 9 * 256, "packed_type": packed_type, "output_dtype": element_type("f4")}
    check("GatherPacked", table, indices, rtol=1e-6, atol=0, **options)


def test_the_types_that_gather_packed_gives():
    table, options = floats(3, 4), {"K": 4, "packed_type": 0}
    check("GatherPacked", table.view("u1"), np.int64(1), output_dtype=element_type("f2"), **options)
    assert_close(microsoft("GatherPacked", **options)(table.view("u1"), 1), table[1].astype(ml_dtypes.bfloat16))


def test_gather_packed_errors():
    table = random_bytes(2, 18)
    refuses("packed_type is 40", "GatherPacked", table, 0, K=64, packed_type=40)
    refuses("multiple of 32", "GatherPacked", table, 0, K=33, packed_type=2)
    refuses(r"Give it shape \[2, 36\]", "GatherPacked", table, 0, K=64, packed_type=2)
    refuses("no rows", "GatherPacked", table[:0], 0, K=32, packed_type=2)
