"""The rules for language models: low-bit and tied weights, rotary embeddings, and half floats."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from support.arrays import random_array
from support.graphs import Graph, Plan
from support.low_bits import BlockWeights
from support.models import assert_close, element_type, open_session, run_ortolan
from support.transformers import TinyLlama

MICROSOFT = {"domain": "com.microsoft"}


def matmul_nbits(g, x, weights):
    return g.MatMulNBits(x, *weights.inputs, accuracy_level=4, **weights.attributes, **MICROSOFT)


@pytest.mark.parametrize("rows", [1, 230])
def test_low_bit_products_take_epilogues(rows):
    g = Graph()
    x, residual = g.input((1, rows, 64)), g.input((1, rows, 150))
    gate, up = (matmul_nbits(g, x, BlockWeights(64, 150, seed=seed)) for seed in (0, 1))
    y = g.SkipSimplifiedLayerNormalization(residual, gate * g.Sigmoid(gate) * up, g.weight(150), **MICROSOFT)
    assert g.check(y).work == ["Linear", "Linear", "RMSNormalization"]


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(("bits", "zero_points"), [(4, None), (2, "packed"), (8, "float")])
def test_low_bit_products_of_one_input_merge(rows, bits, zero_points):
    g = Graph()

    def project(x, columns, block=32):
        return matmul_nbits(g, x, BlockWeights(200, columns, bits, block, zero_points, seed=len(g.nodes)))

    x, z = g.input((1, rows, 200)), g.input((1, rows, 200))
    gate, up = project(x, 533), project(x, 533)
    plan = g.check(
        gate * g.Sigmoid(gate) * up, project(z, 400), project(z, 7), project(z, 64), project(z, 8, 64), atol=1e-6
    )
    assert plan.work == ["Linear"] * 3
    assert sorted(plan.linears) == [("blocks", 1), ("blocks", 2), ("blocks", 3)]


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
    assert g.check(g.Relu(y)).work == ["Linear"]


@pytest.mark.parametrize("attributes", [{}, {"transB": 1}, {"transA": 1, "alpha": 0.5, "beta": 2.0}])
def test_blocked_dequantize_stays_packed_in_gemm(attributes):
    g, axis = Graph(opset=25), attributes.get("transB", 0)
    inputs = np.random.default_rng(0).integers(-8, 8, (70, 19)).astype(ml_dtypes.int4), random_array((3, 19)) / 16
    weight = g.DequantizeLinear(*[x.T if axis else x for x in inputs], axis=axis, block_size=32)
    x = g.input((70, 3), (1,)) if "transA" in attributes else g.input((3, 70), (0,))
    assert [step for step in g.check(g.Gemm(x, weight, g.weight(19), **attributes)).work if step != "Transpose"] == [
        "Linear"
    ]


def by_tensor(g, codes, scales, depth_axis):
    return g.DequantizeLinear(codes, scales[0], codes[0, 0])


def by_column(g, codes, scales, depth_axis):
    return g.DequantizeLinear(codes, scales, codes.take(0, depth_axis), axis=1 - depth_axis)


def in_blocks_of(size):
    def spell(g, codes, scales, depth_axis):
        blocks = (np.linspace(1, 2, -(-70 // size))[:, None] * scales).astype(scales.dtype)
        return g.DequantizeLinear(codes, blocks.T if depth_axis else blocks, axis=depth_axis, block_size=size)

    return spell


def cast(g, codes, scales, depth_axis):
    return g.Cast(codes, to=element_type(scales.dtype))


def cast_in_groups(g, codes, scales, depth_axis):
    groups = codes.reshape((37, 7, 10) if depth_axis else (7, 10, 37))
    zeros = groups.take([0], depth_axis + 1)
    blocks = np.resize(np.r_[scales, 0.01].astype(scales.dtype), zeros.shape)
    return ((cast(g, groups, scales, 0) - zeros.astype(scales.dtype)) * blocks).reshape(codes.shape[0], -1)


STORED_WEIGHTS = {
    "by tensor": by_tensor,
    "by column": by_column,
    **{f"blocks of {size}": in_blocks_of(size) for size in (1, 3, 8, 20, 48, 70, 4096)},
    "cast": cast,
    "cast in groups": cast_in_groups,
    "cast less a zero point": lambda g, codes, scales, axis: cast(g, codes, scales, axis) - scales.dtype.type(1),
    "cast less cast zero points, and scaled": lambda g, codes, scales, axis: (
        (cast(g, codes, scales, axis) - cast(g, codes.take([0], axis), scales, axis)) * scales[0]
    ),
    "cast and scaled": lambda g, codes, scales, axis: scales[0] * cast(g, codes, scales, axis),
    "cast and scaled by column": lambda g, codes, scales, axis: (
        cast(g, codes, scales, axis) * (scales[:, None] if axis else scales)
    ),
}


@pytest.mark.parametrize("name", STORED_WEIGHTS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint2])
@pytest.mark.parametrize(("depth_axis", "floats"), [(0, "f4"), (1, "f4"), (0, "f2")])
def test_integer_weights_are_multiplied_as_they_are_stored(name, dtype, depth_axis, floats):
    g, limits = Graph(opset=25), ml_dtypes.iinfo(dtype)
    codes = np.random.default_rng(0).integers(limits.min, limits.max + 1, (70, 37)).astype(dtype)
    weight = STORED_WEIGHTS[name](
        g, codes.T if depth_axis else codes, (random_array(37) / 64).astype(floats), depth_axis
    )
    x = g.input(random_array((1, 9, 70), floats) / 64)
    few_rows = {x.name: g.feeds[x.name][:, :2]}
    y = g.Tanh(x @ (weight.transpose(1, 0) if depth_axis else weight))
    plan = g.check(y, also=[few_rows], atol=2e-5 if floats == "f4" else 2e-3)
    assert [step for step in plan.work if step != "Cast"] == ["Linear"]
    assert plan.linears == [("blocks", 1)]


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4])
@pytest.mark.parametrize("flips_x", [0, 1])
def test_scales_along_the_depth_go_to_the_other_factor(flips_x, dtype):
    g, codes, scales = Graph(), random_array((24, 24), "i1").astype(dtype), random_array(24) / 64
    x = g.input((24, 24))
    weights = g.DequantizeLinear(codes, scales, np.full(24, 3, dtype), axis=0), g.Cast(codes, to=1) * scales[:, None]
    plan = g.check(*[g.Gemm(x, weight, transA=flips_x) for weight in weights])
    assert plan.linears == [("blocks", 2)]


@pytest.mark.parametrize(
    "spell",
    [
        lambda g, codes: g.DequantizeLinear(codes, random_array(24) / 64, codes[0], axis=0),
        lambda g, codes: g.DequantizeLinear(codes, np.full(24, 1e-20, "f4"), axis=0),
        lambda g, codes: (g.Cast(codes, to=1) - 0.5) * 0.01,
        lambda g, codes: (g.Cast(codes, to=1) - 300) * 0.01,
        lambda g, codes: (3 - g.Cast(codes, to=1)) * 0.01,
    ],
)
def test_other_functions_of_integers_are_not_taken_for_weights(spell):
    g = Graph()
    assert ("blocks", 1) not in g.check(g.input((3, 24)) @ spell(g, random_array((24, 24), "i1"))).linears


def rotated(g, x, cos, sin, swap=False):
    first, second = g.Slice(x, [0], [4], [3]), g.Slice(x, [4], [2**62], [-1])
    if swap:
        first, second = second, first
    return cos * x + g.Concat(g.Neg(second), first, axis=-1) * sin


def computed_tables(g, repeat=True):
    angles = g.input((2, 5, 4))
    both = g.Concat(angles, angles if repeat else angles * 2.0, axis=-1)
    return [g.Unsqueeze(table * 1.5, [1]) for table in (g.Cos(both), g.Sin(both))]


def transposed_tables(g, repeat=True):
    """As ONNX Runtime's optimiser leaves them. The near miss is doubled along the positions, and then cut."""
    angles = g.input((2, 4, 5) if repeat else (2, 8, 3), (0, 2))
    both = g.Concat(angles, angles, axis=1 if repeat else -1).transpose(0, 2, 1)
    both = both if repeat else g.Slice(both, [0], [5], [1])
    return [g.Unsqueeze(table, [1]) for table in (g.Cos(both), g.Sin(both))]


def stored_tables(g, repeat=True):
    positions = g.input(np.arange(10).reshape(2, 5))
    tables = [np.tile(g.weight(40, 4), 2) * scale if repeat else g.weight(40, 8) for scale in (1, 2)]
    return [g.Unsqueeze(g.Gather(table, positions), [1]) for table in tables]


@pytest.mark.parametrize("tables", [computed_tables, transposed_tables, stored_tables])
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("repeat", "swap"), [(True, False), (False, False), (True, True)])
def test_rotary_embedding(tables, flat, repeat, swap):
    g = Graph()
    x = g.input((2, 5, 24)).reshape(0, 0, 3, 8).transpose(0, 2, 1, 3) if flat else g.input((2, 3, 5, 8), (0, 2))
    plan = g.check(rotated(g, x, *tables(g, repeat), swap))
    assert ("RotaryEmbedding" in plan.steps) == (repeat and not swap)


def test_both_branches_of_a_merged_decoder_are_fused():
    """As Optimum merges them: the weights and the inputs lie outside an If."""
    g = Graph(opset=18)
    tokens, positions = g.input(np.array([[3, 1, 29]])), g.input(np.array([[4, 5, 6]]))
    past, uses_cache = [g.input((1, 2, 4, 8), (0, 2)) for _ in "kv"], g.input(np.array([True]), ())
    decoder, branches = TinyLlama(g, 30), {}
    for name, cache in (("then_branch", past), ("else_branch", None)):
        outputs = [helper.make_empty_tensor_value_info(y.name) for y in decoder(tokens, positions, cache)]
        branches[name], g.nodes = helper.make_graph(g.nodes, name, [], outputs), []
    plan = g.check(*g.If(uses_cache, outputs=3, **branches), also=[{uses_cache.name: np.array([False])}])
    assert len(plan.of("RotaryEmbedding")) == 4
    assert [" heads=4 kv_heads=2" in line for line in plan.of("Attention")] == [True, True]
    assert not any("axis=-2" in line for line in plan.of("Concat"))
    assert not {"Expand", "Softmax", "Neg"} & set(plan.steps)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("width", [20, 128])
def test_tied_embedding_is_held_once(narrow, tied, width):
    g = Graph()
    table = g.weight(50, width).astype(ml_dtypes.bfloat16 if narrow else "f4").astype("f4")
    head = table.T.copy()
    head[-1, -1] += 0 if tied else 1
    embedded = g.Gather(table, g.input(np.array([[0, 49, -3, 17]])))
    plan = g.check(embedded, g.Relu(embedded) @ head)
    assert plan.work[0] == ("PanelGather" if tied else "Gather")
    with pytest.raises(Exception, match="index 50"):
        run_ortolan(g.model(embedded @ head), {"x0": np.array([[50]])})


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "f2", "f4"])
@pytest.mark.parametrize("exception", [0, 1 / 3])
def test_embedding_is_narrowed_only_where_nothing_is_lost(dtype, exception):
    g = Graph()
    table = g.weight(9000, 64).astype(dtype).astype("f4")
    table[-1, -1] = exception
    rows = np.array([[0, 8999, -3, 8192]])
    session = open_session(g.model(g.Gather(table, g.input(rows))))
    assert Plan(session).work == ["Gather" if dtype == "f4" else "NarrowGather"]
    np.testing.assert_array_equal(session.run(None, g.feeds)[0], table[rows])
    with pytest.raises(Exception, match="index 9000"):
        session.run(None, {"x0": np.array([[9000]])})


def test_a_half_cache_is_never_cast():
    g = Graph()
    x, past = g.input(random_array((1, 1, 16), "f2")), [g.input(random_array((1, 1, 5, 8), "f2"), (2,)) for _ in "kv"]
    lengths = g.input(np.array([5], "i4")), g.input(np.array(6, "i4"))
    qkv = x @ g.weight(16, 32).astype("f2")
    y, *present = g.GroupQueryAttention(
        qkv, None, None, *past, *lengths, num_heads=2, kv_num_heads=1, outputs=3, **MICROSOFT
    )
    plan = g.check(y @ g.weight(16, 16).astype("f2"), *present, atol=5e-3)
    assert plan.work == ["Cast", "Linear", "GroupQueryAttention", "Linear", "Cast"]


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
