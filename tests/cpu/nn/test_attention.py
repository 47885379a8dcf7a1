import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import ortolan
from support.arrays import layouts, random_array, seeds, with_layout
from support.models import Op, assert_close

lengths = st.sampled_from([1, 2, 9, 25, 70])


def flat(x):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def qkv(queries=3, keys=5, heads=2, kv_heads=2, size=8, dtype="f4"):
    shapes = [(2, heads, queries, size), (2, kv_heads, keys, size), (2, kv_heads, keys, size + 3)]
    return [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@settings(max_examples=3 * settings().max_examples)
@given(lengths, lengths, st.sampled_from([(2, 2), (4, 2), (3, 1)]), st.sampled_from(["f4", "f8"]), layouts, st.data())
def test_every_attribute_and_input(queries, keys, head_counts, dtype, layout, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    q, k, v = qkv(queries, keys, *head_counts, size=pick(4, 9, 32), dtype=dtype)
    attributes = {
        "is_causal": pick(0, 1),
        "softcap": pick(0.0, 2.0),
        "scale": pick(None, 0.25),
        "left_window_size": pick(-1, -1, 3),
        "right_window_size": pick(-1, -1, 1),
        "qk_matmul_output_mode": pick(1, 2, 3),
    }
    cache, total = [], keys
    if (kind := pick("none", "past", "counts")) == "past":
        cache, total = qkv(1, 66, *head_counts, size=q.shape[3], dtype=dtype)[1:], keys + 66
    elif kind == "counts":
        cache = [None, None, np.array([keys, keys // 2])]
    mask_shape = (pick(1, 2), pick(1, head_counts[0]), queries, pick(total, max(total - 2, 1)))[pick(0, 2) :]
    mask = pick(None, random_array(mask_shape, dtype), random_array(mask_shape, bool))
    if pick(False, True):
        q, k, v = map(flat, (q, k, v))
        attributes |= {"q_num_heads": head_counts[0], "kv_num_heads": head_counts[1]}
    inputs = [x if x is None else with_layout(x, layout) for x in [q, k, v, mask, *cache]]
    op = Op("Attention", outputs=pick(1, 3, 4), **attributes)
    tolerance = 1e-5 if dtype == "f4" else 1e-10
    assert_close(op(*inputs), op.reference(*inputs), rtol=tolerance, atol=tolerance)


def test_the_first_mode_shows_scores_before_the_cap():
    q, k, v = qkv()
    scores = Op("Attention", outputs=4, scale=2.0, softcap=0.5)(q, k, v)[3]
    assert_close(scores, 2 * q @ k.swapaxes(2, 3), atol=1e-5)


@pytest.mark.parametrize("queries", [1, 30])
def test_a_sample_has_the_same_bits_in_any_batch(queries):
    q, k, v = qkv(queries, 200)
    mask = (np.arange(200) < np.array([[150], [7]])).reshape(2, 1, 1, 200)
    together = Op("Attention")(q, k, v, mask)
    assert_close(Op("Attention")(q[:1], k[:1], v[:1], mask[:1]), together[:1], rtol=0, atol=0)


@pytest.mark.parametrize("queries", [1, 30])
def test_nan_spreads_from_a_key_that_is_seen_and_no_other(queries):
    q, k, v = qkv(queries, 20)
    k[:, :, 15], v[:, :, 15] = np.nan, np.nan
    y = Op("Attention")(q, k, v, None, None, None, np.array([15, 16]))
    assert np.isfinite(y[0]).all()
    assert np.isnan(y[1]).all()


@pytest.mark.parametrize(("queries", "keys"), [(0, 4), (4, 0), (30, 0)])
def test_empty_sequences(queries, keys):
    y = Op("Attention", outputs=4)(*qkv(queries, keys))[0]
    assert_close(y, np.zeros((2, 2, queries, 11), "f4"))


def test_mixed_types():
    q, k, v = qkv()
    mask = random_array((3, 5), "i4")
    expected = Op("Attention")(q, k, v, mask.astype("f4"))
    assert_close(Op("Attention")(q, k, v, mask), expected)
    assert_close(Op("Attention")(q, k, v.astype("f8"), mask), expected)


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        ({}, qkv(heads=3), "3 heads cannot be shared out evenly among 2"),
        ({}, qkv()[:1] + qkv(size=4)[1:], "head size is 8 in 'x0'"),
        ({}, [flat(x) for x in qkv()], "does not tell its number of heads"),
        ({"q_num_heads": 3, "kv_num_heads": 2}, [flat(x) for x in qkv()], "does not divide into 3 heads"),
        ({}, [*qkv(), random_array((3, 6))], r"mask 'x3' has shape \[3, 6\]"),
        ({}, [*qkv(), None, None, None, np.array([5, 6])], r"x6\[1\] is 6, but 'x1' holds 5 keys"),
        ({"left_window_size": -2}, qkv(), "'left_window_size' is -2"),
    ],
)
def test_errors(attributes, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        Op("Attention", **attributes)(*inputs)


def modifier(op_type):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    return helper.make_graph([helper.make_node(op_type, ["x"], ["y"])], "modifier", [x], [y])


@given(lengths, lengths, st.sampled_from([None, "Tanh", "Identity"]), st.sampled_from([None, "Neg"]))
def test_flex_attention(queries, keys, score_mod, prob_mod):
    graphs = {"score_mod": score_mod and modifier(score_mod), "prob_mod": prob_mod and modifier(prob_mod)}
    op, inputs = Op("FlexAttention", domain="ai.onnx.preview", **graphs), qkv(queries, keys, heads=4)
    assert_close(op(*inputs), op.reference(*inputs), atol=1e-5)


def test_flex_attention_refuses_a_modifier_that_changes_the_shape():
    with pytest.raises(ortolan.Error, match="'score_mod' turned"):
        Op("FlexAttention", domain="ai.onnx.preview", score_mod=modifier("ReduceSum"))(*qkv())


@given(
    st.sampled_from(["linear", "gated", "delta", "gated_delta"]),
    st.sampled_from([(2, 2, 0), (4, 2, 0), (2, 2, 6)]),
    st.sampled_from([(0, 3, 5), (1, 8, 16), (5, 9, 75)]),
    st.booleans(),
    st.booleans(),
    seeds,
)
def test_linear_attention(rule, heads, sizes, has_past, finely, seed):
    length, key_size, value_size = sizes
    states = heads[2] or heads[1]
    widths = [heads[0] * key_size, heads[1] * key_size, states * value_size]
    widths += [states * key_size, states] if finely else [states, 1]
    q, k, v, decay, beta = (random_array((2, length, width), "f4", seed + i) / 2 for i, width in enumerate(widths))
    past = random_array((2, states, key_size, value_size)) if has_past else None
    inputs = [q, k, v, past, -abs(decay) if "gated" in rule else None, beta if "delta" in rule else None]
    counts = dict(zip(["q_num_heads", "kv_num_heads", "v_num_heads"], heads, strict=True))
    op = Op("LinearAttention", outputs=3, update_rule=rule, **counts)
    assert_close(op(*inputs), op.reference(*inputs), atol=1e-5)


@given(
    st.sampled_from([0, 1, 2, 19]),
    st.integers(1, 4),
    st.integers(1, 2),
    st.sampled_from(["none", "silu"]),
    st.booleans(),
)
def test_causal_conv(length, taps, dilation, activation, has_past):
    optional = [random_array(3), random_array((2, 3, (taps - 1) * dilation), seed=2)] if has_past else []
    inputs = [random_array((2, 3, length)), random_array((3, 1, taps), seed=1), *optional]
    op = Op("CausalConvWithState", outputs=2, dilation=dilation, activation=activation)
    assert_close(op(*inputs), op.reference(*inputs))
