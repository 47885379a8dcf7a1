"""Arithmetic, comparisons, logic and Where, against NumPy."""

import functools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64", "float16", ml_dtypes.bfloat16]
NUMBERS = FLOATS + INTEGERS

EXACT = {
    "Add": (np.add, NUMBERS),
    "Sub": (np.subtract, NUMBERS),
    "Mul": (np.multiply, NUMBERS),
    "Div": (np.divide, FLOATS),
    "Min": (np.minimum, NUMBERS),
    "Max": (np.maximum, NUMBERS),
    "Equal": (np.equal, [*NUMBERS, bool]),
    "Less": (np.less, NUMBERS),
    "Greater": (np.greater, NUMBERS),
    "LessOrEqual": (np.less_equal, NUMBERS),
    "GreaterOrEqual": (np.greater_equal, NUMBERS),
    "And": (np.logical_and, [bool]),
    "Or": (np.logical_or, [bool]),
    "Xor": (np.logical_xor, [bool]),
    "BitwiseAnd": (np.bitwise_and, INTEGERS),
    "BitwiseOr": (np.bitwise_or, INTEGERS),
    "BitwiseXor": (np.bitwise_xor, INTEGERS),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_equal(got, expected):
    assert_close(got, expected, rtol=0, atol=0)


def edge_values(dtype):
    if dtype is bool:
        return np.array([False, True])
    if dtype in FLOATS:
        return np.array([0, -0.0, 1, -1, 2.5, -7, np.inf, -np.inf, np.nan]).astype(dtype)
    limits = np.iinfo(dtype)
    return np.append(np.array([0, 1, -1, 3, -7, 8, 33, 64]).astype(dtype), np.array([limits.min, limits.max], dtype))


@st.composite
def broadcast_inputs(draw, *dtypes):
    shape = draw(shapes())
    arrays = []
    for dtype in dtypes:
        own = [draw(st.sampled_from([size, size, 1])) for size in shape[draw(st.integers(0, len(shape))) :]]
        arrays.append(with_layout(random_array(own, dtype, draw(seeds)), draw(layouts)))
    return arrays


@pytest.mark.parametrize("name", EXACT)
def test_every_pair_of_edge_values_in_every_type(name):
    function, dtypes = EXACT[name]
    for dtype in dtypes:
        x = edge_values(dtype)
        assert_equal(Op(name)(x[:, None], x), function(x[:, None], x))


@settings(max_examples=120)
@given(st.data(), st.sampled_from(["Sub", "Max", "Greater"]), st.sampled_from(["float32", "float32", "int64", "int8"]))
def test_broadcasts_any_strides(data, name, dtype):
    a, b = data.draw(broadcast_inputs(dtype, dtype))
    assert_equal(Op(name)(a, b), EXACT[name][0](a, b))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize(
    ("left", "right"),
    [((70001,), ()), ((23003, 3), (3,)), ((23003, 3), (23003, 1)), ((5, 131, 101), (5, 1, 101)), ((37, 1), (2051,))],
)
def test_tensors_that_threads_share(dtype, layout, left, right):
    a, b = with_layout(random_array(left, dtype), layout), random_array(right, dtype, 1)
    assert_equal(Op("Sub")(a, b), a - b)


def test_clashing_shapes_are_both_shown():
    with pytest.raises(ortolan.Error, match=r"shapes \[2, 3\] and \[4\] do not broadcast"):
        Op("Add")(random_array((2, 3)), random_array((4,)))


@pytest.mark.parametrize("count", [1, 2, 3, 10])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_number_of_inputs(count, dtype):
    inputs = [random_array([(5,), (), (3, 1), (2, 1, 5)][k % 4], dtype, k) for k in range(count)]
    for name, function in [("Sum", np.add), ("Min", np.minimum), ("Max", np.maximum)]:
        assert_equal(Op(name)(*inputs), functools.reduce(function, inputs))
    assert_equal(Op("Mean")(*inputs), functools.reduce(np.add, inputs) / count)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_truncates_and_never_traps(dtype):
    a = edge_values(dtype)[:, None]
    b = a[a != 0]
    assert_equal(Op("Div")(a, b), (a - np.fmod(a, b)) // b)
    assert_equal(Op("Mod")(a, b), np.mod(a, b))
    assert_equal(Op("Mod", fmod=1)(a, b), np.fmod(a, b))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_float_remainders_have_the_right_sign(dtype):
    x = edge_values(dtype)
    for fmod, function in enumerate([np.mod, np.fmod]):
        got, expected = Op("Mod", fmod=fmod)(x[:, None], x), function(x[:, None], x)
        assert_equal(got, expected)
        assert_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


@pytest.mark.parametrize("name", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(name):
    with pytest.raises(ortolan.Error, match=r"the divisor x1\[1, 0\] is 0"):
        Op(name)(np.int32([1, 2]), np.int32([[1, 2], [0, 3]]))
    assert Op(name)(np.zeros(0, "int32"), np.int32(0)).shape == (0,)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_of_any_length(dtype):
    x = edge_values(dtype)
    assert_equal(Op("BitShift", direction="LEFT")(x[:, None], x), np.left_shift(x[:, None], x))
    assert_equal(Op("BitShift", direction="RIGHT")(x[:, None], x), np.right_shift(x[:, None], x))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, -1, 0.5, -0.5, 1.5, -3])
def test_pow_has_the_same_bits_for_a_scalar_exponent(exponent):
    x = np.append(edge_values("float32"), random_array(30))
    exponents = np.full_like(x, exponent)
    got = Op("Pow")(x, np.float32(exponent))
    assert_close(got, np.power(x, exponents), rtol=3e-7, atol=0)
    assert_equal(Op("Pow")(x, exponents), got)


@pytest.mark.parametrize("base", ["float32", "float64", "float16", "int32", "int64"])
@pytest.mark.parametrize("exponent", ["float32", "float16", "int64", "uint8"])
def test_pow_of_mixed_types(base, exponent):
    x = np.array([[-2], [0], [3]], base)
    for y in np.array([0, 1, 5], exponent), np.array([[[2]]], exponent):
        assert_equal(Op("Pow")(x, y), np.power(x.astype("f8"), y).astype(base))


def test_pow_of_integers_is_exact():
    assert_equal(
        Op("Pow")(np.int64([3, 3, 1, -1, 2]), np.int64([39, 41, -2, -3, -1])), [3**39, 3**41 - 2**65, 1, -1, 0]
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint64"])
def test_prelu(dtype):
    x, slope = random_array((2, 3, 17), dtype), random_array((3, 1), dtype, 1)
    assert_equal(Op("PRelu")(x, slope), np.where(x < 0, x * slope, x))
    with pytest.raises(ortolan.Error, match="do not broadcast"):
        Op("PRelu")(x, slope[:2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gated_activations(dtype):
    a, b = random_array((3, 11), dtype), random_array((3, 11), dtype, 1)
    assert_equal(Op("SwiGLU", alpha=1.5)(a, b), Op("Swish", alpha=1.5)(a) * b)
    for approximate in "none", "tanh":
        assert_equal(Op("GeGLU", approximate=approximate)(a, b), Op("Gelu", approximate=approximate)(a) * b)
    with pytest.raises(ortolan.Error, match=r"Give it shape \[3, 11\]"):
        Op("SwiGLU")(a, b[:1])


def test_equal_compares_strings():
    a, b = random_array((5, 1), object), random_array((7,), object, 1)
    assert_equal(Op("Equal")(a, b), a == b)


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["float32", "int64", "float16", bool, "complex128", object]))
def test_where(data, dtype):
    condition, a, b = data.draw(broadcast_inputs(bool, dtype, dtype))
    assert_equal(Op("Where")(condition, a, b), np.where(condition, a, b))


def test_where_moves_bits():
    bits = np.uint32([0x80000000, 0x7FA00001, 1])
    for condition, inputs in [(True, (bits.view("f4"), np.float32(5))), (False, (np.float32(5), bits.view("f4")))]:
        assert_equal(Op("Where")(condition, *inputs).view("u4"), bits)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize("other", [(), (2501,), (3, 1), (3, 2501)])
def test_half_floats_are_rounded_once(dtype, other):
    a, b = random_array((3, 2501), dtype), random_array(other, dtype, 1)
    wide_a, wide_b = a.astype("f4"), b.astype("f4")
    assert_close(Op("Sub")(b, a), (wide_b - wide_a).astype(dtype), 0, 0)
    assert_close(Op("Mean")(a, b), ((wide_a + wide_b) / 2).astype(dtype), 0, 0)
    assert_close(Op("Sum")(a, b, a), (wide_a + wide_b + wide_a).astype(dtype), 0, 0)
