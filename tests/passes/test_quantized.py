"""The rewrites of 8-bit models, and the look-alikes that they must leave."""

import numpy as np
import pytest

from support.graphs import Graph
from support.models import open_session
from support.quantized import random_bytes, random_scales

STEP = 0.05


def dequantized(g, value, scale=STEP, zero=120):
    return g.DequantizeLinear(value, scale, np.uint8(zero))


def requantized(g, value, scale=STEP, zero=120):
    return dequantized(g, g.QuantizeLinear(value, scale, np.uint8(zero)), scale, zero)


def image(g, shape=(2, 8, 9, 7)):
    return dequantized(g, g.input(random_bytes(shape, "u1", len(g.feeds), spread=30), dynamic=(0,)))


def weight(g, shape, axis):
    scales = random_scales(shape[axis], 0.002)
    return g.DequantizeLinear(random_bytes(shape, "i1", spread=40), scales, np.zeros(shape[axis], "i1"), axis=axis)


def conv(g, x, filters=8, group=1, axis=0):
    bias = g.DequantizeLinear(np.arange(filters, dtype="i4") * 100, random_scales(filters, 1e-4), axis=0)
    return g.Conv(x, weight(g, (filters, 8 // group, 3, 3), axis), bias, pads=[1, 1, 1, 1], group=group)


def within_a_step(g, *outputs):
    return g.check(*outputs, atol=STEP * 1.01)


@pytest.mark.parametrize("group", [1, 2, 8])
def test_a_residual_block_stays_in_bytes(group):
    g = Graph()
    x = image(g)
    inner = requantized(g, g.Relu(conv(g, x, group=group)), 0.03, 0)
    pooled = requantized(g, g.MaxPool(inner, kernel_shape=[3, 3], pads=[1, 1, 1, 1]), 0.03, 0)
    outer = requantized(g, conv(g, pooled), 0.04)
    plan = within_a_step(g, requantized(g, x + outer))
    assert [step for step in plan.work if step != "Transpose"] == [
        "ChannelsLastInt8Conv",
        "ChannelsLastMaxPool",
        "ChannelsLastInt8Conv",
        "DequantizeLinear",
    ]


@pytest.mark.parametrize(("low", "high", "clips"), [(-6.0, 7.0, False), (-1.0, 7.0, True), (-6.0, 1.0, True)])
def test_a_clip_is_dropped_only_if_quantizing_does_its_work(low, high, clips):
    g = Graph()
    plan = within_a_step(g, requantized(g, g.Clip(conv(g, image(g), 40), low, high)))
    assert "QuantizeLinear" not in plan.work
    assert ("clip" in plan.of("ChannelsLastInt8Conv")[0].split("#")[0]) == clips


def test_scales_along_input_channels_stay_float():
    g = Graph()
    assert "ChannelsLastInt8Conv" not in g.check(conv(g, image(g), axis=1)).work


def test_a_residual_that_broadcasts_or_a_result_that_is_read_twice_is_not_taken_in():
    g = Graph()
    x = image(g)
    first, second = requantized(g, conv(g, x)), requantized(g, conv(g, x, group=2))
    plan = within_a_step(g, requantized(g, first + image(g, (2, 8, 1, 1))), requantized(g, second + x), second)
    assert plan.work.count("Int8Elementwise") == 2


@pytest.mark.parametrize(
    ("product", "fuses"),
    [
        (lambda g, x: x @ weight(g, (24, 24), 1) + g.weight(24), True),
        (lambda g, x: x @ weight(g, (24, 24), 0).transpose(1, 0), True),
        (lambda g, x: g.Gemm(x, weight(g, (24, 24), 0), g.weight(24, 1), transB=1), True),
        (lambda g, x: x @ weight(g, (24, 24), 0), False),
        (lambda g, x: g.Gemm(x, weight(g, (24, 24), 1), transA=1), True),
        (lambda g, x: g.Gemm(x, weight(g, (24, 24), 1), g.weight(24), beta=2.0), True),
    ],
)
def test_matrix_products_of_dequantized_inputs(product, fuses):
    g = Graph()
    assert (g.check(product(g, image(g, (24, 24)))).linears == [("int8", 1)]) == fuses


def dynamic(g, op_type, x, shape, scale, dtype="i1", **attributes):
    quantized, x_scale, x_zero = g.DynamicQuantizeLinear(x, outputs=3)
    w, w_zero = random_bytes(shape, dtype, spread=40), random_bytes((), dtype, spread=9)
    return g.Cast(g.node(op_type, quantized, w, x_zero, w_zero, **attributes), to=1) * (x_scale * scale)


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_dynamic_layer_fuses_and_keeps_every_bit(dtype):
    g = Graph()
    x = g.input((3, 30, 72))
    hidden = g.Gelu(dynamic(g, "MatMulInteger", x, (72, 200), random_scales(200, 0.002), dtype) + g.weight(200))
    y = dynamic(g, "MatMulInteger", hidden, (200, 72), 0.001, dtype) + g.weight(72) + x
    assert g.check(y, atol=0).work == ["DynamicQuantizeLinear", "Linear"] * 2


def test_a_scale_for_each_row_is_not_a_weight_scale():
    g = Graph()
    y = dynamic(g, "MatMulInteger", g.input((6, 6), dynamic=()), (6, 6), random_scales((6, 1), 0.002))
    assert "MatMulInteger" in g.check(y).work


def test_dynamic_convolutions_keep_their_channels_last():
    g = Graph()
    y = x = g.input((1, 8, 8, 8), dynamic=(2, 3))
    for _ in range(2):
        y = dynamic(g, "ConvInteger", y, (8, 8, 3, 3), 0.002, "u1", pads=[1, 1, 1, 1])
        y = g.Relu(y + g.weight(1, 8, 1, 1) + x)
    plan = g.check(y, atol=0)
    assert [step for step in plan.work if step != "Transpose"] == ["DynamicQuantizeLinear", "ChannelsLastInt8Conv"] * 2


@pytest.mark.parametrize(("scales", "axis"), [((), 1), ((50,), 0), ((6,), 1)])
def test_only_the_rows_read_from_a_table_are_dequantized(scales, axis):
    g = Graph()
    parameters = random_scales(scales, 0.1), random_bytes(scales, "i1")
    table = g.DequantizeLinear(random_bytes((50, 6), "i1"), *parameters, axis=axis)
    plan = g.check(g.Gather(table, g.input(np.array([[3, -1], [0, 7]]))), atol=0)
    assert plan.work[-1] == "DequantizeLinear"


@pytest.mark.parametrize(
    ("between", "scale", "cancels"),
    [
        (lambda g, x: x.transpose(0, 2, 3, 1).reshape(2, -1), STEP, True),
        (lambda g, x: g.Concat(x, image(g), axis=1), STEP, True),
        (lambda g, x: g.Resize(x, None, np.float32([1, 1, 2, 2])), STEP, True),
        (lambda g, x: g.Resize(x, None, np.float32([1, 1, 2, 2]), mode="linear"), STEP, False),
        (lambda g, x: g.Concat(x, requantized(g, image(g), zero=3), axis=1), STEP, False),
        (lambda g, x: x.reshape(2, -1), 0.07, False),
    ],
)
def test_moving_elements_needs_no_round_trip(between, scale, cancels):
    g = Graph()
    plan = g.check(g.QuantizeLinear(between(g, image(g)), scale, np.uint8(120)))
    assert {"QuantizeLinear", "ByteTable"}.isdisjoint(plan.work) == cancels


@pytest.mark.parametrize(("source", "result"), [("u1", "u1"), ("i1", "u1"), ("u1", "i1")])
def test_a_spelled_out_activation_becomes_one_table(source, result):
    g = Graph()
    x = g.DequantizeLinear(g.input(random_bytes((3, 700), source)), 0.04, np.array(9, source))
    one = g.DequantizeLinear(np.int8(-100), 0.01, np.int8(0))
    gate = requantized(g, requantized(g, g.Erf(x / 1.4142), 0.008) - one, 0.008, 0)
    y = g.QuantizeLinear(requantized(g, x * gate, 0.06, 6) * 0.5, 0.03, np.array(6, result))
    assert g.check(y, atol=0).work == ["ByteTable"]


@pytest.mark.parametrize("shape", [(2, 8, 19, 17), (2, 8, 1, 1), (1, 17)])
@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_programs_on_several_tensors_read_and_write_bytes(shape, dtype):
    g = Graph()
    other = g.DequantizeLinear(g.input(random_bytes(shape, dtype), dynamic=()), 0.01, np.array(3, dtype))
    y = g.QuantizeLinear(g.Relu(image(g, (2, 8, 19, 17)) * other + g.weight(17)), STEP, np.array(20, dtype))
    assert g.check(y, atol=0).work == ["Int8Elementwise"]


def test_a_scalar_of_higher_rank_is_no_part_of_a_table():
    g = Graph()
    y = g.QuantizeLinear(image(g, (5, 9)) * np.float32([[[0.7]]]), STEP, np.uint8(3))
    assert "QuantizeLinear" not in g.check(y, atol=0).work


@pytest.mark.parametrize("right", [(2, 3, 40, 21), (2, 1, 40, 21), (40, 21)])
def test_a_product_of_two_activations_stays_in_bytes(right):
    g = Graph()
    b = g.DequantizeLinear(g.input(random_bytes(right, "i1", spread=30), dynamic=()), 0.004)
    assert within_a_step(g, requantized(g, image(g, (2, 3, 7, 40)) @ b)).work == ["QLinearMatMul", "DequantizeLinear"]


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("rows", [(), (5,)])
@pytest.mark.parametrize("scale", [np.nan, np.inf])
def test_a_scale_that_is_no_number_saturates_as_in_quantizing(dtype, rows, scale):
    g = Graph()
    a, w, zero = random_bytes((5, 8), dtype), random_bytes((8, 40), dtype), np.array(7, dtype)
    a_scale = np.full(rows, scale, "f4")
    y = g.QLinearMatMul(g.input(a, dynamic=()), a_scale, np.full(rows, zero), w, 0.5, zero, 0.5, zero)
    sums = (a.astype("f4") - 7) @ (w.astype("f4") - 7)
    limits = np.iinfo(dtype)
    expected = np.where((sums > 0) & (scale > 0), limits.max, limits.min)
    for optimize in (True, False):
        assert (open_session(g.model(y), optimize=optimize).run(None, g.feeds)[0] == expected).all()


@pytest.mark.parametrize("scale", [1e36, np.inf])
def test_huge_scales_are_not_multiplied_with_each_other(scale):
    g = Graph()
    x = dequantized(g, g.input(np.uint8([[120, 120], [121, 120]])), scale)
    g.check(g.QuantizeLinear(x @ g.DequantizeLinear(np.int8([[1, -1], [0, 3]]), 1.0), 1e-3, np.uint8(9)))
