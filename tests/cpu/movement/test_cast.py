import math

import ml_dtypes as ml
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

import ortolan
from support.arrays import layouts, random_array, shapes, with_layout
from support.models import Op, assert_close, element_type, run_ortolan

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, ml.bfloat16, np.float32, np.float64]
FLOAT8S = [ml.float8_e4m3fn, ml.float8_e4m3fnuz, ml.float8_e5m2, ml.float8_e5m2fnuz]
TINY_FLOATS = [ml.float4_e2m1fn, ml.float6_e2m3fn, ml.float6_e3m2fn]
TINY_INTEGERS = [ml.int4, ml.uint4, ml.int2, ml.uint2]
REALS = [np.bool_, *INTEGERS, *FLOATS, *FLOAT8S, *TINY_FLOATS, *TINY_INTEGERS, ml.float8_e8m0fnu]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cast(x, dtype, **attributes):
    return run_ortolan(*Op("Cast", to=element_type(dtype), **attributes).model(x))[0]


def assert_same(got, expected):
    """Equal, also in the sign of zero."""
    assert_close(got, expected, 0, 0)
    got, expected = got.astype("f8"), expected.astype("f8")
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[expected == 0]))


def every_code(dtype):
    return np.arange(2 ** ml.finfo(dtype).bits, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)


@pytest.mark.parametrize("source", [*REALS, object])
def test_every_pair(source):
    def ones(dtype):
        return np.full(1031, "1", object) if dtype is object else np.ones(1031).astype(dtype)

    for target in [*REALS, object]:
        assert_close(cast(ones(source), target), ones(target), 0, 0)


@given(shapes(), st.sampled_from([np.bool_, *INTEGERS, *FLOATS]), st.sampled_from([np.bool_, *FLOATS]), layouts)
def test_any_shape_and_layout(shape, source, target, layout):
    x = with_layout(random_array(shape, "float32" if source in FLOATS else source).astype(source), layout)
    assert_same(Op("Cast", to=element_type(target), opset=13)(x), x.astype("f8").astype(target))
    assert_same(Op("CastLike")(x, np.zeros((0, 2), target)), x.astype("f8").astype(target))


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("target", INTEGERS)
def test_float_to_integer_truncates_and_saturates(source, target):
    powers = 2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64, 100])
    sizes = [
        0,
        0.99,
        1.5,
        5,
        300,
        np.inf,
        np.nan,
        *powers,
        *(powers - 1),
        *(powers * (1 - 2**-24)),
        *np.nextafter(powers, 0),
    ]
    x = np.array([*sizes, *np.negative(sizes)]).astype(source)
    low, high = np.iinfo(target).min, np.iinfo(target).max
    expected = [0 if math.isnan(number) else int(min(max(number, low), high)) for number in x.astype("f8").tolist()]
    assert_same(cast(x, target), np.array(expected, target))


@pytest.mark.parametrize("source", INTEGERS)
def test_integer_to_integer_wraps(source):
    x = np.array([0, 1, -1, 200, 256, -129, 2**31, 2**32, 2**53 + 1, 2**63 - 1, -(2**63)]).astype(source)
    for target in [np.bool_, *INTEGERS, *TINY_INTEGERS]:
        assert_same(cast(x, target), x.astype(target))


@pytest.mark.parametrize("source", FLOATS)
def test_only_zero_is_false(source):
    x = np.array([0, -0.0, np.nan, np.inf, ml.finfo(source).smallest_subnormal]).astype(source)
    assert cast(x, bool).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("narrow", [np.float16, ml.bfloat16, *FLOAT8S, *TINY_FLOATS, ml.float8_e8m0fnu])
def test_widening_is_exact(narrow):
    assert_same(cast(every_code(narrow), np.float32), every_code(narrow).astype(np.float32))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("narrow", [np.float16, ml.bfloat16, *FLOAT8S, *TINY_FLOATS])
def test_narrowing_rounds_once_to_nearest_even(wide, narrow):
    codes = every_code(narrow)
    codes = codes[: len(codes) // 2]
    codes = codes[np.isfinite(codes.astype("f8"))]
    ties = ((codes[:-1].astype("f8") + codes[1:].astype("f8")) / 2).astype(wide)
    x = np.concatenate([np.nextafter(ties, wide(0)), ties, np.nextafter(ties, wide(np.inf))])
    expected = np.concatenate([codes[:-1], codes[(np.arange(len(ties)) + 1) // 2 * 2], codes[1:]])
    assert_same(cast(x, narrow), expected)
    assert_same(cast(-x, narrow), (-expected.astype("f8")).astype(narrow))


@pytest.mark.parametrize("target, digits", [(ml.bfloat16, 8), (np.float32, 24)])
def test_large_integers_round_once(target, digits):
    step = 2 ** (63 - digits)
    x = 2**62 + np.array([step // 2, step // 2 + 1, 3 * step // 2 - 1, 3 * step // 2])
    expected = 2.0**62 + np.array([0, step, step, 2 * step])
    assert_same(cast(x, target), expected.astype(target))
    assert_same(cast(-x, target), (-expected).astype(target))
    assert_same(cast(x.astype("u8"), target), expected.astype(target))


@pytest.mark.parametrize("target", [np.float16, ml.bfloat16, *FLOAT8S])
def test_out_of_range(target):
    x = np.array([1e6, -1e6, 1e300, np.inf, -np.inf, np.nan, -0.0, -1e-300])
    assert_same(cast(x, target, saturate=0), x.astype(target))
    assert_same(cast(x, target), numpy_helper.saturate_cast(x, target) if target in FLOAT8S else x.astype(target))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    x = np.array([0, 1e-45, 2.0**-127, 1.5 * 2.0**-127, 1, 1 + 1e-12, 1.49, 1.5, 2.0**127, 1e300, np.nan])
    assert_same(cast(x, ml.float8_e8m0fnu, round_mode=mode), numpy_helper.to_float8e8m0(x, True, mode))
    unsaturated = cast(np.array([0, 1e-45, 1e300, np.inf]), ml.float8_e8m0fnu, round_mode=mode, saturate=0)
    assert np.isnan(unsaturated.astype("f4")).all()


def test_a_float_outside_a_tiny_integer_type_gives_zero():
    assert cast(np.float32([7.9, -8.9, 8, -9, np.inf, np.nan]), ml.int4).tolist() == [7, -8, 0, 0, 0, 0]


def test_high_bits_of_a_tiny_element_are_ignored_and_written_as_zero():
    assert cast(np.uint8([0xF7, 0x0F]).view(ml.int4), np.int32).tolist() == [7, -1]
    assert cast(np.int32([-1, -8]), ml.int4).view(np.uint8).tolist() == [0x0F, 0x08]


@pytest.mark.parametrize(
    "numbers, texts",
    [
        (np.float32([0.1, -0.0, 314.15927, 1e30, np.inf, -np.inf, np.nan]), "0.1 -0 314.15927 1e+30 INF -INF NaN"),
        (np.float64([1 / 3, 5e-324]), "0.3333333333333333 5e-324"),
        (np.int64([-(2**63), 2**53 + 1]), "-9223372036854775808 9007199254740993"),
        (np.uint64([2**64 - 1]), "18446744073709551615"),
        (np.int8([-5, 65]), "-5 65"),
    ],
)
def test_text_round_trip(numbers, texts):
    assert cast(numbers, object).tolist() == texts.split()
    assert_same(cast(np.array(texts.split(), object), numbers.dtype), numbers)


def test_lenient_text():
    texts = np.array(["+inf", " 1E2 ", "100.5", "-1e999", "1e-999", "300"], object)
    assert cast(texts, np.float32).tolist() == [np.inf, 100, 100.5, -np.inf, 0, 300]
    assert cast(texts, np.uint8).tolist() == [255, 100, 100, 0, 0, 255]


def test_bit_cast():
    x = random_array((5, 3)).T
    assert_same(Op("BitCast", to=element_type("int32"))(x), x.view("int32"))


@pytest.mark.parametrize(
    "op, x, message",
    [
        (Op("Cast"), 1.0, "'to' is missing"),
        (Op("Cast", to=0), 1.0, "names no element type"),
        (Op("Cast", to=99), 1.0, "99, which names no element type"),
        (Op("Cast", to=14), 1.0, "complex64"),
        (Op("Cast", to=24, round_mode="even"), 1.0, "up, down, nearest"),
        (Op("Cast", to=1), np.array(["1", "1,5"], object), r"'1,5' at \[1\] is not a number"),
        (Op("Cast", to=7), np.array([""], object), "not a number"),
        (Op("BitCast", to=1), 1.0, "same width"),
    ],
)
def test_errors(op, x, message):
    with pytest.raises(ortolan.Error, match=message):
        op(x)


def test_round_numbers_are_written_without_an_exponent():
    op, x = Op("Cast", opset=21, to=8), np.float64([1e5, -2e7, 1e-4, 1e8, 1e-5])
    assert op(x).tolist() == op.onnxruntime(x).tolist() == ["100000", "-20000000", "0.0001", "1e+08", "1e-05"]
