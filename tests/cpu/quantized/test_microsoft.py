"""The quantized operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest

import ortolan
from support.arrays import random_array
from support.models import Op, assert_close, run_ortolan, without_shapes
from support.quantized import random_bytes, random_scales

f4, u1, i1 = np.float32, np.uint8, np.int8
IMAGE = (random_bytes((2, 5, 6, 7), "u1"), f4(0.03), u1(120))
OTHER = (random_bytes((2, 5, 6, 7), "u1", 1), f4(0.02), u1(140))
SIGNED = (random_bytes((2, 5, 6, 7), "i1"), f4(0.03), i1(-3))
RESULT, FRACTION = (f4(0.05), u1(100)), (f4(1 / 256), u1(0))
# Weights small enough that ONNX Runtime's sums do not saturate.
A, B, B_SCALE = random_bytes((9, 24), "u1"), random_bytes((24, 10), "i1", spread=15), random_scales(10, 0.002)
B_ZERO, BIAS, C = np.zeros(10, "i1"), random_array((10,)), np.arange(10, dtype="i4") * 900
PROJECTION = (A.reshape(3, 3, 24), random_bytes((24, 24), "i1", spread=15), random_array((24,)), f4(0.01), f4(0.01))


def microsoft(op_type, **attributes):
    op = Op(op_type, opset=21, domain="com.microsoft", outputs=attributes.pop("outputs", 1))
    op.make_node.keywords.update(attributes)
    return op


def each_way(op, inputs):
    yield run_ortolan(*op.model(*inputs), optimize=False)
    yield run_ortolan(*op.model(*inputs, dynamic=True, constants=True), threads=2)
    yield run_ortolan(*without_shapes(*op.model(*inputs, constants=True)))


@pytest.mark.parametrize(
    ("op_type", "attributes", "inputs"),
    [
        ("DynamicQuantizeMatMul", {}, (random_array((2, 9, 24)), B, B_SCALE, B_ZERO, BIAS)),
        ("DynamicQuantizeMatMul", {}, (random_array((9, 24)), B, f4(0.01))),
        ("DynamicQuantizeMatMul", {}, (random_array((24,)), B, B_SCALE[None])),
        ("MatMulIntegerToFloat", {}, (A, B, f4(0.02), B_SCALE, u1(99), B_ZERO, BIAS)),
        ("QAttention", {"num_heads": 2}, (*PROJECTION, np.int32([3, 1, 2]), u1(128), i1(0))),
        ("QAttention", {"num_heads": 2, "unidirectional": 1}, PROJECTION),
        ("QGemm", {"alpha": 0.5}, (A, f4(0.02), u1(99), B, B_SCALE, B_ZERO, C)),
        ("QGemm", {"transB": 1}, (A, f4(0.02), u1(99), B.T, B_SCALE, B_ZERO, C, *RESULT)),
        ("QGemm", {"transA": 1}, (A.T, f4(0.02), u1(99), B, f4(0.002), i1(0), None, *RESULT)),
        ("QLinearAdd", {}, (*IMAGE, *OTHER, *RESULT)),
        ("QLinearAdd", {}, (*SIGNED, *SIGNED, f4(0.05), i1(7))),
        ("QLinearMul", {}, (*IMAGE, OTHER[0][0, 0, 0], *OTHER[1:], *RESULT)),
        ("QLinearSigmoid", {}, (*IMAGE, *FRACTION)),
        ("QLinearLeakyRelu", {"alpha": 0.2}, (*IMAGE, *RESULT)),
        ("QLinearSoftmax", {"axis": 1, "opset": 13}, (*IMAGE, *FRACTION)),
        ("QLinearSoftmax", {"axis": 2, "opset": 11}, (*IMAGE, *FRACTION)),
        ("QLinearAveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}, (*IMAGE, *RESULT)),
        ("QLinearAveragePool", {"kernel_shape": [8, 9], "strides": [3, 3]}, (*IMAGE, *RESULT)),
        (
            "QLinearAveragePool",
            {"kernel_shape": [4, 9], "strides": [3, 3], "ceil_mode": 1, "count_include_pad": 1},
            (*IMAGE, *RESULT),
        ),
        ("QLinearGlobalAveragePool", {"channels_last": 1}, (*IMAGE, *RESULT)),
        ("QLinearConcat", {"axis": 1}, (*IMAGE[1:], *IMAGE, *OTHER)),
        ("QLinearWhere", {}, (random_array((6, 7), "?"), *IMAGE, *OTHER, *RESULT)),
        ("QuantizeLinear", {}, (random_array((4, 5)), f4(0.01), np.uint16(500))),
        ("DequantizeLinear", {}, IMAGE),
    ],
)
def test_against_onnxruntime(op_type, attributes, inputs):
    op = microsoft(op_type, **attributes)
    expected = op.onnxruntime(*inputs)
    for (got,) in each_way(op, inputs):
        assert got.dtype == expected.dtype
        assert_close(got.astype("f4"), expected.astype("f4"), atol=1e-5 if got.dtype == "f4" else 1)


def test_softmax_has_a_whole_number_of_steps():
    op, inputs = microsoft("QLinearSoftmax", axis=1, opset=13), (*IMAGE, f4(0.07), u1(3))
    for (got,) in each_way(op, inputs):
        assert_close(got, op.onnxruntime(*inputs))


def test_reduce_mean():
    expected = np.rint((IMAGE[0].mean((1, 3)) - 120) * 0.03 / 0.05) + 100
    for (got,) in each_way(microsoft("QLinearReduceMean", axes=[1, -1], keepdims=0), (*IMAGE, *RESULT)):
        assert_close(got.astype("f8"), expected, atol=1)


def lstm_case(steps=5, batch=3, features=6, size=4, dtype="i1", per_column=False):
    """The quantized inputs, and those of the float LSTM that they stand for."""
    shape = (2, 4 * size) if per_column else (2,)
    x, bias = random_array((steps, batch, features)), random_array((2, 8 * size))
    weights = [random_bytes((2, depth, 4 * size), dtype, depth) for depth in (features, size)]
    scale, zero = random_scales(shape, 0.002), random_bytes(shape, dtype, 1, spread=9)
    floats = [((w.astype("f4") - zero.reshape(2, 1, -1)) * scale.reshape(2, 1, -1)).swapaxes(1, 2) for w in weights]
    return (x, *weights, bias, None, None, None, None, scale, zero, scale, zero), (x, *floats, bias)


def lstm(size=4):
    return microsoft("DynamicQuantizeLSTM", outputs=3, hidden_size=size, direction="bidirectional")


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize(("batch", "features", "size"), [(3, 6, 4), (1, 70, 40), (14, 33, 36), (2, 0, 4)])
def test_lstm_within_the_error_of_quantized_activations(batch, features, size, dtype, per_column):
    inputs, floats = lstm_case(5, batch, features, size, dtype, per_column)
    expected = Op("LSTM", outputs=3, hidden_size=size, direction="bidirectional")(*floats)
    plain, optimized, _ = each_way(lstm(size), inputs)
    assert_close(plain, expected, atol=0.03)
    assert_close(optimized, plain, atol=0, rtol=0)


@pytest.mark.parametrize("lengths", [None, [5, 2, 4] * 3, [1, 3, 2] * 3])
def test_lstm_against_onnxruntime(lengths):
    inputs = list(lstm_case(batch=9, dtype="u1")[0])
    inputs[0][4, 1] *= 9
    inputs[4] = lengths and np.int32(lengths)
    inputs[5:8] = random_array((2, 9, 4)), random_array((2, 9, 4)), random_array((2, 12))
    for got in each_way(lstm(), inputs):
        assert_close(got, lstm().onnxruntime(*inputs), atol=1e-5)


def test_lstm_passes_on_a_nan():
    (x, *rest), _ = lstm_case()
    x[0, 1, 2] = np.nan
    _, hidden, _ = next(each_way(lstm(), (x, *rest)))
    assert np.isnan(hidden).all((0, 2)).tolist() == np.isnan(hidden).any((0, 2)).tolist() == [False, True, False]


def test_lstm_names_scales_of_the_wrong_shape():
    inputs = list(lstm_case()[0])
    inputs[10] = random_scales((2, 15), 0.002)
    with pytest.raises(ortolan.Error, match=r"\[2, 15\].*\[2, 16\]"):
        next(each_way(lstm(), inputs))


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("has_segments", [False, True])
def test_embedding(dtype, has_segments):
    ids = np.array([[3, 6, 1, 0], [2, 5, 0, 0]], "i4")
    shapes = [(7, 8), (9, 8), (2, 8), (8,), (8,)]
    tables = [random_bytes(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    scales, zeros = list(random_scales(5, 0.02)), list(random_bytes((5,), dtype, spread=20))
    if not has_segments:
        tables[2] = scales[2] = zeros[2] = None
    inputs = (ids, ids % 2 if has_segments else None, *tables, np.sign(ids), *scales, *zeros)
    op = microsoft("QEmbedLayerNormalization", outputs=2, epsilon=1e-5)
    for got in each_way(op, inputs):
        assert_close(got, op.onnxruntime(*inputs), atol=1e-5)


@pytest.mark.parametrize(
    ("ids", "scale", "message"),
    [((2, 4), (4,), r"has shape \[4\], but a table has one scale"), ((4,), (), r"as \[batch, sequence\]")],
)
def test_embedding_errors(ids, scale, message):
    table, row, one = random_bytes((7, 8), "u1"), random_bytes((8,), "u1"), f4(1)
    inputs = (np.ones(ids, "i4"), None, table, table, None, row, row, None, np.ones(scale, "f4"), one, None, one, one)
    op = microsoft("QEmbedLayerNormalization", outputs=2)
    with pytest.raises(ortolan.InvalidGraph, match=message):
        next(each_way(op, (*inputs, u1(0), u1(0), None, u1(0), u1(0))))
