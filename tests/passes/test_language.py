"""The rules for language models: low-bit and tied weights, rotary embeddings, and half floats."""

import ml_dtypes
import numpy as np
import pytest

from support.arrays import random_array
from support.graphs import Graph, Plan
from support.low_bits import BlockWeights
from support.models import assert_close, open_session, run_ortolan

MICROSOFT = {"domain": "com.microsoft"}


def matmul_nbits(g, x, weights):
    return g.MatMulNBits(x, *weights.inputs, accuracy_level=4, **weights.attributes, **MICROSOFT)


@pytest.mark.parametrize("rows", [1, 230])
def test_low_bit_products_take_epilogues(rows):
    g = Graph()
    x, residual = g.input((1, rows, 64)), g.input((1, rows, 150))
    gate, up = (matmul_nbits(g, x, BlockWeights(64, 150, seed=seed)) for seed in (0, 1))
    y = g.SkipSimplifiedLayerNormalization(residual, gate * g.Sigmoid(gate) * up, g.weight(150), **MICROSOFT)
    assert g.check(y).work == ["BlockLinear", "BlockLinear", "RMSNormalization"]


def test_composites_gain_from_fusion():
    g = Graph()
    x, mask = g.input((2, 5, 16)), g.input(np.array([[1, 1, 1, 0, 0], [1] * 5], "i4"))
    y = g.Attention(x, g.weight(16, 48), g.weight(48), mask, num_heads=2, **MICROSOFT)
    y = g.BiasGelu(y @ g.weight(16, 32), g.weight(32), **MICROSOFT) @ g.weight(32, 16)
    plan = g.check(g.SkipLayerNormalization(y, x, g.weight(16), g.weight(16), g.weight(16), **MICROSOFT))
    assert len(plan.of("Linear")) == 3
    assert " heads=2" in plan.of("Attention")[0]
    assert not {"Add", "Gelu", "Elementwise", "Shape"} & set(plan.steps)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, "i1", "u1"])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_blocked_dequantize_stays_packed(dtype, has_zero_points, transposed):
    g, random, limits = Graph(opset=25), np.random.default_rng(0), ml_dtypes.iinfo(dtype)
    codes, zeros = (random.integers(limits.min, limits.max + 1, (rows, 19)).astype(dtype) for rows in (70, 3))
    inputs = [codes, random_array((3, 19)) / 256, zeros][: 2 + has_zero_points]
    weight = g.DequantizeLinear(*[x.T if transposed else x for x in inputs], axis=int(transposed), block_size=32)
    y = g.input((2, 3, 70)) @ (weight.transpose(1, 0) if transposed else weight)
    assert g.check(g.Relu(y)).work == ["BlockLinear"]


def rotated(g, x, cos, sin, swap=False):
    first, second = g.Slice(x, [0], [4], [3]), g.Slice(x, [4], [2**62], [-1])
    if swap:
        first, second = second, first
    return cos * x + g.Concat(g.Neg(second), first, axis=-1) * sin


def computed_tables(g, repeat=True):
    angles = g.input((2, 5, 4))
    both = g.Concat(angles, angles if repeat else angles * 2.0, axis=-1)
    return [g.Unsqueeze(table * 1.5, [1]) for table in (g.Cos(both), g.Sin(both))]


def stored_tables(g, repeat=True):
    positions = g.input(np.arange(10).reshape(2, 5))
    tables = [np.tile(g.weight(40, 4), 2) * scale if repeat else g.weight(40, 8) for scale in (1, 2)]
    return [g.Unsqueeze(g.Gather(table, positions), [1]) for table in tables]


@pytest.mark.parametrize("tables", [computed_tables, stored_tables])
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("repeat", "swap"), [(True, False), (False, False), (True, True)])
def test_rotary_embedding(tables, flat, repeat, swap):
    g = Graph()
    x = g.input((2, 5, 24)).reshape(0, 0, 3, 8).transpose(0, 2, 1, 3) if flat else g.input((2, 3, 5, 8), (0, 2))
    plan = g.check(rotated(g, x, *tables(g, repeat), swap))
    assert ("RotaryEmbedding" in plan.steps) == (repeat and not swap)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_tied_embedding_is_held_once(narrow, tied):
    g = Graph()
    table = g.weight(50, 20).astype(ml_dtypes.bfloat16 if narrow else "f4").astype("f4")
    head = table.T.copy()
    head[-1, -1] += 0 if tied else 1
    embedded = g.Gather(table, g.input(np.array([[0, 49, -3, 17]])))
    plan = g.check(embedded, g.Relu(embedded) @ head)
    assert plan.work[0] == ("TiedEmbedding" if tied else "Gather")
    with pytest.raises(Exception, match="index 50"):
        run_ortolan(g.model(embedded @ head), {"x0": np.array([[50]])})


def decoder_layer(dtype, width=16):
    """The same numbers in any type."""
    g = Graph()

    def typed(array):
        return np.asarray(array).astype(ml_dtypes.bfloat16).astype(dtype)

    def heads(value):
        return value.reshape(0, 0, 2, width // 2).transpose(0, 2, 1, 3)

    x = g.Gather(typed(random_array((30, width))), g.input(np.array([[3, 1, 29]])))
    past = g.input(typed(random_array((1, 2, 4, width // 2))), (0, 2))
    normed = x / g.Sqrt(g.ReduceMean(x * x, [-1]) + typed(1e-3)) * typed(g.weight(width))
    present = g.Concat(past, heads(normed @ typed(g.weight(width, width))), axis=2)
    mixed = g.Softmax(heads(normed) @ present.transpose(0, 1, 3, 2)) @ present
    y = mixed.transpose(0, 2, 1, 3).reshape(0, 0, width) @ typed(g.weight(width, width))
    session = open_session(g.model(y * g.Sigmoid(y) + x, present))
    return Plan(session), session.run(None, g.feeds)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_get_the_plan_of_float32(dtype):
    (plan, got), (twin, expected) = decoder_layer(dtype), decoder_layer("f4")
    assert [step for step in plan.work if step != "Cast"] == twin.work
    assert len(plan.of("Cast")) == 4
    assert_close(got, [y.astype(dtype) for y in expected], rtol=0.01, atol=0.002)


def test_large_half_weights_stay_narrow():
    g = Graph()
    plan = g.check(g.Relu(g.input(random_array((2, 800), "f2")) @ g.weight(800, 800).astype("f2")), atol=2e-3)
    assert "float16[800, 800]" in plan.of("Linear")[0]


def test_a_round_trip_through_float16_still_rounds():
    g = Graph()
    y = g.Cast(g.Cast(g.input((3, 9)) * 3.0, to=10), to=1) + 1.0
    g.check(y, atol=0)


def test_casts_at_float32_edges_go():
    g = Graph()
    y = g.Cast(g.Relu(g.Cast(g.input((3, 9)), to=10) @ g.weight(9, 9).astype("f2")), to=1)
    assert g.check(y, atol=5e-3).work == ["Linear"]
