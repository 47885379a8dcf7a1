"""Functions and activations of one input, against float64 NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest

import ortolan
from support.arrays import random_array, with_layout
from support.models import Op, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

erf = np.vectorize(math.erf, otypes="d")
erfc = np.vectorize(math.erfc, otypes="d")
SPECIAL = [0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 1e-4, 30, -30, np.inf, np.nan]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


AS_IN_NUMPY = [
    "Abs",
    "Sign",
    "Sqrt",
    "Reciprocal",
    "Floor",
    "Ceil",
    "Round",
    "Exp",
    "Expm1",
    "Log",
    "Log1p",
    "Sin",
    "Cos",
    "Tan",
    "Sinh",
    "Cosh",
    "Tanh",
]
FUNCTIONS = [
    *[(name, {}, getattr(np, name.lower())) for name in AS_IN_NUMPY],
    *[(f"A{name}", {}, getattr(np, f"arc{name}")) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]],
    ("Neg", {}, np.negative),
    ("Erf", {}, erf),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("Sigmoid", {}, sigmoid),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, lambda x: x / (1 + abs(x))),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Gelu", {}, lambda x: x / 2 * erfc(-x / 2**0.5)),
    ("Gelu", {"approximate": "tanh"}, lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ("Swish", {}, lambda x: x * sigmoid(x)),
    ("Swish", {"alpha": 1.75}, lambda x: x * sigmoid(1.75 * x)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("HardSigmoid", {}, lambda x: np.clip(x * np.float32(0.2) + 0.5, 0, 1)),
    ("HardSigmoid", {"alpha": 0.5, "beta": 0.25}, lambda x: np.clip(x / 2 + 0.25, 0, 1)),
    ("LeakyRelu", {}, lambda x: np.where(x < 0, x * np.float32(0.01), x)),
    ("LeakyRelu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * x, x)),
    ("ThresholdedRelu", {}, lambda x: np.where(x > 1, x, 0)),
    ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("Celu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x)),
    ("Celu", {"alpha": -2.0}, lambda x: np.maximum(0, x) + np.minimum(0, -2 * np.expm1(x / -2))),
    ("Selu", {}, lambda x: np.float32(1.050701) * np.where(x < 0, np.float32(1.6732632) * np.expm1(x), x)),
    ("Shrink", {"lambd": 1.0, "bias": 0.25}, lambda x: np.where(abs(x) > 1, x - np.sign(x) / 4, 0)),
]


@pytest.mark.parametrize(("name", "attributes", "function"), FUNCTIONS)
def test_floats(name, attributes, function):
    for dtype, rtol, atol in [("float32", 1e-6, 2e-7), ("float64", 1e-13, 1e-15), ("float16", 1e-3, 2e-7)]:
        x = with_layout(np.append(SPECIAL, 3 * random_array(37)).astype(dtype), "stepped")
        assert_close(Op(name, **attributes)(x), function(x.astype("f8")).astype(dtype), rtol, atol)


@pytest.mark.parametrize("shape", [(), (0, 3), (70001,)])
def test_scalar_empty_and_large_bfloat16(shape):
    x = random_array(shape, ml_dtypes.bfloat16)
    assert_close(Op("Sqrt")(x), np.sqrt(x), 0, 0)


@pytest.mark.parametrize("dtype", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)])
def test_integers_wrap(dtype):
    x = np.append(random_array(35, dtype), np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
    assert_close(Op("Abs")(x), np.abs(x))
    assert_close(Op("Sign")(x), np.sign(x))
    assert_close(Op("BitwiseNot")(x), ~x)
    assert_close(Op("Erf", opset=9)(x), erf(x).astype(dtype))
    assert_close(Op("Shrink", lambd=2.0, bias=1.0)(x[:35]), np.where(abs(x) > 2, x - np.sign(x), 0)[:35])
    if dtype.startswith("int"):
        assert_close(Op("Neg")(x), -x)
        assert_close(Op("Relu")(x), np.maximum(x, 0))


def test_not():
    x = random_array((3, 11), bool)
    assert_close(Op("Not")(x), ~x)


@pytest.mark.parametrize(
    "name",
    ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"],
)
def test_finds_nan_and_infinity(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    bits = 8 * dtype.itemsize
    high_bits = np.arange(2 ** min(bits, 16), dtype=f"u{dtype.itemsize}") << max(bits - 16, 0)
    x = np.append(high_bits, high_bits | 1).view(dtype)
    wide = x.astype("f8")
    assert_close(Op("IsNaN")(x), np.isnan(wide))
    for positive, negative in np.ndindex(2, 2):
        expected = (np.isposinf(wide) & bool(positive)) | (np.isneginf(wide) & bool(negative))
        assert_close(Op("IsInf", detect_positive=positive, detect_negative=negative)(x), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "uint64"])
@pytest.mark.parametrize(("low", "high"), [(1, 3), (None, 2), (1, None), (3, 1), (None, None)])
def test_clip(dtype, low, high):
    x = random_array(35, dtype)
    if dtype.startswith("float"):
        x[:3] = np.nan, np.inf, -np.inf
    bounds = [None if bound is None else np.array(bound, dtype) for bound in (low, high)]
    # An absent bound is the end of the type's range.
    assert_close(Op("Clip")(x, *bounds), np.clip(np.nan_to_num(x, nan=np.nan), *bounds), 0, 0)


def test_clip_with_attributes():
    x = random_array(35)
    assert_close(Op("Clip", opset=10, min=-0.5)(x), np.maximum(x, -0.5), 0, 0)


def test_errors():
    x = random_array(3)
    with pytest.raises(ortolan.Error, match=r"'x1' has shape \[3\], but must have one element"):
        Op("Clip")(x, x)
    with pytest.raises(ortolan.Error, match="'approximate' is 'fast'. It must be one of: none, tanh"):
        Op("Gelu", approximate="fast")(x)


@pytest.mark.parametrize(("name", "function"), [("Sin", np.sin), ("Cos", np.cos), ("Exp", np.exp), ("Tanh", np.tanh)])
def test_float64_is_within_three_ulp_everywhere(name, function):
    sizes = np.concatenate([np.geomspace(1e-320, 1e300, 5000), np.linspace(0, 760, 20001), [np.inf, np.nan]])
    x = np.concatenate([sizes, np.arange(0, 700_000, 37) * (np.pi / 2)])
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.longdouble)).astype("f8")
        y = Op(name)(x)
        assert ((y == expected) | (abs(y - expected) <= 3 * np.spacing(abs(expected))) | np.isnan(y * expected)).all()
    np.testing.assert_array_equal(np.isnan(y), np.isnan(expected))
    np.testing.assert_array_equal(np.signbit(y[x == 0]), np.signbit(expected[x == 0]))
