"""Fusions at the ends of a type's range: denormals, overflow, and the rounding of half floats."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from support.arrays import random_array
from support.graphs import Graph
from support.models import assert_close, element_type, run_ortolan
from support.transformers import gelu, layer_norm

PRODUCTS = {
    "linear": ((14, 24), lambda g, x: x @ g.weight(24, 24)),
    "wide linear": ((14, 64), lambda g, x: x @ g.weight(64, 64)),
    "pointwise": ((1, 32, 4, 7), lambda g, x: g.Conv(x, g.weight(32, 32, 1, 1))),
    "narrow": ((1, 5, 4, 7), lambda g, x: g.Conv(x, g.weight(5, 5, 1, 1))),
    "winograd": ((1, 32, 16, 16), lambda g, x: g.Conv(x, g.weight(32, 32, 3, 3), pads=[1] * 4)),
    "depthwise": ((1, 8, 6, 6), lambda g, x: g.Conv(x, g.weight(8, 1, 3, 3), pads=[1] * 4, group=8)),
    "transposed": ((1, 8, 6, 6), lambda g, x: g.ConvTranspose(x, g.weight(8, 8, 1, 1))),
    "low-bit": (
        (3, 32),
        lambda g, x: g.MatMulNBits(
            x, random_array((32, 1, 16), "u1"), g.weight(32), K=32, N=32, block_size=32, domain="com.microsoft"
        ),
    ),
}
# Each gives a denormal, of a product that is zero or else of one that is ordinary.
EPILOGUES = {
    "function": (1, lambda g, y, tiny: g.Exp(g.Tanh(y) - 92)),
    "factor": (1, lambda g, y, tiny: g.Abs(y * 1e-20 * 1e-20) + 1e-41),
    "residual": (0, lambda g, y, tiny: y + tiny),
    "residual and relu": (0, lambda g, y, tiny: g.Relu(y + tiny)),
    "constant": (0, lambda g, y, tiny: y + 1e-40),
    "bound": (0, lambda g, y, tiny: g.Clip(y, 1e-40, 1)),
}


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_what_follows_a_product_keeps_denormals(product, epilogue):
    (shape, multiply), (size, finish) = PRODUCTS[product], EPILOGUES[epilogue]
    g = Graph()
    x, tiny = g.input(random_array(shape) * size, ()), g.input(np.full(shape, 1e-40, "f4"), ())
    model = g.model(finish(g, multiply(g, x), tiny))
    (y,) = run_ortolan(model, g.feeds, threads=2)
    assert y.min() > 0
    assert_close(y, run_ortolan(model, g.feeds, optimize=False)[0], rtol=1e-3, atol=1e-44)


def test_gemm_keeps_a_denormal_addend():
    g = Graph()
    model = g.model(g.Gemm(g.input(np.zeros((3, 8), "f4")), g.weight(8, 8), np.full(8, 1e-40, "f4")))
    assert run_ortolan(model, g.feeds)[0].all()


@pytest.mark.parametrize("outlier", [1e19, -1e20, 3e38, np.inf, -np.inf])
@pytest.mark.parametrize("spell", [gelu, layer_norm, lambda g, x: x / g.Sqrt(g.ReduceMean(x * x, [-1]) + 1e-5)])
def test_a_fused_function_treats_an_outlier_as_its_spelling_does(spell, outlier):
    g = Graph()
    x = random_array((3, 2, 40))
    x[0, 0, 5] = x[1, 1, :9] = outlier
    assert len(g.check(spell(g, g.input(x / 2))).work) == 1


halves = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
MOVES = {
    "nothing": lambda g, h: h,
    "views": lambda g, h: g.Transpose(g.Transpose(h).reshape(-1).reshape(8, -1)),
    "gather": lambda g, h: g.Gather(h, list(range(8)), axis=1),
    "split and joined": lambda g, h: g.Concat(*g.Split(h, axis=1, num_outputs=2, outputs=2), axis=1),
    "padded and cut": lambda g, h: g.Slice(g.Pad(h, [0, 1, 0, 0]), [1], [9], [1]),
    "selected": lambda g, h: g.Max(g.Neg(g.Neg(h)), h),
}


@halves
@pytest.mark.parametrize("move", MOVES)
def test_a_cast_there_and_back_rounds(dtype, move):
    g = Graph()
    half = g.Cast(g.input((6, 8), ()), to=element_type(dtype))
    back = g.Cast(MOVES[move](g, half), to=TensorProto.FLOAT)
    y, _ = run_ortolan(g.model(back, g.Tanh(half * half)), g.feeds)
    np.testing.assert_array_equal(y, g.feeds["x0"].astype(dtype).astype("f4"))


def test_a_cast_rounds_before_a_view_is_computed_with():
    g = Graph()
    half = g.Cast(g.input(np.array([[1000.2, 7e4]], "f4")), to=TensorProto.FLOAT16)
    (y,) = run_ortolan(g.model(g.Transpose(half) - np.float16(1000)), g.feeds)
    assert y.tolist() == [[0], [np.inf]]


READERS = {
    "maximum with a past": lambda g, s, past: [g.GreaterOrEqual(s, top := g.Max(past, s)), top],
    "joined to a past": lambda g, s, past: [g.Equal(g.Sign(g.Slice(g.Concat(past, s, axis=0), [6], [12]) - s), s - s)],
    "also an output": lambda g, s, past: [
        g.Equal(g.Cast(s, to=TensorProto.FLOAT), g.Cast(g.Cast(s, to=TensorProto.DOUBLE), to=TensorProto.FLOAT)),
        s,
    ],
}


@halves
@pytest.mark.parametrize("name", READERS)
def test_a_half_tensor_has_one_value(dtype, name):
    g = Graph()
    x, past = g.input(random_array((6, 8), dtype), ()), g.input(np.full((6, 8), -9, dtype), ())
    results = run_ortolan(g.model(*READERS[name](g, x * np.array(1.3, dtype), past)), g.feeds)
    assert results[0].all()


@halves
def test_a_half_tensor_has_one_value_in_float32_too(dtype):
    g = Graph()
    scaled = g.input(random_array((40, 50), dtype) * np.array(40, dtype), ()) * np.array(1.3, dtype)
    wide = g.Cast(scaled, to=TensorProto.FLOAT)
    for outputs in ([wide, g.Transpose(scaled)], [g.Cast(g.Transpose(wide), to=TensorProto.INT64)]):
        model = g.model(*outputs)
        assert_close(run_ortolan(model, g.feeds), run_ortolan(model, g.feeds, optimize=False), rtol=0, atol=0)


@halves
def test_a_half_tensor_is_rounded_before_it_is_ranked_or_floored(dtype):
    g = Graph()
    scaled = g.input(random_array((50, 200), dtype), ()) * np.array(0.001, dtype) + np.array(3, dtype)
    model = g.model(g.ArgMax(scaled, axis=1), g.Floor(scaled))
    assert_close(run_ortolan(model, g.feeds), run_ortolan(model, g.feeds, optimize=False), rtol=0, atol=0)
