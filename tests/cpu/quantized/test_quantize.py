import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import ortolan
from support.arrays import random_array
from support.models import Op, assert_close, element_type

INTEGERS = ["i1", "u1", "i2", "u2", ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn, ml_dtypes.float6_e3m2fn]
# The input's shape, the scale's, and the attributes.
GRANULARITIES = [
    ((), (), {}),
    ((0, 3), (3,), {}),
    ((5, 67), (1,), {}),
    ((3, 4, 701), (4,), {}),
    ((400, 7, 9), (7,), {}),
    ((3, 900, 5), (900,), {}),
    ((45, 67), (67,), {"axis": -1}),
    ((9, 7, 40), (9, 3, 40), {"block_size": 3}),
    ((50, 70), (50, 3), {"block_size": 32}),
]


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize(("shape", "scale_shape", "attributes"), GRANULARITIES)
def test_each_type_and_granularity(dtype, shape, scale_shape, attributes):
    random = np.random.default_rng(0)
    x = np.asarray(random.normal(0, 20, shape), "f4")
    scale = np.asarray(random.uniform(0.1, 9, scale_shape), "f4")
    zero = np.asarray(random.integers(0, 2 if dtype in INTEGERS else 1, scale_shape)).astype(dtype)
    quantize, dequantize = Op("QuantizeLinear", **attributes), Op("DequantizeLinear", **attributes)
    q = quantize(x, scale, zero)
    assert_close(q, quantize.reference(x, scale, zero), rtol=0, atol=0)
    assert_close(dequantize(q, scale, zero), dequantize.reference(q, scale, zero), rtol=0, atol=0)


@pytest.mark.parametrize("scale", [np.float32(2), np.full(8, 2, "f4")])
def test_ties_round_to_even_before_the_zero_point_is_added_and_the_rest_saturates(scale):
    x = np.array([[1, 3, -1, -3, 1e30, np.inf, -np.inf, np.nan]], "f4")
    y = Op("QuantizeLinear")(x, scale, np.full(np.shape(scale), 1, "i1"))
    assert y.tolist() == [[1, 3, 1, -1, 127, 127, -128, -128]]


def test_precision_decides_the_division():
    x, scale = np.float32([2049]), np.float32(1)
    int16 = onnx.TensorProto.INT16
    assert Op("QuantizeLinear", output_dtype=int16)(x, scale) == 2049
    assert Op("QuantizeLinear", output_dtype=int16, precision=onnx.TensorProto.FLOAT16)(x, scale) == 2048
    assert Op("QuantizeLinear", output_dtype=int16)(x, np.float16(1)) == 2048
    assert Op("QuantizeLinear")(np.int32([2**25 + 1]), np.int32(2**26)) == 1


@pytest.mark.parametrize("dtype", ["f4", "f2", ml_dtypes.bfloat16])
def test_the_type_of_a_dequantized_tensor(dtype):
    x, expected = np.int32([-7, 100]), np.array([-3.5, 50]).astype(dtype)
    assert_close(Op("DequantizeLinear")(x, np.array(0.5).astype(dtype)), expected)
    scale = np.array(0.5).astype(ml_dtypes.float8_e8m0fnu)
    assert_close(Op("DequantizeLinear", output_dtype=element_type(dtype))(x, scale), expected)


@pytest.mark.parametrize("x", [random_array((3, 33333)), abs(random_array((7,))), -np.ones(9, "f4"), np.zeros(3, "f4")])
def test_dynamic_quantization(x):
    op = Op("DynamicQuantizeLinear", outputs=3)
    assert_close(op(x), op.reference(x), rtol=0, atol=0)


def test_dynamic_quantization_of_nothing():
    y, scale, zero = Op("DynamicQuantizeLinear", outputs=3)(np.zeros((0, 2), "f4"))
    assert (y.shape, scale, zero) == ((0, 2), 1, 0)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_each_packed_format(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = np.random.default_rng(0).integers(0, 256, 38 * size, "u1")
    op = Op("DequantizePacked", format=name, shape=[19, 2 * elements])
    assert_close(op(x), op.reference(x), rtol=0, atol=0)


X = np.zeros((2, 6), "f4")


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (Op("QuantizeLinear"), (X, np.ones(5, "f4")), r"has shape \[5\].*scales of shape \[6\]"),
        (Op("QuantizeLinear", block_size=4), (X, np.ones((2, 3), "f4")), r"scales of shape \[2, 2\]"),
        (Op("QuantizeLinear", block_size=-1), (X, np.float32(1)), "block_size is -1"),
        (Op("QuantizeLinear", axis=2), (X, np.ones(6, "f4")), "axis 2"),
        (Op("QuantizeLinear"), (X, np.ones(6, "f4"), np.ones(2, "u1")), r"\[2\]"),
        (Op("QuantizeLinear", output_dtype=3), (X, np.float32(1), np.uint8(0)), "int8, but the zero point"),
        (Op("DequantizePacked", format="q4", shape=[32]), (np.zeros(18, "u1"),), "'q4'.*gguf:q4_0"),
        (Op("DequantizePacked", format="gguf:q4_0", shape=[30]), (np.zeros(18, "u1"),), "multiple of 32"),
        (Op("DequantizePacked", format="gguf:q4_0", shape=[32]), (np.zeros(17, "u1"),), r"\[17\]"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        op(*inputs)
