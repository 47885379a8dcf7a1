"""8-bit products, compared exactly with sums of wide numbers."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import ortolan
from support.models import Op, assert_close
from support.quantized import random_bytes, random_scales

PAIRINGS = list(itertools.product(["u1", "i1"], repeat=2))
# The shapes of a, b, and their parameters.
PRODUCTS = [
    ((1, 1), (1, 1), (), ()),
    ((70, 131), (131, 150), (1,), (150,)),
    ((5, 64), (64, 5), (5,), ()),
    ((2, 3, 7, 16), (16, 33), (2, 3, 7, 1), (1, 33)),
    ((2, 1, 4, 9), (3, 9, 17), (2, 1, 4, 1), (3, 1, 17)),
    ((3, 21), (21, 43), (3,), (43,)),
    ((4, 9), (2, 9, 3), (4,), (3,)),
    ((9, 77), (77, 6), (9,), (6,)),
    ((2, 3, 45), (2, 45, 15), (), (2, 1, 15)),
    ((5, 19), (19, 1), (), ()),
    ((2, 17, 63), (2, 63, 300), (2, 17, 1), (2, 1, 300)),
    ((131, 5), (5, 3500), (), (3500,)),
    ((150, 20), (20, 3), (), (3,)),
    ((9,), (2, 9, 3), (), ()),
    ((2, 4, 9), (9,), (), ()),
    ((3, 0), (0, 4), (), (4,)),
    ((0, 3), (3, 4), (), ()),
]


def by_rows(parameter):
    return parameter[:, None] if parameter.ndim == 1 else parameter


def requantized(sums, multiplier, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(sums.astype("f4") * multiplier) + zero, limits.min, limits.max).astype(zero.dtype)


@pytest.mark.parametrize(("left", "right"), PAIRINGS)
@pytest.mark.parametrize("shapes", PRODUCTS)
def test_matrix_products(left, right, shapes):
    a, b, a_zero, b_zero = (random_bytes(*each) for each in zip(shapes, [left, right] * 2, range(4), strict=True))
    sums = (a.astype("i8") - by_rows(a_zero)) @ (b.astype("i8") - b_zero)
    assert_close(Op("MatMulInteger")(a, b, a_zero, b_zero), sums.astype("i4"))

    a_scale, b_scale = random_scales(a_zero.shape, 0.02), random_scales(b_zero.shape, 0.01)
    y_scale, y_zero = np.float32(0.3), random_bytes((), right, spread=9)
    y = Op("QLinearMatMul")(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero)
    assert_close(y, requantized(sums, by_rows(a_scale) * b_scale / y_scale, y_zero))


@pytest.mark.parametrize("weight", [127, -128])
def test_no_sum_saturates(weight):
    a, b = np.full((5, 300), 255, "u1"), np.full((300, 20), weight, "i1")
    assert (Op("MatMulInteger")(a, b) == 300 * 255 * weight).all()


def test_a_product_of_8_bit_floats():
    a, b = np.float32([[1, 2], [3, -4]]), np.float32([[2, 0.5], [1, 3]])
    a8, b8, zero = (np.asarray(x).astype(ml_dtypes.float8_e4m3fn) for x in (a, b, 0))
    one = np.float16(1)
    assert_close(Op("QLinearMatMul")(a8, one, zero, b8, one, zero, one / 2, zero), (2 * a @ b).astype(zero.dtype))


# The shapes of the input and the weight, and the attributes.
CONVOLUTIONS = [
    ((2, 16, 9, 11), (40, 16, 1, 1), {}),
    ((1, 16, 9, 11), (6, 8, 1, 1), {"group": 2, "strides": [2, 1]}),
    ((1, 16, 5, 5), (6, 8, 1, 1), {"group": 2}),
    ((1, 3, 23, 19), (17, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((2, 24, 8, 9), (70, 24, 3, 3), {"auto_pad": "SAME_UPPER"}),
    ((1, 6, 10, 9), (12, 2, 3, 2), {"group": 3, "dilations": [2, 3], "pads": [1, 5, 0, 2]}),
    ((2, 45, 9, 8), (45, 1, 3, 3), {"group": 45, "pads": [1, 1, 1, 1], "strides": [1, 2]}),
    ((1, 3, 40, 41), (32, 3, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 32, 13, 20), (32, 1, 5, 5), {"group": 32, "pads": [2, 2, 2, 2]}),
    ((1, 3, 6, 7), (3, 1, 3, 3), {"group": 3, "pads": [4, 0, 0, 4], "dilations": [2, 1]}),
    ((1, 2, 17, 18), (2, 1, 17, 17), {"group": 2}),
    ((1, 5, 40), (10, 1, 5), {"group": 5, "pads": [2, 2]}),
    ((1, 2, 4, 5, 3), (3, 2, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
    ((0, 2, 4), (3, 2, 2), {}),
    ((2, 20, 9, 8), (60, 1, 3, 3), {"group": 20, "pads": [1, 1, 1, 1]}),
    ((1, 3, 11, 12), (36, 1, 2, 3), {"group": 3, "strides": [2, 1]}),
    ((1, 40, 9, 11), (2, 40, 3, 3), {}),
    ((2, 12, 19, 21), (20, 3, 3, 3), {"group": 4, "pads": [1, 0, 2, 1]}),
    ((2, 7, 15, 13), (5, 7, 1, 1), {}),
    ((3, 3, 401, 190), (6, 3, 3, 2), {"strides": [2, 1], "pads": [250, 0, 250, 1]}),
    ((1, 18, 14, 15), (18, 9, 3, 3), {"group": 2, "dilations": [2, 2], "pads": [2, 1, 0, 2]}),
]


@pytest.mark.parametrize(("left", "right"), PAIRINGS)
@pytest.mark.parametrize(("shape", "weight_shape", "attributes"), CONVOLUTIONS)
def test_convolutions(left, right, shape, weight_shape, attributes):
    filters = weight_shape[0]
    x, x_zero = random_bytes(shape, left), random_bytes((), left, 1)
    w, w_zero = random_bytes(weight_shape, right, 2), random_bytes(filters, right, 3)
    centred = w.astype("f8") - w_zero.reshape(-1, *[1] * (w.ndim - 1))
    sums = Op("Conv", **attributes)(x.astype("f8") - x_zero, centred).astype("i4")
    assert_close(Op("ConvInteger", **attributes)(x, w, x_zero, w_zero), sums)

    per_channel = (-1, *[1] * (x.ndim - 2))
    bias = np.arange(filters, dtype="i4") * 300 - 2000
    x_scale, w_scale, y_scale, y_zero = np.float32(0.02), random_scales(filters, 0.01), np.float32(0.3), x_zero
    y = Op("QLinearConv", **attributes)(x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias)
    multiplier = (x_scale * w_scale / y_scale).reshape(per_channel)
    assert_close(y, requantized(sums + bias.reshape(per_channel), multiplier, y_zero))


def test_a_convolution_of_few_filters_is_exact_beyond_float32():
    x, w = np.full((1, 41, 8, 8), 255, "u1"), np.full((1, 41, 3, 3), 255, "u1")
    assert_close(Op("ConvInteger")(x, w), np.full((1, 1, 6, 6), 41 * 9 * 255 * 255, "i4"))


@pytest.mark.parametrize(
    ("op_type", "shapes", "message"),
    [
        ("MatMulInteger", [(2, 3), (4, 5)], "sizes 3 and 4"),
        ("MatMulInteger", [(2, 3), (3, 5), (3,)], r"one for each row, as \[2, 1\]"),
        ("MatMulInteger", [(2, 3), (3, 5), (), (3,)], r"one for each column, as \[1, 5\]"),
        ("ConvInteger", [(1, 2, 4), (3, 2, 1), (), (2,)], "there are 3 output channels"),
        ("ConvInteger", [(1, 2, 4), (3, 2, 1), (2,)], "one element"),
    ],
)
def test_errors(op_type, shapes, message):
    with pytest.raises(ortolan.Error, match=message):
        Op(op_type)(*[np.zeros(shape, "u1") for shape in shapes])
