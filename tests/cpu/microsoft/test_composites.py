"""The operators that run as standard ones, against ONNX Runtime."""

import numpy as np
import pytest

from support.arrays import random_array
from support.microsoft import check, floats, microsoft
from support.models import assert_close, element_type, run_onnxruntime, run_ortolan

BATCH, LENGTH, WIDTH, HEADS = 2, 5, 12, 3
SIZE = WIDTH // HEADS
LOWEST = float(np.finfo("f4").min)
X, ROW = floats(BATCH, LENGTH, WIDTH), floats(WIDTH)


def test_activations():
    check("Gelu", X)
    check("BiasGelu", X, ROW)
    check("FastGelu", X)
    check("FastGelu", X, ROW)
    check("QuickGelu", X)
    check("QuickGelu", X, alpha=1.0)


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 3, 4), (4, 5), {"alpha": 0.5}),
        ((2, 4, 3), (5, 4), {"transA": 1, "transB": 1}),
        ((4,), (5, 4), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 4), (2, 6, 4, 5), {"transBatchA": 1}),
        ((4, 2, 3), (5, 2, 4), {"transBatchA": 1, "transBatchB": 1, "transA": 1, "transB": 1}),
    ],
)
def test_fused_matmul(a, b, attributes):
    check("FusedMatMul", floats(*a), floats(*b), **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu", "alpha": 2.0, "beta": 0.5},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
    ],
)
def test_fused_gemm(attributes):
    check("FusedGemm", floats(3, 4), floats(5, 4), floats(5), transB=1, **attributes)


@pytest.mark.parametrize(
    ("activation", "numbers"), [("Relu", []), ("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.1, 0.6])]
)
def test_fused_conv(activation, numbers):
    attributes = {"activation": activation, "pads": [1, 1, 1, 1]} | ({"activation_params": numbers} if numbers else {})
    inputs = floats(1, 3, 6, 6), floats(4, 3, 3, 3), floats(4), floats(1, 4, 6, 6)
    check("FusedConv", *inputs, **attributes)
    check("FusedConv", *inputs[:2], **attributes)


def test_simplified_normalization():
    check("SimplifiedLayerNormalization", X, ROW, epsilon=0.1)
    check("SimplifiedLayerNormalization", X, floats(LENGTH, WIDTH), axis=1, outputs=2)


@pytest.mark.parametrize("skip", [X[::-1], floats(LENGTH, WIDTH)])
def test_skip_normalizations(skip):
    check("SkipLayerNormalization", X, skip, ROW)
    check("SkipLayerNormalization", X, skip, ROW, -ROW, ROW[::-1], epsilon=0.1, outputs=4, compared=[0, 3])
    check("SkipSimplifiedLayerNormalization", X, skip, ROW)
    check("SkipSimplifiedLayerNormalization", X, skip, ROW, -ROW, epsilon=0.1, outputs=4, compared=[0, 3])


def test_skip_normalizations_of_float64():
    wide = X.astype("f8"), X[::-1].astype("f8"), ROW.astype("f8")
    for name in "SkipLayerNormalization", "SkipSimplifiedLayerNormalization":
        assert_close(
            microsoft(name).plain_and_optimised(*wide)[1].astype("f4"), microsoft(name).onnxruntime(X, X[::-1], ROW)
        )


IDS = np.array([[1, 5, 2, 0, 0], [3, 3, 6, 4, 1]], "i4")
PADDING = np.sign(IDS)


def test_embedding():
    words, positions, segments = floats(7, WIDTH), floats(9, WIDTH), floats(2, WIDTH)
    check("EmbedLayerNormalization", IDS, IDS % 2, words, positions, segments, ROW, -ROW, PADDING, outputs=3)
    check("EmbedLayerNormalization", IDS, None, words, positions, None, ROW, -ROW, None, IDS[::-1], outputs=2)
    check("EmbedLayerNormalization", IDS, None, words, positions, None, ROW, -ROW, IDS, outputs=2)


MASKS = [None, PADDING, np.array([3, 5], "i4"), np.array([4, 5, 1, 0], "i4"), PADDING[:, None] * PADDING[..., None]]
MASKS += [np.array([3, 5, 0, 3, 8, 0, 3, 8], "i4"), np.ones((BATCH, 1), "i4")]
PROJECTION = floats(WIDTH, 3 * WIDTH) / 4, floats(3 * WIDTH)


@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(mask):
    check("Attention", X, *PROJECTION, mask, num_heads=HEADS, mask_filter_value=-3.0)


@pytest.mark.parametrize("mask", [[[0], [1]], [[0]]])
def test_a_mask_of_one_column_hides_nothing(mask):
    check("Attention", X, *PROJECTION, np.int32(mask), num_heads=HEADS, mask_filter_value=-1e30)


@pytest.mark.parametrize("hidden", [-3.0, -1e30, LOWEST])
@pytest.mark.parametrize("unidirectional", [1, 2])
def test_causal_attention_with_padding_on_the_left(unidirectional, hidden):
    options = {"num_heads": HEADS, "unidirectional": unidirectional, "mask_filter_value": hidden}
    check("Attention", X, *PROJECTION, PADDING[:, ::-1], **options)
    bias = np.where(PADDING[:, None, None, ::-1].repeat(LENGTH, 2), np.float32(0), np.float32(hidden))
    check("Attention", X, *PROJECTION, None, None, bias, **options)


def test_a_float16_mask_may_be_lower_than_float16():
    op, x = microsoft("MultiHeadAttention", num_heads=HEADS, mask_filter_value=-1e30), X.astype("f2")
    inputs = x, x, x, None, np.int32([0, 2])
    assert_close(run_ortolan(*op.model(*inputs))[0], op.onnxruntime(*inputs), atol=2e-3)


@pytest.mark.parametrize(("queries", "keys"), [(1, 4), (3, 5), (5, 2), (3, 3)])
def test_causal_attention_to_any_number_of_keys(queries, keys):
    q, k, cache = X[:, :queries], -X[:, :keys], floats(BATCH, HEADS, keys, SIZE)
    options = {"num_heads": HEADS, "unidirectional": 1}
    check("MultiHeadAttention", q, k, -k, **options)
    check("MultiHeadAttention", q, cache, -cache, None, np.int32([keys, 1]), **options)
    check("MultiHeadAttention", q, k, -k, None, None, None, cache, -cache, outputs=3, **options)


def test_attention_options():
    past, bias = floats(2, BATCH, HEADS, 2, SIZE), floats(1, HEADS, LENGTH, LENGTH)
    check("Attention", X, *PROJECTION, PADDING, None, bias, num_heads=HEADS, scale=0.2)
    check("Attention", X, *PROJECTION, num_heads=HEADS, qkv_hidden_sizes=[9, 9, 18], unidirectional=1)
    check("Attention", X, *PROJECTION, np.array([6, 7], "i4"), past, num_heads=HEADS, unidirectional=1, outputs=2)


def test_multi_head_attention():
    keys, values = floats(BATCH, 7, WIDTH), floats(BATCH, 7, 6)
    cache = floats(BATCH, HEADS, 4, SIZE)
    check("MultiHeadAttention", X, keys, values, floats(2 * WIDTH + 6), np.array([3, 7], "i4"), num_heads=HEADS)
    check("MultiHeadAttention", X, -X, X, None, PADDING, floats(BATCH, 1, LENGTH, LENGTH), num_heads=HEADS)
    check("MultiHeadAttention", X, cache, -cache, floats(3 * WIDTH), num_heads=HEADS)
    check("MultiHeadAttention", X, -X, X, None, None, None, cache, -cache, num_heads=HEADS, unidirectional=1, outputs=3)


@pytest.mark.parametrize(("length", "filled"), [(1, 4), (3, 0), (3, 2)])
def test_multi_head_attention_appends_to_a_shared_buffer(length, filled):
    x, buffer = X[:, :length], floats(BATCH, HEADS, 6, SIZE)
    buffer[:, :, filled:] = 0
    inputs = x, -x, x[::-1], floats(3 * WIDTH), None, None, buffer, -buffer, np.array([filled], "i4")
    # Unless the two are bound to one buffer, ONNX Runtime does not carry the past over.
    op = microsoft("MultiHeadAttention", num_heads=HEADS, unidirectional=1, outputs=3)
    y, *present = op.onnxruntime(*inputs[:6], buffer[:, :, :filled], -buffer[:, :, :filled])
    expected = [y, *(np.pad(each, [(0, 0), (0, 0), (0, 6 - filled - length), (0, 0)]) for each in present)]
    for dynamic in False, True:
        assert_close(run_ortolan(*op.model(*inputs, dynamic=dynamic)), expected, atol=1e-5)


def test_multi_head_attention_follows_beams():
    x, buffer, sources = floats(6, 1, WIDTH), floats(6, HEADS, 7, SIZE), abs(random_array((2, 3, 7), "i4")) % 3
    inputs = x, -x, x[::-1], None, None, None, buffer, -buffer, np.array([4], "i4"), sources
    check("MultiHeadAttention", *inputs, num_heads=HEADS, outputs=3)


def test_attention_appends_to_a_shared_buffer():
    buffer, options = floats(2, BATCH, HEADS, 9, SIZE), {"num_heads": HEADS, "unidirectional": 1, "outputs": 2}
    y, present = microsoft("Attention", **options).onnxruntime(X, *PROJECTION, None, buffer[..., :2, :])
    op = microsoft("Attention", past_present_share_buffer=1, **options)
    got = run_ortolan(*op.model(X, *PROJECTION, None, buffer, None, np.array([2], "i4")))
    assert_close(got, [y, np.concatenate([present, buffer[..., 7:, :]], 3)], atol=1e-5)
    with pytest.raises(Exception, match=r"axis 2 \(size 9\)"):
        run_ortolan(*op.model(X, *PROJECTION, None, buffer, None, np.array([10], "i4")))


@pytest.mark.parametrize("length", [1, 9])
@pytest.mark.parametrize("dilation", [1, 2])
def test_causal_conv(length, dilation):
    parameters, options = (floats(6, 1, 3), floats(6)), {"dilation": dilation, "outputs": 2}
    x, past = floats(BATCH, 6, length), floats(BATCH, 6, 2 * dilation)
    check("CausalConvWithState", x, *parameters, past, activation="silu", ndim=1, **options)
    check("CausalConvWithState", x, parameters[0], **options)
    x, past = floats(BATCH, length, 2, 3), floats(BATCH, 2 * dilation, 2, 3)
    check("CausalConvWithState", x, *parameters, past, channels_last=1, **options)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("queries", "keys", "states"), [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4), (4, 1, 2)])
def test_linear_attention(rule, queries, keys, states):
    q, k, v = (floats(BATCH, LENGTH, width) / 3 for width in (queries * 4, keys * 4, states * 3))
    decay, rate = -abs(floats(BATCH, LENGTH, states * (4 if keys == 2 else 1))), abs(floats(BATCH, LENGTH, states))
    options = {"q_num_heads": queries, "kv_num_heads": states, "update_rule": rule, "state_window": 0, "outputs": 2}
    check("LinearAttention", q, -k, v, floats(BATCH, states, 4, 3), decay, rate, **options)


@pytest.mark.parametrize("x", [X, X[0, 0], X[:, :0]])
def test_gates(x):
    check("GatedAdd", x, x * x, x[..., :1] + 1)
    check("LinearAttentionGate", 30 * x, ROW, -abs(ROW), -x, outputs=2)
    check("LinearAttentionGate", x, ROW, -abs(ROW))
    check("GatedRMSNorm", x, ROW, -x)
    for activation in "silu", "swish", "sigmoid":
        check("GatedRMSNorm", x, ROW[:SIZE], -x, activation=activation, epsilon=0.1)


def test_float16_gates_round_once():
    x, row = X.astype("f2"), ROW.astype("f2")
    for op, inputs in (microsoft("GatedRMSNorm"), (x, row, -x)), (microsoft("LinearAttentionGate"), (x, ROW, -ROW)):
        assert_close(op(*inputs), op.onnxruntime(*(each.astype("f4") for each in inputs)).astype("f2"), rtol=0, atol=0)


def test_rotary_embedding_attributes_without_effect():
    inputs = X, IDS.astype("i8"), floats(7, 2), -floats(7, 2)
    check("RotaryEmbedding", *inputs, scale=2.0, is_packed_batching=1)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_shows_its_scores(unidirectional):
    past = floats(BATCH, HEADS, 0, SIZE)
    op = microsoft("MultiHeadAttention", num_heads=HEADS, unidirectional=unidirectional, outputs=4)
    model, feeds = op.model(X, -X, X, None, PADDING, None, past, past)
    model.graph.output[3].type.tensor_type.elem_type = element_type("f4")
    assert_close(run_ortolan(model, feeds), run_onnxruntime(model, feeds), atol=1e-5)


def test_multi_head_attention_takes_interleaved_inputs():
    op, packed = microsoft("MultiHeadAttention", num_heads=HEADS), floats(BATCH, LENGTH, HEADS, 3, SIZE)
    q, k, v = (packed[..., i, :].reshape(X.shape) for i in range(3))
    expected = op.onnxruntime(q, k, v)
    assert_close(run_ortolan(*op.model(packed))[0], expected, atol=1e-5)
    assert_close(run_ortolan(*op.model(q, packed[..., 1:, :]))[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (microsoft("Attention", num_heads=HEADS, do_rotary=1), (X, *PROJECTION), "Attention.*uses do_rotary"),
        (microsoft("Attention", num_heads=0), (X, *PROJECTION), "'num_heads' is 0"),
        (microsoft("MultiHeadAttention", num_heads=HEADS), (X,), "lacks keys or values"),
        (microsoft("CausalConvWithState", state_window=2), (X, floats(LENGTH, 1, 2)), "'state_window' is 2"),
        (
            microsoft("LinearAttention", q_num_heads=3, kv_num_heads=3, update_rule="linear"),
            (X, X[..., :8], X),
            "3 heads cannot be shared",
        ),
        (microsoft("FusedGemm", activation="Cube"), (X[0], X[0].T), "'activation' is 'Cube'"),
        (microsoft("GatedAdd"), (X, X, X, ROW[:, None]), "gate_weight, which is for CUDA"),
        (microsoft("GatedRMSNorm"), (X, ROW[:5], X), r"\[2, 5, 12\]"),
        (microsoft("LinearAttentionGate", outputs=2), (X, ROW, ROW), "input b is missing"),
        (microsoft("QuickGelu", beta=1.0), (X,), "beta"),
        (microsoft("SlowGelu"), (X,), r"does not have: SlowGelu \(com.microsoft"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(Exception, match=message):
        run_ortolan(*op.model(*inputs))
