"""A mask is a term of the scores: attention leaves out a key only where that changes nothing."""

import numpy as np
import pytest
from onnx import TensorProto

from support.arrays import random_array
from support.graphs import LOWEST, Graph
from support.models import Op, assert_close, open_session, run_ortolan
from support.transformers import additive_mask, encoder_layer, layer_norm

KEYS, SIZE = 150, 8
# For the kernel that decodes, and for the one that works in tiles.
few_and_many = pytest.mark.parametrize("queries", [1, 40])


def operands(queries):
    return [random_array((2, 2, length, SIZE), seed=k) for k, length in enumerate((queries, KEYS, KEYS))]


def check_fused(arrays, weigh):
    g = Graph()
    q, k, v, *rest = (g.input(x, dynamic=(0, 2) if x.ndim == 4 else ()) for x in arrays)
    assert "Attention" in g.check(weigh(g, q @ k.transpose(0, 1, 3, 2), *rest) @ v).steps


@few_and_many
@pytest.mark.parametrize("fill", [-1e4, -1e9, -1e30])
@pytest.mark.parametrize("key", [0, 70, KEYS - 1])
def test_a_score_can_outweigh_its_mask(queries, fill, key):
    q, k, v = operands(queries)
    q[..., 0], k[1, 1, key, 0] = 2, -fill
    mask = np.where(np.arange(KEYS) == key, fill, 0).astype("f4")
    y = Op("Attention", opset=23, scale=1.0)(q, k, v, mask)
    assert_close(y[1, 1], np.broadcast_to(v[1, 1, key], (queries, SIZE)))
    check_fused([q, k, v, mask], lambda g, scores, mask: g.Softmax(scores + mask))


@few_and_many
@pytest.mark.parametrize("fill", [-1e4, LOWEST, -np.inf])
@pytest.mark.parametrize("spoilt", [1, 2])
@pytest.mark.parametrize("replaces", [False, True])
def test_a_masked_nan_spreads_unless_it_is_replaced(queries, fill, spoilt, replaces):
    arrays, keep = operands(queries), np.arange(KEYS) % 50 < 40
    arrays[spoilt][0, 1, [45, KEYS - 1], 3] = np.nan

    def weigh(g, scores, keep):
        return g.Softmax(g.Where(keep, scores, fill) if replaces else scores + g.Where(keep, 0, fill))

    check_fused([*arrays, keep], weigh)


@few_and_many
def test_a_fill_replaces_a_huge_score(queries):
    q, k, v = operands(queries)
    k[:, :, 9] *= 1e35
    for keep in (np.arange(KEYS) != 9, np.zeros(KEYS, bool)):
        check_fused([q, k, v, keep], lambda g, scores, keep: g.Softmax(g.Where(keep, scores, -1e30)))


@few_and_many
@pytest.mark.parametrize("outlier", [np.nan, np.inf])
@pytest.mark.parametrize("spoilt", [0, 1, 2])
def test_a_guard_clears_weights_that_are_nan_for_any_reason(queries, outlier, spoilt):
    arrays = operands(queries)
    arrays[spoilt][1, 0, 0, 2] = outlier

    def weigh(g, scores):
        weights = g.Softmax(scores)
        return g.Where(g.IsNaN(weights), 0, weights)

    check_fused(arrays, weigh)


@few_and_many
def test_equal_scores_stay_equal_at_a_tiny_temperature(queries):
    q, k = (random_array((1, 1, length, SIZE), "i4", seed).astype("f4") for seed, length in enumerate((queries, KEYS)))
    check_fused([q // 4, k // 6, random_array(k.shape)], lambda g, scores: g.Softmax(scores / 3e-7))


@few_and_many
def test_huge_values_do_not_overflow_their_mean(queries):
    q, k, v = operands(queries)
    assert_close(Op("Attention")(q * 0, k, v * 0 + 3e38), np.full(q.shape, 3e38, "f4"))


def test_a_negative_softcap_is_none():
    assert_close(Op("Attention", softcap=-2.0)(*operands(3)), Op("Attention")(*operands(3)), rtol=0, atol=0)


def test_a_later_token_has_no_effect_on_causal_attention():
    _, k, v = operands(1)
    attend = Op("Attention", is_causal=1)
    clean = attend(k, k, v)
    v[:, :, 100] = np.nan
    y = attend(k, k, v)
    assert_close(y[:, :, :100], clean[:, :, :100])
    assert np.isnan(y[:, :, 100:]).all()


def classifier(fill, between):
    g = Graph()
    x = g.input((2, 12, 16))
    mask = additive_mask(g, g.input((np.arange(12) < [[12], [4]]).astype("i8")), fill)
    x = encoder_layer(g, x, mask)
    return g, g.Gather(encoder_layer(g, between(g, x), mask), np.int64(0), axis=1)


def multiply_adds(session, feeds):
    return sum(step.multiply_adds for step in session.profile(feeds, runs=1).steps())


@pytest.mark.parametrize("fill", [-1e4, LOWEST, -np.inf])
@pytest.mark.parametrize("normalizes", [False, True])
@pytest.mark.parametrize("padding", [1e5, 1e18, np.inf, np.nan])
def test_padded_rows_are_skipped_only_while_they_are_harmless(fill, normalizes, padding):
    g = Graph()
    x, mask = g.input((2, 12, 16)), g.input(np.arange(12) < [[12], [4]])
    bias = g.Where(g.Unsqueeze(mask, [1, 2]), 0, fill)
    y = g.Gather(encoder_layer(g, encoder_layer(g, layer_norm(g, x) if normalizes else x, bias), bias), [0], axis=1)
    spoilt = g.feeds["x0"].copy()
    spoilt[1, 7] *= padding
    g.check(y, also=[{"x0": spoilt}], atol=2e-4)
    session = open_session(g.model(y))
    assert multiply_adds(session, g.feeds) < 0.75 * multiply_adds(session, g.feeds | {"x1": np.ones((2, 12), bool)})


def test_large_weights_let_a_padded_row_outweigh_its_mask():
    g, y = classifier(-1e4, lambda g, x: layer_norm(g, x) * np.full(16, 300, "f4"))
    g.check(y, atol=2e-3)
    plain = run_ortolan(g.model(y), g.feeds, optimize=False)[0]
    cut = run_ortolan(g.model(y), {name: value[1:, :4] for name, value in g.feeds.items()})[0]
    assert abs(plain[1:] - cut).max() > 0.1


def test_rows_stay_if_one_could_become_nan_on_the_way():
    g, y = classifier(LOWEST, lambda g, x: g.Log(x + 2.5))
    assert "nothing bounds the scores of padded rows" in g.check(y, atol=2e-4).text


def test_rows_are_skipped_around_attention_to_another_sequence():
    def attend_to_memory(g, x):
        memory = g.input((2, 5, 16))
        keep = g.Unsqueeze(g.input(np.arange(5) < [[5], [2]]), [1, 2])
        return layer_norm(g, x + g.Attention(x, memory, memory, keep, q_num_heads=2, kv_num_heads=2))

    g, y = classifier(LOWEST, attend_to_memory)
    plan = g.check(y, also=[{"x2": g.feeds["x2"] * np.nan}], atol=2e-4)
    assert "VisibleKeys" in plan.steps
    assert "Turned down" not in plan.text


def test_rows_are_skipped_beside_a_rotary_embedding():
    g = Graph()
    x, keep = g.input((2, 12, 16)), g.input(np.arange(12) < [[12], [4]])
    cos, sin = g.input((2, 12, 4)), g.input((2, 12, 4))
    q, k = (g.RotaryEmbedding(x @ g.weight(16, 16), cos, sin, num_heads=2) for _ in "qk")
    mask = g.Where(g.Unsqueeze(keep, [1, 2]), 0, -1e6)
    y = g.Attention(q, k, x @ g.weight(16, 16), mask, q_num_heads=2, kv_num_heads=2)
    huge = g.feeds["x2"].copy()
    huge[1, 9] *= 1e9
    assert "VisibleKeys" in g.check(y, also=[{"x2": huge}], atol=2e-4).steps


def test_a_weighted_sum_keeps_a_nan_that_has_weight_zero():
    g = Graph()
    x, mask = g.input((2, 12, 16)), g.input((np.arange(12) < [[12], [4]]).astype("i8"))
    rows = encoder_layer(g, x, additive_mask(g, mask)) + g.input((2, 12, 16))
    spoilt = g.feeds["x2"].copy()
    spoilt[1, 9] = np.nan
    g.check(g.ReduceSum(rows * g.Cast(g.Unsqueeze(mask, [2]), to=TensorProto.FLOAT), [1]), also=[{"x2": spoilt}])
